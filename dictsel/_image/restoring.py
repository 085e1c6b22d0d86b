"""Joins the stages of restoration: a pilot from the model's atoms, and then the passes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._estimators.reconstruct import Rebuilder
from . import refining
from .denoising import average_patches, code_to_noise
from .groups import Layout, best_order
from .inpainting import fill
from .patches import Centring, Cover


@dataclass(frozen=True)
class Restorer:
    """A model, the patches that it codes, and the passes that follow: None for automatic."""

    rebuild: Rebuilder
    cover: Cover
    centring: Centring
    n_passes: int | None

    def code(self, pixels: NDArray[Any]) -> NDArray[np.floating]:
        """Rebuild every patch as the model would."""
        return average_patches(self.rebuild, pixels, self.cover, self.centring)

    def fill(self, pixels: NDArray[Any], gaps: NDArray[np.bool_]) -> None:
        """Replace the NaN at the gaps, in place."""
        levels = fill(self.rebuild.masked(), pixels, gaps, self.cover, self.centring)
        n_passes = refining.GAP_PASSES if self.n_passes is None else self.n_passes
        layout, (pixels, gaps) = self._laid_out(pixels, gaps)
        if n_passes and layout.has_choice and levels.any():
            refining.settle_gaps(
                layout, pixels, gaps, levels, n_passes, self.rebuild.n_jobs
            )

    def denoise(
        self,
        pixels: NDArray[Any],
        levels: NDArray[Any],
        gaps: NDArray[np.bool_] | None = None,
    ) -> NDArray[np.floating]:
        """Remove noise from an image, whose gaps have been filled."""
        pilot = code_to_noise(self.rebuild, pixels, self.cover, self.centring, levels)
        n_passes = (
            refining.noise_passes(gaps) if self.n_passes is None else self.n_passes
        )
        layout, (view, pixels, levels, gaps) = self._laid_out(
            pilot, pixels, levels, gaps
        )
        if n_passes and layout.has_choice and levels.any():
            refining.remove_noise(
                layout, view, pixels, levels, gaps, n_passes, self.rebuild.n_jobs
            )
        return pilot

    def _laid_out(self, *images: Any) -> tuple[Layout, list[Any]]:
        """Give the passes' layout, and views of some images with their axes in its order."""
        shape, size = images[0].shape[:-1], self.cover.size
        order = best_order(shape, size)
        layout = Layout(tuple(shape[i] for i in order), tuple(size[i] for i in order))
        return layout, [x.transpose(*order, -1) if np.ndim(x) else x for x in images]
