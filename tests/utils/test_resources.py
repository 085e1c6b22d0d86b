"""Memory, progress reports and Ctrl-C."""

import os
import pickle
import signal
import sys
import threading
import time
from contextlib import contextmanager

import numpy as np
import pytest
from measures import peak_memory
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from threadpoolctl import threadpool_info

from dictsel import (
    ReplacementOMPDictionary,
    SparseCoder,
    SparseDictionarySelection,
    sparse_encode,
)
from dictsel._utils import memory
from dictsel.constraints import AverageSparsity, BlockSparsity

RNG = np.random.default_rng(0)
X = RNG.standard_normal((600, 8))
ATOMS = RNG.standard_normal((20, 8))
MIB = 2**20


def unread(n_rows, n_features):
    """Give rows that take no memory, and that would be refused if anything read them."""
    return np.broadcast_to(np.nan, (n_rows, n_features))


def fitted():
    return ReplacementOMPDictionary(6, candidates=ATOMS).fit(X)


TOO_LARGE = {
    "atoms": (lambda: ReplacementOMPDictionary(10**7).fit(X), "n_components"),
    "rows": (lambda: ReplacementOMPDictionary().fit(unread(10**11, 8)), "partial_fit"),
    "residuals": (lambda: fitted().fit(unread(2 * 10**7, 8)), "partial_fit"),
    "first batch": (
        lambda: ReplacementOMPDictionary(6, candidates=ATOMS).partial_fit(
            unread(10**9, 8)
        ),
        "batches",
    ),
    "exemplars": (
        lambda: ReplacementOMPDictionary(6, candidates="data").fit(sparse.eye(10**5)),
        'candidates="data"',
    ),
    "sparse atoms": (lambda: sparse_encode(X, sparse.eye(10**5)), "dictionary"),
    "inverses": (
        lambda: ReplacementOMPDictionary(
            200, n_nonzero_coefs=200, candidates=np.eye(200)
        ).fit(np.broadcast_to(1.0, (20_000, 200))),
        "n_nonzero_coefs",
    ),
    "transform": (lambda: fitted().transform(unread(10**9, 8)), "sparse_output"),
    "fit_transform": (
        lambda: ReplacementOMPDictionary(1000).fit_transform(unread(10**6, 8)),
        "sparse_output",
    ),
    "split signs": (
        lambda: SparseCoder(ATOMS, split_sign=True).transform(unread(4 * 10**6, 8)),
        "sparse_output",
    ),
    "sparse codes": (
        lambda: SparseCoder(ATOMS, sparse_output=True, positive_code=True).transform(
            unread(10**10, 8)
        ),
        "fewer rows",
    ),
    "lasso codes": (lambda: sparse_encode(unread(10**8, 8), ATOMS), "sparse_output"),
    "lars gram": (
        lambda: sparse_encode(X[:1], np.ones((10**5, 8)), algorithm="lars"),
        "fewer atoms",
    ),
}


@pytest.mark.parametrize(("job", "remedy"), TOO_LARGE.values(), ids=TOO_LARGE)
def test_a_job_that_cannot_fit_is_refused_before_it_starts(job, remedy, monkeypatch):
    monkeypatch.setattr(memory, "memory_size", lambda: 2.0**30)

    def refused():
        with pytest.raises(
            MemoryError, match=rf"needs [\d,.]+ GiB.*only 1.0 GiB.*{remedy}"
        ):
            job()

    assert peak_memory(refused) < 32 * MIB


@pytest.mark.parametrize("n_components", [10**9, 10**400])
def test_no_machine_holds_this_many_atoms(n_components):
    with pytest.raises(MemoryError, match="n_components"):
        ReplacementOMPDictionary(n_components).fit(X)


@pytest.fixture(scope="module", params=["sparse", "memmap"])
def tall(request, tmp_path_factory):
    """Rows that would take 64 MiB as a float64 array."""
    rng, (n_rows, d) = np.random.default_rng(0), (2**16, 128)
    entries = rng.integers(1, 256, n_rows, np.uint8), rng.integers(d, size=n_rows)
    matrix = sparse.csr_matrix((*entries, np.arange(n_rows + 1)), (n_rows, d))
    if request.param == "sparse":
        return matrix
    path = tmp_path_factory.mktemp("rows") / "X.npy"
    np.save(path, matrix.toarray())
    return np.load(path, mmap_mode="r")


@pytest.fixture
def small_slabs(monkeypatch):
    for name, module in list(sys.modules.items()):
        if name.startswith("dictsel") and hasattr(module, "SLAB_ENTRIES"):
            monkeypatch.setattr(module, "SLAB_ENTRIES", 2**15)


