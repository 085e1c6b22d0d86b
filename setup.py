"""Builds the compiled core. The package's metadata is in pyproject.toml.

DICTSEL_CHECKED=1 turns on bounds checks and AddressSanitizer, and DICTSEL_CHECKED=thread
turns on ThreadSanitizer.
"""

import os
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

CORE = Path("dictsel/_core")
CHECKED = os.environ.get("DICTSEL_CHECKED") == "1"
RACES = os.environ.get("DICTSEL_CHECKED") == "thread"
MEMORYVIEWS = "dictsel._core.memoryviews"

if sys.platform == "win32":
    compile_flags, link_flags = ["/O2", "/std:c++17"], []
elif CHECKED or RACES:
    link_flags = ["-fsanitize=address" if CHECKED else "-fsanitize=thread"]
    compile_flags = ["-O1", "-std=c++17", "-fno-omit-frame-pointer", *link_flags]
else:
    compile_flags, link_flags = ["-O3", "-g0", "-std=c++17", "-ffp-contract=fast"], []
    compile_flags.append("-fno-math-errno")  # So that square roots vectorise.


def extension(name: str, sources: list[Path], **options: str) -> Extension:
    # A folder of headers is read by one module, which alone is rebuilt for them.
    shared = [
        *CORE.glob("*.hpp"),
        CORE / "vector/passes.hpp",
        CORE / "engine/engine.hpp",
    ]
    own = {"passes": ("vector", "engine"), "learner": ("learning",)}.get(
        sources[0].stem, ()
    )
    headers = shared + [
        h for folder in own for h in sorted(CORE.glob(f"{folder}/*.hpp"))
    ]
    return Extension(
        name,
        [source.as_posix() for source in sources],
        include_dirs=[CORE.as_posix()],
        depends=[header.as_posix() for header in headers],
        extra_compile_args=compile_flags,
        extra_link_args=link_flags,
        **options,
    )


# The vector passes are built once for each instruction set, into the module `passes`.
VECTOR = sorted(CORE.glob("vector/*.cpp"))
BUILD = Path("build", "checked" if CHECKED else "races" if RACES else "cython")
extensions = [
    extension(
        ".".join(pyx.with_suffix("").parts),
        [pyx, *VECTOR] if pyx.stem == "passes" else [pyx],
        language="c++",
    )
    for pyx in sorted(CORE.rglob("*.pyx"))
]
# Cython writes this module itself, to hold the memoryview code that all others share.
extensions.append(extension(MEMORYVIEWS, [CORE / "memoryviews.cpp"]))

setup(
    ext_modules=cythonize(
        extensions,
        build_dir=BUILD.as_posix(),
        shared_utility_qualified_name=MEMORYVIEWS,
        compiler_directives={
            "language_level": 3,
            "boundscheck": CHECKED,
            "initializedcheck": CHECKED,
            "wraparound": False,
            "cdivision": True,
            "auto_pickle": False,
            # A job's threads write only to their own tasks, and module state is set at import.
            "freethreading_compatible": True,
        },
    ),
    options={
        "build": {"build_base": (BUILD / "objects").as_posix()},
        "build_ext": {"parallel": os.cpu_count()},
    },
)
