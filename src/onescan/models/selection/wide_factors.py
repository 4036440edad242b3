"""Factors with so many levels that the kernels, at levels³ for each visit, would be slow.

A stratum is the models that have one given set of the wide factors. A search over strata finds
those that hold any of the posterior. A factor that is in all of them is absorbed, one that is in
none is removed, and any other is undecided.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, combinations, islice, product
from typing import NamedTuple

import numpy as np

from onescan.core import progress
from onescan.core.arrays import Floats, Ints
from onescan.core.progress import Advance
from onescan.core.ragged import Ragged
from onescan.core.words import listed
from onescan.models.cholesky import forward_solve
from onescan.models.selection.absorption import Conditional, conditional
from onescan.models.selection.kernels.state import Space
from onescan.models.selection.posterior.averaging import log_bayes_factors
from onescan.models.selection.posterior.inclusion import Posterior
from onescan.models.selection.problem import Problem

# A stratum is negligible if its log posterior probability is this far below the best model's.
MARGIN = 50.0
_MOST_NARROW_COLUMNS = 100
_MOST_BOUNDED_COLUMNS = 3000
# Limits on the strata beyond the stepwise search. With up to six wide factors, all are considered.
_MOST_TRIED, _MOST_CONSIDERED = 64, 4096
# With more strata in contention, the search starts again without the factors that they differ in.
_MOST_CONTENDERS = 32

Stratum = frozenset[int]
Solver = Callable[[Problem], Posterior]


class _FullFit(NamedTuple):
    """A stratum's factors with every other candidate, and how many of their levels are aliased."""

    relative_rss: float
    aliased: int


@dataclass(frozen=True, eq=False)
class Comparison:
    """The strata in contention. `leader` has the best model seen, whose log posterior is `best`."""

    problem: Problem
    wide: Ints
    contenders: list[Stratum]
    leader: Conditional
    best: float

    @property
    def included(self) -> Ints:
        return _array(frozenset.intersection(*self.contenders))

    @property
    def excluded(self) -> Ints:
        return np.setdiff1d(self.wide, _array(frozenset.union(*self.contenders)))

    def strata(self) -> Iterator[Conditional]:
        yield self.leader
        for included in map(_array, self.contenders):
            if not np.array_equal(included, self.leader.included):
                yield self._given(included, np.setdiff1d(self.wide, included))

    def given_the_decided(self) -> Conditional:
        """The problem given only the factors that all contenders agree on."""
        return self._given(self.included, self.excluded) if self.contenders[1:] else self.leader

    def notes(self) -> tuple[str, ...]:
        names = self.problem.model_space.names
        return tuple(
            f"Factors with many levels that the data put in {place} model, by log odds of over "
            f"{MARGIN:.0f}: {listed([names[at] for at in factors], 10)}."
            for place, factors in (("every", self.included), ("no", self.excluded))
            if len(factors)
        )

    def _given(self, included: Ints, excluded: Ints) -> Conditional:
        given = conditional(self.problem, included, excluded)
        assert given is not None
        return given


def wide_factors(problem: Problem) -> Ints:
    """The candidates that are worth absorbing."""
    gram, widths = problem.gram, problem.model_space.space.extra_columns + 1
    # Absorbing takes passes over held rows, which only a far wider factor repays.
    least = max(_MOST_NARROW_COLUMNS, np.cbrt(gram.dot_length * gram.terms.width / 10))
    return np.flatnonzero(widths > least)


def compare(problem: Problem, wide: Ints, solver: Solver) -> Comparison:
    """Find the strata in contention. `solver` gives a stratum's posterior, and may be rough."""
    with progress.task("Comparing wide factors") as advance:
        strata = _Strata(problem, wide, solver, advance)
        strata.stepwise(frozenset())
        strata.stepwise(strata.needed_in_full_model())
        strata.try_the_rest()
        contenders = strata.contenders()
    assert strata.leader is not None
    found = Comparison(problem, wide, contenders, strata.leader, strata.best)
    if len(contenders) > _MOST_CONTENDERS:
        return compare(problem, np.union1d(found.included, found.excluded), solver)
    return found


