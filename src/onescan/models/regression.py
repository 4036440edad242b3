"""Linear regression with an intercept, from a summary."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from onescan.core.archive import stored
from onescan.core.arrays import Floats, Ints
from onescan.core.errors import DataError
from onescan.core.words import counted
from onescan.models.columns import FittedColumns
from onescan.models.cross_validation import CrossValidation, cross_validate
from onescan.models.fixed_effects.effects import FixedEffects
from onescan.models.inference import Inference
from onescan.models.least_squares import LeastSquares, least_squares
from onescan.models.linear_map import Inputs, LinearMap, SameInputs
from onescan.models.relations import Relations, involved, relations_of
from onescan.models.wald import Estimates
from onescan.summary.moments import Moments
from onescan.summary.residuals import ResidualSample
from onescan.summary.row_counts import require_rows
from onescan.summary.runs import stack
from onescan.summary.summary import Summary
from onescan.summary.terms import Terms

# Past this variance inflation, cross-products leave a slope with fewer than five correct digits.
_ILL_CONDITIONED = 1e10


@stored("linear-fit", unexplained="relative_rss")
@dataclass(frozen=True, eq=False)
class LinearFit:
    """Ordinary least squares. `slopes` has one for each predictor column, 0 unless it is `kept`.

    WᵀW, for W the `whitener`, inverts the kept columns' cross-products. `relative_rss` is 1 − R²,
    and is 0 if it was below `resolution`.
    """

    y: str
    y_mean: float
    y_squares: float
    columns: FittedColumns
    kept: Ints
    slopes: Floats
    whitener: Floats
    relative_rss: float
    resolution: float
    # Each aliased column, with the columns that it is a combination of.
    dependencies: Mapping[str, tuple[str, ...]]
    # The columns that each factor adds to all the other variables, and the R² that it adds.
    factor_gains: Mapping[str, tuple[int, float]]
    validation: CrossValidation | None
    relations: Relations | None
    # Without this, the errors are classical.
    inference: Inference | None = None
    # A warning that the rows do not look independent.
    grouping: str | None = None
    # Rows give people away, so these are never saved.
    sample: ResidualSample | None = None
    # With these, `y_squares`, the whitener and R² are those within the absorbed levels.
    effects: FixedEffects | None = None

    @property
    def df(self) -> float:
        return self.columns.weight - len(self.kept) - (self.effects.df if self.effects else 1)

    @property
    def variance(self) -> float:
        return self.relative_rss * self.y_squares / self.df

    @property
    def sigma(self) -> float:
        return math.sqrt(self.variance)

    @cached_property
    def linear_map(self) -> LinearMap:
        columns, intercept = self.columns, np.array([self.y_mean])
        parts = columns.terms, columns.mean, self.slopes[:, None], intercept
        rules = columns.imputations(), self.relations, self.effects
        return LinearMap(*parts, ("prediction",), *rules)

    def estimates(self) -> Floats:
        """The intercept, then the kept columns' slopes."""
        return _estimates(self.y_mean, self.slopes, self.columns.mean, self.kept)

    def for_tests(self) -> Estimates:
        columns = self.columns
        root = np.c_[-self.whitener @ columns.mean[self.kept], self.whitener]
        inverse = root.T @ root
        inverse[0, 0] += 1 / columns.weight
        variance = (self.relative_rss or self.resolution) * self.y_squares / self.df
        parts = columns, self.kept, self.estimates(), inverse, variance, self.df, self._sandwich
        flags = not self.relative_rss, self.effects is not None
        return Estimates(*parts, self.relations, self.dependencies, (), *flags)

    @property
    def log_likelihood(self) -> float:
        """Gaussian, at its maximum. A row's variance is σ² over its relative weight."""
        n, rss = self.columns.weight, self.relative_rss * self.y_squares
        if not rss:
            return np.inf
        own = self.columns.row_counts.scaled_log_weights()
        return float(own - n * (np.log(2 * np.pi * rss / n) + 1)) / 2

    def inflation(self) -> Floats:
        """Each kept column's variance inflation factor."""
        unit: Floats = np.einsum("ij,ij->j", self.whitener, self.whitener)
        return unit * self.columns.squares[self.kept]

    def nearly_collinear(self) -> tuple[str, ...]:
        columns = self.kept[self.inflation() > _ILL_CONDITIONED]
        return tuple(self.columns.terms.labels[at] for at in columns)

    def leverage(self, matrix: Floats) -> Floats:
        """The variance of the fitted value at each of columns × rows, if σ were 1."""
        whitened = self.columns.times_centred(self.whitener, self.kept, matrix)
        leverage: Floats = 1 / self.columns.weight + np.einsum("ij,ij->j", whitened, whitened)
        return leverage

    @property
    def _sandwich(self) -> Inference | None:
        """In a perfect fit, the residuals are only rounding error."""
        return self.inference if self.relative_rss else None

    def f_test(self, factor: str | None = None) -> tuple[float, float]:
        """F and its p-value, for a factor or else for all the slopes. NaN if there are none."""
        if sandwich := self._sandwich:
            return sandwich.model_test if factor is None else sandwich.factor_tests[factor]
        whole = len(self.kept), 1 - self.relative_rss
        count, gain = whole if factor is None else self.factor_gains[factor]
        if not count:
            return np.nan, np.nan
        f = _over_noise(np.sqrt([[max(gain, 0) / count]]), [self]).item() ** 2
        return f, float(special.fdtrc(count, self.df, f))


