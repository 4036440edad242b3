"""A run's record of rival modes: the jumps between them, and how often each has been tried."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from onescan.core.arrays import Floats
from onescan.core.ragged import Ragged, joined
from onescan.models.selection.kernels.jumps import Jumps
from onescan.models.selection.mcmc import jumps
from onescan.models.selection.mcmc.copies import Copies, Slot
from onescan.models.selection.mcmc.jumps import Jump
from onescan.models.selection.mcmc.modes import RIVAL_WINDOW, ModeSearch
from onescan.models.selection.mcmc.scores import Model
from onescan.models.selection.mcmc.stepwise import columns_in

_MOST_RIVALS, _MOST_VISITED, _MOST_WITH_COPIES = 48, 32, 12


class Rivals:
    def __init__(self, search: ModeSearch, makes_simple_jumps: bool) -> None:
        """`makes_simple_jumps` says that other moves add, drop and swap as well as a jump would."""
        self._search, self._makes_simple_jumps = search, makes_simple_jumps
        self._visited: list[Model] = []
        self._jumps: list[Jump] = []
        self._made: dict[tuple[Model, Model], Jump] = {}
        self._copies = Copies(search.stepwise.working)
        self._rates: dict[frozenset[Model], float] = {}
        self._tries = Counter[frozenset[Model]]()
        # For each jump, the probability that the draws failed to give one of its sides.
        self.missed: dict[Jump, float] = {}

    def modes(self) -> list[Model]:
        """The best model, and then its rivals."""
        rivals = (jump for jump in self._jumps if not jump.is_simple)
        return [self._search.best, *((*jump.common, *jump.second) for jump in rivals)]

    def explore(self, chains: Sequence[Ragged]) -> None:
        """Search from each chain's median model, or with no draws from the empty one."""
        visited = self._search.explore([*map(_median, chains)] or [()])
        if chains:
            self._visited = [*dict.fromkeys((*visited, *self._visited))][:_MOST_VISITED]
        self._renew_jumps()

    def moves(self, draws: Ragged, share_of_passes: float) -> Jumps:
        """The jumps for the next round, to be offered after this share of its passes."""
        offered = [jump for jump in self._jumps if not self._is_made_anyway(jump)]
        moves = jumps.for_kernels(offered, draws)
        rates = moves.chances * share_of_passes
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
        missed = jumps.missed_mass(found, tries, joined([*chains]), self._search.log_posterior)
        self.missed = dict(zip(found, missed, strict=True))

    def missed_by_candidate(self, count: int) -> Floats:
        total = np.zeros(count)
        for jump, mass in self.missed.items():
            total[[*jump.first, *jump.second]] += mass
        return total.clip(max=0.5)

    def missed_untried(self) -> float:
        return sum(mass for jump, mass in self.missed.items() if not self._tries[jump.sides])

    def _renew_jumps(self) -> None:
        """From the best model to its rivals, and to where chains have been, so they can leave."""
        found = self._search.found
        best, *others = sorted(found, key=found.__getitem__, reverse=True)
        near = [
            model
            for model in others[:_MOST_RIVALS]
            if found[model] > found[best] - 2 * RIVAL_WINDOW
        ]
        visited = [model for model in self._visited if model != best and found[model] > -math.inf]
        # Copies add to a mode's weight, and without them a jump would seldom apply.
        distant = [model for model in (*near, *visited) if _is_distant(best, model)]
        self._copies.find(at for model in distant[:_MOST_WITH_COPIES] for at in {*best} ^ {*model})
        for model in (*near, *visited):
            if (best, model) not in self._made:
                self._made[best, model] = self._jump(best, model)
        jumps = {model: self._made[best, model] for model in (*near, *visited)}
        self._jumps = [
            jump
            for model, jump in jumps.items()
            if jump.log_ratio > -RIVAL_WINDOW or model in visited
        ]

    def _jump(self, best: Model, rival: Model) -> Jump:
        working, common, taken = self._search.stepwise.working, {*best} & {*rival}, {*best, *rival}
        first, second = (tuple(at for at in model if at not in common) for model in (best, rival))
        log_ratio = self._search.found[rival] - self._search.found[best]
        slots: tuple[list[Slot], list[Slot]] = [], []
        for model, side, own, sign in zip(
            (best, rival), (first, second), slots, (-1, 1), strict=True
        ):
            columns = columns_in(working, model)
            for candidate in side:
                own.append(slot := self._copies.slot(candidate, columns, working.targets[0], taken))
                taken.update(slot.candidates.tolist())
                log_ratio += sign * math.log(slot.odds.sum())
        return Jump(tuple(sorted(common)), first, second, slots, log_ratio)

    def _is_made_anyway(self, jump: Jump) -> bool:
        return self._makes_simple_jumps and jump.is_simple


def _is_distant(best: Model, rival: Model) -> bool:
    """Whether the rival brings in several variables, or replaces several."""
    leaving, entering = len({*best} - {*rival}), len({*rival} - {*best})
    return entering > 1 or (entering == 1 and leaving > 1)


def _median(draws: Ragged) -> Model:
    return tuple(np.flatnonzero(np.bincount(draws.items) > len(draws) / 2).tolist())
