"""Wald tests of linear hypotheses Lβ = r on a regression's coefficients.

A row of L has a weight for the intercept and then for each kept column. With robust errors, the
small-sample rules are those of `small_samples.py`.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.linalg import solve_triangular

from onescan.core.arrays import Floats, Ints
from onescan.core.errors import DataError, Error
from onescan.core.words import listed
from onescan.models.cholesky import independent, standardise
from onescan.models.columns import FittedColumns
from onescan.models.contrasts import Contrast
from onescan.models.f_tests import (
    FTest,
    aliased_slopes,
    estimable_part,
    sandwich_test,
    wald_f,
)
from onescan.models.inference import Inference
from onescan.models.relations import NEW_ROUNDING, Relations
from onescan.models.small_samples import contrast_rules
from onescan.summary.terms import INTERCEPT

# A variance below this share of its terms' sizes has fewer than four correct digits.
_CANCELLED = 1e-12


class TTest(NamedTuple):
    """`error` is the one that the test and the interval take. `df` is NaN if there is no test."""

    estimate: float
    se: float
    error: float
    df: float
    t: float
    p: float


@dataclass(frozen=True, eq=False)
class Estimates:
    """The intercept and the kept slopes, whose classical covariance is `variance` · `inverse`.

    `df` is that of a classical test, and is infinite for a likelihood. In a perfect fit,
    `variance` is what rounding could hide.
    """

    columns: FittedColumns
    kept: Ints
    values: Floats
    inverse: Floats
    variance: float
    df: float
    inference: Inference | None
    relations: Relations | None
    dependencies: Mapping[str, tuple[str, ...]]
    separated: Collection[str] = ()
    is_perfect: bool = False
    has_effects: bool = False

    @cached_property
    def covariance(self) -> Floats:
        if self.inference is None:
            return self.inverse * (0 if self.is_perfect else self.variance)
        return self.inference.covariance[: len(self.values), : len(self.values)]

    @cached_property
    def _column_of(self) -> dict[str, int]:
        return {label: at for at, label in enumerate(self.columns.terms.labels)}

    def row(self, contrast: Contrast) -> Floats:
        """The contrast as a row of L, unless it is inestimable. A baseline's coefficient is 0."""
        terms, subject = self.columns.terms, repr(contrast.text)
        self._check_known(contrast.weights, subject)
        weights = np.zeros(terms.width + 1)  # The intercept is last.
        for label, weight in contrast.weights.items():
            weights[self._column_of.get(label, -1)] = weight
        for columns, own, tolerance in self.relations or ():
            assert self.relations is not None
            parts, constant = weights[columns] * own, own @ self.relations.centre[columns]
            allowed = NEW_ROUNDING * abs(parts).sum() + abs(weights[-1]) * tolerance
            if abs(parts.sum() - weights[-1] * constant) > allowed:
                raise self._inestimable(subject, terms.labels[columns[0]])
        if not (row := weights[np.r_[-1, self.kept]]).any():
            raise Error(
                f"{subject} is 0 by definition, as a factor's first level is its baseline. Name "
                "another level, or the factor."
            )
        return row

    def term_rows(self, named: Mapping[str, Sequence[int]]) -> Floats:
        """Rows of L for all that these terms' columns add to the other variables."""
        labels = self.columns.terms.labels
        for name, own in named.items():
            self._check_known([labels[at] for at in own], repr(name))
        rows = self.estimable_rows([at for own in named.values() for at in own])
        used = {*self.kept[rows[:, 1:].any(axis=0)].tolist()}
        for columns, _, _ in self.relations or ():
            used |= {int(columns[0])} if used.intersection(columns.tolist()) else set()
        for name, own in named.items():
            if used.isdisjoint(own):
                involved = {name, *(labels[at] for at in own)}
                causes = (it for it, of in self.dependencies.items() if involved & {it, *of})
                raise self._inestimable(repr(name), next(causes, name))
        return rows

    def estimable_rows(self, columns: Sequence[int]) -> Floats:
        aliased = aliased_slopes(self.columns, self.kept, self.relations)
        places, basis = estimable_part(self.columns, self.kept, aliased, columns)
        rows = np.zeros((len(places) if basis is None else basis.shape[1], len(self.values)))
        rows[:, places] = np.eye(len(places)) if basis is None else basis.T
        return rows

    def _check_known(self, labels: Collection[str], subject: str) -> None:
        if lost := [label for label in labels if label in self.separated]:
            raise DataError(
                f"{subject} cannot be tested: separation leaves no finite estimate of "
                f"{listed(lost)}. Merge rare levels, or fit the model without what separates."
            )
        # Format 1 saved which columns are related, and not how.
        for aliased, others in self.dependencies.items() if self.relations is None else ():
            if aliased in self._column_of and {INTERCEPT, aliased, *others}.intersection(labels):
                raise self._inestimable(subject, aliased)

    def _inestimable(self, subject: str, aliased: str) -> DataError:
        others = self.dependencies.get(aliased)
        what = f"a linear function of {listed(others)}" if others else "constant"
        what += ", given the absorbed effects" * self.has_effects
        return DataError(
            f"{subject} cannot be estimated, because {aliased!r} is aliased: it is {what}. Fit "
            "the model without the aliased column, or test what does not depend on it."
        )

    def t_test(self, row: Floats, null: float) -> TTest:
        size = abs(row).max()  # So that no weight is too large or small to square.
        row, null = row / size, null / size
        unit = float(row @ self.inverse @ row)
        if not unit > _CANCELLED * (abs(row) @ np.sqrt(self.inverse.diagonal())) ** 2:
            raise _lost_in_rounding()
        estimate, classical = float(row @ self.values), self.variance * unit
        se = float(np.sqrt(max(row @ self.covariance @ row, 0)))
        df, error = self.df, se
        if self.inference is not None:
            df, error = contrast_rules(self.inference, self.columns, self.kept, row, classical)
            se = se if 0 < se < error else error
            # A likelihood's test is normal, unless few rows or clusters call for a t.
            if np.isinf(self.df) and df == self.inference.df[0] and not self.inference.clusters:
                df = np.inf
        with np.errstate(divide="ignore", invalid="ignore"):
            t = (estimate - null) / (np.sqrt(classical) if self.is_perfect else np.float64(error))
        t, df = self._beyond_rounding(float(t)), df or np.nan
        p = float(2 * special.stdtr(df, -abs(t)))
        return TTest(estimate * size, se * size, error * size, df, t, p)

    def f_test(self, rows: Floats, nulls: Floats) -> FTest:
        """Rows that the others imply are left out."""
        places = np.flatnonzero(rows.any(axis=0))
        inverse = self.inverse[np.ix_(places, places)]
        point, basis = _solution(rows[:, places], nulls, np.sqrt(inverse.diagonal()))
        deviations = self.values[places] - point
        tested = deviations if basis is None else deviations @ basis
        square = inverse if basis is None else basis.T @ inverse @ basis
        f = wald_f(tested, self.variance * square)
        if f is None or (basis is not None and square.diagonal().min() < _CANCELLED):
            raise _lost_in_rounding()
        if self.inference is not None:
            parts = places, deviations, basis, inverse, self.variance
            return sandwich_test(self.inference, self.columns.weight, *parts)
        f, count = self._beyond_rounding(f), len(tested)
        p = (
            special.chdtrc(count, f * count)
            if np.isinf(self.df)
            else special.fdtrc(count, self.df, f)
        )
        return FTest(f, float(p), count, self.df)

    def _beyond_rounding(self, statistic: float) -> float:
        """A perfect fit gives ±∞, or 0 within rounding error."""
        if not self.is_perfect:
            return statistic
        return float(np.copysign(np.inf, statistic)) if abs(statistic) > 1 else 0.0