@pytest.mark.parametrize("method", ["fit", "transform", "score", "threshold"])
def test_rows_are_made_dense_a_slab_at_a_time(tall, method, small_slabs):
    model = ReplacementOMPDictionary(
        4, n_nonzero_coefs=1, max_iter=1, random_state=0
    ).fit(tall[:100])
    if method == "threshold":
        model, method = model.set_params(transform_algorithm=method), "transform"
    assert peak_memory(lambda: getattr(model, method)(tall)) < 16 * MIB


def test_selection_on_all_rows_holds_only_their_residuals(tall, small_slabs):
    model = ReplacementOMPDictionary(4, n_nonzero_coefs=1, candidates=np.eye(8, 128))
    assert 64 * MIB < peak_memory(lambda: model.fit(tall)) < 128 * MIB


def wide_sparse(n_rows, d, seed):
    rng, size = np.random.default_rng(seed), 20 * n_rows
    places = np.arange(size) // 20, rng.integers(d, size=size)
    return sparse.csr_matrix((rng.standard_normal(size), places), (n_rows, d))


def test_wide_sparse_rows_are_never_all_dense(seed):
    rows, model = (
        wide_sparse(1000, 50_000, seed),
        ReplacementOMPDictionary(2, max_iter=1, random_state=seed),
    )
    assert peak_memory(lambda: model.fit(rows)) < 0.6 * 8 * np.prod(rows.shape)


def test_an_exchange_among_wide_rows_forms_no_square_matrix(seed):
    rows = wide_sparse(30, 6000, seed)
    model = ReplacementOMPDictionary(3, candidates="data", exchange=True)
    assert peak_memory(lambda: model.fit(rows)) < 8 * 6000**2 / 4


@pytest.mark.parametrize(
    ("shape", "k", "options", "method"),
    [
        ((600, 30_000), 2, {}, "fit"),
        ((600, 30_000), 2, {}, "partial_fit"),
        ((1200, 3000), 8, {"loss": "huber"}, "fit"),
        ((2000, 3000), 8, {"refine": False}, "fit"),
        ((2000, 1500), 4, {"candidates": "data"}, "fit"),
        ((4000, 64), 3500, {}, "fit"),
    ],
    ids=["wide", "stream", "huber", "unrefined", "exemplars", "many atoms"],
)
def test_a_job_is_refused_below_its_peak_and_runs_well_above_it(
    shape, k, options, method, monkeypatch, seed
):
    rows = wide_sparse(*shape, seed)

    def job():
        model = ReplacementOMPDictionary(
            k, n_nonzero_coefs=2, max_iter=1, random_state=seed, **options
        )
        return getattr(model, method)(rows).components_

    results = []
    peak = peak_memory(lambda: results.append(job()))
    monkeypatch.setattr(memory, "memory_size", lambda: 3.0 * peak)
    assert_array_equal(job(), results[0])
    monkeypatch.setattr(memory, "memory_size", lambda: 0.8 * peak)
    with pytest.raises(MemoryError, match="n_components|n_nonzero_coefs"):
        job()


def test_a_selection_stores_no_more_correlations_than_there_is_room_for(
    monkeypatch, seed
):
    rng = np.random.default_rng(seed)
    rows, atoms = rng.standard_normal((20_000, 16)), rng.standard_normal((2000, 16))
    model = ReplacementOMPDictionary(6, n_nonzero_coefs=2, candidates=atoms)
    assert peak_memory(lambda: model.fit(rows)) > 100 * MIB
    expected = model.selected_indices_
    monkeypatch.setattr(memory, "memory_size", lambda: 100.0 * MIB)
    assert peak_memory(lambda: model.fit(rows)) < 100 * MIB
    assert_array_equal(model.selected_indices_, expected)


@pytest.mark.parametrize("refine", [False, True])
def test_the_callback_follows_the_fit(refine, seed):
    rows = np.random.default_rng(seed).standard_normal((600, 8))
    calls = []
    model = ReplacementOMPDictionary(
        6,
        candidates=ATOMS,
        refine=refine,
        max_iter=3,
        callback=calls.append,
        random_state=seed,
    ).fit(rows)
    assert [c["stage"] for c in calls] == ["selection"] * 6 + [
        "refinement"
    ] * 3 * refine
    assert [c["n_iter"] for c in calls] == list(range(1, len(model.error_) + 1))
    assert [len(c["dictionary"]) for c in calls[:6]] == [1, 2, 3, 4, 5, 6]
    assert_allclose([c["error"] for c in calls[:-1]], model.error_[:-1])
    assert_allclose(calls[-1]["dictionary"], model.components_)
    model.partial_fit(rows)
    assert (calls[-1]["stage"], calls[-1]["n_iter"]) == ("stream", model.n_steps_)


