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
