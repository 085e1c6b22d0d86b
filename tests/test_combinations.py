"""Walks the table in the documentation of what goes with what."""

import re
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from problems import FAMILIES, LOSSES, Case

from dictsel import ReplacementOMPDictionary, SparseCoder
from dictsel._fit.config import LOSSES as NAMED_LOSSES
from dictsel.constraints import (
    AverageSparsity,
    BlockSparsity,
    GroupSparsity,
    MatroidSparsity,
)

DOCS = Path(__file__).parents[1] / "docs"
METHODS = ["replacement_omp", "replacement_greedy", "sds_ma", "sds_omp"]
CODERS = [
    "omp",
    "ormp",
    "ormp_screened",
    "ormp_swap",
    "lasso_lars",
    "lasso_cd",
    "threshold",
    "lars",
]
ROWS = {
    "None": "plain",
    "MatroidSparsity(groups, caps)": "groups",
    "MatroidSparsity(oracle=...)": "oracle",
    "BlockSparsity()": "blocks",
    "AverageSparsity()": "average",
    "AverageSparsity(max_nonzero)": "capped",
    "Your own Constraint": "custom",
}


def read_table(number):
    if not DOCS.is_dir():
        pytest.skip("The documentation is not here.")
    text = (DOCS / "combinations.rst").read_text().replace("``", "")
    rows = text.split(".. list-table::")[number].split("\n   *")[1:]
    return [re.findall(r"^ +- (.+)$", row, re.MULTILINE) for row in rows]


@pytest.fixture(scope="module")
def table():
    header, *rows = read_table(1)
    return {
        (ROWS[row[0]], name): cell
        for row in rows
        for names, cell in zip(header[1:], row[1:], strict=True)
        for name in names.split(", ")
    }


def test_the_table_is_complete(table):
    assert set(table) == set(product(FAMILIES, METHODS + CODERS))
    assert set(NAMED_LOSSES.values()) < set(map(type, LOSSES.values()))


@pytest.mark.parametrize("name", METHODS + CODERS)
@pytest.mark.parametrize("family", FAMILIES)
def test_a_combination_works_or_is_refused_by_name(table, family, name, seed):
    for loss, missing, positive in product(LOSSES, [False, True], [False, True]):
        case = Case(
            family=family,
            loss=loss,
            missing=missing,
            positive=positive,
            T=4,
            n=5,
            k=3,
            s=2,
            seed=seed,
        )
        model = case.estimator(alpha=0.1)
        model.set_params(
            **{"method" if name in METHODS else "transform_algorithm": name}
        )
        signs = loss == "squared" and not missing
        works = {
            "all": True,
            "squared": loss == "squared",
            "signs": signs,
            "plain": signs and not positive,
            "no": False,
        }
        if works[table[family, name]]:
            codes = model.fit_transform(case.X, blocks=case.blocks)
            assert np.isfinite(codes).all() and codes.any()
            assert codes.min() >= 0 or not positive
            if name in METHODS + CODERS[:4]:
                supports = [model.selected_indices_[code != 0] for code in codes]
                assert case.is_feasible(supports)
            continue

        causes = {
            "Sparsity|custom constraint": family != "plain",
            f"{loss} loss": loss != "squared",
            "allow_missing": missing,
            "positive_code|non-negative": positive,
        }
        cause = "|".join(words for words, present in causes.items() if present)
        model.set_params(candidates=lambda X: pytest.fail("The work has started."))
        with pytest.raises(
            ValueError, match=f"(?i)'{name}' does not go with [^.]*({cause})"
        ):
            model.fit(case.X, blocks=case.blocks)


@pytest.mark.parametrize(
    ("family", "changes", "message"),
    [
        ("groups", {"candidates": "auto"}, "Name the candidates"),
        ("custom", {"refine": True}, "refine=True does not go with a custom"),
        ("custom", {"transform_max_error": 1.0}, "bound does not go with a custom"),
    ],
)
def test_the_further_rules(family, changes, message):
    with pytest.raises(ValueError, match=message):
        Case(family=family).fit(**changes)


@pytest.mark.parametrize("number", [1, 2, 3])
def test_groups_complex_data_and_a_ridge(number, seed):
    name, algorithms, constraints, options, fits = read_table(2)[number]
    X, atoms = np.split(np.random.default_rng(seed).random((12, 5)), 2)
    groups = np.arange(6) // 2
    X, given, word = {
        "GroupSparsity": (X, {"constraint": GroupSparsity(groups)}, name),
        "Complex X or atoms": (1j * X, {}, "complex data"),
        "ridge": (X, {"ridge": 0.5}, name),
    }[name]

    def attempt(model, works, cause=""):
        if works:
            assert model.fit_transform(X).any()
            return
        with pytest.raises(ValueError, match=f"(?i)(?=.*{word})(?=.*{cause})"):
            model.fit(X)

    for coder in CODERS:
        model = SparseCoder(
            atoms, transform_algorithm=coder, transform_alpha=0.1, **given
        )
        attempt(model, coder in algorithms.split(", "), coder)
    for option in "positive_code", "allow_missing", "sum_to_one":
        attempt(SparseCoder(atoms, **{option: True}, **given), options == "All", option)
    others = {
        "MatroidSparsity(groups, caps)": MatroidSparsity(groups, 1),
        "MatroidSparsity(oracle=...)": MatroidSparsity(oracle=lambda x, atoms: True),
        "BlockSparsity": BlockSparsity(),
        "AverageSparsity": AverageSparsity(),
        "GroupSparsity": GroupSparsity(groups),
        "custom": Case(family="custom").estimator().constraint,
    }
    for label, constraint in {}.items() if "constraint" in given else others.items():
        model = SparseCoder(atoms, constraint=constraint, **given)
        attempt(model, label in constraints, label.partition("(")[0])
    attempt(ReplacementOMPDictionary(3, **given), False)
    attempt(ReplacementOMPDictionary(3, alpha=0.1, **given), fits == "The L1 fit")
