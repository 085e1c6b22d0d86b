"""The engine's ways for few rows, many atoms and blocks, each against plain NumPy."""

import numpy as np
import pytest
import reference
from measures import peak_memory
from numpy.testing import assert_allclose, assert_array_equal
from problems import blends, mixtures, spectra, unit_atoms
from sklearn import config_context

from dictsel import SparseCoder, sparse_encode
from dictsel.constraints import BlockSparsity, MatroidSparsity

FLOATS = [np.float64, np.float32]
NO_MEMORY = 1e-6  # A working_memory without room for one Gram row.


def clustered(seed, k, d, n_rows):
    """Give unit atoms around some centres, as embeddings are, and rows like them."""
    rng = np.random.default_rng(seed)
    centres = rng.standard_normal((20, d))
    rows = centres[rng.integers(20, size=k + n_rows)] + rng.standard_normal(
        (k + n_rows, d)
    )
    return rows[k:], rows[:k] / np.linalg.norm(rows[:k], axis=1, keepdims=True)


def errors(X, atoms, codes):
    return np.sum((X - codes.astype(float) @ atoms) ** 2, axis=1)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("algorithm", ["omp", "ormp"])
@pytest.mark.parametrize(
    ("k", "d", "n_rows"), [(2501, 45, 1), (1100, 70, 3), (67, 3, 2)]
)
def test_guesses_change_no_pick(
    k, d, n_rows, algorithm, positive, order, instruction_set, seed
):
    X, atoms = clustered(seed, k, d, n_rows)
    s, norms = 2 * d // 3, np.linspace(0.5, 4, k)
    expected = reference.pursuit(
        X, atoms, s, ormp=algorithm == "ormp", positive=positive
    )
    given = np.asarray(atoms * norms[:, None], order=order)
    coder = SparseCoder(
        given,
        transform_algorithm=algorithm,
        transform_n_nonzero_coefs=s,
        positive_code=positive,
    )
    for codes in coder.transform(X), coder.prepare().encode(X):
        assert_array_equal(codes != 0, expected != 0)
        assert_allclose(codes * norms, expected, atol=1e-8)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("d", [1, 3, 7, 8, 9, 16, 17, 40])
def test_float32_atoms_of_any_width_are_read_in_place(d, order, instruction_set, seed):
    rng = np.random.default_rng(seed)
    atoms, X = rng.standard_normal((2, 83, d + 1)).astype("f4")
    atoms, X = np.asarray(atoms, order=order)[::-1, :d], X[:4, :d]
    codes = sparse_encode(X, atoms, algorithm="omp", n_nonzero_coefs=1)
    unit = atoms / np.linalg.norm(atoms, axis=1, keepdims=True)
    least = np.sum(X**2, axis=1) - np.max((X @ unit.T) ** 2, axis=1)
    assert_allclose(errors(X, atoms, codes), least, atol=1e-4)


@pytest.mark.parametrize("order", "CF")
def test_one_row_makes_no_copy_of_the_atoms(order):
    atoms = np.random.default_rng(0).standard_normal((4000, 500), "f4").copy(order)
    options = {"algorithm": "omp", "n_nonzero_coefs": 20}
    row = atoms[:1] + atoms[1:2]
    assert peak_memory(lambda: sparse_encode(row, atoms, **options)) < atoms.nbytes / 10


@pytest.mark.parametrize(
    "options",
    [{"allow_missing": True}, {"sum_to_one": True}, {"algorithm": "ormp_swap"}],
    ids=str,
)
def test_one_row_makes_no_gram_matrix(options):
    X, atoms = clustered(0, 12_000, 16, 1)
    X[0, 0] = np.nan if "allow_missing" in options else 1
    options = {"algorithm": "ormp", "n_nonzero_coefs": 4} | options
    assert peak_memory(lambda: sparse_encode(X, atoms, **options)) < 10 * atoms.nbytes


