"""The pass over the candidates in a round of the opening."""

from libcpp.vector cimport vector

from ..passes cimport Index, Passes, passes_for


def project_out(
    double[:, ::1] outside, double[:, ::1] scattered, Index atom, double[::1] norms,
    double[::1] squares,
):
    """Take the part along row `atom` out of each row of `outside`, unless that is -1.

    `scattered` follows. `norms` receives each row's squared norm, and `squares` its product
    with its row of `scattered`. The rows are padded.
    """
    cdef const Passes* passes = passes_for(False)
    cdef Index j, length = outside.shape[1]
    cdef vector[double] direction, image
    cdef double along, norm = 0
    cdef void* along_rows[2]
    cdef void* rows[2]
    cdef double products[2]
    if atom >= 0:
        direction.assign(&outside[atom, 0], &outside[atom, 0] + length)
        image.assign(&scattered[atom, 0], &scattered[atom, 0] + length)
        norm = passes.energy(direction.data(), length)
    along_rows[0], along_rows[1] = direction.data(), image.data()
    with nogil:
        for j in range(outside.shape[0]):
            rows[0], rows[1] = &outside[j, 0], &scattered[j, 0]
            if atom >= 0:
                passes.dots(rows, 1, along_rows[0], length, &along)
                along /= norm
                subtract(&outside[j, 0], direction.data(), along, length)
                subtract(&scattered[j, 0], image.data(), along, length)
            passes.dots(rows, 2, rows[0], length, products)
            norms[j], squares[j] = products[0], products[1]


cdef inline void subtract(
    double* row, const double* other, double times, Index n
) noexcept nogil:
    cdef Index f
    for f in range(n):
        row[f] -= times * other[f]
