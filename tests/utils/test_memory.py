"""The limits on memory that the system sets."""

import subprocess
import sys

import pytest

from dictsel._utils import memory

pytestmark = pytest.mark.skipif(
    sys.platform != "linux", reason="Linux has these limits."
)

UNDER_ULIMIT = """
import resource, sys
import numpy as np, psutil
from dictsel import ReplacementOMPDictionary

model = ReplacementOMPDictionary(4, candidates=np.eye(8))
used = getattr(psutil.Process().memory_info(), sys.argv[2])
resource.setrlimit(getattr(resource, sys.argv[1]), (used + 2**29,) * 2)
print(model.fit(np.eye(8)).components_.shape)
model.fit(np.broadcast_to(1.0, (10**7, 8)))
"""


@pytest.mark.parametrize("limit", [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_an_oversized_job_under_ulimit_is_refused(limit, tmp_path):
    command = [sys.executable, "-c", UNDER_ULIMIT, *limit]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.stdout == "(4, 8)\n", run.stderr
    last_line = run.stderr.splitlines()[-1]
    assert last_line.startswith("MemoryError: This job needs")
    assert "only 0." in last_line and "partial_fit" in last_line


@pytest.mark.parametrize(
    ("membership", "limits"),
    [
        ("0::/a/b", {"a/b/memory.max": 1000, "a/memory.max": 2000}),
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": 1000, "c/memory.max": 5}),
        ("0::/of/the/host", {"memory.max": 1000}),
        (
            "5:cpu:/c\n4:blkio,memory:/a/b:c\n0::/",
            {
                "memory/a/b:c/memory.limit_in_bytes": 2**63,
                "memory/a/memory.limit_in_bytes": 1000,
                "memory/c/memory.limit_in_bytes": 5,
            },
        ),
        (None, {"memory/memory.limit_in_bytes": 1000}),
    ],
    ids=["own", "parent", "container", "version 1", "no proc"],
)
def test_the_tightest_enclosing_cgroup_counts(
    membership, limits, tmp_path, monkeypatch
):
    monkeypatch.setattr(memory, "_PROCESS", tmp_path)
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path / "groups")
    if membership:
        (tmp_path / "cgroup").write_text(membership + "\n")
    for name, limit in limits.items():
        path = tmp_path / "groups" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{limit}\n")
    assert memory.memory_size() == 1000