class CoefficientTests(NamedTuple):
    """Each has the intercept and then the kept columns, on its last axis."""

    estimates: Floats
    standard_errors: Floats
    statistics: Floats
    # NaN for an estimate that cannot be tested.
    df: Floats
    # The errors that tests and intervals take.
    errors: Floats


def t_tests(fits: Sequence[LinearFit]) -> CoefficientTests:
    """A row for each of these fits, which all keep the same columns."""
    kept, whiteners = fits[0].kept, stack([fit.whitener for fit in fits])
    slopes, means = stack([fit.slopes for fit in fits]), stack([fit.columns.mean for fit in fits])
    estimates, means = _estimates([fit.y_mean for fit in fits], slopes, means, kept), means[:, kept]
    scalars = [(fit.columns.weight, fit.y_squares, fit.sigma, fit.df) for fit in fits]
    weight, y_squares, sigma, df = np.array(scalars, float).T[..., None]
    # The standard errors if σ were 1.
    at_zero = np.square(whiteners @ means[..., None]).sum(axis=1) + 1 / weight
    unit = np.sqrt(np.hstack([at_zero, np.einsum("gij,gij->gj", whiteners, whiteners)]))
    t = _over_noise(estimates / unit / np.sqrt(y_squares), fits)
    se, errors, df = sigma * unit, sigma * unit, df.repeat(unit.shape[1], axis=1)
    if robust := {at: it for at, fit in enumerate(fits) if (it := fit._sandwich) is not None}:
        own, each = np.array([*robust]), robust.values()
        se[own], df[own] = (
            np.sqrt([it.covariance.diagonal() for it in each]),
            [it.df for it in each],
        )
        errors[own] = se[own] * [it.widening for it in each]
        with np.errstate(divide="ignore", invalid="ignore"):
            t[own] = estimates[own] / errors[own]
    return CoefficientTests(estimates, se, t, np.where(df > 0, df, np.nan), errors)


def _estimates(y_mean: float | list[float], slopes: Floats, means: Floats, kept: Ints) -> Floats:
    intercept = np.subtract(y_mean, np.vecdot(slopes, means))
    return np.concatenate([intercept[..., None], slopes[..., kept]], axis=-1)


def _over_noise(effects: Floats, fits: Sequence[LinearFit]) -> Floats:
    """Each fit's effects over σ, for y of length 1. If perfect, ±∞, or 0 within rounding error."""
    scalars = [(fit.relative_rss, fit.resolution, fit.df) for fit in fits]
    rss, resolution, df = np.array(scalars, float).T[..., None]
    ratios = effects / np.sqrt(np.where(rss, rss, resolution) / df)
    return np.where(rss, ratios, np.where(np.abs(ratios) > 1, np.copysign(np.inf, ratios), 0.0))


@dataclass(frozen=True, eq=False)
class PredictionInterval(SameInputs):
    """Scores rows with the bounds that hold a new observation with probability `level`."""

    fit: LinearFit
    level: float
    outputs = ("prediction", "lower", "upper")

    @property
    def _inputs(self) -> Inputs:
        return self.fit.linear_map

    def __call__(self, matrix: Floats) -> Floats:
        (centre,) = self.fit.linear_map(matrix)
        spread = self.fit.sigma * np.sqrt(1 + self.fit.leverage(matrix))
        half = t_quantile(self.fit.df, self.level) * spread
        return np.array([centre, centre - half, centre + half])


