"""Textbook pursuits, by least squares at each step: for groups, a ridge and complex numbers."""

import numpy as np


def gaussian(rng, shape, dtype=np.float64):
    values = rng.standard_normal(shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.standard_normal(shape)
    return values.astype(dtype)


def pursue(rows, atoms, s, algorithm, *, groups=None, ridge=0.0, max_error=-1.0):
    """Give the codes of rows that share their atoms. "raw" is OMP that minds the norms."""
    wide = np.result_type(rows, atoms, np.float64)
    rows, k = np.atleast_2d(rows).astype(wide), len(atoms)
    atoms = np.hstack([atoms, np.sqrt(ridge) * np.eye(k)]).astype(wide)
    rows = np.hstack([rows, np.zeros((len(rows), k))])
    norms = np.linalg.norm(atoms, axis=1)
    groups = np.arange(k) if groups is None else np.asarray(groups)

    def fit(targets, labels):
        used = np.flatnonzero(np.isin(groups, labels))
        unit = atoms[used] / norms[used, None]
        codes = np.zeros((len(targets), k), wide)
        codes[:, used] = (
            np.linalg.lstsq(unit.T, targets.T, rcond=1e-6)[0].T / norms[used]
        )
        return codes

    def left(targets, labels):
        return np.sum(abs(targets - fit(targets, labels) @ atoms) ** 2)

    chosen, codes = [], np.zeros((len(rows), k), wide)
    while len(chosen) < s:
        residuals = rows - codes @ atoms
        if np.sum(abs(residuals) ** 2) <= max_error * len(rows):
            break
        cost = {
            "raw": lambda g, r=residuals: -np.sum(abs(r @ atoms[g].conj()) ** 2),
            "omp": lambda g, r=residuals: left(r, [g]),
            "ormp": lambda g: left(rows, [*chosen, g]),
        }[algorithm]
        chosen.append(min(sorted(set(groups.tolist()) - set(chosen)), key=cost))
        codes = fit(rows, chosen)
    return codes


def pursue_each(rows, *arguments, **options):
    return np.vstack([pursue(row, *arguments, **options) for row in rows])
