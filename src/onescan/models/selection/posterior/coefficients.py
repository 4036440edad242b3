"""From the design's terms back to the data's own units."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from onescan.core.archive import stored
from onescan.core.arrays import Floats, Ints
from onescan.core.ragged import Ragged, joined
from onescan.core.threads import interruptible
from onescan.models.candidates import Candidates
from onescan.models.cholesky import SINGULAR, inverse_of
from onescan.models.gram import Gram, columns_of
from onescan.models.linear_map import LinearMap
from onescan.models.selection.posterior.averaging import Averages, Contrasts, Parameters
from onescan.models.selection.posterior.estimability import aliasing_of
from onescan.models.selection.posterior.inclusion import Posterior
from onescan.models.selection.posterior.inputs import Inputs, inputs_of
from onescan.models.selection.posterior.predictive import Predictive
from onescan.models.selection.problem import Problem
from onescan.summary.rows import stripes
from onescan.summary.terms import INTERCEPT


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
        draws, terms = self.predictive, self.predictive.linear.terms
        labels = (*terms.labels, *self.product_names)
        widths = np.diff(terms.starts)
        variables = (*np.repeat(np.array(terms.variables, object), widths), *self.product_names)
        order = np.argsort(draws.nonzero.items, kind="stable")
        nonzero, starts = np.unique(draws.nonzero.items[order], return_index=True)
        for term, slopes in zip(nonzero, np.split(draws.slopes[order], starts[1:]), strict=False):
            yield labels[term], variables[term], slopes


@dataclass(frozen=True, eq=False)
class Estimates:
    """In the data's units: the mean and variance of each column's slope, then the intercept's.

    `level` is the response where every column is at its mean, which `draws` have as `fixed`.
    """

    mean: Floats
    variance: Floats
    level: float
    sigma_squared: float
    draws: Parameters


def mixed(parts: list[Estimates], weights: Floats) -> Estimates:
    """The law of total variance. Each part must have its share of the draws."""
    mean = weights @ [part.mean for part in parts]
    variance = weights @ [part.variance + (part.mean - mean) ** 2 for part in parts]
    level, sigma_squared = weights @ [(part.level, part.sigma_squared) for part in parts]
    draws = Parameters(
        np.concatenate([part.draws.sigma for part in parts]),
        np.concatenate([part.draws.fixed for part in parts]),
        joined([part.draws.columns for part in parts]),
        np.concatenate([part.draws.slopes for part in parts]),
    )
    return Estimates(mean, variance, level, sigma_squared, draws)


def coefficients_of(
    found: Estimates,
    posterior: Posterior,
    design: Gram,
    candidates: Candidates,
    always: tuple[str, ...],
    imputes: bool,
) -> Coefficients:
    variables, slopes, draws = always + candidates.chosen, found.mean[:-1], found.draws
    used = slopes != 0
    used[draws.columns.items] = True
    if aliasing := aliasing_of(design, always, posterior):
        used[aliasing.aliased] = used[aliasing.kept] = True
    inputs = inputs_of(design, candidates, variables, used, imputes)
    linear = inputs.linear_map(np.array([found.level]), slopes, aliasing)
    shown = columns_of(design.terms, variables)
    return Coefficients(
        (INTERCEPT, *map(design.terms.labels.__getitem__, shown.tolist())),
        found.mean[np.r_[-1, shown]],
        np.sqrt(found.variance[np.r_[-1, shown]].clip(0)),
        float(np.sqrt(found.sigma_squared)),
        _predictive(design, inputs, linear, draws),
        inputs.columns.binary(),
        tuple(inputs.products),
    )


def _predictive(design: Gram, inputs: Inputs, linear: LinearMap, draws: Parameters) -> Predictive:
    term_of = np.full(design.terms.width, -1)
    term_of[inputs.term_columns] = np.arange(len(inputs.term_columns))
    places = term_of[draws.columns.items]
    shifts = np.bincount(
        draws.columns.owners, draws.slopes * inputs.shift[places], len(draws.sigma)
    )
    nonzero = Ragged(draws.columns.sizes, places).compact()
    return Predictive(linear, draws.fixed + shifts, nonzero, draws.slopes, draws.sigma)


class Units:
    """(intercept, `always` and absorbed coefficients) = origin + from_fixed·a + β·from_slopes.

    Any other coefficient is `per_unit` times its β.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem, design = problem, problem.gram
        self.per_unit = problem.scale / np.where(design.lengths > 0, design.lengths, np.inf)
        self.origin = np.r_[problem.centre, np.zeros(len(design.fixed))]
        self.from_fixed = np.zeros((len(self.origin),) * 2)
        self.from_fixed[0, 0] = problem.scale / np.sqrt(design.n)
        inverse = inverse_of(design.shared[:, design.fixed].T).T
        np.multiply(self.per_unit[design.fixed, None], inverse, out=self.from_fixed[1:, 1:])
        self.from_fixed[0, 1:] = -design.mean[design.fixed] @ self.from_fixed[1:, 1:]
        self.from_slopes = np.zeros((design.terms.width, len(self.origin)))
        self.from_slopes[:, 0] = -design.mean * self.per_unit
        # The others have β = 0 in every model.
        usable = np.flatnonzero(design.diagonal > SINGULAR / 2)
        for stripe in stripes(len(usable) if len(inverse) else 0, len(inverse)):
            own = usable[stripe]
            self.from_slopes[own] -= design.shared[:, own].T @ self.from_fixed[:, 1:].T

    @property
    def contrasts(self) -> Contrasts:
        """The part of the fixed columns' coefficients that depends on the model."""
        from_absorbed = self.from_fixed[:, len(self._problem.fixed_mean) :]
        return Contrasts(self.from_slopes, from_absorbed @ self._problem.absorbed)

    def of_averages(self, averages: Averages, draws: Parameters) -> Estimates:
        problem = self._problem
        from_flat, from_absorbed = np.hsplit(self.from_fixed, [len(problem.fixed_mean)])
        mapped = averages.mean @ self.from_slopes + averages.shrinkage * self.contrasts.shift
        noise = problem.fixed_share * averages.variance * np.vecdot(from_flat, from_flat)
        noise += averages.noise * np.vecdot(from_absorbed, from_absorbed)
        fixed = (
            from_flat @ problem.fixed_mean + mapped,
            noise + averages.contrast_square - mapped**2,
        )
        slopes = averages.mean, averages.square - averages.mean**2
        return self._assembled(problem.fixed_mean[0], fixed, slopes, averages.variance, draws)

    def of_draws(self, draws: Parameters, kept: Ints) -> Estimates:
        """Plain averages of all the draws. Those in `kept` serve for prediction."""
        count, width = len(draws.sigma), len(self.per_unit)
        mean = np.bincount(draws.columns.items, draws.slopes, width) / count
        square = np.bincount(draws.columns.items, draws.slopes**2, width) / count
        each = self._fixed_coefficients(draws)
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
    ) -> Estimates:
        """`fixed` and `slopes` are each a mean and a variance. `level` is the mean of a[0]."""
        mean, spread = np.r_[slopes[0] * self.per_unit, 0], np.r_[slopes[1] * self.per_unit**2, 0]
        places = np.r_[-1, self._problem.gram.fixed]
        mean[places], spread[places] = self.origin + fixed[0], fixed[1]
        level = self.origin[0] + self.from_fixed[0, 0] * level
        return Estimates(mean, spread, level, self._problem.scale**2 * variance, self._draws(draws))

    def _draws(self, draws: Parameters) -> Parameters:
        """In the data's units, with the fixed columns among each draw's own."""
        fixed, count = self._problem.gram.fixed, len(draws.sigma)
        ends = np.repeat(draws.columns.starts[1:], len(fixed))
        columns = np.insert(draws.columns.items.astype(np.int64), ends, np.tile(fixed, count))
        slopes = draws.slopes * self.per_unit[draws.columns.items]
        return Parameters(
            self._problem.scale * draws.sigma,
            self.origin[0] + self.from_fixed[0, 0] * draws.fixed[:, 0],
            Ragged(draws.columns.sizes.astype(np.int64) + len(fixed), columns),
            np.insert(slopes, ends, self._fixed_coefficients(draws)[:, 1:].ravel()),
        )

    def _fixed_coefficients(self, draws: Parameters) -> Floats:
        """draws × (intercept, fixed columns), less `origin`."""
        from_fixed = interruptible(lambda: draws.fixed @ self.from_fixed.T)
        return from_fixed + draws.mapped(self.from_slopes)
