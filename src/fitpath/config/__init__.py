"""From command-line arguments and YAML files to validated settings, through Hydra."""
