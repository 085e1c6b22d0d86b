"""Pictures of atoms, of a fit and of a grid search.

These need matplotlib, which is imported only when a function is called. Each function
draws on ``ax``, or on a new figure, and returns the artist that it drew. The artist's
``axes`` and ``figure`` attributes lead to the rest.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import NotFittedError

from ._utils.arrays import check_rows, dense
from ._utils.checks import COUNT, check, split_shape

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.collections import LineCollection
    from matplotlib.image import AxesImage
    from matplotlib.lines import Line2D
    from matplotlib.patches import StepPatch

__all__ = ["atom_usage", "atoms", "error_curve", "grid_search"]

_GAP_COLOUR = (0.72, 0.8, 0.9)
_LABEL_BOX = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 1}
_MAX_LABELLED_SIDE = 10  # on a larger heat map, numbers would not fit in the cells


def atoms(
    model_or_array: Any,
    shape: int | Sequence[int] | None = None,
    *,
    ax: Axes | None = None,
    n_columns: int | None = None,
    labels: Sequence[Any] | None = None,
    x: ArrayLike | None = None,
) -> AxesImage | LineCollection:
    """Draw atoms in a grid, row by row.

    Each atom is scaled to its own largest magnitude. In a patch, zero is mid-grey.

    Parameters
    ----------
    model_or_array : fitted estimator or array-like of shape (n_atoms, n_features)
        The atoms, or a model that has them as ``components_``.
    shape : int or tuple of int, default=None
        A signal's length, ``(height, width)`` or ``(height, width, 3)``. None means
        a square grey patch if ``n_features`` is a square, and otherwise a signal.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. None makes a new figure.
    n_columns : int, default=None
        The number of atoms in a row. None makes the grid about square.
    labels : sequence of length n_atoms, default=None
        A name for each atom. None takes a model's ``selected_labels_``, if it has them.
    x : array-like of shape (n_features,), default=None
        Where each entry of a signal lies, such as its wavelength. The signals are then drawn
        as they are, on common axes, with the labels in a legend.

    Returns
    -------
    matplotlib.image.AxesImage or matplotlib.collections.LineCollection
        One image of all the patches, or one line for each signal.

    Examples
    --------
    >>> from dictsel import candidates, plot
    >>> image = plot.atoms(candidates.dct((8, 8)))
    >>> image.get_array().shape  # 8 patches and 9 borders each way
    (73, 73)
    """
    if hasattr(model_or_array, "fit") or hasattr(model_or_array, "components_"):
        model = model_or_array
        model_or_array = _fitted(model, "components_", "model_or_array")
        labels = getattr(model, "selected_labels_", None) if labels is None else labels
    rows = dense(check_rows(model_or_array, "model_or_array"))
    n_atoms, n_features = rows.shape
    names = [] if labels is None else [str(label) for label in labels]
    if labels is not None and len(names) != n_atoms:
        raise ValueError(
            f"labels must name each of the {n_atoms} atoms, got {len(names)}."
        )
    if x is not None:
        if np.shape(x) != (n_features,) or len(split_shape(shape or 1)[0]) > 1:
            raise ValueError(
                f"x must hold a place for each of the {n_features} entries of a signal, but "
                f"its shape is {np.shape(x)} and the atoms' is {shape or (n_features,)}."
            )
        return _draw_curves(_axes(ax), np.asarray(x, np.float64), rows, names)
    if shape is None:
        side = math.isqrt(n_features)
        shape = (side, side) if side**2 == n_features else n_features
    sizes, n_channels = split_shape(shape)
    if math.prod(sizes) * n_channels != n_features:
        raise ValueError(
            f"shape={shape} has {math.prod(sizes) * n_channels} entries, but each atom "
            f"has {n_features}. Pass the shape of one sample before it was flattened."
        )
    if n_channels not in (1, 3):
        raise ValueError(
            f"shape={shape} has {n_channels} channels, and only 1 or 3 can be drawn. "
            "Draw each channel by itself."
        )
    if n_columns is None:
        aspect = sizes[1] / sizes[0] if len(sizes) == 2 else 2
        n_columns = min(n_atoms, math.ceil(math.sqrt(n_atoms / aspect)))
    check(n_columns, "n_columns", COUNT)

    peaks = np.abs(rows).max(axis=1, keepdims=True)
    rows = rows / np.where(peaks > 0, peaks, 1)
    ax = _axes(ax)
    ax.set_axis_off()
    n_rows = -(-n_atoms // n_columns)
    for place, name in enumerate(names):
        row, column = divmod(place, n_columns)
        corner = (column + 0.05) / n_columns, 1 - (row + 0.05) / n_rows
        ax.text(
            *corner,
            name,
            va="top",
            size="x-small",
            transform=ax.transAxes,
            bbox=_LABEL_BOX,
            parse_math=False,
        )
    if len(sizes) == 1:
        return _draw_signals(ax, rows, n_columns)
    return _draw_patches(ax, rows.reshape(n_atoms, *sizes, n_channels), n_columns)


def error_curve(model: Any, *, ax: Axes | None = None) -> Line2D:
    """Draw how the training loss fell.

    For learnt atoms that is ``loss_curve_``, by check. For selected ones it is ``error_``,
    by the number of atoms, and the passes of exchange are dots that fall from its end.

    Parameters
    ----------
    model : fitted estimator
        A model with ``error_`` and ``components_``, and perhaps ``loss_curve_``.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. None makes a new figure.

    Returns
    -------
    matplotlib.lines.Line2D
        The curve, with a point for each entry.

    Examples
    --------
    >>> import numpy as np
    >>> from dictsel import ReplacementOMPDictionary, plot
    >>> X = np.random.default_rng(0).standard_normal((50, 8))
    >>> model = ReplacementOMPDictionary(4, candidates=np.eye(8)).fit(X)
    >>> plot.error_curve(model).axes.get_xlabel()
    'Number of atoms'
    """
    errors = np.asarray(_fitted(model, "error_", "model"))
    if len(curve := getattr(model, "loss_curve_", ())):
        ax = _axes(ax)
        (line,) = ax.plot(curve, marker="o", markersize=4)
        ax.set(xlabel="Check of learning", ylabel="Mean loss of a row")
        ax.locator_params(axis="x", integer=True, min_n_ticks=1)
        return line
    n_components = len(_fitted(model, "components_", "model"))
    counts = np.minimum(np.arange(1, len(errors) + 1), n_components)
    passes = list(range(n_components, len(errors)))

    ax = _axes(ax)
    # A lone point makes no line, so it needs a dot too.
    dots = [0] if len(errors) == 1 else passes
    (line,) = ax.plot(counts, errors, marker="o", markersize=4, markevery=dots)
    if passes:
        ax.annotate(
            "exchanged",
            (n_components, errors[-1]),
            xytext=(-6, -2),
            textcoords="offset points",
            ha="right",
            va="top",
            color=line.get_color(),
        )
    ax.set(xlabel="Number of atoms", ylabel="Training loss")
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    return line


def atom_usage(model: Any, *, ax: Axes | None = None) -> StepPatch:
    """Draw how many training samples use each atom.

    Parameters
    ----------
    model : fitted estimator
        A model with ``atom_usage_``.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. None makes a new figure.

    Returns
    -------
    matplotlib.patches.StepPatch
        The bars, one for each row of ``components_`` and in that order.

    Examples
    --------
    >>> import numpy as np
    >>> from dictsel import ReplacementOMPDictionary, plot
    >>> X = np.random.default_rng(0).standard_normal((50, 8))
    >>> model = ReplacementOMPDictionary(4, candidates=np.eye(8)).fit(X)
    >>> plot.atom_usage(model).get_data().values.shape
    (4,)
    """
    usage = np.asarray(_fitted(model, "atom_usage_", "model"))
    ax = _axes(ax)
    bars = ax.stairs(usage, np.arange(len(usage) + 1) - 0.5, fill=True)
    ax.set(xlabel="Atom, in the order chosen", ylabel="Training samples that use it")
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    return bars


def grid_search(
    search: Any, *, ax: Axes | None = None, metric: str | None = None
) -> AxesImage:
    """Draw a heat map of the scores over ``n_components`` and ``n_nonzero_coefs``.

    The two may belong to a step of a pipeline, and ``transform_n_nonzero_coefs`` may
    stand for the second. If further parameters were searched, a cell shows the best
    score over them. The best cell is outlined, and one with no finite score is blank.

    Parameters
    ----------
    search : fitted sklearn.model_selection.GridSearchCV
        A search over at least one of the two parameters.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. None makes a new figure.
    metric : str, default=None
        Which score to show, if the search had several. None takes the one that its
        ``refit`` names.

    Returns
    -------
    matplotlib.image.AxesImage
        The mean test scores, with a row for each ``n_nonzero_coefs`` and a column
        for each ``n_components``, both in rising order.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.model_selection import GridSearchCV
    >>> from dictsel import ReplacementOMPDictionary, plot
    >>> X = np.random.default_rng(0).standard_normal((50, 8))
    >>> model = ReplacementOMPDictionary(candidates=np.eye(8))
    >>> grid = {"n_components": [2, 4, 6], "n_nonzero_coefs": [1, 2]}
    >>> plot.grid_search(GridSearchCV(model, grid, cv=2).fit(X)).get_array().shape
    (2, 3)
    """
    results = _fitted(search, "cv_results_", "search")
    metric = _choose_metric(search, metric)
    settings = results["params"]
    searched = {name for setting in settings for name in setting}
    x_name, y_name = _choose_parameters(searched)
    x_labels, columns = _levels(settings, x_name)
    y_labels, rows = _levels(settings, y_name)

    scores = np.asarray(results[f"mean_test_{metric}"], dtype=np.float64)
    table = np.full((len(y_labels), len(x_labels)), np.nan)
    np.fmax.at(table, (rows, columns), np.where(np.isfinite(scores), scores, np.nan))
    if np.isnan(table).all():
        raise ValueError(
            "search has no finite score to draw. Fit it with error_score='raise' to "
            "see why."
        )

    ax = _axes(ax)
    image = ax.imshow(table, origin="lower", aspect="auto", interpolation="nearest")
    ax.set_xticks(range(len(x_labels)), x_labels, parse_math=False)
    ax.set_yticks(range(len(y_labels)), y_labels, parse_math=False)
    ax.set_xlabel(x_name, parse_math=False)
    ax.set_ylabel(y_name, parse_math=False)
    ax.grid(False)
    label = f"Mean test {metric}"
    if searched - {x_name, y_name}:
        label += ", best over other parameters"
    ax.figure.colorbar(image, ax=ax).set_label(label, parse_math=False)
    _mark_cells(ax, image, table)
    return image


def _axes(ax: Axes | None) -> Axes:
    """Check the user's axes, or make new ones."""
    try:
        from matplotlib.axes import Axes
    except ImportError as error:
        raise ImportError(
            "dictsel.plot needs matplotlib. Install it with: pip install matplotlib"
        ) from error
    if ax is None:
        from matplotlib import pyplot

        return pyplot.figure(layout="constrained").add_subplot()
    if not isinstance(ax, Axes):
        raise TypeError(
            f"ax must be one matplotlib Axes or None, got {type(ax).__name__}."
        )
    return ax


