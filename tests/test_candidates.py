import numpy as np
import pytest
import pywt
from numpy.testing import assert_allclose, assert_array_equal
from scipy import fft, sparse
from scipy.spatial.distance import cdist

from dictsel import sparse_encode
from dictsel._utils import atoms as _atoms
from dictsel._utils.atoms import first_duplicates, unit_rows
from dictsel.candidates import (
    dct,
    exemplars,
    fourier,
    gabor,
    overcomplete_dct,
    union,
    wavelet,
)
from dictsel.constraints import GroupSparsity

pytestmark = pytest.mark.filterwarnings("error")

SHAPES = [1, 2, 3, 7, 12, (16,), (1, 1), (1, 5), (2, 2), (5, 7), (8, 8), (3, 6, 3)]


def assert_distinct_unit_rows(atoms, shape):
    assert atoms.dtype == np.float64 and atoms.flags.c_contiguous
    assert atoms.shape[1] == np.prod(shape)
    gram = atoms @ atoms.T
    assert_allclose(np.diag(gram), 1)
    assert np.abs(np.triu(gram, 1)).max() < 1 - 1e-13


@pytest.mark.parametrize("scale", [1e-310, 1e-200, 1e-160, 1, 1e160, 1e200])
def test_unit_rows_at_any_scale(scale):
    rows = np.asfortranarray([[3 * scale, -4 * scale], [0, 0], [0, 2]])
    rows.flags.writeable = False
    with np.errstate(all="raise"):
        unit, norms = unit_rows(rows)
    assert unit.dtype == np.float64 and unit.flags.c_contiguous
    assert_allclose(unit, [[0.6, -0.8], [0, 0], [0, 1]])
    assert_allclose(norms, [5 * scale, 0, 2])


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("tolerance", [1e-10, 1e-6, 0.1])
@pytest.mark.parametrize("n_features", [1, 2, 9])
@pytest.mark.parametrize("block_entries", [500, 2**20])
def test_first_duplicates_equal_brute_force(
    signed, tolerance, n_features, block_entries, monkeypatch, seed
):
    monkeypatch.setattr(_atoms, "_BAND_ENTRIES", block_entries)
    rng = np.random.default_rng(seed)
    rows = rng.standard_normal((20, n_features))[rng.geometric(0.2, 300) % 20]
    noise = tolerance * rng.choice([0, 0.3, 1, 3], (300, 1))
    rows += noise * rng.standard_normal(rows.shape)
    unit, _ = unit_rows(rows * rng.choice([-2, 0, 1, 5], (300, 1)))
    distances = cdist(unit, unit)
    if not signed:
        distances = np.minimum(distances, cdist(unit, -unit))
    first = first_duplicates(unit, signed=signed, tolerance=tolerance)
    assert first.dtype == np.intp
    assert_array_equal(first, (distances < tolerance).argmax(axis=1))


@pytest.mark.parametrize("n_rows", [0, 1, 3])
def test_first_duplicates_of_zero_rows(n_rows):
    assert_array_equal(first_duplicates(np.zeros((n_rows, 4))), np.zeros(n_rows))


def test_first_duplicates_of_large_crowds(seed):
    rng = np.random.default_rng(seed)
    labels = np.arange(200_000) % 3
    rows = rng.standard_normal((3, 8))[labels] * rng.uniform(1, 9, (len(labels), 1))
    assert_array_equal(first_duplicates(unit_rows(rows.astype("f"))[0]), labels)


@pytest.mark.parametrize("shape", SHAPES)
def test_dct_is_the_orthonormal_transform(shape, seed):
    patch = np.random.default_rng(seed).random(shape)
    atoms = dct(shape)
    assert_distinct_unit_rows(atoms, shape)
    assert_allclose(atoms @ patch.ravel(), fft.dctn(patch, norm="ortho").ravel())


@pytest.mark.parametrize("shape", SHAPES)
def test_overcomplete_dct_spans_at_every_count(shape):
    d = int(np.prod(shape))
    assert_allclose(overcomplete_dct(shape, d), dct(shape))
    for n_atoms in [None, d + 1, 2 * d + 1, 5 * d] if d > 1 else [None]:
        atoms = overcomplete_dct(shape, n_atoms)
        assert_distinct_unit_rows(atoms, shape)
        assert n_atoms in (None, len(atoms))
        assert np.linalg.svd(atoms, compute_uv=False)[d - 1] > 0.01


