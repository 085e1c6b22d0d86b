"""Signals, volumes and video; estimates and maps of noise; holes and masked images."""

from functools import partial
from itertools import product

import numpy as np
import pytest
from measures import most_of, on_most_of
from numpy.testing import assert_allclose, assert_array_equal
from scipy import fft
from skimage import data
from test_image import all_patches, coder, noise, peak_memory, scene

from dictsel import SparseCoder
from dictsel.candidates import dct, overcomplete_dct, wavelet
from dictsel.image import denoise, estimate_noise, inpaint, patch_batches
from dictsel.metrics import psnr

# An image's shape, and the size of its patches.
LAYOUTS = [
    ((23,), (5,)),
    ((23, 2), (5,)),
    ((6, 7, 9), (2, 3, 4)),
    ((5, 6, 7, 3), (3, 2, 4)),
    ((3, 4, 5, 6), (2, 2, 3, 2)),
]
CAMERA = data.camera()[100:292, 200:392] / 255
CAT = data.chelsea()[80:208, 120:248] / 255


def boxes(shape, size, stride=1, flush=False):
    def starts(length, side):
        return sorted({*range(0, length - side + 1, stride), flush * (length - side)})

    for corner in product(*map(starts, shape, size)):
        yield tuple(slice(i, i + side) for i, side in zip(corner, size, strict=True))


def coder_for(shape, size, s=3):
    return coder((*size, 1, *shape[len(size) :]), s)


@pytest.mark.parametrize(("shape", "size"), LAYOUTS)
@pytest.mark.parametrize("stride", [1, 2])
def test_patches_and_denoising_equal_plain_loops(shape, size, stride, seed):
    image, model = noise(*shape, seed=seed), coder_for(shape, size)
    expected = [image[box].ravel() for box in boxes(shape, size, stride)]
    options = {"stride": stride, "center": False}
    assert_array_equal(all_patches(image, size, batch_size=7, **options), expected)
    assert_array_equal(all_patches([image, image], size, **options), 2 * expected)

    total, count = np.zeros((2, *shape))
    for box in boxes(shape, size, stride, flush=True):
        row = model.inverse_transform(model.transform(image[box].reshape(1, -1)))
        total[box] += row.reshape(image[box].shape)
        count[box] += 1
    for batch_size in 1, 7, None:
        result = denoise(model, image, size, batch_size=batch_size, **options)
        assert_allclose(result, total / count, atol=1e-12)


@pytest.mark.parametrize(
    ("shape", "size"), [((400,), (16,)), ((12, 13, 14), (4, 4, 4))]
)
def test_inpainting_in_other_dimensions(shape, size, seed):
    clean = np.cos(0.15 * np.indices(shape).sum(axis=0))

    def fills(draw):
        lost = noise(*shape, seed=draw) > 0.8
        filled = inpaint(coder_for(shape, size, 6), clean, lost, size)
        assert_array_equal(filled[~lost], clean[~lost])
        return np.abs(filled - clean)[lost].mean() < 0.02

    # One signal in twenty loses too many values in a row.
    assert most_of(5, fills, seed)


def test_a_signal_needs_no_patch_size(seed):
    signal, model = noise(50, seed=seed), coder(8)
    assert_array_equal(denoise(model, signal), denoise(model, signal, (8,)))
    assert_array_equal(all_patches(signal, 8), all_patches(signal, (8,)))


def test_a_list_of_frames_is_one_video(seed):
    video = noise(5, 6, 7, seed=seed)
    assert_array_equal(
        all_patches(list(video), (2, 3, 3)), all_patches(video, (2, 3, 3))
    )


def test_patch_size_decides_between_a_depth_and_channels(seed):
    volume, model = noise(5, 6, 64, seed=seed), coder((4, 4, 4))
    with pytest.raises(ValueError, match=r"64 channels.*\(1, 1\).*\(4, 4, 4\)"):
        denoise(model, volume)
    assert not np.allclose(denoise(model, volume, 1), denoise(model, volume, (4, 4, 4)))
    with pytest.raises(ValueError, match=r"volume.*patch_size=\(4, 4, 4\)"):
        denoise(model, noise(9, 9, 9, seed=seed))


def test_atoms_for_volumes(seed):
    values = noise(2, 3, 4, 3, seed=seed)
    assert_allclose(
        dct(values.shape) @ values.ravel(), fft.dctn(values, norm="ortho").ravel()
    )
    assert overcomplete_dct((4, 4, 4, 1)).shape == (512, 64)
    haar = wavelet((4, 4, 4, 1))
    assert_allclose(haar @ haar.T, np.eye(64), atol=1e-12)
    assert np.count_nonzero(haar[-1]) == 8  # A cube of 2 x 2 x 2.


