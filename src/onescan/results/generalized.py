"""The result of `regress` for a yes/no response, a count or a survival time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from onescan.core.archive import stored
from onescan.core.errors import Error
from onescan.core.messages import Message, option
from onescan.core.words import counted, listed
from onescan.models.families.base import Family, family_named
from onescan.models.likelihood.fit import LikelihoodFit, LikelihoodScorer
from onescan.models.linear_map import Linked, Scorer
from onescan.models.regression import CoefficientTests, t_quantile, without_baselines
from onescan.models.scoring import PredictedRows
from onescan.output.plots.canvas import Canvas, NothingToDrawError
from onescan.output.text import number_text, p_text, tenths_text
from onescan.results.base import Table
from onescan.results.family_predictor import FAMILY_PLOTS, FamilyPredictor
from onescan.results.plotting import Plot
from onescan.results.prose import Diagnosis, in_words
from onescan.results.ratios import forest, numeric_sds, ratio_table
from onescan.results.regression_base import (
    COEFFICIENTS_PLOT,
    MOST_SLOPES_DESCRIBED,
    RegressionBase,
)
from onescan.results.validation import VALIDATION_TABLE, validation_prose, validation_table
from onescan.summary.terms import INTERCEPT
from onescan.summary.variants import with_annotations

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LINEAR_PREDICTORS = {
    "logistic": "the log odds",
    "probit": "the probit",
    "poisson": "the log mean",
    "cox": "the log hazard",
}
# Counts whose deviance is this many times its degrees of freedom are plainly not Poisson.
_OVERDISPERSED = 1.5


@stored("generalized-regression")
@dataclass(frozen=True, eq=False, repr=False)
class GeneralizedRegression(RegressionBase, FamilyPredictor):
    """A maximum-likelihood fit: logistic, probit, Poisson, Weibull, log-normal or Cox.

    Attributes:
        level: The confidence level of the coefficients' intervals.
    """

    fit: LikelihoodFit
    level: float = 0.95

    _STATISTIC = "z"

    @property
    def response(self) -> Family:
        return self.fit.family

    @property
    def predicted(self) -> PredictedRows | None:
        return self.fit.predicted

    @property
    def y(self) -> str:
        """The name of the response."""
        return self.response.y

    @property
    def family(self) -> str:
        """`logistic`, `probit`, `poisson`, `weibull`, `lognormal` or `cox`."""
        return self.response.name

    @property
    def event(self) -> str | None:
        """For survival, the column that tells an event from a censored time."""
        return self.response.event

    @property
    def positive(self) -> str | None:
        """The value that marks an event, or that counts as 1 in a yes/no response."""
        return self.response.positive

    @property
    def df(self) -> int | float:
        """The residual degrees of freedom: `n` less the number of coefficients."""
        return self.n - self.fit.model_df - (self.family != "cox") - (self.sigma is not None)

    @property
    def sigma(self) -> float | None:
        """For Weibull and log-normal times, the scale of log time. Weibull's shape is 1/sigma."""
        return None if np.isnan(self.fit.sigma) else self.fit.sigma

    @property
    def parameters(self) -> int:
        return round(self.n - self.df)

    @property
    def _bic_n(self) -> int | float:
        return self.response.positives if self.family == "cox" else self.n

    @property
    def deviance(self) -> float:
        """Twice the log likelihood's shortfall from a perfect fit's, which for times is 0."""
        return 2 * (self.fit.saturated_log_likelihood - self.log_likelihood)

    @property
    def null_deviance(self) -> float:
        """The deviance with no predictors."""
        return 2 * (self.fit.saturated_log_likelihood - self.fit.null_log_likelihood)

    @property
    def chi2(self) -> float:
        """The test of all the slopes: the likelihood ratio with classical errors, else Wald's."""
        return self.fit.model_test()[0]

    @property
    def chi2_p(self) -> float:
        """The p-value of `chi2`."""
        return self.fit.model_test()[1]

    @property
    def separated(self) -> tuple[str, ...]:
        """The coefficients that have no finite estimate, as some rows are predicted perfectly."""
        return self.fit.separated

    @property
    def coefficients(self) -> pd.DataFrame:
        """A row for the intercept, which Cox's model lacks, and for each slope.

        The columns are the `estimate`, its standard error `se`, their ratio `z`, the two-sided
        p-value `p`, and the `lower` and `upper` confidence limits. A factor has a row for each
        level but its baseline. The row of an aliased or a `separated` column is NaN.
        """
        return self._stacked_coefficients([self])[0]

    @staticmethod
    def _tests_of(results: Sequence[Any]) -> CoefficientTests:
        fits: list[LikelihoodFit] = [one.fit for one in results]
        each = np.array([(fit.estimates(), fit.standard_errors(), fit.test_df()) for fit in fits])
        each[[INTERCEPT in fit.separated for fit in fits], :, 0] = np.nan
        estimates, se, df = each.swapaxes(0, 1)
        with np.errstate(divide="ignore", invalid="ignore"):
            return CoefficientTests(estimates, se, estimates / se, df, se)

    @property
    def _has_intercept(self) -> bool:
        return self.family != "cox"

    @property
    def odds_ratios(self) -> pd.DataFrame | None:
        """For a logistic model, each slope's odds ratio. Otherwise None.

        The columns are the `ratio` for one unit more, with its `lower` and `upper` confidence
        limits. `ratio_sd`, `lower_sd` and `upper_sd` are for one standard deviation more, and are
        missing for a factor's level or a 0/1 column.
        """
        return self._ratio_tables().get("odds")

    @property
    def rate_ratios(self) -> pd.DataFrame | None:
        """For a Poisson model, a table like `odds_ratios`, of ratios of the mean."""
        return self._ratio_tables().get("rate")

    @property
    def hazard_ratios(self) -> pd.DataFrame | None:
        """For a Weibull or Cox model, a table like `odds_ratios`. Above 1, events come sooner."""
        return self._ratio_tables().get("hazard")

    @property
    def time_ratios(self) -> pd.DataFrame | None:
        """For a Weibull or log-normal model, a table like `odds_ratios`. Above 1, times grow."""
        return self._ratio_tables().get("time")

    def _ratio_tables(self) -> dict[str, pd.DataFrame]:
        fit, terms, tables = self.fit, self.fit.columns.terms, {}
        shown, sds = without_baselines(terms), numeric_sds(terms, self._sds(), self._binary)
        for kind in self.response.ratios:
            (log, se), logs = fit.log_ratios(kind), np.full((terms.width, 3), np.nan)
            half = t_quantile(fit.test_df()[1:], self.level) * se
            logs[fit.kept] = np.column_stack([log, log - half, log + half])
            table = ratio_table([terms.labels[at] for at in shown], logs[shown], sds[shown])
            tables[kind] = with_annotations(table, terms.annotated)
        return tables

    @property
    def factor_tests(self) -> pd.DataFrame:
        """The Wald test of each factor given the other variables: its `df`, `chi2` and `p`."""
        names = [*self.fit.columns.terms.tested]
        rows = [*map(self.fit.factor_test, names)]
        return pd.DataFrame(rows or np.empty((0, 3)), names, ["df", "chi2", "p"])

    @property
    def cross_validation(self) -> pd.DataFrame | None:
        """Held-out scores, or None unless `folds` was given.

        There is a row for each fold and one for `all`, with its `n`. A yes/no response has `auc`,
        `log_loss`, `calibration_slope` and `calibration_intercept`. Counts have the mean `deviance`
        and the share of it `explained`. Survival times have `events` and Harrell's `c_index`.
        """
        return validation_table(self.fit.validation)

    def _family_scorer(
        self, outputs: tuple[str, ...], function: Any, **arguments: object
    ) -> Scorer:
        link = partial(function, sigmas=np.array([self.fit.sigma]), **arguments)
        return Linked(self.fit.linear_map, outputs, link)

    def _scorer(self, interval: float | None = None) -> Scorer:
        if interval is not None:
            return self._interval_scorer(interval)
        return self._family_scorer(("prediction",), self.response.predictions, quantiles=())

    def _interval_scorer(self, level: float) -> Scorer:
        outputs, predictions = ("prediction", "lower", "upper"), self.response.predictions
        if self.response.has_event:
            quantiles = (1 - level) / 2, (1 + level) / 2
            return self._family_scorer(outputs, predictions, quantiles=quantiles)
        if self.separated:
            raise Error(
                f"{option('interval')} needs a finite estimate of {listed(self.separated)}. Fit "
                "the model without what separates, or predict without it."
            )
        df = min(self.clusters.values(), default=np.inf) - 1
        half_width = float(t_quantile(df, level))
        return LikelihoodScorer(self.fit, outputs, partial(predictions, quantiles=()), half_width)

    @property
    def _sample(self) -> None:
        return None

    @property
    def _nearly_collinear(self) -> tuple[str, ...]:
        return self.fit.nearly_collinear

    @property
    def _predicted(self) -> str:
        return _LINEAR_PREDICTORS.get(self.family, "log time")

    @property
    def _errors_names(self) -> dict[str, str]:
        return {
            "robust": f"Robust errors ({'HC0' if self.response.has_event else 'HC3'})",
            "hc1": "Robust errors (HC1)",
            "classical": "Classical errors, which assume independent rows and the right model",
        }

    @property
    def headline(self) -> str:
        fit, has_times = self.fit, self.response.has_event
        figures = [f"Log likelihood {tenths_text(self.log_likelihood)}"]
        if not has_times:
            figures.append(
                f"deviance {tenths_text(self.deviance)} (null {tenths_text(self.null_deviance)})"
            )
        if self.sigma is not None:
            figures.append(f"sigma {number_text(self.sigma)}")
        if not np.isnan(self.chi2):
            test = "likelihood-ratio" if self.errors == "classical" else "Wald"
            chi2, p = number_text(self.chi2), p_text(self.chi2_p)
            figures.append(f"{test} chi2 {chi2} on {fit.model_df:,} df, p {p}")
        lines = [
            f"{self.response.title} regression of {self.y!r}: "
            f"{self.response.described_rows(self.n)}, {counted(fit.model_df, 'predictor')}, "
            f"{100 * self.level:g}% intervals",
            ", ".join(figures),
            self._criteria,
            self._errors_line,
            *self._warnings,
        ]
        return "\n".join(lines)

    @property
    def _warnings(self) -> list[str]:
        separation = f"SEPARATION by {listed(self.fit.separating)}: see the first note."
        return [*[separation] * bool(self.separated), *super()._warnings]

    @property
    def notes(self) -> tuple[str, ...]:
        fit, notes = self.fit, [self._separation()] if self.separated else []
        notes += [
            f"{self.response.title} was chosen as its log likelihood is "
            f"{tenths_text(self.log_likelihood - value)} above that of the "
            f"{family_named(name).title} model."
            for name, value in fit.rivals.items()
        ]
        is_strained = self.family == "poisson" and self.errors == "classical"
        if is_strained and self.deviance > _OVERDISPERSED * self.df:
            times = number_text(self.deviance / self.df)
            notes.append(
                Message(
                    f"The deviance is {times} times its degrees of freedom, so these errors are "
                    f"too small. Use {option('errors', 'robust')}."
                )
            )
        notes += [*fit.columns.row_counts.notes(), *self._aliasing_notes()]
        notes += () if fit.inference is None else fit.inference.notes
        return (*notes, *self._column_notes())

    def _separation(self) -> str:
        if self.response.has_event:
            name, example = "Monotone likelihood", "has no events"
        else:
            name = "Separation"
            example = "has only zeros" if self.family == "poisson" else "has only one outcome"
        others = " The other coefficients are their limits, which the other rows decide."
        return (
            f"{name}: some rows are predicted perfectly by {listed(self.fit.separating, 10)}, as "
            f"when a level {example}. So there is no finite estimate of "
            f"{listed(self.separated, 10)}.{others * bool(len(self.fit.kept))} Merge rare levels, "
            "leave out any column that is derived from the outcome, and look for an extreme value, "
            "such as a code for missing."
        )

    def _title(self) -> str:
        return f"{self.response.title} regression of {self.y}"

    def _finding(self) -> list[str]:
        slopes, level = self._slopes(), f"{100 * self.level:g}%"
        lines = [self._separation()] if self.separated else []
        significant, tables = slopes[slopes["significant"]], self._ratio_tables()
        if slopes.empty:
            lines.append("No predictor could be estimated.")
        elif significant.empty:
            lines.append(f"No single predictor has a clear effect, by its {level} interval.")
        else:
            lines.append(
                f"The {level} interval shows an effect of {in_words([*significant.index])}."
            )
        for name, row in significant.head(MOST_SLOPES_DESCRIBED).iterrows():
            ratios = (
                "the {} ratio is {} (from {} to {})".format(
                    kind, *map(number_text, table.loc[[name]].to_numpy()[0, :3])
                )
                for kind, table in tables.items()
            )
            effect = ": ".join(
                filter(None, [self.response.effect(row["z"] > 0), in_words([*ratios])])
            )
            lines.append(f"With the others held fixed, {self._step(name)} goes with {effect}.")
        return [*lines, *validation_prose(self.cross_validation)]

    def _diagnosis(self) -> Diagnosis:
        if self.separated:
            brief = f"There is no finite estimate of {listed(self.separated)}."
            return Diagnosis(False, brief, reasons=[self._separation()])
        return self._conditioning("Yes: Newton's method found the maximum of the likelihood.")

    def _plot_forest(
        self, canvas: Canvas, *, top: int = 15, scale: bool = True, ratios: str | None = None
    ) -> "Axes":
        order = self._slopes().index
        tables = {kind: table.loc[order] for kind, table in self._ratio_tables().items()}
        return forest(
            canvas, tables, ratios, top=top, scale=scale, which="clearest", level=self.level
        )

    def _plot_roc(self, canvas: Canvas) -> "Axes":
        if self.predicted is None and self.events is not None and not self.response.has_event:
            raise NothingToDrawError(
                "An ROC curve needs the rows, which neither a saved result nor a fit inside a "
                f"database has. Fit it again with {option('folds')}."
            )
        return super()._plot_roc(canvas)

    SCALARS = (
        *("y", "n", "dropped", "family", "event", "positive", "events", "df", "log_likelihood"),
        *("deviance", "null_deviance", "sigma", "chi2", "chi2_p", "level", "separated", "aliased"),
        *("dependencies", "baselines", "ill_conditioned", "errors", "clusters"),
        *("parameters", "aic", "bic"),
    )
    TABLES = (
        Table("coefficients", "Coefficients", top=60, p_values=("p",)),
        *(
            Table(f"{kind}_ratios", f"{kind.capitalize()} ratios for one unit and one SD more")
            for kind in ("odds", "rate", "hazard", "time")
        ),
        Table("factor_tests", "Wald test of each factor, given the others", p_values=("p",)),
        VALIDATION_TABLE,
    )
    PLOTS: ClassVar = {
        "coefficients": COEFFICIENTS_PLOT,
        "forest": Plot(_plot_forest, "Each predictor's ratio, with its confidence interval."),
        **FAMILY_PLOTS,
        "roc": FAMILY_PLOTS["roc"]._replace(draw=_plot_roc),
    }
    GLOSSARY = (
        "se is the standard error of the estimate, and lower and upper are the ends of its "
        "interval. p is the p-value against no effect, which is an estimate of 0 or a ratio of 1."
    )
    CAVEAT = "These are associations, and do not show cause."
