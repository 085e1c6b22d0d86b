from collections.abc import Callable
from typing import Any

from .team import Team

class LossKernel:
    quadratic: bool

class SquaredKernel(LossKernel):
    def __init__(self) -> None: ...

class HuberKernel(LossKernel):
    def __init__(self, threshold: float, ridge: float) -> None: ...

class LogisticKernel(LossKernel):
    def __init__(self, ridge: float) -> None: ...

class CallbackKernel(LossKernel):
    def __init__(
        self, callback: Callable[[Any, Any], Any], ridge: float, team: Team
    ) -> None: ...
