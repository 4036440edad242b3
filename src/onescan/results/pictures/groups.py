"""Groups side by side."""

from itertools import islice
from typing import TYPE_CHECKING, Any

import pandas as pd

from onescan.output.plots.canvas import Canvas, NothingToDrawError
from onescan.output.plots.grid import heat_map
from onescan.output.plots.labels import PLAIN, cut_note, short
from onescan.results.groups import Groups
from onescan.results.pictures.account import Picture, account_of
from onescan.results.views import by_group, kind_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_GROUPS = 24


def comparison(groups: Groups[Any], canvas: Canvas, *, top: int = 20) -> "Axes":
    measure, (by, results) = account_of(kind_of(groups)).measure, by_group(groups)
    shown = dict(islice(results.items(), _MOST_GROUPS))
    cells = pd.concat(map(measure.of, shown.values()), axis="columns", sort=False)
    if cells.empty:
        raise NothingToDrawError("The groups have no variable to compare.")
    cells.columns = pd.Index(
        [", ".join("(missing)" if one is None else str(one) for one in key) for key in shown]
    )
    largest = cells.abs().max(axis="columns").nlargest(top).index
    ax = heat_map(canvas, cells.loc[largest], measure.name, measure.limits)
    notes = cut_note(len(shown), len(results), "first", "groups")
    notes += cut_note(len(largest), len(cells), "largest")
    ax.set_xlabel(short(", ".join(by), 50) + notes, **PLAIN)
    return ax


COMPARISON = Picture(
    comparison,
    "Each group was fitted by itself, so a difference between groups may be chance, above all in "
    "small ones. A blank cell has no estimate.",
)
