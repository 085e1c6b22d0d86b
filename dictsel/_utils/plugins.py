"""What constraints and losses share: nested parameters, copies and a repr."""

from __future__ import annotations

import inspect
from copy import copy, deepcopy
from typing import Any, TypeVar

_Self = TypeVar("_Self", bound="PlugIn")


def owner(kind: type, name: str) -> type:
    """Give the class, `kind` or a base or a mixin, whose attribute `kind` has."""
    return next(base for base in kind.__mro__ if name in vars(base))


class PlugIn:
    """An argument of an estimator that has parameters of its own.

    scikit-learn's ``BaseEstimator`` will not do: it fails on any subclass whose
    ``__init__`` does not store its arguments as they are.
    """

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Give the arguments of ``__init__``, if it keeps each under its own name.

        Parameters
        ----------
        deep : bool, default=True
            Whether to add the arguments' own parameters, as ``argument__parameter``.

        Returns
        -------
        dict
            Empty if ``__init__`` does not keep them all.
        """
        arguments = list(inspect.signature(type(self).__init__).parameters.values())[1:]
        if not all(
            each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
            and hasattr(self, each.name)
            for each in arguments
        ):
            return {}
        params = {each.name: getattr(self, each.name) for each in arguments}
        for name, value in list(params.items()):
            if deep and hasattr(value, "get_params") and not isinstance(value, type):
                params |= {f"{name}__{k}": v for k, v in value.get_params().items()}
        return params

    def set_params(self: _Self, **params: Any) -> _Self:
        """Change parameters. ``__init__`` runs again, to check them and derive the rest.

        Parameters
        ----------
        **params : dict
            New values, by the names that `get_params` gives.

        Returns
        -------
        self
            As it was, if a value is refused.
        """
        arguments = self.get_params(deep=False)
        nested: dict[str, dict[str, Any]] = {}
        for key, value in params.items():
            name, _, inner = key.partition("__")
            if name not in arguments:
                raise ValueError(
                    f"{type(self).__name__} has no parameter {name!r}, only "
                    f"{sorted(arguments)}. The parameters are the arguments of __init__, "
                    "if it keeps each in an attribute of the same name."
                )
            if inner:
                nested.setdefault(name, {})[inner] = value
            else:
                arguments[name] = value
        for name, values in nested.items():
            arguments[name] = deepcopy(arguments[name]).set_params(**values)
        if params:
            changed = copy(self)
            type(self).__init__(changed, **arguments)
            vars(self).update(vars(changed))
        return self

    def __sklearn_clone__(self: _Self) -> _Self:
        # There is no fitted state to drop, and attributes set after __init__ must stay.
        return deepcopy(self)

    def __repr__(self) -> str:
        given = (f"{k}={v!r}" for k, v in vars(self).items() if v is not None)
        return f"{type(self).__name__}({', '.join(given)})"
