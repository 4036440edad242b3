"""One result for each group."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

import pandas as pd

from onescan.core.archive import Saveable, stored
from onescan.core.atomic import PathLike
from onescan.core.errors import ColumnError
from onescan.core.inputs import inputs_of, with_inputs
from onescan.core.markup import for_notebook, paragraphs
from onescan.core.messages import option
from onescan.core.printable import printable
from onescan.core.words import counted, listed
from onescan.output.html import table_html
from onescan.output.plots.canvas import Canvas, NothingToDrawError
from onescan.output.plots.grid import heat_map
from onescan.output.plots.labels import PLAIN, cut_note, short
from onescan.output.text import Excerpt
from onescan.results.base import TOP_ROWS, check_fitted, excerpts
from onescan.results.contents import exported_table, scalars_of
from onescan.results.plotting import Plot, draw_plot
from onescan.results.report import write_report
from onescan.summary.groups import GroupIndex, common_groups

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Result = TypeVar("Result")

_MOST_PLOTTED, _MOST_REPORTED = 24, 100
# Of a result's `SCALARS`, those that the overview lists.
_OVERVIEW = ("n", "dropped", "events", "total_variance", "r2", "sigma", "converged", "median_model")


@stored("groups")
@dataclass(frozen=True, eq=False, repr=False)
class Groups(Saveable, Mapping[Hashable, Result], Generic[Result]):
    """A read-only mapping from each group to its result, which `by` gives.

    A group is a value of the `by` column, or with several columns a tuple of their values.
    `a + b` merges summaries group by group.

    Attributes:
        by: The columns that define the groups.
        results: The result of each group.
        failed: The reason for each group that could not be fitted, such as too few rows.
    """

    by: tuple[str, ...]
    results: Mapping[Hashable, Result]
    failed: Mapping[Hashable, str] = field(default_factory=dict)

    def __getitem__(self, group: Hashable) -> Result:
        if group not in self.results:  # 6 finds the group that a text file spells 06.
            values = group if isinstance(group, tuple) else (group,)
            if len(values) == len(self.by) and len(fits := self._index.fitting(values)) == 1:
                group = fits[0] if len(self.by) > 1 else fits[0][0]
        return self.results[group]

    @cached_property
    def _index(self) -> GroupIndex:
        return GroupIndex(self._tuples(self.results))

    def _tuples(self, groups: Iterable[Any]) -> list[tuple[Hashable, ...]]:
        return [group if len(self.by) > 1 else (group,) for group in groups]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.results)

    def __len__(self) -> int:
        return len(self.results)

    def __add__(self, other: "Groups[Any]") -> "Groups[Any]":
        """Merge summaries group by group. A group that only one side has is kept as it is."""
        if not isinstance(other, Groups):
            return NotImplemented
        if self.by != other.by:
            raise ColumnError(
                f"One side is grouped by {listed(self.by)} and the other by {listed(other.by)}. "
                f"Summarise both with the same {option('by')}."
            )
        # Even with no group in common, the two sides must have the same columns.
        _ = next(iter(self.values())) + next(iter(other.values()))
        sides = (self._tuples([*side.results, *side.failed]) for side in (self, other))
        common = {
            (old if len(self.by) > 1 else old[0]): (new if len(self.by) > 1 else new[0])
            for old, new in common_groups(*sides).items()
        }
        merged: dict[Hashable, Any] = {}
        summary: Any
        for group, summary in (*self.items(), *other.items()):
            if (key := common[group]) != group:
                summary = summary.remarking(f"Took the group {group!r} to be {key!r}.")
            merged[key] = merged[key] + summary if key in merged else summary
        failed = {
            common[group]: why for side in (self, other) for group, why in side.failed.items()
        }
        failed = {key: why for key, why in failed.items() if key not in merged}
        return with_inputs(Groups(self.by, merged, failed), inputs_of(self, other))

    def __radd__(self, zero: int) -> "Groups[Result]":
        return self if isinstance(zero, int) and zero == 0 else NotImplemented

    def plot(self, kind: str | None = None, ax: "Axes | None" = None, **options: Any) -> "Axes":
        """Draw a heat map of the first 24 groups' PC1 loadings, t statistics or PIPs.

        Args:
            kind: Only `comparison`. For any other plot, pick one group: `groups[key].plot()`.
            ax: The axes to draw on. By default, those of a new pyplot figure.
            top: How many variables to show, from 1 to 200. The default is 20.

        Returns:
            The axes that were drawn on.
        """
        hint = " For the others, pick one group: groups[key].plot()."
        return draw_plot(self, self.PLOTS, kind, ax, options, hint)

    def report(self, path: PathLike) -> None:
        """Write a self-contained HTML page that compares the groups and describes the first 12.

        Args:
            path: The file, whose name ends in `.html`. An earlier one is replaced only once the
                new one is complete.
        """
        check_fitted(kind_of(self))
        results = {group_title(self.by, key): one for key, one in by_group(self)[1].items()}
        diagnoses = {title: one._diagnosis() for title, one in results.items()}
        first = next(iter(results.values()))
        write_report(
            self,
            path,
            first.call,
            groups=self,
            result=first,
            results=results,
            diagnoses=diagnoses,
            unreliable=[title for title, one in diagnoses.items() if not one.reliable],
            overview=self._overview(_MOST_REPORTED),
            failures=self._failures(),
            excerpts=excerpts,
        )

    def __repr__(self) -> str:
        return printable(f"{counted(len(self), 'group')} by {', '.join(self.by)}")

    def _repr_html_(self) -> str:
        table = table_html(repr(self), self._overview(TOP_ROWS))
        return for_notebook(table, paragraphs(self._failures()))

    def _overview(self, top: int) -> Excerpt:
        """A row for each of the first groups."""
        shown = dict(islice(by_group(self)[1].items(), top))
        names = [name for name in _OVERVIEW if name in scalars_of(kind_of(self))]
        rows = [{name: getattr(one, name) for name in names} for one in shown.values()]
        frame = pd.DataFrame(rows, [group_title(self.by, group) for group in shown])
        frame = frame.dropna(axis="columns", how="all")
        return Excerpt(frame, len(self), frame.shape[1])

    def _failures(self) -> list[str]:
        failed = zip(self._tuples(self.failed), self.failed.values(), strict=True)
        lines = [
            f"No result for {group_title(self.by, group)}: {why}"
            for group, why in islice(failed, TOP_ROWS)
        ]
        more = len(self.failed) - len(lines)
        return lines + [f"No result for {more:,} more."] * bool(more)

    def _plot_comparison(self, canvas: Canvas, *, top: int = 20) -> "Axes":
        check_fitted(kind_of(self))
        shown = dict(islice(by_group(self)[1].items(), _MOST_PLOTTED))
        statistics = [one._compared() for one in shown.values()]
        cells = pd.concat(statistics, axis="columns", sort=False)
        if cells.empty:
            raise NothingToDrawError("The groups have no variable to compare.")
        cells.columns = pd.Index([", ".join(map(_value_text, group)) for group in shown])
        largest = cells.abs().max(axis="columns").nlargest(top).index
        limits = next(iter(shown.values())).COMPARED_RANGE
        ax = heat_map(canvas, cells.loc[largest], statistics[0].name, limits)
        notes = cut_note(len(shown), len(self), "first", "groups")
        notes += cut_note(len(largest), len(cells), "largest")
        ax.set_xlabel(short(", ".join(self.by), 50) + notes, **PLAIN)
        return ax

    PLOTS: ClassVar = {
        "comparison": Plot(
            _plot_comparison,
            "Each group was fitted by itself, so a difference between groups may be chance, above "
            "all in small ones. A blank cell has no estimate.",
        )
    }


def kind_of(result: object) -> type:
    """The class of a result, or of each group's."""
    return type(next(iter(result.values())) if isinstance(result, Groups) else result)


