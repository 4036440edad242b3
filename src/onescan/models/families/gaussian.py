"""A response that is observed, with normal errors."""

from collections.abc import Sequence

import numpy as np

from onescan.core.arrays import Floats
from onescan.models.families.base import Family
from onescan.models.selection.posterior.predictive import AveragedModel


class Gaussian(Family):
    name = "gaussian"
    title = "Selection"

    def predictions(
        self, model: AveragedModel, means: Floats, quantiles: Sequence[float]
    ) -> Floats:
        return np.array([means.mean(axis=0), *(model.quantile(means, at) for at in quantiles)])
