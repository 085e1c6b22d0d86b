"""Properties that hold over random shapes, types, layouts, scales and parameters.

Each seed gives each property N_CASES cases of its own.
"""

import pickle

import numpy as np
import pytest
from measures import most_of
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone

from dictsel import SparseDictionarySelection, sparse_encode
from dictsel._utils import threads as _threads
from dictsel.constraints import (
    AverageSparsity,
    BlockSparsity,
    Constraint,
    MatroidSparsity,
    Replacement,
)

N_CASES = 60
cases = pytest.mark.parametrize("case", range(N_CASES))
pytestmark = pytest.mark.filterwarnings("error")

# Sizes on both sides of the widths of vectors, tiles and chunks.
N_ROWS = [1, 2, 3, 7, 20, 47, 49, 65, 130, 600]
N_FEATURES = [1, 2, 3, 5, 8, 15, 16, 17, 33]
N_ATOMS = [1, 2, 3, 7, 16, 17, 40, 63, 65, 130]


class WeakestOut(Constraint):
    """The plain constraint, as a user would write it."""

    def best_replacement(self, offer):
        room = offer.supports[:, -1] < 0
        swap = ~room & (offer.gains > offer.costs.min(axis=1))
        return Replacement(room | swap, np.where(swap, offer.costs.argmin(axis=1), -1))

    def is_feasible(self, supports, n_nonzero_coefs, X=None):
        return all(len(support) <= n_nonzero_coefs for support in supports)

    def replacement_sparsity(self, n_components):
        return n_components


def one_odd_atom(x, atoms):
    return np.count_nonzero(atoms % 2) <= 1


def pick(rng, *options):
    return options[rng.integers(len(options))]


def random_rows(rng, n_rows, n_features):
    """Give rows that are often degenerate."""
    X = rng.standard_normal((n_rows, n_features))
    match rng.integers(12):
        case 0:
            X = np.outer(X[:, 0], X[0])
        case 1:
            X = X[rng.integers(min(3, n_rows), size=n_rows)]
        case 2:
            X = X[0] + pick(rng, 1e-3, 1e-7, 1e-12) * X
        case 3:
            X *= rng.random(X.shape) < 0.2
        case 4:
            X *= rng.random((n_rows, 1)) < 0.5
        case 5:
            X = np.sign(X)
        case 6:
            X *= 10 ** rng.uniform(-3, 3, (n_rows, 1))
        case 7:
            X *= 10 ** rng.uniform(-3, 3, n_features)
        case 8:
            X[:] = pick(rng, 0, 1, X[:, :1])
    return X


def random_atoms(rng, n_atoms, n_features):
    atoms = random_rows(rng, n_atoms, n_features)
    atoms[0] += not atoms[0].any()
    return atoms * 10 ** rng.uniform(-2, 2, (n_atoms, 1))


def random_layout(rng, X):
    """Give the same values, stored in another way that cannot be written to."""
    match rng.integers(7):
        case 0:
            return pick(rng, sparse.csr_matrix, sparse.csc_array, sparse.coo_array)(X)
        case 1:
            X = np.array(X, order="F")
        case 2:
            X = np.repeat(X, 2, axis=1)[:, ::2]
        case 3:
            X = X[::-1].copy()[::-1]
        case 4:
            X = X.astype(X.dtype.newbyteorder())
        case 5:
            X = np.frombuffer(b"\0" + X.tobytes(), X.dtype, offset=1).reshape(X.shape)
        case 6:
            X = X.copy()
    X.flags.writeable = False
    return X


def random_constraint(rng, kind, n_atoms):
    return {
        None: None,
        "block": BlockSparsity(),
        "average": AverageSparsity(pick(rng, None, 1, 3, 100)),
        "groups": MatroidSparsity(np.arange(n_atoms) % 3, pick(rng, 1, 2)),
        "oracle": MatroidSparsity(oracle=one_odd_atom),
        "custom": WeakestOut(),
    }[kind]


