"""Streams of batches, and whole images."""

from functools import partial
from itertools import cycle, islice
from typing import Any

import numpy as np
import skimage.data
from contenders import Call, error, fit, minibatch, model, standard
from harness import (
    Report,
    Row,
    Run,
    duration,
    in_fresh_process,
    once,
    peak_memory,
    reset_peak_memory,
)
from machine import N_THREADS
from panel import FIVE_SEEDS
from sklearn.decomposition import sparse_encode
from sklearn.feature_extraction.image import (
    extract_patches_2d,
    reconstruct_from_patches_2d,
)
from workload import N_SAMPLES, Array, patches, standard_candidates

from dictsel.image import denoise
from dictsel.metrics import psnr

BATCH_SIZE = 256


def streams(run: Run) -> Report:
    """Compare ``partial_fit`` with the offline fit and with scikit-learn's."""
    yield (
        "One pass in batches of 256. The peer is ``partial_fit`` of "
        "``MiniBatchDictionaryLearning(alpha=0.1)``, with the faster of one job and "
        "two. A long stream cycles through 102,400 patches in a fresh process, and its "
        "last tenth is compared with its second: the lower quartile of the time a batch, "
        "and the peak resident size. Flat means within 30% and 10 MB. With named candidates, "
        "Replacement OMP's figures are means over five seeds, each with its own patches; "
        "the others, and the peer's time, are for the first."
    )
    X, candidates, held_out = standard(run.size(N_SAMPLES, 1000))
    names = {
        "replacement_greedy": "Replacement Greedy",
        "sds_ma": "SDS_MA",
    }
    sklearn, automatic, *named = run.race(
        _one_pass(minibatch(X), X),
        _one_pass(model, X),
        *(_one_pass(partial(model, candidates=candidates, method=m), X) for m in names),
        turns=3,
    )
    seconds, offline_seconds, online, offline = np.mean(
        [_named(run, seed) for seed in run.seeds or FIVE_SEEDS[: run.size(5, 1)]],
        axis=0,
    )
    yield Row(
        "Replacement OMP, named candidates: error over offline",
        online / offline,
        "x",
        ("<=", 1.03),
        f"{len(X) / seconds:,.0f} rows a second, error {online:.4f}; "
        f"offline {len(X) / offline_seconds:,.0f}, error {offline:.4f}",
    )
    for (method, name), timed in zip(names.items(), named, strict=True):
        online = error(held_out, timed.result)
        offline = error(held_out, fit(X, candidates=candidates, method=method)())
        yield Row(
            f"{name}, named candidates: error over offline",
            online / offline,
            "x",
            ("<=", 1.03),
            f"{len(X) / timed.seconds:,.0f} rows a second, error {online:.4f}; "
            f"offline error {offline:.4f}",
        )
    ours, theirs = (error(held_out, timed.result) for timed in (automatic, sklearn))
    yield Row(
        "Automatic candidates against scikit-learn: error",
        ours / theirs,
        "x",
        ("<=", 1),
        f"dictsel {len(X) / automatic.seconds:,.0f} rows a second, error {ours:.4f}; "
        f"scikit-learn {len(X) / sklearn.seconds:,.0f}, error {theirs:.4f}",
    )
    for kind, taken, limit in (
        ("Named", seconds, 15),
        ("Automatic", automatic.seconds, 40),
    ):
        speed = sklearn.seconds / taken
        name = f"{kind} candidates against scikit-learn: speed"
        yield Row(name, speed, "x", (">=", limit))

    for kind, atoms, T in (
        ("automatic", "auto", 5_000_000),
        ("named", candidates, 100_000),
    ):
        name = f"{T:,} rows, {kind} candidates"
        early, late, growth, final = in_fresh_process(_long, run.size(T, 5000), atoms)
        detail = f"a batch {duration(early)}, then {duration(late)}; "
        detail += f"error {error(held_out, final):.4f}"
        yield Row(
            f"{name}: late over early time", late / early, "x", ("<=", 1.3), detail
        )
        yield Row(f"{name}: growth of memory", growth, " MB", ("<=", 10))


