"""Find the few handwritten digits from which all the others are best mixed."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

from dictsel import ReplacementGreedyDictionary, SparseCoder, candidates, plot
from dictsel.metrics import explained_energy


def main(n_train=1200):
    X, labels = load_digits(return_X_y=True)
    train, test = X[:n_train], X[-500:]

    model = ReplacementGreedyDictionary(30, n_nonzero_coefs=3, candidates="data").fit(
        train
    )
    at_random = SparseCoder(
        candidates.exemplars(train, 30, random_state=0), transform_n_nonzero_coefs=3
    )
    print(f"Selected exemplars: {1 - explained_energy(model, test):.1%} of energy left")
    print(
        f"Random exemplars: {1 - explained_energy(at_random, test):.1%} of energy left"
    )

    # Each atom is a training row, so it keeps its label.
    chosen = labels[model.selected_indices_]
    print(f"Digits covered: {len(np.unique(chosen))}, in the order", *chosen)

    figure, axes = plt.subplots(1, 2, figsize=(10, 4.3), layout="constrained")
    plot.atoms(model, ax=axes[0])
    axes[0].set_title("Exemplars, in the order chosen")
    plot.error_curve(model, ax=axes[1])
    figure.savefig("exemplars.png")


if __name__ == "__main__":
    main()
