"""Patches of images, denoising and inpainting."""

import pickle

import numpy as np
import pytest
from measures import most_of, peak_memory
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.image import (
    extract_patches_2d,
    reconstruct_from_patches_2d,
)

from dictsel import ReplacementOMPDictionary, SparseCoder, sparse_encode
from dictsel.candidates import dct
from dictsel.constraints import AverageSparsity, BlockSparsity, MatroidSparsity
from dictsel.image import denoise, inpaint, patch_batches
from dictsel.metrics import psnr


def scene(height=48, width=56):
    """Waves and an edge, in [0, 1]."""
    y, x = np.mgrid[:height, :width]
    return 0.4 + 0.2 * np.sin(0.5 * x) * np.cos(0.2 * y) + 0.3 * (x > y + 9)


def noise(*shape, seed):
    return np.random.default_rng(seed).standard_normal(shape)


def all_patches(*args, **options):
    return np.vstack(list(patch_batches(*args, **options)))


def coder(shape=(4, 4), s=3, **options):
    return SparseCoder(dct(shape), transform_n_nonzero_coefs=s, **options)


@pytest.mark.parametrize("shape", [(9, 11), (9, 11, 3), (3, 4), (3, 11, 1)])
@pytest.mark.parametrize("center", [False, True])
def test_patches_equal_scikit_learns(shape, center, seed):
    image = noise(*shape, seed=seed)
    image.flags.writeable = False
    expected = extract_patches_2d(image, (3, 4))
    expected = expected.reshape(len(expected), -1)
    batches = list(patch_batches(image, (3, 4), batch_size=5, center=center))
    assert all(len(batch) == 5 for batch in batches[:-1])
    expected = expected - center * expected.mean(axis=1, keepdims=True)
    assert_allclose(np.vstack(batches), expected, atol=1e-14)


def test_patches_at_a_stride(seed):
    image = noise(10, 13, seed=seed)
    expected = [image[i : i + 3, j : j + 3].ravel() for i in (0, 4) for j in (0, 5, 10)]
    assert_array_equal(all_patches(image, 3, stride=(4, 5), center=False), expected)


def test_drawn_patches_are_distinct_seeded_and_from_all_images(seed):
    images = [np.arange(100).reshape(10, 10), 100 + np.arange(60).reshape(5, 12)]
    options = {"center": False, "batch_size": 16, "random_state": seed}
    every = all_patches(images, 2, **options)
    assert len(every) == 81 + 44
    drawn = all_patches(images, 2, max_patches=50, **options)
    assert len(np.unique(drawn[:, 0])) == 50
    assert drawn[:16].min() < 100 < drawn[:16].max()
    assert_array_equal(drawn, all_patches(images, 2, max_patches=50, **options))
    shuffled = all_patches(images, 2, max_patches=10**12, **options)
    assert not np.array_equal(shuffled, every)
    assert_array_equal(shuffled[np.argsort(shuffled[:, 0])], every)


def test_centring_leaves_nan_out():
    image = [[1.0, 3.0, np.nan, np.nan]]
    expected = [[-1, 1], [0, np.nan], [np.nan, np.nan]]
    assert_array_equal(all_patches(image, (1, 2)), expected)


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, bool])
def test_types_and_layouts(dtype, seed):
    image = np.asfortranarray((255 * scene(12, 14)).astype(dtype))[::-1]
    clean, mask = np.array(image, float, order="C"), noise(12, 14, seed=seed) > 1
    for function in (
        lambda image: all_patches(image, 4),
        lambda image: denoise(coder(s=16), image),
        lambda image: denoise(coder(), image, noise=7.3),
        lambda image: inpaint(coder(s=1), image, mask),
    ):
        result = function(image)
        assert result.dtype == (np.float32 if dtype is np.float32 else np.float64)
        assert_allclose(result, function(clean), atol=1e-3)


def test_streaming_a_large_image_takes_the_memory_of_a_batch():
    image = np.random.default_rng(0).integers(256, size=(2000, 2000), dtype=np.uint8)
    sizes = []
    peak = peak_memory(lambda: sizes.extend(map(len, patch_batches(image, 8))))
    assert sum(sizes) == 1993**2
    assert peak < 4 * 1024 * 64 * 8
    drawn = {"max_patches": 9999, "random_state": 0}
    assert peak_memory(lambda: all(map(len, patch_batches(image, 8, **drawn)))) < 2**22


