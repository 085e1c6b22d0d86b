"""Masked arrays and tensors, at every entry point."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from dictsel import ReplacementOMPDictionary, SparseCoder, sparse_encode
from dictsel.candidates import exemplars, union
from dictsel.metrics import explained_energy, psnr, unused_atoms

RNG = np.random.default_rng(0)
ATOMS, X = RNG.standard_normal((12, 8)), 9 * RNG.standard_normal((60, 8))
MASK = RNG.random(X.shape) < 0.2


def model(**options):
    return ReplacementOMPDictionary(6, max_iter=2, random_state=0, **options)


TAKE_ROWS = {
    "fit": lambda X, **o: model(**o).fit(X).components_,
    "partial_fit": lambda X, **o: model(**o).partial_fit(X).components_,
    "fit_transform": lambda X, **o: model(**o).fit_transform(X),
    "transform": lambda X, **o: model(**o).fit(ATOMS).transform(X),
    "score": lambda X, **o: model(**o).fit(ATOMS).score(X),
    "coder": lambda X, **o: SparseCoder(ATOMS, **o).transform(X),
    "sparse_encode": lambda X, **o: sparse_encode(X, ATOMS, algorithm="omp", **o),
    "metric": lambda X, **o: explained_energy(SparseCoder(ATOMS, **o), X),
}
TAKE_WHOLE = [
    ("candidates", lambda atoms: model(candidates=atoms).fit(X)),
    ("dict_init", lambda atoms: model(dict_init=atoms).fit(X)),
    ("dictionary", lambda atoms: SparseCoder(atoms).transform(X)),
    ("dictionary", lambda atoms: sparse_encode(X, atoms)),
    ("X", lambda codes: SparseCoder(ATOMS[:8]).inverse_transform(codes)),
    ("X", exemplars),
    ("atom_sets", union),
    ("codes", unused_atoms),
    ("image", lambda image: psnr(X, image, data_range=1)),
]


@pytest.mark.parametrize("call", TAKE_ROWS.values(), ids=TAKE_ROWS)
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int16])
def test_masked_is_missing(call, dtype, seed):
    rng = np.random.default_rng([seed, 1])
    rows, mask = 9 * rng.standard_normal(X.shape), rng.random(X.shape) < 0.2
    masked = np.ma.array(np.where(mask, -9999, rows).astype(dtype), mask=mask)
    holed = masked.data.astype(np.float32 if dtype is np.float32 else float)
    holed[mask] = np.nan
    expected = call(holed, allow_missing=True)
    assert_array_equal(call(masked, allow_missing=True), expected, strict=True)
    assert_array_equal(call(list(masked), allow_missing=True), expected)
    assert (masked.data[mask] == -9999).all()


@pytest.mark.parametrize("call", TAKE_ROWS.values(), ids=TAKE_ROWS)
def test_masked_rows_are_refused_without_allow_missing(call):
    with pytest.raises(ValueError, match="allow_missing.*masked array"):
        call(np.ma.array(X, mask=MASK))
    assert_array_equal(call(np.ma.array(X, mask=False)), call(X))


@pytest.mark.parametrize("algorithm", ["lasso_cd", "lasso_lars", "lars", "threshold"])
def test_algorithms_that_take_no_mask_refuse_one(algorithm):
    with pytest.raises(ValueError, match="NaN"):
        sparse_encode(np.ma.array(X, mask=MASK), ATOMS, algorithm=algorithm)


@pytest.mark.parametrize(("name", "call"), TAKE_WHOLE)
def test_masked_entries_are_refused_where_none_may_be_missing(name, call):
    with pytest.raises(ValueError, match=f"{name}.* is a masked array"):
        call(np.ma.array(X, mask=MASK))


class Tensor:
    """Stands in for a PyTorch tensor."""

    def __init__(self, values, dtype):
        self.values, self.dtype, self.shape = values, f"torch.{dtype}", values.shape

    def __len__(self):
        return len(self.values)

    def __array__(self, dtype=None, copy=None):
        if self.dtype == "torch.bfloat16":
            raise TypeError("Got unsupported ScalarType BFloat16")
        return np.asarray(self.values, dtype)


@pytest.mark.parametrize(
    "call", [*TAKE_ROWS.values(), *(call for _, call in TAKE_WHOLE)]
)
def test_bfloat16_is_named_with_its_conversion(call):
    with pytest.raises(
        TypeError, match=r"torch.bfloat16, which NumPy lacks.*\.float\(\)"
    ):
        call(Tensor(X, "bfloat16"))


@pytest.mark.parametrize("call", [*TAKE_ROWS.values(), exemplars])
def test_three_axes_get_both_ways_to_flatten(call):
    words = (
        r"\(5, 12, 8\).*len\(X\), -1.*batch, position.*X.reshape\(-1, X.shape\[-1\]\)"
    )
    for rows in X.reshape(5, 12, 8), Tensor(X.reshape(5, 12, 8), "float64"):
        with pytest.raises(ValueError, match=words):
            call(rows)
