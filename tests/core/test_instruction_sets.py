"""Which build of the vector passes an import chooses."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from dictsel._core import passes


def imported_with(setting: str, folder: Path) -> subprocess.CompletedProcess[str]:
    code = "from dictsel._core import passes; print(passes.instruction_set(), end='')"
    return subprocess.run(
        [sys.executable, "-c", code],
        cwd=folder,
        env={**os.environ, "DICTSEL_INSTRUCTION_SET": setting},
        capture_output=True,
        text=True,
    )


@pytest.mark.skipif(not passes.has_vectors(), reason="This build is scalar.")
def test_the_processor_is_read_as_numpy_reads_it() -> None:
    core = np._core if np.__version__ >= "2" else np.core
    has = core._multiarray_umath.__cpu_features__
    expected = ["baseline"]
    if has["AVX2"] and has["FMA3"]:
        expected.append("avx2")
    macos = tuple(map(int, filter(None, platform.mac_ver()[0].split("."))))
    loses_masks = () < macos < (12, 2)
    if all(has[f"AVX512{x}"] for x in ("F", "BW", "DQ", "VL")) and not loses_masks:
        expected.append("avx512")
    assert passes.instruction_sets() == expected


def test_import_takes_the_widest_build(tmp_path: Path) -> None:
    available = passes.instruction_sets()
    widest = next(name for name in ("avx512", "avx2", "baseline") if name in available)
    assert imported_with("", tmp_path).stdout == widest


@pytest.mark.parametrize("name", passes.instruction_sets())
def test_the_variable_chooses_any_build_that_runs_here(
    name: str, tmp_path: Path
) -> None:
    assert imported_with(name, tmp_path).stdout == name


def test_an_unknown_build_is_refused_with_the_choices(tmp_path: Path) -> None:
    last_line = imported_with("avx1024", tmp_path).stderr.splitlines()[-1]
    assert last_line.startswith("ValueError: DICTSEL_INSTRUCTION_SET must be one of")
    assert str(passes.instruction_sets()) in last_line
