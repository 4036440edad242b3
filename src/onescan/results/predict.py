"""The results that can be applied to new rows: `predict`, `transform` and `sql`."""

from abc import abstractmethod
from numbers import Real
from typing import TYPE_CHECKING, Unpack

import pandas as pd

from onescan.core.errors import Error
from onescan.models.linear_map import LinearMap, Scorer
from onescan.results.base import Result
from onescan.results.scoring import ScoreOptions, score
from onescan.scan.options import Columns

if TYPE_CHECKING:
    from pyspark.sql import DataFrame as SparkDataFrame


class LinearResult(Result):
    """A result whose outputs are a linear function of a row's terms, and so have a form in SQL."""

    @property
    @abstractmethod
    def linear_map(self) -> LinearMap:
        """The function from a row's terms to its outputs."""

    @property
    @abstractmethod
    def _binary(self) -> tuple[str, ...]:
        """The numeric variables that held only 0 and 1, which a database may store as booleans."""

    def _scorer(self, interval: float | None = None) -> Scorer:
        if interval is not None:
            raise Error("`interval` is for predictions, and this model gives scores.")
        return self.linear_map

    def sql(self, dialect: str = "duckdb", table: str = "data", *, keep: Columns = None) -> str:
        """The SELECT statement that scores rows inside a database.

        It gives a PCA's scores or a model's predictions. For a survival or probit model, it gives
        the `linear_predictor`.

        Args:
            dialect: `duckdb`, `postgres`, `mysql` or `sqlite`.
            table: The table that the statement reads.
            keep: Columns of the table to copy beside the results.

        Returns:
            The statement's text.
        """
        from onescan.output.scoring_sql import scoring_sql

        return scoring_sql(self.linear_map, dialect, table, keep, self._binary)


class Predictor(LinearResult):
    """A model of a response."""

    @property
    @abstractmethod
    def y(self) -> str:
        """The name of the response."""

    @abstractmethod
    def _interval_scorer(self, level: float) -> Scorer:
        """A scorer with the outputs `prediction`, `lower` and `upper`."""

    def _scorer(self, interval: float | None = None) -> Scorer:
        if interval is None:
            return self.linear_map
        return self._interval_scorer(checked_level(interval, "interval"))

    def _with_names(self, data: object) -> object:
        """The data to score, for a model that must name an array's columns itself."""
        return data

    def predict(
        self, data: object, *, interval: float | None = None, **options: Unpack[ScoreOptions]
    ) -> "pd.Series[float] | pd.DataFrame | SparkDataFrame | None":
        """Predict the response of each row.

        The prediction is the mean. For a survival model it is the median time, and for a probit
        model the probability of the `positive` value. It is missing for a row that lacks a
        predictor which the fit did not impute.

        Args:
            data: Any table that has the model's predictors.
            interval: The level of an interval, such as 0.95. It is for a new observation, or in
                a probit model for the probability.
            where: A SQL condition that picks the rows to score.
            keep: Columns of `data` to copy beside the results.
            output: A CSV, TSV or Parquet file to stream the results to, in constant memory.
            threads: The number of threads. By default, one for each core.

        Returns:
            A Series named `prediction`. With `interval`, which adds `lower` and `upper`, or with
            `keep`, a DataFrame. For Spark data, a Spark DataFrame. With `output`, None.
        """
        scores = score(self._scorer(interval), self._with_names(data), [self.y], **options)
        if isinstance(scores, pd.DataFrame) and scores.shape[1] == 1:
            return scores.iloc[:, 0]
        return scores


def checked_level(level: float, option: str) -> float:
    if not (isinstance(level, Real) and 0 < level < 1):
        raise Error(f"`{option}` must be between 0 and 1, such as 0.95, not {level!r}.")
    return float(level)
