"""The kernels of coding."""
