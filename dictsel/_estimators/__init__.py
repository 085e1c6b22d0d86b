"""The estimators. Pickles of format 1 look for these three here."""

from .dictionary import (
    ReplacementGreedyDictionary,
    ReplacementOMPDictionary,
    SparseDictionarySelection,
)

__all__ = [
    "ReplacementGreedyDictionary",
    "ReplacementOMPDictionary",
    "SparseDictionarySelection",
]
