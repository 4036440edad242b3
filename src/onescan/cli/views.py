"""Summaries and screenings, declared as fitted models are so that they print the same way."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from onescan.core.words import counted
from onescan.results.base import Result, Table
from onescan.summary.summary import Summary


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
