"""Mode jumps: proposals between the known modes, and a check of each one's share of draws."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from onescan.core.arrays import Bools, Floats, Ints
from onescan.core.ragged import Ragged, joined
from onescan.models.selection.kernels.jumps import Jumps
from onescan.models.selection.mcmc.modes import OCCAM_WINDOW, ModeSearch
from onescan.models.selection.mcmc.scores import Model
from onescan.models.selection.mcmc.stepwise import columns_in
from onescan.models.selection.mcmc.substitutes import Group, correlated_with, group_of
from onescan.models.selection.mcmc.workspace import NO_INTS

_MAX_MODES, _MAX_VISITED, _MAX_WITH_SUBSTITUTES = 48, 32, 12
_TRIES_PER_TURN = 2.0
# Tried every time, a jump that is always accepted would only alternate.
_MAX_PROBABILITY, _MIN_SHARE = 0.5, 0.05
# A mode's weight is predicted from a few draws, so only such a shortfall counts.
_SHORTFALL, _WEIGHED_DRAWS, _MIN_MASS = 4.0, 16, 1e-4


@dataclass(frozen=True, eq=False)
class Jump:
    """An exchange of `first` for `second` beside `common`. Each variable stands for its group.

    `log_ratio` is about the log posterior odds of the second side, with all its substitutes.
    """

    common: Model
    first: Model
    second: Model
    groups: tuple[Sequence[Group], Sequence[Group]]
    log_ratio: float

    @property
    def sides(self) -> frozenset[Model]:
        return frozenset((self.first, self.second))

    @property
    def is_simple(self) -> bool:
        """Whether one addition, deletion or swap makes it."""
        return len(self.first) <= 1 and len(self.second) <= 1


class ModeJumps:
    """The jumps from the best model to the other modes, and how often each has been tried."""

    def __init__(self, search: ModeSearch, makes_simple_jumps: bool) -> None:
        """`makes_simple_jumps` says that other moves add, drop and swap as well as a jump would."""
        self._search, self._makes_simple_jumps = search, makes_simple_jumps
        self._visited: list[Model] = []
        self._jumps: list[Jump] = []
        self._made: dict[tuple[Model, Model], Jump] = {}
        self._correlated: dict[int, Ints] = {}
        self._rates: dict[frozenset[Model], float] = {}
        self._tries = Counter[frozenset[Model]]()
        # For each jump, the probability that the draws failed to give one of its sides.
        self.missed: dict[Jump, float] = {}

    def modes(self) -> list[Model]:
        """The best model, and then the modes that are more than one simple move from it."""
        distant = (jump for jump in self._jumps if not jump.is_simple)
        return [self._search.best, *((*jump.common, *jump.second) for jump in distant)]

    def explore(self, chains: Sequence[Ragged]) -> None:
        """Search from each chain's median probability model, or else from the empty model."""
        visited = self._search.explore([*map(_median, chains)] or [()])
        if chains:
            self._visited = [*dict.fromkeys((*visited, *self._visited))][:_MAX_VISITED]
        self._renew_jumps()

    def offer(self, draws: Ragged, share_of_passes: float) -> Jumps:
        """The jumps for the next round, to be offered after this share of its passes."""
        offered = [jump for jump in self._jumps if not self._is_made_anyway(jump)]
        moves = _for_kernels(offered, draws)
        rates = moves.probabilities * share_of_passes
        self._rates = {jump.sides: rate for jump, rate in zip(offered, rates, strict=True)}
        return moves

    def count_tries(self, passes: int) -> None:
        self._tries.update({sides: passes * rate for sides, rate in self._rates.items()})

    def forget_tries(self) -> None:
        self._tries.clear()

    def check(self, chains: Sequence[Ragged]) -> None:
        """Search from where the chains have been, and weigh every mode against their draws."""
        self.explore(chains)
        found = self._jumps
        tries = [math.inf if self._is_made_anyway(j) else self._tries[j.sides] for j in found]
        missed = _missed_mass(found, tries, joined([*chains]), self._search.log_posterior)
        self.missed = dict(zip(found, missed, strict=True))

    def missed_by_candidate(self, count: int) -> Floats:
        total = np.zeros(count)
        for jump, mass in self.missed.items():
            total[[*jump.first, *jump.second]] += mass
        return total.clip(max=0.5)

    def missed_untried(self) -> float:
        return sum(mass for jump, mass in self.missed.items() if not self._tries[jump.sides])

    def _renew_jumps(self) -> None:
        """Jumps to the other modes, and to where chains have been, so that they can leave."""
        found = self._search.log_posteriors
        best, *others = sorted(found, key=found.__getitem__, reverse=True)
        near = [
            model for model in others[:_MAX_MODES] if found[model] > found[best] - 2 * OCCAM_WINDOW
        ]
        visited = [model for model in self._visited if model != best and found[model] > -math.inf]
        # Substitutes add to a mode's weight, and without them a jump would seldom apply.
        distant = [model for model in (*near, *visited) if _is_distant(best, model)]
        moved = [at for model in distant[:_MAX_WITH_SUBSTITUTES] for at in {*best} ^ {*model}]
        new = [at for at in dict.fromkeys(moved) if at not in self._correlated]
        self._correlated.update(correlated_with(self._search.stepwise.working, new))
        for model in (*near, *visited):
            if (best, model) not in self._made:
                self._made[best, model] = self._jump(best, model)
        jumps = {model: self._made[best, model] for model in (*near, *visited)}
        self._jumps = [
            jump
            for model, jump in jumps.items()
            if jump.log_ratio > -OCCAM_WINDOW or model in visited
        ]

    def _jump(self, best: Model, other: Model) -> Jump:
        working, common, taken = self._search.stepwise.working, {*best} & {*other}, {*best, *other}
        first, second = (tuple(at for at in model if at not in common) for model in (best, other))
        log_ratio = self._search.log_posteriors[other] - self._search.log_posteriors[best]
        groups: tuple[list[Group], list[Group]] = [], []
        for model, side, own, sign in zip(
            (best, other), (first, second), groups, (-1, 1), strict=True
        ):
            columns = columns_in(working, model)
            for candidate in side:
                known = self._correlated.get(candidate, NO_INTS)
                free = known[~np.isin(known, [*taken])]
                own.append(group := group_of(working, candidate, free, columns))
                taken.update(group.candidates.tolist())
                log_ratio += sign * math.log(group.odds.sum())
        return Jump(tuple(sorted(common)), first, second, groups, log_ratio)

    def _is_made_anyway(self, jump: Jump) -> bool:
        return self._makes_simple_jumps and jump.is_simple


