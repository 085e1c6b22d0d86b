"""What codes say of each atom. These functions are public in `dictsel.metrics`."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ._utils.arrays import check_rows
from ._utils.checks import COUNT, check, one_of
from ._utils.rows import SLAB_ENTRIES, slabs

_STRENGTHS = {"magnitude": np.abs, "positive": np.positive, "negative": np.negative}


def atom_frequencies(codes: Any) -> NDArray[np.float64]:
    """Give the share of the rows that use each atom.

    Parameters
    ----------
    codes : {array-like, sparse matrix} of shape (n_samples, n_components)
        Codes, as ``transform`` gives them. A zero that is stored counts as no use.

    Returns
    -------
    ndarray of shape (n_components,)
        From 0 to 1. They add up to the mean number of non-zeros in a row.

    Examples
    --------
    >>> from dictsel.metrics import atom_frequencies
    >>> atom_frequencies([[1, 0, 0], [-2, 3, 0]])
    array([1. , 0.5, 0. ])
    """
    codes = _check_codes(codes)
    if sparse.issparse(codes):
        counts = np.bincount(codes.indices[codes.data != 0], minlength=codes.shape[1])
    else:
        counts = np.sum(
            [np.count_nonzero(codes[s], axis=0) for s in slabs(codes)], axis=0
        )
    return counts / codes.shape[0]


def unused_atoms(codes: Any) -> NDArray[np.intp]:
    """Find the atoms that no row uses.

    Parameters
    ----------
    codes : {array-like, sparse matrix} of shape (n_samples, n_components)
        Codes, as ``transform`` gives them.

    Returns
    -------
    ndarray of shape (n_unused,)
        Their columns, in rising order.

    Examples
    --------
    >>> from dictsel.metrics import unused_atoms
    >>> unused_atoms([[1, 0, 0], [-2, 3, 0]])
    array([2])
    """
    return np.flatnonzero(atom_frequencies(codes) == 0)


def strongest_rows(
    codes: Any, n_rows: int = 10, *, by: str = "magnitude"
) -> tuple[NDArray[np.intp], NDArray[np.floating]]:
    """Find the rows in which each atom has the most weight.

    Parameters
    ----------
    codes : {array-like, sparse matrix} of shape (n_samples, n_components)
        Codes, as ``transform`` gives them.
    n_rows : int, default=10
        How many rows to give for each atom.
    by : {"magnitude", "positive", "negative"}, default="magnitude"
        Whether all weights compete, by their absolute values, or only those of one sign.

    Returns
    -------
    rows : ndarray of int, of shape (n_components, n_rows)
        Each atom's rows, the strongest first, and of equals the earlier. Where fewer rows
        use the atom, the rest is -1: leave those out before you index with it.
    weights : ndarray of shape (n_components, n_rows)
        The atom's weights in those rows, with their signs. The rest is 0.

    Examples
    --------
    >>> from dictsel.metrics import strongest_rows
    >>> rows, weights = strongest_rows([[1.0, 0.0], [-2.0, 3.0]], 2)
    >>> rows
    array([[ 1,  0],
           [ 1, -1]])
    >>> weights
    array([[-2.,  1.],
           [ 3.,  0.]])
    """
    check(n_rows, "n_rows", COUNT)
    check(by, "by", one_of(*_STRENGTHS))
    codes, strength = _check_codes(codes), _STRENGTHS[by]
    n_samples, k = codes.shape
    rows, weights = (
        np.full((k, n_rows), -1, np.intp),
        np.zeros((k, n_rows), codes.dtype),
    )
    # Runs of rows start short and grow, since only what beats the best so far is sorted.
    n_stored = codes.nnz if sparse.issparse(codes) else codes.size
    most, start = max(1, SLAB_ENTRIES * n_samples // max(n_stored, 1)), 0
    while start < n_samples:
        stop = start + min(max(start, n_rows), most)
        new = sparse.coo_matrix(codes[start:stop])
        better = strength(new.data) > strength(weights[:, -1])[new.col]
        held = rows >= 0
        atoms = np.concatenate([held.nonzero()[0], new.col[better]])
        users = np.concatenate([rows[held], new.row[better].astype(np.intp) + start])
        values = np.concatenate([weights[held], new.data[better]])
        order = np.lexsort((users, -strength(values), atoms))
        ranks = np.arange(len(order)) - np.searchsorted(atoms[order], atoms[order])
        order, ranks = order[ranks < n_rows], ranks[ranks < n_rows]
        rows[atoms[order], ranks] = users[order]
        weights[atoms[order], ranks] = values[order]
        start = stop
    return rows, weights


def _check_codes(codes: Any) -> Any:
    """Give codes as an array, or as a CSR matrix that stores no entry twice."""
    codes = check_rows(codes, "codes")
    if sparse.issparse(codes) and not codes.has_canonical_format:
        codes = codes.copy()
        codes.sum_duplicates()
    return codes