def random_fit(rng):
    """Give an estimator whose parameters go together, samples, and their metadata."""
    n_rows, d = pick(rng, *N_ROWS), pick(rng, *N_FEATURES)
    method = pick(
        rng, *["replacement_omp"] * 4, *["replacement_greedy"] * 2, "sds_ma", "sds_omp"
    )
    kinds = {
        "replacement_omp": ["block", "average", "groups", "oracle", "custom", None],
        "replacement_greedy": ["block", "groups", "oracle", None],
        "sds_ma": ["block", "average"],
        "sds_omp": [],
    }
    kind = pick(rng, None, *kinds[method])
    general = method == "replacement_omp" or (method, kind) == (
        "replacement_greedy",
        None,
    )
    loss = pick(rng, *["squared_error"] * 3, "huber", "logistic")
    loss = loss if general else "squared_error"
    missing, positive = (general and rng.random() < 0.25 for _ in range(2))
    if kind in ("oracle", "custom") or loss != "squared_error":
        n_rows = min(n_rows, 20 if method == "replacement_greedy" else 65)

    X = random_rows(rng, n_rows, d)
    dtype = pick(rng, np.float64, np.float32)
    if loss == "logistic":
        X = pick(rng, X > 0, (1 + np.tanh(X)) / 2)
    else:
        X = X * pick(rng, 1, 1, 1e-4, 1e4, 1e-15, 1e15)
    X = X.astype(dtype)
    if missing:
        X[rng.random(X.shape) < pick(rng, 0, 0.1, 0.5, 0.95)] = np.nan

    k, positive_dict = pick(rng, 1, 2, 3, 5, 9, 17), rng.random() < 0.2
    atoms = random_atoms(rng, pick(rng, *N_ATOMS), d)
    atoms = np.abs(atoms) if positive_dict else atoms
    candidates = pick(rng, "auto", "auto", "data", atoms, atoms)
    if isinstance(candidates, str) and kind in ("groups", "oracle"):
        candidates = atoms
    elif candidates is not atoms and candidates == "data":
        atoms, positive_dict = np.nan_to_num(X), False
        candidates = "data" if atoms.any() else "auto"
    if not isinstance(candidates, str) or candidates == "data":
        k = min(k, int(atoms.any(axis=1).sum()))

    model = SparseDictionarySelection(
        k,
        method=method,
        n_nonzero_coefs=pick(rng, 1, 2, 3, 5, 40),
        candidates=candidates,
        refine=pick(rng, "auto", False, kind != "custom"),
        smoothness=pick(rng, "auto", "auto", "coherence", "decay", 0.9),
        constraint=random_constraint(rng, kind, len(atoms)),
        loss=loss,
        allow_missing=missing,
        positive_code=positive,
        positive_dict=positive_dict,
        max_iter=pick(rng, 0, 1, 6),
        shuffle=pick(rng, True, False),
        online_policy=pick(rng, "leader", "hedge"),
        forgetting=pick(rng, 1.0, 0.9),
        transform_algorithm=pick(rng, "omp", "ormp"),
        random_state=int(rng.integers(1000)),
    )
    if kind == "custom" and isinstance(candidates, str):
        model.refine = False  # what "auto" comes to, without the warning that says so
    blocks = rng.integers(pick(rng, 1, 4, n_rows), size=n_rows)
    return model, X, {"blocks": blocks} if kind == "block" else {}


def check_dictionary(model, X):
    atoms, k = model.components_, model.n_components
    assert atoms.shape == (k, X.shape[1])
    assert atoms.dtype == X.dtype
    assert_allclose(np.linalg.norm(atoms, axis=1), 1, rtol=1e-5)
    assert len(set(model.selected_indices_)) == k
    assert not model.positive_dict or atoms.min() >= 0
    assert model.error_.ndim == 1 and len(model.error_) >= min(model.n_iter_, 1)
    assert np.isfinite(model.error_).all()
    assert model.atom_usage_.shape == (k,)
    assert 0 <= model.atom_usage_.min() <= model.atom_usage_.max()
    assert model.atom_usage_.max() <= model.n_samples_seen_


def check_feasible(codes, constraint, s, ids, blocks=None):
    used = codes != 0
    if isinstance(constraint, AverageSparsity):
        assert used.sum() <= s * len(used)
        s = constraint.max_nonzero or used.shape[1]
    assert used.sum(axis=1).max() <= s
    if blocks is not None:
        assert all(used[blocks == b].any(axis=0).sum() <= s for b in set(blocks))
    if isinstance(constraint, MatroidSparsity):
        for row in used:
            if constraint.oracle is None:
                assert np.bincount(ids[row] % 3, minlength=1).max() <= constraint.caps
            else:
                assert one_odd_atom(None, ids[row])


