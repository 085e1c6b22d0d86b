"""Where pickles of format 1 look for these."""

from ._estimators.coder import SparseCoder, sparse_encode

__all__ = ["SparseCoder", "sparse_encode"]