@pytest.mark.parametrize("shape", [(200, 200), (9, 5000), (5000, 9)])
def test_restoring_takes_the_memory_of_a_batch_and_a_few_images(shape):
    image, model = noise(*shape, seed=0), coder((8, 8), s=2)
    mask = np.zeros(shape, bool)
    mask[::50, ::50] = True
    batch = 512 * 64 * 8
    peak = peak_memory(lambda: denoise(model, image, batch_size=512))
    assert peak < 1.5 * image.nbytes + 6 * batch
    peak = peak_memory(lambda: inpaint(model, image, mask, batch_size=512))
    assert peak < 4 * image.nbytes + 8 * batch


@pytest.mark.parametrize("algorithm", ["omp", "ormp", "threshold", "lars"])
@pytest.mark.parametrize("shape", [(11, 13), (8, 9, 3)])
@pytest.mark.parametrize("center", [False, True])
def test_denoise_equals_extract_code_and_rebuild(algorithm, shape, center, seed):
    image = noise(*shape, seed=seed)
    model = coder((3, 4, *shape[2:]), transform_algorithm=algorithm, split_sign=True)
    patches = extract_patches_2d(image, (3, 4))
    rows = patches.reshape(len(patches), -1)
    means = center * rows.mean(axis=1, keepdims=True)
    rows = model.inverse_transform(model.transform(rows - means)) + means
    expected = reconstruct_from_patches_2d(rows.reshape(patches.shape), shape)
    for batch_size in 4, 25, None:
        result = denoise(model, image, (3, 4), center=center, batch_size=batch_size)
        assert_allclose(result, expected, atol=1e-12)


def test_an_error_bound_gives_the_codes_of_transform(seed):
    image = noise(20, 20, seed=seed) * np.linspace(0, 2, 20)
    atoms, rows = dct((4, 4)), all_patches(image, 4, center=False)
    codes = sparse_encode(rows, atoms, algorithm="omp", max_error=12.0)
    assert 0.2 < codes.any(axis=1).mean() < 0.8
    expected = reconstruct_from_patches_2d((codes @ atoms).reshape(-1, 4, 4), (20, 20))
    model = SparseCoder(atoms, transform_max_error=12.0)
    assert_allclose(denoise(model, image, center=False), expected, atol=1e-12)


@pytest.mark.parametrize("stride", [1, 2, 3, 4, 9, (3, 2), 100])
@pytest.mark.parametrize("shape", [(4, 4), (4, 15), (13, 18)])
def test_every_pixel_is_covered_at_any_stride(stride, shape, seed):
    image = noise(*shape, seed=seed)
    result = denoise(coder(), image, noise=0, stride=stride, batch_size=3)
    assert_allclose(result, image, atol=1e-12)
    flat = np.where(image > -0.8, np.nan, 5.0)
    flat[0, 0] = 5
    assert_allclose(inpaint(coder(), flat, stride=stride, batch_size=7), 5)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_a_learned_model_removes_noise_at_any_scale(scale, seed):
    clean = scale * scene()
    noisy = clean + 0.1 * scale * noise(*clean.shape, seed=seed)
    model = ReplacementOMPDictionary(
        32, n_nonzero_coefs=3, max_iter=3, random_state=seed
    )
    model.fit(all_patches(clean, 8))
    before = psnr(clean, noisy, data_range=scale)
    for level in None, 0.1 * scale:
        after = psnr(clean, denoise(model, noisy, noise=level), data_range=scale)
        assert after > before + 8


def test_inpainting_halves_the_error_of_the_neighbours_mean(seed):
    clean = scene()

    def halves(draw):
        mask = noise(*clean.shape, seed=draw) > 0
        model = ReplacementOMPDictionary(
            48, n_nonzero_coefs=4, max_iter=3, random_state=draw
        )
        model.fit(all_patches(clean, 6))
        filled = inpaint(model, np.where(mask, np.inf, clean), mask)
        assert_array_equal(filled[~mask], clean[~mask])
        assert_array_equal(filled, inpaint(model, np.where(mask, np.nan, clean)))
        patch_means = SparseCoder(np.zeros((1, 9)))
        sums, counts = (denoise(patch_means, x) for x in (clean * ~mask, ~mask))
        means = np.where(mask, sums / np.maximum(counts, 1e-9), clean)
        return np.sum((filled - clean) ** 2) < np.sum((means - clean) ** 2) / 2

    # One draw in twenty leaves a pixel on the border that few patches know about.
    assert most_of(5, halves, seed)


def test_inpainting_recovers_sparse_colour_patches(seed):
    atoms = dct((6, 6, 3))
    clean = np.tile((3 * atoms[0] + atoms[22]).reshape(6, 6, 3), (2, 3, 1))
    for mask in noise(12, 18, seed=seed) > 0.8, noise(12, 18, 3, seed=seed) > 0.8:
        damaged = clean.copy()
        damaged[mask] = 9
        filled = inpaint(coder((6, 6, 3)), damaged, mask, stride=6, center=False)
        assert_allclose(filled, clean, atol=1e-10)


