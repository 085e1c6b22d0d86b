from .view import RowView

class SmallFit:
    def __init__(self, view: RowView, capacity: int, positive: bool) -> None: ...
