import os
import re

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


def _seeds():
    """Read DICTSEL_SEEDS, such as "7" or "0-19"."""
    text = os.environ.get("DICTSEL_SEEDS")
    if not text:
        return None
    match = re.fullmatch(r"(\d+)(?:-(\d+))?", text)
    seeds = match and range(int(match[1]), int(match[2] or match[1]) + 1)
    if not seeds:
        raise pytest.UsageError(f'DICTSEL_SEEDS must be like "7" or "0-19": {text!r}')
    return seeds


@pytest.fixture(params=_seeds(), ids="seed{}".format)
def seed(request):
    """Run the test once for each of DICTSEL_SEEDS, or else with 0."""
    return getattr(request, "param", 0)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the tests that take the seed, themselves or through a fixture."""
    for item in items:
        if "seed" in item.fixturenames:
            item.add_marker("seeded")
