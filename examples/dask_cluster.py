"""Select a dictionary from patches that stay on the workers of a Dask cluster."""

import dask
import dask.array as da
import numpy as np
from dask.distributed import Client, LocalCluster
from skimage import data
from sklearn import clone

import dictsel
from dictsel import ReplacementOMPDictionary, candidates, image, plot


def load(name, n_patches):
    photograph = getattr(data, name)() / 255
    return np.vstack(
        list(image.patch_batches(photograph, 8, max_patches=n_patches, random_state=0))
    )


def main(n_patches=50_000):
    parts = [
        da.from_delayed(dask.delayed(load)(name, n_patches), (n_patches, 64), float)
        for name in ("camera", "brick", "coins", "moon")
    ]
    pool = candidates.union(
        candidates.overcomplete_dct((8, 8)), candidates.wavelet((8, 8))
    )
    model = ReplacementOMPDictionary(36, n_nonzero_coefs=4, candidates=pool)

    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
        ) as cluster,
        Client(cluster) as client,
    ):
        X = da.concatenate(parts).persist()
        dictsel.dask.fit(model, X, client=client)
        codes = dictsel.dask.transform(model, X)  # Lazy, like any Dask array.
        error = ((X - codes @ model.components_) ** 2).sum() / (X**2).sum()
        print(f"Energy left: {error.compute():.1%}, over {len(X):,} patches")
        local = clone(model).fit(X.compute())

    same = np.sum(model.selected_indices_ == local.selected_indices_)
    print(f"Atoms equal to a local fit's: {same} of {model.n_components_}")
    plot.atoms(model).figure.savefig("dask_cluster.png")


if __name__ == "__main__":
    main()
