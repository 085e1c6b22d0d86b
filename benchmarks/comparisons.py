"""The jobs in the manual's tables. Each function yields a header, and then its rows.

docs/performance.rst states their settings. Every library gets float32 rows, and
every error is computed in float64. A peer runs with whichever options are fastest for it.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby, product
from pathlib import Path
from typing import Any, NamedTuple

import dictlearn
import kmedoids
import numpy as np
import spams
import workload
from activations import activations
from contenders import (
    TUNED_PENALTY,
    Call,
    blas_choices,
    encode,
    error,
    fit,
    model,
    share_left,
    spams_fit,
    spams_omp,
    standard,
)
from harness import Run, Timed, once
from machine import N_THREADS
from matplotlib.figure import Figure
from panel import PANEL, Dataset
from sklearn import decomposition
from tables import Cells, Outcome, cells
from workload import N_COMPONENTS, N_NONZERO_COEFS, N_SAMPLES, Array, patches

import dictsel
from dictsel.candidates import exemplars

Table = Iterator[Cells]
Judge = Callable[[Any], float]

LIBRARIES = ("dictsel", "SPAMS", "scikit-learn")
FLOAT_TYPES = ("float32", "float64")
LEVELS = (0.06, 0.055, 0.0525, 0.05)  # The errors to reach.
BATCH = 256  # scikit-learn's default.
SPAMS_BATCH = 512  # On activations.
SPAMS_EFFORTS = (3, 10, 30, 100, 300)  # In batches.
LASSO_PENALTY = 0.035  # It leaves about 11 non-zeros in a patch.


class Point(NamedTuple):
    """One fit, with its errors on the training photographs and on others."""

    method: str
    seconds: float
    errors: tuple[float, float]


def reach(run: Run) -> Table:
    """Find each library's least time to each error, and draw the curves."""
    X, candidates, held_out = _standard(run)
    unseen = patches(len(X), seed=1, images=workload.OTHER)
    points = [
        Point(method, seconds, (_error(held_out, atoms), _error(unseen, atoms)))
        for method, (seconds, atoms) in _efforts(run, X, candidates)
    ]
    if run.output is not None:
        _plot(points, run.output / "field.png")

    def first(library: str, level: float) -> Outcome | str:
        own = [point for point in points if point.method.startswith(library)]
        times = [point.seconds for point in own if point.errors[0] <= level]
        return Outcome(min(times)) if times else "not reached"

    yield ["Error", *LIBRARIES]
    for level in LEVELS:
        yield cells(f"{100 * level:g}%", [first(name, level) for name in LIBRARIES])


def _efforts(run: Run, X: Array, candidates: Array) -> Iterator[tuple[str, Timed]]:
    def levels(*all_levels: int) -> tuple[int, ...]:
        return all_levels[: run.size(len(all_levels), 1)]

    calls = [("dictsel", fit(X, max_iter=n)) for n in levels(1, 2, 3, 5, 8)]
    calls += [("dictsel", fit(X)), ("selection alone", fit(X, candidates=candidates))]
    for n in levels(5, 10, 15, 20, 30, 45, 70, 100, 150, 300, 600):
        calls.append(("SPAMS (lasso)", spams_fit(X, iter=n)))
    for n in levels(10, 30, 100, 300):
        call = spams_fit(X, mode=3, lambda1=N_NONZERO_COEFS, iter=n)
        calls.append(("SPAMS (8 atoms)", call))
    methods, work = zip(*calls, strict=True)
    yield from zip(methods, run.race(*work, turns=3, budget=0.7), strict=True)

    make, rows = _minibatch(X, N_COMPONENTS, TUNED_PENALTY)
    learner = make()
    seconds, marks = 0.0, levels(5, 10, 15, 20, 30, 45, 70, 100, 150, 230)
    for step in range(marks[-1]):
        batch = rows.take(range(step * BATCH, (step + 1) * BATCH), axis=0, mode="wrap")
        seconds += once(partial(learner.partial_fit, batch)).seconds
        if step + 1 in marks:
            yield "scikit-learn", Timed(seconds, learner.components_.copy())

    make = partial(
        dictlearn.DictionaryLearning,
        N_COMPONENTS,
        fit_algorithm="aksvd",
        n_nonzero_coefs=N_NONZERO_COEFS,
        dict_init=exemplars(X, N_COMPONENTS, random_state=0).astype(X.dtype),
        random_state=0,
    )
    make(max_iter=1).fit(X[:600])  # numba compiles on the first call.
    for n in levels(1, 3, 6):
        yield "dictlearn (AK-SVD)", once(partial(_atoms, make(max_iter=n), X))


