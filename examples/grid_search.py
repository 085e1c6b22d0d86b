"""Choose the size of the dictionary and the sparsity level for noisy heartbeats."""

import matplotlib.pyplot as plt
import numpy as np
import pywt
from sklearn.model_selection import GridSearchCV

from dictsel import ReplacementOMPDictionary, candidates, plot


def main(step=1):
    ecg = pywt.data.ecg() / 100
    X = np.lib.stride_tricks.sliding_window_view(ecg, 64)[::step]
    X = X + np.random.default_rng(0).normal(0, 0.1, X.shape)
    pool = candidates.union(
        candidates.dct(64), candidates.wavelet(64, "db4"), candidates.gabor(64)
    )

    # No scorer is needed: `score` is a likelihood that charges for each atom.
    grid = {"n_components": [24, 48, 96, 192], "n_nonzero_coefs": [2, 4, 6, 8, 12]}
    search = GridSearchCV(ReplacementOMPDictionary(candidates=pool), grid, cv=3).fit(X)
    for name, value in search.best_params_.items():
        print(f"Best {name}: {value}")

    figure, axes = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
    plot.grid_search(search, ax=axes[0])
    plot.atoms(search.best_estimator_, 64, ax=axes[1])
    axes[1].set_title("Atoms of the best model")
    figure.savefig("grid_search.png")


if __name__ == "__main__":
    main()
