"""A fitted likelihood, and what it does to new rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from onescan.core.archive import stored
from onescan.core.arrays import Floats, Ints
from onescan.models.columns import FittedColumns
from onescan.models.families.base import Family
from onescan.models.inference import Inference
from onescan.models.linear_map import Inputs, LinearMap, SameInputs
from onescan.models.relations import Relations
from onescan.models.scoring import HeldOutScores, PredictedRows
from onescan.models.small_samples import has_fallen
from onescan.models.wald import Estimates

# The last two rows of a covariance: the linear predictor at the columns' means, and log σ.
AT_MEAN, LOG_SIGMA = -2, -1


@stored("likelihood-fit", outcome="family")
@dataclass(frozen=True, eq=False)
class LikelihoodFit:
    """The linear predictor is `at_mean` + `slopes` · (columns − their means).

    Only the `kept` slopes are estimates. An aliased one is 0. A separated one is large enough to
    give the predictions their limits, and means nothing else.
    """

    family: Family
    columns: FittedColumns
    kept: Ints
    at_mean: float
    slopes: Floats
    # NaN unless the model is one of log time.
    sigma: float
    # Classical, for the intercept, the kept slopes, `AT_MEAN` and `LOG_SIGMA`.
    covariance: Floats
    # Without this, the errors are classical. Its covariance has the same rows.
    inference: Inference | None
    log_likelihood: float
    null_log_likelihood: float
    # That of a coefficient for each row, or 0 where the deviance is just −2 · log likelihood.
    saturated_log_likelihood: float
    dependencies: Mapping[str, tuple[str, ...]]
    relations: Relations | None
    nearly_collinear: tuple[str, ...]
    # The coefficients with no finite estimate, and the columns or levels that cause that.
    separated: tuple[str, ...]
    separating: tuple[str, ...]
    # The log likelihood of each family that was fitted too, and found worse.
    rivals: Mapping[str, float]
    validation: HeldOutScores | None = None
    # Rows give people away, so these are never saved.
    predicted: PredictedRows | None = None

    @cached_property
    def linear_map(self) -> LinearMap:
        columns, outputs = self.columns, ("linear_predictor",)
        parts = columns.terms, columns.mean, self.slopes[:, None], np.array([self.at_mean])
        return LinearMap(*parts, outputs, columns.imputations(), relations=self.relations)

    @property
    def used_covariance(self) -> Floats:
        return self.covariance if self.inference is None else self.inference.covariance

    def estimates(self) -> Floats:
        """The intercept, then the kept columns' slopes."""
        return np.append(self.at_mean - self.slopes @ self.columns.mean, self.slopes[self.kept])

    def for_tests(self) -> Estimates:
        classical = self.covariance[:AT_MEAN, :AT_MEAN], 1.0, np.inf
        parts = self.columns, self.kept, self.estimates(), *classical, self.inference
        return Estimates(*parts, self.relations, self.dependencies, self.separated)

    def standard_errors(self) -> Floats:
        return np.sqrt(self.used_covariance.diagonal()[:AT_MEAN])

    def test_df(self) -> Floats:
        """Infinite for a normal test, finite where few rows or clusters call for a t, or NaN."""
        if self.inference is None:
            return np.full(1 + len(self.kept), np.inf)
        df = self.inference.df
        is_ample = (df == df[0]) & (not self.inference.clusters)
        return np.where(is_ample, np.inf, np.where(df > 0, df, np.nan))

    def log_ratios(self, kind: str) -> tuple[Floats, Floats]:
        """For the kept columns, with standard errors by the delta method."""
        slopes, sigma = self.slopes[self.kept], self.sigma
        logs = self.family.log_ratios(kind, slopes, np.array(sigma))
        if kind != "hazard" or np.isnan(sigma):
            return logs, self.standard_errors()[1:]

        def variances_by(covariance: Floats) -> Floats:
            own, beside = covariance.diagonal()[1:AT_MEAN], covariance[LOG_SIGMA, 1:AT_MEAN]
            found: Floats = own - 2 * slopes * beside + slopes**2 * covariance[LOG_SIGMA, LOG_SIGMA]
            return found

        return logs, self._errors(variances_by) / sigma

    @property
    def model_df(self) -> int:
        """The number of slopes, with those that are separated."""
        terms = self.columns.terms
        return len(self.kept) + len(set(self.separated).intersection(terms.labels))

    def model_test(self) -> tuple[float, float]:
        """χ² and its p-value: the likelihood ratio, or with robust errors Wald's."""
        if not self.model_df or (self.inference is not None and self.separated):
            return np.nan, np.nan
        if self.inference is not None:
            return self.inference.model_test[0] * self.model_df, self.inference.model_test[1]
        chi2 = max(2 * (self.log_likelihood - self.null_log_likelihood), 0)
        return chi2, float(special.chdtrc(self.model_df, chi2))

    def factor_test(self, name: str) -> tuple[int, float, float]:
        """Wald's: its degrees of freedom, χ² and p-value. A separated level leaves it none."""
        terms = self.columns.terms
        places = np.flatnonzero(np.isin(self.kept, levels := terms.columns_of(name)))
        lost = sum(terms.labels[at] in self.separated for at in levels)
        if lost:
            return len(places) + lost, np.nan, np.nan
        estimates = self.for_tests()
        if not (count := len(rows := estimates.estimable_rows(levels))):
            return 0, np.nan, np.nan
        if self.inference is not None:
            f, p = self.inference.factor_tests[name]
            return count, f * count, p
        tested = rows @ estimates.values
        chi2 = float(tested @ np.linalg.solve(rows @ estimates.inverse @ rows.T, tested))
        return count, chi2, float(special.chdtrc(count, chi2))

    def linear_errors(self, matrix: Floats) -> Floats:
        """The standard error of the linear predictor at each of columns × rows."""
        centred = matrix[self.kept] - self.columns.mean[self.kept, None]
        design = np.vstack([centred, np.ones(centred.shape[1])])

        def variances_by(covariance: Floats) -> Floats:
            square = covariance[1:-1, 1:-1]
            half = self.columns.times_centred(square[:, :-1], self.kept, matrix) + square[:, -1:]
            found: Floats = np.einsum("ij,ij->j", half, design)
            return found

        return self._errors(variances_by)

    def _errors(self, variances_by: Callable[[Floats], Floats]) -> Floats:
        """Of some combinations of the estimates, from their variances under a covariance."""
        variances = variances_by(self.used_covariance)
        if self.inference is not None and self.inference.one_way:
            larger = np.maximum(*map(variances_by, self.inference.one_way))
            variances = np.where(has_fallen(variances, larger), larger, variances)
        errors: Floats = np.sqrt(variances.clip(0))
        return errors


@dataclass(frozen=True, eq=False)
class LikelihoodScorer(SameInputs):
    """Scores rows with `function`, a family's method of the linear predictors and σ, at the
    linear predictor and at each end of its confidence interval.
    """

    fit: LikelihoodFit
    outputs: tuple[str, ...]
    function: Callable[[Floats, Floats], Floats]
    half_width: float

    def __post_init__(self) -> None:
        # It may be sent to other machines.
        object.__setattr__(self, "fit", replace(self.fit, predicted=None))

    @property
    def _inputs(self) -> Inputs:
        return self.fit.linear_map

    def __call__(self, matrix: Floats) -> Floats:
        eta, half = self.fit.linear_map(matrix), self.half_width * self.fit.linear_errors(matrix)
        points = eta, eta - half, eta + half
        return np.vstack([self.function(one, np.array([self.fit.sigma])) for one in points])
