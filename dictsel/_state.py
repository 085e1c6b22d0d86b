"""Keeps an estimator's state whole, through failures and through pickling."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

# Raise this whenever the pickled state changes, migrate older states in `__setstate__`,
# and store a pickle of the new format beside the others in tests/pickles.
FORMAT_VERSION = 1


@contextmanager
def transaction(estimator: object) -> Iterator[None]:
    """Put the attributes back if the block fails or is interrupted.

    The block must replace the arrays that it changes, and never write into them.
    """
    before = dict(vars(estimator))
    try:
        yield
    except BaseException:
        estimator.__dict__ = before
        raise


class VersionedMixin:
    """Pickles the parameters and plain arrays and numbers, under a format version."""

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_format_version": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop("_format_version")
        if version > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was pickled in format version {version}, "
                f"but this release of dictsel reads only up to {FORMAT_VERSION}. "
                "Upgrade dictsel to load it."
            )
        vars(self).update(state)
