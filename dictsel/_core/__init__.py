"""The compiled kernels.

They run without the GIL and trust their arguments: the shards check shapes and types.
Long rows (samples, atoms, correlations) are in the working float type and are touched
only by the vector passes. The small algebra on a support is always in float64.
"""
