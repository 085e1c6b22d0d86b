"""Losses: how a reconstruction is compared with its sample, entry by entry.

Pass one of these objects, or a subclass of :class:`Loss`, as ``loss=``. The names
``"squared_error"``, ``"huber"`` and ``"logistic"`` stand for the default objects.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from copy import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from ._core import losses as kernels
from ._core.team import Team
from ._utils.checks import POSITIVE, check
from ._utils.plugins import PlugIn, owner

__all__ = ["Huber", "Logistic", "Loss", "SquaredError"]

_Floats = NDArray[np.floating]


class Loss(PlugIn, ABC):
    """A smooth convex loss of each entry. Subclass it to add your own.

    A sample's weights w minimise the sum of the loss over its entries, plus
    ``ridge / 2 * |w|^2``. :meth:`~dictsel.SparseDictionarySelection.score` takes the
    loss for a negative log-likelihood.

    Attributes
    ----------
    smoothness : float
        A bound on the curvature. 1 unless the subclass says otherwise.
    ridge : float
        Keeps the problem strongly convex. 1e-6 unless the subclass says otherwise.

    Examples
    --------
    >>> import numpy as np
    >>> from dictsel.losses import Loss
    >>> class PseudoHuber(Loss):
    ...     def evaluate(self, y, z):
    ...         root = np.hypot(1, z - y)
    ...         return (z - y) ** 2 / (root + 1), (z - y) / root, root**-3
    """

    smoothness: float = 1.0
    ridge: Any = 1e-6
    _family = "a custom loss"
    _quadratic = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        # A compiled loss's kernel would pass over the `evaluate` of a subclass or mixin.
        super().__init_subclass__(**kwargs)
        if "_kernel" not in vars(owner(cls, "evaluate")):
            for name in ("_family", "_quadratic", "_kernel"):
                setattr(cls, name, vars(Loss)[name])

    @abstractmethod
    def evaluate(self, y: _Floats, z: _Floats) -> tuple[_Floats, _Floats, _Floats]:
        """Compute the loss of each entry, and its two derivatives in z.

        Parameters
        ----------
        y : ndarray
            Observed entries.
        z : ndarray of the same shape
            The same entries of a weighted sum of atoms.

        Returns
        -------
        value, gradient, curvature : ndarray of the same shape
        """

    def predict(self, z: _Floats) -> _Floats:
        """Turn weighted sums of atoms into reconstructions: by default, themselves.

        Parameters
        ----------
        z : ndarray of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_features)
        """
        return z

    def _resolved(self, scale: float, n_features: int) -> Loss:
        """Give the loss with its defaults set, for entries of this typical size."""
        check(self.smoothness, "The loss's smoothness", POSITIVE)
        if self.ridge != 0 or not isinstance(self, SquaredError):
            check(self.ridge, "The loss's ridge", POSITIVE)
        return self

    def _check_range(self, low: float, high: float) -> None:
        """Refuse data whose least and greatest values are these."""
        return

    def _kernel(self, team: Team) -> kernels.LossKernel:
        return kernels.CallbackKernel(self._checked, self.ridge, team)

    def _checked(self, y: _Floats, z: _Floats) -> NDArray[np.float64]:
        """Call a user's `evaluate`, and refuse what Newton's method cannot work with."""
        result, terms = self.evaluate(y, z), np.empty((3, len(y)))
        try:
            terms[:2], terms[2] = np.reshape(result[:2], (2, len(y))), result[2]
        except (IndexError, TypeError, ValueError) as error:
            raise ValueError(
                f"{type(self).__name__}.evaluate must return the value, the gradient and "
                f"the curvature, each with the shape of y, here {y.shape}."
            ) from error
        if (terms[2] < 0).any():
            raise ValueError(
                f"{type(self).__name__}.evaluate returned a negative curvature, but the "
                "loss must be convex."
            )
        return terms


class SquaredError(Loss):
    """Half the squared difference, with no ridge.

    Examples
    --------
    >>> import numpy as np
    >>> from dictsel.losses import SquaredError
    >>> SquaredError().evaluate(np.array([1.0]), np.array([3.0]))[0]
    array([2.])
    """

    ridge = 0.0
    _family = "the squared error"
    _quadratic = True

    def evaluate(self, y: _Floats, z: _Floats) -> tuple[_Floats, _Floats, _Floats]:
        """Compute the loss of each entry, and its two derivatives in z."""
        return (z - y) ** 2 / 2, z - y, np.ones_like(z)

    def _kernel(self, team: Team) -> kernels.LossKernel:
        return kernels.SquaredKernel()


class Huber(Loss):
    """Half the squared difference up to a threshold, and linear beyond: for outliers.

    Parameters
    ----------
    threshold : float, default=None
        Where the loss turns linear. None takes the median size of the training data's
        non-zero entries.
    ridge : float, default=1e-6
        The penalty on the weights. It is a ratio, so it suits data of any scale.

    Examples
    --------
    >>> import numpy as np
    >>> from dictsel.losses import Huber
    >>> Huber(1.0).evaluate(np.zeros(2), np.array([0.5, 10.0]))[0]
    array([0.125, 9.5  ])
    """

    _family = "the Huber loss"

    def __init__(self, threshold: float | None = None, *, ridge: float = 1e-6) -> None:
        if threshold is not None:
            check(threshold, "threshold", POSITIVE)
        check(ridge, "ridge", POSITIVE)
        self.threshold = threshold
        self.ridge = ridge

    def evaluate(self, y: _Floats, z: _Floats) -> tuple[_Floats, _Floats, _Floats]:
        """Compute the loss of each entry, and its two derivatives in z."""
        if self.threshold is None:
            raise ValueError("Give Huber a threshold, or use a fitted model's loss_.")
        clipped = np.clip(z - y, -self.threshold, self.threshold)
        inside = np.abs(z - y) <= self.threshold
        return clipped * (z - y - clipped / 2), clipped, inside.astype(clipped.dtype)

    def _resolved(self, scale: float, n_features: int) -> Loss:
        loss = copy(self)
        loss.threshold = (scale or 1.0) if self.threshold is None else self.threshold
        check(loss.threshold, "threshold", POSITIVE)
        return Loss._resolved(loss, scale, n_features)

    def _kernel(self, team: Team) -> kernels.LossKernel:
        assert self.threshold is not None
        return kernels.HuberKernel(self.threshold, self.ridge)


class Logistic(Loss):
    """Cross-entropy, for entries in [0, 1]. Atoms add up to logits.

    Reconstructions are probabilities.

    Parameters
    ----------
    ridge : float, default=None
        The penalty on the weights. None means ``0.1 / n_features``, under which an atom
        typically moves each logit by up to about 3.

    Examples
    --------
    >>> import numpy as np
    >>> from dictsel.losses import Logistic
    >>> Logistic().predict(np.zeros((1, 2)))
    array([[0.5, 0.5]])
    """

    smoothness = 0.25
    _family = "the logistic loss"

    def __init__(self, *, ridge: float | None = None) -> None:
        if ridge is not None:
            check(ridge, "ridge", POSITIVE)
        self.ridge = ridge

    def evaluate(self, y: _Floats, z: _Floats) -> tuple[_Floats, _Floats, _Floats]:
        """Compute the loss of each entry, and its two derivatives in z."""
        return np.logaddexp(0, z) - y * z, expit(z) - y, expit(z) * expit(-z)

    def predict(self, z: _Floats) -> _Floats:
        """Turn logits into probabilities."""
        return expit(z)

    def _resolved(self, scale: float, n_features: int) -> Loss:
        loss = copy(self)
        loss.ridge = 0.1 / n_features if self.ridge is None else self.ridge
        return Loss._resolved(loss, scale, n_features)

    def _check_range(self, low: float, high: float) -> None:
        if low < 0 or high > 1:
            raise ValueError(
                f"The logistic loss needs X in [0, 1], but it runs from {low:g} to "
                f"{high:g}. Rescale X, or choose another loss."
            )

    def _kernel(self, team: Team) -> kernels.LossKernel:
        return kernels.LogisticKernel(self.ridge)
