"""From the design's terms back to the data's own units."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from onescan.core.archive import stored
from onescan.core.arrays import Floats, Ints
from onescan.models.candidates import Candidates
from onescan.models.linear_map import LinearMap
from onescan.models.selection.averaging import Averages, Parameters
from onescan.models.selection.design import columns_of
from onescan.models.selection.inputs import Inputs, inputs_of
from onescan.models.selection.lists import Lists
from onescan.models.selection.predictive import Predictive
from onescan.models.selection.problem import Problem
from onescan.summary.layout import INTERCEPT


@stored("averaged-coefficients")
@dataclass(frozen=True, eq=False)
class Coefficients:
    labels: tuple[str, ...]
    mean: Floats
    sd: Floats
    sigma: float
    predictive: Predictive
    binary: tuple[str, ...]
    # The names of the products, which are the last of the linear map's terms.
    product_names: tuple[str, ...]

    def given_inclusion(self) -> Iterator[tuple[str, str, Floats]]:
        """Each term's label, its variable, and its draws from the models that have it."""
        draws, layout = self.predictive, self.predictive.linear.layout
        labels = (*layout.labels, *self.product_names)
        widths = np.diff(layout.starts)
        variables = (*np.repeat(np.array(layout.variables, object), widths), *self.product_names)
        order = np.argsort(draws.terms.items, kind="stable")
        terms, starts = np.unique(draws.terms.items[order], return_index=True)
        for term, slopes in zip(terms, np.split(draws.slopes[order], starts[1:]), strict=False):
            yield labels[term], variables[term], slopes


class Units:
    """(intercept, `always` coefficients) = origin + from_fixed·a + from_slopes·β.

    Any other coefficient is `per_unit` times its β.
    """

    def __init__(
        self, problem: Problem, candidates: Candidates, always: tuple[str, ...], imputes: bool
    ) -> None:
        self._problem, self._candidates, self._imputes = problem, candidates, imputes
        self._variables = (*always, *problem.search.names)
        design = problem.design
        self.per_unit = problem.scale / np.where(design.lengths > 0, design.lengths, np.inf)
        inverse = self.per_unit[design.fixed, None] * np.linalg.inv(design.shared[:, design.fixed])
        to_fixed = np.vstack([-design.mean[design.fixed] @ inverse, inverse])
        self.origin = np.r_[problem.centre, np.zeros(len(inverse))]
        self.from_fixed = np.column_stack([np.zeros(len(to_fixed)), to_fixed])
        self.from_fixed[0, 0] = problem.scale / np.sqrt(design.n)
        self.from_slopes = -to_fixed @ design.shared
        self.from_slopes[0] -= design.mean * self.per_unit

    def of_averages(self, averages: Averages, draws: Parameters) -> Coefficients:
        problem = self._problem
        mapped = self.from_slopes @ averages.mean
        noise = problem.fixed_share * averages.variance * (self.from_fixed**2).sum(axis=1)
        fixed = (
            self.from_fixed @ problem.fixed_mean + mapped,
            noise + averages.mapped_square - mapped**2,
        )
        slopes = averages.mean, averages.square - averages.mean**2
        return self._assembled(problem.fixed_mean[0], fixed, slopes, averages.variance, draws)

    def of_draws(self, draws: Parameters, kept: Ints) -> Coefficients:
        """Plain averages of all the draws. Those in `kept` serve for prediction."""
        count, width = len(draws.sigma), len(self.per_unit)
        mean = np.bincount(draws.columns.items, draws.slopes, width) / count
        square = np.bincount(draws.columns.items, draws.slopes**2, width) / count
        each = draws.fixed @ self.from_fixed.T + draws.mapped(self.from_slopes)
        fixed, variance = (each.mean(axis=0), each.var(axis=0)), float(np.mean(draws.sigma**2))
        level = float(draws.fixed[:, 0].mean())
        return self._assembled(level, fixed, (mean, square - mean**2), variance, draws.take(kept))

    def _assembled(
        self,
        level: float,
        fixed: tuple[Floats, Floats],
        slopes: tuple[Floats, Floats],
        variance: float,
        draws: Parameters,
    ) -> Coefficients:
        """`fixed` and `slopes` are each a mean and a variance. `level` is the mean of a[0]."""
        design, layout = self._problem.design, self._problem.design.layout
        mean, spread = slopes[0] * self.per_unit, slopes[1] * self.per_unit**2
        mean[design.fixed], spread[design.fixed] = fixed[0][1:], fixed[1][1:]
        used = mean != 0
        used[draws.columns.items] = True
        inputs = inputs_of(design, self._candidates, self._variables, used, self._imputes)
        linear = inputs.linear_map(self._at_the_means(level), mean)
        shown = columns_of(layout, self._variables)
        return Coefficients(
            (INTERCEPT, *map(layout.labels.__getitem__, shown.tolist())),
            np.r_[self.origin[0] + fixed[0][0], mean[shown]],
            np.sqrt(np.r_[fixed[1][0], spread[shown]].clip(0)),
            self._problem.scale * float(np.sqrt(variance)),
            self._predictive(inputs, linear, draws),
            inputs.columns.binary(),
            tuple(inputs.products),
        )

    def _at_the_means(self, level: float | Floats) -> Floats:
        """The response where every column is at its mean."""
        return np.atleast_1d(self.origin[0] + self.from_fixed[0, 0] * level)

    def _predictive(self, inputs: Inputs, linear: LinearMap, draws: Parameters) -> Predictive:
        design, count = self._problem.design, len(draws.sigma)
        term_of = np.full(design.layout.width, -1)
        term_of[inputs.terms] = np.arange(len(inputs.terms))
        always = draws.fixed @ self.from_fixed[1:].T + draws.mapped(self.from_slopes[1:])
        owners = np.r_[draws.columns.owners, np.repeat(np.arange(count), len(design.fixed))]
        places = term_of[np.r_[draws.columns.items, np.tile(design.fixed, count)]]
        values = np.r_[draws.slopes * self.per_unit[draws.columns.items], always.ravel()]
        shifts = np.bincount(owners, values * inputs.shift[places], count)
        intercepts = self._at_the_means(draws.fixed[:, 0]) + shifts
        order = np.argsort(owners, kind="stable")
        terms = Lists(np.bincount(owners, minlength=count), places[order]).compact()
        sigma = self._problem.scale * draws.sigma
        return Predictive(linear, intercepts, terms, values[order], sigma)
