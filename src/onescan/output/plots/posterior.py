"""Pictures of the posterior over models, and of the chains that explored it."""

from collections.abc import Sequence
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from onescan.core.arrays import Floats
from onescan.core.words import counted
from onescan.output.plots.canvas import BLUE, HEIGHT, ORANGE, PALETTE, Canvas, height_of
from onescan.output.plots.labels import PLAIN, legend, name_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_SIZES, _LEAST_SIZE_SHARE = 30, 1e-3
_MOST_TRACE_POINTS = 300


def model_map(canvas: Canvas, models: pd.DataFrame, variables: Sequence[str], note: str) -> "Axes":
    """A column for each model, as wide as it is probable, filled where it has the variable."""
    held = [set(names) for names in models["variables"]]
    marks = np.array([[name in names for names in held] for name in variables])
    edges, ax = np.r_[0, models["probability"].cumsum()], canvas(height_of(len(variables)) + 0.2)
    from matplotlib.colors import ListedColormap

    down, colours = np.arange(len(variables) + 1) - 0.5, ListedColormap(["#eef1f5", BLUE])
    ax.pcolormesh(edges, down, marks, cmap=colours, vmin=0, vmax=1, ec="white", lw=0.5)
    name_rows(ax, variables)
    ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
    ax.locator_params(axis="x", nbins=6)
    ax.set_xlabel(f"Probability, summed over the best {counted(len(models), 'model')}{note}")
    ax.spines["left"].set_visible(False)
    return ax


def sizes(canvas: Canvas, table: pd.DataFrame) -> "Axes":
    if len(table) > _MOST_SIZES:
        chances = table["probability"].to_numpy()
        likely = np.flatnonzero(chances >= _LEAST_SIZE_SHARE * chances.max())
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
