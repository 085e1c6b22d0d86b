"""Coding as the estimators, `SparseCoder` and `sparse_encode` offer it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import sklearn.decomposition
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from ._coding.joint import encode_by_replacement
from ._coding.prices import calibrate, joint_limits
from ._coding.pursuit import Coder, Coding, Encoding, NotFiniteError, encode
from ._core.team import Team
from ._problem import Problem, check_coder
from ._state import transaction
from ._utils.atoms import check_rows
from ._utils.rows import check_memory, float_type, slabs, take
from ._utils.threads import threads
from ._validation import Extent, check_blocks, check_parameters, check_samples
from .losses import Loss

PURSUITS = ("omp", "ormp")


def sparsity_level(shape: tuple[int, ...], *wishes: int | None) -> int:
    """Give the first wish that is set, or scikit-learn's default, for (k, d) atoms."""
    default = max(shape[1] // 10, 1)
    return int(min(*shape, next((s for s in wishes if s is not None), default)))


def check_room_for_codes(X: Any, n_columns: int, sparse_output: bool) -> None:
    """Refuse codes that cannot fit in memory, before any row is read."""
    if sparse_output:
        # With a single non-zero, and the row's bounds and loss.
        check_memory(24.0 * X.shape[0], "Code fewer rows at a time.")
    else:
        check_memory(
            float(X.shape[0]) * n_columns * float_type(X).itemsize,
            "Code fewer rows at a time, or set sparse_output=True.",
        )


def pursue(
    X: Any,
    dictionary: NDArray[np.floating],
    pursuit: Coding,
    n_jobs: int | None,
    *,
    blocks: Any = None,
    sparse_output: bool = True,
    joint: bool = False,
) -> Encoding:
    """Code X by OMP or ORMP. With `joint`, its rows spend a shared budget exactly."""
    blocks = check_blocks(blocks, X.shape[0], pursuit.problem)
    problem = pursuit.problem
    # The plain coder notices NaN and infinity by itself, which saves a pass over X.
    if problem.constraint is not None or not problem.least_squares:
        pursuit = _for_values(X, pursuit)
    with threads(n_jobs, _work(X, dictionary)) as team:
        if not (problem.by_sample or problem.priced):
            codes, losses = encode_by_replacement(dictionary, pursuit, X, team)
            return Encoding(codes if sparse_output else codes.toarray(), losses)
        coder = Coder(dictionary, pursuit, float_type(X), team, X.shape[0])
        limits = joint_limits(coder, X) if joint and problem.priced else None
        try:
            return encode(coder, X, blocks, sparse_output=sparse_output, limits=limits)
        except NotFiniteError as error:
            failure = error
    Extent.of(X).check(problem)
    raise failure


def find_prices(
    X: Any, dictionary: NDArray[np.floating], pursuit: Coding, team: Team
) -> NDArray[np.float64]:
    """Give the prices at which the rows of X average 1, 2, ... atoms."""
    pursuit = replace(_for_values(X, pursuit), max_error=None)
    return calibrate(Coder(dictionary, pursuit, float_type(X), team, X.shape[0]), X)


def _for_values(X: Any, pursuit: Coding) -> Coding:
    """Check the values of X, and drop the mask if nothing is missing."""
    extent = Extent.of(X)
    extent.check(pursuit.problem)
    return replace(pursuit, problem=replace(pursuit.problem, missing=extent.missing))


def _work(X: Any, dictionary: NDArray[np.floating]) -> float:
    return 3.0 * X.shape[0] * dictionary.size


def encode_with_sklearn(
    X: Any,
    dictionary: NDArray[np.floating],
    problem: Problem,
    sparse_output: bool,
    *,
    gram: Any = None,
    cov: Any = None,
    init: Any = None,
    **options: Any,
) -> Any:
    """Code X with one of scikit-learn's algorithms, a slab at a time."""
    (k, _), dtype, parts = dictionary.shape, float_type(X), []
    if options["algorithm"] != "threshold":
        check_memory(
            float(k) * k * dtype.itemsize,
            "That is the Gram matrix of the atoms. Use fewer atoms, or 'omp' or 'ormp'.",
        )
    Extent.of(X).check(problem, any_size=True)
    dictionary = dictionary.astype(dtype, copy=False)
    options.setdefault("n_nonzero_coefs", problem.n_nonzero)
    gram = None if gram is None else np.array(gram, dtype, order="C")
    out = np.empty((0 if sparse_output else X.shape[0], k), dtype)
    for slab in slabs(X, k):
        codes = sklearn.decomposition.sparse_encode(
            take(X, slab, dtype),
            dictionary,
            gram=gram,
            cov=None if cov is None else np.array(cov[:, slab], dtype),
            init=None if init is None else np.array(init[slab], dtype, order="C"),
            positive=problem.positive,
            **options,
        ).astype(dtype, copy=False)
        if sparse_output:
            parts.append(sparse.csr_matrix(codes))
        else:
            out[slab] = codes
    return sparse.vstack(parts, format="csr") if sparse_output else out


class CodingMixin(ClassNamePrefixFeaturesOutMixin, TransformerMixin):
    """What a transformer with a dictionary does, given its transform parameters."""

    allow_missing: bool
    constraint: Any
    n_jobs: int | None
    positive_code: bool
    sparse_output: bool
    split_sign: bool
    transform_algorithm: str
    transform_max_error: float | None
    transform_max_iter: int
    transform_n_nonzero_coefs: int | None
    _prices: NDArray[np.float64] | None

    def fit_transform(self, X: Any, y: Any = None, *, blocks: Any = None) -> Any:
        """Fit to the samples, and code them as `transform` does.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples.
        y : None
            Ignored.
        blocks : array-like of shape (n_samples,), default=None
            Each row's block, under :class:`~dictsel.constraints.BlockSparsity`.

        Returns
        -------
        {ndarray, sparse matrix} of shape (n_samples, n_components)
            The codes. There are twice as many columns under `split_sign`.
        """
        check_parameters(vars(self))
        samples = check_samples(X)
        self._check_room(samples, self._n_atoms(samples.shape[1]))
        del samples  # It may be a copy.
        # A subclass written for scikit-learn takes no blocks.
        metadata = {} if blocks is None else {"blocks": blocks}
        with transaction(self):
            return self.fit(X, y, **metadata).transform(X, **metadata)

    def _n_atoms(self, n_features: int) -> int:
        """Give the number of atoms that there will be after `fit`."""
        raise NotImplementedError

    def _check_room(self, X: Any, n_atoms: int) -> None:
        # Split codes are made from the signed ones, so both are held at once.
        n_columns = min(n_atoms, 2**48) * (3 if self.split_sign else 1)
        check_room_for_codes(X, n_columns, self.sparse_output)

    def _make_pursuit(
        self,
        shape: tuple[int, ...],
        loss: Loss,
        fallback: int | None = None,
        atom_ids: NDArray[np.intp] | None = None,
    ) -> Coding:
        """Read the transform parameters, for atoms of this shape."""
        problem = Problem(
            sparsity_level(shape, self.transform_n_nonzero_coefs, fallback),
            self.constraint,
            loss,
            self.allow_missing,
            self.positive_code,
        )
        algorithm, max_error = self.transform_algorithm, self.transform_max_error
        check_coder(algorithm, problem, max_error)
        if self.transform_n_nonzero_coefs is None:
            problem = unlimited_if_bounded(problem, shape, algorithm, max_error)
        return Coding(problem, algorithm == "ormp", max_error, atom_ids=atom_ids)

    def _calibrate(
        self, X: Any, dictionary: NDArray[np.floating], pursuit: Coding
    ) -> None:
        """Find the price of an atom, where the constraint needs one."""
        self._prices = None
        if pursuit.problem.priced:
            with threads(self.n_jobs, _work(X, dictionary)) as team:
                self._prices = find_prices(X, dictionary, pursuit, team)

    def _priced(self, pursuit: Coding) -> Coding:
        """Add the price that `fit` found, where the constraint needs one."""
        if not pursuit.problem.priced:
            return pursuit
        prices = getattr(self, "_prices", None)
        if prices is None:
            raise ValueError(
                "With AverageSparsity, transform needs the price that fit finds. Call "
                "fit with this constraint, or use sparse_encode for a joint budget."
            )
        return pursuit.priced_from(prices)

    def _code(
        self,
        X: Any,
        dictionary: NDArray[np.floating],
        pursuit: Coding,
        alpha: float | None,
        blocks: Any,
    ) -> Any:
        """Give what `transform` does, for checked samples."""
        k = len(dictionary)
        self._check_room(X, k)
        if self.transform_algorithm in PURSUITS:
            codes = pursue(
                X,
                dictionary,
                self._priced(pursuit),
                self.n_jobs,
                blocks=blocks,
                sparse_output=self.sparse_output,
            ).codes
        else:
            check_blocks(blocks, X.shape[0], pursuit.problem)
            codes = encode_with_sklearn(
                X,
                dictionary,
                pursuit.problem,
                self.sparse_output,
                algorithm=self.transform_algorithm,
                n_nonzero_coefs=(
                    self.transform_n_nonzero_coefs or pursuit.problem.n_nonzero
                ),
                alpha=alpha,
                max_iter=self.transform_max_iter,
                n_jobs=self.n_jobs,
            )
        if not self.split_sign:
            return codes
        if self.sparse_output:
            codes = sparse.hstack([codes.maximum(0), (-codes).maximum(0)], format="csr")
            codes.eliminate_zeros()
            return codes
        parts = np.empty((len(codes), 2 * k), codes.dtype)
        np.maximum(codes, 0, out=parts[:, :k])
        np.subtract(parts[:, :k], codes, out=parts[:, k:])
        return parts

    def _rebuild(self, codes: Any, dictionary: NDArray[np.floating]) -> NDArray[Any]:
        """Give the weighted sums of atoms that codes stand for."""
        codes = check_rows(codes, "X")
        k = len(dictionary)
        if codes.shape[1] != k * (1 + self.split_sign):
            raise ValueError(
                "X must hold codes as transform gives them: a column for each atom, or "
                f"two under split_sign. Expected {k * (1 + self.split_sign)}, "
                f"got {codes.shape[1]}."
            )
        if self.split_sign:
            codes = codes[:, :k] - codes[:, k:]
        check_memory(
            float(codes.shape[0]) * dictionary.shape[1] * codes.dtype.itemsize,
            "Rebuild fewer rows at a time.",
        )
        return codes @ dictionary.astype(codes.dtype, copy=False)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = isinstance(
            self.allow_missing, bool | np.bool_
        ) and bool(self.allow_missing)
        return tags


def unlimited_if_bounded(
    problem: Problem, shape: tuple[int, ...], algorithm: str, max_error: float | None
) -> Problem:
    """Lift a sparsity level that nobody asked for, if an error bound ends the pursuit."""
    if max_error is None or algorithm not in PURSUITS or problem.priced:
        return problem
    return replace(problem, n_nonzero=min(shape))