class _Strata:
    """A search over strata, by upper bounds on each one's log Σ Bayes factor × prior."""

    def __init__(self, problem: Problem, wide: Ints, solver: Solver, advance: Advance) -> None:
        self._problem, self._wide, self._solver, self._advance = problem, wide, solver, advance
        self._uppers: dict[Stratum, float] = {}
        self._fits: dict[Stratum, _FullFit] = {}
        # The highest log posterior of any model so far, and its stratum's problem.
        self.best = -np.inf
        self.leader: Conditional | None = None

    def needed_in_full_model(self) -> Stratum:
        """A start for backward selection, since factors may be of use only together."""
        full = frozenset(self._wide.tolist())
        return frozenset(at for at in sorted(full) if self._upper(full) >= self._upper(full - {at}))

    def stepwise(self, stratum: Stratum) -> None:
        """Stepwise search: add or drop each factor in turn, until none improves the bound."""
        start = None
        while stratum != start:
            start = stratum
            for factor in self._wide.tolist():
                here = self._upper(stratum)
                if self._upper(stratum ^ {factor}) > here:
                    stratum ^= {factor}
                elif here == -np.inf:
                    stratum -= {factor}

    def try_the_rest(self) -> None:
        """Evaluate the strata that no bound rules out yet, smallest first."""
        wide = self._wide.tolist()
        every = chain.from_iterable(combinations(wide, size) for size in range(len(wide) + 1))
        considered = map(frozenset, islice(every, _MOST_CONSIDERED))
        for stratum in islice(filter(self._is_open, considered), _MOST_TRIED):
            self._upper(stratum)

    def contenders(self) -> list[Stratum]:
        """The strata that are not negligible, once all their neighbours have been tried."""
        expanded = set[Stratum]()
        while True:
            near = [at for at, upper in self._uppers.items() if upper >= self.best - MARGIN]
            if expanded.issuperset(near) or len(near) > _MOST_CONTENDERS:
                return near
            stratum = max((at for at in near if at not in expanded), key=self._upper)
            expanded.add(stratum)
            for neighbour in filter(self._is_open, self._neighbours(stratum)):
                self._upper(neighbour)

    def _neighbours(self, stratum: Stratum) -> Iterator[Stratum]:
        """The strata with a factor added, dropped, or swapped for another."""
        wide = self._wide.tolist()
        yield from (stratum ^ {factor} for factor in wide)
        others = [factor for factor in wide if factor not in stratum]
        yield from (stratum ^ {*pair} for pair in product(sorted(stratum), others))

    def _is_open(self, stratum: Stratum) -> bool:
        if stratum in self._uppers or len(stratum) > self._problem.model_space.space.max_size:
            return False
        return self._full_model_bound(stratum) >= self.best - MARGIN

    def _upper(self, stratum: Stratum) -> float:
        if stratum not in self._uppers:
            self._uppers[stratum] = self._estimated_upper(stratum)
            self._advance(1)
        return self._uppers[stratum]

    def _estimated_upper(self, stratum: Stratum) -> float:
        included = _array(stratum)
        given = conditional(self._problem, included, np.setdiff1d(self._wide, included))
        if given is None:
            return -np.inf
        at_a_cap = len(given.kept) + len(self._wide) < len(self._problem.model_space.names)
        if not at_a_cap and (fit := _full_fit(given)):
            self._fits[stratum] = fit
        if (bound := self._full_model_bound(stratum)) < self.best - MARGIN:
            return bound
        found = self._solver(given.problem)
        if (mode := log_posterior_of_mode(given.problem, found)) > self.best:
            self.best, self.leader = mode, given
        # log Σ posterior = E[log posterior] + entropy, which is at most that of the PIPs.
        return mode + _entropy(found.pip)

    def _full_model_bound(self, stratum: Stratum) -> float:
        """A rigorous bound: no model fits better than the full model of a stratum that holds it."""
        if not (fits := [fit for other, fit in self._fits.items() if stratum <= other]):
            return np.inf
        model_space, included, fit = self._problem.model_space, _array(stratum), max(fits)
        levels, narrow = (
            model_space.widths[included].sum(),
            np.delete(model_space.widths, self._wide),
        )
        # For a given fit, the Bayes factor peaks at the fewest columns or, if robust, at the most.
        ks = np.array([levels - fit.aliased, levels + narrow.sum()]).clip(0, model_space.capacity)
        bayes_factor = log_bayes_factors(self._problem, ks, np.full(2, fit.relative_rss)).max()
        return float(bayes_factor + _most_log_prior(model_space.space, included, len(narrow)))


def log_posterior_of_mode(problem: Problem, found: Posterior) -> float:
    """The log of Bayes factor × prior for the most probable model."""
    model_space, members = problem.model_space, found.models.take(np.zeros(1, np.int64)).items
    columns = Ragged(model_space.widths, model_space.union_columns).take(members).items
    k, fits = _least_squares(problem, np.unique(columns))
    rss = np.array([1 - fits @ problem.target_weights[0]])
    prior = model_space.space.size_prior[len(members)] + model_space.space.log_odds[members].sum()
    return float(log_bayes_factors(problem, np.array([k]), rss)[0] + prior)


def _full_fit(given: Conditional) -> _FullFit | None:
    problem, g_prior = given.problem, given.problem.g_prior
    columns = np.flatnonzero(np.bincount(problem.model_space.space.columns))
    if len(columns) > _MOST_BOUNDED_COLUMNS:
        return None
    left = 1 - _least_squares(problem, columns)[1][0]
    levels = int(given.whole.model_space.widths[given.included].sum())
    return _FullFit(g_prior.rss_scale * left, levels - g_prior.absorbed_columns)


def _most_log_prior(space: Space, included: Ints, count: int) -> float:
    """A bound on the log prior probability of `included` with any of `count` other candidates."""
    sizes = np.arange(min(space.max_size - len(included), count) + 1)
    log_counts = np.r_[0, np.cumsum(np.log((count - sizes[:-1]) / sizes[1:]))]
    priors = space.size_prior[len(included) + sizes] + log_counts + sizes * space.log_odds.max()
    return float(np.logaddexp.reduce(priors) + space.log_odds[included].sum())


def _least_squares(problem: Problem, columns: Ints) -> tuple[int, Floats]:
    """The rank of `columns`, and the sum of squares that they explain of each target."""
    kept, lower = problem.gram.cholesky(columns)
    return len(kept), (forward_solve(lower, problem.targets[:, kept].T) ** 2).sum(axis=0)


def _entropy(pip: Floats) -> float:
    both = np.r_[pip, 1 - pip]
    return float(-both[both > 0] @ np.log(both[both > 0]))


def _array(stratum: Stratum) -> Ints:
    return np.array(sorted(stratum), np.int64)