def t_quantile(df: float | Floats, level: float) -> Floats:
    """The half-width of an interval, in standard errors."""
    distinct, places = np.unique(df, return_inverse=True)  # Each is slow, and most repeat.
    quantile: Floats = -special.stdtrit(distinct, (1 - level) / 2)[places.reshape(np.shape(df))]
    return quantile


def without_baselines(terms: Terms) -> Ints:
    """Every column but each factor's first level."""
    return np.delete(np.arange(terms.width), terms.starts[len(terms.numbers) : -1])


def too_few_rows(rows: str, width: int) -> DataError:
    return DataError(
        f"Regression needs more rows than coefficients, and has {rows} for "
        f"{counted(width + 1, 'coefficient')}. Name fewer columns, or let select choose among them."
    )


def predictor_terms(whole: Terms, y: str) -> Terms:
    return whole.keep(name for name in whole.variables if name != y)


def fit_regression(summary: Summary, y: str, *, imputes: bool, validate: bool) -> LinearFit:
    require_rows(summary.n, summary.row_counts)
    whole, moments = summary.terms, summary.moments
    terms = predictor_terms(whole, y)
    response, places = whole.position[y], terms.places_in(whole)
    predictors = places[without_baselines(terms)]
    mean, squares = moments.mean, moments.scatter.diagonal()
    solved = _solved(summary, predictors, response)
    _check_fit(summary, y, solved)

    def slopes_of(training: Moments) -> Floats:
        return least_squares(training, predictors, response).slopes

    columns = FittedColumns(
        terms, summary.n, mean[places], squares[places], summary.row_counts, imputes
    )
    kept, aliased = (places.searchsorted(of) for of in (solved.kept, solved.aliased))
    aliased_slopes, aliased_rss = solved.aliased_fits()
    spread = np.sqrt(columns.squares / columns.weight)
    return LinearFit(
        y,
        float(mean[response]),
        float(squares[response]),
        columns,
        kept,
        solved.slopes[places],
        solved.whitener(),
        solved.relative_rss,
        solved.resolution,
        _dependencies(whole, solved, aliased_slopes),
        {name: _gain(summary, name, predictors, response, solved) for name in terms.tested},
        cross_validate(summary, response, slopes_of) if validate else None,
        relations_of(columns.mean, spread, aliased, kept, aliased_slopes, aliased_rss),
    )


def _solved(summary: Summary, predictors: Ints, response: int) -> LeastSquares:
    """Where the rows lack a baseline, the factor's next level is the interactions' baseline too."""
    spare = [at for *_, columns in summary.terms.other_baselines() for at in columns]
    if spare:  # The last of some collinear columns is the aliased one.
        order = np.argsort(np.isin(predictors, spare), kind="stable")
        solved = least_squares(summary.moments, predictors[order], response)
        if not np.isin(spare, solved.kept).any():
            return solved
    return least_squares(summary.moments, predictors, response)


def _check_fit(summary: Summary, y: str, solved: LeastSquares) -> None:
    response = summary.terms.position[y]
    if summary.n <= len(solved.kept) + 1:
        weights = None if summary.row_counts.is_relative else summary.row_counts.weights
        rows = counted(summary.n, "row") + (f" (the sum of {weights!r})" if weights else "")
        raise too_few_rows(rows, len(solved.kept) + len(solved.aliased))
    if not solved.lengths[response]:
        raise DataError(
            f"The response {y!r} is {summary.moments.mean[response]:g} in every row used, "
            "so there is nothing to explain."
        )


def _dependencies(terms: Terms, solved: LeastSquares, slopes: Floats) -> dict[str, tuple[str, ...]]:
    labels = terms.labels
    constant_factors = {name: () for name, found in terms.levels.items() if len(found) == 1}
    return {
        labels[column]: tuple(labels[at] for at in solved.kept[involved(own)])
        for column, own in zip(solved.aliased, slopes, strict=True)
    } | constant_factors


def _gain(
    summary: Summary, factor: str, predictors: Ints, response: int, full: LeastSquares
) -> tuple[int, float]:
    """The rank and R² that a factor adds, by a refit without it, which allows for aliasing."""
    others = predictors[~np.isin(predictors, summary.terms.columns_of(factor))]
    without = least_squares(summary.moments, others, response)
    return max(len(full.kept) - len(without.kept), 0), without.relative_rss - full.relative_rss
