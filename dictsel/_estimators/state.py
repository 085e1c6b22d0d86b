"""Keeps an estimator's state whole, through failures and through pickling."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any, TypeVar

from .formats import restored_state, stored_state

_T = TypeVar("_T")


def public(member: _T) -> _T:
    """Make pickles name a class or function by its public path, which cannot move."""
    member.__module__ = "dictsel"
    return member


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

    # A copy is the same model, with the rows that a pickle would leave out.
    def __copy__(self: _T) -> _T:
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

    def __deepcopy__(self: _T, memo: dict[int, Any]) -> _T:
        other = memo[id(self)] = object.__new__(type(self))
        vars(other).update(deepcopy(vars(self), memo))
        return other

    def __getstate__(self) -> dict[str, Any]:
        return stored_state(vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(restored_state(state, self))
