"""Let the tiles of a photograph share one budget of atoms, and map where it goes."""

import matplotlib.pyplot as plt
import numpy as np
from skimage.data import camera

from dictsel import ReplacementOMPDictionary, candidates
from dictsel.constraints import AverageSparsity
from dictsel.metrics import psnr


def main(step=1):
    photograph = camera()[::step, ::step] / 255
    side = len(photograph) // 8
    X = photograph.reshape(side, 8, side, 8).swapaxes(1, 2).reshape(-1, 64)
    pool = candidates.union(
        candidates.overcomplete_dct((8, 8)), candidates.wavelet((8, 8))
    )

    figure, axes = plt.subplots(1, 3, figsize=(13, 4.3), layout="constrained")
    constraints = {
        "Fixed budget": None,
        "Shared budget": AverageSparsity(max_nonzero=20),
    }
    for ax, (name, constraint) in zip(axes, constraints.items(), strict=False):
        model = ReplacementOMPDictionary(
            100, n_nonzero_coefs=3, candidates=pool, constraint=constraint
        )
        codes = model.fit_transform(X)
        rebuilt = model.inverse_transform(codes)
        sizes = np.count_nonzero(codes, axis=1)
        print(f"{name}: {psnr(X, rebuilt):.1f} dB with {sizes.mean():.2f} atoms a tile")

        picture = (
            rebuilt.reshape(side, side, 8, 8).swapaxes(1, 2).reshape(photograph.shape)
        )
        ax.imshow(picture, cmap="gray", vmin=0, vmax=1)
        ax.set_title(f"{name}: {psnr(X, rebuilt):.1f} dB")

    figure.colorbar(axes[2].imshow(sizes.reshape(side, side)), ticks=range(0, 21, 5))
    axes[2].set_title("Atoms in each tile, under the shared budget")
    for ax in axes:
        ax.set_axis_off()
    figure.savefig("average_sparsity.png")


if __name__ == "__main__":
    main()