def by_group(result: object) -> tuple[tuple[str, ...], dict[Any, Any]]:
    """The `by` columns, and the result for each tuple of their values, which may be `()`."""
    if not isinstance(result, Groups):
        return (), {(): result}
    return result.by, {(key,) if len(result.by) == 1 else key: one for key, one in result.items()}


def group_title(by: tuple[str, ...], group: tuple[Hashable, ...]) -> str:
    return ", ".join(f"{name} = {_value_text(one)}" for name, one in zip(by, group, strict=True))


def _value_text(value: Hashable) -> str:
    return "(missing)" if value is None else str(value)


def stacked_table(result: object, name: str) -> pd.DataFrame | None:
    """The table to export of a result or of all groups, if there is one."""
    by, results = by_group(result)
    return stacked(by, {group: exported_table(one, name) for group, one in results.items()})


def stacked(
    by: tuple[str, ...], frames: Mapping[tuple[Hashable, ...], pd.DataFrame | None]
) -> pd.DataFrame | None:
    """Each group's table under the last, with the `by` columns first."""
    present = {group: frame for group, frame in frames.items() if frame is not None}
    if not present:
        return None
    rows = pd.concat(present.values(), ignore_index=True)
    for place, name in enumerate(by):
        values = pd.Series([group[place] for group in present], dtype=object)
        cells = values.repeat([len(frame) for frame in present.values()]).to_numpy()
        # Most databases ignore the letter case of a column's name.
        while name.casefold() in {str(column).casefold() for column in rows}:
            name = f"by_{name}"
        rows.insert(place, name, cells)
    return rows
