"""Fits and transforms on a cluster of two worker processes, against local ones."""

import gc
import os
import pickle
import subprocess
import sys
import threading
import time
from functools import partial

import dask
import dask.array as da
import joblib
import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster, Status, get_worker
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import clone, config_context, get_config
from sklearn.exceptions import NotFittedError
from threadpoolctl import ThreadpoolController, threadpool_limits

import dictsel.dask
from dictsel import ReplacementOMPDictionary, SparseCoder, SparseDictionarySelection
from dictsel._dask.cluster import Cluster, share_out
from dictsel._dask.part import Stack, join_columns
from dictsel._dask.samples import ClusterSamples
from dictsel._dask.workers import statuses
from dictsel._utils.threads import threads
from dictsel.constraints import (
    AverageSparsity,
    BlockSparsity,
    Constraint,
    MatroidSparsity,
)

BLAS_THREADS = 2  # On each worker, so that a limit of 1 that stays behind shows.
METHODS = ["replacement_omp", "replacement_greedy", "sds_ma"]


def draw(seed):
    """Give candidates, and rows that mix a few of them."""
    rng = np.random.default_rng(seed)
    atoms = rng.standard_normal((40, 12))
    X = (rng.standard_normal((900, 40)) * (rng.random((900, 40)) < 0.1)) @ atoms
    return atoms, X + 0.05 * rng.standard_normal(X.shape)


# For the tests of workers, failures and refusals, in which the values do not matter.
ATOMS, X = draw(0)


@pytest.fixture
def atoms(seed):
    return draw(seed)[0]


@pytest.fixture
def rows(seed):
    return draw(seed)[1]


class Custom(Constraint):
    best_replacement = BlockSparsity.best_replacement
    is_feasible = BlockSparsity.is_feasible
    replacement_sparsity = BlockSparsity.replacement_sparsity


@pytest.fixture(scope="module")
def cluster():
    # On a busy machine, a slow worker must not be taken for a dead one.
    patient = {
        "distributed.comm.timeouts.connect": "120s",
        "distributed.scheduler.worker-ttl": None,
        # Or else the cluster closes a nanny that is still restarting its killed worker.
        "distributed.deploy.lost-worker-timeout": "1h",
        "distributed.worker.profile.enabled": False,
    }
    with (
        dask.config.set(patient),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            memory_limit=0,
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            worker_dashboard_address=None,
        ) as cluster,
    ):
        yield cluster
        for nanny in list(cluster.workers.values()):
            cluster.sync(nanny.close, timeout=120)


@pytest.fixture(scope="module")
def connection(cluster):
    def set_blas_threads():
        import dictsel  # noqa: F401  (It loads every BLAS that a fit uses.)

        # In a thread that ends, since threadpoolctl lets only one live thread set limits.
        thread = threading.Thread(target=threadpool_limits, args=(BLAS_THREADS, "blas"))
        thread.start()
        thread.join()

    with Client(cluster, set_as_default=False, timeout=120) as client:
        client.register_worker_callbacks(set_blas_threads)
        yield client


@pytest.fixture
def client(connection):
    connection.wait_for_workers(2, timeout=120)
    with connection.as_current():
        yield connection


def make(method="replacement_omp", **options):
    options = {"candidates": ATOMS, "n_nonzero_coefs": 3, "random_state": 0, **options}
    return SparseDictionarySelection(16, method=method, **options)


@pytest.fixture
def make_seeded(atoms, seed):
    return partial(make, candidates=atoms, random_state=seed)


def chunked(data=X, chunks=(200, -1)):
    return da.from_array(data, chunks=chunks)


def never_computed(shape=X.shape):
    def fail():
        raise AssertionError("X was computed.")

    return da.from_delayed(dask.delayed(fail)(), shape, float)


def assert_same_fit(model, data=X):
    local = clone(model).set_params(callback=None).fit(data)
    assert_array_equal(model.selected_indices_, local.selected_indices_)
    assert_array_equal(model.components_, local.components_, strict=True)
    assert_array_equal(model.atom_usage_, local.atom_usage_)
    rtol = 1e-4 if data.dtype == np.float32 else 1e-9
    assert_allclose(model.error_, local.error_, rtol=rtol, atol=1e-12 * local.error_[0])
    assert vars(model).keys() == vars(local).keys()
    for name in ("n_features_in_", "n_samples_seen_", "n_iter_", "n_steps_"):
        assert getattr(model, name) == getattr(local, name)


