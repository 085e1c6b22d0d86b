"""The panel: data of every kind, on which each constant and shortcut is judged.

Each entry of `PANEL` makes a `Dataset` from a seed. Real data come from installed packages:
scikit-image, scikit-learn, PyWavelets, and earthlib for the measured spectra.
"""

import csv
from collections.abc import Callable
from functools import cache, partial
from importlib.metadata import distribution
from pathlib import Path
from typing import NamedTuple

import numpy as np
import workload
from activations import activations
from workload import Array

from dictsel import sparse_encode
from dictsel.candidates import exemplars

SEEDS = (0, 1, 2)
N_EXEMPLARS = 600


class Dataset(NamedTuple):
    """Training rows, held-out rows, candidates, and the sizes k and s."""

    X: Array
    held_out: Array
    candidates: Array
    k: int
    s: int

    def error(self, atoms: Array, **options: object) -> float:
        """Give the share of the held-out energy that codes leave, by default ORMP's.

        Among similar atoms, its error is steadier than OMP's.
        """
        rows, atoms = self.held_out.astype(np.float64), atoms.astype(np.float64)
        options = {"algorithm": "ormp", "sparse_output": True, "n_jobs": -1} | options
        codes = sparse_encode(rows, atoms, n_nonzero_coefs=self.s, **options)
        return float(np.sum((rows - codes @ atoms) ** 2) / np.sum(rows**2))


@cache
def spectra() -> Array:
    """Give earthlib's measured reflectance spectra, of 180 bands each."""
    folder = Path(str(distribution("earthlib").locate_file("earthlib/data")))
    with (folder / "spectra.csv").open(encoding="utf-8") as file:
        measured = [row["LEVEL_4"] == "measured" for row in csv.DictReader(file)]
    values = np.fromfile(folder / "spectra.sli", "<f4").reshape(len(measured), -1)
    return values[measured].astype(np.float64)


def mix(
    atoms: Array, n_rows: int, s: int, noise: float, rng: np.random.Generator
) -> Array:
    """Mix s of the atoms in each row, in fractions that add up to one, and add noise."""
    supports = rng.random((n_rows, len(atoms))).argsort(axis=1)[:, :s]
    rows = np.einsum("ts,tsd->td", rng.dirichlet(np.ones(s), n_rows), atoms[supports])
    return rows + noise * rng.standard_normal(rows.shape)


def materials(seed: int, k: int = 10) -> Dataset:
    """Plant mixtures of 3 among the first k of a library of 900 spectra."""
    rng = np.random.default_rng([seed, k])
    library = rng.permutation(np.unique(spectra(), axis=0))[:900]
    X, held_out = (mix(library[:k], n, 3, 0.001, rng) for n in (600, 1000))
    return Dataset(X, held_out, library, k, 3)


def _with_exemplars(
    X: Array, held_out: Array, k: int, s: int, seed: int, n: int = N_EXEMPLARS
) -> Dataset:
    return Dataset(X, held_out, exemplars(X, n, random_state=seed), k, s)


def _standard(seed: int) -> Dataset:
    X = workload.patches(workload.N_SAMPLES, seed=2 * seed)
    held_out = workload.patches(workload.N_SAMPLES, seed=2 * seed + 1)
    sizes = workload.N_COMPONENTS, workload.N_NONZERO_COEFS
    return Dataset(X, held_out, workload.standard_candidates(X), *sizes)


def _patches(seed: int) -> Dataset:
    X, held_out = (
        workload.patches(n, seed=2 * seed + (n > 3000)) for n in (3000, 10_000)
    )
    return _with_exemplars(X, held_out, 100, 5, seed)


def _colour(seed: int) -> Dataset:
    X, held_out = workload.colour_patches(12_000, seed=seed, centred=False)
    return _with_exemplars(X[:3000], held_out, 80, 6, seed)


def _spectra(seed: int) -> Dataset:
    rows = np.random.default_rng(seed).permutation(spectra())
    return _with_exemplars(rows[:3000], rows[3000:], 40, 4, seed)


def _digits(seed: int) -> Dataset:
    return _with_exemplars(*workload.digits(seed=seed), 36, 4, seed)


def _ecg(seed: int) -> Dataset:
    return _with_exemplars(*workload.ecg_windows(), 64, 4, seed)


def _activations(seed: int, n_rows: int, k: int) -> Dataset:
    return _with_exemplars(*activations(n_rows, 4000, seed=seed), k, 8, seed, 4 * k)


def _curves(seed: int, atoms: Array) -> Dataset:
    rng = np.random.default_rng(seed)
    X, held_out = (4 * mix(atoms, n, 4, 0.0025, rng) for n in (1500, 1500))
    return Dataset(X, held_out, atoms, 20, 8)


def _planted(seed: int) -> Dataset:
    rng = np.random.default_rng(seed)
    atoms = rng.standard_normal((256, 256)) / 16
    used = rng.random((3000, 64)).argsort(axis=1) < 8
    rows = (used * rng.choice([-1, 1], used.shape)) @ atoms[:64]
    rows += 0.2 * rng.standard_normal(rows.shape)
    return Dataset(rows[:1500], rows[1500:], rng.permutation(atoms), 64, 8)


TIMES = np.linspace(0, 1, 64)
PEAKS = np.exp(-((TIMES - np.linspace(0, 1, 100)[:, None]) ** 2) / 0.02)
DECAYS = np.exp(-TIMES / np.geomspace(0.01, 1, 100)[:, None])

PANEL: dict[str, Callable[[int], Dataset]] = {
    "standard": _standard,
    "patches": _patches,
    "colour": _colour,
    "spectra": _spectra,
    "materials": materials,
    "digits": _digits,
    "ecg": _ecg,
    "activations": partial(_activations, n_rows=8000, k=256),
    "activations-1024": partial(_activations, n_rows=16_000, k=1024),
    "peaks": partial(_curves, atoms=PEAKS),
    "decays": partial(_curves, atoms=DECAYS),
    "planted": _planted,
}
