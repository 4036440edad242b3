"""Exact enumeration: the tasks' results, merged in a fixed order."""

import math
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from onescan.core import progress
from onescan.core.arrays import Floats, Ints
from onescan.core.errors import Error, TooLargeError
from onescan.core.ragged import Ragged, joined
from onescan.core.threads import ordered_map
from onescan.models.selection.enumeration_tasks import Task, Visited, Walker, model_count
from onescan.models.selection.problem import Problem

LISTED_MODELS = 4096
_SAMPLED_MODELS = 32768
# A model is a 64-bit mask.
_MOST_CANDIDATES = 62
# Without factors, a model costs about 7 cells: these are 25 and 36 candidates.
_QUICK_CELLS, _MOST_CELLS = 8 * 2**25, 8 * 2**36


@dataclass(frozen=True, eq=False)
class Enumeration:
    """The best `listed` models come first, and then a sample of the others.

    With `weights`, they give an unbiased estimate of any probability, exact where no model is
    left out. `mean` and `products` are E[b] and E[b·bᵀ], where b is the candidates' columns' β and
    then minus the shrinkage s. `variance` is E[σ²], and `noise` E[s·σ²].
    """

    pip: Floats
    mean: Floats
    products: Floats
    variance: float
    noise: float
    sizes: Floats
    least_unexplained: Floats
    models: Ragged
    listed: int
    probability: Floats
    weights: Floats
    unexplained: Floats
    visited: int
    # The log of Σ Bayes factor × prior.
    log_mass: float


def is_quick(problem: Problem) -> bool:
    """Whether enumeration takes only seconds."""
    search = problem.model_space
    if search.parents or problem.latent is not None or len(search.names) > _MOST_CANDIDATES:
        return False
    # Under a cap, states come in short runs that vectorise poorly.
    slowdown = 1 if search.space.max_size >= len(search.names) else 4
    return slowdown * Walker(problem).cells() <= _QUICK_CELLS


def enumerate_models(problem: Problem, threads: int) -> Enumeration:
    walker, count = _checked_walker(problem), len(problem.model_space.names)
    walker.prepare(threads)
    total, best, sample = _Totals(), _Best(LISTED_MODELS), _Best(_SAMPLED_MODELS + LISTED_MODELS)

    def visit(task: Task) -> tuple[Visited, int, _Entries, _Entries]:
        found = walker.visit(task)
        # Priority sampling: keep the models with the highest probability / uniform.
        priorities = np.random.default_rng(task).standard_exponential(len(found.scores))
        priorities += found.scores
        visited = np.count_nonzero(found.scores > -np.inf)
        return (
            found,
            int(visited),
            best.passing(found.scores, found),
            sample.passing(priorities, found),
        )

    models = model_count(count, problem.model_space.space.max_size)
    with (
        progress.task("Enumerating models", models) as advance,
        closing(ordered_map(visit, walker.tasks(), threads, walker.stop)) as results,
    ):
        for found, visited, leading, sampled in results:
            total.add(found, visited)
            best.add(leading)
            sample.add(sampled)
            advance(visited)
    return _finished(problem, walker, total, best, sample)


def pooled(parts: list[Enumeration]) -> tuple[Enumeration, Floats]:
    """Enumerations of disjoint sets of models as one, and each set's probability.

    The coefficients' moments are not pooled: they are in each part's own terms.
    """
    log_masses = np.array([part.log_mass for part in parts])
    log_mass = float(np.logaddexp.reduce(log_masses))
    shares = np.exp(log_masses - log_mass)
    each = np.repeat(shares, [len(part.models) for part in parts])
    probability = each * np.concatenate([part.probability for part in parts])
    order = np.argsort(-probability, kind="stable")
    whole = replace(
        parts[0],
        pip=(shares @ [part.pip for part in parts]).clip(0, 1),
        sizes=shares @ [part.sizes for part in parts],
        least_unexplained=np.min([part.least_unexplained for part in parts], axis=0),
        models=joined([part.models for part in parts]).take(order),
        listed=min(len(order), LISTED_MODELS),
        probability=probability[order],
        weights=(each * np.concatenate([part.weights for part in parts]))[order],
        unexplained=np.concatenate([part.unexplained for part in parts])[order],
        visited=sum(part.visited for part in parts),
        log_mass=log_mass,
    )
    return whole, shares


