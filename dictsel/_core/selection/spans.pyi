from ..atoms import Chosen

class Span:
    def __init__(self, atoms: Chosen, capacity: int, least_norm: float) -> None: ...