def _plot(points: list[Point], path: Path) -> None:
    figure = Figure(figsize=(10, 4.4), layout="constrained")
    titles = ("Fresh patches of the same photographs", "Other photographs")
    for panel, ax in enumerate(figure.subplots(1, 2)):
        for method, members in groupby(points, lambda point: point.method):
            curve = [(point.seconds, 100 * point.errors[panel]) for point in members]
            style = {"dictsel": "o-", "selection alone": "D"}.get(method, ".--")
            ax.semilogx(*zip(*curve, strict=True), style, label=method)
        ax.set(title=titles[panel], xlabel="time to fit (s)", ylabel="error (%)")
        ax.tick_params(which="minor", labelbottom=False)
        ax.grid(alpha=0.3)
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=6)
    figure.savefig(path, dpi=90)


def learning(run: Run) -> Table:
    """Run each library's fit to its end, and judge the atoms by codes of s atoms."""
    X, candidates, held_out = _standard(run)
    yield ["Data", *LIBRARIES]
    # After k and s: the peers' penalty, and the most passes of scikit-learn.
    for name, (rows, fresh), k, s, alpha, n_passes in (
        ("Patches", (X, held_out), N_COMPONENTS, 8, TUNED_PENALTY, 3),
        ("Patches, s = 2", (X, held_out), N_COMPONENTS, 2, 0.3, 0),
        ("Digits, k = 64, s = 4", workload.digits(), 64, 4, 0.5, 30),
        ("Faces, k = 32, s = 4", workload.faces(), 32, 4, 0.03, 1000),
    ):
        rows, judge = rows.astype(np.float32), partial(_error, fresh, s=s)
        calls = [fit(rows, k, s), None, None]
        calls[1] = _matching(run, rows, k, alpha, judge, judge(fit(rows, k, s)()))
        if n_passes:
            calls[2] = _sklearn_fit(rows, k, alpha, run.size(n_passes, 1))
        yield _race(run, name, calls, judge)

    judge = partial(_error, held_out)
    ours = partial(_one_pass, model, X)
    theirs = partial(_one_pass, *_minibatch(X, N_COMPONENTS, TUNED_PENALTY))
    yield _race(run, "Patches, one pass of partial_fit", [ours, None, theirs], judge)
    calls = [fit(X, candidates=candidates), None, None]
    yield _race(run, "Patches, 1,024 named candidates", calls, judge)


def penalty(run: Run) -> Table:
    """Give all three libraries the same objective."""
    X, _, held_out = _standard(run)
    yield ["Data", *LIBRARIES]
    for name, (rows, fresh), k, alpha, n_passes in (
        ("Patches", (X, held_out), N_COMPONENTS, 0.1, 3),
        ("Patches", (X, held_out), N_COMPONENTS, 0.3, 3),
        ("Digits, k = 64", workload.digits(), 64, 0.5, 30),
    ):
        rows, limit = rows.astype(np.float32), run.size(1000, 1)
        ours = dictsel.MiniBatchDictionaryLearning(
            k, alpha=alpha, max_iter=limit, n_jobs=N_THREADS, random_state=0
        )
        judge = partial(_least_objective, fresh, alpha)
        calls = [
            partial(_atoms, ours, rows),
            _matching(run, rows, k, alpha, judge, judge(_atoms(ours, rows))),
            _sklearn_fit(rows, k, alpha, run.size(n_passes, 1)),
        ]
        yield _race(run, f"{name}, alpha = {alpha}", calls, judge, is_share=False)