def _fitted(model: Any, attribute: str, argument: str) -> Any:
    """Read a fitted attribute, or say why it is not there."""
    if hasattr(model, attribute):
        return getattr(model, attribute)
    problem = f"{argument} ({type(model).__name__}) has no {attribute}."
    if not hasattr(model, "fit"):
        raise TypeError(f"{problem} Pass a fitted estimator.")
    raise NotFittedError(
        f"{problem} Call its fit first, or pass the estimator that has one: a step of "
        "a pipeline, or the best_estimator_ of a search."
    )


def _draw_curves(
    ax: Axes, x: NDArray[Any], signals: NDArray[Any], names: list[str]
) -> LineCollection:
    """Draw signals over one x axis, each in a colour of its own."""
    from matplotlib.collections import LineCollection
    from matplotlib.lines import Line2D

    colours = [f"C{i}" for i in range(len(signals))]
    lines = LineCollection([np.column_stack([x, y]) for y in signals], colors=colours)
    ax.add_collection(lines)
    ax.autoscale_view()
    if names:
        handles = [Line2D([], [], color=colour) for colour in colours]
        # A legend would hide a label that begins with an underscore.
        legend = ax.legend(handles, ["."] * len(names), fontsize="small")
        for text, name in zip(legend.get_texts(), names, strict=True):
            text.set(text=name, parse_math=False)
    return lines


