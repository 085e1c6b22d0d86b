import tracemalloc
from itertools import combinations, product

import numpy as np
import pytest
import reference
from problems import SharedBudget, one_atom_of_each_kind, random_atoms
from scipy.linalg import hadamard

from dictsel import SparseDictionarySelection, theory
from dictsel.candidates import dct
from dictsel.constraints import AverageSparsity, BlockSparsity, MatroidSparsity
from dictsel.theory import approximation_ratio, coherence, restricted_constants

pytestmark = pytest.mark.filterwarnings("error")


def brute_force(atoms, size):
    subsets = (atoms[list(rows)] for rows in combinations(range(len(atoms)), size))
    values = [np.linalg.eigvalsh(subset @ subset.T) for subset in subsets]
    return max(np.min(values), 0), np.max(values)


class NoReplacements(SharedBudget):
    def replacement_sparsity(self, n_components):
        return 0


class NoRoom(SharedBudget):
    def max_support(self, n_nonzero_coefs):
        return 0


@pytest.mark.parametrize("block_entries", [1, 200, 2**20])
def test_coherence_ignores_blocks_scale_and_zero_rows(block_entries, monkeypatch, seed):
    monkeypatch.setattr("dictsel._utils.atoms._BAND_ENTRIES", block_entries)
    atoms = random_atoms(31, 6, seed)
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
def test_constants_equal_brute_force_and_bounds_hold(
    n_features, size, monkeypatch, seed
):
    monkeypatch.setattr(theory, "_BATCH_ENTRIES", 40)
    atoms = random_atoms(9, n_features, seed)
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
        (BlockSparsity(), 4, 4),
        (MatroidSparsity(np.arange(10) % 2, 1), 4, 4),
        (AverageSparsity(), 7, 8),
        (AverageSparsity(max_nonzero=3), 11, 6),
        (SharedBudget(), 11, 6),
    ],
)
def test_replacement_ratio_follows_the_constraint(constraint, p, size, seed):
    atoms = random_atoms(10, 60, seed)
    m, M = brute_force(atoms, size)[0], 1 + coherence(atoms)
    found = approximation_ratio(atoms, 4, 2, constraint=constraint)
    assert (found.concavity, found.smoothness) == pytest.approx((m, M))
    assert found.ratio == pytest.approx((m / M) ** 2 * (1 - np.exp(-4 * M / (p * m))))


def test_sds_ma_ratio_with_clipped_sparsity(seed):
    atoms = random_atoms(10, 60, seed)
    m, M = brute_force(atoms, 3)
    found = approximation_ratio(atoms, 3, 99, method="sds_ma")
    assert found.ratio == pytest.approx(m / M * (1 - 1 / np.e))


@pytest.mark.parametrize("method", ["replacement_omp", "sds_ma"])
def test_a_bounded_ratio_is_never_too_high(method, monkeypatch, seed):
    atoms = random_atoms(10, 300, seed)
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


def test_a_loose_bound_does_not_claim_dependence(seed):
    found = approximation_ratio(random_atoms(200, 20, seed), 10, 4)
    assert found.ratio == 0 and not found.exact
    assert "empty" in str(found) and "cannot show" in str(found)


@pytest.mark.parametrize(
    ("method", "constraint"),
    [
        ("sds_omp", None),
        ("sds_ma", AverageSparsity()),
        ("replacement_greedy", BlockSparsity()),
    ],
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
        ({"constraint": "block"}, TypeError, "constraint.*dictsel.constraints"),
        ({"constraint": BlockSparsity}, TypeError, "constraint.*instance"),
        ({"constraint": NoRoom()}, ValueError, "max_support"),
        ({"constraint": NoReplacements()}, ValueError, "replacement_sparsity"),
    ],
)
def test_bad_input_is_refused(change, error, message):
    arguments = {"atoms": np.eye(3), "n_components": 2, "n_nonzero_coefs": 1}
    with pytest.raises(error, match=message):
        approximation_ratio(**arguments | change)


def best_explained_energy(X, atoms, k, s, constraint, blocks):
    """Try every dictionary, and on it every way to give the samples feasible supports."""
    energy = {
        support: [y @ y - 2 * reference.fit(y[None], atoms, support).loss for y in X]
        for size in range(k + 1)
        for support in combinations(range(len(atoms)), size)
    }
    labels = {} if blocks is None else {"blocks": blocks}
    choices = {
        supports
        for dictionary in combinations(range(len(atoms)), k)
        for supports in product(
            [support for support in energy if set(support) <= set(dictionary)],
            repeat=len(X),
        )
    }

    def explained(supports):
        return sum(energy[support][t] for t, support in enumerate(supports))

    return next(
        explained(supports)
        for supports in sorted(choices, key=explained, reverse=True)
        if (constraint or BlockSparsity()).is_feasible(supports, s, X, **labels)
    )


@pytest.mark.parametrize(
    ("method", "s", "constraint"),
    [
        ("replacement_greedy", 2, None),
        ("sds_ma", 2, None),
        ("replacement_omp", 2, None),
        ("replacement_omp", 2, MatroidSparsity(np.arange(6) % 2, 1)),
        ("replacement_omp", 2, MatroidSparsity(oracle=one_atom_of_each_kind)),
        ("replacement_omp", 2, BlockSparsity()),
        ("replacement_omp", 1, AverageSparsity()),
        ("replacement_omp", 1, AverageSparsity(max_nonzero=2)),
        ("replacement_omp", 2, SharedBudget()),
    ],
)
def test_proven_settings_reach_their_ratio(method, s, constraint, seed):
    blocks = [0, 1, 0] if isinstance(constraint, BlockSparsity) else None
    rng = np.random.default_rng(seed)
    for _ in range(4):
        atoms = np.eye(6) + 0.02 * rng.standard_normal((6, 6))
        atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
        X = rng.standard_normal((3, 6)) ** 3
        model = SparseDictionarySelection(
            3,
            n_nonzero_coefs=s,
            candidates=atoms,
            method=method,
            smoothness="coherence",
            constraint=constraint,
        ).fit(X, blocks=blocks)
        best = best_explained_energy(X, atoms, 3, s, constraint, blocks)
        reached = ((X**2).sum() - 2 * model.error_[-1]) / best
        ratio = approximation_ratio(
            atoms, 3, s, method=method, constraint=constraint
        ).ratio
        assert 0.2 < ratio <= reached <= 1 + 1e-12
