"""Every kernel on several threads. `.ci/races` runs these under ThreadSanitizer."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from problems import FAMILIES, Case
from scipy import sparse
from sklearn import config_context

from dictsel import ReplacementOMPDictionary, SparseCoder
from dictsel._coding.algorithms import ALGORITHMS
from dictsel._selection.methods import METHODS
from dictsel._utils import threads
from dictsel.constraints import GroupSparsity
from dictsel.losses import Loss

N_ROWS = 500  # Several chunks for each thread.


@pytest.fixture(autouse=True)
def full_teams(eager_threads, monkeypatch):
    """Start helpers at once, where joblib's might come after so short a job has ended."""
    start = threading.Thread.start

    def recruit(team):
        for member in range(1, team.size):
            start(threading.Thread(target=team.serve, args=(member,)))

    def start_and_wait(thread):
        start(thread)
        if thread.name == "dictsel":
            thread.join()

    monkeypatch.setattr(threads, "_recruit", recruit)
    monkeypatch.setattr(threading.Thread, "start", start_and_wait)


def assert_threads_change_nothing(model, X, **metadata):
    expected = model.set_params(n_jobs=1).fit_transform(X, **metadata)
    assert expected.any()
    assert_array_equal(
        model.set_params(n_jobs=3).fit_transform(X, **metadata), expected
    )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_methods(method, dtype, seed):
    case = Case(T=N_ROWS, seed=seed)
    assert_threads_change_nothing(case.estimator(method=method), case.X.astype(dtype))


@pytest.mark.parametrize(
    "algorithm", sorted(set(ALGORITHMS) - {"lars"})
)  # It has no kernel.
@pytest.mark.parametrize("positive", [False, True])
def test_coders(algorithm, positive, seed):
    rng = np.random.default_rng(seed)
    atoms, X = rng.standard_normal((200, 12)), rng.standard_normal((N_ROWS, 12))
    coder = SparseCoder(
        atoms, transform_algorithm=algorithm, transform_n_nonzero_coefs=3
    )
    assert_threads_change_nothing(coder.set_params(positive_code=positive), X)


@pytest.mark.parametrize(
    "constraint", [None, GroupSparsity(np.arange(200) // 3)], ids=bool
)
@pytest.mark.parametrize("n_rows", [3, N_ROWS])
def test_complex_coders_with_a_ridge(n_rows, constraint, seed):
    parts = np.random.default_rng(seed).standard_normal((200 + n_rows, 24))
    atoms, X = np.split(parts.view(complex), [200])
    coder = SparseCoder(atoms, transform_algorithm="ormp", transform_n_nonzero_coefs=3)
    assert_threads_change_nothing(coder.set_params(constraint=constraint, ridge=0.5), X)


@pytest.mark.parametrize("algorithm", ["ormp", "ormp_screened"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    ("n_rows", "n_mebibytes"), [(1, 0), (7, 0), (200, 1), (200, 100)]
)
def test_coders_among_thousands_of_atoms(n_rows, n_mebibytes, order, algorithm, seed):
    rng = np.random.default_rng(seed)
    atoms, X = (
        rng.standard_normal((3000, 40)).copy(order),
        rng.standard_normal((n_rows, 40)),
    )
    coder = SparseCoder(
        atoms, transform_algorithm=algorithm, transform_n_nonzero_coefs=20
    )
    with config_context(working_memory=n_mebibytes):
        assert_threads_change_nothing(coder, X)


@pytest.mark.parametrize(
    "options",
    [{"family": family} for family in FAMILIES]
    + [{"loss": loss} for loss in ("huber", "logistic", "custom")]
    + [{"missing": True}, {"positive": True}],
    ids=str,
)
def test_problems(options, seed):
    case = Case(T=N_ROWS // 2, n=12, k=5, seed=seed, **options)
    assert_threads_change_nothing(case.estimator(), case.X, blocks=case.blocks)


@pytest.mark.parametrize("sum_to_one", [False, True])
def test_exchange(sum_to_one, seed):
    case = Case(T=N_ROWS // 2, n=12, k=5, missing=True, seed=seed)
    assert_threads_change_nothing(
        case.estimator(exchange=True, sum_to_one=sum_to_one), case.X
    )


@pytest.mark.parametrize("options", [{}, {"penalty": "l1", "alpha": 0.1}], ids=str)
def test_learning_and_streams_side_by_side(options, seed):
    X = Case(T=N_ROWS, seed=seed).X

    def learn(n_jobs):
        model = ReplacementOMPDictionary(
            12, max_iter=2, random_state=seed, n_jobs=n_jobs
        )
        return model.set_params(**options).fit(X).partial_fit(X).components_

    with ThreadPoolExecutor(3) as pool:
        expected, *others = pool.map(learn, [1, 2, 3])
    assert_array_equal(others, [expected] * 2)


@pytest.mark.parametrize("algorithm", ["omp", "ormp_swap", "lasso_lars"])
@pytest.mark.parametrize("n_mebibytes", [0.1, 100])
def test_callers_share_a_prepared_coder(algorithm, n_mebibytes, seed):
    rng = np.random.default_rng(seed)
    atoms, X = rng.standard_normal((200, 12)), rng.standard_normal((N_ROWS, 12))
    model = SparseCoder(
        atoms,
        transform_algorithm=algorithm,
        transform_n_nonzero_coefs=3,
        positive_code=True,
        n_jobs=2,
    )
    with config_context(working_memory=n_mebibytes):
        coder, expected = model.prepare(), model.transform(X)
    with ThreadPoolExecutor(3) as pool:
        parts = list(pool.map(coder.encode, [X, sparse.csr_matrix(X)] * 3))
    assert_array_equal(parts, [expected] * 6)


def test_an_error_in_a_helper_stops_the_team():
    caller, failed = threading.current_thread(), threading.Event()

    class Failing(Loss):
        def evaluate(self, y, z):
            if threading.current_thread() is not caller:
                failed.set()
                raise ZeroDivisionError
            failed.wait(0.01)
            return (z - y) ** 2 / 2, z - y, np.ones_like(z)

    case = Case(T=10 * N_ROWS)
    with pytest.raises(ZeroDivisionError):
        case.fit(loss=Failing(), n_jobs=3)