@pytest.mark.parametrize("algorithm", ["omp", "ormp", "ormp_screened"])
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("n_rows", [1, 5, 70])
def test_threads_over_atoms_change_no_bit(
    n_rows, dtype, algorithm, eager_threads, seed
):
    X, atoms = (each.astype(dtype) for each in clustered(seed, 6000, 48, n_rows))
    with config_context(working_memory=NO_MEMORY):
        alone, together = (
            sparse_encode(X, atoms, algorithm=algorithm, n_nonzero_coefs=12, n_jobs=n)
            for n in (1, 3)
        )
    assert_array_equal(alone, together)


@pytest.mark.parametrize("algorithm", ["omp", "ormp"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "options",
    [{"positive": True}, {"constraint": BlockSparsity(), "blocks": [0, 0, 0]}],
    ids=" ".join,
)
def test_threads_share_the_steps_of_one_block(
    options, order, algorithm, instruction_set, eager_threads, seed
):
    X, atoms = clustered(seed, 2048, 48, len(options.get("blocks", [0])))
    atoms = np.asarray(np.tile(atoms, (3, 1)), order=order)
    alone, together = (
        sparse_encode(
            X, atoms, algorithm=algorithm, n_nonzero_coefs=20, n_jobs=n, **options
        )
        for n in (1, 3)
    )
    assert_array_equal(alone, together)
    assert (
        together.any() and not together[:, 2048:].any()
    )  # Ties go to the lowest index.


@pytest.mark.parametrize("algorithm", ["omp", "ormp", "ormp_screened"])
@pytest.mark.parametrize("n_mebibytes", [NO_MEMORY, 100])
@pytest.mark.parametrize("dtype", FLOATS)
def test_each_row_of_many_batches_gets_its_own_code(
    dtype, n_mebibytes, algorithm, instruction_set, eager_threads, seed
):
    X, atoms = (each.astype(dtype) for each in clustered(seed, 2100, 33, 250))
    X[3], X[70], X[249] = 0, X[0] * 2.0**100, X[1] * 2.0**-100
    model = SparseCoder(
        atoms, transform_algorithm=algorithm, transform_n_nonzero_coefs=24, n_jobs=3
    )
    with config_context(working_memory=n_mebibytes):
        coder = model.prepare()
    codes = coder.encode(X)
    assert_array_equal(
        np.vstack([coder.encode(part) for part in np.split(X, 10)]), codes
    )
    assert_allclose(codes[70] * 2.0**-100, codes[0], atol=1e-4)
    assert_allclose(codes[249] * 2.0**100, codes[1], atol=1e-4)
    X[100, 0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        coder.encode(X)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("n_mebibytes", [NO_MEMORY, 100])
def test_screened_codes_are_least_squares_and_near_omp(
    n_mebibytes, positive, dtype, instruction_set, seed
):
    X, atoms = clustered(seed, 1500, 100, 150)
    with config_context(working_memory=n_mebibytes):
        screened, omp = (
            sparse_encode(
                X.astype(dtype),
                atoms,
                algorithm=name,
                n_nonzero_coefs=20,
                positive=positive,
            )
            for name in ("ormp_screened", "omp")
        )
    assert (np.count_nonzero(screened, axis=1) == 20).all()
    assert errors(X, atoms, screened).sum() < 1.02 * errors(X, atoms, omp).sum()
    for y, code in zip(X[:10], screened, strict=False):
        best = reference.best_weights(y, atoms[code != 0], positive=positive)
        assert_allclose(
            code[code != 0], best, atol=1e-4 if dtype is np.float32 else 1e-10
        )


def test_screened_codes_follow_the_reference(instruction_set, seed):
    X, atoms = clustered(seed, 1100, 40, 40)
    expected = reference.screened(X, atoms, 20)
    coder = SparseCoder(
        atoms, transform_algorithm="ormp_screened", transform_n_nonzero_coefs=20
    )
    assert_allclose(coder.transform(X[:4]), expected[:4], atol=1e-9)
    # Tables for many rows are rough, and decide near-ties differently.
    for n_mebibytes in NO_MEMORY, 100:
        with config_context(working_memory=n_mebibytes):
            codes = coder.prepare().encode(X)
        assert np.isclose(codes, expected, atol=1e-9).all(axis=1).mean() >= 0.7


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("n_rows", [1, 200])
def test_screened_codes_recover_planted_atoms_exactly(n_rows, dtype, seed):
    atoms = unit_atoms(np.random.default_rng(seed), 1100, 200)
    X = mixtures(atoms, n_rows, 5, noise=0, seed=seed).astype(dtype)
    codes = sparse_encode(X, atoms, algorithm="ormp_screened", n_nonzero_coefs=12)
    assert errors(X, atoms, codes).max() < (1e-9 if dtype is np.float32 else 1e-24)


def test_screened_codes_stop_at_the_error_bound(seed):
    X, atoms = clustered(seed, 1100, 40, 30)
    codes = sparse_encode(X, atoms, algorithm="ormp_screened", max_error=8.0)
    assert (
        errors(X, atoms, codes).max() <= 8
        and np.count_nonzero(codes, axis=1).max() < 30
    )


@pytest.mark.parametrize("n_mebibytes", [NO_MEMORY, 100])
@pytest.mark.parametrize(("dtype", "size"), [(np.float32, 1e-4), (np.float64, 1e-7)])
def test_screening_finds_small_parts_beside_a_large_one(dtype, size, n_mebibytes, seed):
    atoms = unit_atoms(np.random.default_rng(seed), 1100, 200)
    X = atoms[:200] + size * (atoms[200:400] - atoms[400:600])
    with config_context(working_memory=n_mebibytes):
        codes = sparse_encode(
            X.astype(dtype), atoms, algorithm="ormp_screened", n_nonzero_coefs=3
        )
    assert errors(X, atoms, codes).max() < 1e-3 * size**2


@pytest.mark.parametrize("n_mebibytes", [NO_MEMORY, 100])
def test_screening_tells_atoms_apart_on_a_large_offset(n_mebibytes, seed):
    atoms = np.random.default_rng(seed).normal(size=(1100, 200)) + 300
    X = atoms[:200] + atoms[200:400] - atoms[400:600]
    with config_context(working_memory=n_mebibytes):
        codes = sparse_encode(X, atoms, algorithm="ormp_screened", n_nonzero_coefs=10)
    assert errors(X, atoms, codes).max() < 1e-9


@pytest.mark.parametrize("n_mebibytes", [NO_MEMORY, 100])
@pytest.mark.parametrize("positive", [False, True])
def test_screening_reaches_the_bound_among_neighbours(positive, n_mebibytes, seed):
    rng = np.random.default_rng(seed)
    centres = np.linspace(0, 1, 1500)[:, None]
    peaks = np.exp(-100 * (np.linspace(0, 1, 100) - centres) ** 2)
    X = np.array([rng.random(4) @ rng.choice(peaks, 4) for _ in range(150)])
    with config_context(working_memory=n_mebibytes):
        codes = sparse_encode(
            X, peaks, algorithm="ormp_screened", max_error=1e-3, positive=positive
        )
    assert errors(X, peaks, codes).max() <= 1.001e-3


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("k", [40, 48, 70])
def test_a_long_code_on_few_atoms_is_whole(k, dtype, instruction_set, seed):
    rng = np.random.default_rng(seed)
    atoms, X = unit_atoms(rng, k, 64), rng.normal(size=(100, 64)).astype(dtype)
    codes = sparse_encode(X, atoms, algorithm="ormp", n_nonzero_coefs=38)
    assert (np.count_nonzero(codes, axis=1) == 38).all()


@pytest.mark.parametrize("k", [50, 1100])
def test_screening_is_ormp_where_it_does_not_apply(k, seed):
    X, atoms = clustered(seed, k, 20, 30)
    caps = MatroidSparsity(np.arange(k) % 3, 2) if k > 50 else None
    assert_array_equal(
        *(
            sparse_encode(X, atoms, algorithm=name, n_nonzero_coefs=5, constraint=caps)
            for name in ("ormp_screened", "ormp")
        )
    )


@pytest.mark.parametrize("n_mebibytes", [NO_MEMORY, 100])
@pytest.mark.parametrize("algorithm", ["omp", "ormp"])
@pytest.mark.parametrize("k", [19, 1100])
def test_blocks_of_any_size(k, algorithm, n_mebibytes, instruction_set, seed):
    X, atoms = clustered(seed, k, 24, 130)
    blocks, constraint = np.repeat([3, 0, 2, 1, 4], [1, 70, 2, 50, 7]), BlockSparsity()
    expected = reference.pursuit(
        X, atoms, 6, ormp=algorithm == "ormp", blocks=blocks, constraint=None
    )
    with config_context(working_memory=n_mebibytes):
        codes = sparse_encode(
            X,
            atoms,
            algorithm=algorithm,
            n_nonzero_coefs=6,
            constraint=constraint,
            blocks=blocks,
        )
    assert_allclose(codes, expected, atol=1e-9)


@pytest.mark.parametrize(
    "options", [{}, {"positive": True}, {"allow_missing": True}], ids=str
)
def test_the_mean_error_of_a_block_decides(options):
    options |= {"algorithm": "omp", "constraint": BlockSparsity(), "blocks": [0, 0]}
    codes = sparse_encode([[2, 1], [2, 0]], np.eye(2), max_error=0.6, **options)
    assert_allclose(codes, [[2, 0], [2, 0]])


def test_noisy_channels_take_only_their_atoms(seed):
    rng = np.random.default_rng(seed)
    atoms = unit_atoms(rng, 100, 64)
    X = rng.standard_normal((32, 3)) @ atoms[:3] + 0.01 * rng.standard_normal((32, 64))
    options = {"constraint": BlockSparsity(), "blocks": np.zeros(32)}
    codes = sparse_encode(X, atoms, algorithm="ormp", max_error=1.15 * 64e-4, **options)
    assert np.flatnonzero(codes.any(axis=0)).tolist() == [0, 1, 2]


@pytest.mark.parametrize("algorithm", ["omp", "ormp", "ormp_swap"])
def test_a_row_with_holes_changes_no_other_code(algorithm, seed):
    atoms = spectra(60, seed).astype("f4")
    X = blends(atoms, 201, 4, 0.01, seed).astype("f4")
    options = {"algorithm": algorithm, "n_nonzero_coefs": 8}
    expected = sparse_encode(X[:200], atoms, **options)
    X[200, 5] = np.nan
    assert_array_equal(
        sparse_encode(X, atoms, allow_missing=True, **options)[:200], expected
    )


@pytest.mark.parametrize("n_rows", [1, 60])
@pytest.mark.parametrize("algorithm", ["omp", "ormp"])
@pytest.mark.parametrize("dtype", FLOATS)
def test_ties_go_to_the_lowest_index(dtype, algorithm, n_rows, instruction_set):
    atoms, X = np.tile(np.eye(50, dtype=dtype), (3, 1)), np.ones((n_rows, 50), dtype)
    codes = sparse_encode(X, atoms, algorithm=algorithm, n_nonzero_coefs=20)
    assert_array_equal(codes, np.tile(np.arange(150) < 20, (n_rows, 1)))


@pytest.mark.parametrize("d", [2, 3, 7])
@pytest.mark.parametrize("dtype", FLOATS)
def test_a_short_row_has_one_code_wherever_it_stands(dtype, d, instruction_set, seed):
    """Threads take rows as they come, so a row's place must change no bit."""
    X, atoms = (each.astype(dtype) for each in clustered(seed, 1, d, 70))
    options = {"algorithm": "omp", "n_nonzero_coefs": 1}
    for rows in np.split(X, 10):
        alone = [sparse_encode(row[None], atoms, **options)[0] for row in rows]
        assert_array_equal(sparse_encode(rows, atoms, **options), alone)