def _is_distant(best: Model, other: Model) -> bool:
    """Whether the other model brings in several variables, or replaces several."""
    leaving, entering = len({*best} - {*other}), len({*other} - {*best})
    return entering > 1 or (entering == 1 and leaving > 1)


def _median(draws: Ragged) -> Model:
    return tuple(np.flatnonzero(np.bincount(draws.items) > len(draws) / 2).tolist())


def _for_kernels(jumps: Sequence[Jump], draws: Ragged) -> Jumps:
    """A jump costs time only where it applies, which the draws show."""
    sides = [side for jump in jumps for side in jump.groups]
    groups = [group for side in sides for group in side]
    applies = np.array([2 * matches.mean() for matches in _matches(jumps, draws)]) + 0.01
    # The time goes mostly to the best modes, but a chain must be able to leave any mode.
    shares = np.exp([-abs(jump.log_ratio) / 4 for jump in jumps]).clip(_MIN_SHARE)
    probabilities = shares * _TRIES_PER_TURN / max(shares.sum(), _TRIES_PER_TURN) / applies
    return Jumps(
        sides=np.cumsum([0, *map(len, sides)]),
        starts=np.cumsum([0, *(len(group.odds) for group in groups)]),
        candidates=np.concatenate([NO_INTS, *(group.candidates for group in groups)]),
        weights=np.concatenate([np.empty(0), *(group.odds / group.odds.sum() for group in groups)]),
        probabilities=np.minimum(probabilities, _MAX_PROBABILITY),
    )


def _missed_mass(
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
        if min(expected * usual.mean() - _SHORTFALL * seen, bound) < _MIN_MASS:
            yield 0.0
            continue
        # The jump's ratio depends on what else is in the model, so it is made on real draws.
        places = np.flatnonzero(usual)
        picked = draws.take(places[np.linspace(0, len(places) - 1, _WEIGHED_DRAWS).astype(int)])
        ratios = [_log_ratio(jump, side, {*draw.tolist()}, log_posterior) for draw in picked]
        predicted = float(_logistic(np.array(ratios)).mean() * usual.mean())
        yield min(predicted - seen, bound) if predicted > _SHORTFALL * seen else 0.0


def _log_ratio(
    jump: Jump, side: int, model: set[int], log_posterior: Callable[[Model], float]
) -> float:
    """The log Metropolis–Hastings ratio from a model on this side to the other side."""
    leaving = {
        at for group in jump.groups[side] for at in model.intersection(group.candidates.tolist())
    }
    entering = (jump.second, jump.first)[side]
    ratio = log_posterior(tuple(sorted((model - leaving).union(entering))))
    ratio -= log_posterior(tuple(sorted(model)))
    for group in jump.groups[side]:
        ratio += np.log(group.odds[np.isin(group.candidates, [*leaving])].sum() / group.odds.sum())
    ratio += sum(np.log(group.odds.sum()) for group in jump.groups[1 - side])
    return -np.inf if np.isnan(ratio) else float(ratio)


def _matches(jumps: Sequence[Jump], draws: Ragged) -> Iterator[Bools]:
    """For each jump, 2 × draws: whether each is on its first side, and on its second."""
    groups = [group.candidates for jump in jumps for side in jump.groups for group in side]
    involved = np.unique(np.concatenate([NO_INTS, *groups]))
    holders = draws.holders(involved)
    for jump in jumps:
        matches = np.ones((2, len(draws)), bool)
        for side, own in enumerate(jump.groups):
            for group in own:
                held = holders.take(np.searchsorted(involved, group.candidates)).items
                counts = np.bincount(held, minlength=len(draws))
                matches[side] &= counts == 1
                matches[1 - side] &= counts == 0
        yield matches


def _logistic(log_odds: Floats | float) -> Floats:
    shares: Floats = np.exp(-np.logaddexp(0, -log_odds))
    return shares
