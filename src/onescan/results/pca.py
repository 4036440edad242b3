"""The principal components that users hold."""

from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
import pandas as pd

from onescan.core.archive import stored
from onescan.core.words import counted, listed
from onescan.models.linear_map import LinearMap
from onescan.models.pca import Components, divisors, is_count
from onescan.output.text import Excerpt
from onescan.results.base import Table
from onescan.results.scoring import LinearResult, ScoreOptions, score
from onescan.summary.row_counts import whole_if_possible

_MOST_COMPONENTS_SHOWN = 6


@stored("pca")
@dataclass(frozen=True, eq=False, repr=False)
class PCA(LinearResult):
    """The components of a covariance or correlation matrix, largest first."""

    fit: Components
    asked: float | None = None

    SCALARS = ("n", "dropped", "scale", "variances", "explained", "total_variance", "constant")
    TABLES = (Table("components", "Components", top=10), Table("loadings", "Loadings"))
    MAIN_TABLE = "loadings"

    @property
    def n(self) -> int | float:
        return whole_if_possible(self.fit.columns.weight)

    @property
    def dropped(self) -> int:
        return self.fit.columns.row_counts.dropped

    @property
    def scale(self) -> bool:
        return self.fit.scaled

    @property
    def total_variance(self) -> float:
        return self.fit.total

    @property
    def constant(self) -> tuple[str, ...]:
        """The columns that never vary. Their loadings are 0."""
        columns = self.fit.columns
        return tuple(columns.terms.labels[at] for at in np.flatnonzero(columns.squares == 0))

    @property
    def variances(self) -> "pd.Series[float]":
        return pd.Series(self.fit.variances, index=self._names, name="variance")

    @property
    def explained(self) -> "pd.Series[float]":
        """Each component's share of the total variance."""
        return (self.variances / self.fit.total).rename("explained")

    @property
    def components(self) -> pd.DataFrame:
        shares = self.explained
        return pd.DataFrame(
            {"variance": self.variances, "explained": shares, "cumulative": shares.cumsum()}
        )

    @property
    def loadings(self) -> pd.DataFrame:
        """Variables × components. Each column has length 1."""
        labels = list(self.fit.columns.terms.labels)
        return pd.DataFrame(self.fit.directions, labels, self._names)

    @property
    def linear_map(self) -> LinearMap:
        columns, weights = self.fit.columns, self.fit.directions
        if self.scale:
            weights = weights / divisors(columns, True)[:, None]
        zeros = np.zeros(len(self._names))
        names = tuple(self._names)
        return LinearMap(columns.terms, columns.mean, weights, zeros, names, columns.fills())

    @property
    def binary(self) -> tuple[str, ...]:
        return self.fit.columns.binary()

    def transform(self, data: object, **options: Unpack[ScoreOptions]) -> Any:
        """A DataFrame with the scores of each row.

        With `output`, the rows stream to that CSV, TSV or Parquet file and nothing is returned.
        """
        return score(self.linear_map, data, **options)

    @property
    def headline(self) -> str:
        width, count = self.fit.directions.shape
        matrix = "correlation" if self.scale else "covariance"
        return (
            f"PCA of the {matrix} matrix: {counted(self.n, 'row')}, {counted(width, 'column')}\n"
            f"{self.explained.sum():.1%} of the variance is in {counted(count, 'component')}"
        )

    @property
    def notes(self) -> tuple[str, ...]:
        notes = list(self.fit.columns.row_counts.notes())
        if constant := self.constant:
            notes.append(f"Constant, so with loadings of 0: {listed(constant, 10)}.")
        width, count = self.fit.directions.shape
        possible = min(width - len(constant), self.fit.columns.row_counts.used - 1)
        if self.asked is None:
            expected: float = possible
        else:
            expected = self.asked if is_count(self.asked) else 0
        if count < expected:
            notes.append(f"The numerical rank is {count:,}, so there are no more components.")
        return tuple(notes)

    def excerpt(self, name: str, top: int) -> Excerpt | None:
        if name != "loadings":
            return super().excerpt(name, top)
        width, count = self.fit.directions.shape
        shown = self.fit.directions[
            :, : count if top >= max(width, 100) else _MOST_COMPONENTS_SHOWN
        ]
        largest = np.sort(np.argsort(-np.abs(shown).max(axis=1), kind="stable")[:top])
        labels = [self.fit.columns.terms.labels[at] for at in largest]
        frame = pd.DataFrame(shown[largest], labels, self._names[: shown.shape[1]])
        return Excerpt(frame, width, count, "largest")

    @property
    def _names(self) -> list[str]:
        return [f"PC{number + 1}" for number in range(len(self.fit.variances))]
