"""scikit-learn's own callback protocol, which it has from version 1.9 on."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from .._fit.progress import Listener

if TYPE_CHECKING or find_spec("sklearn.callback"):
    from sklearn.callback import CallbackSupportMixin, with_callbacks
else:

    class CallbackSupportMixin:
        """Adds nothing."""

    def with_callbacks(method: Any) -> Any:
        """Add only a frame, so that warnings find the caller at the same depth."""
        return wraps(method)(lambda *arguments: method(*arguments))


__all__ = ["CallbackSupportMixin", "listening", "with_callbacks"]


@contextmanager
def listening(estimator: Any, X: Any) -> Iterator[Listener | None]:
    """Make a fit a task, within a method `with_callbacks`. Each round or pass is a subtask."""
    if not hasattr(estimator, "set_callbacks"):
        yield None
        return
    root, data = estimator._init_callback_context(max_subtasks=None), {"X": X}

    def listener(stage: str, error: float, atoms: Callable[[], Any]) -> Any:
        task = root.subcontext(task_name=stage)
        task.call_on_fit_task_begin(estimator=estimator, **data)
        return task.call_on_fit_task_end(
            estimator=estimator,
            reconstruction_attributes=lambda: {"components_": atoms()},
            **data,
        )

    root.call_on_fit_task_begin(estimator=estimator, **data)
    yield listener
    root.call_on_fit_task_end(estimator=estimator, reconstruction_attributes={}, **data)
