"""Tells the progress bar and the user's callbacks how a fit is going."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._learning.descent import Audience

# Hears of a stage, the loss, and a way to get the atoms. A true result stops learning.
Listener = Callable[[str, float, Callable[[], Any]], Any]


class Progress(Audience):
    """Counts the rounds and passes that run. It has `stopped` once a callback asks for that."""

    def __init__(
        self,
        n_components: int = 0,
        verbose: int = 0,
        callback: Callable[[dict[str, Any]], Any] | None = None,
        listener: Listener | None = None,
    ) -> None:
        self.n_components, self.verbose = n_components, verbose
        self.callback, self.listener = callback, listener
        self.listens = callback is not None or listener is not None
        self.chosen: list[int] = []
        self.n_iter, self.stopped = 0, False
        self.bar: Any = None

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *exception: object) -> None:
        if self.bar is not None:
            self.bar.close()

    def chose(self, candidates: NDArray[np.float64], atom: int, error: float) -> None:
        """Report one more chosen atom."""
        self.chosen.append(atom)
        self._count("Selecting", "atom", self.n_components, error=error)
        self._call("selection", error, lambda: candidates[self.chosen])

    def exchanged(self, atoms: NDArray[np.float64], error: float) -> None:
        """Report one more pass of exchange."""
        self._count("Exchanging", "pass", None, error=error)
        self._call("exchange", error, atoms.copy)

    def stepped(self, n_steps: int, n_passes: int, error: float) -> None:
        """Report more steps of refinement, after so many passes."""
        self._count("Refining", "step", None, n_steps, passes=n_passes, error=error)

    def passed(self, atoms: Callable[[], Any], error: float) -> bool:
        """Report one more pass of refinement, and tell whether to stop."""
        self._call("refinement", error, atoms)
        return self.stopped

    def streamed(
        self, atoms: NDArray[np.floating], error: float, n_batches: int
    ) -> None:
        """Report one more batch of a stream."""
        self.n_iter = n_batches - 1
        self._call("stream", error, atoms.copy)

    def _count(
        self, title: str, unit: str, total: int | None, count: int = 1, **notes: float
    ) -> None:
        """Advance the bar of a stage, which begins when that stage first reports."""
        if not self.verbose:
            return
        if self.bar is None or self.bar.unit != unit:
            from tqdm import tqdm

            self.__exit__()
            self.bar = tqdm(total=total, desc=title, unit=unit)
        self.bar.set_postfix(notes, refresh=False)
        self.bar.update(count)

    def _call(self, stage: str, error: float, atoms: Callable[[], Any]) -> None:
        self.n_iter += 1
        if self.callback is not None:
            info = {"stage": stage, "n_iter": self.n_iter, "error": error}
            self.stopped |= bool(self.callback(info | {"dictionary": atoms()}))
        if self.listener is not None:
            self.stopped |= bool(self.listener(stage, error, atoms))