def test_the_callback_cannot_spoil_the_fit(seed):
    rows = np.random.default_rng(seed).standard_normal((600, 8))
    model = ReplacementOMPDictionary(6, max_iter=3, random_state=seed)
    expected = model.fit(rows).components_
    model.set_params(callback=lambda info: info["dictionary"].fill(np.nan))
    assert_array_equal(model.fit(rows).components_, expected)


def test_a_progress_bar_shows_only_if_asked_for(capsys, seed):
    rows = np.random.default_rng(seed).standard_normal((600, 8))
    model = ReplacementOMPDictionary(
        6, max_iter=3, min_gain=1e-9, random_state=seed
    ).fit(rows)
    assert capsys.readouterr() == ("", "")
    model.set_params(verbose=True).fit(rows)
    out, err = capsys.readouterr()
    assert out == ""
    assert all(text in err for text in ("Selecting", "Refining", "6/6", "passes=3"))


@contextmanager
def left_as_it_was(model):
    """Expect Ctrl-C, and then no change to the model, the threads or BLAS."""

    def state():
        return pickle.dumps({k: v for k, v in vars(model).items() if k != "callback"})

    before, blas = state(), threadpool_info()
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
    finally:
        signal.signal(signal.SIGINT, handler)
    assert state() == before
    assert threadpool_info() == blas
    for thread in threading.enumerate():
        if thread.name == "dictsel":
            thread.join(60)
            assert not thread.is_alive()


@pytest.mark.parametrize("stage", ["selection", "refinement", "stream"])
@pytest.mark.parametrize("is_fitted", [False, True])
def test_ctrl_c_between_steps(stage, is_fitted, monkeypatch):
    monkeypatch.setattr("dictsel._utils.threads.LEAST_SHARED_WORK", 0)
    model = ReplacementOMPDictionary(6, max_iter=3, n_jobs=2, random_state=0)
    model.set_params(refine=stage != "selection")
    if is_fitted:
        model.fit(X)

    def interrupt(info):
        if info["stage"] == stage:
            signal.raise_signal(signal.SIGINT)

    model.set_params(callback=interrupt)
    with left_as_it_was(model):
        model.partial_fit(X) if stage == "stream" else model.fit(X[:, :5])


@contextmanager
def ctrl_c_inside_a_kernel():
    """Signal once the main thread has stayed in one call while both threads worked."""
    main, over = threading.main_thread().ident, threading.Event()

    def watch():
        place, since = None, time.process_time()
        while not over.wait(0.005):
            frame = sys._current_frames()[main]
            if (frame, frame.f_lasti) != place:
                place, since = (frame, frame.f_lasti), time.process_time()
            elif time.process_time() - since > 0.15:
                os.kill(os.getpid(), signal.SIGINT)
                return

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        over.set()
        watcher.join()


@pytest.mark.skipif(sys.platform == "win32", reason="os.kill cannot send Ctrl-C.")
@pytest.mark.parametrize(
    "options",
    [
        {"method": "replacement_greedy", "loss": "huber"},
        {"method": "replacement_greedy", "positive_code": True},
    ],
    ids=str,
)
def test_ctrl_c_in_the_middle_of_a_kernel(options):
    rng = np.random.default_rng(0)
    # So many rows that one round outlasts the watcher's wait on a fast machine too.
    samples, atoms = np.split(rng.standard_normal((18_000, 64)), [15_000])
    model = SparseDictionarySelection(
        40, n_nonzero_coefs=20, candidates=atoms, n_jobs=2, **options
    )
    with left_as_it_was(model), ctrl_c_inside_a_kernel():
        model.fit(samples)


@pytest.mark.skipif(sys.platform == "win32", reason="os.kill cannot send Ctrl-C.")
@pytest.mark.parametrize(
    "constraint", [None, BlockSparsity(), AverageSparsity()], ids=str
)
def test_ctrl_c_in_the_middle_of_coding(constraint):
    rng = np.random.default_rng(0)
    samples, atoms = (
        rng.standard_normal((10_000, 256)),
        rng.standard_normal((1500, 256)),
    )
    coder = SparseCoder(
        atoms, transform_n_nonzero_coefs=200, constraint=constraint, n_jobs=2
    )
    with left_as_it_was(coder), ctrl_c_inside_a_kernel():
        coder.fit_transform(samples)
    assert_allclose(
        sparse_encode(atoms[:1], atoms[:2], algorithm="omp", n_jobs=2), [[1, 0]]
    )
