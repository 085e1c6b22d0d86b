from typing import Any

from ..atoms import Atoms

class Pursuit:
    def __init__(
        self, atoms: Atoms, width: int, capacity: int, ormp: bool, gram: Any
    ) -> None: ...

class PositivePursuit(Pursuit): ...