def check_no_worse_than_zero(X, codes, atoms, rtol):
    X, atoms = X.astype(np.float64), atoms.astype(np.float64)
    before = np.sqrt(np.nansum(X**2, axis=1))
    after = np.sqrt(np.nansum((X - codes @ atoms) ** 2, axis=1))
    assert (after <= before * (1 + rtol)).all()


@cases
def test_a_fit_is_well_formed_and_its_codes_are_feasible(case, seed):
    model, X, metadata = random_fit(np.random.default_rng([0, case, seed]))
    codes = model.fit_transform(X, **metadata)
    check_dictionary(model, X)
    if model.refine is False:
        assert_array_equal(
            model.components_, model.candidates_[model.selected_indices_]
        )

    assert codes.dtype == X.dtype
    assert np.isfinite(codes).all()
    assert not model.positive_code or codes.min() >= 0
    s = min(model.n_nonzero_coefs, *model.components_.shape)
    check_feasible(codes, model.constraint, s, model.selected_indices_, **metadata)
    if model.loss == "squared_error":
        check_no_worse_than_zero(X, codes, model.components_, 1e-3)
    assert np.isfinite(model.inverse_transform(codes)).all()
    assert np.isfinite(model.score(X, **metadata))


@cases
def test_layout_threads_and_pickling_change_nothing(case, monkeypatch, seed):
    monkeypatch.setattr(_threads, "LEAST_SHARED_WORK", 0)
    rng = np.random.default_rng([1, case, seed])
    model, X, metadata = random_fit(rng)
    codes = model.fit_transform(X, **metadata)

    other = clone(model).set_params(n_jobs=2, sparse_output=True)
    other = pickle.loads(pickle.dumps(other.fit(random_layout(rng, X), **metadata)))
    assert_array_equal(other.components_, model.components_)
    assert_array_equal(other.error_, model.error_)
    assert_array_equal(
        other.transform(random_layout(rng, X), **metadata).toarray(), codes
    )


@cases
def test_scale_changes_no_choice(case, seed):
    rng = np.random.default_rng([2, case, seed])
    model, X, metadata = random_fit(rng)
    if model.loss != "squared_error":
        model.set_params(loss="squared_error")
    # A power of four leaves the rounding of values and of their roots as it is.
    X, factor = X.astype(np.float64), pick(rng, 4.0**-15, 4.0**15)
    codes = model.fit_transform(X, **metadata)
    other = clone(model).fit(factor * X, **metadata)
    assert_array_equal(other.selected_indices_, model.selected_indices_)
    assert_allclose(other.components_, model.components_, atol=1e-6)
    assert_allclose(other.transform(factor * X, **metadata), factor * codes, rtol=1e-6)


@cases
def test_a_stream_stays_well_formed(case, seed):
    rng = np.random.default_rng([3, case, seed])
    model, X, metadata = random_fit(rng)
    if model.method == "sds_omp":
        model.set_params(method="sds_ma")
    with config_context(working_memory=pick(rng, 0, 0.01, 1024)):
        pick(rng, model.fit, model.partial_fit)(X, **metadata)
        for _ in range(2):
            rows = rng.integers(len(X), size=pick(rng, 1, 5, len(X)))
            labels = {name: value[rows] for name, value in metadata.items()}
            model.partial_fit(random_layout(rng, X[rows]), **labels)
            check_dictionary(model, X)
        assert np.isfinite(model.transform(X, **metadata)).all()


