"""A selection's findings in one least-squares fit, and the evidence for each given the others."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass
from functools import cached_property

import numpy as np
from scipy import special

from onescan.core.arrays import Floats, Ints
from onescan.models.least_squares import LeastSquares, least_squares
from onescan.models.selection.posterior.averaging import log_bayes_factors
from onescan.models.selection.posterior.credible_sets import credible_sets
from onescan.models.selection.posterior.inclusion import Posterior
from onescan.models.selection.posterior.neighbours import MIN_CORRELATION
from onescan.models.selection.problem import Problem
from onescan.models.selection.robust.working import Sample
from onescan.summary.design import on_design, residual_on_design
from onescan.summary.moments import Moments
from onescan.summary.terms import Terms

_SET_LEVEL = 0.8


def findings_of(problem: Problem, posterior: Posterior) -> dict[str, int]:
    """By name, the candidates with a PIP over 0.5, each credible set's likeliest, and parents."""
    places = set(np.flatnonzero(posterior.pip > 0.5).tolist())
    if posterior.pip[posterior.pip <= 0.5].sum() > _SET_LEVEL:
        sets = (one.members for one in credible_sets(posterior, _SET_LEVEL, MIN_CORRELATION))
        places.update(int(own[posterior.pip[own].argmax()]) for own in sets)
    places.update(*(problem.model_space.parents.get(at, ()) for at in [*places]))
    return {posterior.names[at]: at for at in sorted(places)}


@dataclass(frozen=True, eq=False)
class Findings:
    """The fit of `always` and of the variables in `names` to `moments`, those of the `terms`."""

    sample: Sample
    terms: Terms
    moments: Moments
    names: tuple[str, ...]

    @property
    def response(self) -> int:
        return self.terms.position[self.sample.y]

    @property
    def free_rows(self) -> float:
        """The rows that the moments count for, less those that absorbed effects use up."""
        return self.moments.weight * (1 - self.sample.plain.absorbed / self.sample.plain.n)

    def is_same_as(self, other: "Findings") -> bool:
        is_alike = self.names == other.names and self.terms == other.terms
        pairs = zip(astuple(self.moments), astuple(other.moments), strict=True)
        return is_alike and all(np.array_equal(*pair) for pair in pairs)

    @cached_property
    def solved(self) -> LeastSquares:
        predictors = self.sample.predictors(self.terms, self.names)
        return least_squares(self.moments, predictors, self.response)

    @cached_property
    def inverse(self) -> Floats:
        whitener = self.solved.whitener()
        return whitener.T @ whitener

    @cached_property
    def rss(self) -> float:
        share = self.solved.relative_rss or self.solved.resolution
        return float(share * self.moments.scatter[self.response, self.response])

    @cached_property
    def _places(self) -> list[Ints]:
        each = map(self.terms.columns_of, self.names)
        return [np.flatnonzero(np.isin(self.solved.kept, columns)) for columns in each]

    @cached_property
    def _parts(self) -> tuple[Floats, Floats]:
        kept, slopes = self.solved.kept, np.zeros((self.terms.width, len(self.names)))
        for at, own in enumerate(self._places):
            slopes[kept, at] = self._added_by(own)
        whitened = self.solved.factor.T @ (slopes * self.solved.lengths[:, None])[kept]
        return slopes, np.square(whitened).sum(axis=0)

    def _added_by(self, own: Ints) -> Floats:
        """The slopes of what these kept columns add to the fit of the others."""
        kept, slopes = self.solved.kept, self.solved.slopes[self.solved.kept]
        # The cost is the cube of the system's size, so the smaller side is solved for.
        if 2 * len(own) <= len(kept):
            weights = np.linalg.solve(self.inverse[np.ix_(own, own)], slopes[own])
            return self.inverse[:, own] @ weights
        others = np.delete(np.arange(len(kept)), own)
        products = self.moments.scatter[np.ix_(kept[others], kept)]
        slopes[others] = -np.linalg.solve(products[:, others], products[:, own] @ slopes[own])
        return slopes

    @property
    def gains(self) -> Floats:
        """How much the residual sum of squares would rise without each."""
        return self._parts[1]

    def inflation(self, name: str) -> float:
        """The variance inflation factor of a finding's effect, from its likeness to the others."""
        at = self.names.index(name)
        columns = self.solved.kept[self._places[at]]
        slopes = self.solved.slopes[columns]
        alone = slopes @ self.moments.scatter[np.ix_(columns, columns)] @ slopes
        return float(alone / self.gains[at]) if self.gains[at] else 1.0

    @property
    def likelihood_ratios(self) -> Floats:
        """The same as χ² statistics."""
        return self.free_rows * np.log1p(self.gains / self.rss)

    def on_design(self) -> Floats:
        """Design columns × outputs: the residual, then what each adds to the others' fit."""
        arguments = self.terms, self.moments.mean
        residual = residual_on_design(*arguments, self.solved.slopes, self.response)
        return np.column_stack([residual, on_design(*arguments, self._parts[0])])

    def probabilities(self, problem: Problem, places: Iterable[int], kept: Floats) -> Floats:
        """Each one's probability given the others, if it `kept` only that share of its χ²."""
        return self._probabilities(problem, [*places], kept * self.likelihood_ratios, self._widths)

    def as_one_column(self, problem: Problem, places: Iterable[int], kept: Floats) -> Floats:
        """The same, for a factor as the one column that it adds, less the cost of choosing that.

        The prior asks far more of a factor with many levels than it takes to rule out chance.
        """
        costs = np.zeros(len(self.names))
        for at in np.flatnonzero(self._widths > 1):
            if self.names[at] in self.terms.groups:
                costs[at] = self._widths[at]
                continue
            levels = self.terms.columns_of(self.names[at])
            shares, slopes = self.moments.mean[levels].clip(0), self.solved.slopes[levels]
            parts = shares * (slopes - shares @ slopes) ** 2
            count = parts.sum() ** 2 / max(parts @ parts, 1e-300)
            costs[at] = count * (1 + 2 * np.log(len(levels) / max(count, 1)))
        left = np.maximum(kept * self.likelihood_ratios - costs, 0)
        return self._probabilities(problem, [*places], left, self._widths.clip(max=1))

    @property
    def _widths(self) -> Ints:
        return np.array([*map(len, self._places)], np.int64)

    def _probabilities(
        self, problem: Problem, places: list[int], chi_squares: Floats, widths: Ints
    ) -> Floats:
        space, response = problem.model_space.space, self.response
        count = min(len(self.solved.kept) - len(problem.gram.fixed), problem.model_space.capacity)
        others = np.maximum(count - self._widths, 0)
        total = self.moments.scatter[response, response] * problem.unexplained
        without = np.minimum((self.rss + self.gains) / total, 1)
        within = without * np.exp(-chi_squares / self.free_rows)
        odds = log_bayes_factors(problem, np.minimum(others + widths, count), within)
        odds -= log_bayes_factors(problem, others, without)
        size = min(len(widths), space.max_size)
        odds += space.size_prior[size] - space.size_prior[size - 1] + space.log_odds[places]
        probabilities: Floats = special.expit(odds) * (widths > 0)
        return probabilities
