"""One result for each group, or for each response."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar, Unpack

import pandas as pd

from onescan.core.archive import Saveable, stored
from onescan.core.atomic import PathLike
from onescan.core.errors import ColumnError, DataError, Error
from onescan.core.inputs import inputs_of, with_inputs
from onescan.core.markup import for_notebook, paragraphs
from onescan.core.messages import marked, option
from onescan.core.names import Names
from onescan.core.options import with_options
from onescan.core.printable import printable_lines
from onescan.core.records import Record
from onescan.core.words import listed
from onescan.models.linear_map import Scorer
from onescan.output.html import table_html
from onescan.output.json import labelled
from onescan.output.plots.canvas import Canvas, NothingToDrawError
from onescan.output.plots.grid import heat_map
from onescan.output.plots.labels import PLAIN, cut_note, short
from onescan.output.text import page_text
from onescan.results.base import REPR_WIDTH, TOP_ROWS, check_fitted, excerpts
from onescan.results.contents import exported_table
from onescan.results.group_tables import GroupTables, group_text, group_title
from onescan.results.options import NewData, PredictOptions, ScoreOptions
from onescan.results.plotting import Plot, draw_plot
from onescan.results.predict import Predictor
from onescan.results.report import write_report
from onescan.results.scoring import ScoringJob
from onescan.summary.expression import Definitions, is_valid
from onescan.summary.groups import Group, GroupIndex, common_groups, group_order
from onescan.summary.summary import Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pyspark.sql import DataFrame as SparkDataFrame

Result = TypeVar("Result")

_MOST_PLOTTED, _MOST_REPORTED = 24, 100


@stored("groups", definitions="_definitions")
@dataclass(frozen=True, eq=False, repr=False)
class Groups(Saveable, Mapping[Hashable, Result], Generic[Result]):
    """A read-only mapping from each group to its result, which `by` or several responses give.

    A group is a value of the `by` column, or with several columns a tuple of their values. Several
    responses are the values of a first such column, `response`.
    `a + b` merges summaries group by group, and `a - b` subtracts them.

    Attributes:
        by: The columns that define the groups.
        results: The result of each group.
        failed: The reason for each group that could not be fitted, such as too few rows.
    """

    by: tuple[str, ...]
    results: Mapping[Hashable, Result]
    failed: Mapping[Hashable, str] = field(default_factory=dict)
    # Of the `by` columns that were a formula's terms.
    _definitions: Definitions = field(default_factory=dict)

    @classmethod
    def from_record(cls, record: Record) -> Self:
        if not all(name in record.by and is_valid(it) for name, it in record.definitions.items()):
            raise ValueError("a definition that is no group's expression")
        return cls(record.by, record.results, record.failed, record.definitions)

    def __getitem__(self, group: Hashable) -> Result:
        if group not in self.results:  # 6 finds the group that a text file spells 06.
            values = group if isinstance(group, tuple) else (group,)
            if len(values) == len(self.by) and len(fits := self._index.fitting(values)) == 1:
                group = fits[0] if len(self.by) > 1 else fits[0][0]
        return self.results[group]

    @cached_property
    def _index(self) -> GroupIndex:
        return GroupIndex(self.by, self._tuples([*self.results, *self.failed]))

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
        common = self._common_keys(other)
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

    def __sub__(self, other: "Groups[Any]") -> "Groups[Any]":
        """Subtract summaries group by group. A group with no row left is dropped."""
        if not isinstance(other, Groups):
            return NotImplemented
        common = self._common_keys(other)
        ours: dict[Hashable, Any] = {common[group]: group for group in self}
        rest: dict[Hashable, Any] = dict(self)
        for group, part in other.items():
            title = group_title(self.by, *self._tuples([group]))
            if common[group] not in ours:
                raise DataError(f"The summary being subtracted has {title}, which the other lacks.")
            try:
                rest[ours[common[group]]] -= part
            except Error as error:
                raise type(error)(f"For {title}: {marked(error)}") from error
        if not (rest := {group: summary for group, summary in rest.items() if summary.n}):
            raise DataError("The subtraction leaves no row in any group.")
        gone = {common[group] for group in other.failed}
        failed = {group: why for group, why in self.failed.items() if common[group] not in gone}
        return with_inputs(Groups(self.by, rest, failed), inputs_of(self, other))

    def _common_keys(self, other: "Groups[Any]") -> dict[Hashable, Hashable]:
        """For each group of either side, the key that both share for it."""
        if self.by != other.by:
            raise ColumnError(
                f"One side is grouped by {listed(self.by)} and the other by {listed(other.by)}. "
                f"Summarise both with the same {option('by')}."
            )
        # Even with no group in common, the two sides must have the same columns.
        _ = next(iter(self.values())) + next(iter(other.values()))
        sides = (self._tuples([*side.results, *side.failed]) for side in (self, other))
        return {
            (old if len(self.by) > 1 else old[0]): (new if len(self.by) > 1 else new[0])
            for old, new in common_groups(self.by, *sides).items()
        }

    def pool(self, by: str | Iterable[str] | None = None) -> "Summary | Groups[Summary]":
        """Merge the groups' summaries into the summary of all their rows.

        Args:
            by: Some of the `by` columns, to keep as groups.
        """
        if kind_of(self) is not Summary:
            raise Error("Only summaries can be pooled. Pool those, and then fit the model.")
        kept = Names(self.by, "the grouping").all(by)
        places, members = [*map(self.by.index, kept)], dict[Any, list[Any]]()
        for group, summary in by_group(self)[1].items():
            members.setdefault(tuple(group[at] for at in places), []).append(summary)
        pooled: dict[Any, Any] = {
            group: sum(members[group]) for group in sorted(members, key=group_order)
        }
        failed, lost = {}, dict[Any, list[Any]]()
        for group, why in zip(self._tuples(self.failed), self.failed.values(), strict=True):
            if (key := tuple(group[at] for at in places)) in pooled:
                lost.setdefault(key, []).append(group_title(self.by, group))
            else:
                failed[key if len(kept) > 1 else key[0]] = why
        for key, titles in lost.items():
            remark = f"Left out the groups with no usable row: {listed(titles)}."
            pooled[key] = pooled[key].remarking(remark)
        if not kept:
            whole: Summary = pooled[()]
            return with_inputs(whole, inputs_of(self))
        results = {key if len(kept) > 1 else key[0]: one for key, one in pooled.items()}
        return with_inputs(Groups(kept, results, failed), inputs_of(self))

    @property
    def coefficients(self) -> pd.DataFrame:
        """All the groups' `coefficients` in one table, indexed by the `by` columns and `name`.

        `coefficients["estimate"].unstack()` has a row for each group.
        """
        return self._indexed("coefficients")

    @property
    def inclusion(self) -> pd.DataFrame:
        """All the selections' `inclusion` in one table, indexed by the `by` columns and `name`."""
        return self._indexed("inclusion")

    @property
    def credible_sets(self) -> pd.DataFrame:
        """All the selections' `credible_sets` in one table, indexed by the `by` columns and set."""
        return self._indexed("credible_sets")

    @property
    def set_members(self) -> pd.DataFrame:
        """All the selections' `set_members` in one table, with the `by` columns as its index."""
        return self._indexed("set_members")

    def _indexed(self, name: str) -> pd.DataFrame:
        if not hasattr(kind := kind_of(self), name):
            raise AttributeError(f"These groups are each a {kind.__name__}, which has no {name}.")
        by, results = by_group(self)
        rows = _stacked(by, results, name, lambda one: labelled(getattr(one, name)))
        assert rows is not None
        for key in rows.columns[: len(by)]:
            # Beside a missing value, pandas would round whole numbers to floats.
            present = rows[key].dropna().infer_objects()
            if len(present) < len(rows) and present.dtype.kind in "iu":
                rows[key] = present.convert_dtypes()
        return rows.set_index([*rows.columns[: len(by) + 1]])

    @with_options
    def predict(
        self, data: NewData, **options: Unpack[PredictOptions]
    ) -> "pd.DataFrame | SparkDataFrame | None":
        """Predict each row by its own group's model, and each of several responses.

        Returns:
            A DataFrame with `prediction`, or with a column named after each response. `interval`
            adds `lower` and `upper`, as in `gene1_lower`. For Spark data, a Spark DataFrame. With
            `output`, None.
        """
        if not issubclass(kind_of(self), Predictor):
            raise Error("Only the results of regress and select predict.")
        interval = options["interval"]
        return scoring_job(self, lambda one: one._scorer(interval), data, options).run(
            self, options
        )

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
            groups_title=self._tables.title,
            overview=self._tables.overview(_MOST_REPORTED),
            stacked=self._tables.excerpts(["coefficients"], _MOST_REPORTED),
            failures=self._failures(),
            excerpts=excerpts,
        )

    @property
    def _tables(self) -> GroupTables:
        return GroupTables(*by_group(self))

    def _footnotes(self) -> list[str]:
        tables = self._tables
        return [*(tables.notes(TOP_ROWS) if tables.is_stacked else ()), *self._failures()]

    def __repr__(self) -> str:
        page = page_text(self._tables.headline, self._tables.excerpts(), REPR_WIDTH)
        return "\n\n".join(filter(None, [page, printable_lines("\n".join(self._footnotes()))]))

    def _repr_html_(self) -> str:
        tables = (table_html(*titled) for titled in self._tables.excerpts())
        return for_notebook(
            paragraphs([self._tables.headline]), *tables, paragraphs(self._footnotes())
        )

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
        cells.columns = pd.Index([*map(group_text, shown)])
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


