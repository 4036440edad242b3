"""From a summary to the problem that Newton's method solves, and from its maximum to a fit."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self, TypeVar

import numpy as np

from onescan.core.arrays import Floats, Ints
from onescan.core.names import without
from onescan.models.covariances import Solution, check_clusters, inferences_of
from onescan.models.families.base import Family
from onescan.models.likelihood.fit import AT_MEAN, LOG_SIGMA, LikelihoodFit
from onescan.models.likelihood.newton import Newton, Point
from onescan.models.likelihood.row_terms import row_terms_of
from onescan.models.likelihood.space import Solved, Space
from onescan.models.regression import LinearFit, fit_regression
from onescan.scan.passes import Job
from onescan.summary.design import level_shares
from onescan.summary.likelihood import LikelihoodPass, Outcomes
from onescan.summary.sandwich import Meat
from onescan.summary.summary import Summary
from onescan.summary.terms import INTERCEPT

Pass = TypeVar("Pass", bound=LikelihoodPass)

# The most variables that are tried by themselves, as the cause of complete separation.
_MOST_SUSPECTS = 3


class Settings(NamedTuple):
    """`errors` is robust, hc1 or classical. Unless it `insists`, HC1 may stand in for HC3."""

    errors: str
    insists: bool
    clusters: tuple[str, ...]
    imputes: bool


class Maximum(NamedTuple):
    """`linear` is on the design's columns: the multipliers, or for log time those times σ."""

    point: Point
    solved: Solved
    linear: Floats
    # The derivatives in the multipliers of each of `linear`, and last of log σ.
    jacobian: Floats
    sigma: float = np.nan


