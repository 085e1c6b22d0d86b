"""The passes of denoising and inpainting, noise with gaps, and inputs that are hard."""

import numpy as np
import pytest
from measures import most_of, peak_memory
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage import data
from skimage.restoration import inpaint_biharmonic
from test_image import all_patches, coder, noise, scene

from dictsel import ReplacementOMPDictionary, SparseCoder, candidates
from dictsel.image import denoise, estimate_noise, inpaint, patch_batches
from dictsel.metrics import psnr

CAMERA = data.camera()[100:196, 200:296] / 255
FACE = data.astronaut()[60:156, 170:266] / 255
TIMES = np.arange(2000)
TONES = 0.5 + 0.25 * np.sin(0.13 * TIMES) + 0.2 * np.sin(0.71 * TIMES)
# A clean image, and the size of its patches.
IMAGES = {
    "signal": (TONES, (32,)),
    "signals in columns": (np.column_stack([TONES, TONES[::-1]]), (32, 1)),
    "grey": (CAMERA, (8, 8)),
    "colour": (FACE, (8, 8)),
    "video": (np.stack([CAMERA[:32, t : t + 32] for t in range(12)]), (4, 4, 4)),
    "frames last": (np.dstack([CAMERA[:48], CAMERA[48:]]), (8, 8, 1)),
}


def case(kind, **options):
    clean, size = IMAGES[kind]
    return clean, size, coder((*size, 1, *clean.shape[len(size) :]), 6, **options)


def lost(shape, share, seed):
    return np.random.default_rng(seed + 99).random(shape) < share


@pytest.mark.parametrize("kind", IMAGES)
def test_passes_improve_on_the_pilot(kind, seed):
    clean, size, model = case(kind)
    noisy = clean + 0.1 * noise(*clean.shape, seed=seed)
    gaps = lost(clean.shape[: len(size)], 0.5, seed)
    for restore in (
        lambda n: denoise(model, noisy, size, noise=0.1, stride=2, n_passes=n),
        lambda n: inpaint(model, clean, gaps, size, stride=2, n_passes=n),
    ):
        assert psnr(clean, restore("auto")) > psnr(clean, restore(0)) + 0.4


def test_threads_change_no_bit(eager_threads, seed):
    noisy = FACE + 0.1 * noise(*FACE.shape, seed=seed)
    noisy[lost(FACE.shape, 0.1, seed)] = np.nan
    alone, shared = (
        denoise(coder((8, 8, 3), n_jobs=n), noisy, noise=0.1, stride=4, n_passes=2)
        for n in (1, 3)
    )
    assert_array_equal(alone, shared)


@pytest.mark.parametrize(("scale", "offset"), [(1e-30, 0), (1e30, 0), (255, 1e9)])
def test_units_do_not_matter(scale, offset, seed):
    clean = scene()
    noisy = clean + 0.1 * noise(*clean.shape, seed=seed)
    noisy[lost(clean.shape, 0.2, seed)] = np.nan
    plain = denoise(coder((8, 8)), noisy, noise=0.1)
    moved = denoise(coder((8, 8)), scale * noisy + offset, noise=0.1 * scale)
    assert psnr(plain, (moved - offset) / scale, data_range=1) > 50


@pytest.mark.parametrize("level", [1e-3, 1e-6, 1e-12])
def test_faint_noise_is_not_made_worse(level, seed):
    noisy = CAMERA + level * noise(*CAMERA.shape, seed=seed)
    result = denoise(coder((4, 4)), noisy, noise=level, stride=2)
    assert np.std(result - CAMERA) < 1.5 * level


def test_a_small_spot_of_colour_stays_in_a_grey_picture(seed):
    clean = np.tile(np.tile(CAMERA, (3, 3))[..., None], 3)
    clean[100:103, 100:103] += [0.2, -0.2, 0]
    noisy = clean + 0.05 * noise(*clean.shape, seed=seed)
    result = denoise(coder((4, 4, 3)), noisy, 4, noise=0.05, stride=4, n_passes=2)
    assert (result[..., 0] - result[..., 1])[100:103, 100:103].mean() > 0.1


def test_each_channel_may_have_its_own_level(seed):
    levels = np.broadcast_to([0.02, 0.15, 0], FACE.shape)
    noisy = FACE + levels * noise(*FACE.shape, seed=seed)
    result = denoise(coder((8, 8, 3)), noisy, noise=levels, stride=2)
    assert_array_equal(result[..., 2], FACE[..., 2])
    assert np.all(np.std(result - FACE, axis=(0, 1))[:2] < [0.018, 0.04])


