"""Restored pictures and video: their quality beside BM3D and scikit-image, and their cost.

The constants of the passes were chosen on other pictures than the `GREY` and `COLOUR` ones:
scikit-learn's china and flower, PyWavelets' ascent and aero, Matplotlib's portrait, and text.
"""

import hashlib
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec

import numpy as np
from harness import (
    CACHE,
    Job,
    Report,
    Row,
    Run,
    Side,
    Target,
    duration,
    in_fresh_process,
    once,
    peak_memory,
    reset_peak_memory,
)
from machine import N_THREADS
from scipy import ndimage
from skimage import data
from skimage.color import rgb2gray
from skimage.restoration import inpaint_biharmonic
from workload import Array

from dictsel import ReplacementOMPDictionary, SparseCoder
from dictsel.candidates import dct, overcomplete_dct
from dictsel.image import denoise, estimate_noise, inpaint, patch_batches
from dictsel.metrics import psnr

GREY = ("camera", "coins", "brick", "astronaut", "chelsea", "coffee")
COLOUR = (*GREY[3:], "rocket", "immunohistochemistry", "stereo_motorcycle")
# The noise in 255, and the least lead over BM3D in dB.
LEADS = {"Grey": {10: 0, 25: 0, 50: -0.2}, "Colour": {10: 0, 25: -0.3}}
N_ATOMS, N_NONZERO, N_PATCHES = 64, 4, 4000
RECIPE = (
    f"dictsel learns {N_ATOMS} atoms with s = {N_NONZERO} from {N_PATCHES:,} patches of 8 x "
    '8 of the damaged picture, in float32 and with center="channels".'
)
PEER = "scikit-image"
NO_BM3D = "The package bm3d is not installed, so the rows that need it are left out."

PHOTOGRAPHS = ("camera", "coins", "text", "brick", "astronaut", "chelsea", "coffee")
TEXTURES = ("grass", "gravel")
OTHERS = ("moon", "page", "rocket", "cell", "clock", "retina", "hubble_deep_field")
LEVELS = (0.02, 0.05, 0.1)


def denoising(run: Run) -> Report:
    """Compare denoised photographs with BM3D's, and find what each stage is worth."""
    side, has_bm3d = run.size(192, 32), find_spec("bm3d") is not None
    yield (
        f"Figures are means over the middle {side} x {side} pixels of six of scikit-image's "
        f"pictures, with Gaussian noise. Grey: {', '.join(GREY)}. Colour: "
        f"{', '.join(COLOUR)}. None was used to choose a constant. {RECIPE} Cosines are the "
        "DCT's 8 x 8 atoms, and the pilot is the result of n_passes=0."
    )
    yield f"BM3D is bm3d {version('bm3d')}, with its defaults." if has_bm3d else NO_BM3D
    for kind, leads in LEADS.items():
        pictures = _judged(kind, side)[: run.size(6, 1)]
        for level, lead in leads.items():
            name = f"{kind}, noise {level}"
            scores = np.array([_stages(clean, level / 255) for clean in pictures])
            pilot, ours, plain_pilot, plain = scores.mean(axis=0)
            if has_bm3d and not run.quick:
                theirs = [psnr(x, _stored_bm3d(x, level / 255)) for x in pictures]
                gains = scores[:, 1] - theirs
                sides = {
                    "dictsel": Side(None, ours),
                    "BM3D": Side(None, np.mean(theirs)),
                }
                target = Target("error", "BM3D", lead, goal=0.3)
                yield Job(
                    "restoring", name, sides, [target], "psnr", note=_spread(gains)
                )
            detail = (
                f"learned atoms: {pilot:.2f} to {ours:.2f} dB; cosines: {plain_pilot:.2f} to "
                f"{plain:.2f} dB"
            )
            yield Row(
                f"{name}: the passes over the pilot", ours - pilot, " dB", None, detail
            )

    scores = [_stages(x, 10 / 255, 256, 20_000) for x in pictures[: run.size(6, 0)]]
    if scores:
        pilot, ours, plain_pilot, plain = np.mean(scores, axis=0)
        name = "Colour, noise 10: 256 atoms from 20,000 patches, over cosines"
        detail = f"{ours:.2f} against {plain:.2f} dB; pilots {pilot:.2f} and {plain_pilot:.2f}"
        yield Row(name, ours - plain, " dB", (">", 0), detail)


