"""Find which materials of a spectral library make up a scene, and in what fractions.

The scene is made from measured spectra in the package earthlib.
"""

from importlib.metadata import distribution

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter
from scipy.special import softmax

from dictsel import ReplacementOMPDictionary, plot


def load_library(n_spectra: int) -> pd.DataFrame:
    """Give reflectances by material and wavelength, with as many of each kind as can be."""
    folder = distribution("earthlib").locate_file("earthlib/data")
    about = pd.read_csv(folder / "spectra.csv")
    header = (folder / "spectra.sli.hdr").read_text()
    bands = header.split("wavelength = {")[1].split("}")[0].split(",")
    values = np.fromfile(folder / "spectra.sli", "<f4").reshape(len(about), -1)
    names = about["LEVEL_3"] + " (" + about["NAME"] + ")"
    library = pd.DataFrame(values, index=names, columns=np.array(bands, float))
    measured = about[about["LEVEL_4"] == "measured"].drop_duplicates("NAME")
    turns = measured.groupby("LEVEL_3").cumcount().sort_values(kind="stable")
    return library.iloc[turns.index[:n_spectra]].drop_duplicates()


def main(side: int = 64, n_spectra: int = 900) -> None:
    rng = np.random.default_rng(0)
    library = load_library(n_spectra)
    truth = library.iloc[rng.choice(30, 5, replace=False)]
    fields = gaussian_filter(
        rng.standard_normal((side, side, 5)), (side / 10, side / 10, 0)
    )
    fields[fields < np.sort(fields)[..., [-3]]] = -np.inf  # At most three in a pixel.
    fractions = softmax(side * fields, axis=2).reshape(-1, 5)
    scene = fractions @ truth.to_numpy() + rng.normal(
        0, 0.002, (side**2, truth.shape[1])
    )

    model = ReplacementOMPDictionary(
        12,  # At most: min_gain decides.
        n_nonzero_coefs=3,
        candidates=library,
        sum_to_one=True,
        exchange=True,
        min_gain=1e-5,
        transform_algorithm="ormp_swap",
        n_jobs=-1,
    )
    found = pd.DataFrame(model.fit_transform(scene), columns=model.selected_labels_)
    for name in found:
        print(f"Found {name}: {100 * found[name].mean():.1f}% of the scene")
    print(
        f"Right materials: {truth.index.isin(found.columns).sum()} of {found.shape[1]}"
    )
    gaps = found.reindex(columns=truth.index, fill_value=0) - fractions
    print(f"Mean error of a fraction: {np.abs(gaps.to_numpy()).mean():.4f}")

    names = list(found)
    _, axes = plt.subplot_mosaic(
        [["spectra"] * len(names), names], figsize=(12, 7), layout="constrained"
    )
    plot.atoms(model, x=library.columns, ax=axes["spectra"])
    axes["spectra"].set(xlabel="Wavelength (µm)", ylabel="Reflectance")
    for name in names:
        axes[name].imshow(found[name].to_numpy().reshape(side, side), vmin=0, vmax=1)
        axes[name].set_title(name, fontsize="small")
        axes[name].set_axis_off()
    plt.savefig("unmixing.png")


if __name__ == "__main__":
    main()
