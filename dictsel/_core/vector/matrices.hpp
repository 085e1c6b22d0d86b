// Small dense matrices, whose sides are padded with zeros to whole vectors.

constexpr Index SIDE_STEP = 16;

// One in this lane, if there is such a lane, and zeros in the others.
template <class R>
INLINE Vec<R> unit_vector(Index lane) {
    return ramp<R>() == splat(R(lane)) ? splat(R(1)) : Vec<R>{};
}

template <class R>
class Matrix {
public:
    const Index n_rows, width, pitch;

    // Rows are a step further apart than they are wide, so that a copy may run over.
    Matrix(Index rows, Index columns)
        : n_rows(padded(rows, SIDE_STEP)),
          width(padded(columns, SIDE_STEP)),
          pitch(width + SIDE_STEP),
          memory(n_rows * pitch) {}
    INLINE R* operator[](Index row) const { return memory + row * pitch; }

private:
    Buffer<R> memory;
};

// A matrix's place, in a copy that no store can change. So it stays in registers.
template <class R>
struct Rows {
    R* const top;
    const Index pitch;

    INLINE Rows(const Matrix<R>& matrix) : top(matrix[0]), pitch(matrix.pitch) {}
    INLINE R* operator[](Index row) const { return top + row * pitch; }
};

template <class R, int Vectors>
NOT_INLINE void multiply_columns(Rows<R> out, Rows<R> a, Rows<R> b, Index n_rows, Index first,
                                 Index n_terms) {
    constexpr int ROWS = VECTOR_BYTES == 64 ? 8 : 4;  // What the registers hold.
    for (Index row = 0; row < n_rows; row += ROWS) {
        Vec<R> sums[ROWS][Vectors] = {};
        for (Index term = 0; term < n_terms; term++) {
            Vec<R> right[Vectors];
            UNROLLED_FOR (int v = 0; v < Vectors; v++)
                right[v] = load(b[term] + first + v * LANES<R>);
            UNROLLED_FOR (int i = 0; i < ROWS; i++)
                UNROLLED_FOR (int v = 0; v < Vectors; v++)
                    sums[i][v] += a[row + i][term] * right[v];
        }
        UNROLLED_FOR (int i = 0; i < ROWS; i++)
            UNROLLED_FOR (int v = 0; v < Vectors; v++)
                store(out[row + i] + first + v * LANES<R>, sums[i][v]);
    }
}

// out = a b, over the first `n_terms` columns of a.
template <class R>
void multiply_matrices(Matrix<R>& out, const Matrix<R>& a, const Matrix<R>& b, Index n_terms) {
    const Index n = out.n_rows;
    Index first = 0;
    for (; out.width - first == 3 * LANES<R> || out.width - first > 4 * LANES<R>;
         first += 3 * LANES<R>)
        multiply_columns<R, 3>(out, a, b, n, first, n_terms);
    for (; out.width - first > LANES<R>; first += 2 * LANES<R>)
        multiply_columns<R, 2>(out, a, b, n, first, n_terms);
    if (first < out.width) multiply_columns<R, 1>(out, a, b, n, first, n_terms);
}

template <class R>
NOT_INLINE void transpose_matrix(Rows<R> out, Rows<R> a, Index n_rows, Index n_columns) {
    for (Index row = 0; row < n_rows; row += 4)
        for (Index column = 0; column < n_columns; column += 4)
            transpose_four(a[row] + column, a.pitch, out[column] + row, out.pitch);
}

// Replaces a positive definite matrix of side n by minus its inverse, with the sweep operator.
// No pivot may exceed 1, or the pivot's own row and column would lose digits.
template <class R>
NOT_INLINE void sweep_all(Rows<R> a, Index n, R* pivots) {
    const Index width = padded(n, SIDE_STEP);
    for (Index p = 0; p < n; p++) {
        const R inverse = 1 / a[p][p];
        for (Index j = 0; j < width; j += LANES<R>)
            store(pivots + j, load(a[p] + j) - unit_vector<R>(p - j));
        for (Index j = 0; j < width; j += LANES<R>) {
            const Vec<R> scaled = load(pivots + j) * inverse;
            R* row = a[0] + j;
            for (Index first = 0; first < n; first += 8)
                UNROLLED_FOR (int i = 0; i < 8; i++, row += a.pitch)
                    store(row, load(row) - pivots[first + i] * scaled);
        }
        a[p][p] = -inverse;
    }
}
