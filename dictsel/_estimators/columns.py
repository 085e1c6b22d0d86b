"""The columns of codes as users see them: one for each atom, or two under ``split_sign``."""

from typing import Any

import numpy as np
from scipy import sparse

from .._coding.encoder import as_configured, check_room_for_codes
from .._utils.arrays import check_numbers
from .._utils.memory import check_memory
from .._utils.rows import any_complex


def check_room_for_columns(
    X: Any, n_atoms: int, split_sign: bool, sparse_output: bool
) -> None:
    """Refuse codes that cannot fit in memory, before any row is read."""
    # Split codes are made from the signed ones, so both are held at once.
    check_room_for_codes(X, n_atoms * (3 if split_sign else 1), sparse_output)


def check_signs(split_sign: bool, X: Any, atoms: Any) -> None:
    """Refuse to split complex codes."""
    if split_sign and any_complex(X, atoms):
        raise ValueError("Complex data does not go with split_sign=True. Leave it off.")


def typed_like(atoms: Any, weights: Any) -> Any:
    """Give atoms in the precision of the weights."""
    least = np.complex64 if atoms.dtype.kind == "c" else bool
    return atoms.astype(np.result_type(weights.dtype, least), copy=False)


def as_columns(codes: Any, split_sign: bool) -> Any:
    """Give an encoder's codes as `transform` does."""
    if not split_sign:
        return as_configured(codes)
    if sparse.issparse(codes):
        codes = sparse.hstack([codes.maximum(0), (-codes).maximum(0)], format="csr")
        codes.eliminate_zeros()
        return as_configured(codes)
    k = codes.shape[1]
    parts = np.empty((len(codes), 2 * k), codes.dtype)
    np.maximum(codes, 0, out=parts[:, :k])
    np.subtract(parts[:, :k], codes, out=parts[:, k:])
    return parts


def from_columns(
    codes: Any, name: str, shape: tuple[int, ...], split_sign: bool
) -> Any:
    """Check the argument called `name`, and give its signed weights on atoms of this shape."""
    codes, (k, d) = check_numbers(codes, name), shape
    if codes.shape[1] != k * (1 + split_sign):
        raise ValueError(
            f"{name} must hold codes as transform gives them: a column for each atom, or "
            f"two under split_sign. Expected {k * (1 + split_sign)}, got {codes.shape[1]}."
        )
    check_memory(
        float(codes.shape[0]) * d * codes.dtype.itemsize,
        "Rebuild fewer rows at a time.",
    )
    return codes[:, :k] - codes[:, k:] if split_sign else codes
