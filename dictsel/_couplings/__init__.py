"""The ways in which constraints tie rows together, and their one table."""

from .._problem import Coupling
from ..constraints import Constraint
from .blocks import ByBlock
from .budget import Budget
from .groups import ByGroup
from .joint import Joint
from .rows import Caps, Free, Oracle

COUPLINGS: dict[str, type[Coupling]] = {
    coupling.kind: coupling
    for coupling in (Free, Caps, Oracle, ByBlock, ByGroup, Budget, Joint)
}


def coupling_of(constraint: Constraint | None) -> Coupling:
    """Give the coupling that a constraint names."""
    return Free() if constraint is None else COUPLINGS[constraint._coupling](constraint)