def _solution(rows: Floats, nulls: Floats, errors: Floats) -> tuple[Floats, Floats | None]:
    """A β with Lβ = r, and columns that span L's rows, or None if those span everything.

    The columns are orthonormal in units of the coefficients' standard `errors`.
    """
    sizes = abs(rows).max(axis=1)
    rows, nulls = rows / sizes[:, None], nulls / sizes
    units = abs(rows).max(axis=0)
    kept, _ = independent(standardise((rows / units) @ (rows / units).T))
    point = np.zeros(len(errors))
    if len(kept) == len(errors) and not nulls.any():
        return point, None
    basis, upper = np.linalg.qr((rows[kept] * errors).T)
    point = errors * (basis @ solve_triangular(upper, nulls[kept], trans="T"))
    allowed = 1e-6 * (abs(rows) @ abs(point) + abs(nulls)) + 1e-9 * abs(rows) @ errors
    if (np.delete(abs(rows @ point - nulls) > allowed, kept)).any():
        raise Error("The hypotheses contradict each other. Test them one at a time.")
    return point, None if len(kept) == len(errors) else basis / errors[:, None]


def _lost_in_rounding() -> DataError:
    return DataError(
        "These coefficients are so nearly collinear that rounding hides the variance of this test. "
        "Centre any column whose mean dwarfs its spread, or drop one of a collinear set."
    )
