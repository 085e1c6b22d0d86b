"""Lets a fitted model do without what only further learning needs."""

from typing import Any, TypeVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

Self = TypeVar("Self", bound="TrainingStateMixin")


class TrainingStateMixin:
    """A model whose ``_stream`` is None has dropped its training state."""

    candidates_: Any
    _candidate_rows: Any
    _n_candidates: int

    def drop_training_state(self: Self) -> Self:
        """Free what only further learning needs, so that little but the atoms is pickled.

        That is ``candidates_``, and the rows and statistics that `partial_fit` goes on from.
        The model still transforms and scores, and `fit` starts afresh. Parameters stay, so an
        array given as `candidates` or `dict_init` is still pickled: `prepare` leaves those out.

        Returns
        -------
        self
        """
        check_is_fitted(self, "components_")
        if hasattr(self, "candidates_"):
            self._n_candidates = len(self.candidates_)
            del self.candidates_
        if (rows := getattr(self, "_candidate_rows", None)) is not None:
            self._candidate_rows = rows.astype(np.min_scalar_type(-1 - abs(rows).max()))
        for name in "_experts", "_learnt", "_stream":
            setattr(self, name, None)
        return self

    def _check_training_state(self, user: str) -> None:
        if getattr(self, "_stream", True) is None:
            raise ValueError(
                f"{user} needs the state that drop_training_state() has dropped. Use a copy "
                "from before that, or fit again. dict_init=model.components_ starts from "
                "these atoms."
            )

    def _count_candidates(self, default: int = 0) -> int:
        """Give the number of candidates, which constraints need even once they are gone."""
        if hasattr(self, "candidates_"):
            return len(self.candidates_)
        return getattr(self, "_n_candidates", default)
