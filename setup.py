"""Builds the compiled core. The package's metadata is in pyproject.toml.

DICTSEL_CHECKED=1 turns on bounds checks and AddressSanitizer, and DICTSEL_CHECKED=thread
turns on ThreadSanitizer. With Visual Studio, CXX=cl keeps clang-cl out of the build.
"""

import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

CORE = Path("dictsel/_core")
CHECKED = os.environ.get("DICTSEL_CHECKED") == "1"
RACES = os.environ.get("DICTSEL_CHECKED") == "thread"
MEMORYVIEWS = "dictsel._core.memoryviews"

Flags = tuple[list[str], list[str]]  # For compiling, and for linking.

# Without errno, square roots vectorise.
FAST = ["-O3", "-ffp-contract=fast", "-fno-math-errno"]
# Otherwise a mutex crashes where another package has loaded an older msvcp140.dll.
MSVC = ["/std:c++17", "/D_DISABLE_CONSTEXPR_MUTEX_CONSTRUCTOR"]
# By default it parses templates late, outside the range of their instruction set.
CLANG_CL = [*MSVC, "/Zc:twoPhase", *(f"/clang:{flag}" for flag in FAST)]


class BuildCore(build_ext):
    """Takes the flags from the compiler, since a system may have several kinds."""

    def build_extensions(self) -> None:
        if self.compiler.compiler_type == "msvc":
            flags = visual_studio_flags(self.compiler, self.plat_name, self.build_temp)
        elif self.plat_name.startswith(("win", "mingw")):
            flags = mingw_flags(self.compiler)
        else:
            flags = gnu_flags()
        for module in self.extensions:
            module.extra_compile_args, module.extra_link_args = flags
        super().build_extensions()


def gnu_flags() -> Flags:
    if CHECKED or RACES:
        sanitizer = "-fsanitize=address" if CHECKED else "-fsanitize=thread"
        return ["-std=c++17", "-O1", "-fno-omit-frame-pointer", sanitizer], [sanitizer]
    return ["-std=c++17", "-g0", *FAST], []


def mingw_flags(compiler: Any) -> Flags:
    compiling, linking = gnu_flags()
    compiling.append("-DMS_WIN64=")  # Python's headers may define it only for MSVC.
    # Python does not search PATH for the compiler's own libraries, so they are linked in.
    if b"clang" in subprocess.check_output([*compiler.compiler_cxx, "--version"]):
        return compiling, [*linking, "-static-libstdc++", "-static-libgcc"]
    # GCC spills wide vectors as if the stack were aligned for them (its bug 54412).
    return [*compiling, "-Wa,-muse-unaligned-vector-move"], [*linking, "-static"]


def visual_studio_flags(compiler: Any, platform: str, scratch: str) -> Flags:
    """Put clang-cl in the place of MSVC if it can build the vector kernels."""
    if not compiler.initialized:
        compiler.initialize(platform)
    msvc = compiler.cc
    # As system folders, Microsoft's come after Clang's own, and do not hide its intrinsics.
    flags = [*CLANG_CL, *(f"/imsvc{folder}" for folder in type(compiler).include_dirs)]
    for path in find_clang_cl(msvc) if platform == "win-amd64" else ():
        compiler.cc = path
        # It may be too old for the kernels, or for Microsoft's headers.
        with suppress(CompileError):
            trial = [(CORE / "vector/avx2.cpp").as_posix()]
            compiler.compile(trial, scratch, extra_postargs=[*flags, "/Zs"])
            return flags, []
    print("warning: without clang-cl 19 or later, dictsel gets slow, scalar kernels")
    compiler.cc = msvc
    return MSVC, []


def find_clang_cl(msvc: str) -> list[str]:
    """Give the one that CXX names, or else Visual Studio's own and the one on PATH."""
    bundled = [
        str(folder / "Llvm/x64/bin/clang-cl.exe") for folder in Path(msvc).parents
    ]
    names = [os.environ["CXX"]] if "CXX" in os.environ else [*bundled, "clang-cl"]
    return [
        path for name in names if "clang-cl" in name and (path := shutil.which(name))
    ]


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
    cmdclass={"build_ext": BuildCore},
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