def coding(run: Run) -> Table:
    """Time the coders on many patches."""
    learnt = fit(_standard(run)[0])()
    rows = patches(run.size(100_000, 1000), seed=1)
    yield ["Coder", *LIBRARIES]
    for dtype in FLOAT_TYPES:
        X, atoms = rows.astype(dtype), learnt.astype(dtype)
        yield from _coders(run, X, atoms, N_NONZERO_COEFS, LASSO_PENALTY, dtype, 1000)
    dense = encode(X, atoms, sparse_output=False)
    yield _per_row(run, "OMP, float64, dense codes", X, atoms, [[dense], [], []], 1000)


def _coders(
    run: Run, X: Array, atoms: Array, s: int, alpha: float, label: str, n_few: int
) -> Table:
    """Time OMP, ORMP and the lasso. scikit-learn codes only the first `n_few` rows."""

    def sklearn(algorithms: Sequence[str], **options: Any) -> list[Call]:
        call = partial(decomposition.sparse_encode, **options)
        types = sorted({X.dtype.name, "float64"})
        return [
            partial(call, X[:n_few].astype(t), atoms.astype(t), algorithm=a, n_jobs=n)
            for t, a, n in product(types, algorithms, (1, N_THREADS))
        ]

    row = partial(_per_row, run, X=X, atoms=atoms, n_few=n_few)
    calls = [[encode(X, atoms, s)], [], sklearn(["omp"], n_nonzero_coefs=s)]
    yield row(f"OMP, {label}", calls=calls)
    calls = [[encode(X, atoms, s, algorithm="ormp")], _spams_omp(X, atoms, s), []]
    yield row(f"ORMP, {label}", calls=calls)
    columns = np.asfortranarray(X.T), np.asfortranarray(atoms.T)
    calls = [
        [partial(_lasso, X, atoms, alpha)],
        blas_choices(
            lambda: spams.lasso(*columns, lambda1=alpha, numThreads=N_THREADS).T
        ),
        sklearn(["lasso_lars", "lasso_cd"], alpha=alpha),
    ]
    yield row(f"Lasso, {label}", calls=calls, alpha=alpha)


def _per_row(
    run: Run,
    job: str,
    X: Array,
    atoms: Array,
    calls: Sequence[Sequence[Call]],
    n_few: int,
    alpha: float | None = None,
) -> Cells:
    """Give each library's fastest call, for a row. All are judged on the first rows."""
    times = iter(
        run.race(*(call for own in calls for call in own), turns=3, budget=0.4)
    )
    few, atoms = X[:n_few].astype(np.float64), atoms.astype(np.float64)
    outcomes: list[Outcome | str] = [""] * len(calls)
    for i, own in enumerate(calls):
        if own:
            seconds, codes = min([next(times) for _ in own], key=lambda t: t.seconds)
            seconds, codes = seconds / codes.shape[0], codes[:n_few]
            if alpha is None:
                outcomes[i] = Outcome(seconds, share_left(few, codes @ atoms))
            else:
                outcomes[i] = Outcome(
                    seconds, _objective(few, atoms, alpha, codes), False
                )
    return cells(job, outcomes)


