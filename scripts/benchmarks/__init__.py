"""The workloads of scripts/benchmark.py."""
