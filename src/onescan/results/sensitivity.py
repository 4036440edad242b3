"""How a selection moves with its priors."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from onescan.core.archive import stored
from onescan.core.words import counted, listed
from onescan.models.selection.sensitivity import Point
from onescan.results.base import Result, Table
from onescan.results.selection_tables import sizes_table
from onescan.summary.row_counts import RowCounts


@stored("sensitivity", tally="row_counts")
@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(Result):
    """Inclusion probabilities and model sizes under each of several settings of the priors."""

    y: str
    n: int | float
    names: tuple[str, ...]
    points: tuple[Point, ...]
    row_counts: RowCounts
    method_notes: tuple[str, ...] = ()

    SCALARS = ("y", "n", "dropped", "converged", "interrupted")
    TABLES = (
        Table("inclusion", "Inclusion probabilities by setting", top=15),
        Table("settings", "Model size by setting", top=50),
        Table("sizes", "Each size's probability and best R2, by setting", shown=False, top=50),
    )

    @property
    def dropped(self) -> int:
        return self.row_counts.dropped

    @property
    def converged(self) -> bool:
        """Whether every setting did."""
        return not any(point.doubts for point in self.points)

    @property
    def interrupted(self) -> bool:
        return self.points[-1].method.interrupted

    @property
    def inclusion(self) -> pd.DataFrame:
        """Variables × settings, best first by their mean over the settings."""
        pip = np.column_stack([point.pip for point in self.points])
        table = pd.DataFrame(pip, list(self.names), self._labels)
        return table.iloc[np.argsort(-pip.mean(axis=1), kind="stable")]

    @property
    def settings(self) -> pd.DataFrame:
        """Each setting's priors, its mean and likeliest model size, and its largest `mcse`."""
        return pd.DataFrame([_described(point) for point in self.points], self._labels)

    @property
    def sizes(self) -> pd.DataFrame:
        """Each setting's `Selection.sizes`, one under another."""
        tables = {one.label: sizes_table(one.size_probability, one.size_r2) for one in self.points}
        return pd.concat(tables, names=[None, "size"]).reset_index("size")

    @property
    def headline(self) -> str:
        rows, candidates = counted(self.n, "row"), self.points[0].method.candidates
        return (
            f"Prior sensitivity for {self.y!r}: {rows}, {counted(candidates, 'candidate')}, "
            f"{counted(len(self.points), 'setting')}"
            + ("" if self.converged else ": NOT CONVERGED")
        )

    @property
    def notes(self) -> tuple[str, ...]:
        doubts = (f"{point.label}: {doubt}" for point in self.points for doubt in point.doubts)
        return (*doubts, *self.row_counts.notes(), *self.method_notes, *self._movers())

    @property
    def _labels(self) -> list[str]:
        return [point.label for point in self.points]

    def _movers(self) -> list[str]:
        likely = np.array([point.pip > 0.5 for point in self.points])
        moved = [self.names[at] for at in np.flatnonzero(likely.any(axis=0) & ~likely.all(axis=0))]
        return [f"Above 0.5 in some settings only: {listed(moved, 10)}."] if moved else []


def _described(point: Point) -> dict[str, object]:
    chances = point.size_probability
    return {
        "prior": point.method.prior,
        "model_prior": point.method.model_prior,
        "mean_size": chances @ np.arange(len(chances)),
        "modal_size": chances.argmax(),
        "mcse": point.mcse,
        "converged": not point.doubts,
    }
