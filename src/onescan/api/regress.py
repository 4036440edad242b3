"""Linear regression on a table or a summary."""

from typing import Unpack

from onescan.api.groups import fit_each
from onescan.api.options import Data, RegressOptions, Response
from onescan.api.recording import recorded
from onescan.core import progress
from onescan.core.options import with_options
from onescan.models.regression import fit_regression, too_few_rows
from onescan.results.groups import Groups
from onescan.results.regression import Regression
from onescan.scan.dataset import Dataset
from onescan.scan.hold import is_wide
from onescan.scan.open import one_response, open_dataset
from onescan.scan.options import ChosenColumns
from onescan.scan.summarize import summaries
from onescan.summary.summary import Summary


@recorded
@with_options
def regress(
    data: Data, y: Response, columns: ChosenColumns = None, **options: Unpack[RegressOptions]
) -> Regression | Groups[Regression]:
    """Least-squares regression of `y` on the columns, with an intercept.

    Returns:
        A `Regression`, or with `by` a `Groups` of them.
    """
    folds, seed = options["folds"], options["seed"]
    dataset = open_dataset(
        data, columns, options, responses=(one_response(y),), folds=folds, seed=seed
    )
    _refuse_wide(dataset)
    imputes = options["missing"] == "mean"

    def fit(summary: Summary) -> Regression:
        fitted = fit_regression(summary, dataset.y, imputes=imputes, validate=bool(folds))
        return Regression(fitted, options["level"])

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
