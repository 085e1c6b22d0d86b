"""The groups of benchmarks that suite.py lists."""
