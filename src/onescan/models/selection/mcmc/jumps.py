"""Jumps between the modes that have been found, and whether the draws gave each its due."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from onescan.core.arrays import Bools, Floats
from onescan.core.ragged import Ragged
from onescan.models.selection.kernels.jumps import Jumps
from onescan.models.selection.mcmc.copies import Slot
from onescan.models.selection.mcmc.scores import Model

_TRIES_PER_TURN = 2.0
# Tried every time, a jump that is always accepted would only alternate.
_LARGEST_CHANCE, _LEAST_SHARE = 0.5, 0.05
# A mode's weight is predicted from a few draws, so only such a shortfall counts.
_SHORTFALL, _WEIGHED_DRAWS, _LEAST_MASS = 4.0, 16, 1e-4


@dataclass(frozen=True, eq=False)
class Jump:
    """An exchange of `first` for `second` beside `common`, each variable standing for its slot.

    `log_ratio` is about the log posterior odds of the second side, with all its copies.
    """

    common: Model
    first: Model
    second: Model
    slots: tuple[Sequence[Slot], Sequence[Slot]]
    log_ratio: float

    @property
    def sides(self) -> frozenset[Model]:
        return frozenset((self.first, self.second))

    @property
    def is_simple(self) -> bool:
        """Whether one addition, deletion or swap makes it."""
        return len(self.first) <= 1 and len(self.second) <= 1


def for_kernels(jumps: Sequence[Jump], draws: Ragged) -> Jumps:
    """A jump costs time only where it applies, which the draws show."""
    sides = [side for jump in jumps for side in jump.slots]
    slots = [slot for side in sides for slot in side]
    applies = np.array([2 * matches.mean() for matches in _matches(jumps, draws)]) + 0.01
    # The time goes mostly to the closest rivals, but a chain must be able to leave any mode.
    shares = np.exp([-abs(jump.log_ratio) / 4 for jump in jumps]).clip(_LEAST_SHARE)
    chances = shares * _TRIES_PER_TURN / max(shares.sum(), _TRIES_PER_TURN) / applies
    return Jumps(
        sides=np.cumsum([0, *map(len, sides)]),
        starts=np.cumsum([0, *(len(slot.odds) for slot in slots)]),
        items=np.concatenate([np.empty(0, np.int64), *(slot.candidates for slot in slots)]),
        shares=np.concatenate([np.empty(0), *(slot.odds / slot.odds.sum() for slot in slots)]),
        chances=np.minimum(chances, _LARGEST_CHANCE),
    )


def missed_mass(
    jumps: Sequence[Jump],
    tries: Sequence[float],
    draws: Ragged,
    log_posterior: Callable[[Model], float],
) -> Iterator[float]:
    """For each jump, the probability that one side lacks, if it was drawn far too seldom.

    The sampler is exact and this prediction is not, so T tries of the jump bound it by about 3/T.
    """
    for jump, count, matches in zip(jumps, tries, _matches(jumps, draws), strict=True):
        side = int(matches.sum(axis=1).argmax())
        usual, seen, bound = matches[side], matches[1 - side].mean(), 3 / max(count, 1)
        expected = _logistic(-jump.log_ratio if side else jump.log_ratio)
        if min(expected * usual.mean() - _SHORTFALL * seen, bound) < _LEAST_MASS:
            yield 0.0
            continue
        # The jump's ratio depends on what else is in the model, so it is made on real draws.
        places = np.flatnonzero(usual)
        picked = draws.take(places[np.linspace(0, len(places) - 1, _WEIGHED_DRAWS).astype(int)])
        ratios = [_log_ratio(jump, side, {*draw.tolist()}, log_posterior) for draw in picked]
        due = float(_logistic(np.array(ratios)).mean() * usual.mean())
        yield min(due - seen, bound) if due > _SHORTFALL * seen else 0.0


def _log_ratio(
    jump: Jump, side: int, model: set[int], log_posterior: Callable[[Model], float]
) -> float:
    """The Metropolis-Hastings ratio from a model on this side to the other's own variables."""
    leaving = {
        at for slot in jump.slots[side] for at in model.intersection(slot.candidates.tolist())
    }
    entering = (jump.second, jump.first)[side]
    ratio = log_posterior(tuple(sorted((model - leaving).union(entering))))
    ratio -= log_posterior(tuple(sorted(model)))
    for slot in jump.slots[side]:
        ratio += np.log(slot.odds[np.isin(slot.candidates, [*leaving])].sum() / slot.odds.sum())
    ratio += sum(np.log(slot.odds.sum()) for slot in jump.slots[1 - side])
    return -np.inf if np.isnan(ratio) else float(ratio)


def _matches(jumps: Sequence[Jump], draws: Ragged) -> Iterator[Bools]:
    """For each jump, 2 × draws: whether each is on its first side, and on its second."""
    slots = [slot.candidates for jump in jumps for side in jump.slots for slot in side]
    involved = np.unique(np.concatenate([np.empty(0, np.int64), *slots]))
    holders = draws.holders(involved)
    for jump in jumps:
        matches = np.ones((2, len(draws)), bool)
        for side, own in enumerate(jump.slots):
            for slot in own:
                held = holders.take(np.searchsorted(involved, slot.candidates)).items
                counts = np.bincount(held, minlength=len(draws))
                matches[side] &= counts == 1
                matches[1 - side] &= counts == 0
        yield matches


def _logistic(log_odds: Floats | float) -> Floats:
    shares: Floats = np.exp(-np.logaddexp(0, -log_odds))
    return shares