@pytest.mark.parametrize("build", [overcomplete_dct, gabor])
def test_only_the_first_atom_has_a_mean(build):
    atoms = build((6, 7))
    assert np.ptp(atoms[0]) < 1e-15
    assert_allclose(atoms[1:].sum(axis=1), 0, atol=1e-12)


@pytest.mark.parametrize("name", ["haar", "db4", "coif1", "sym8", "bior2.2"])
@pytest.mark.parametrize("level", [None, 0, 1, 99])
def test_wavelets_span_at_every_size(name, level):
    for shape in SHAPES:
        atoms = wavelet(shape, name, level=level)
        assert_distinct_unit_rows(atoms, shape)
        assert np.linalg.matrix_rank(atoms, tol=1e-3) == np.prod(shape)


@pytest.mark.parametrize("name", ["haar", "db4", "coif1", "db10"])
@pytest.mark.parametrize("shape", [1, 2, 32, (8, 8), (2, 16), (4, 4, 3)])
def test_dyadic_wavelets_are_orthonormal_and_of_full_depth(name, shape):
    atoms = wavelet(shape, name)
    assert_allclose(atoms @ atoms.T, np.eye(np.prod(shape)), atol=1e-10)
    assert np.ptp(atoms[0]) < 1e-10


def test_wavelet_coefficients_are_those_of_pywavelets(seed):
    patch = np.random.default_rng(seed).random((16, 16))
    bands = pywt.wavedec2(patch, "db2", mode="periodization", level=2)
    coefficients = wavelet(patch.shape, "db2", level=2) @ patch.ravel()
    assert_allclose(np.sort(coefficients), np.sort(pywt.ravel_coeffs(bands)[0]))


@pytest.mark.parametrize("shape", SHAPES)
def test_gabor_at_every_size(shape):
    assert_distinct_unit_rows(gabor(shape), shape)
    assert_distinct_unit_rows(gabor(shape, wavelengths=[2, 1000]), shape)


def test_gabor_has_the_wavelength_asked_for():
    spectra = np.abs(fft.rfft(gabor(128, wavelengths=[8])[1:]))
    assert np.median(spectra.argmax(axis=1)) == pytest.approx(128 / 8, abs=1)


@pytest.mark.parametrize("build", [dct, overcomplete_dct, wavelet, gabor])
def test_colour_sets_hold_the_grey_atoms_with_channels_last(build):
    grey = np.repeat(build((4, 6)), 3, axis=1) / np.sqrt(3)
    assert_allclose(build((4, 6, 3))[::3], grey, atol=1e-12)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array, np.ndarray.tolist])
def test_exemplars_are_distinct_rows(container, seed):
    rows = np.random.default_rng(seed).standard_normal((10, 4))
    X = container(np.vstack([np.zeros((30, 4)), rows, -2 * rows]))
    assert_allclose(exemplars(X), unit_rows(rows)[0])
    drawn = exemplars(X, 7, random_state=seed)
    assert len(drawn) == 7
    assert_distinct_unit_rows(drawn, 4)
    assert len(union(rows, drawn)) == 10
    assert_array_equal(drawn, exemplars(X, 7, random_state=seed))
    assert not np.array_equal(drawn, exemplars(X, 7, random_state=seed + 1))


