"""Move over from scikit-learn's dictionary learning: only the class changes."""

from time import perf_counter

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import DictionaryLearning

from dictsel import ReplacementOMPDictionary, plot


def main(n_train=1000, max_iter=20):
    X = load_digits().data / 16
    train, test = X[:n_train], X[-500:]

    figure, axes = plt.subplots(1, 2, figsize=(9, 4.8), layout="constrained")
    for ax, Learner in zip(
        axes, [DictionaryLearning, ReplacementOMPDictionary], strict=True
    ):
        model = Learner(
            36,
            alpha=0.5,
            max_iter=max_iter,
            transform_n_nonzero_coefs=4,
            random_state=0,
        )
        start = perf_counter()
        model.fit(train)
        seconds = perf_counter() - start

        rebuilt = model.transform(test) @ model.components_
        error = np.sum((test - rebuilt) ** 2) / np.sum(test**2)
        print(
            f"{Learner.__name__}: {error:.2%} of held-out energy left, fit in {seconds:.2f} s"
        )
        plot.atoms(model, ax=ax)
        ax.set_title(Learner.__name__)
    figure.savefig("from_scikit_learn.png")


if __name__ == "__main__":
    main()