def on_parts(client, function):
    """Apply a function to every part that is alive on a worker."""

    def visit(dask_worker):
        return [function(part) for part in dask_worker.state.actors.values()]

    return sum(client.run(visit).values(), [])


def assert_freed(client, collect=False):
    def leftovers(dask_worker):
        if collect:
            gc.collect()
        helpers = [t for t in threading.enumerate() if t.name == "dictsel"]
        held = len(dask_worker.state.actors) + len(dask_worker.data)
        holds = [
            f for f in sys._current_frames().values() if f.f_code.co_name == "hold"
        ]
        blas = ThreadpoolController().select(user_api="blas").info()
        limited = [info for info in blas if info["num_threads"] != BLAS_THREADS]
        return held, len(helpers), len(holds), len(limited)

    deadline = time.monotonic() + 60
    while any(map(any, (left := client.run(leftovers)).values())):
        assert time.monotonic() < deadline, left
        time.sleep(0.02)


def kill_a_worker(client):
    holds = client.run(lambda dask_worker: len(dask_worker.state.actors))
    address = max(holds, key=holds.get)
    (nanny,) = (
        n for n in client.cluster.workers.values() if n.worker_address == address
    )
    psutil.Process(nanny.pid).kill()


def test_cluster_listens_on_loopback_only(client):
    pids = [nanny.pid for nanny in client.cluster.workers.values()]
    hosts = {
        socket.laddr.ip
        for process in [psutil.Process(), *map(psutil.Process, pids)]
        for socket in process.net_connections()
        if socket.status == psutil.CONN_LISTEN
    }
    assert hosts == {"127.0.0.1"}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("candidates", ["named", "auto"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_fit_equals_local(client, method, candidates, dtype, atoms, make_seeded, rows):
    candidates = atoms if candidates == "named" else candidates
    data, model = (
        rows.astype(dtype),
        make_seeded(method, candidates=candidates, max_iter=3),
    )
    assert dictsel.dask.fit(model, chunked(data)) is model
    assert_same_fit(model, data)


OPTIONS = {
    "coherence": {"smoothness": "coherence"},
    "decay": {"smoothness": "decay"},
    "caps": {"constraint": MatroidSparsity(np.arange(40) % 4, 1)},
    "oracle": {
        "constraint": MatroidSparsity(
            oracle=lambda x, atoms: len(atoms) < 2 or x[0] < 3
        ),
    },
    "signs": {"positive_code": True},
    "greedy signs": {"positive_code": True, "method": "replacement_greedy"},
    "huber": {"loss": "huber"},
    "logistic": {"loss": "logistic"},
    "mask": {"allow_missing": True},
    "refined mask": {"allow_missing": True, "refine": True, "max_iter": 2},
    "unrefined auto": {"candidates": "auto", "refine": False},
}


@pytest.mark.parametrize("name", OPTIONS)
def test_fit_options(client, name, atoms, make_seeded, rows):
    data = (rows[:240] > 0).astype(float) if name == "logistic" else rows[:240].copy()
    if "mask" in name:
        data[:30:2, ::5] = np.nan  # In one block, so that one worker sees none.
    options = {"candidates": atoms[:18] if name == "oracle" else atoms} | OPTIONS[name]
    model = dictsel.dask.fit(make_seeded(**options), chunked(data, (60, -1)))
    assert_same_fit(model, data)


LAYOUTS = {
    "uneven": lambda X: (chunked(X, ((1, 0, 500, 7, 392), -1)), X),
    "columns": lambda X: (chunked(X, (250, 5)), X),
    "one block": lambda X: (chunked(X, -1), X),
    "unknown rows": lambda X: (
        chunked(X, (250, 5))[chunked(X)[:, 0] > 0],
        X[X[:, 0] > 0],
    ),
    "unknown columns": lambda X: (chunked(X)[:, da.ones(12, dtype=bool, chunks=5)], X),
    "integers": lambda X: (chunked((9 * X).astype(int)), (9 * X).astype(int)),
    "fortran": lambda X: (chunked(X.T.copy(), (-1, 200)).T, X),
    "sparse": lambda X: (chunked(X, (250, 5)).map_blocks(sparse.csr_matrix), X),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(client, layout, make_seeded, rows):
    array, data = LAYOUTS[layout](rows)
    model = dictsel.dask.fit(make_seeded(refine=True, max_iter=2), array)
    assert_same_fit(model, data)
    codes = dictsel.dask.transform(model, array)
    assert_allclose(codes.compute(), model.transform(data), atol=1e-10)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("data", [np.zeros((8, 12)), np.tile(np.eye(12)[:6], (20, 1))])
def test_ties_go_as_in_a_local_fit(client, method, data, atoms, make_seeded):
    model = make_seeded(method, candidates=np.vstack([np.eye(12), atoms]))
    assert_same_fit(dictsel.dask.fit(model, chunked(data, (7, -1))), data)


def test_client_that_is_not_the_default_and_goes_through_the_scheduler(cluster, client):
    with Client(cluster.scheduler_address, set_as_default=False) as other:
        assert_same_fit(dictsel.dask.fit(make(), chunked(), other))
        assert_freed(other)


def test_fitted_model_is_an_ordinary_one(client, atoms, make_seeded, rows):
    model = make_seeded().fit(rows[:, :5] @ atoms[:5])
    model.feature_names_in_ = np.array(list("abcdefghijkl"), object)
    model = pickle.loads(pickle.dumps(dictsel.dask.fit(model, chunked(rows))))
    assert_same_fit(model, rows)
    local = make_seeded().fit(rows).partial_fit(rows[:50])
    assert_array_equal(model.partial_fit(rows[:50]).components_, local.components_)


def test_rounds_move_little_and_rows_are_spread(client, monkeypatch):
    sizes, exchange = [], Cluster._exchange

    def counted(cluster, messages):
        results = exchange(cluster, messages)
        sizes.append(len(pickle.dumps((messages, results))))
        return results

    marks, shares = [], []

    def watch(state):
        marks.append(len(sizes))
        if state["n_iter"] == 1:
            shares.extend(on_parts(client, lambda part: part.shard.n_rows))

    monkeypatch.setattr(Cluster, "_exchange", counted)
    array = chunked(X, (150, -1)).persist(workers=[min(client.nthreads())])
    dictsel.dask.fit(make(callback=watch), array)
    assert shares == [450, 450]
    assert marks[-1] - marks[0] == 15 + 1  # The commits, and one count of the totals.
    assert max(sizes[marks[0] : marks[-1]]) < 2 * (8 * len(ATOMS) + 500)
    assert_array_equal(array.compute(), X)
    assert client.direct_to_workers is None


@pytest.mark.parametrize("working_memory", [1e-6, 64])
def test_working_memory_reaches_the_workers(client, working_memory):
    stored = []

    def watch(state):
        if state["n_iter"] == 1:
            stored.extend(on_parts(client, lambda part: part.shard.n_stored))

    with config_context(working_memory=working_memory):
        model = dictsel.dask.fit(make(callback=watch), chunked())
    assert sum(stored) == (len(X) if working_memory > 1 else 0)
    assert_same_fit(model)


def test_workers_use_their_threads_and_free_them(client, monkeypatch):
    data, sizes = np.tile(X, (24, 1)), []

    def count_teams():
        return sum(thread.name == "dictsel" for thread in threading.enumerate())

    def watch(state):
        if state["n_iter"] == 1:
            sizes.extend(client.run(count_teams).values())

    two_each = dict.fromkeys(client.nthreads(), 2)
    monkeypatch.setattr(client, "nthreads", lambda: two_each)
    model = dictsel.dask.fit(make(callback=watch), chunked(data, (len(data) // 2, -1)))
    assert sizes == [1, 1]
    assert_same_fit(model, data)
    assert_freed(client)


@pytest.mark.parametrize(
    "options",
    [{}, {"allow_missing": True}, {"loss": "huber"}, {"penalty": "l1", "alpha": 0.1}],
    ids=str,
)
def test_steps_that_are_worth_it_are_coded_on_the_workers(
    client, options, monkeypatch, make_seeded, rows
):
    data, calls, map_rows = rows.copy(), [], ClusterSamples.map_rows
    if "allow_missing" in options:
        data[::3, 0] = np.nan
    monkeypatch.setattr("dictsel._dask.samples.SENT_WORK", 0)
    monkeypatch.setattr(
        ClusterSamples, "map_rows", lambda *a: calls.append(1) or map_rows(*a)
    )
    options = options | {"candidates": "auto", "max_iter": 12}
    model = dictsel.dask.fit(make_seeded(**options), chunked(data))
    assert len(calls) > model.n_steps_ >= 10
    assert model.error_[-1] == pytest.approx(
        make_seeded(**options).fit(data).error_[-1], rel=0.05
    )
    assert_freed(client)


@pytest.mark.parametrize(
    ("options", "stage", "n_iter"),
    [
        ({"method": "replacement_greedy"}, "selection", 9),
        ({"candidates": "auto", "max_iter": 3}, "refinement", 1),
    ],
)
def test_killed_worker_changes_nothing(client, options, stage, n_iter):
    killed = []

    def kill(state):
        if state["n_iter"] == n_iter:
            kill_a_worker(client)
            killed.append(state["stage"])

    model = dictsel.dask.fit(make(callback=kill, **options), chunked())
    assert killed == [stage]
    assert_same_fit(model)
    client.wait_for_workers(2, timeout=120)
    assert_freed(client)


def test_worker_killed_in_the_middle_of_a_call(client, tmp_path):
    fuse, own = tmp_path / "fuse", os.getpid()

    def oracle(x, atoms):
        if os.getpid() != own and len(atoms) == 3:
            try:
                fuse.touch(exist_ok=False)
            except FileExistsError:
                return True
            psutil.Process().kill()
        return True

    model = make(constraint=MatroidSparsity(oracle=oracle), candidates=ATOMS[:18])
    dictsel.dask.fit(model, chunked(X[:120], (30, -1)))
    assert fuse.exists()
    assert_same_fit(model, X[:120])
    client.wait_for_workers(2, timeout=120)
    assert_freed(client)


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def pause(client):
    """Pause workers as Dask's memory monitor does, and resume them after the test."""

    def set_status(addresses, name):
        def change(dask_worker):
            dask_worker.status = Status[name]

        client.run(change, workers=addresses)
        until(lambda: all(statuses(client)[at] == name for at in addresses))

    yield lambda *addresses: set_status(list(addresses), "paused")
    set_status([at for at, s in statuses(client).items() if s == "paused"], "running")


def n_parts(client):
    return client.run(lambda dask_worker: len(dask_worker.state.actors))


@pytest.mark.parametrize("when", ["before", "while placing", "in a round"])
def test_a_paused_worker_does_not_stop_the_fit(client, pause, when, monkeypatch):
    address, submit, seen = min(client.nthreads()), Cluster._submit, []
    array = chunked().persist(workers=[address])
    array.compute()

    def pause_and_submit(cluster, *arguments):
        pause(address)
        submit(cluster, *arguments)

    def watch(state):
        if state["n_iter"] == 5:
            seen.append(n_parts(client)[address])
            pause(address)

    if when == "before":
        pause(address)
    elif when == "while placing":
        monkeypatch.setattr(Cluster, "_submit", pause_and_submit)
    assert_same_fit(dictsel.dask.fit(make(callback=watch), array))
    assert seen == [when == "in a round"]


def test_a_worker_that_pauses_while_it_loads_blocks(client, pause, tmp_path):
    def load(block):
        try:
            (tmp_path / "paused").touch(exist_ok=False)
        except FileExistsError:
            return block
        worker = get_worker()
        worker.loop.add_callback(setattr, worker, "status", Status.paused)
        return block

    array = chunked(X, (100, -1)).map_blocks(load, meta=X[:0])
    assert_same_fit(dictsel.dask.fit(make(), array))
    assert sorted(statuses(client).values()) == ["paused", "running"]


def test_a_cluster_that_stays_paused_ends_the_fit(client, pause, monkeypatch):
    monkeypatch.setattr("dictsel._dask.workers.MAX_PAUSE", 0.1)
    pause(*client.nthreads())
    with pytest.raises(RuntimeError, match="paused.*memory_limit"):
        dictsel.dask.fit(make(), chunked())


def test_an_adaptive_cluster_holds_its_workers_for_the_fit(client):
    cluster, workers = client.cluster, set(client.nthreads())
    # Its timer never fires: the test takes its turns.
    adaptive = cluster.adapt(minimum=0, maximum=2, interval="1h", wait_count=1)

    def watch(state):
        if state["n_iter"] in (3, 9):
            for _ in range(3):
                cluster.sync(adaptive.adapt)
            assert set(n_parts(client).values()) == {1}

    try:
        model = dictsel.dask.fit(make(callback=watch), chunked())
        assert set(client.nthreads()) == workers
        assert not adaptive.log
        assert_freed(client)
        until(lambda: cluster.sync(adaptive.target) == 0)  # Now they may go.
    finally:
        adaptive.stop()
        cluster.scale(2)
    assert_same_fit(model)


def test_a_job_inside_joblibs_dask_backend_takes_one_thread(client):
    def team_size(n_jobs):
        with threads(n_jobs, 1e12) as team:
            return team.size

    with joblib.parallel_config(backend="dask"):
        assert team_size(None) == 1
        sizes = joblib.Parallel()(map(joblib.delayed(team_size), [None, None, 2]))
    assert sizes == [1, 1, 2]


def test_part_that_is_lost_again_and_again_ends_the_fit(client):
    def lose_parts(state):
        def refuse(message):
            raise OSError("Connection reset.")

        def break_parts():
            from dictsel._dask.part import Part

            Part.sound, Part.serve = Part.serve, staticmethod(refuse)

        client.run(break_parts)

    def mend_parts():
        from dictsel._dask.part import Part

        Part.serve = Part.sound

    try:
        with pytest.raises(RuntimeError, match="lost their Dask worker 4 times"):
            dictsel.dask.fit(make(callback=lose_parts), chunked())
    finally:
        client.run(mend_parts)
    # The stand-in's error leaves its part in a cycle, through Dask's traceback of it.
    assert_freed(client, collect=True)


def failures():
    def interrupt(state):
        if state["n_iter"] == 5:
            raise KeyboardInterrupt

    def oracle(x, atoms):
        raise OSError("no answer")

    def unreadable(block):
        raise OSError("bad disk")

    def spoilt(value):
        return chunked(np.vstack([X, np.full(12, value)]))

    matroid = {"constraint": MatroidSparsity(oracle=oracle)}
    return [
        ({}, spoilt(np.nan), ValueError, "X contains NaN. Set allow_missing"),
        ({}, spoilt(np.inf), ValueError, "X contains infinity"),
        ({}, chunked()[chunked()[:, 0] > 1e9], ValueError, "0 sample"),
        ({}, chunked()[:, :5], ValueError, "same number of features"),
        ({}, chunked().map_blocks(unreadable, meta=X[:0]), OSError, "bad disk"),
        (matroid, chunked(), OSError, "no answer"),
        ({"callback": interrupt}, chunked(), KeyboardInterrupt, None),
    ]


@pytest.mark.parametrize(("options", "array", "kind", "words"), failures())
def test_failure_keeps_the_model_and_frees_the_workers(
    client, options, array, kind, words
):
    model = make().fit(X[:100]).set_params(**options)
    before = dict(vars(model))
    with pytest.raises(kind, match=words) as caught:
        dictsel.dask.fit(model, array)
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[name] is value for name, value in before.items())
    assert_freed(client)
    assert caught.tb is not None  # The traceback was alive all along.


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"method": "sds_omp"}, "cannot distribute method='sds_omp'"),
        ({"candidates": "data"}, 'cannot distribute candidates="data"'),
        ({"candidates": lambda X: X}, "cannot distribute callable candidates"),
        ({"constraint": AverageSparsity()}, "cannot distribute AverageSparsity"),
        ({"constraint": BlockSparsity()}, "cannot distribute BlockSparsity"),
        ({"constraint": Custom()}, "cannot distribute a custom constraint"),
        ({"n_nonzero_coefs": 0}, "n_nonzero_coefs must be"),
        ({"method": "sds_ma", "loss": "huber"}, "does not go with"),
        ({}, "no client is running"),
    ],
)
def test_fit_refuses_before_any_work(options, words):
    with pytest.raises(ValueError, match=words):
        dictsel.dask.fit(make(**options), never_computed())


@pytest.mark.parametrize("function", [dictsel.dask.fit, dictsel.dask.transform])
def test_bad_arguments(function):
    model = make().fit(X)
    with pytest.raises(TypeError, match="X must be a Dask array"):
        function(model, X)
    for shape in [(9,), (9, 3, 4)]:
        with pytest.raises(ValueError, match="X must be 2-D"):
            function(model, never_computed(shape))
    with pytest.raises(ValueError, match="at least one feature"):
        function(model, never_computed((9, 0)))
    with pytest.raises(TypeError, match="real numbers"):
        function(model, chunked(X * 1j))
    with pytest.raises(TypeError, match="model must be"):
        function(ReplacementOMPDictionary, chunked())


def test_bad_clients(cluster):
    with pytest.raises(TypeError, match="client must be a distributed.Client"):
        dictsel.dask.fit(make(), chunked(), cluster)
    with Client(cluster) as closed:
        pass
    with pytest.raises(ValueError, match="client is closed"):
        dictsel.dask.fit(make(), chunked(), closed)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("sparse_output", [False, True])
@pytest.mark.parametrize("split_sign", [False, True])
@pytest.mark.parametrize("kind", ["selection", "priced", "coder", "threshold"])
def test_transform_equals_local(
    kind, split_sign, sparse_output, dtype, atoms, make_seeded, rows
):
    model = {
        "selection": make_seeded(),
        "priced": make_seeded(constraint=AverageSparsity()),
        "coder": SparseCoder(atoms, transform_n_nonzero_coefs=2),
        "threshold": SparseCoder(atoms, transform_algorithm="threshold"),
    }[kind].set_params(split_sign=split_sign, sparse_output=sparse_output)
    if not isinstance(model, SparseCoder):
        model.fit(rows[:100])
    data = rows[100:200].astype(dtype)
    lazy = dictsel.dask.transform(model, chunked(data, ((30, 0, 70), 7)))
    codes, expected = lazy.compute(scheduler="sync"), model.transform(data)
    assert lazy.chunks == ((30, 0, 70), (expected.shape[1],))
    assert lazy.dtype == codes.dtype == dtype
    assert type(codes) is type(expected)
    if sparse_output:
        codes, expected = codes.toarray(), expected.toarray()
    assert_allclose(codes, expected, atol=1000 * np.finfo(dtype).eps)


@pytest.mark.skipif("sparse_interface" not in get_config(), reason="Too old.")
@pytest.mark.parametrize("scheduler", ["sync", "threads"])
def test_blocks_have_the_sparse_type_that_was_declared(scheduler):
    coder = SparseCoder(ATOMS, sparse_output=True)
    rows, lazy = chunked(X[:100], ((30, 0, 70), 7)), {}
    for interface, kind in (
        ("sparray", sparse.csr_array),
        ("spmatrix", sparse.csr_matrix),
    ):
        with config_context(sparse_interface=interface):
            lazy[kind] = dictsel.dask.transform(coder, rows)
    for kind, codes in lazy.items():
        *blocks, whole = dask.compute(*codes.blocks, codes, scheduler=scheduler)
        assert {type(part) for part in (codes._meta, *blocks, whole)} == {kind}
        assert_allclose(whole.toarray(), coder.transform(X[:100]).toarray())


def test_transform_is_lazy_and_keeps_its_own_model(client):
    lock = threading.Lock()  # It does not pickle.
    model = make(callback=lambda state: lock.locked()).fit(X)
    expected = model.transform(X)
    model.set_output(transform="pandas")
    assert dictsel.dask.transform(model, never_computed()).shape == (900, 16)
    with config_context(transform_output="pandas"):
        lazy = dictsel.dask.transform(model, chunked())
    assert hasattr(model.transform(X), "columns")
    model.components_[:] = model.components_[::-1]
    assert dictsel.dask.transform(model, chunked()).name != lazy.name
    codes = lazy.compute()
    assert type(codes) is np.ndarray
    assert_allclose(codes, expected, atol=1e-10)


@pytest.mark.parametrize("chunks", [(60, -1), (60, 5)])
def test_masked_blocks_are_missing(client, chunks, make_seeded, rows):
    mask = rows[:240] > 2
    data = np.where(mask, np.nan, rows[:240])
    array = da.ma.masked_array(chunked(rows[:240], chunks), mask)
    model = dictsel.dask.fit(make_seeded(allow_missing=True), array)
    assert_same_fit(model, data)
    codes = dictsel.dask.transform(model, array).compute()
    assert_allclose(codes, model.transform(data), atol=1e-10)
    with pytest.raises(ValueError, match="allow_missing"):
        dictsel.dask.fit(make_seeded(), array)


def test_transform_errors():
    with pytest.raises(NotFittedError):
        dictsel.dask.transform(make(), never_computed())
    model = make().fit(X)
    with pytest.raises(ValueError, match="5 features"):
        dictsel.dask.transform(model, never_computed((9, 5)))
    with pytest.raises(ValueError, match="custom constraint"):
        dictsel.dask.transform(
            SparseCoder(ATOMS, constraint=Custom()), never_computed()
        )
    with pytest.raises(ValueError, match="X contains NaN"):
        dictsel.dask.transform(model, chunked(X * np.nan)).compute(scheduler="sync")


def test_blocks_stay_where_they_are_unless_that_is_uneven():
    equal = {"a": 1, "b": 1}
    assert share_out([5] * 4, "baab", equal) == {"a": [1, 2], "b": [0, 3]}
    assert share_out([5] * 4, "aaaa", equal) == {"a": [0, 1], "b": [2, 3]}
    assert share_out([5] * 4, "aaaa", {"a": 3, "b": 1}) == {"a": [0, 1, 2], "b": [3]}
    assert share_out([1, 0, 9, 8], ["gone"] * 4, equal) == {"a": [2], "b": [0, 3]}
    assert share_out([0, 5], "ab", equal) == {"a": [1]}


def test_stack_reads_blocks_in_place():
    blocks = [join_columns([X[:10]]), sparse.csr_matrix(X[10:11]), X[11:]]
    assert np.shares_memory(blocks[0], X)
    stack = Stack(blocks, X.dtype)
    for rows in [slice(5, 20), slice(None, None, 7), np.array([11, 3, 10, 3, 899])]:
        assert_array_equal(stack[rows], X[rows])
    assert stack[np.zeros(0, np.intp)].shape == (0, 12)


def test_import_without_dask_names_the_extra(tmp_path):
    code = "import sys; sys.modules['dask'] = None; import dictsel; import dictsel.dask"
    run = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, cwd=tmp_path
    )
    assert 'pip install "dask[array,distributed]"' in run.stderr.splitlines()[-1]


