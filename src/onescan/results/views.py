"""Summaries, screenings and groups, seen as fitted models are, to be shown and written alike."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from onescan.core.errors import Error
from onescan.core.words import counted, listed
from onescan.output.json import labelled
from onescan.results.base import Result, Table
from onescan.results.groups import Groups
from onescan.summary.summary import Summary

# Too long to print, so it is only written.
_DRAWS = "draws"


@dataclass(frozen=True, repr=False)
class SummaryView(Result):
    summary: Summary

    SCALARS = ("n", "dropped", "names", "mean")
    TABLES = (
        Table("columns", "Columns", top=40),
        Table("cov", "Covariances", shown=False),
        Table("corr", "Correlations", shown=False),
        Table("gamma", "Sums and raw cross-products", shown=False),
    )

    def member(self, name: str) -> Any:
        summary = self.summary
        if name == "columns":
            divisor = summary.n - 1 if summary.n > 1 else np.nan
            spread = np.sqrt(summary.moments.scatter.diagonal() / divisor)
            return pd.DataFrame({"mean": summary.mean, "sd": spread})
        if name == "cov" and summary.n <= 1:
            return None
        value = getattr(summary, name)
        return value() if callable(value) else value

    @property
    def headline(self) -> str:
        rows, columns = counted(self.summary.n, "row"), counted(len(self.summary.names), "column")
        return f"Summary of {rows} and {columns}"

    @property
    def notes(self) -> tuple[str, ...]:
        return self.summary.notes


@dataclass(frozen=True, repr=False)
class ScreeningView(Result):
    ranking: pd.DataFrame

    SCALARS = ()
    TABLES = (Table("ranking", "Best first"),)

    @property
    def headline(self) -> str:
        return f"Screening kept {counted(len(self.ranking), 'variable')}"

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(self.ranking.attrs.get("notes", ()))


def view_class(kind: type) -> type[Result]:
    if issubclass(kind, Result):
        return kind
    return SummaryView if kind is Summary else ScreeningView


def view_of(result: Result | Summary | pd.DataFrame) -> Result:
    if isinstance(result, Result):
        return result
    return SummaryView(result) if isinstance(result, Summary) else ScreeningView(result)


def kind_of(result: object) -> type:
    return type(next(iter(result.values())) if isinstance(result, Groups) else result)


def by_group(result: Any) -> tuple[tuple[str, ...], dict[Any, Any]]:
    """The `by` columns, and the result for each tuple of their values."""
    if not isinstance(result, Groups):
        return (), {(): result}
    return result.by, {(key,) if len(result.by) == 1 else key: one for key, one in result.items()}


def group_title(by: tuple[str, ...], group: tuple[Hashable, ...]) -> str:
    values = ("(missing)" if value is None else value for value in group)
    return ", ".join(f"{name} = {value}" for name, value in zip(by, values, strict=True))


def chosen_table(kind: type, name: str | None) -> str:
    """The table to write: `name` if this kind of result has it, or for None its main table."""
    view = view_class(kind)
    tables = [table.name for table in view.TABLES] + [_DRAWS] * hasattr(view, _DRAWS)
    if name is not None and name not in tables:
        raise Error(f"There is no table {name!r}. The tables are {listed(tables, 20)}.")
    return name or view.MAIN_TABLE or tables[0]


def stacked_table(result: Any, name: str) -> pd.DataFrame | None:
    """A table whole, if the result has it. Some exist only with an option such as `folds`."""
    by, results = by_group(result)
    return stacked(by, {group: _whole(view_of(one), name) for group, one in results.items()})


def _whole(view: Result, name: str) -> pd.DataFrame | None:
    member = view.member(name)
    if name == _DRAWS:
        return member.to_frame() if len(member) else None
    return None if member is None else labelled(member)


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
