"""Tells the progress bar and the user's callback how a fit is going."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Progress:
    """Counts the chosen atoms, and then the refinement passes."""

    def __init__(
        self,
        n_components: int = 0,
        verbose: int = 0,
        callback: Callable[[dict[str, Any]], Any] | None = None,
    ) -> None:
        self.callback = callback
        self.chosen: list[int] = []
        self.n_iter = 0
        self.bar = None
        if verbose:
            from tqdm import tqdm

            self.bar = tqdm(
                total=n_components, desc="Selecting", unit="atom", miniters=0
            )

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *exception: object) -> None:
        if self.bar is not None:
            self.bar.close()

    def chose(self, candidates: NDArray[np.float64], atom: int, error: float) -> None:
        """Report one more chosen atom."""
        self.chosen.append(atom)
        if self.bar is not None:
            self.bar.set_postfix(error=error, refresh=False)
            self.bar.update()
        self._call("selection", error, lambda: candidates[self.chosen])

    def exchanged(self, atoms: NDArray[np.float64], error: float) -> None:
        """Report one more pass of exchange."""
        self._passed("Exchanging", "exchange", atoms.copy, error)

    def refined(self, atoms: Callable[[], Any], error: float) -> None:
        """Report one more refinement pass."""
        self._passed("Refining", "refinement", atoms, error)

    def _passed(
        self, title: str, stage: str, atoms: Callable[[], Any], error: float
    ) -> None:
        if self.bar is not None:
            self.bar.set_description(title, refresh=False)
            passes = self.n_iter + 1 - len(self.chosen)
            self.bar.set_postfix(passes=passes, error=error, refresh=False)
            self.bar.update(0)  # It redraws only if that is due.
        self._call(stage, error, atoms)

    def streamed(
        self, atoms: NDArray[np.floating], error: float, n_batches: int
    ) -> None:
        """Report one more batch of a stream."""
        self.n_iter = n_batches - 1
        self._call("stream", error, atoms.copy)

    def _call(self, stage: str, error: float, atoms: Callable[[], Any]) -> None:
        self.n_iter += 1
        if self.callback is not None:
            self.callback(
                {
                    "stage": stage,
                    "n_iter": self.n_iter,
                    "error": error,
                    "dictionary": atoms(),
                }
            )
