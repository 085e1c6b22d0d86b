"""Chooses the instruction set of the vector passes, and lays out their rows."""

import os

import numpy as np

from cpython.buffer cimport PyBUF_SIMPLE, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer

cdef extern from "vector/passes.hpp" nogil:
    const Passes* baseline_passes(bint)
    const Passes* avx2_passes(bint)
    const Passes* avx512_passes(bint)
    const bint HAS_VECTORS

BATCH_ROWS = PRODUCT_ROWS

cdef object as_dtype = np.dtype, ndarray = np.ndarray, BYTE = np.dtype("u1")
cdef object zeros = np.zeros, empty = np.empty

# Import sets these, and afterwards only tests do, so threads may read them without a lock.
cdef const Passes* tables[2]
cdef const Passes* narrow_tables[2]
cdef str in_use = ""


cdef const Passes* passes_for(bint single) noexcept nogil:
    return tables[1] if single else tables[0]


cdef const Passes** build_over(Index n_atoms, bint single) noexcept nogil:
    """Give the float64 and float32 passes that suit rows of so many atoms of one type.

    A few atoms would half fill AVX-512's tile.
    """
    if n_atoms <= narrow_tables[1 if single else 0].tile:
        return narrow_tables
    return tables


cdef const Passes* lookup(str name, bint single) except? NULL:
    if name == "avx512":
        return avx512_passes(single)
    if name == "avx2":
        return avx2_passes(single)
    return baseline_passes(single)


def has_vectors():
    """Tell whether the compiler made vector kernels, as all but MSVC do."""
    return HAS_VECTORS


def instruction_sets():
    """Name the builds that this processor can run, the widest last."""
    return [name for name in ("baseline", "avx2", "avx512") if lookup(name, False)]


def instruction_set():
    """Name the build in use."""
    return in_use


def use_instruction_set(str name):
    """Switch to another build, for the kernels that are made from now on."""
    global in_use
    if name not in instruction_sets():
        raise ValueError(
            f"DICTSEL_INSTRUCTION_SET must be one of {instruction_sets()} on this "
            f"processor, got {name!r}."
        )
    for single in range(2):
        tables[single] = lookup(name, single)
        narrow_tables[single] = lookup("avx2" if name == "avx512" else name, single)
    in_use = name


def length_of(Index n_features):
    """Give the floats in a padded sample or atom."""
    return padded(n_features, LENGTH_STEP)


def stride_of(Index n_atoms, dtype):
    """Give the floats from one row of correlations to the next.

    The extra cache line keeps rows of a power-of-two width in different cache sets.
    """
    return padded(n_atoms, WIDTH_STEP) + CACHE_LINE // np.dtype(dtype).itemsize


def pitch_of(Index capacity):
    """Give the floats in a padded row of a support's small matrix."""
    return padded(capacity, PITCH_STEP)


def tolerance_of(dtype):
    """Give the least squared norm that an atom must have outside a span to join it."""
    return 1e-4 if np.dtype(dtype) == np.float32 else 1e-10


cdef void* start_of(array) except? NULL:
    """Give the memory of a new array, at a fraction of the cost of a typed view."""
    cdef Py_buffer buffer
    PyObject_GetBuffer(array, &buffer, PyBUF_WRITABLE)
    cdef void* start = buffer.buf
    PyBuffer_Release(&buffer)
    return start


cdef const void* memory_of(array) except? NULL:
    """Give the memory of a C-contiguous array to read, or null for None."""
    cdef Py_buffer buffer
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &buffer, PyBUF_SIMPLE)
    cdef const void* start = buffer.buf
    PyBuffer_Release(&buffer)
    return start


def aligned(Index n_rows, Index n_columns, dtype, bint zeroed=True):
    """Make a matrix that starts on a cache line."""
    dtype = as_dtype(dtype)
    cdef Index n_bytes = n_rows * n_columns * <Index>dtype.itemsize
    # The margins also keep one thread's scratch off the cache lines of another's.
    memory = (zeros if zeroed else empty)(n_bytes + 2 * CACHE_LINE, BYTE)
    cdef Index start = CACHE_LINE - <size_t>start_of(memory) % CACHE_LINE
    return ndarray((n_rows, n_columns), dtype, memory, start)


def byte_rows(Index n_rows, Index n_columns, dtype):
    """Make an aligned matrix of zeros, seen as bytes whatever its float type."""
    return aligned(n_rows, n_columns * <Index>as_dtype(dtype).itemsize, BYTE)


def doubles(Index count):
    """Make an aligned float64 vector of zeros."""
    return aligned(1, count, np.float64)[0]


use_instruction_set(os.environ.get("DICTSEL_INSTRUCTION_SET") or instruction_sets().pop())
