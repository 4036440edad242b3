"""Jumps between the modes that have been found, and whether the draws gave each its due."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from onescan.core.arrays import Bools, Floats
from onescan.models.selection.kernels.jumps import Jumps
from onescan.models.selection.lists import Lists
from onescan.models.selection.modes import RIVAL_WINDOW
from onescan.models.selection.scores import Model

_MOST_RIVALS, _TRIES_PER_TURN = 48, 2.0
# Tried every time, a jump that is always accepted would only alternate.
_LARGEST_CHANCE, _LEAST_SHARE = 0.5, 0.05
# A mode's weight is predicted from a few draws, so only such a shortfall counts.
_SHORTFALL, _WEIGHED_DRAWS, _LEAST_MASS = 4.0, 16, 1e-4


class Jump(NamedTuple):
    """Exchanging `first` for `second` beside `common` adds `log_ratio` to the log posterior."""

    common: Model
    first: Model
    second: Model
    log_ratio: float

    @property
    def sides(self) -> frozenset[Model]:
        return frozenset((self.first, self.second))

    @property
    def is_simple(self) -> bool:
        """Whether one addition, deletion or swap makes it."""
        return len(self.first) <= 1 and len(self.second) <= 1


def jumps_between(found: Mapping[Model, float], visited: Iterable[Model]) -> list[Jump]:
    """From the best model to its rivals, and to wherever chains have stayed, so they can leave."""
    best, *others = sorted(found, key=found.__getitem__, reverse=True)
    rivals = [model for model in others[:_MOST_RIVALS] if found[model] > found[best] - RIVAL_WINDOW]
    jumps = []
    for model in dict.fromkeys((*rivals, *visited)):
        common = set(best).intersection(model)
        first, second = (tuple(at for at in own if at not in common) for own in (best, model))
        jumps.append(Jump(tuple(sorted(common)), first, second, found[model] - found[best]))
    return [jump for jump in jumps if jump.first or jump.second]


def for_kernels(jumps: Sequence[Jump], draws: Lists) -> Jumps:
    """A jump costs time only where it applies, which the draws show."""
    sides = [side for jump in jumps for side in (jump.first, jump.second)]
    applies = np.array([2 * matches.mean() for matches in _matches(jumps, draws)]) + 0.01
    # The time goes mostly to the closest rivals, but a chain must be able to leave any mode.
    shares = np.exp([jump.log_ratio / 4 for jump in jumps]).clip(_LEAST_SHARE)
    chances = shares * _TRIES_PER_TURN / max(shares.sum(), _TRIES_PER_TURN) / applies
    starts, items = np.cumsum([0, *map(len, sides)]), np.array([*chain(*sides)], np.int64)
    return Jumps(starts, items, np.minimum(chances, _LARGEST_CHANCE))


def missed_mass(
    jumps: Sequence[Jump],
    tries: Sequence[float],
    draws: Lists,
    log_posterior: Callable[[Model], float],
) -> Iterator[float]:
    """For each jump, the probability that one side lacks, if it was drawn far too seldom.

    The sampler is exact and this prediction is not, so T tries of the jump bound it by about 3/T.
    """
    for jump, count, matches in zip(jumps, tries, _matches(jumps, draws), strict=True):
        side = int(matches.sum(axis=1).argmax())
        usual, rare = matches[side], matches[1 - side]
        places, seen, bound = np.flatnonzero(usual), rare.mean(), 3 / max(count, 1)
        expected = _logistic(-jump.log_ratio if side else jump.log_ratio)
        if min(expected * usual.mean() - _SHORTFALL * seen, bound) < _LEAST_MASS:
            yield 0.0
            continue
        # The jump's ratio depends on what else is in the model, so it is made on real draws.
        picked = places[np.linspace(0, len(places) - 1, _WEIGHED_DRAWS).astype(int)]
        models = [tuple(sorted(draw.tolist())) for draw in draws.take(picked)]
        flipped = (tuple(sorted({*jump.first, *jump.second} ^ {*model})) for model in models)
        ratios = np.subtract([*map(log_posterior, flipped)], [*map(log_posterior, models)])
        due = float(_logistic(ratios).mean() * usual.mean())
        yield min(due - seen, bound) if due > _SHORTFALL * seen else 0.0


def _matches(jumps: Sequence[Jump], draws: Lists) -> Iterator[Bools]:
    """For each jump, 2 × draws: whether each is on its first side, and on its second."""
    involved = np.unique([at for jump in jumps for at in jump.first + jump.second]).astype(np.int64)
    marks = draws.marks(involved)
    for jump in jumps:
        first, second = (marks[np.searchsorted(involved, side)] for side in jump[1:3])
        sides = np.vstack([first, ~second])
        yield np.vstack([sides.all(axis=0), ~sides.any(axis=0)])


def _logistic(log_odds: Floats | float) -> Floats:
    shares: Floats = np.exp(-np.logaddexp(0, -log_odds))
    return shares
