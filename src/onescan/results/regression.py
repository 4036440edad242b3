"""The result of `regress`: its tables, prose and plot."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from onescan.core.archive import stored
from onescan.core.words import counted
from onescan.models.families.gaussian import zero_one_hint
from onescan.models.linear_map import Scorer
from onescan.models.regression import CoefficientTests, LinearFit, PredictionInterval, t_tests
from onescan.output.text import number_text, p_text, tenths_text
from onescan.results import fixed_effects
from onescan.results.base import Table
from onescan.results.prose import GROUPED, Diagnosis, in_words, percent
from onescan.results.regression_base import (
    COEFFICIENTS_PLOT,
    MOST_SLOPES_DESCRIBED,
    RegressionBase,
)
from onescan.results.residual_plots import RESIDUAL_PLOTS
from onescan.results.validation import VALIDATION_TABLE, validation_prose, validation_table
from onescan.summary.residuals import ResidualSample
from onescan.summary.row_counts import whole_if_possible

# Within this factor of its rounding error, 1 − R² has fewer than four correct digits.
_NEARLY_PERFECT = 1e3
_ERRORS = {
    "robust": "Robust errors (HC3)",
    "hc1": "Robust errors (HC1)",
    "classical": "Classical errors, which assume independent rows of equal variance",
}


@stored("regression")
@dataclass(frozen=True, eq=False, repr=False)
class Regression(RegressionBase):
    """An ordinary or weighted least-squares fit with an intercept.

    Attributes:
        level: The confidence level of the coefficients' intervals.
    """

    fit: LinearFit
    level: float = 0.95

    _STATISTIC = "t"

    @property
    def y(self) -> str:
        """The name of the response."""
        return self.fit.y

    @property
    def family(self) -> str:
        """Always `gaussian`. The other families give a `GeneralizedRegression`."""
        return "gaussian"

    @property
    def df(self) -> int | float:
        """The residual degrees of freedom."""
        return whole_if_possible(self.fit.df)

    @property
    def parameters(self) -> int:
        return len(self.fit.kept) + (self.fit.effects.rank if self.fit.effects else 1) + 1

    @property
    def _errors_names(self) -> dict[str, str]:
        return _ERRORS

    @property
    def grouped(self) -> bool:
        """Whether the rows seem to come in groups that `cluster` did not declare."""
        return self.fit.grouping is not None

    @property
    def r2(self) -> float:
        """R², the share of the response's variance that the model explains."""
        return 1 - self._relative_rss

    @property
    def _relative_rss(self) -> float:
        fit, effects = self.fit, self.fit.effects
        return fit.relative_rss * (1 if effects is None else fit.y_squares / effects.y_squares)

    @property
    def within_r2(self) -> float | None:
        """With `absorb`, the share that the predictors explain of what the fixed effects leave."""
        return None if self.fit.effects is None else 1 - self.fit.relative_rss

    @property
    def adjusted_r2(self) -> float:
        """R² adjusted for the number of predictors: 1 − (1 − R²)(n − 1) / df."""
        return 1 - self._relative_rss * (self.n - 1) / self.df

    @property
    def sigma(self) -> float:
        """The residual standard deviation."""
        return self.fit.sigma

    @property
    def f(self) -> float:
        """The F statistic against the intercept alone, or the absorbed effects alone."""
        return self.fit.f_test()[0]

    @property
    def f_p(self) -> float:
        """The p-value of `f`."""
        return self.fit.f_test()[1]

    @property
    def coefficients(self) -> pd.DataFrame:
        """A row for the intercept and each slope, in the data's own units.

        The columns are the `estimate`, its standard error `se`, the `t` statistic, the two-sided
        p-value `p`, and the `lower` and `upper` confidence limits. A factor has a row for each
        level but its baseline. An aliased column's row is NaN. Absorbed effects replace the
        intercept.
        """
        return self._stacked_coefficients([self])[0]

    @staticmethod
    def _tests_of(results: Sequence[Any]) -> CoefficientTests:
        return t_tests([one.fit for one in results])

    @property
    def _has_intercept(self) -> bool:
        return self.fit.effects is None

    @property
    def factor_tests(self) -> pd.DataFrame:
        """The F test of each factor given the other variables: its `df`, `f` and p-value `p`."""
        gains = self.fit.factor_gains
        rows = [(count, *self.fit.f_test(name)) for name, (count, _) in gains.items()]
        # From an empty list, pandas takes several times as long.
        return pd.DataFrame(rows or np.empty((0, 3)), list(gains), ["df", "f", "p"])

    @property
    def cross_validation(self) -> pd.DataFrame | None:
        """Held-out errors, or None unless `folds` was given.

        There is a row for each fold and one for `all`, with `n`, `mse`, `rmse` and `r2`. The last
        is relative to predicting the mean of the training rows.
        """
        return validation_table(self.fit.validation)

    def _interval_scorer(self, level: float) -> Scorer:
        return PredictionInterval(self.fit, level)

    @property
    def headline(self) -> str:
        count, df = len(self.fit.kept), min(self.clusters.values(), default=self.df + 1) - 1
        r2, adjusted, sigma, f = map(number_text, (self.r2, self.adjusted_r2, self.sigma, self.f))
        p = p_text(self.f_p)
        within = "" if self.within_r2 is None else f", within {number_text(self.within_r2)}"
        lines = [
            f"Regression of {self.y!r}: {counted(self.n, 'row')}, {counted(count, 'predictor')}, "
            f"{100 * self.level:g}% intervals",
            *fixed_effects.headlines(self.fit.effects),
            f"R2 {r2} (adjusted {adjusted}{within}), sigma {sigma}"
            + (f", F {f} on {count:,} and {df:,} df, p {p}" if not np.isnan(self.f) else ""),
            f"Log likelihood {tenths_text(self.log_likelihood)}, {self._criteria}",
            self._errors_line,
            *self._warnings,
        ]
        return "\n".join(lines)

    @property
    def _warnings(self) -> list[str]:
        return [*[GROUPED] * self.grouped, *super()._warnings]

    @property
    def notes(self) -> tuple[str, ...]:
        notes = [*filter(None, [self.fit.grouping])]
        notes += fixed_effects.row_notes(self.fit.effects, self.fit.columns.row_counts)
        notes += self._aliasing_notes()
        if self.fit.inference is not None and self.fit.relative_rss:
            notes += self.fit.inference.notes
        notes += self._column_notes()
        if not self.fit.relative_rss:
            notes.append(
                f"The fit is perfect to within rounding, so the standard errors are 0. "
                f"Check that no predictor is derived from {self.y!r}."
            )
        elif self.fit.relative_rss < _NEARLY_PERFECT * self.fit.resolution:
            notes.append("The residuals are near rounding error, so sigma and se have few digits.")
        return (*notes, *zero_one_hint(self.y, self.n, self.fit.y_mean, self.fit.y_squares))

    @property
    def _nearly_collinear(self) -> tuple[str, ...]:
        return self.fit.nearly_collinear()

    @property
    def _predicted(self) -> str:
        return self.y

    @property
    def _sample(self) -> ResidualSample | None:
        return self.fit.sample

    def _title(self) -> str:
        return f"Regression of {self.y}"

    def _finding(self) -> list[str]:
        slopes, level = self._slopes(), f"{100 * self.level:g}%"
        if slopes.empty:
            left = "its fixed effects" if self.absorbed else f"the mean of {self.y}"
            return [f"No predictor could be estimated, so the model is just {left}."]
        significant = slopes[slopes["significant"]]
        lines = [
            f"A linear model with {counted(len(slopes), 'predictor')} explains {percent(self.r2)} "
            f"of the variance of {self.y}. Its typical error is {number_text(self.sigma)}.",
            *fixed_effects.prose(self.fit.effects),
            *validation_prose(self.cross_validation),
        ]
        if self.fit.grouping is not None:
            return [self.fit.grouping, *lines]
        if significant.empty:
            return [
                *lines,
                f"No single predictor has a clear effect: every {level} interval includes 0.",
            ]
        lines.append(f"The {level} interval excludes 0 for {in_words(list(significant.index))}.")
        for name, row in significant.head(MOST_SLOPES_DESCRIBED).iterrows():
            estimate, lower, upper = map(number_text, row[["estimate", "lower", "upper"]])
            lines.append(
                f"With the others held fixed, {self._step(name)} goes with a change of "
                f"{estimate} in {self.y} (from {lower} to {upper})."
            )
        return lines

    def _diagnosis(self) -> Diagnosis:
        return self._conditioning("There was nothing to converge: least squares is solved exactly.")

    SCALARS = (
        *("y", "n", "dropped", "df", "r2", "adjusted_r2", "sigma", "f", "f_p", "level"),
        *("log_likelihood", "parameters", "aic", "bic"),
        *(
            "aliased",
            "dependencies",
            "baselines",
            "ill_conditioned",
            "errors",
            "clusters",
            "grouped",
        ),
        *("absorbed", "singletons", "within_r2"),
    )
    TABLES = (
        Table("coefficients", "Coefficients", top=60, p_values=("p",)),
        Table("factor_tests", "F test of each factor, given the other variables", p_values=("p",)),
        VALIDATION_TABLE,
        fixed_effects.EFFECTS_TABLE,
    )
    PLOTS: ClassVar = {"coefficients": COEFFICIENTS_PLOT, **RESIDUAL_PLOTS}
    GLOSSARY = (
        "se is the standard error of the estimate, and lower and upper are the ends of its "
        "interval. p is the p-value against no effect."
    )
    CAVEAT = "These are associations, and do not show cause."
