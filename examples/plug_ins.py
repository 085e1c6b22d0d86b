"""Write a constraint and a loss, and use both to clean a heartbeat of spikes."""

import matplotlib.pyplot as plt
import numpy as np
import pywt

from dictsel import ReplacementOMPDictionary, candidates
from dictsel.constraints import Constraint, Replacement
from dictsel.losses import Loss


class FewWhenQuiet(Constraint):
    """A window whose middle 80% of values lie close together gets only two atoms."""

    def limits(self, X, s):
        low, high = np.percentile(X, [10, 90], axis=1)
        return np.where(high - low < 0.15, 2, s)

    def best_replacement(self, offer):
        sizes = (offer.supports >= 0).sum(axis=1)
        full = sizes >= self.limits(offer.X, offer.n_nonzero_coefs)
        add = offer.gains > np.where(full, offer.costs.min(axis=1), 0)
        return Replacement(add, np.where(add & full, offer.costs.argmin(axis=1), -1))

    def is_feasible(self, supports, n_nonzero_coefs, X=None):
        sizes = np.array([len(support) for support in supports])
        return bool((sizes <= self.limits(X, n_nonzero_coefs)).all())

    def replacement_sparsity(self, n_components):
        return n_components


class PseudoHuber(Loss):
    """Quadratic for errors well below `scale`, and linear for those well above."""

    def __init__(self, scale):
        self.scale = scale

    def evaluate(self, y, z):
        root = np.hypot(1, (z - y) / self.scale)
        return (z - y) ** 2 / (root + 1), (z - y) / root, root**-3


def main(length=1024):
    clean = pywt.data.ecg()[:length] / 100
    rng = np.random.default_rng(0)
    spiky = clean + rng.choice([0, -2, 2], length, p=[0.96, 0.02, 0.02])
    X = spiky.reshape(-1, 32)

    figure, axes = plt.subplots(2, figsize=(10, 5), sharex=True, layout="constrained")
    losses = {"Squared error": "squared_error", "Pseudo-Huber": PseudoHuber(0.1)}
    for ax, (name, loss) in zip(axes, losses.items(), strict=True):
        model = ReplacementOMPDictionary(
            12,
            n_nonzero_coefs=8,
            candidates=candidates.dct(32)[:16],
            constraint=FewWhenQuiet(),
            loss=loss,
        )
        codes = model.fit_transform(X)
        cleaned = model.inverse_transform(codes).ravel()
        sizes = np.count_nonzero(codes, axis=1)
        print(
            f"{name}: mean error {np.abs(cleaned - clean).mean():.3f}, "
            f"with {sizes.min()} to {sizes.max()} atoms a window"
        )
        ax.plot(spiky, color="0.8", label="With spikes")
        ax.plot(cleaned, label="Rebuilt")
        ax.set_title(name)
    figure.legend(handles=ax.lines, loc="outside lower center", ncols=2)
    figure.savefig("plug_ins.png")


if __name__ == "__main__":
    main()