def _draw_signals(ax: Axes, signals: NDArray[Any], n_columns: int) -> LineCollection:
    """Draw signals with values in [-1, 1], each in a cell of unit size."""
    from matplotlib.collections import LineCollection

    if signals.shape[1] == 1:  # a lone point makes no line
        signals = np.repeat(signals, 2, axis=1)
    rows, columns = np.divmod(np.arange(len(signals)), n_columns)
    x = columns[:, None] + np.linspace(0.07, 0.93, signals.shape[1])
    y = 0.4 * signals - rows[:, None]
    ax.hlines(-rows, x[:, 0], x[:, -1], colors="0.85", linewidths=0.5, zorder=1)
    lines = LineCollection(list(np.stack([x, y], axis=-1)), linewidths=1)
    ax.add_collection(lines)
    ax.set(xlim=(0, n_columns), ylim=(-rows[-1] - 0.5, 0.5))
    return lines


def _draw_patches(ax: Axes, patches: NDArray[Any], n_columns: int) -> AxesImage:
    """Draw patches with values in [-1, 1] as one image, a pixel apart."""
    n_patches, height, width, n_channels = patches.shape
    n_rows = math.ceil(n_patches / n_columns)
    cells = np.full((n_rows * n_columns, height + 1, width + 1, n_channels), np.nan)
    cells[:n_patches, :height, :width] = patches
    cells = cells.reshape(n_rows, n_columns, *cells.shape[1:]).swapaxes(1, 2)
    mosaic = cells.reshape(n_rows * (height + 1), -1, n_channels)
    mosaic = np.pad(mosaic, [(1, 0), (1, 0), (0, 0)], constant_values=np.nan)
    # Gaps in a colour of their own, because white ones would merge with the peaks.
    if n_channels == 1:
        from matplotlib import colormaps

        greys = colormaps["gray"].with_extremes(bad=_GAP_COLOUR)
        return ax.imshow(mosaic[..., 0], greys, vmin=-1, vmax=1)
    colours = np.where(np.isnan(mosaic), _GAP_COLOUR, (mosaic + 1) / 2)
    return ax.imshow(colours)


