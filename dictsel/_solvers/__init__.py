"""The loops over rounds, batches and slabs. They drive shards and kernels."""
