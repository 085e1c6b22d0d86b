"""Jobs beside other threads, across a fork, and where no thread can start."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import joblib
import numpy as np
import pytest
import threadpoolctl
from numpy.testing import assert_array_equal
from sklearn.linear_model import Lars
from sklearn.model_selection import GridSearchCV
from threadpoolctl import ThreadpoolController, threadpool_limits

from dictsel import ReplacementOMPDictionary, SparseCoder, sparse_encode
from dictsel._core.atoms import Atoms
from dictsel._core.coding.codes import Codes
from dictsel._core.coding.tables import AtomTables, method_of
from dictsel._core.team import Team
from dictsel._samples import Samples
from dictsel._utils import threads

X = np.random.default_rng(0).standard_normal((400, 12))


def model(**options):
    return ReplacementOMPDictionary(8, max_iter=2, random_state=0, **options)


def blas_threads():
    blas = ThreadpoolController().select(user_api="blas")
    return {info["num_threads"] for info in blas.info()}


@pytest.fixture
def three_blas_threads():
    """Set the limit from a thread that ends, so that the test's threads may change it."""

    def set_limit(n):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(threadpool_limits, n, "blas").result()

    before = blas_threads()
    set_limit(3)
    if blas_threads() != {3}:
        pytest.skip("This BLAS has no limit for the whole process.")
    yield
    set_limit(max(before))


def overlap(first_to_end, probe):
    """Run two jobs in threads that outlive them. Probe during each, and after both."""
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as two:
        jobs = [(pool, threads.threads(1, 0)) for pool in (one, two)]
        during = []
        for pool, job in jobs:
            pool.submit(job.__enter__).result()
            during.append(pool.submit(probe).result())
        for pool, job in jobs[:: -1 if first_to_end else 1]:
            pool.submit(job.__exit__, None, None, None).result()
        after = [pool.submit(probe).result() for pool in (one, two)]
        with threadpool_limits(
            2, "blas"
        ):  # No thread has kept the right to set limits.
            assert blas_threads() == {2}
    return during, after


@pytest.mark.parametrize("first_to_end", [0, 1])
def test_overlapping_jobs_leave_blas_as_it_was(first_to_end, three_blas_threads):
    assert overlap(first_to_end, blas_threads) == ([{1}, {1}], [{3}, {3}])
    assert blas_threads() == {3}


@pytest.mark.parametrize("first_to_end", [0, 1])
def test_a_blas_that_keeps_limits_by_thread(first_to_end, monkeypatch):
    class ByThread(threading.local):
        """Stands in for the controller of MKL, or of OpenBLAS on OpenMP."""

        user_api, prefix, filepath, num_threads = "blas", "made", "made", 4

        def info(self, **options):
            return {"user_api": "blas", "num_threads": self.num_threads}

        def get_num_threads(self):
            return self.num_threads

        def set_num_threads(self, num_threads):
            self.num_threads = num_threads

    blas, library = ByThread(), threadpoolctl.ThreadpoolController()
    library.lib_controllers = [blas]
    monkeypatch.setattr(threads, "_blas_libraries", lambda: [library])
    assert overlap(first_to_end, blas.get_num_threads) == ([1, 1], [4, 4])


@pytest.mark.parametrize("first_to_end", [0, 1])
def test_the_blas_at_hand_is_left_as_each_thread_found_it(first_to_end):
    threads._blas_libraries.cache_clear()  # A peer may have brought its own since.
    with ThreadPoolExecutor(1) as pool:
        before = pool.submit(blas_threads).result()
    if before == {1}:
        pytest.skip("BLAS has one thread to begin with.")
    assert overlap(first_to_end, blas_threads) == ([{1}, {1}], [before, before])


def test_a_threaded_grid_search_leaves_blas_as_it_was(three_blas_threads):
    search = GridSearchCV(model(), {"n_nonzero_coefs": [1, 2, 3]}, cv=3, n_jobs=3)
    with joblib.parallel_config(backend="threading"):
        search.fit(X)
    assert blas_threads() == {3}


def test_a_users_own_limit_stays(three_blas_threads):
    with threadpool_limits(2, "blas"):
        model().fit(X)
        assert blas_threads() == {2}
    assert blas_threads() == {3}


