"""The kernels of selection."""
