"""Many jobs under one parent run."""
