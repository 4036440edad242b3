"""The linear regression that users hold."""

from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import pandas as pd

from onescan.core.archive import stored
from onescan.core.words import counted, listed
from onescan.models.linear_map import LinearMap, Scorer
from onescan.models.regression import LinearFit, PredictionInterval, without_baselines
from onescan.output.text import Excerpt, number_text, p_text
from onescan.results.base import Table
from onescan.results.scoring import Predictor
from onescan.results.validation import VALIDATION_TABLE, validation_table
from onescan.summary.row_counts import whole_if_possible
from onescan.summary.terms import INTERCEPT

# Past this variance inflation, cross-products leave a slope with fewer than five sure digits.
_ILL_CONDITIONED = 1e10
# Within this factor of what rounding can explain, 1 − R² has fewer than four.
_NEARLY_PERFECT = 1e3
_MOST_DEPENDENCIES_TOLD = 5


@stored("regression")
@dataclass(frozen=True, eq=False, repr=False)
class Regression(Predictor):
    """A least-squares fit with an intercept. `level` is that of the coefficients' intervals."""

    fit: LinearFit
    level: float = 0.95

    SCALARS = (
        *("y", "n", "dropped", "df", "r2", "adjusted_r2", "sigma", "f", "f_p", "level"),
        *("aliased", "dependencies", "baselines", "ill_conditioned"),
    )
    TABLES = (
        Table("coefficients", "Coefficients", top=60),
        Table("factor_tests", "F test of each factor, given the other variables"),
        VALIDATION_TABLE,
    )

    @property
    def y(self) -> str:
        return self.fit.y

    @property
    def n(self) -> int | float:
        return whole_if_possible(self.fit.columns.weight)

    @property
    def dropped(self) -> int:
        return self.fit.columns.row_counts.dropped

    @property
    def df(self) -> int | float:
        """The residual degrees of freedom."""
        return whole_if_possible(self.fit.df)

    @property
    def r2(self) -> float:
        return 1 - self.fit.unexplained

    @property
    def adjusted_r2(self) -> float:
        return 1 - self.fit.unexplained * (self.n - 1) / self.df

    @property
    def sigma(self) -> float:
        """The residual standard deviation."""
        return self.fit.sigma

    @property
    def f(self) -> float:
        """The F statistic against the intercept alone."""
        return self.fit.f_test(len(self.fit.kept), self.r2)[0]

    @property
    def f_p(self) -> float:
        return self.fit.f_test(len(self.fit.kept), self.r2)[1]

    @property
    def aliased(self) -> tuple[str, ...]:
        """The columns that are constant or a combination of earlier ones, and so not estimated."""
        return tuple(self.fit.dependencies)

    @property
    def dependencies(self) -> dict[str, tuple[str, ...]]:
        """What each aliased column is a combination of, besides the intercept."""
        return dict(self.fit.dependencies)

    @property
    def baselines(self) -> dict[str, str]:
        """The level of each factor that its other levels are compared with."""
        return {name: levels[0] for name, levels in self.fit.columns.terms.levels.items()}

    @property
    def ill_conditioned(self) -> bool:
        """Whether columns are so nearly collinear that the coefficients cannot be trusted."""
        return bool(self._nearly_collinear())

    @property
    def coefficients(self) -> pd.DataFrame:
        """An aliased column's row is NaN."""
        fit, terms = self.fit, self.fit.columns.terms
        estimate, se = fit.estimates(), fit.sigma * fit.unit_errors()
        half = fit.t_quantile(self.level) * se
        values = np.column_stack([estimate, se, *fit.t_tests(), estimate - half, estimate + half])
        columns = ["estimate", "se", "t", "p", "lower", "upper"]
        shown = without_baselines(terms)
        table = pd.DataFrame(values, np.r_[-1, fit.kept], columns).reindex(np.r_[-1, shown])
        return table.set_axis([INTERCEPT, *(terms.labels[at] for at in shown)])

    @property
    def factor_tests(self) -> pd.DataFrame:
        gains = self.fit.factor_gains
        rows = [(count, *self.fit.f_test(count, gain)) for count, gain in gains.values()]
        return pd.DataFrame(rows, list(gains), ["df", "f", "p"])

    @property
    def cross_validation(self) -> pd.DataFrame | None:
        """The held-out error of each fold and of `all`, if `folds` was given."""
        return validation_table(self.fit.validation)

    @property
    def linear_map(self) -> LinearMap:
        return self.fit.linear_map

    @property
    def binary(self) -> tuple[str, ...]:
        return self.fit.columns.binary()

    def interval_scorer(self, level: float) -> Scorer:
        return PredictionInterval(self.fit, level)

    def excerpt(self, name: str, top: int) -> Excerpt | None:
        excerpt = super().excerpt(name, top)
        return excerpt and replace(excerpt, p_values=("p",))

    @property
    def headline(self) -> str:
        count = len(self.fit.kept)
        r2, adjusted, sigma, f = map(number_text, (self.r2, self.adjusted_r2, self.sigma, self.f))
        p = p_text(self.f_p)
        lines = [
            f"Regression of {self.y!r}: {counted(self.n, 'row')}, {counted(count, 'predictor')}, "
            f"{100 * self.level:g}% intervals",
            f"R2 {r2} (adjusted {adjusted}), sigma {sigma}"
            + (f", F {f} on {count:,} and {self.df:,} df, p {p}" if count else ""),
        ]
        if self.ill_conditioned:
            lines.append("ILL-CONDITIONED: do not trust these coefficients.")
        return "\n".join(lines)

    @property
    def notes(self) -> tuple[str, ...]:
        notes = [*self.fit.columns.row_counts.notes(), *self._aliasing_notes()]
        terms = self.fit.columns.terms
        if baselines := [terms.labels[terms.columns_of(name)[0]] for name in terms.levels]:
            notes.append(f"Each level is compared with its factor's first: {listed(baselines)}.")
        if nearly_collinear := self._nearly_collinear():
            notes.append(
                f"Ill-conditioned: {listed(nearly_collinear)} are so nearly collinear that "
                "cross-products cannot separate them. Their coefficients may be wrong in every "
                "digit, and a column marked as aliased may not be. Drop some of them, or centre "
                "a variable before you take its powers."
            )
        if not self.fit.unexplained:
            notes.append(
                f"The fit is perfect to within rounding, so the standard errors are 0. "
                f"Check that no predictor is derived from {self.y!r}."
            )
        elif self.fit.unexplained < _NEARLY_PERFECT * self.fit.resolution:
            notes.append("The residuals are near rounding error, so sigma and se have few digits.")
        return tuple(notes)

    def _nearly_collinear(self) -> list[str]:
        columns = self.fit.kept[self.fit.inflation() > _ILL_CONDITIONED]
        return [self.fit.columns.terms.labels[at] for at in columns]

    def _aliasing_notes(self) -> list[str]:
        constant = [name for name, others in self.fit.dependencies.items() if not others]
        combined = {name: others for name, others in self.fit.dependencies.items() if others}
        notes = [f"Aliased, as constant: {listed(constant, 10)}."] if constant else []
        for name, others in islice(combined.items(), _MOST_DEPENDENCIES_TOLD):
            notes.append(f"Aliased: {name!r} is a linear function of {listed(others)}.")
        if more := [*combined][_MOST_DEPENDENCIES_TOLD:]:
            notes.append(f"Also aliased: {listed(more)}.")
        return notes
