"""Plots of the posterior over models, and of the chains that explored it."""

from collections.abc import Sequence
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from onescan.core.arrays import Floats
from onescan.output.plots.canvas import (
    BLUE,
    GREY,
    HEIGHT,
    ORANGE,
    PALETTE,
    Canvas,
    NothingToDrawError,
    height_of,
)
from onescan.output.plots.grid import heat_map
from onescan.output.plots.labels import PLAIN, cut_note, legend, name_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_SIZES, _LEAST_SIZE_SHARE = 30, 1e-3
_MOST_TRACE_POINTS = 300
# The height of the models' bars, in rows of the map.
_BAR_ROWS = 3


def model_map(canvas: Canvas, models: pd.DataFrame, ranked: "pd.Index[str]", top: int) -> "Axes":
    """A column for each model, filled where it has the variable, under a bar of its probability."""
    held = [set(names) for names in models["variables"]]
    if not (used := set().union(*held)):
        raise NothingToDrawError("The best models have no variable in them.")
    variables = list(ranked[ranked.isin(used)][:top])
    marks = np.array([[name in names for names in held] for name in variables])
    ax, ranks = canvas(height_of(len(variables) + _BAR_ROWS)), np.arange(1, len(held) + 1)
    across, down = np.r_[0, ranks] + 0.5, np.arange(len(variables) + 1) - 0.5
    shades = np.where(marks, 0.8, 0.06)
    ax.pcolormesh(across, down, shades, cmap="Blues", vmin=0, vmax=1, ec="white", lw=0.5)
    best = models["probability"].max()
    heights = (_BAR_ROWS - 0.5) * models["probability"] / best
    ax.bar(ranks, -heights, bottom=-0.75, color=GREY)
    name_rows(ax, variables)
    names = [label.get_text() for label in ax.get_yticklabels()]
    scale = f"Probability {100 * best:.2g}%" if best < 0.99 else "Over 99%"
    ax.set_yticks([*ax.get_yticks(), -0.25 - _BAR_ROWS], [*names, scale], **PLAIN)
    ax.set(xlim=across[[0, -1]], ylim=(down[-1], -0.75 - _BAR_ROWS))
    step = 1 if len(ranks) < 10 else 5 * -(-len(ranks) // 50)
    ax.set_xticks(ranks[(ranks == 1) | (ranks % step == 0)])
    note = cut_note(len(variables), len(used), "likeliest", "variables in them")
    ax.set_xlabel(f"Model, from the most probable{note}")
    ax.spines[:].set_visible(False)
    return ax


def sizes(canvas: Canvas, table: pd.DataFrame) -> "Axes":
    if len(table) > _MOST_SIZES:
        probability = table["probability"].to_numpy()
        likely = np.flatnonzero(probability >= _LEAST_SIZE_SHARE * probability.max())
        table = table.iloc[max(likely[0] - 2, 0) : likely[-1] + 3]
    ax = canvas(HEIGHT)
    ax.bar(table.index, table["probability"], color=BLUE)
    ax.set_xlabel("Variables in the model")
    ax.set_ylabel("Probability", color=BLUE)
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    fit = ax.twinx()
    fit.plot(table.index, table["max_r2"], "o-", color=ORANGE, markersize=4, clip_on=False)
    fit.set_ylabel("Best R² seen", color=ORANGE)
    fit.set_ylim(0, None)
    fit.spines["top"].set_visible(ax.spines["top"].get_visible())
    return ax


def pairs(canvas: Canvas, table: pd.DataFrame, top: int) -> "Axes":
    """A heat map of the `association` between each `first` and `second` variable."""
    if table.empty:
        raise NothingToDrawError("Fewer than two variables are uncertain, so there are no pairs.")
    # The strongest pairs come first, and so lie side by side.
    names = pd.unique(table[["first", "second"]].to_numpy().ravel())
    shown = list(names[: max(top, 2)])
    half = table.pivot(index="first", columns="second", values="association")
    half = half.reindex(index=shown, columns=shown)
    ax = heat_map(canvas, half.fillna(half.T), "Association")
    ax.set_xlabel(
        cut_note(len(shown), len(names), "most associated", "uncertain variables").strip()
    )
    return ax


def traces(canvas: Canvas, chains: Sequence[Floats], label: str) -> "Axes":
    """A line for each chain. Long ones are averaged in blocks, so that drift stands out."""
    ax, lines = canvas(HEIGHT), []
    block = -(-max(map(len, chains)) // _MOST_TRACE_POINTS)
    for values, colour in zip(chains, cycle(PALETTE)):
        starts = np.arange(0, max(len(values) - block, 0) + 1, block)
        means = np.add.reduceat(values, starts) / np.diff(starts, append=len(values))
        lines += ax.plot(starts, means, color=colour, lw=0.9, alpha=0.85)
    ax.set_xlabel("Draw after burn-in" + f"\n(each point is the mean of {block:,})" * (block > 1))
    ax.set_ylabel(label, **PLAIN)
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.locator_params(axis="x", nbins=6, integer=True)
    if len(lines) <= len(PALETTE):
        legend(ax, lines, [f"Chain {number + 1}" for number in range(len(lines))])
    return ax