@pytest.mark.parametrize("kind", ["signal", "grey", "colour"])
def test_one_call_removes_noise_and_fills_gaps(kind, seed):
    clean, size, model = case(kind)
    noisy = clean + 0.1 * noise(*clean.shape, seed=seed)
    gaps = lost(clean.shape, 0.3, seed)
    damaged, options = np.where(gaps, np.nan, noisy), {"noise": 0.1, "stride": 2}
    result = denoise(model, damaged, size, **options)
    assert_array_equal(result, inpaint(model, noisy, gaps, size, **options))
    # With 70% of the values, even a plain mean loses 1.5 dB.
    assert (
        psnr(clean, result) > psnr(clean, denoise(model, noisy, size, **options)) - 2.2
    )
    assert estimate_noise(damaged, size) == pytest.approx(0.1, rel=0.25)


def test_noise_that_lies_only_in_the_gaps_leaves_the_rest(seed):
    clean = scene()
    gaps = lost(clean.shape, 0.2, seed)
    result = inpaint(coder(), clean, gaps, noise=0.1 * gaps, n_passes=3)
    assert_array_equal(result[~gaps], clean[~gaps])
    assert psnr(clean, result) > 30


def test_auto_is_the_estimate(seed):
    noisy = CAMERA + 0.05 * noise(*CAMERA.shape, seed=seed)
    auto, told = (
        denoise(coder((8, 8)), noisy, noise=n, stride=4)
        for n in ("auto", estimate_noise(noisy))
    )
    assert_array_equal(auto, told)
    masked = np.ma.array(noisy, mask=lost(noisy.shape, 0.2, seed))
    masked.data[masked.mask] = -9999
    assert estimate_noise(masked) == estimate_noise(masked.filled(np.nan)) < 0.06


@pytest.mark.parametrize("kind", ["blurred", "grainy"])
def test_an_estimate_serves_for_blurred_noise_and_among_grain(kind, seed):
    def keeps_up(draw):
        if kind == "blurred":
            clean, level = data.camera()[60:252, 150:342] / 255, 0.05
            added = ndimage.gaussian_filter(noise(*clean.shape, seed=draw), 0.7)
        else:
            clean, level = data.camera()[384:, 256:] / 255, 0.02
            added = noise(*clean.shape, seed=draw)
        noisy = clean + level * added / added.std()
        true, auto = (
            denoise(coder((8, 8)), noisy, noise=n, stride=4) for n in (level, "auto")
        )
        return psnr(clean, auto) > psnr(clean, true) - 1

    assert most_of(3, keeps_up, seed)


@pytest.mark.parametrize("clean", [TONES, scene(96, 96)], ids=["tones", "waves"])
def test_smooth_waves_are_not_taken_for_blurred_noise(clean, seed):
    assert estimate_noise(clean + 1e-3 * noise(*clean.shape, seed=seed)) < 2e-3


def test_a_lost_border_is_no_worse_than_the_nearest_column():
    ramp = np.tile(np.arange(32.0), (32, 1))
    filled = inpaint(coder((8, 8), 6), ramp, ramp < 4)
    assert np.all(np.abs(filled - ramp) <= np.maximum(4 - ramp, 0) + 0.01)


@pytest.mark.parametrize("n_passes", [0, "auto"])
@pytest.mark.parametrize("atoms", [candidates.dct, candidates.overcomplete_dct])
def test_alternate_rows_are_filled_near_the_range(atoms, n_passes):
    model = SparseCoder(
        atoms((8, 8)), transform_algorithm="ormp", transform_n_nonzero_coefs=8
    )
    gaps = np.indices(CAMERA.shape)[0] % 2 == 1
    filled = inpaint(model, CAMERA, gaps, n_passes=n_passes)
    assert -0.05 < filled.min() and filled.max() < 1.05
    assert psnr(CAMERA, filled) > psnr(CAMERA, np.repeat(CAMERA[::2], 2, axis=0)) + 2


