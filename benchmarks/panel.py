"""The panel: data of every kind, on which each constant and shortcut is judged.

Each entry of `PANEL` makes a `Dataset` from a seed. Real data come from installed packages:
scikit-image, scikit-learn, PyWavelets, and earthlib for the measured spectra.
"""

import csv
from collections.abc import Callable
from functools import cache, partial
from importlib.metadata import distribution
from pathlib import Path
from pydoc_data.topics import topics
from typing import NamedTuple

import numpy as np
import workload
from activations import activations, token_vectors
from sklearn.datasets import load_digits
from sklearn.feature_extraction.text import TfidfVectorizer
from workload import Array

from dictsel import sparse_encode
from dictsel.candidates import exemplars

FIVE_SEEDS = (0, 1, 2, 3, 4)  # For learning, whose start is random.
N_EXEMPLARS = 600


class Dataset(NamedTuple):
    """Training rows, held-out rows, candidates, and the sizes k and s."""

    X: Array
    held_out: Array
    candidates: Array
    k: int
    s: int
    positive: bool = False  # Whether atoms and codes are non-negative.

    def error(self, atoms: Array, **options: object) -> float:
        """Give the share of the held-out energy that codes leave, by default ORMP's.

        Among similar atoms, its error is steadier than OMP's.
        """
        rows, atoms = self.held_out.astype(np.float64), atoms.astype(np.float64)
        options = {"algorithm": "ormp", "sparse_output": True, "n_jobs": -1} | options
        codes = sparse_encode(
            rows, atoms, n_nonzero_coefs=self.s, positive=self.positive, **options
        )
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


def unequal(seed: int, n_rows: int = 10_000) -> Dataset:
    """Plant 128 atoms whose frequencies fall as 1 / rank, at 30 dB. They are the candidates."""
    rng, (k, d, s) = np.random.default_rng(seed), (128, 64, 6)
    atoms = rng.standard_normal((k, d))
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    bids = rng.gumbel(size=(n_rows + 4000, k)) - np.log(np.arange(1, k + 1))
    used = bids >= np.sort(bids, axis=1)[:, [-s]]
    rows = (used * rng.standard_normal(used.shape)) @ atoms
    rows += np.sqrt(np.mean(rows**2) / 1000) * rng.standard_normal(rows.shape)
    return Dataset(rows[:n_rows], rows[n_rows:], atoms, k, s)


def _word_vectors(seed: int, n_rows: int = 8000) -> Dataset:
    held_out, X = token_vectors(2000, n_rows, seed=seed)
    mean = X.mean(axis=0)
    return Dataset(X - mean, held_out - mean, X - mean, 256, 8)


def _tf_idf(seed: int) -> Dataset:
    """Weigh the words in passages of the language reference that ships with Python."""
    words = " ".join(dict.fromkeys(topics.values())).split()
    texts = [" ".join(words[at : at + 24]) for at in range(0, len(words), 12)][:5000]
    rows = TfidfVectorizer(max_features=2000).fit_transform(texts).toarray()
    rows = np.random.default_rng(seed).permutation(rows)
    return Dataset(rows[1000:], rows[:1000], rows[1000:], 50, 3, positive=True)


def _offset(seed: int, n_classes: int = 1) -> Dataset:
    rng = np.random.default_rng(seed)
    atoms, used = (
        rng.standard_normal((20, 32)),
        rng.random((4000, 20)).argsort(axis=1) < 3,
    )
    rows = (used * rng.choice([-1, 1], used.shape)) @ atoms
    offsets = (
        100 * rng.standard_normal((n_classes, 32))
        if n_classes > 1
        else np.full((1, 32), 100)
    )
    rows += 0.05 * rng.standard_normal(rows.shape)
    rows += offsets[rng.integers(n_classes, size=len(rows))]
    return Dataset(rows[:2000], rows[2000:], atoms, 20 + n_classes, 4)


def _sorted_digits(seed: int) -> Dataset:
    rows, labels = load_digits(return_X_y=True)
    train, test = np.split(np.random.default_rng(seed).permutation(len(rows)), [1400])
    train = train[np.argsort(labels[train], kind="stable")]
    return Dataset(rows[train], rows[test], rows[train], 36, 4)


def _sorted_photographs(seed: int) -> Dataset:
    X, held_out = (
        np.vstack(
            [
                workload.patches(2000, seed=2 * seed + i, images=(name,))
                for name in workload.STANDARD
            ]
        )
        for i in (0, 1)
    )
    return Dataset(X, held_out, X, 100, 5)


def _stain(seed: int) -> Dataset:
    rows = np.random.default_rng(seed).permutation(workload.stain_densities())
    return Dataset(rows[5000:], rows[:5000], rows[:600], 2, 2, positive=True)


def _faces(seed: int) -> Dataset:
    X, held_out = workload.faces(seed=seed)
    return Dataset(X, held_out, X, 32, 4)


def _photographs(seed: int, n_rows: int, k: int, s: int) -> Dataset:
    X, held_out = (
        workload.patches(n_rows, seed=2 * seed),
        workload.patches(10_000, seed=2 * seed + 1),
    )
    return Dataset(X, held_out, X, k, s)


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
# Learning is judged on these too, which have no candidates worth selecting among.
LEARNING_PANEL = PANEL | {
    "unequal": unequal,
    "offset": _offset,
    "classes": partial(_offset, n_classes=6),
    "words": _word_vectors,
    "more words": partial(_word_vectors, n_rows=40_000),
    "tf-idf": _tf_idf,
    "stain": _stain,
    "faces": _faces,
    "few": partial(_photographs, n_rows=100, k=16, s=4),
    "short": partial(_photographs, n_rows=20_000, k=128, s=2),
    "long": partial(_photographs, n_rows=20_000, k=256, s=32),
}
# What the tables call them.
TITLES = {
    "standard": "20,000 patches",
    "patches": "3,000 patches",
    "few": "100 patches",
    "short": "Patches, s = 2",
    "long": "Patches, s = 32",
    "colour": "Colour patches",
    "digits": "Digits",
    "faces": "Faces",
    "stain": "Stained tissue",
    "spectra": "Spectra",
    "ecg": "ECG",
    "activations": "Activations",
    "activations-1024": "Activations, k = 1,024",
    "words": "Word vectors",
    "more words": "40,000 word vectors",
    "tf-idf": "TF-IDF",
    "materials": "Mixed spectra",
    "peaks": "Mixed peaks",
    "decays": "Mixed decays",
    "planted": "Planted atoms",
    "unequal": "Rare atoms",
    "offset": "An offset",
    "classes": "Six offsets",
}
# Rows that come class by class.
STREAMS = {"sorted digits": _sorted_digits, "sorted photographs": _sorted_photographs}