def inpainting(run: Run) -> Report:
    """Compare filled gaps with scikit-image's biharmonic fill."""
    side = run.size(192, 40)
    yield (
        f"Figures are means over the middle {side} x {side} pixels of "
        f"{', '.join(GREY[:3])}, and in colour of {', '.join(GREY[3:])}. None was used to "
        f"choose a constant. {RECIPE} It fits with allow_missing=True, and fills at stride 2. "
        "There are 8 scratches, 3 pixels wide, and 8 holes of 12 x 12. The border is 4 wide."
    )
    pictures, gains = [_picture(name, side) for name in GREY[: run.size(6, 1)]], []
    for kind in _masks(side, 0):
        figures = np.array(
            [_fills(x, _masks(side, seed)[kind]) for seed, x in enumerate(pictures)]
        )
        pilot, ours, theirs = (Side(*mean) for mean in figures.mean(axis=0))
        spread = _spread(figures[:, 1, 1] - figures[:, 2, 1])
        note = f"the pilot has {pilot.error:.2f}; {spread}"
        gains.append(ours.error - theirs.error)
        sides, target = {"dictsel": ours, PEER: theirs}, Target("error", PEER, 0)
        name = f"Inpainting, {kind.lower()}"
        yield Job("restoring", name, sides, [target], "psnr", note=note)
    yield Row("The mean of those", np.mean(gains), " dB", (">=", 1), goal=2)

    scores = [_noise_and_gaps(clean) for clean in pictures[:3]]
    whole, together, in_turn = np.mean(scores, axis=0)
    detail = f"{together:.2f} against {in_turn:.2f} dB; without the gaps {whole:.2f}"
    name = "Grey, noise 25 and 30% lost: one call over inpaint, then denoise"
    yield Row(name, together - in_turn, " dB", (">", 0), detail)


