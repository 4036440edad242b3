"""Principal component analysis of a table or a summary."""

from typing import Any, Unpack

from onescan.api.reading import read
from onescan.api.recording import recorded
from onescan.core import progress
from onescan.models.pca import check_components, fit_components
from onescan.results.pca import PCA
from onescan.scan.options import Columns, ReadOptions
from onescan.summary.sample import Sample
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
    reading = read(data, columns, options)
    imputes = options.get("missing") == "mean"

    def fit(form: Summary | Sample) -> PCA:
        return PCA(fit_components(form, components, scale=bool(scale), imputes=imputes), components)

    forms = reading.smallest_form("Name fewer columns.")
    with progress.task("Finding components"):
        return reading.fit_each(forms, fit)
