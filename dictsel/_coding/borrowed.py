"""The coding algorithms that run in scikit-learn."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sklearn.decomposition
from joblib import parallel_config
from numpy.typing import NDArray
from scipy import sparse

from .._problem import Problem
from .._samples import Samples
from .._utils.arrays import check_shape
from .._utils.memory import check_memory
from .._utils.rows import slabs, take
from .._utils.threads import n_threads
from .encoder import Algorithm, Coding, Encoder, Encoding
from .pursuit import OMP


@dataclass(frozen=True)
class Borrowed(Algorithm):
    """One of scikit-learn's algorithms, under the squared error and no constraint."""

    name: str
    takes_signs: bool = True
    takes_init: bool = False
    takes_alpha: bool = False
    needs_gram: bool = True

    @property
    def pursuit(self) -> Algorithm:
        """OMP."""
        return OMP

    def check(self, problem: Problem, max_error: float | None) -> None:
        """Refuse constraints, masks, a ridge and other losses."""
        signs = (
            ["non-negative codes"] if problem.positive and not self.takes_signs else []
        )
        self.refuse(
            problem.coupling.names + replace(problem, positive=False).extras() + signs
        )

    def encoder(
        self, atoms: NDArray[np.floating], coding: Coding, samples: Samples
    ) -> Any:
        """Make the encoder."""
        if np.ndim(coding.options.get("alpha", 1)):
            raise ValueError(
                f"An alpha for each atom does not go with {self.name!r}, nor with a gram "
                "or cov that the atoms do not give. Use one alpha, or 'lasso_lars'."
            )
        if self.needs_gram:
            check_memory(
                float(len(atoms)) ** 2 * samples.dtype.itemsize,
                "That is the Gram matrix of the atoms. Use fewer atoms, or 'omp' or 'ormp'.",
            )
        if not self.takes_init:
            coding = replace(coding, options={**coding.options, "init": None})
        return BorrowedEncoder(atoms, coding, samples)

    def encode(
        self,
        atoms: NDArray[np.floating],
        coding: Coding,
        samples: Samples,
        sparse_output: bool,
    ) -> Encoding:
        """Check the values of the samples, and code them on scikit-learn's threads."""
        encoder = self.encoder(atoms, coding, samples)
        samples.extent().check(coding.problem, any_size=True)
        return encoder.encode(samples, sparse_output)


class BorrowedEncoder(Encoder):
    """Calls :func:`sklearn.decomposition.sparse_encode` a slab at a time."""

    def encode(self, samples: Samples, sparse_output: bool = True) -> Encoding:
        """Code the rows. Their losses are not known."""
        options, dtype, parts = dict(self.coding.options), self.dtype, []
        X, n_rows, k = samples.X, samples.shape[0], len(self.dictionary)
        gram, cov = options.pop("gram", None), options.pop("cov", None)
        axes = "(n_samples, n_components)"
        init = check_shape(options.pop("init", None), "init", (n_rows, k), axes)
        atoms = self.dictionary.astype(dtype, copy=False)
        gram = None if gram is None else np.array(gram, dtype, order="C")
        out = np.empty((0 if sparse_output else n_rows, k), dtype)
        n_jobs = n_threads(samples.n_jobs)
        for slab in slabs(X, k):
            with parallel_config("threading"):
                codes = sklearn.decomposition.sparse_encode(
                    take(X, slab, dtype),
                    atoms,
                    algorithm=self.coding.algorithm.name,
                    gram=gram,
                    cov=None if cov is None else np.array(cov[:, slab], dtype),
                    init=None
                    if init is None
                    else np.array(init[slab], dtype, order="C"),
                    positive=self.problem.positive,
                    n_jobs=n_jobs,
                    **options,
                ).astype(dtype, copy=False)
            if sparse_output:
                parts.append(sparse.csr_matrix(codes))
            else:
                out[slab] = codes
        return Encoding(
            sparse.vstack(parts, format="csr") if sparse_output else out, None
        )
