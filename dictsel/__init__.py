"""Fast dictionary selection and sparse coding, compatible with scikit-learn."""

from importlib import import_module as _import_module
from importlib.util import find_spec as _find_spec
from types import ModuleType as _ModuleType

__version__ = "0.3.0"

if _find_spec("dictsel._core.passes") is None:
    raise ImportError(
        f"dictsel's compiled core is not built in {__path__[0]}. To work in this source "
        "tree, run `pip install -e .` at its top. To use an installed dictsel, start "
        "Python from another folder."
    )

from . import candidates, constraints, image, losses, metrics, theory  # noqa: E402
from ._estimators import (  # noqa: E402
    ReplacementGreedyDictionary,
    ReplacementOMPDictionary,
    SparseDictionarySelection,
)
from ._estimators.coder import SparseCoder, sparse_encode  # noqa: E402
from ._estimators.learning import (  # noqa: E402
    DictionaryLearning,
    MiniBatchDictionaryLearning,
    dict_learning,
    dict_learning_online,
)
from ._estimators.prepared import PreparedCoder  # noqa: E402
from ._estimators.regression import orthogonal_mp, orthogonal_mp_gram  # noqa: E402
from ._estimators.regressors import (  # noqa: E402
    OrthogonalMatchingPursuit,
    OrthogonalMatchingPursuitCV,
)

__all__ = [
    "DictionaryLearning",
    "MiniBatchDictionaryLearning",
    "OrthogonalMatchingPursuit",
    "OrthogonalMatchingPursuitCV",
    "PreparedCoder",
    "ReplacementGreedyDictionary",
    "ReplacementOMPDictionary",
    "SparseCoder",
    "SparseDictionarySelection",
    "candidates",
    "constraints",
    "dict_learning",
    "dict_learning_online",
    "image",
    "losses",
    "metrics",
    "orthogonal_mp",
    "orthogonal_mp_gram",
    "sparse_encode",
    "theory",
]


def __getattr__(name: str) -> _ModuleType:
    # These two need extras, so they load on first use.
    if name in ("dask", "plot"):
        return _import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
