"""Exact enumeration, in tasks of bounded size whose results merge in a fixed order."""

import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from onescan.core import progress
from onescan.core.arrays import Floats, Ints
from onescan.core.errors import Error, TooLargeError
from onescan.core.threads import ordered_map
from onescan.models.selection.kernels.jit import prepare
from onescan.models.selection.kernels.state import Space
from onescan.models.selection.kernels.walk import Walk, walk
from onescan.models.selection.lists import Lists
from onescan.models.selection.problem import Problem

MOST_CANDIDATES = 62
MOST_MODELS = 2**36
LISTED_MODELS = 4096
_SAMPLED_MODELS = 32768
_QUICK_WORK = 2**25 * 1.1
_TASK_WORK = 2**16 * 1.1


@dataclass(frozen=True, eq=False)
class Enumeration:
    """The best `listed` models come first, and then a sample of the others.

    With `weights`, they give an unbiased estimate of any probability, exact where no model is
    left out. `mean` and `products` are E[β] and E[β·βᵀ] for the candidates' columns.
    """

    pip: Floats
    mean: Floats
    products: Floats
    variance: float
    sizes: Floats
    least_unexplained: Floats
    models: Lists
    listed: int
    probability: Floats
    weights: Floats
    unexplained: Floats
    visited: int


def is_quick(problem: Problem) -> bool:
    """Whether enumeration takes only seconds."""
    search = problem.search
    if search.parents or problem.latent is not None or len(search.names) > MOST_CANDIDATES:
        return False
    return _work(search.space, 0, search.space.max_size) <= _QUICK_WORK


def enumerate_models(problem: Problem, threads: int) -> Enumeration:
    _check_enumerable(problem)
    space = problem.search.space
    columns = space.columns
    gram = np.zeros((len(columns) + len(problem.targets),) * 2)
    gram[: len(columns), : len(columns)] = problem.design.block(columns, columns)
    gram[: len(columns), len(columns) :] = problem.targets[:, columns].T
    gram[len(columns), len(columns)] = 1
    nothing = np.empty(0, np.int64)
    prepare(walk, space, problem.evidence, nothing, 0, _new_walk(problem, gram[:0, :0], 0))

    total, best, sample = _Totals(), _Best(LISTED_MODELS), _Best(_SAMPLED_MODELS + LISTED_MODELS)
    tasks = enumerate(_tasks(space, (), 0))
    work = partial(_run_task, problem, space, gram, best, sample)
    with (
        progress.task(
            "Enumerating models", _model_count(len(space.starts) - 1, space.max_size)
        ) as advance,
        closing(ordered_map(work, tasks, threads)) as results,
    ):
        for out, visited, leading, sampled in results:
            total.add(out, visited)
            best.add(leading)
            sample.add(sampled)
            advance(visited)
    return _finished(total, best, sample, len(columns), len(space.starts) - 1)


def _check_enumerable(problem: Problem) -> None:
    search, space = problem.search, problem.search.space
    if search.parents or problem.latent is not None:
        raise Error('Interactions, survival and probit cannot be enumerated. Use sampler="auto".')
    count = len(search.names)
    if count > MOST_CANDIDATES or _work(space, 0, space.max_size) > MOST_MODELS:
        raise TooLargeError(
            f"{count:,} candidates are too many to enumerate: the limits are {MOST_CANDIDATES} "
            f'candidates and 2^36 models. Use sampler="auto", fewer columns or a lower max_size.'
        )


@cache
def _model_count(candidates: int, most: int) -> int:
    return sum(math.comb(candidates, size) for size in range(most + 1))


def _work(space: Space, first_free: int, most: int) -> float:
    """The models of the later candidates, each counted by its cost, which factors raise."""
    later = space.starts[-1] - space.starts[first_free:]
    if len(later) == 1 or not most:
        return 1.0
    # The models whose last candidate is each one in turn, and the eliminations that it takes.
    counts = np.array([float(_model_count(before, most - 1)) for before in range(len(later) - 1)])
    costs = -np.diff((later + 3.0) ** 3) / 3
    return 1 + float(counts @ np.maximum(costs / 100, 1))


def _tasks(
    space: Space, prefix: tuple[int, ...], first_free: int
) -> Iterator[tuple[tuple[int, ...], int]]:
    most = space.max_size - len(prefix)
    if _work(space, first_free, most) <= _TASK_WORK or first_free == len(space.starts) - 1:
        yield prefix, first_free
    else:
        yield from _tasks(space, prefix, first_free + 1)
        yield from _tasks(space, (*prefix, first_free), first_free + 1)