def test_union_keeps_the_first_of_each_duplicate():
    atoms = union([[0, 0], [-2, 0]], np.empty((0, 2)), [[3, 4], [1e-200, 0], [6, 8]])
    assert_allclose(atoms, [[-1, 0], [0.6, 0.8]])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: dct(0), ValueError, "shape.*at least 1"),
        (lambda: dct(()), ValueError, "shape"),
        (lambda: gabor((2, 2, 2, 2)), ValueError, "shape"),
        (lambda: dct(8.0), TypeError, "shape.*integers"),
        (lambda: dct("8"), TypeError, "shape"),
        (lambda: overcomplete_dct(8, 7), ValueError, "n_atoms.*at least 8"),
        (lambda: overcomplete_dct(1, 2), ValueError, "n_atoms.*single point"),
        (lambda: overcomplete_dct(8, 9.5), TypeError, "n_atoms"),
        (lambda: wavelet(8, "morl"), ValueError, "name.*wavelist"),
        (lambda: wavelet(8, 4), TypeError, "name"),
        (lambda: wavelet(8, level=-1), ValueError, "level"),
        (lambda: gabor(8, wavelengths=[1]), ValueError, "wavelengths"),
        (lambda: gabor(8, wavelengths="long"), TypeError, "wavelengths"),
        (lambda: gabor(8, n_orientations=0), ValueError, "n_orientations"),
        (lambda: exemplars(np.ones((5, 2)), 2), ValueError, "n_atoms=2.*only 1"),
        (lambda: exemplars(np.ones((5, 2, 2))), ValueError, "X.*reshape"),
        (lambda: exemplars([[np.nan]]), ValueError, "X.*NaN"),
        (lambda: union(), ValueError, "atom_sets"),
        (lambda: union(dct(2), dct(3)), ValueError, r"\(2, 2\), \(3, 3\)"),
        (lambda: union(dct(2), 1j * dct(2)), ValueError, r"sets\[1\].*Complex"),
        (lambda: union([["a"]]), ValueError, r"atom_sets\[0\]"),
    ],
)
def test_bad_input_is_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("size", [1, 2, 15, 16])
def test_fourier_follows_the_fft(size):
    waves = np.fft.ifft(np.eye(size), norm="ortho")
    np.testing.assert_allclose(fourier(size, analytic=True), waves, atol=1e-12)
    pairs = fourier(size).reshape(-1, 2, size)
    assert len(pairs) == size // 2 + 1
    for (cosine, sine), wave in zip(pairs, waves, strict=False):
        second = wave.imag if abs(wave.imag).max() > 1e-9 else wave.real
        for atom, part in (cosine, wave.real), (sine, second):
            np.testing.assert_allclose(atom, part / np.linalg.norm(part), atol=1e-12)


@pytest.mark.parametrize("shape", [(4, 5), (4, 4, 3), (1, 6), (2, 3, 2, 1)])
def test_fourier_spans_patches(shape):
    size = np.prod(shape)
    waves = fourier(shape, analytic=True)
    np.testing.assert_allclose(waves @ waves.conj().T, np.eye(size), atol=1e-12)
    atoms = union(fourier(shape))
    np.testing.assert_allclose(atoms @ atoms.T, np.eye(size), atol=1e-12)


def test_one_pair_holds_a_tone_in_any_phase(seed):
    phase = np.random.default_rng(seed).uniform(0, 2 * np.pi)
    tone, atoms = np.cos(2 * np.pi * 0.115 * np.arange(50) + phase), fourier(50, 101)
    pairs = GroupSparsity(np.arange(202) // 2)
    code = sparse_encode(
        [tone], atoms, algorithm="omp", n_nonzero_coefs=1, constraint=pairs
    )
    assert np.flatnonzero(code).tolist() == [46, 47]
    np.testing.assert_allclose(code[0] @ atoms, tone, atol=1e-10)


def test_four_wide_gabor_atoms_hold_a_tone_burst(seed):
    rng, times = np.random.default_rng(seed), np.arange(512)
    offsets = times - rng.uniform(150, 360, (50, 1))
    bursts = np.exp(-(offsets**2) / (2 * 40**2))
    bursts *= np.cos(2 * np.pi * times / 8 + rng.uniform(0, 2 * np.pi, (50, 1)))
    # Where no width is the burst's own, it holds for most of them.
    for widths, judge in ([10, 20, 40, 80], np.max), ([8, 16, 32, 64], np.median):
        atoms = gabor(512, widths=widths)
        codes = sparse_encode(bursts, atoms, algorithm="omp", n_nonzero_coefs=4)
        left = np.sum((bursts - codes @ atoms) ** 2, axis=1) / np.sum(bursts**2, axis=1)
        assert judge(left) < 0.01


def test_bad_frequencies_and_widths():
    with pytest.raises(ValueError, match="widths must be a sequence.*at least 1"):
        gabor(16, widths=[0.5])
    with pytest.raises(ValueError, match="n_frequencies must be"):
        fourier(16, 0)
    with pytest.raises(MemoryError, match="fewer frequencies"):
        fourier(10**7)
    with pytest.raises(MemoryError, match="fewer wavelengths"):
        gabor(10**7, widths=[1])