def _checked_walker(problem: Problem) -> Walker:
    if problem.model_space.parents or problem.latent is not None:
        raise Error('Interactions, survival and probit cannot be enumerated. Use sampler="auto".')
    count, walker = len(problem.model_space.names), Walker(problem)
    if count > _MOST_CANDIDATES or walker.cells() > _MOST_CELLS:
        raise TooLargeError(
            f"{count:,} candidates are too many to enumerate: the limits are {_MOST_CANDIDATES} "
            f'candidates and 2^36 models. Use sampler="auto", fewer columns or a lower max_size.'
        )
    return walker


_Entries = tuple[Floats, Ints, Floats, Floats]


class _Best:
    """The entries (key, mask, score, unexplained) with the highest keys."""

    def __init__(self, most: int) -> None:
        self._most, self._parts, self._held = most, list[_Entries](), 0
        self.bar = -np.finfo(float).max

    def passing(self, keys: Floats, found: Visited) -> _Entries:
        """Workers may see an older bar, which only lets through what is dropped later."""
        at = np.flatnonzero(keys >= self.bar)
        return keys[at], found.masks[at], found.scores[at], found.unexplained[at]

    def add(self, entries: _Entries) -> None:
        if len(entries[0]):
            self._parts.append(entries)
            self._held += len(entries[0])
        if self._held > 2 * self._most:
            self._parts, self._held = [self.entries()], self._most

    def entries(self) -> _Entries:
        keys, masks, scores, unexplained = map(np.concatenate, zip(*self._parts, strict=True))
        at = np.arange(len(keys))
        if len(keys) >= self._most:
            self.bar = np.partition(keys, -self._most)[-self._most]
            above = np.flatnonzero(keys > self.bar)
            at = np.sort(np.r_[above, np.flatnonzero(keys == self.bar)[: self._most - len(above)]])
        return keys[at], masks[at], scores[at], unexplained[at]


class _Totals:
    def __init__(self) -> None:
        self.best, self.visited = -np.inf, 0
        self.sums: list[Floats] = []
        self.least_unexplained: Floats = np.array(np.inf)

    def add(self, found: Visited, visited: int) -> None:
        if not visited:
            return
        best = max(self.best, found.best)
        sums = [math.exp(found.best - best) * own for own in found.sums]
        for total, earlier in zip(sums, self.sums, strict=False):
            total += math.exp(self.best - best) * earlier
        self.sums, self.best, self.visited = sums, best, self.visited + visited
        self.least_unexplained = np.minimum(self.least_unexplained, found.least_unexplained)


def _finished(
    problem: Problem, walker: Walker, total: _Totals, best: _Best, sample: _Best
) -> Enumeration:
    width, mass = len(problem.model_space.space.columns) + 1, total.sums[0][-1]
    moments, variance, pip, sizes = (own / mass for own in total.sums)
    moments = walker.square(moments)
    (_, *leading), (_, *sampled) = best.entries(), sample.entries()
    order, others = np.argsort(-leading[1], kind="stable"), ~np.isin(sampled[0], leading[0])
    masks, scores, unexplained = (
        np.r_[first[order], rest[others]] for first, rest in zip(leading, sampled, strict=True)
    )
    probability = np.exp(scores - total.best) / mass
    weights = probability.copy()
    weights[len(order) :] = weights[len(order) :].clip(math.exp(sample.bar - total.best) / mass)
    bits = np.unpackbits(masks.astype("<i8").view(np.uint8), bitorder="little").view(bool)
    return Enumeration(
        pip.clip(0, 1),
        moments[:width, -1],
        moments[:width, :width],
        float(variance[0]),
        float(variance[1]),
        sizes,
        total.least_unexplained,
        Ragged(np.bitwise_count(masks).astype(np.int64), np.flatnonzero(bits) % 64),
        len(order),
        probability,
        weights / weights.sum(),
        unexplained,
        total.visited,
        total.best + math.log(mass),
    )
