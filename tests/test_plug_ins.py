"""Constraints and losses as scikit-learn's tools and users' subclasses meet them."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn import clone
from sklearn.model_selection import GridSearchCV

from dictsel import ReplacementOMPDictionary, SparseCoder
from dictsel.constraints import (
    AverageSparsity,
    BlockSparsity,
    Constraint,
    MatroidSparsity,
    Replacement,
)
from dictsel.losses import Huber, Logistic, Loss, SquaredError
from dictsel.metrics import explained_energy

NAMES, NUMBERS = ["wave", "edge", "spot"] * 4, [2, 0, 1] * 4


@pytest.fixture
def atoms(seed):
    return np.random.default_rng(seed).standard_normal((12, 8))


@pytest.fixture
def X(seed):
    rng = np.random.default_rng([seed, 1])
    return rng.standard_normal((60, 8)) * rng.uniform(0.1, 3, (60, 1))


@pytest.fixture
def model(atoms):
    return partial(ReplacementOMPDictionary, 10, n_nonzero_coefs=4, candidates=atoms)


@pytest.mark.parametrize(
    "groups",
    [NAMES, np.array(NAMES), pd.Series(NAMES), pd.Categorical(NAMES, NAMES[:3])],
    ids=lambda groups: type(groups).__name__,
)
@pytest.mark.parametrize(
    ("caps", "by_number"),
    [
        (1, 1),
        ([1, 3, 2], [1, 3, 2]),
        ({"wave": 2, "spot": 3, "edge": 1, "absent": 5}, [1, 3, 2]),
        (pd.Series({"wave": 2, "spot": 3, "edge": 1}), [1, 3, 2]),
    ],
    ids=["one", "sorted", "mapping", "series"],
)
def test_strings_as_groups_act_as_integers(groups, caps, by_number, X, atoms, model):
    named, numbered = MatroidSparsity(groups, caps), MatroidSparsity(NUMBERS, by_number)
    for make in model, lambda **options: SparseCoder(atoms, **options):
        options = {"transform_n_nonzero_coefs": 4}
        codes = make(constraint=named, **options).fit_transform(X)
        assert_array_equal(codes, make(constraint=numbered, **options).fit_transform(X))
    assert np.count_nonzero(codes[:, 1::3], axis=1).max() == 1
    assert named.is_feasible([[0, 1]], 4) and not named.is_feasible([[1, 4]], 4)


def test_caps_by_label_for_integers():
    constraint = MatroidSparsity([0, 5, 5, 0], {5: 2, 0: 1})
    assert constraint.is_feasible([[1, 2]], 3)
    assert not constraint.is_feasible([[0, 3]], 3)


@pytest.mark.parametrize(
    ("groups", "caps", "words"),
    [
        (NAMES, {"wave": 1, "edge": 1}, r"no entry for the groups \['spot'\]"),
        (NAMES, [1, 1], "each of the 3 groups"),
        (NAMES, [1, 1, 1, 1], "each of the 3 groups"),
        (NAMES, {"wave": 1, "edge": 1, "spot": 1.5}, "must be an integer"),
        (NAMES, {"wave": 1, "edge": 1, "spot": 0}, "at least 1"),
        (["a", np.nan], 1, "groups must"),
        (["a", None], 1, "groups must"),
        ("ab", 1, "groups must"),
    ],
)
def test_bad_labels_and_caps_are_refused(groups, caps, words):
    with pytest.raises(ValueError, match=words):
        MatroidSparsity(groups, caps)


@pytest.mark.parametrize(
    ("name", "make", "parameter", "values"),
    [
        ("constraint", AverageSparsity, "max_nonzero", [4, 7]),
        ("constraint", lambda caps: MatroidSparsity(NAMES, caps), "caps", [1, 2]),
        ("loss", Huber, "threshold", [0.01, 10.0]),
    ],
)
def test_nested_parameters_in_a_grid_search(name, make, parameter, values, X, model):
    def scores(grid):
        search = GridSearchCV(start, grid, cv=2, scoring=explained_energy)
        return search.fit(X).cv_results_["mean_test_score"]

    start, key = model(**{name: make(values[0])}), f"{name}__{parameter}"
    nested = scores({key: values})
    assert_array_equal(nested, scores({name: list(map(make, values))}))
    assert nested[0] != nested[1]
    assert start.get_params()[key] == values[0]
    assert start.set_params(**{key: values[1]}).get_params()[key] == values[1]


def test_a_refused_parameter_changes_nothing():
    loss = Huber(2.0)
    with pytest.raises(ValueError, match="ridge must be"):
        ReplacementOMPDictionary(loss=loss).set_params(
            loss__threshold=1.0, loss__ridge=-1
        )
    with pytest.raises(ValueError, match="no parameter 'delta'.*threshold"):
        loss.set_params(delta=1)
    assert repr(loss) == "Huber(threshold=2.0, ridge=1e-06)"


@pytest.mark.parametrize(
    "kind", [BlockSparsity, AverageSparsity, SquaredError, Logistic]
)
def test_defaults_clone_pickle_and_print(kind):
    for other in clone(kind()), pickle.loads(pickle.dumps(kind())):
        assert repr(other.set_params(**other.get_params())) == f"{kind.__name__}()"


class Scaled(Loss):
    def __init__(self, loss, factor=1.0):
        self.loss, self.factor = loss, factor
        self.smoothness = factor * loss.smoothness

    def evaluate(self, y, z):
        return [self.factor * term for term in self.loss.evaluate(y, z)]


def test_a_subclass_derives_its_attributes_again():
    estimator = ReplacementOMPDictionary(loss=Scaled(Huber(1.0)))
    estimator.set_params(loss__factor=3.0, loss__loss__threshold=2.0)
    assert estimator.loss.smoothness == 3
    assert estimator.get_params()["loss__loss__threshold"] == 2


class Renamed(AverageSparsity):
    def __init__(self, limit):
        super().__init__(limit)


class Starred(AverageSparsity):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)


@pytest.mark.parametrize("kind", [Renamed, Starred])
def test_a_subclass_that_keeps_no_arguments_still_clones(kind, X, model):
    estimator = model(constraint=kind(5))
    estimator.constraint.note = "kept"
    twin = clone(estimator)
    assert twin.constraint is not estimator.constraint
    assert f"{kind.__name__}(max_nonzero=5, note='kept')" in repr(twin)
    expected = model(constraint=AverageSparsity(5)).fit_transform(X)
    assert_array_equal(twin.fit_transform(X), expected)
    with pytest.raises(ValueError, match="attribute of the same name"):
        twin.set_params(constraint__limit=3)


class FirstRowOnly:
    def best_replacement(self, offer):
        add, drop = super().best_replacement(offer)
        first = np.arange(len(add)) == 0
        return Replacement(add & first, np.where(first, drop, -1))


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [(AverageSparsity, ()), (BlockSparsity, ()), (MatroidSparsity, (NAMES, 1))],
)
def test_the_rule_of_a_mixin_runs(kind, arguments, X, model):
    class Mixed(FirstRowOnly, kind):
        pass

    class Grandchild(Mixed):
        pass

    for constraint in Mixed(*arguments), Grandchild(*arguments):
        fitted = model(constraint=constraint).fit(X)
        assert fitted.atom_usage_.max() == 1
        assert not fitted.transform(X)[1:].any()


@pytest.mark.parametrize("kind", [SquaredError, Huber, Logistic])
def test_the_evaluate_of_a_mixin_runs(kind, model, seed):
    class Root:
        ridge = 1e-6

        def evaluate(self, y, z):
            root = np.hypot(1, z - y)
            return (z - y) ** 2 / (root + 1), (z - y) / root, root**-3

    class Mixed(Root, kind):
        smoothness = 1.0

    class Plain(Root, Loss):
        pass

    mixed, rows = Mixed(), np.random.default_rng([seed, 2]).random((20, 8))
    mixed.ridge = Root.ridge
    expected = model(loss=Plain()).fit(rows).error_
    assert_array_equal(model(loss=mixed).fit(rows).error_, expected)


def test_overriding_only_is_feasible_warns():
    with pytest.warns(UserWarning, match="Override best_replacement") as caught:

        class Strict(AverageSparsity):
            def is_feasible(self, supports, n_nonzero_coefs, X=None):
                return False

    assert caught[0].filename == __file__


@pytest.mark.filterwarnings("error")
def test_is_feasible_is_optional(X, model):
    class Own(Constraint):
        best_replacement = BlockSparsity.best_replacement
        replacement_sparsity = BlockSparsity.replacement_sparsity

    class Checked(Own):
        is_feasible = BlockSparsity.is_feasible

    codes = model(constraint=Own()).fit_transform(X)
    assert Checked().is_feasible([row.nonzero()[0] for row in codes], 4)
    with pytest.raises(NotImplementedError, match="Own does not define is_feasible"):
        Own().is_feasible([[0]], 1)