def test_a_volume_takes_the_memory_of_a_batch_and_a_few_volumes():
    volume, model, size = noise(48, 48, 48, seed=0), coder((4, 4, 4), s=2), (4, 4, 4)
    batch, options = 512 * 64 * 8, {"batch_size": 512}
    assert (
        peak_memory(lambda: all(map(len, patch_batches(volume, size, **options))))
        < 4 * batch
    )
    peak = peak_memory(lambda: denoise(model, volume, size, **options))
    assert peak < 1.5 * volume.nbytes + 6 * batch
    hole = np.zeros(volume.shape, bool)
    hole[2:-2, 2:-2, 2:-2] = hole[0, 0, 0] = True
    peak = peak_memory(lambda: inpaint(model, volume, hole, size, **options))
    assert peak < 5 * volume.nbytes + 8 * batch


def test_patches_of_a_video_beat_those_of_its_frames(seed):
    clean = np.stack([CAMERA[:48, t : t + 48] for t in range(12)])
    noisy = clean + 0.1 * noise(*clean.shape, seed=seed)
    frames = np.stack([denoise(coder((8, 8)), frame, noise=0.1) for frame in noisy])
    video = denoise(coder((4, 8, 8)), noisy, (4, 8, 8), noise=0.1)
    assert psnr(clean, video) > psnr(clean, frames) + 1.5


@pytest.mark.parametrize("side", [4, 8, 12])
def test_colour_denoising_is_best_near_the_true_level(side, seed):
    noisy, model = CAT + 0.1 * noise(*CAT.shape, seed=seed), coder((side, side, 3))
    true, *others = (
        psnr(CAT, denoise(model, noisy, noise=0.1 * factor, stride=2))
        for factor in (1, 0.92, 1.08)
    )
    assert true > max(others)


@pytest.mark.parametrize("clean", [CAMERA, CAT], ids=["grey", "colour"])
@pytest.mark.parametrize("level", [0.02, 0.1])
@on_most_of(3)
def test_an_estimated_level_does_as_well_as_the_true_one(clean, level, seed):
    noisy, model = (
        clean + level * noise(*clean.shape, seed=seed),
        coder((8, 8, *clean.shape[2:])),
    )
    true, auto = (denoise(model, noisy, noise=n, stride=2) for n in (level, "auto"))
    assert psnr(clean, auto) > psnr(clean, true) - 0.2


@pytest.mark.parametrize("name", ["grass", "gravel"])
@pytest.mark.parametrize("level", [0.02, 0.05, 0.1])
def test_fine_detail_is_not_taken_for_noise(name, level, seed):
    clean, model = getattr(data, name)()[256:, :256] / 255, coder((8, 8))

    def keeps_up(draw):
        noisy = clean + level * noise(*clean.shape, seed=draw)
        true, auto = (denoise(model, noisy, noise=n, stride=2) for n in (level, "auto"))
        return psnr(clean, auto) > psnr(clean, true) - 0.2

    # The estimate rests on few probes here, and is too high in one draw of fifteen.
    assert most_of(5, keeps_up, seed)


HARD_IMAGES = {
    "signal": lambda noisy: noisy(np.cos(np.arange(9000) / 9)[:, None]),
    "volume": lambda noisy: noisy(scene()[..., None, None] * np.ones((9, 1))),
    "offset": lambda noisy: 1e6 + noisy(CAMERA)[..., None],
    "border": lambda noisy: np.pad(noisy(CAMERA), 60)[..., None],
    "saturated": lambda noisy: np.minimum(noisy(CAMERA), 0.7)[..., None],
    "alpha": lambda noisy: np.dstack([noisy(CAT), np.ones((128, 128))]),
}


@pytest.mark.parametrize("kind", HARD_IMAGES)
def test_the_estimate_of_noise(kind, seed):
    def estimate(draw, scale=1):
        pixels = HARD_IMAGES[kind](lambda x: x + 0.05 * noise(*x.shape, seed=draw))
        return estimate_noise(scale * pixels, (1,) * (pixels.ndim - 1)) / scale

    # The signal has few values, so one estimate in ten is further off.
    n_draws = 9 if kind == "signal" else 3
    assert most_of(n_draws, lambda draw: abs(estimate(draw) / 0.05 - 1) < 0.05, seed)
    assert estimate(seed, 1e-200) == pytest.approx(estimate(seed))


@pytest.mark.parametrize("length, share", [(600, 0), (2000, 0.3)])
def test_a_short_signal_is_not_taken_for_cleaner_than_it_is(length, share, seed):
    rng, clean = np.random.default_rng(seed), np.cos(np.arange(length) / 9)
    signals = clean + rng.normal(0, 0.1, (20, length))
    signals[rng.random(signals.shape) < share] = np.nan
    ratios = np.sort([estimate_noise(signal) / 0.1 for signal in signals])
    assert ratios[0] > 0.6 and ratios[2] > 0.8 and ratios[-1] < 1.25


