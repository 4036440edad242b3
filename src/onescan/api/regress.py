"""Linear regression on a table or a summary."""

from typing import Any, Unpack

from onescan.api.groups import fit_each
from onescan.api.recording import recorded
from onescan.core import progress
from onescan.models.regression import fit_regression, too_few_rows
from onescan.results.predict import checked_level
from onescan.results.regression import Regression
from onescan.scan.dataset import Dataset
from onescan.scan.hold import is_wide
from onescan.scan.open import one_response, open_dataset
from onescan.scan.options import Columns, ReadOptions
from onescan.scan.summarize import summaries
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
    dataset = open_dataset(
        data, columns, options, responses=(one_response(y),), folds=folds, seed=seed
    )
    _refuse_wide(dataset)
    imputes = options.get("missing") == "mean"

    def fit(summary: Summary) -> Regression:
        fitted = fit_regression(summary, dataset.y, imputes=imputes, validate=bool(folds))
        return Regression(fitted, level)

    made = summaries(dataset)
    with progress.task("Fitting"):
        return fit_each(dataset, made, fit)


def _refuse_wide(dataset: Dataset) -> None:
    """Spare the summary of a table that is far too wide, whatever the error in its row count."""
    width, rows = (
        len(dataset.plan.numbers) - 1,
        dataset.estimated_rows() if is_wide(dataset) else None,
    )
    if rows is not None and 2 * rows < width:
        raise too_few_rows(f"about {rows:,} rows", width)
