"""Threads that share a model. They truly overlap only in free-threaded Python."""

import pickle
import subprocess
import sys
import sysconfig
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from problems import Case

from dictsel.losses import Loss

N_THREADS = 4
N_ROWS = 120  # Several chunks, so that calls last long enough to overlap.
PATIENCE = 60  # The seconds after which a thread that never came fails the test.


def together(call: Callable[[], Any]) -> list[Any]:
    """Make the same call on several threads, which start at one moment."""
    barrier = threading.Barrier(N_THREADS, timeout=PATIENCE)

    def run(_: int) -> Any:
        barrier.wait()
        return call()

    with ThreadPoolExecutor(N_THREADS) as pool:
        return list(pool.map(run, range(N_THREADS)))


@pytest.mark.skipif(
    not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="This Python has a GIL."
)
def test_no_extension_turns_the_gil_on(tmp_path: Path) -> None:
    code = (
        "import importlib, pkgutil, sys, dictsel._core as core\n"
        "for module in pkgutil.walk_packages(core.__path__, 'dictsel._core.'):\n"
        "    importlib.import_module(module.name)\n"
        "print(sys._is_gil_enabled())"
    )
    result = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.stdout.split() == ["False"], result.stderr


@pytest.mark.parametrize(
    "options",
    [{}, {"positive": True}, {"missing": True}, {"loss": "huber"}, {"loss": "custom"}],
    ids=str,
)
def test_threads_share_a_fitted_model(options: dict[str, Any], seed: int) -> None:
    case = Case(T=N_ROWS, seed=seed, **options)
    model = case.fit()

    def use() -> np.ndarray:
        codes = model.transform(case.X)
        stored = pickle.loads(pickle.dumps(model)).components_
        rebuilt = model.inverse_transform(codes)
        return np.r_[
            codes.ravel(), rebuilt.ravel(), stored.ravel(), model.score(case.X)
        ]

    assert_array_equal(together(use), [use()] * N_THREADS)


@pytest.mark.parametrize("algorithm", ["omp", "ormp", "ormp_swap", "lasso_lars"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_threads_share_a_new_prepared_coder(
    algorithm: str, dtype: type, seed: int
) -> None:
    """The first calls race to make the encoder, and later ones for its idle scratch space."""
    case = Case(T=N_ROWS, seed=seed)
    model, X = case.fit(transform_algorithm=algorithm), case.X.astype(dtype)
    coder = model.prepare()
    results = together(lambda: np.vstack([coder.encode(row[None]) for row in X]))
    assert_array_equal(results, [model.transform(X)] * N_THREADS)


def test_threads_of_a_team_fail_at_once(eager_threads: None) -> None:
    barrier = threading.Barrier(N_THREADS, timeout=PATIENCE)

    class Failing(Loss):
        def evaluate(self, y: np.ndarray, z: np.ndarray) -> NoReturn:
            barrier.wait()
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        Case(T=10 * N_THREADS * N_ROWS).fit(loss=Failing(), n_jobs=N_THREADS)
