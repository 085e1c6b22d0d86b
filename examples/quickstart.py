"""Select a dictionary from cosines and wavelets, and denoise a photograph with it."""

from time import perf_counter

import matplotlib.pyplot as plt
import numpy as np
from skimage.data import camera

from dictsel import ReplacementOMPDictionary, candidates, image, plot
from dictsel.metrics import psnr


def main(step=1, n_patches=20_000):
    clean = camera()[::step, ::step] / 255
    noisy = clean + np.random.default_rng(0).normal(0, 0.1, clean.shape)

    # The dictionary is chosen from the noisy photograph itself.
    X = np.vstack(
        list(image.patch_batches(noisy, 8, max_patches=n_patches, random_state=0))
    )
    wavelets = [candidates.wavelet((8, 8), name) for name in ("haar", "db4", "coif1")]
    pool = candidates.union(
        candidates.dct((8, 8)), candidates.overcomplete_dct((8, 8)), *wavelets
    )
    model = ReplacementOMPDictionary(144, n_nonzero_coefs=4, candidates=pool, n_jobs=-1)

    start = perf_counter()
    model.fit(X)
    print(f"Selected {model.n_components_} of {len(pool)} atoms for {len(X):,} patches")
    print(f"Selection took {perf_counter() - start:.2f} s")

    # The atoms give a first estimate, which passes over similar patches improve.
    start = perf_counter()
    denoised = image.denoise(model, noisy, noise=0.1)
    print(f"Denoising took {perf_counter() - start:.2f} s")
    print(f"PSNR before: {psnr(clean, noisy):.1f} dB")
    pilot = image.denoise(model, noisy, noise=0.1, n_passes=0)
    print(f"PSNR from the atoms alone: {psnr(clean, pilot):.1f} dB")
    print(f"PSNR after: {psnr(clean, denoised):.1f} dB")

    figure, axes = plt.subplots(1, 3, figsize=(12, 4.3), layout="constrained")
    plot.atoms(model, ax=axes[0])
    axes[0].set_title("Selected atoms")
    for ax, title, picture in zip(
        axes[1:], ["Noisy", "Denoised"], [noisy, denoised], strict=True
    ):
        ax.imshow(picture, cmap="gray", vmin=0, vmax=1)
        ax.set_title(f"{title}: {psnr(clean, picture):.1f} dB")
        ax.set_axis_off()
    figure.savefig("quickstart.png")
    print("Saved quickstart.png")


if __name__ == "__main__":
    main()
