"""Plots of principal components."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from onescan.output.plots.canvas import BLUE, GREY, HEIGHT, INK, ORANGE, PALETTE, Canvas
from onescan.output.plots.grid import heat_map
from onescan.output.plots.labels import PLAIN, cut_note, legend, name_points, short

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_DOTS = 5000
_SCATTER_HEIGHT = 5.2


def scree(canvas: Canvas, explained: "pd.Series[float]", top: int) -> "Axes":
    shown = explained.to_numpy()[:top]
    numbers, ax = np.arange(1, len(shown) + 1), canvas(HEIGHT)
    bars = ax.bar(numbers, shown, color=BLUE)
    (line,) = ax.plot(numbers, shown.cumsum(), "o-", color=ORANGE, markersize=4, clip_on=False)
    ax.set_xlabel("Component" + cut_note(len(shown), len(explained), "largest", "components"))
    ax.set(ylabel="Share of the variance", xlim=(0.4, len(shown) + 0.6), ylim=(0, None))
    ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    legend(ax, [bars.patches[0], line], ["Each", "Running total"])
    return ax


def loadings(canvas: Canvas, table: pd.DataFrame, top: int) -> "Axes":
    # Take each component's largest in turn, so that the first components do not take every row.
    ranked = np.argsort(-table.abs().to_numpy(), axis=0, kind="stable")[:top]
    rows = np.sort(pd.unique(ranked.ravel())[:top])
    ax = heat_map(canvas, table.iloc[rows], "Loading")
    ax.set_xlabel(cut_note(len(rows), len(table), "largest").strip())
    return ax


def scores(
    canvas: Canvas, points: pd.DataFrame, rows: int, classes: "pd.Series[Any] | None"
) -> "Axes":
    """`points` has two columns, and is a sample, in random order, of `rows` rows."""
    ax, binned = canvas(_SCATTER_HEIGHT), classes is None and len(points) > _MOST_DOTS
    x, y = points.to_numpy()[: None if binned else _MOST_DOTS].T
    size, alpha = (18, 0.75) if len(x) <= 500 else (6, 0.5)
    if binned:
        cells = ax.hexbin(x, y, gridsize=60, bins="log", mincnt=1, cmap="Blues", linewidths=0)
        cells.set_clim(0.1, len(x) / 10)  # Pale enough for arrows to show on it.
    elif classes is None:
        ax.scatter(x, y, size, BLUE, alpha=alpha, linewidths=0)
    elif pd.api.types.is_numeric_dtype(classes) and classes.nunique() >= len(PALETTE):
        dots = ax.scatter(x, y, size, classes.iloc[: len(x)], alpha=alpha, linewidths=0)
        bar = ax.figure.colorbar(dots, ax=ax, location="top", aspect=40)
        bar.set_label(short(classes.name), **PLAIN)
    else:
        named = classes.iloc[: len(x)].astype("string").fillna("(missing)")
        _scatter_classes(ax, x, y, named, size, alpha)
    notes = [f"a random {len(x):,} of {rows:,} rows"] * (len(x) < rows)
    notes += ["darker cells hold more rows"] * binned
    ax.set_xlabel(points.columns[0] + f"\n({'; '.join(notes)})" * bool(notes))
    ax.set_ylabel(points.columns[1])
    return ax


def arrows(ax: "Axes", loadings: pd.DataFrame, top: int) -> None:
    """The longest loadings, all stretched alike to fill the plot."""
    tips = loadings.to_numpy()
    longest = np.argsort(-np.hypot(*tips.T), kind="stable")[:top]
    reach = np.abs([ax.get_xlim(), ax.get_ylim()]).max(axis=1)
    tips = tips[longest] * 0.8 / (np.abs(tips[longest]) / reach).max()
    origin = np.zeros(len(tips))
    ax.quiver(
        origin, origin, *tips.T, angles="xy", scale_units="xy", scale=1, width=0.003, color=INK
    )
    ax.update_datalim(np.vstack([1.1 * tips, [0, 0]]))
    ax.autoscale_view()
    name_points(ax, tips, loadings.index[longest])
    ax.set_xlabel(ax.get_xlabel() + cut_note(len(tips), len(loadings), "longest", "arrows"))
    if (key := ax.get_legend()) is not None:  # The arrows' names are where the legend was.
        key.set_bbox_to_anchor(None)
        key.set_loc("best")
        key.set_frame_on(True)


def _scatter_classes(
    ax: "Axes", x: np.ndarray, y: np.ndarray, classes: "pd.Series[str]", size: float, alpha: float
) -> None:
    common = sorted(classes.value_counts().index[: len(PALETTE) - 1])
    members = [
        (name, classes == name, colour) for name, colour in zip(common, PALETTE, strict=False)
    ]
    if (rest := ~classes.isin(common)).any():
        members.append(("(others)", rest, GREY))
    dots = [
        ax.scatter(x[own], y[own], size, colour, alpha=alpha, linewidths=0)
        for _, own, colour in members
    ]
    legend(ax, dots, [name for name, _, _ in members], str(classes.name))