@pytest.mark.parametrize(
    "image", [np.zeros((9, 9)), np.full((9, 9), 7), np.indices((9, 9))[0] > 99]
)
def test_a_blank_image_has_no_noise(image):
    assert_allclose(denoise(coder(), image, noise="auto"), image)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_noise_map_gives_each_region_its_own_level(dtype, seed):
    levels = np.where(np.arange(192) < 96, 0.01, 0.15) * np.ones((192, 1))
    noisy, model = (
        (CAMERA + levels * noise(192, 192, seed=seed)).astype(dtype),
        coder((8, 8)),
    )
    run = partial(denoise, model, noisy, stride=2)
    result, pilot = run(noise=levels), run(noise=levels, n_passes=0)
    assert result.dtype == dtype
    for level, part in (0.01, np.s_[:, :88]), (0.15, np.s_[:, 104:]):
        assert np.abs(pilot - run(noise=level, n_passes=0))[part].mean() < 1e-5
        alone = run(noise=level)
        assert psnr(CAMERA[part], result[part]) > psnr(CAMERA[part], alone[part]) - 0.2
        assert psnr(CAMERA, result) > psnr(CAMERA, alone) + 1


def test_maps_that_are_even_or_hold_zeros(seed):
    image, model = noise(12, 14, 3, seed=seed), coder((4, 4, 3))
    expected = denoise(model, image, noise=0.8)
    for shape in (), (12, 14), (12, 14, 3):
        assert_array_equal(denoise(model, image, noise=np.full(shape, 0.8)), expected)
    levels = np.zeros((12, 14))
    levels[8:] = 1
    result = denoise(model, image, noise=levels)
    assert_array_equal(result[:8], image[:8])
    assert result[8:].std() < 0.8 * image[8:].std()
    assert_allclose(denoise(model, image, noise=np.dstack([levels] * 3)), result)


@pytest.mark.parametrize("kind", ["square", "disc", "corner", "scratch"])
def test_a_wide_hole_is_filled_smoothly_and_in_range(kind):
    clean = data.camera()[50:306, 150:406] / 255
    y, x = np.abs(np.indices(clean.shape) - 128)
    hole = {
        "square": np.maximum(y, x) < 100,
        "disc": np.hypot(y, x) < 100,
        "corner": np.indices(clean.shape).max(axis=0) < 200,
        "scratch": x < 4,
    }[kind]
    filled = inpaint(SparseCoder(overcomplete_dct((8, 8))), clean, hole)
    assert_array_equal(filled[~hole], clean[~hole])
    assert -1e-12 <= filled.min() and filled.max() <= 1 + 1e-12
    if kind != "scratch":
        # Edges carry on from the rim, and have faded two patches from it.
        for axis in 0, 1:
            assert np.abs(np.diff(filled[64:184, 64:184], axis=axis)).max() < 0.02


def test_a_hole_in_a_ramp_is_the_ramp():
    clean = np.indices((90, 101, 3)).sum(axis=0) / 200
    hole = np.zeros((90, 101), bool)
    hole[15:75, 21:80] = True
    assert np.abs(inpaint(coder((4, 4, 3)), clean, hole) - clean).max() < 0.02


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_the_mask_of_an_image_is_missing(dtype, seed):
    lost = noise(20, 20, seed=seed) > 1
    masked = np.ma.array(
        np.where(lost, 0, 255 * scene(20, 20)).astype(dtype), mask=lost
    )
    expected = inpaint(coder(), masked.data, lost)
    assert_array_equal(inpaint(coder(), masked), expected, strict=True)
    assert_array_equal(inpaint(coder(), masked, masked < 0), expected)
    patches = all_patches([masked], 4)
    assert_array_equal(np.isnan(patches), all_patches(lost, 4, center=False))
    with pytest.raises(ValueError, match="masked entries.*inpaint"):
        denoise(coder(), masked)


ONES = np.ones((6, 6))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: patch_batches(np.ones((5, 5, 5, 3)), 2), "patch_size as a tuple"),
        (lambda: patch_batches(np.ones((5, 5, 5)), (2,)), "a length for each axis"),
        (lambda: patch_batches(np.ones(5), ()), "a length for each axis"),
        (lambda: patch_batches(np.ones((5, 5, 5)), (2, 2, 6)), "only 5 x 5 x 5"),
        (lambda: patch_batches(np.ones(5), 2, stride=(1, 1)), "stride must"),
        (lambda: patch_batches([ONES, np.ones(9)], 2), "mixes signals and pictures"),
        (lambda: patch_batches([np.ones(5), np.ones(9)], 2), "image must be an array"),
        (lambda: denoise(coder(), ONES, noise="guess"), "noise must be.*'auto'"),
        (lambda: denoise(coder(), ONES, noise=np.ones(6)), "noise has shape"),
        (lambda: denoise(coder(), ONES, noise=-ONES), "noise must hold"),
        (lambda: denoise(coder(), ONES, noise=ONES * np.nan), "noise must hold"),
        (
            lambda: denoise(coder(), ONES, noise=np.ma.masked_all((6, 6))),
            "masked array",
        ),
        (lambda: denoise(coder(2), np.arange(5), noise="auto"), "too small"),
    ],
)
def test_bad_input_is_refused_at_the_call(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