def test_lost_scattered_blocks_are_named(client):
    futures = client.scatter([X[:450], X[450:]], hash=False)
    array = da.concatenate([da.from_delayed(f, (450, 12), float) for f in futures])

    def lose(state):
        if state["n_iter"] == 5:
            kill_a_worker(client)

    with pytest.raises(RuntimeError, match="not from scattered data"):
        dictsel.dask.fit(make(callback=lose), array)


@pytest.mark.parametrize(
    "options",
    [
        {"keep": [7], "min_gain": 0.02, "normalize_atoms": False},
        {"sum_to_one": True},
        {"refine": True, "max_iter": 2, "keep": [7]},
    ],
    ids=str,
)
def test_weights_and_library_controls_hold(client, options, atoms, rows, seed):
    local = ReplacementOMPDictionary(
        20, n_nonzero_coefs=3, candidates=atoms, **options
    ).set_params(random_state=seed)
    weights, array = np.arange(len(rows)) % 4, da.from_array(rows, chunks=(130, 12))
    remote = dictsel.dask.fit(clone(local), array, client, sample_weight=weights)
    local.fit(rows, sample_weight=weights)
    assert_array_equal(remote.selected_indices_, local.selected_indices_)
    assert_allclose(remote.error_, local.error_)
    assert_array_equal(remote.atom_usage_, local.atom_usage_)
    assert_allclose(
        dictsel.dask.transform(remote, array).compute(),
        local.transform(rows),
        atol=1e-9,
    )
    with pytest.raises(ValueError, match="cannot distribute exchange=True"):
        dictsel.dask.fit(local.set_params(exchange=True), array, client)
