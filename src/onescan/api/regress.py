"""Linear regression on a table or a summary."""

from typing import Any, Unpack

from onescan.api.reading import Reading, read
from onescan.api.recording import recorded
from onescan.core import progress
from onescan.core.errors import ColumnError
from onescan.core.names import as_names
from onescan.models.regression import fit_regression, too_few_rows
from onescan.results.regression import Regression
from onescan.results.scoring import checked_level
from onescan.scan.hold import is_wide
from onescan.scan.options import Columns, ReadOptions
from onescan.sources.base import Source
from onescan.summary.summary import Summary


@recorded
def regress(
    data: object,
    y: str,
    columns: Columns = None,
    *,
    level: float = 0.95,
    folds: int | None = None,
    seed: int = 0,
    **options: Unpack[ReadOptions],
) -> Any:
    """The least-squares `Regression` of `y` on the columns, or with `by` one for each group.

    `level` is that of the intervals. `folds` adds cross-validation, in folds dealt by `seed`.
    """
    level = checked_level(level, "level")
    if not as_names(y):
        raise ColumnError("Name the response, as `y`.")
    reading = read(data, columns, options, y=y, folds=folds, seed=seed)
    _refuse_wide(reading)
    imputes = options.get("missing") == "mean"

    def fit(summary: Summary) -> Regression:
        fitted = fit_regression(summary, reading.y, imputes=imputes, validate=bool(folds))
        return Regression(fitted, level)

    summaries = reading.summaries()
    with progress.task("Fitting"):
        return reading.fit_each(summaries, fit)


def _refuse_wide(reading: Reading) -> None:
    """Spare the summary of a table that is far too wide, whatever the error in its row count."""
    data, width = reading.data, len(reading.plan.numbers) - 1
    if isinstance(data, Source) and is_wide(data, reading.plan):
        rows = data.estimated_rows()
        if rows is not None and 2 * rows < width:
            raise too_few_rows(f"about {rows:,} rows", width)
