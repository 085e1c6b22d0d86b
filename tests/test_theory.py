import tracemalloc
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.linalg import hadamard

from dictsel import theory
from dictsel.candidates import dct
from dictsel.theory import approximation_ratio, coherence, restricted_constants

pytestmark = pytest.mark.filterwarnings("error")


def random_atoms(n_atoms, n_features):
    atoms = np.random.default_rng(0).standard_normal((n_atoms, n_features))
    return atoms / np.linalg.norm(atoms, axis=1, keepdims=True)


def brute_force(atoms, size):
    subsets = (atoms[list(rows)] for rows in combinations(range(len(atoms)), size))
    values = [np.linalg.eigvalsh(subset @ subset.T) for subset in subsets]
    return max(np.min(values), 0), np.max(values)


def family(p, **attributes):
    return SimpleNamespace(replacement_sparsity=p, **attributes)


@pytest.mark.parametrize("block_entries", [1, 200, 2**20])
def test_coherence_ignores_blocks_scale_and_zero_rows(block_entries, monkeypatch):
    monkeypatch.setattr(theory, "_BLOCK_ENTRIES", block_entries)
    atoms = random_atoms(31, 6)
    scaled = np.vstack([np.zeros(6), atoms * np.logspace(-200, 200, 31)[:, None]])
    expected = np.abs(np.triu(atoms @ atoms.T, 1)).max()
    assert coherence(scaled) == pytest.approx(expected)


def test_known_coherences():
    assert coherence([[1, 2]]) == 0
    assert coherence(np.vstack([np.eye(16), hadamard(16)])) == 0.25
    assert 1 - 1e-15 < coherence([[1, 1, 1], [-3, -3, -3]]) <= 1


def test_no_gram_matrix_is_built():
    atoms = random_atoms(4000, 4)
    tracemalloc.start()
    try:
        approximation_ratio(atoms, 4, 2)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * len(atoms) ** 2 / 4


@pytest.mark.parametrize("n_features", [3, 8, 200])
@pytest.mark.parametrize("size", [1, 2, 3, 5, 9, 50])
def test_constants_equal_brute_force_and_bounds_hold(n_features, size, monkeypatch):
    monkeypatch.setattr(theory, "_BLOCK_ENTRIES", 40)
    atoms = random_atoms(9, n_features)
    low, high = brute_force(atoms, min(size, 9))
    found = restricted_constants(atoms, size)
    assert found.exact
    assert (found.concavity, found.smoothness) == pytest.approx((low, high))

    monkeypatch.setattr(theory, "_ENUMERATED_ENTRIES", 0)
    bounds = restricted_constants(atoms, size)
    assert bounds.exact == (size not in (3, 5))
    assert 0 <= bounds.concavity <= low + 1e-12
    assert high - 1e-12 <= bounds.smoothness <= size


@pytest.mark.parametrize("method", ["replacement_omp", "replacement_greedy", "sds_ma"])
def test_orthonormal_atoms_give_the_submodular_ratio(method):
    found = approximation_ratio(dct((8, 8)), 20, 5, method=method)
    assert found.ratio == pytest.approx(1 - 1 / np.e)
    assert found.exact
    assert ("smoothness='coherence'" in str(found)) == (method == "replacement_omp")


@pytest.mark.parametrize(
    ("constraint", "p", "size"),
    [
        (None, 4, 4),
        (family(lambda k: k), 4, 4),
        (family(lambda k: 2 * k - 1, max_nonzero=None), 7, 8),
        (family(lambda k: 3 * k - 1, max_nonzero=3), 11, 6),
    ],
)
def test_replacement_ratio_follows_the_constraint(constraint, p, size):
    atoms = random_atoms(10, 60)
    m, M = brute_force(atoms, size)[0], 1 + coherence(atoms)
    found = approximation_ratio(atoms, 4, 2, constraint=constraint)
    assert (found.concavity, found.smoothness) == pytest.approx((m, M))
    assert found.ratio == pytest.approx((m / M) ** 2 * (1 - np.exp(-4 * M / (p * m))))


def test_sds_ma_ratio_with_clipped_sparsity():
    atoms = random_atoms(10, 60)
    m, M = brute_force(atoms, 3)
    found = approximation_ratio(atoms, 3, 99, method="sds_ma")
    assert found.ratio == pytest.approx(m / M * (1 - 1 / np.e))


@pytest.mark.parametrize("method", ["replacement_omp", "sds_ma"])
def test_a_bounded_ratio_is_never_too_high(method, monkeypatch):
    atoms = random_atoms(10, 300)
    exact = approximation_ratio(atoms, 5, 3, method=method)
    monkeypatch.setattr(theory, "_ENUMERATED_ENTRIES", 0)
    bounded = approximation_ratio(atoms, 5, 3, method=method)
    assert 0 < bounded.ratio < exact.ratio
    assert not bounded.exact and "bounded" in str(bounded)


@pytest.mark.parametrize(
    "atoms",
    [
        np.vstack([np.eye(5), [1, 1, 0, 0, 0]]),
        np.vstack([dct(200), -dct(200)[7]]),
        random_atoms(200, 3),
    ],
)
def test_dependent_atoms_give_an_empty_bound(atoms):
    found = approximation_ratio(atoms, 3, 2)
    assert found.ratio == 0 and found.exact
    assert "empty" in str(found) and "linearly dependent" in str(found)


def test_a_loose_bound_does_not_claim_dependence():
    found = approximation_ratio(random_atoms(200, 20), 10, 4)
    assert found.ratio == 0 and not found.exact
    assert "empty" in str(found) and "cannot show" in str(found)


@pytest.mark.parametrize(
    ("method", "constraint"),
    [("sds_omp", None), ("sds_ma", family(int)), ("replacement_greedy", family(int))],
)
def test_no_theorem_gives_no_constant(method, constraint):
    found = approximation_ratio(np.eye(4), 2, 1, method=method, constraint=constraint)
    assert found.ratio is None and "no constant" in str(found)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"atoms": [[np.inf, 0]]}, ValueError, "atoms.*infinity"),
        ({"atoms": np.zeros((3, 3))}, ValueError, "atoms.*zeros"),
        ({"n_components": 4}, ValueError, "n_components=4.*3 non-zero"),
        ({"n_components": 2.0}, TypeError, "n_components"),
        ({"n_nonzero_coefs": 0}, ValueError, "n_nonzero_coefs.*at least 1"),
        ({"method": "omp"}, ValueError, "method.*replacement_omp"),
        ({"constraint": "block"}, TypeError, "constraint.*replacement_sparsity"),
        ({"constraint": family(lambda k: 0)}, ValueError, "replacement_sparsity"),
    ],
)
def test_bad_input_is_refused(change, error, message):
    arguments = {"atoms": np.eye(3), "n_components": 2, "n_nonzero_coefs": 1}
    with pytest.raises(error, match=message):
        approximation_ratio(**arguments | change)
