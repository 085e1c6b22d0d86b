"""The groups of benchmarks that targets.py runs."""