@cases
def test_codes_on_fixed_atoms_are_least_squares_on_a_feasible_support(case, seed):
    rng = np.random.default_rng([4, case, seed])
    n_rows, d, k = pick(rng, *N_ROWS[:-1]), pick(rng, *N_FEATURES), pick(rng, *N_ATOMS)
    dtype = pick(rng, np.float64, np.float32)
    scale = pick(rng, 1, 1, 1e-4, 1e4, 1e-25, 1e25)
    X = (scale * random_rows(rng, n_rows, d)).astype(dtype)
    atoms = random_atoms(rng, k, d).astype(pick(rng, np.float64, np.float32))
    kind = pick(rng, None, None, None, "block", "average", "groups", "oracle", "custom")
    missing, positive = rng.random(2) < 0.25
    if missing:
        X[rng.random(X.shape) < 0.3] = np.nan
    s = pick(rng, 1, 2, 5, 17, 1000)
    blocks = rng.integers(4, size=n_rows) if kind == "block" else None
    constraint = random_constraint(rng, kind, k)
    with config_context(working_memory=pick(rng, 0, 1024)):
        codes = sparse_encode(
            random_layout(rng, X),
            random_layout(rng, atoms),
            algorithm=pick(rng, "omp", "ormp"),
            n_nonzero_coefs=s,
            positive=positive,
            allow_missing=missing,
            constraint=constraint,
            blocks=blocks,
        )
    assert codes.dtype == dtype
    assert np.isfinite(codes).all()
    assert not positive or codes.min() >= 0
    check_feasible(codes, constraint, min(s, k, d), np.arange(k), blocks)

    X, atoms, codes = (array.astype(np.float64) for array in (X, atoms, codes))
    norms = np.linalg.norm(atoms, axis=1)
    residuals = np.nan_to_num(X - codes @ atoms)
    sizes = np.sqrt(np.nansum(X**2, axis=1)) + np.abs(codes) @ norms
    bounds = (1e-3 if dtype == np.float32 else 1e-6) * np.outer(sizes, norms)
    correlations = residuals @ atoms.T
    assert (np.abs(correlations) <= bounds)[codes != 0].all()
    check_no_worse_than_zero(X, codes, atoms, 1e-3)
    if kind is None and not missing:
        # A row stays without atoms only if none can help it.
        gains = correlations if positive else np.abs(correlations)
        assert (gains <= 10 * bounds)[~codes.any(axis=1)].all()


def awkward_rows(rng, kind):
    """Give sparse mixtures, in which a small part of X owns most of the energy."""
    n_rows, d = pick(rng, 60, 400, 1500), pick(rng, 8, 17, 33)
    X = rng.standard_normal((n_rows, 12)) * (rng.random((n_rows, 12)) < 0.25)
    X = X @ rng.standard_normal((12, d)) + 0.02 * rng.standard_normal((n_rows, d))
    match kind:
        case "offset":
            X += pick(rng, 10, 1000) * pick(rng, 1, rng.standard_normal(d))
        case "sentinels":
            X[rng.integers(n_rows, size=pick(rng, 1, 5)), : pick(rng, 1, d)] = -9999
        case "heavy tails":
            X *= rng.standard_cauchy((n_rows, pick(rng, 1, d)))
        case "feature sizes":
            X *= 10 ** rng.uniform(-3, 3, d)
    return X.astype(pick(rng, np.float64, np.float32))


@pytest.mark.parametrize(
    "kind", ["offset", "sentinels", "heavy tails", "feature sizes"]
)
@pytest.mark.parametrize("case", range(N_CASES // 6))
def test_refined_is_no_worse_than_unrefined(case, kind, seed):
    named, helps = refinement_helps(case, kind, seed)
    # Automatic atoms start at drawn rows, so they may end in another local minimum.
    assert helps or not named
    assert most_of(3, lambda draw: refinement_helps(case, kind, draw)[1], seed)


def refinement_helps(case, kind, seed):
    """Tell whether the candidates were named, and whether refining them did no harm."""
    rng = np.random.default_rng([5, case, seed])
    X = awkward_rows(rng, kind)
    model = SparseDictionarySelection(
        pick(rng, 6, 13, 20),
        n_nonzero_coefs=pick(rng, 2, 4),
        candidates=pick(rng, "auto", "auto", X[:50]),
        positive_code=rng.random() < 0.2,
        exchange=False,
        transform_algorithm="omp",
        random_state=N_CASES * seed + case,
    )
    errors = []
    for refine in (False, True):
        atoms = model.set_params(refine=refine).fit(X).components_.astype(np.float64)
        errors.append(np.sum((X - model.transform(X.astype(np.float64)) @ atoms) ** 2))
    rounding = np.finfo(X.dtype).eps ** 2 * np.sum(np.square(X, dtype=np.float64))
    named = not isinstance(model.candidates, str)
    slack = 1e-6 if named else 0.1
    return named, errors[1] <= errors[0] * (1 + slack) + rounding
