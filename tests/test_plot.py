import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from dictsel import plot

pyplot = pytest.importorskip("matplotlib.pyplot")

MODEL = SimpleNamespace(
    components_=np.eye(3, 4), error_=[9, 5, 4, 3, 2.5], atom_usage_=[7, 0, 2]
)
GRID = {"n_components": [16, 4, 8], "n_nonzero_coefs": [2, 1]}
SCORES = [[41, 81, 161], [42, 82, 162]]


class Scored(BaseEstimator):
    """An estimator whose score spells out its parameters."""

    def __init__(self, n_components=1, n_nonzero_coefs=0, bonus=0):
        self.n_components = n_components
        self.n_nonzero_coefs = n_nonzero_coefs
        self.bonus = bonus

    def fit(self, X, y=None):
        self.fitted_ = True
        return self

    def score(self, X, y=None):
        return 10 * (self.n_components or 0) + self.n_nonzero_coefs + self.bonus


def search(grid, estimator=None, **options):
    X = np.random.default_rng(0).random((8, 3))
    return GridSearchCV(estimator or Scored(), grid, cv=2, **options).fit(X)


@pytest.fixture(autouse=True)
def headless():
    pyplot.switch_backend("agg")
    pyplot.close("all")
    yield
    pyplot.close("all")


@pytest.mark.parametrize(
    "draw",
    [
        lambda **options: plot.atoms(MODEL, **options),
        lambda **options: plot.atoms(MODEL, 4, **options),
        lambda **options: plot.error_curve(MODEL, **options),
        lambda **options: plot.atom_usage(MODEL, **options),
        lambda **options: plot.grid_search(search(GRID), **options),
    ],
)
def test_draws_on_the_given_axes_or_a_new_figure(draw):
    figure, (ax, _) = pyplot.subplots(2)
    assert draw(ax=ax) in ax.get_children()
    assert len(pyplot.get_fignums()) == 1
    figure.canvas.draw()
    assert draw().figure is not figure


def test_grey_patches_are_scaled_and_placed_row_by_row():
    rows = np.array([[4, -2], [0, 0], [-1e-9, 1e-9]])
    mosaic = plot.atoms(rows, (1, 2), n_columns=2).get_array().filled(9)[1:-1, 1:-1]
    assert_allclose(mosaic, [[1, -0.5, 9, 0, 0], [9] * 5, [-1, 1, 9, 9, 9]])
    assert rows[0, 0] == 4


def test_colour_patches_have_channels_last():
    mosaic = plot.atoms([[2, 0, 0, 0, 0, -2]], (2, 1, 3)).get_array()[1:-1, 1:-1]
    assert_allclose(mosaic, [[[1, 0.5, 0.5]], [[0.5, 0.5, 0]]])


def test_signals_are_lines_that_do_not_cross(seed):
    rows = np.random.default_rng(seed).standard_normal((2, 7))
    upper, lower = plot.atoms(rows, n_columns=1).get_segments()
    assert np.corrcoef(lower[:, 1], rows[1])[0, 1] == pytest.approx(1)
    assert upper[:, 1].min() > lower[:, 1].max()


def test_passes_of_exchange_stay_at_the_last_atom():
    line = plot.error_curve(MODEL)
    assert_array_equal(line.get_data(), [[1, 2, 3, 3, 3], MODEL.error_])
    assert line.get_markevery() == [3, 4]


def test_usage_bars_are_centred_on_the_atoms():
    values, edges, _ = plot.atom_usage(MODEL).get_data()
    assert_array_equal(values, MODEL.atom_usage_)
    assert_array_equal(edges, [-0.5, 0.5, 1.5, 2.5])


def test_heat_map_is_sorted_and_outlines_the_best():
    image = plot.grid_search(search(GRID))
    assert_array_equal(image.get_array(), SCORES)
    assert [t.get_text() for t in image.axes.get_xticklabels()] == ["4", "8", "16"]
    assert image.axes.patches[0].get_xy() == (1.5, 0.5)