def restoring_costs(run: Run) -> Report:
    """Time restoration against the peers, and at ten times the pixels."""
    side, level = run.size(256, 32), 25 / 255
    yield f"The noise is 25 in 255. {RECIPE} Everybody has {N_THREADS} threads."
    for kind in LEADS if find_spec("bm3d") and not run.quick else ():
        clean = _judged(kind, side)[0]
        noisy = _noisy(clean, level).astype(np.float32)
        ours, fit, theirs = run.race(
            partial(_fit_and_denoise, noisy, level),
            partial(_learn, noisy),
            partial(_bm3d, noisy, level),
        )
        sides = {
            who: Side(seconds, psnr(clean, result))
            for who, (seconds, result) in (("dictsel", ours), ("BM3D", theirs))
        }
        yield Job(
            "restoring",
            f"{kind}, noise 25, one picture",
            sides,
            [Target("speed", "BM3D", 10, goal=30)],
            "psnr",
            headline=f"Denoise {side} x {side} {kind.lower()} pixels (PSNR)",
            note=f"the fit takes {duration(fit.seconds)} of ours",
        )
    if not find_spec("bm3d"):
        yield NO_BM3D

    for job in "Denoising", "Inpainting half of the pixels":
        small, large = (in_fresh_process(_cost, job, side, n) for n in (1, 10))
        name = f"{job}, ten times {2 * side} x {side} grey pixels"
        detail = f"{duration(large[0])} against {duration(small[0])}, without the fit"
        yield Row(f"{name}: time", large[0] / small[0], "x", None, detail)
        detail = (
            f"{large[1]:.0f} against {small[1]:.0f} MB, for {large[2]:.1f} MB of pixels"
        )
        yield Row(
            f"{name}: added memory over theirs", large[1] / large[2], "x", None, detail
        )

    yield _cube(side // 4)


def restoring(run: Run) -> Report:
    """Judge the estimate of noise, noise maps, patches of video, and wide holes."""
    side = run.size(256, 48)
    yield (
        f"Pictures are the middle {side} x {side} pixels of scikit-image's, in [0, 1], "
        "with Gaussian noise. Unless a row says otherwise, the atoms are the DCT's, of 8 x "
        "8 pixels. The video has 16 frames, which pan across the camera photograph by a "
        "pixel each, with noise of 0.1. Its dictionaries have 256 atoms, learned from the "
        "noisy video."
    )
    kinds = {"photographs": PHOTOGRAPHS, "fine textures": TEXTURES, "others": OTHERS}
    for kind, names in kinds.items():
        losses = {}
        for name in names:
            for level in LEVELS:
                true, auto = _psnrs(_picture(name, side), level, 8, [level, "auto"])
                losses[f"{name} at {level}"] = true - auto
        yield _worst(f'noise="auto" behind the true level, {kind}', losses, 0.2)
    yield _grain()
    yield from _shared_noise(side)

    losses = {}
    for name in "astronaut", "chelsea":
        for size in 4, 8, 12:
            told = [0.05, 0.92 * 0.05, 1.08 * 0.05]
            true, *others = _psnrs(_picture(name, side), 0.05, size, told)
            losses[f"{name}, {size} x {size}"] = max(others) - true
    yield _worst("Colour: the true level behind one that is 8% off", losses, 0.1)

    clean = _picture("camera", side)
    levels = np.tile(np.linspace(0.01, 0.15, side), (side, 1))
    singles = np.sqrt(np.mean(levels**2)) * np.linspace(0.8, 1.5, 8)
    mapped, *others = _psnrs(clean, levels, 8, [levels, *singles])
    detail = f"{mapped:.2f} against {max(others):.2f} dB; noise from 0.01 to 0.15"
    label = "A noise map over the best single level"
    yield Row(label, mapped - max(others), " dB", (">", 0), detail)

    yield _video(run)

    hole = np.zeros((512, 512), bool)
    hole[150:350, 150:350] = True
    filled = inpaint(SparseCoder(overcomplete_dct((8, 8))), data.camera() / 255, hole)
    low, high = filled[hole].min(), filled[hole].max()
    label = "A 200 x 200 hole, overcomplete DCT: beyond [0, 1] by"
    yield Row(label, max(0, -low, high - 1), "", ("<=", 0), f"{low:.3f} to {high:.3f}")

    length = run.size(128, 24)
    size, peak = in_fresh_process(_volume_memory, length)
    detail = (
        f"{peak:.0f} MB for a volume of {size:.0f} MB, whose patches take 64 times that"
    )
    yield Row(
        f"Denoising {length}^3 voxels: added memory", peak / size, "x", None, detail
    )


def _picture(name: str, side: int) -> Array:
    whole = getattr(data, name)()
    whole = (whole[0] if isinstance(whole, tuple) else whole) / 255
    top, left = (max(length - side, 0) // 2 for length in whole.shape[:2])
    return whole[top : top + side, left : left + side]


def _noisy(clean: Array, level: float | Array) -> Array:
    return clean + level * np.random.default_rng(0).standard_normal(clean.shape)


def _judged(kind: str, side: int) -> list[Array]:
    if kind == "Colour":
        return [_picture(name, side) for name in COLOUR]
    pictures = [_picture(name, side) for name in GREY]
    return [rgb2gray(each) if each.ndim == 3 else each for each in pictures]


def _learn(
    damaged: Array, n_atoms: int = N_ATOMS, n_patches: int = N_PATCHES, size: int = 8
) -> ReplacementOMPDictionary:
    options = {"max_patches": n_patches, "center": "channels", "random_state": 0}
    X = np.vstack(list(patch_batches(damaged, size, **options)))
    return ReplacementOMPDictionary(
        n_atoms,
        n_nonzero_coefs=N_NONZERO,
        allow_missing=bool(np.isnan(X).any()),
        random_state=0,
        n_jobs=N_THREADS,
    ).fit(X)


def _fit_and_denoise(noisy: Array, level: float, size: int = 8) -> Array:
    model = _learn(noisy, size=size)
    return denoise(model, noisy, size, noise=level, center="channels")


def _stages(clean: Array, level: float, *sizes: int) -> list[float]:
    """Give the PSNRs of the pilot and of the result, with learned atoms and with cosines."""
    noisy = _noisy(clean, level).astype(np.float32)
    cosines = SparseCoder(dct((8, 8, *clean.shape[2:])), n_jobs=N_THREADS)
    return [
        psnr(clean, denoise(model, noisy, noise=level, center="channels", n_passes=n))
        for model in (_learn(noisy, *sizes), cosines)
        for n in (0, "auto")
    ]


def _bm3d(noisy: Array, level: float) -> Array:
    import bm3d

    profile = bm3d.BM3DProfile()
    profile.num_threads = N_THREADS
    return (bm3d.bm3d if noisy.ndim == 2 else bm3d.bm3d_rgb)(noisy, level, profile)


def _stored_bm3d(clean: Array, level: float) -> Array:
    """Give BM3D's result, which is slow, from the cache if it is there."""
    noisy = _noisy(clean, level).astype(np.float32)
    digest = hashlib.sha256(noisy.tobytes()).hexdigest()[:16]
    path = CACHE / "bm3d" / f"{version('bm3d')}-{digest}.npy"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, _bm3d(noisy, level))
    return np.load(path)


def _masks(side: int, seed: int) -> dict[str, Array]:
    rng, (y, x) = np.random.default_rng(seed), np.indices((side, side))
    scratches, holes = np.zeros((2, side, side), bool)
    for angle, (row, column) in zip(
        rng.uniform(0, np.pi, 8), rng.integers(side, size=(8, 2)), strict=True
    ):
        scratches |= abs((y - row) * np.cos(angle) + (x - column) * np.sin(angle)) < 1.5
    for row, column in rng.integers(8, side - 20, (8, 2)):
        holes[row : row + 12, column : column + 12] = True
    return {
        "50% lost": rng.random(x.shape) < 0.5,
        "80% lost": rng.random(x.shape) < 0.8,
        "Scratches": scratches,
        "Holes": holes,
        "A border": (np.minimum(x, y) < 4) | (np.maximum(x, y) >= side - 4),
    }


def _fills(clean: Array, mask: Array) -> list[Side]:
    """Give the pilot, the result and the biharmonic fill. Our times include the fit."""
    damaged = clean.astype(np.float32)
    damaged[mask] = np.nan
    learning, model = once(partial(_learn, damaged))
    fill = partial(inpaint, model, damaged, stride=2, center="channels")
    axis = -1 if clean.ndim == 3 else None
    theirs = partial(
        inpaint_biharmonic, np.nan_to_num(damaged), mask, channel_axis=axis
    )
    timings = map(once, (partial(fill, n_passes=0), fill, theirs))
    return [
        Side(before + seconds, psnr(clean, result))
        for before, (seconds, result) in zip(
            (learning, learning, 0), timings, strict=True
        )
    ]


def _spread(gains: Array) -> str:
    return f"the pictures range from {gains.min():+.2f} to {gains.max():+.2f}"


def _noise_and_gaps(clean: Array) -> list[float]:
    noisy = _noisy(clean, 25 / 255).astype(np.float32)
    damaged = np.where(
        np.random.default_rng(1).random(clean.shape) < 0.3, np.nan, noisy
    )
    model = _learn(damaged)
    images = noisy, damaged, inpaint(model, damaged, stride=2)
    return [psnr(clean, denoise(model, x, noise=25 / 255, stride=2)) for x in images]


def _cost(job: str, side: int, n_copies: int) -> tuple[float, float, float]:
    """Give the seconds, the added megabytes, and those of the picture."""
    clean = np.tile(_picture("camera", side), (2, n_copies))
    noisy = _noisy(clean, 25 / 255).astype(np.float32)
    call = partial(denoise, _learn(noisy[:side, :side]), noise=25 / 255)
    if job != "Denoising":
        call = partial(inpaint, call.args[0], stride=2)
        noisy[:] = np.where(
            np.random.default_rng(1).random(clean.shape) < 0.5, np.nan, clean
        )
    call(noisy[:32, :32])
    before = reset_peak_memory()
    seconds = once(partial(call, noisy)).seconds
    return seconds, peak_memory() - before, noisy.nbytes / 1e6


def _cube(side: int) -> Row:
    """Restore 60 bands, in which four pictures are mixed."""
    shares = np.dstack(_judged("Grey", side)[:4])
    peaks = np.linspace(0, 1, 60) - np.array([[0.1], [0.4], [0.6], [0.9]])
    clean = shares @ np.exp(-20 * peaks**2) / 2
    noisy = _noisy(clean, 0.02).astype(np.float32)
    timed = once(partial(_fit_and_denoise, noisy, 0.02, size=4))
    detail = f"from {psnr(clean, noisy):.1f} to {psnr(clean, timed.result):.1f} dB"
    name = f"A cube of {side} x {side} x 60, patches of 4 x 4: fit and denoise"
    return Row(name, timed.seconds, " s", ("<=", 10), detail)


def _shared_noise(side: int) -> Report:
    """Judge the estimate on noise that was blurred."""
    coder, losses = SparseCoder(dct((8, 8)), n_jobs=N_THREADS), {}
    for name, clean in zip(GREY, _judged("Grey", side), strict=True):
        noise = ndimage.gaussian_filter(_noisy(0 * clean, 1), 0.7)
        for level in LEVELS:
            noisy = (clean + level / noise.std() * noise).astype(np.float32)
            true, auto = (
                psnr(clean, denoise(coder, noisy, noise=n)) for n in (level, "auto")
            )
            losses[f"{name} at {level}"] = true - auto
    yield _worst('noise="auto" behind the true level, blurred by 0.7 pixels', losses, 1)


def _psnrs(clean: Array, level: float | Array, size: int, told: list) -> list[float]:
    """Denoise one noisy picture, with each thing that `denoise` is told of its noise."""
    coder = SparseCoder(dct((size, size, *clean.shape[2:])), n_jobs=2)
    noisy = _noisy(clean, level).astype(np.float32)
    return [psnr(clean, denoise(coder, noisy, noise=noise)) for noise in told]


def _worst(name: str, losses: dict[str, float], limit: float) -> Row:
    case, mean = max(losses, key=losses.__getitem__), np.mean(list(losses.values()))
    detail = f"the worst of {len(losses)} is {case}; their mean is {mean:.2f} dB"
    return Row(name, losses[case], " dB", ("<=", limit), detail)


def _grain() -> Row:
    """Measure a picture whose own grain cannot be told from added noise."""
    lawn = data.camera()[384:, 256:] / 255
    true, auto = _psnrs(lawn, LEVELS[0], 8, [LEVELS[0], "auto"])
    detail = f"noise of {LEVELS[0]}; before it is added, the estimate is "
    detail += f"{estimate_noise(lawn):.3f}"
    label = 'noise="auto" behind the added level, a grainy lawn'
    return Row(label, true - auto, " dB", ("<=", 1), detail)


def _video(run: Run) -> Row:
    side, scene = run.size(128, 24), data.camera() / 255
    clean = np.stack([scene[100 : 100 + side, t : t + side] for t in range(180, 196)])
    noisy = _noisy(clean, 0.1).astype(np.float32)

    def restore(size: tuple[int, int, int]) -> float:
        options = {"max_patches": run.size(20_000, 500), "random_state": 0}
        model = ReplacementOMPDictionary(
            256, n_nonzero_coefs=4, random_state=0, n_jobs=2
        )
        model.fit(np.vstack(list(patch_batches(noisy, size, **options))))
        return psnr(clean, denoise(model, noisy, size, noise=0.1))

    frames, small, large = map(restore, [(1, 8, 8), (4, 4, 4), (4, 8, 8)])
    detail = f"{large:.2f} against {frames:.2f} dB; 4 x 4 x 4 patches give {small:.2f}"
    label = "Video: 4 x 8 x 8 patches over 8 x 8, frame by frame"
    return Row(label, large - frames, " dB", (">=", 1.5), detail)


def _volume_memory(length: int) -> tuple[float, float]:
    volume = np.random.default_rng(0).standard_normal((length,) * 3)
    coder, before = SparseCoder(dct((4, 4, 4))), reset_peak_memory()
    denoise(coder, volume, (4, 4, 4), noise=1.0)
    return volume.nbytes / 1e6, peak_memory() - before