def test_scratches_are_filled_as_well_as_by_scikit_image():
    clean = data.astronaut()[40:232, 130:322] / 255
    y, x = np.indices(clean.shape[:2])
    gaps = (y % 48 > 44) | ((x + y // 2) % 64 < 3)
    theirs = inpaint_biharmonic(clean.copy(), gaps, channel_axis=-1)
    ours = inpaint(coder((8, 8, 3), 8), clean, gaps, stride=2)
    assert psnr(clean, ours) > psnr(clean, theirs)


def test_each_channel_may_lose_its_own_mean(seed):
    image = noise(9, 9, 3, seed=seed) + [0, 10, 20]
    image[0, 0, 0] = np.nan
    patches = all_patches(image, 4, center=False).reshape(-1, 16, 3)
    expected = patches - np.nanmean(patches, axis=1, keepdims=True)
    assert_allclose(all_patches(image, 4, center="channels"), expected.reshape(-1, 48))
    flat, idle = np.zeros((9, 9, 3)) + [0, 10, 20], SparseCoder(np.zeros((1, 48)))
    assert_allclose(denoise(idle, flat, center="channels"), flat)


def test_colour_atoms_beat_cosines(seed):
    clean = data.chelsea()[80:208, 120:248] / 255
    noisy = clean + 10 / 255 * noise(*clean.shape, seed=seed)
    X = all_patches(noisy, 8, max_patches=8000, center="channels", random_state=seed)
    learned = ReplacementOMPDictionary(256, n_nonzero_coefs=4, random_state=seed).fit(X)
    ours, cosines = (
        denoise(model, noisy, noise=10 / 255, center="channels", stride=2, n_passes=0)
        for model in (learned, coder((8, 8, 3)))
    )
    assert psnr(clean, ours) > psnr(clean, cosines)


def test_a_cube_comes_near_the_result_for_its_true_rank(seed):
    shares = np.dstack([CAMERA[:40, :40], CAMERA[40:80, :40], FACE[:40, :40, 0]])
    clean = (
        shares @ np.exp(-20 * (np.linspace(0, 1, 30) - [[0.1], [0.5], [0.9]]) ** 2) / 2
    )
    noisy = clean + 0.02 * noise(*clean.shape, seed=seed)
    axes = np.linalg.svd(noisy.reshape(-1, 30), full_matrices=False)[2][:3]
    reduced = denoise(coder((4, 4, 3)), noisy @ axes.T, noise=0.02, n_passes=0) @ axes
    whole = denoise(coder((4, 4, 30)), noisy, noise=0.02)
    assert psnr(clean, whole) > psnr(clean, reduced) - 0.7


def test_passes_take_the_memory_of_a_few_images():
    noisy = noise(300, 400, seed=0).astype(np.float32)
    options = {"noise": 1.0, "stride": 8, "batch_size": 64, "n_passes": 2}
    assert (
        peak_memory(lambda: denoise(coder((8, 8)), noisy, **options)) < 9 * noisy.nbytes
    )


HUGE = np.broadcast_to(np.float32(0), (10**6, 10**6))
ONES = np.ones((20, 20))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: candidates.dct((3000, 3000)), r"shape=\(3000, 3000\)"),
        (lambda: candidates.overcomplete_dct(8, 10**13), "10,000,000,000,000 atoms"),
        (lambda: candidates.wavelet(10**7), "shape=10000000"),
        (lambda: patch_batches(HUGE, 10**5), "1,024 patches of 10,000,000,000"),
        (lambda: patch_batches(HUGE, 8, max_patches=10**13), "max_patches"),
        (lambda: denoise(coder(), HUGE), "image has shape"),
        (lambda: inpaint(coder(), HUGE), "image has shape"),
    ],
)
def test_absurd_sizes_are_refused_by_name(call, message):
    with pytest.raises(MemoryError, match=message):
        call()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: denoise(coder((8, 8)), np.ones((9, 9, 4))),
            r"patch_size=\(4, 4\).*grey",
        ),
        (lambda: denoise(coder(), ONES, n_passes=2), "n_passes needs a noise"),
        (lambda: denoise(coder(), ONES, noise=1, n_passes=-1), "n_passes"),
        (lambda: inpaint(coder(), ONES, n_passes=1.5), "n_passes"),
        (lambda: inpaint(coder(), ONES, noise=-1), "noise"),
        (lambda: denoise(coder(), ONES * np.nan, noise=1), "Every pixel"),
        (lambda: estimate_noise(ONES * np.nan), "Every pixel"),
        (lambda: estimate_noise(ONES * np.inf), "infinity"),
        (
            lambda: estimate_noise(np.where(np.eye(20), ONES.cumsum(0), np.nan)),
            "Too few",
        ),
    ],
)
def test_bad_input_is_refused_at_the_call(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
