"""A table of numbers as coloured cells."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from onescan.output.plots.canvas import INK, Canvas, height_of
from onescan.output.plots.labels import PLAIN, distinct, name_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NUMBERED_COLUMNS = 8
_LETTERS_ACROSS = 44
_SLANTED_LETTERS, _INCHES_A_LETTER = 22, 0.07


def heat_map(
    canvas: Canvas, cells: pd.DataFrame, scale: str, limits: tuple[float, float] | None = None
) -> "Axes":
    """Blue is positive and red negative. Without `limits`, the largest value sets the scale."""
    values = cells.to_numpy(float)
    largest = np.abs(values[np.isfinite(values)]).max(initial=0) or 1
    low, high = limits or (-largest, largest)
    labels = distinct(cells.columns, _SLANTED_LETTERS)
    longest = max(map(len, labels))
    upright = longest * len(labels) > _LETTERS_ACROSS
    ax = canvas(max(height_of(len(cells)), 3.0) + upright * longest * _INCHES_A_LETTER)
    across, down = np.arange(len(labels) + 1) - 0.5, np.arange(len(cells) + 1) - 0.5
    colours = "RdBu" if low < 0 else "Blues"
    mesh = ax.pcolormesh(
        across, down, values, cmap=colours, vmin=low, vmax=high, ec="white", lw=0.5
    )
    name_rows(ax, cells.index)
    ax.set_xticks(range(len(labels)), labels, rotation=90 * upright, **PLAIN)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    ax.figure.colorbar(mesh, ax=ax, label=scale, aspect=25)
    if len(labels) <= _MOST_NUMBERED_COLUMNS:
        digits = 2 if high >= 0.2 else 3
        for row, column in np.argwhere(np.isfinite(values)):
            value = values[row, column]
            colour = "white" if abs(value) > 0.6 * high else INK
            text = f"{value:z.{digits}f}".replace("-", "−")
            ax.text(column, row, text, ha="center", va="center", color=colour, size="small")
    return ax