def _new_walk(problem: Problem, gram: Floats, models: int) -> Walk:
    levels, depths = problem.search.capacity + 1, problem.search.space.max_size + 1
    grams = np.empty((levels, *gram.shape))
    grams[0] = gram
    return Walk(
        grams=grams,
        moments=np.zeros((levels, len(gram) + 1, len(gram) + 1)),
        noise=np.zeros(levels),
        next_candidate=np.zeros(depths, np.int64),
        log_odds=np.zeros(depths),
        second_share=problem.second_share,
        reference=np.full(1, -np.inf),
        variance=np.zeros(1),
        inclusion=np.zeros(len(problem.search.names)),
        sizes=np.zeros(depths),
        least_unexplained=np.full(depths, np.inf),
        masks=np.empty(models, np.int64),
        scores=np.empty(models),
        unexplained=np.empty(models),
    )


_Entries = tuple[Floats, Ints, Floats, Floats]


class _Best:
    """The entries (key, mask, score, unexplained) with the highest keys."""

    def __init__(self, most: int) -> None:
        self._most, self._parts = most, list[_Entries]()
        self.bar = -np.inf

    def passing(self, keys: Floats, out: Walk) -> _Entries:
        """Workers may see an older bar, which only lets through what is dropped later."""
        at = np.flatnonzero(keys >= self.bar)
        return keys[at], out.masks[at], out.scores[at], out.unexplained[at]

    def add(self, entries: _Entries) -> None:
        self._parts.append(entries)
        if sum(len(part[0]) for part in self._parts) > 2 * self._most:
            self._parts = [self.entries()]

    def entries(self) -> _Entries:
        keys, masks, scores, unexplained = map(np.concatenate, zip(*self._parts, strict=True))
        at = np.arange(len(keys))
        if len(keys) > self._most:
            self.bar = np.partition(keys, -self._most)[-self._most]
            above = np.flatnonzero(keys > self.bar)
            at = np.sort(np.r_[above, np.flatnonzero(keys == self.bar)[: self._most - len(above)]])
        return keys[at], masks[at], scores[at], unexplained[at]


def _run_task(
    problem: Problem,
    space: Space,
    gram: Floats,
    best: _Best,
    sample: _Best,
    task: tuple[int, tuple[tuple[int, ...], int]],
) -> tuple[Walk, int, _Entries, _Entries]:
    number, (prefix, first_free) = task
    room = _model_count(len(space.starts) - 1 - first_free, space.max_size - len(prefix))
    out = _new_walk(problem, gram, room)
    visited = walk(space, problem.evidence, np.array(prefix, np.int64), first_free, out)
    scores = out.scores[:visited]
    # Priority sampling: keep the models with the highest probability / uniform.
    priorities = scores + np.random.default_rng(number).standard_exponential(visited)
    return out, visited, best.passing(scores, out), sample.passing(priorities, out)


class _Totals:
    def __init__(self) -> None:
        self.reference, self.visited = -np.inf, 0
        self.sums: list[Floats] = []
        self.least_unexplained: Floats = np.array(np.inf)

    def add(self, out: Walk, visited: int) -> None:
        if not visited:
            return
        reference = max(self.reference, out.reference[0])
        ours, theirs = math.exp(self.reference - reference), math.exp(out.reference[0] - reference)
        sums = [theirs * sum_ for sum_ in (out.moments[0], out.variance, out.inclusion, out.sizes)]
        for total, earlier in zip(sums, self.sums, strict=False):
            total += ours * earlier
        self.sums, self.reference, self.visited = sums, reference, self.visited + visited
        self.least_unexplained = np.minimum(self.least_unexplained, out.least_unexplained)


def _finished(total: _Totals, best: _Best, sample: _Best, width: int, count: int) -> Enumeration:
    mass = total.sums[0][-1, -1]
    moments, variance, pip, sizes = (sum_ / mass for sum_ in total.sums)
    _, *leading = best.entries()
    _, *sampled = sample.entries()
    order, others = np.argsort(-leading[1], kind="stable"), ~np.isin(sampled[0], leading[0])
    masks, scores, unexplained = (
        np.r_[first[order], rest[others]] for first, rest in zip(leading, sampled, strict=True)
    )
    probability = np.exp(scores - total.reference) / mass
    weights = probability.copy()
    weights[len(order) :] = weights[len(order) :].clip(
        math.exp(sample.bar - total.reference) / mass
    )
    members = (masks[:, None] >> np.arange(count) & 1).astype(bool)
    return Enumeration(
        pip.clip(0, 1),
        moments[:width, -1],
        (moments + np.triu(moments, 1).T)[:width, :width],
        float(variance[0]),
        sizes,
        total.least_unexplained,
        Lists(members.sum(axis=1), members.nonzero()[1]),
        len(order),
        probability,
        weights / weights.sum(),
        unexplained,
        total.visited,
    )