def _named(run: Run, seed: int) -> tuple[float, float, float, float]:
    """Give the times and then the errors of a stream and of a fit, among candidates."""
    n_rows = run.size(N_SAMPLES, 1000)
    X, held_out = (patches(n_rows, seed=2 * seed + i) for i in (0, 1))
    candidates = standard_candidates(X)
    online, offline = run.race(
        _one_pass(partial(model, candidates=candidates), X),
        fit(X, candidates=candidates),
        turns=1,
    )
    errors = (error(held_out, timed.result) for timed in (online, offline))
    return online.seconds, offline.seconds, *errors


def _one_pass(make: Call, X: Array) -> Call:
    def call() -> Array:
        learner = make()
        for start in range(0, len(X), BATCH_SIZE):
            learner.partial_fit(X[start : start + BATCH_SIZE])
        return learner.components_

    return call


def _long(n_samples: int, candidates: Array | str) -> tuple[float, float, float, Array]:
    """Give the early and late times of a batch, the megabytes gained, and the atoms."""
    batches = cycle(np.split(patches(400 * BATCH_SIZE), 400))
    learner, times, peaks = model(candidates=candidates), [], []
    reset_peak_memory()
    for _ in range(10):
        tenth = islice(batches, -(-n_samples // (10 * BATCH_SIZE)))
        seconds = [once(partial(learner.partial_fit, batch)).seconds for batch in tenth]
        times.append(float(np.quantile(seconds, 0.25)))
        peaks.append(peak_memory())
    return times[1], times[-1], peaks[-1] - peaks[1], learner.components_


def images(run: Run) -> Report:
    """Denoise every patch of a photograph, here and with scikit-learn."""
    yield (
        "The 512 x 512 camera photograph in [0, 1], with noise of deviation 0.05, is "
        "denoised by OMP codes of 4 atoms for every 8 x 8 patch. Both sides use the same "
        "256 atoms. scikit-learn extracts, codes and rebuilds a strip of 48 rows, with "
        "the faster of one job and two, and its time is scaled by the number of patches. "
        "The PSNRs are compared on that strip."
    )
    s, noise = 4, 0.05
    learner = model(s=s).fit(standard(run.size(N_SAMPLES, 1000))[0])
    clean = skimage.data.camera()[: run.size(512, 220)] / 255
    noisy = clean + np.random.default_rng(0).normal(0, noise, clean.shape)
    strip = slice(160, run.size(208, 170))
    theirs = partial(_sklearn_denoise, noisy[strip], learner.components_, s)
    ours, by_noise, *by_jobs = run.race(
        partial(denoise, learner, noisy),
        partial(denoise, learner, noisy, noise=noise),
        *(partial(theirs, n_jobs=n_jobs) for n_jobs in (1, N_THREADS)),
        turns=2,
        budget=8,
    )
    sklearn = min(by_jobs, key=lambda timed: timed.seconds)
    seconds = sklearn.seconds * (len(noisy) - 7) / (len(noisy[strip]) - 7)
    yield Row(
        "Denoising against scikit-learn: speed",
        seconds / ours.seconds,
        "x",
        (">=", 50),
        f"dictsel {duration(ours.seconds)}, from {psnr(clean, noisy):.2f} to "
        f"{psnr(clean, ours.result):.2f} dB; scikit-learn {duration(seconds)}",
    )
    here = psnr(clean[strip], denoise(learner, noisy[strip]))
    there = psnr(clean[strip], sklearn.result)
    detail = f"dictsel {here:.2f} dB; scikit-learn {there:.2f} dB"
    name = "Denoising against scikit-learn: difference in PSNR"
    yield Row(name, abs(here - there), " dB", ("<=", 0.01), detail)
    yield Row(
        "Denoising with the noise level given: PSNR",
        psnr(clean, by_noise.result),
        " dB",
        detail=duration(by_noise.seconds),
    )


def _sklearn_denoise(image: Array, atoms: Array, s: int, **options: Any) -> Array:
    X = extract_patches_2d(image, (8, 8)).reshape(-1, 64)
    means = X.mean(axis=1, keepdims=True)
    codes = sparse_encode(
        X - means, atoms, algorithm="omp", n_nonzero_coefs=s, **options
    )
    rebuilt = (codes @ atoms + means).reshape(-1, 8, 8)
    return reconstruct_from_patches_2d(rebuilt, image.shape)