def scoring_job(
    result: object, scorer_of: Callable[[Any], Scorer], data: object, options: ScoreOptions
) -> ScoringJob:
    """With a model for each group, each row is scored by its own group's."""
    by, models = by_group(result)
    scorers = {group: scorer_of(model) for group, model in models.items()}
    responses = {model.y for model in models.values() if isinstance(model, Predictor)}
    by_response = GroupTables(by, models).by_response
    defined, failed = None, []
    if isinstance(result, Groups):
        defined = result._definitions
        failed = [group[by_response:] for group in result._tuples(result.failed)]
    return ScoringJob.of(scorers, by[by_response:], data, options, responses, defined, failed)


def stacked_table(result: object, name: str) -> pd.DataFrame | None:
    """The table to export of a result or of all groups, if there is one."""
    return _stacked(*by_group(result), name, lambda one: exported_table(one, name))


def _stacked(
    by: tuple[str, ...],
    results: Mapping[Group, Any],
    name: str,
    table_of: Callable[[Any], pd.DataFrame | None],
) -> pd.DataFrame | None:
    """Regressions give their coefficients in one piece, as a frame for each is slow to make."""
    each = [*results.values()]
    if name == "coefficients" and all(
        hasattr(one, "_stacked_coefficients") and one.fit.columns.terms.annotated is None
        for one in each
    ):
        table, lengths = each[0]._stacked_coefficients(each)
        return _with_groups(labelled(table), by, results, lengths)
    return stacked(by, {group: table_of(one) for group, one in results.items()})


def stacked(
    by: tuple[str, ...], frames: Mapping[tuple[Hashable, ...], pd.DataFrame | None]
) -> pd.DataFrame | None:
    """Each group's table under the last, with the `by` columns first."""
    present = {group: frame for group, frame in frames.items() if frame is not None}
    if not present:
        return None
    rows = pd.concat(present.values(), ignore_index=True)
    return _with_groups(rows, by, present, [*map(len, present.values())])


def _with_groups(
    rows: pd.DataFrame, by: tuple[str, ...], groups: Iterable[Group], lengths: list[int]
) -> pd.DataFrame:
    for place, name in enumerate(by):
        values = pd.Series([group[place] for group in groups], dtype=object)
        cells = values.repeat(lengths).to_numpy()
        # Most databases ignore the letter case of a column's name.
        while name.casefold() in {str(column).casefold() for column in rows}:
            name = f"by_{name}"
        rows.insert(place, name, cells)
    return rows