def test_heat_map_of_a_pipeline_takes_the_best_over_other_parameters():
    grid = {f"model__{name}": values for name, values in GRID.items()}
    grid |= {"model__bonus": [0, 1000, 5], "pca__n_components": [1, 2]}
    pipeline = Pipeline([("pca", PCA()), ("model", Scored())])
    image = plot.grid_search(search(grid, pipeline))
    assert_array_equal(image.get_array(), np.add(SCORES, 1000))


def test_heat_map_with_holes_none_and_one_parameter():
    grids = [
        {"n_components": [None], "n_nonzero_coefs": [1]},
        {"n_components": [4], "n_nonzero_coefs": [2]},
    ]
    table = plot.grid_search(search(grids)).get_array()
    assert_array_equal(table.filled(-1), [[-1, 1], [42, -1]])
    table = plot.grid_search(search({"n_components": [2, 1]})).get_array()
    assert_array_equal(table, [[10, 20]])


def test_heat_map_with_several_metrics():
    scoring = {"up": Scored.score, "down": lambda model, X: -model.score(X)}
    found = search(GRID, scoring=scoring, refit="down")
    assert_array_equal(-plot.grid_search(found).get_array(), SCORES)
    assert_array_equal(plot.grid_search(found, metric="up").get_array(), SCORES)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: plot.atoms(PCA()), NotFittedError, "components_.*fit"),
        (lambda: plot.atoms(MODEL, (3, 3)), ValueError, "shape.*9 entries.*4"),
        (lambda: plot.atoms(MODEL, (1, 1, 4)), ValueError, "4 channels"),
        (lambda: plot.atoms(MODEL, n_columns=0), ValueError, "n_columns"),
        (lambda: plot.atoms(np.ones((2, 2, 2))), ValueError, "reshape"),
        (lambda: plot.error_curve([1, 2]), TypeError, "model.*error_"),
        (lambda: plot.atom_usage(MODEL, ax=[]), TypeError, "ax must"),
        (lambda: plot.grid_search(GridSearchCV(PCA(), {})), NotFittedError, "search"),
        (lambda: plot.grid_search(search({"bonus": [1]})), ValueError, "bonus"),
        (lambda: plot.grid_search(search(GRID), metric="r2"), ValueError, "metric"),
    ],
)
def test_bad_input_is_refused_before_a_figure_opens(call, error, message):
    with pytest.raises(error, match=message):
        call()
    assert not pyplot.get_fignums()


def test_matplotlib_is_needed_only_to_draw(tmp_path):
    script = (
        "import sys; sys.modules['matplotlib'] = None\n"
        "from dictsel import plot; plot.atoms([[1]])"
    )
    result = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, cwd=tmp_path
    )
    assert b"ImportError: dictsel.plot needs matplotlib" in result.stderr


def test_signals_are_drawn_over_an_x_axis_with_their_labels():
    signals, x = np.arange(8.0).reshape(2, 4), [400, 500, 700, 900]
    lines = plot.atoms(signals, labels=["soil", "grass"], x=x)
    np.testing.assert_array_equal(
        lines.get_segments()[1], np.column_stack([x, signals[1]])
    )
    assert [t.get_text() for t in lines.axes.get_legend().get_texts()] == [
        "soil",
        "grass",
    ]
    grid = plot.atoms(signals, labels=["soil", "grass"])
    assert [text.get_text() for text in grid.axes.texts] == ["soil", "grass"]
    for options in ({"labels": ["one"]}, {"x": [1, 2]}, {"x": x, "shape": (2, 2)}):
        with pytest.raises(ValueError, match=f"{[*options][0]} must"):
            plot.atoms(signals, **options)


@pytest.mark.parametrize("options", [{}, {"x": range(4)}], ids=str)
def test_labels_stay_text(options):
    labels = ["a $^$ b", "_c"]
    figure = plot.atoms(np.eye(2, 4), labels=labels, **options).figure
    figure.canvas.draw()
    shown = {
        text.get_text() for text in figure.findobj(lambda x: hasattr(x, "get_text"))
    }
    assert shown >= set(labels)