FORKS = """
import os, signal, threading
import numpy as np
from dictsel import SparseCoder

coder, X = SparseCoder(np.eye(8), transform_n_nonzero_coefs=2), np.ones((2, 8))
expected, over = coder.transform(X), threading.Event()

def work():
    while not over.is_set():
        coder.transform(X)

thread = threading.Thread(target=work)
thread.start()
status = 0
for _ in range(30):
    if not (child := os.fork()):
        signal.alarm(60)
        os._exit(int((coder.transform(X) != expected).any()))
    if status := os.waitpid(child, 0)[1]:
        break
over.set()
print(status)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="There is no fork.")
def test_a_fork_while_another_thread_codes(tmp_path):
    run = subprocess.run(
        [sys.executable, "-c", FORKS],
        env=os.environ | {"OPENBLAS_NUM_THREADS": "2"},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert run.stdout == "0\n", run.stderr


@pytest.mark.parametrize("n_granted", [0, 1, 2, 4])
def test_a_job_finishes_where_threads_run_out(n_granted, eager_threads, monkeypatch):
    expected, start = model().fit_transform(X), threading.Thread.start
    count = SimpleNamespace(started=[], refused=0)

    def start_if_granted(thread):
        if len(count.started) >= n_granted:
            count.refused += 1
            raise RuntimeError("can't start new thread")
        count.started.append(thread)
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", start_if_granted)
    assert_array_equal(model(n_jobs=3).fit_transform(X), expected)
    for thread in count.started:
        if thread.name == "dictsel":
            thread.join()
    assert count.refused


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_the_default_follows_a_local_backend(backend):
    with joblib.parallel_config(backend, n_jobs=2), threads.threads(None, 1e12) as team:
        assert team.size == 2


@pytest.fixture
def ctrl_c():
    """Give a function that arms Ctrl-C for when the process has worked for 20 ms more."""
    if not hasattr(signal, "setitimer"):
        pytest.skip("There is no timer of processor time.")
    handler = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    yield lambda: signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    signal.signal(signal.SIGVTALRM, handler)


def unit_atoms(k, d):
    atoms = np.random.default_rng(0).standard_normal((k, d))
    return Atoms(atoms / np.linalg.norm(atoms, axis=1, keepdims=True), np.float64)


@pytest.mark.parametrize("n_stored", [0, 2000])
def test_ctrl_c_stops_long_codes_within_their_chunk(ctrl_c, n_stored):
    atoms = np.random.default_rng(0).standard_normal((2000, 1000))
    tables, rows = AtomTables(atoms, Team()), np.ones((48, 1000))
    omp = method_of(False, False, 2000)
    tables.tabulate(Team(), omp, 1e6, 2, n_stored * 2000 * tables.itemsize)
    dense = np.zeros((48, 2000))
    codes = Codes(48, 1000, rows.dtype, np.ones(2000), dense=dense)
    stops = {"max_error": 0.0, "price": 0.0, "limits": None}
    with pytest.raises(KeyboardInterrupt):
        ctrl_c()
        tables.code(rows, codes, None, Team(), omp, False, **stops)
    assert np.count_nonzero(dense) < 1000  # Not even one row was finished.


def test_ctrl_c_stops_one_long_masked_code(ctrl_c):
    rng = np.random.default_rng(0)
    atoms, rows = rng.standard_normal((6000, 500)), rng.standard_normal((1, 500))
    rows[0, 0] = np.nan
    coder = SparseCoder(
        atoms, transform_algorithm="ormp", transform_max_error=0, allow_missing=True
    )
    encoder = coder._coding(atoms.shape).encoder(atoms, Samples(rows)).kernel(True)
    dense = np.zeros((1, 6000))
    with pytest.raises(KeyboardInterrupt):
        ctrl_c()
        encoder.code(rows, dense=dense)
    assert np.count_nonzero(dense) < 400


def test_ctrl_c_stops_a_gram_matrix(ctrl_c, monkeypatch):
    atoms, gram = unit_atoms(6000, 1000), []

    def byte_rows(n_rows, length, dtype):
        gram.append(np.zeros((n_rows, length), dtype))
        return gram[0].view(np.uint8)

    monkeypatch.setattr("dictsel._core.atoms.byte_rows", byte_rows)
    with pytest.raises(KeyboardInterrupt):
        ctrl_c()
        atoms.full_gram(Team())
    assert gram[0].any() and not gram[0].diagonal().all()


@pytest.mark.parametrize("n_jobs", [2, None])
def test_what_runs_in_scikit_learn_runs_on_threads(n_jobs, monkeypatch):
    rows, atoms = np.split(np.random.default_rng(0).normal(size=(30, 8)), [10])
    options = {"algorithm": "lars", "n_nonzero_coefs": 3}
    expected, callers, fit = sparse_encode(rows, atoms, **options), [], Lars.fit

    def noted(*arguments, **keywords):
        callers.append(threading.get_ident())  # Another process has another list.
        return fit(*arguments, **keywords)

    monkeypatch.setattr(Lars, "fit", noted)
    with joblib.parallel_config("loky", n_jobs=2):
        codes = sparse_encode(rows, atoms, n_jobs=n_jobs, **options)
    assert_array_equal(codes, expected)
    assert len(callers) == 2 and threading.get_ident() not in callers
