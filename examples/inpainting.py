"""Fill in a colour photograph that has lost most of its pixels."""

import matplotlib.pyplot as plt
import numpy as np
from skimage.data import chelsea

from dictsel import ReplacementOMPDictionary, candidates, image
from dictsel.metrics import psnr


def main(step=1, n_patches=5000):
    clean = chelsea()[::step, ::step] / 255
    damaged = clean.copy()
    damaged[np.random.default_rng(0).random(clean.shape[:2]) < 0.6] = np.nan

    # The model sees only the damaged photograph, in which NaN marks what is missing.
    X = np.vstack(
        list(image.patch_batches(damaged, 8, max_patches=n_patches, random_state=0))
    )
    model = ReplacementOMPDictionary(
        96,
        n_nonzero_coefs=10,
        candidates=candidates.overcomplete_dct((8, 8, 3)),
        allow_missing=True,
        n_jobs=-1,
    ).fit(X)
    restored = image.inpaint(model, damaged, stride=2).clip(0, 1)

    flat = np.where(np.isnan(damaged), np.nanmean(damaged, axis=(0, 1)), damaged)
    print(f"Filled with the mean colour: {psnr(clean, flat):.1f} dB")
    print(f"Inpainted: {psnr(clean, restored):.1f} dB")

    figure, axes = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
    axes[0].imshow(np.nan_to_num(damaged))
    axes[1].imshow(restored)
    for ax, title in zip(axes, ["60% of pixels lost", "Inpainted"], strict=True):
        ax.set_title(title)
        ax.set_axis_off()
    figure.savefig("inpainting.png")


if __name__ == "__main__":
    main()