@dataclass(frozen=True, eq=False)
class Estimation:
    """One training set. Least squares on its summary has found the aliased columns."""

    family: Family
    summary: Summary
    linear: LinearFit
    settings: Settings

    @classmethod
    def of(cls, family: Family, summary: Summary, settings: Settings) -> Self:
        own = summary.keep(without(summary.terms.variables, family.responses[1:]))
        linear = fit_regression(own, family.y, imputes=settings.imputes, validate=False)
        return cls(family, summary, linear, settings)

    @cached_property
    def places(self) -> Ints:
        """The design's column for each of the fit's."""
        return 1 + self.linear.columns.terms.places_in(self.summary.terms)

    @cached_property
    def shares(self) -> Floats:
        """The mean of each of the design's columns."""
        return np.append(1.0, level_shares(self.summary.terms, self.summary.moments.mean)[1:])

    def space(self, others: list[int], information: float) -> Space:
        """Of the slopes that are not aliased, and those `others` among the design's columns."""
        terms, moments = self.summary.terms, self.summary.moments
        gram = np.pad(moments.scatter / moments.weight, (1, 0)) + np.outer(self.shares, self.shares)
        binary = 1 + terms.positions(self.linear.columns.binary())
        indicators = np.r_[binary, 1 + len(terms.numbers) : len(gram)].astype(int)
        free = np.r_[others[:1], self.places[self.linear.kept], others[1:]].astype(int)
        return Space(free, gram, indicators, information)

    def likelihood(self, kind: Callable[..., Pass], **more: object) -> Pass:
        """The plain pass, at multipliers of 0. The family's last response is the outcome."""
        terms, counts, code = self.summary.terms, self.summary.row_counts, self.family.likelihood
        assert code is not None
        outcome, mean = terms.position[self.family.responses[-1]], self.summary.moments.mean
        mean[outcome] = 0
        return kind(
            family=self.family.name,
            row_terms=row_terms_of(code),
            terms=terms,
            mean=mean,
            outcome=outcome,
            multipliers=np.zeros(1 + terms.width),
            imputes=self.settings.imputes,
            weight_scale=counts.scale_of(self.summary.sums.weight) if counts.is_relative else None,
            clusters=self.settings.clusters,
            insists=self.settings.insists,
            **more,
        )

    def counted(self, outcomes: Outcomes) -> Family:
        """The family with the events of these rows, counted as n is."""
        events = outcomes.positive if self.summary.row_counts.is_relative else outcomes.total
        return replace(self.family, positives=round(events))

    def fit(self, newton: Newton, top: Maximum, meat: Meat | None) -> Job[LikelihoodFit]:
        """With the log likelihood of the pass, and no other yet."""
        linear, columns, solved = self.linear, self.linear.columns, top.solved
        count, found = len(columns.terms.numbers), top.point.found
        intercept = np.eye(1, len(top.linear))[0]
        intercept[self.places[:count]] = -columns.mean[:count]
        has_intercept = 0 in newton.space.free
        outputs = np.vstack(
            [
                intercept * has_intercept @ top.jacobian[:-1],
                top.jacobian[self.places[linear.kept]],
                self.shares * has_intercept @ top.jacobian[:-1],
                top.jacobian[LOG_SIGMA],
            ]
        )
        is_lost = newton.space.undetermined(found, solved, outputs)
        labels = (INTERCEPT, *(columns.terms.labels[at] for at in linear.kept))
        kept, lost = linear.kept[~is_lost[1:AT_MEAN]], linear.kept[is_lost[1:AT_MEAN]]
        outputs = (outputs * ~is_lost[:, None])[np.r_[True, ~is_lost[1:AT_MEAN], True, True]]
        bread, slopes = outputs @ solved.inverse, top.linear[self.places]
        covariance, inference = bread @ outputs.T, None
        if meat is not None:
            clusters, inverse = self.settings.clusters, covariance[1:AT_MEAN, 1:AT_MEAN]
            check_clusters(dict(zip(clusters, meat.clusters, strict=True)))
            solution = Solution(columns, slopes[kept], inverse, 1.0, linear.relations, meat)
            squares = [square[None] for square in meat.squares]
            (inference,) = inferences_of([solution], kept, squares, clusters, bread[None])
        return LikelihoodFit(
            self.family,
            columns,
            kept,
            float(self.shares @ top.linear) * has_intercept,
            slopes,
            top.sigma,
            covariance,
            inference,
            found.log_likelihood,
            np.nan,
            0.0,
            linear.dependencies,
            linear.relations,
            linear.nearly_collinear(),
            tuple(np.array(labels, object)[is_lost[:AT_MEAN]]),
            (yield from self._separating(newton, top, lost)) if len(solved.aliased) else (),
            {},
        )

    def _separating(self, newton: Newton, top: Maximum, lost: Ints) -> Job[tuple[str, ...]]:
        """The cause of separation. A baseline with no events spoils every other level."""
        terms, space, names = self.linear.columns.terms, newton.space, []
        if not len(top.solved.pivots):
            return (yield from self._separating_completely(newton, top))
        usual = space.information * space.gram.diagonal()
        has_faded = (top.point.found.sizes < 1e-9 * usual)[self.places]
        for name in terms.variables:
            own = np.array(terms.columns_of(name))
            faded, involved = own[has_faded[own]], own[np.isin(own, lost)]
            if len(involved):
                names += [terms.labels[at] for at in (faded if len(faded) else involved)]
        return tuple(names)

    def _separating_completely(self, newton: Newton, top: Maximum) -> Job[tuple[str, ...]]:
        """Any column could join a set that separates, so the strongest few are tried alone."""
        space, ranked = newton.space, self.ranked(newton.space, top.linear)
        for count in range(1, min(_MOST_SUSPECTS + 1, len(ranked))):
            others = self.linear.columns.terms.keep(ranked[count:]).places_in(self.summary.terms)
            free = space.free[~np.isin(space.free, 1 + others)]
            fewer = replace(newton, space=replace(space, free=free), sample=None, as_last=None)
            point = yield from fewer.maximum((yield from fewer.at(0 * top.linear)))
            if not len(fewer.space.solve(point.found, is_end=True).pivots):
                return ranked[:count]
        return ranked

    def ranked(self, space: Space, multipliers: Floats) -> tuple[str, ...]:
        """The variables that have a slope, by falling size of it."""
        terms, sizes = self.linear.columns.terms, (abs(multipliers) * space.units)[self.places]
        largest = {name: sizes[terms.columns_of(name)].max() for name in terms.variables}
        return tuple(sorted(filter(largest.get, largest), key=lambda name: -largest[name]))


def plain_maximum(space: Space, point: Point) -> Maximum:
    """For a model whose coefficients are the multipliers. It takes the last, tiny step too."""
    solved = space.solve(point.found, is_end=True)
    width = len(solved.step)
    return Maximum(point, solved, point.asked.multipliers + solved.step, np.eye(width + 1, width))
