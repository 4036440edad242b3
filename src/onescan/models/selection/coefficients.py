"""From the design's terms back to the data's own units."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from onescan.core.archive import stored
from onescan.core.arrays import Floats, Ints
from onescan.models.candidates import Candidates
from onescan.models.columns import FittedColumns
from onescan.models.linear_map import LinearMap
from onescan.models.selection.averaging import Averages, Parameters
from onescan.models.selection.design import own_columns
from onescan.models.selection.lists import Lists
from onescan.models.selection.predictive import Predictive
from onescan.models.selection.problem import Problem
from onescan.summary.summary import INTERCEPT

# With more variables, those that no draw used are not asked of new rows.
_MOST_IDLE_VARIABLES = 1000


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
        design, layout = self._problem.design, self._problem.design.layout
        mean, spread = slopes[0] * self.per_unit, slopes[1] * self.per_unit**2
        mean[design.fixed], spread[design.fixed] = fixed[0][1:], fixed[1][1:]
        shown = (
            [column for name in self._variables for column in own_columns(layout, name)]
            if layout.levels
            else [*map(layout.position.__getitem__, self._variables)]
        )
        used = mean != 0
        used[draws.columns.items] = True
        columns, terms, products = self._inputs(used)
        return Coefficients(
            (INTERCEPT, *map(layout.labels.__getitem__, shown)),
            np.r_[self.origin[0] + fixed[0][0], mean[shown]],
            np.sqrt(np.r_[fixed[1][0], spread[shown]].clip(0)),
            self._problem.scale * float(np.sqrt(variance)),
            self._predictive(columns, terms, products, level, mean, draws),
            columns.binary(),
            tuple(layout.labels[column] for column in terms[columns.layout.width :]),
        )

    def _inputs(self, used: np.ndarray) -> tuple[FittedColumns, Ints, tuple[tuple[str, str], ...]]:
        """What new rows must hold, the design's column for each term, and the products' parents."""
        design, layout, products = (
            self._problem.design,
            self._problem.design.layout,
            self._candidates.products,
        )
        names = self._variables
        if len(names) > _MOST_IDLE_VARIABLES or products:
            needed = np.add.reduceat(used, layout.starts[:-1]) > 0
            names = tuple(name for name in names if needed[layout.position[name]])
        pairs = {name: products[name] for name in names if name in products}
        plain = (
            name
            for name in (*names, *(parent for pair in pairs.values() for parent in pair))
            if name not in products
        )
        inputs = layout.keep(dict.fromkeys(plain))
        own = inputs.places_in(layout)
        tally = self._candidates.data.tally
        columns = FittedColumns(
            inputs, design.n, design.mean[own], design.lengths[own] ** 2, tally, self._imputes
        )
        return (
            columns,
            np.r_[own, [layout.position[name] for name in pairs]].astype(np.int64),
            tuple(pairs.values()),
        )

    def _predictive(
        self,
        columns: FittedColumns,
        terms: Ints,
        products: tuple[tuple[str, str], ...],
        level: float,
        mean: Floats,
        draws: Parameters,
    ) -> Predictive:
        design, inputs = self._problem.design, columns.layout
        centre = columns.mean.copy()
        for parent in {parent for pair in products for parent in pair}:
            centre[inputs.position[parent]] = self._candidates.centres[parent]
        shift = np.r_[centre, np.zeros(len(products))] - design.mean[terms]
        intercept = self.origin[0] + self.from_fixed[0, 0] * level + shift @ mean[terms]
        pairs = tuple((inputs.position[left], inputs.position[right]) for left, right in products)
        linear = LinearMap(
            inputs,
            centre,
            mean[terms, None],
            np.array([intercept]),
            ("prediction",),
            columns.fills(),
            pairs,
        )

        term_of = np.full(len(mean), -1)
        term_of[terms] = np.arange(len(terms))
        always = draws.fixed @ self.from_fixed[1:].T + draws.mapped(self.from_slopes[1:])
        count = len(draws.sigma)
        owners = np.r_[draws.columns.owners, np.repeat(np.arange(count), always.shape[1])]
        places = term_of[np.r_[draws.columns.items, np.tile(design.fixed, count)]]
        values = np.r_[draws.slopes * self.per_unit[draws.columns.items], always.ravel()]
        intercepts = (
            self.origin[0]
            + self.from_fixed[0, 0] * draws.fixed[:, 0]
            + np.bincount(owners, values * shift[places], count)
        )
        order = np.argsort(owners, kind="stable")
        by_draw = Lists(np.bincount(owners, minlength=count), places[order]).compact()
        return Predictive(
            linear, intercepts, by_draw, values[order], self._problem.scale * draws.sigma
        )
