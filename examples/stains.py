"""Separate the two stains of a tissue section, with a script written for scikit-learn."""

import matplotlib.pyplot as plt
import numpy as np
from skimage.data import immunohistochemistry

from dictsel import DictionaryLearning  # The one line that differs.


def main(step=1):
    image = immunohistochemistry()[::step, ::step]
    # Stains add up in optical density, and neither they nor their amounts are negative.
    densities = -np.log(np.maximum(image.reshape(-1, 3), 1) / 255)
    model = DictionaryLearning(
        2,
        alpha=0.1,
        fit_algorithm="cd",
        transform_algorithm="lasso_cd",
        transform_alpha=0.01,
        positive_code=True,
        positive_dict=True,
        random_state=0,
    ).fit(densities[densities.sum(axis=1) > 0.45])
    amounts = model.transform(densities)
    left = np.sum((densities - amounts @ model.components_) ** 2) / np.sum(densities**2)
    print(f"Energy left: {left:.2%}")

    figure, axes = plt.subplots(1, 3, figsize=(11, 4), layout="constrained")
    axes[0].imshow(image)
    axes[0].set(title="Section", xticks=[], yticks=[])
    # Haematoxylin is blue, so it absorbs more red than the brown DAB does.
    order = np.argsort(-model.components_[:, 0])
    for ax, name, j in zip(axes[1:], ["Haematoxylin", "DAB"], order, strict=True):
        stain = model.components_[j]
        print(f"{name}: {stain.round(2)}")
        ax.imshow(np.exp(-np.outer(amounts[:, j], stain)).reshape(image.shape))
        ax.set(title=name, xticks=[], yticks=[])
    figure.savefig("stains.png")


if __name__ == "__main__":
    main()
