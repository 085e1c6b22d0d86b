"""Draw selection.png, beside this file, for the README and the manual."""

from io import BytesIO
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image
from skimage.data import camera

from dictsel import ReplacementOMPDictionary, candidates, image, plot

X = np.vstack(
    list(image.patch_batches(camera() / 255, 8, max_patches=20_000, random_state=0))
)
pool = candidates.union(candidates.overcomplete_dct((8, 8)), candidates.wavelet((8, 8)))

figure, axes = plt.subplots(1, 3, figsize=(10, 3.6), layout="constrained")
plot.atoms(pool, ax=axes[0])
axes[0].set_title(f"{len(pool)} candidates")
for ax, refine in zip(axes[1:], [False, True], strict=True):
    model = ReplacementOMPDictionary(
        64, n_nonzero_coefs=5, candidates=pool, refine=refine, random_state=0
    )
    plot.atoms(model.fit(X), ax=ax)
    ax.set_title("With refine=True" if refine else "64 selected for a photograph")

# A palette keeps the file small.
figure.savefig(drawn := BytesIO())
Image.open(drawn).convert("RGB").quantize(64).save(
    Path(__file__).with_name("selection.png"), optimize=True
)