def test_a_hole_wider_than_a_patch_is_filled():
    clean = np.tile(np.linspace(0, 1, 40), (40, 1))
    mask = np.zeros(clean.shape, bool)
    mask[10:30, 10:30] = True
    assert np.abs(inpaint(coder(), clean, mask) - clean).max() < 0.25


@pytest.mark.parametrize(
    "options",
    [
        {"transform_algorithm": "threshold", "transform_alpha": 0.02},
        {"constraint": AverageSparsity()},
        {"constraint": BlockSparsity(), "split_sign": True},
        {"constraint": MatroidSparsity(np.arange(16) % 4, 2)},
        {"loss": "huber", "positive_code": True},
    ],
)
def test_any_model_serves_and_is_not_changed(options, seed):
    pandas = pytest.importorskip("pandas")
    clean = scene(20, 20)
    rows = pandas.DataFrame(all_patches(clean, 4)).add_prefix("pixel")
    signs = (1, -1) if options.get("positive_code") else (1,)
    atoms = np.vstack([sign * dct((4, 4)) for sign in signs])
    model = ReplacementOMPDictionary(
        len(atoms), n_nonzero_coefs=4, candidates=atoms, **options
    )
    before = pickle.dumps(model.set_output(transform="pandas").fit(rows))
    assert psnr(clean, denoise(model, clean)) > 30
    assert psnr(clean, denoise(model, clean, noise=0.01)) > 30
    assert psnr(clean, inpaint(model, clean, noise(20, 20, seed=seed) > 1)) > 30
    assert pickle.dumps(model) == before


def test_a_logistic_model_gives_probabilities():
    image = scene(20, 20) > 0.5
    model = ReplacementOMPDictionary(16, n_nonzero_coefs=6, candidates=dct((4, 4)))
    model.set_params(loss="logistic").fit(all_patches(image, 4, center=False))
    result = denoise(model, image, center=False)
    assert 0 <= result.min() and result.max() <= 1
    assert np.mean((result > 0.5) == image) > 0.98
    with pytest.raises(ValueError, match="center=False"):
        denoise(model, image)
    with pytest.raises(ValueError, match="noise does not go with the logistic"):
        denoise(model, image, center=False, noise=0.1)


ONES = np.ones((6, 6))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: patch_batches(np.ones(()), 2), r"shape is \(\)"),
        (lambda: patch_batches([], 2), "not be empty"),
        (lambda: patch_batches(ONES * 1j, 2), "real numbers"),
        (lambda: patch_batches(ONES * np.inf, 2), "infinity"),
        (lambda: patch_batches(ONES, 7), "only 6 high"),
        (lambda: patch_batches(ONES, (2, 2, 3)), "without the channels"),
        (lambda: patch_batches(ONES, 2.0), "patch_size"),
        (lambda: patch_batches(ONES, 2, stride=0), "stride"),
        (lambda: patch_batches(ONES, 2, batch_size=0), "batch_size"),
        (lambda: patch_batches(ONES, 2, max_patches=0.5), "max_patches"),
        (lambda: patch_batches(ONES, 2, center="no"), "center"),
        (lambda: patch_batches([ONES, np.ones((6, 6, 3))], 2), "channels"),
        (lambda: denoise(dct((4, 4)), ONES), "SparseCoder"),
        (lambda: denoise(coder(), np.ones((6, 6, 3))), "16 features.*3 channel"),
        (lambda: denoise(coder((2, 3)), ONES), "Give the patch_size"),
        (lambda: denoise(coder(), ONES * np.nan), "inpaint"),
        (lambda: denoise(coder(), ONES, noise=-1), "noise"),
        (lambda: denoise(coder(), ONES, noise=np.nan), "noise"),
        (lambda: inpaint(coder(), ONES, ONES), "True marks the missing"),
        (lambda: inpaint(coder(), ONES, ONES * np.nan), "mask must hold"),
        (lambda: inpaint(coder(), ONES, 4), "patch_size by its name"),
        (lambda: inpaint(coder(), ONES * np.inf), "infinity"),
        (lambda: inpaint(coder((1, 1)), ONES, np.eye(6)), "cannot reach"),
    ],
)
def test_bad_input_is_refused_at_the_call(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_an_unfitted_model_is_refused():
    with pytest.raises(NotFittedError):
        denoise(ReplacementOMPDictionary(), ONES)
