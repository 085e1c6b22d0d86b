"""Follow a stream of patches that changes from one photograph to another."""

import matplotlib.pyplot as plt
import numpy as np
from skimage import data

from dictsel import ReplacementOMPDictionary, candidates, image
from dictsel.metrics import explained_energy


def stream(n_batches, seed):
    for photograph in data.text(), data.brick():
        yield from image.patch_batches(
            photograph / 255,
            8,
            batch_size=256,
            max_patches=256 * n_batches,
            random_state=seed,
        )


def main(n_batches=60, seed=0):
    pool = candidates.union(
        candidates.overcomplete_dct((8, 8)), candidates.gabor((8, 8))
    )
    figure, ax = plt.subplots(layout="constrained")
    for forgetting in 1.0, 0.999:
        model = ReplacementOMPDictionary(
            24, n_nonzero_coefs=3, candidates=pool, forgetting=forgetting
        )
        errors = []
        for batch in stream(n_batches, seed):
            # Each batch is judged before the model learns from it.
            if hasattr(model, "components_"):
                errors.append(1 - explained_energy(model, batch))
            model.partial_fit(batch)
        print(
            f"forgetting={forgetting}: {np.mean(errors[-5:]):.1%} of energy left at the end"
        )
        ax.plot(range(1, len(errors) + 1), errors, label=f"forgetting={forgetting}")

    ax.set(
        xlabel="Batch of 256 patches",
        ylabel="Share of energy left",
        title="Handwriting, then bricks",
    )
    ax.legend()
    figure.savefig("streaming.png")


if __name__ == "__main__":
    main()
