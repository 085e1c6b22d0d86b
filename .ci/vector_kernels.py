"""Fails unless the installed dictsel runs vector kernels, and on x86-64 wide ones.

A build that falls back gives the right results, several times more slowly, so no test of
results would notice.
"""

import platform
import sys

from dictsel._core import passes

if not passes.has_vectors():
    sys.exit("The kernels are scalar.")
if platform.machine() in ("x86_64", "AMD64") and passes.instruction_set() == "baseline":
    sys.exit("The kernels fell back to the baseline.")
print("Vector kernels:", *passes.instruction_sets())
