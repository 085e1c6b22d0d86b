import os

import pytest

from dictsel._core import passes
from dictsel._utils import threads as _threads


@pytest.fixture(params=passes.instruction_sets())
def instruction_set(request):
    """Run the test once on each build of the kernels that this processor has."""
    before = passes.instruction_set()
    passes.use_instruction_set(request.param)
    yield request.param
    passes.use_instruction_set(before)


@pytest.fixture
def eager_threads(monkeypatch):
    """Start threads for jobs of any size."""
    monkeypatch.setattr(_threads, "LEAST_SHARED_WORK", 0)


def pytest_generate_tests(metafunc):
    """Give a test that takes a `seed` each of DICTSEL_SEEDS, such as "7" or "0-19"."""
    if "seed" in metafunc.fixturenames and not any(
        "seed" in mark.args[0]
        for mark in metafunc.definition.iter_markers("parametrize")
    ):
        first, _, last = os.environ.get("DICTSEL_SEEDS", "0").partition("-")
        metafunc.parametrize("seed", range(int(first), int(last or first) + 1))