def large(run: Run) -> Table:
    """Learn and code with thousands of atoms, on a language model's activations."""
    X, held_out = activations(run.size(32_000, 600), run.size(4000, 50))
    k, s = run.size(1024, 32), 8
    judge = partial(_error, held_out, s=s)
    yield ["Job", *LIBRARIES]

    passes: list[Timed] = []

    def record(news: dict[str, Any]) -> None:
        if news["stage"] == "refinement":
            atoms = news["dictionary"].astype(np.float32)
            passes.append(Timed(time.perf_counter() - start, atoms))

    start = time.perf_counter()
    ours = once(fit(X, k, s, callback=record))
    n_batches = -(-2 * len(X) // SPAMS_BATCH)
    theirs = once(
        spams_fit(X, k, mode=3, lambda1=s, iter=n_batches, batchsize=SPAMS_BATCH)
    )
    whole = [Outcome(seconds, judge(atoms)) for seconds, atoms in (ours, theirs)]
    first: Outcome | str = "not reached"
    for seconds, atoms in [*passes, ours]:
        if (left := judge(atoms)) <= whole[1].error:
            first = Outcome(seconds, left)
            break
    yield cells(
        f"Learn to the error of SPAMS, k = {k:,}, s = {s}", [first, whole[1], ""]
    )
    yield cells(f"Learn to the end, k = {k:,}, s = {s}", [*whole, ""])

    atoms = exemplars(X, run.size(4096, 64), random_state=0).astype(np.float32)
    calls = [
        [encode(held_out, atoms, 32, algorithm="ormp")],
        _spams_omp(held_out, atoms, 32),
        [],
    ]
    job = f"Code a row by ORMP, k = {len(atoms):,}, s = 32"
    yield _per_row(run, job, held_out, atoms, calls, len(held_out))


def selection(run: Run) -> Table:
    """Compare ways to choose among named candidates."""
    sets = {
        "Patches": "patches",
        "Digits": "digits",
        "Spectra": "spectra",
        "Mixtures": "materials",
    }
    methods: dict[str, dict[str, Any]] = {
        "The default rule": {},
        "The default rule, with exchange": {"exchange": True},
        "The paper's Replacement OMP": {"smoothness": "coherence"},
        "Replacement Greedy": {"method": "replacement_greedy"},
        "SDS_MA": {"method": "sds_ma"},
    }
    columns = []
    for title, name in list(sets.items())[: run.size(len(sets), 1)]:
        data = PANEL[name](0)
        select = partial(fit, data.X, data.k, data.s, candidates=data.candidates)
        calls = [
            *(select(**each) for each in methods.values()),
            partial(_medoids, data),
        ]
        times = run.race(*calls, turns=2, budget=0.3)
        draws = np.random.default_rng(0)
        chance = np.mean(
            [
                data.error(draws.choice(data.candidates, data.k, replace=False))
                for _ in range(5)
            ]
        )
        outcomes = [Outcome(seconds, data.error(atoms)) for seconds, atoms in times]
        columns.append(cells(title, [*outcomes, f"{100 * chance:#.3g}%"]))
    names = ["Method", *methods, "k-medoids (FasterPAM)", "Random candidates"]
    yield from map(list, zip(names, *columns, strict=True))


def _medoids(data: Dataset) -> Array:
    pool = data.candidates / np.linalg.norm(data.candidates, axis=1, keepdims=True)
    distances = 1 - np.clip(pool @ pool.T, -1, 1) ** 2
    return pool[kmedoids.fasterpam(distances, data.k, random_state=0, n_cpu=1).medoids]


def small(run: Run) -> Table:
    """Time the jobs in which a call's fixed cost counts."""
    X, _, held_out = _standard(run)
    yield ["Job", *LIBRARIES]
    calls = [
        fit(X[:100], 16, 3),
        spams_fit(X[:100], 16, iter=10),
        _sklearn_fit(X[:100], 16, TUNED_PENALTY, 1000),
    ]
    judge = partial(_error, held_out, s=3)
    yield _race(run, "Learn, T = 100, k = 16, s = 3", calls, judge)

    learnt, rows = fit(X)(), held_out.astype(np.float32)
    typical = rows[np.argsort(rows.std(axis=1))[len(rows) // 2], None]
    for name, few, atoms, s in (
        ("Code 1 row", typical, learnt, N_NONZERO_COEFS),
        ("Code 64 rows", rows[:64], learnt, N_NONZERO_COEFS),
        (f"Code {len(rows):,} rows, k = 16, s = 2", rows, learnt[:16], 2),
    ):
        coder = dictsel.SparseCoder(
            atoms,
            transform_algorithm="ormp",
            transform_n_nonzero_coefs=s,
            sparse_output=True,
            n_jobs=N_THREADS,
        )
        function, method, prepared, *theirs = run.race(
            encode(few, atoms, s, algorithm="ormp"),
            partial(coder.transform, few),
            partial(coder.prepare().encode, few),
            *(spams_omp(few, atoms, s, n_threads) for n_threads in (1, N_THREADS)),
            turns=2,
        )
        seconds, codes = min(theirs, key=lambda timed: timed.seconds)
        peer = Outcome(seconds, share_left(few, codes.T @ atoms))
        for job, (seconds, codes) in (
            (f"{name} by sparse_encode", function),
            (f"{name} by transform", method),
            (f"{name}, prepared", prepared),
        ):
            yield cells(
                job, [Outcome(seconds, share_left(few, codes @ atoms)), peer, ""]
            )


def _standard(run: Run) -> tuple[Array, Array, Array]:
    X, candidates, held_out = standard(run.size(N_SAMPLES, 1000))
    return X.astype(np.float32), candidates, held_out


def _race(
    run: Run,
    job: str,
    calls: Sequence[Call | None],
    judge: Judge,
    is_share: bool = True,
) -> Cells:
    """Time the calls that are there, and judge the atoms that they return."""
    times = run.race(*filter(None, calls), turns=3, budget=1.5)
    outcomes = (Outcome(seconds, judge(atoms), is_share) for seconds, atoms in times)
    return cells(job, [next(outcomes) if call else "" for call in calls])


def _matching(
    run: Run, X: Array, k: int, alpha: float, judge: Judge, goal: float
) -> Call:
    """Give SPAMS, which has no stopping rule, the fewest batches that reach our error.

    If none does, it gets the number that comes closest.
    """
    tried = []
    for n_batches in SPAMS_EFFORTS[: run.size(len(SPAMS_EFFORTS), 1)]:
        call = spams_fit(X, k, lambda1=alpha, iter=n_batches)
        tried.append((judge(call()), call))
        if tried[-1][0] <= goal:
            break
    return min(tried, key=lambda pair: pair[0])[1]


# By the problem's sizes: scikit-learn's fastest float type, solver and number of jobs.
_FASTEST: dict[tuple[int, int, float], tuple[str, str, int]] = {}


def _minibatch(X: Array, k: int, alpha: float) -> tuple[Callable[..., Any], Array]:
    """Give a maker of scikit-learn's learner, and its rows, as it runs fastest."""
    shared = {"n_components": k, "alpha": alpha, "random_state": 0}

    def setup(dtype: str, solver: str, n_jobs: int) -> tuple[Callable[..., Any], Array]:
        learner = decomposition.MiniBatchDictionaryLearning
        return partial(
            learner, fit_algorithm=solver, n_jobs=n_jobs, **shared
        ), X.astype(dtype)

    if (key := (X.shape[1], k, alpha)) not in _FASTEST:
        atoms = _atoms(dictsel.MiniBatchDictionaryLearning(**shared), X)

        def seconds(choice: tuple[str, str, int]) -> float:
            make, rows = setup(*choice)
            step = partial(make(dict_init=atoms).partial_fit, rows[:BATCH])
            return min(once(step).seconds for _ in range(2))

        choices = product(FLOAT_TYPES, ("lars", "cd"), (1, N_THREADS))
        _FASTEST[key] = min(choices, key=seconds)
    return setup(*_FASTEST[key])


def _sklearn_fit(X: Array, k: int, alpha: float, n_passes: int) -> Call:
    make, rows = _minibatch(X, k, alpha)
    return partial(_atoms, make(max_iter=n_passes), rows)


def _atoms(learner: Any, X: Array) -> Array:
    return learner.fit(X).components_


def _one_pass(make: Callable[[], Any], X: Array) -> Array:
    learner = make()
    for start in range(0, len(X), BATCH):
        learner.partial_fit(X[start : start + BATCH])
    return learner.components_


def _spams_omp(X: Array, atoms: Array, s: int) -> list[Call]:
    call = spams_omp(X, atoms, s)
    return blas_choices(lambda: call().T)


def _lasso(X: Array, atoms: Array, alpha: float) -> Any:
    return dictsel.sparse_encode(
        X, atoms, alpha=alpha, sparse_output=True, n_jobs=N_THREADS
    )


def _error(X: Array, atoms: Array, s: int = N_NONZERO_COEFS) -> float:
    return error(X.astype(np.float64), atoms.astype(np.float64), s)


def _objective(X: Array, atoms: Array, alpha: float, codes: Any) -> float:
    """Give the lasso's objective, as a mean over the rows."""
    codes = codes.astype(np.float64)
    return float(np.sum((X - codes @ atoms) ** 2) / 2 + alpha * abs(codes).sum()) / len(
        X
    )


def _least_objective(X: Array, alpha: float, atoms: Array) -> float:
    atoms = atoms.astype(np.float64)
    return _objective(X, atoms, alpha, _lasso(X, atoms, alpha))