def _choose_metric(search: Any, metric: str | None) -> str:
    prefix = "mean_test_"
    names = [key[len(prefix) :] for key in search.cv_results_ if key.startswith(prefix)]
    if metric is None:
        metric = names[0] if len(names) == 1 else getattr(search, "refit", None)
    if metric not in names:
        raise ValueError(f"metric must name one of the search's scores: {names}.")
    return str(metric)


def _choose_parameters(searched: set[str]) -> tuple[str, str]:
    """Give the full names of the two parameters, from the step that has most."""
    x_name = "n_components"
    y_names = ("n_nonzero_coefs", "transform_n_nonzero_coefs")
    ranks = {}
    for prefix in sorted({"".join(name.rpartition("__")[:2]) for name in searched}):
        y_found = [prefix + name for name in y_names if prefix + name in searched]
        pair = (prefix + x_name, y_found[0] if y_found else prefix + y_names[0])
        ranks[pair] = 2 * bool(y_found) + (pair[0] in searched)
    top = max(ranks.values(), default=0)
    best = [pair for pair, rank in ranks.items() if rank == top]
    if top == 0 or len(best) > 1:
        raise ValueError(
            "search must vary n_components or n_nonzero_coefs of exactly one "
            f"estimator, but its parameters are {sorted(searched)}. Change its grid, "
            "or plot its cv_results_ directly."
        )
    return best[0]


def _levels(
    settings: Sequence[dict[str, Any]], name: str
) -> tuple[list[str], list[int]]:
    """Give a parameter's tick labels, numbers first, and each setting's position."""
    values = [setting.get(name, "not searched") for setting in settings]
    levels = sorted(value for value in set(values) if isinstance(value, Real))
    levels += sorted(set(values) - set(levels), key=str)
    return [str(level) for level in levels], [levels.index(value) for value in values]


def _mark_cells(ax: Axes, image: AxesImage, table: NDArray[np.float64]) -> None:
    """Outline the best cell, and write the scores in the cells if they fit."""
    from matplotlib.patches import Rectangle

    row, column = divmod(int(np.nanargmax(table)), table.shape[1])
    corner = (column - 0.5, row - 0.5)
    ax.add_patch(
        Rectangle(corner, 1, 1, fill=False, color="red", lw=2, clip_on=False, zorder=3)
    )
    if max(table.shape) > _MAX_LABELLED_SIDE:
        return
    brightness = image.to_rgba(table)[..., :3] @ [0.3, 0.6, 0.1]
    for row, column in np.argwhere(~np.isnan(table)):
        ax.text(
            column,
            row,
            f"{table[row, column]:.4g}",
            color="black" if brightness[row, column] > 0.5 else "white",
            fontsize="small",
            ha="center",
            va="center",
        )
