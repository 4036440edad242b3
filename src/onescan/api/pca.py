"""Principal component analysis of a table or a summary."""

from typing import Any, Unpack

from onescan.api.groups import fit_each
from onescan.api.recording import recorded
from onescan.core import progress
from onescan.models.pca import check_components, fit_components
from onescan.results.pca import PCA
from onescan.scan.hold import smallest_form
from onescan.scan.open import open_dataset
from onescan.scan.options import Columns, ReadOptions
from onescan.summary.rows import Rows
from onescan.summary.summary import Summary


@recorded
def pca(
    data: object,
    columns: Columns = None,
    *,
    components: float | None = None,
    scale: bool = False,
    **options: Unpack[ReadOptions],
) -> Any:
    """The exact `PCA` of the covariance matrix, or with `scale` of the correlation matrix.

    `components` is a count, or the share of the variance to reach. With `by`, each group has one.
    """
    check_components(components)
    dataset = open_dataset(data, columns, options)
    imputes = options.get("missing") == "mean"

    def fit(form: Summary | Rows) -> PCA:
        return PCA(fit_components(form, components, scale=bool(scale), imputes=imputes), components)

    forms = smallest_form(dataset, "Name fewer columns.")
    with progress.task("Finding components"):
        return fit_each(dataset, forms, fit)
