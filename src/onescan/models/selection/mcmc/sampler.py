"""Sampling in rounds, for a set number of sweeps or until the estimates are accurate."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from onescan.core import progress
from onescan.core.arrays import Ints
from onescan.core.progress import Advance
from onescan.models.selection.mcmc.chains import Batch, Trace
from onescan.models.selection.mcmc.diagnostics import ACCURACY, LARGEST_RHAT, PipEstimate, estimate
from onescan.models.selection.mcmc.ensemble import Ensemble
from onescan.models.selection.mcmc.jumps import Jump
from onescan.models.selection.mcmc.latent_draws import AIMED_ERROR, coefficient_error
from onescan.models.selection.problem import Problem
from onescan.models.selection.settings import Settings

# A run is 10 to 20 batches, the first two being burn-in. At 20, neighbours merge.
_BURN_BATCHES, _FEWEST_BATCHES = 2, 10
_PASSES_PER_BATCH, _SWEEPS_PER_BATCH = 100, 8
# Work is counted in the kernels, at about a nanosecond a unit.
_WORK_BUDGET = 6e11
# After this share of the budget, a run that would need this many budgets gives up.
_FAIR_TRY, _HOPELESS = 0.03, 5
# Where more accuracy costs only a moment, users would rather have it.
_CHEAP_WORK = 1e8
_AIMS = ((_CHEAP_WORK, ACCURACY / 4), (2e9, ACCURACY / 2), (math.inf, ACCURACY))
_MOST_DRAWN_ITEMS = 2e7
_UNSEEN_DRAWS = 2
_MOST_RESTARTS = 3
# A run of set length has 16 batches, in these rounds.
_SET_ROUNDS = (0, 2, 4, 8, 12, 16)


@dataclass(frozen=True, eq=False)
class Run:
    """`trace` has the chains' draws after burn-in, in turn. `sweeps` and `burn` count per chain.

    `missed_mode` is a jump to a mode that the chains gave far less than its due, if there is one.
    """

    estimate: PipEstimate
    trace: Trace
    draws_per_chain: Ints
    sweeps: int
    burn: int
    interrupted: bool
    missed_mode: Jump | None


def sample(problem: Problem, settings: Settings) -> Run:
    chains, total = (
        Ensemble(problem, settings),
        settings.options["sweeps"] and settings.options["sweeps"] * settings.options["chains"],
    )
    with progress.task("Sampling", total) as advance:
        rounds = _Rounds(problem, settings, chains, advance)
        try:
            if settings.options["sweeps"] is None:
                rounds.run_until_accurate()
            else:
                rounds.run_for(settings.options["sweeps"])
        except KeyboardInterrupt:
            if not any(batch.sweeps for batches in rounds.batches for batch in batches):
                raise
            return rounds.result(interrupted=True)
    return rounds.result(interrupted=False)


class _Rounds:
    def __init__(
        self, problem: Problem, settings: Settings, chains: Ensemble, advance: Advance
    ) -> None:
        self._problem, self._settings, self._count = (
            problem,
            settings,
            len(problem.model_space.names),
        )
        self._chains, self._rivals, self._advance = chains, chains.rivals, advance
        self.batches: list[list[Batch]] = [[] for _ in range(settings.options["chains"])]
        self._burn_batches, self._discarded = _BURN_BATCHES, 0

    def run_for(self, sweeps: int) -> None:
        burn = (
            sweeps // 10
            if self._settings.options["burn"] is None
            else self._settings.options["burn"]
        )
        self._burn_in(burn)
        self._burn_batches, lengths = 0, _even_parts(sweeps - burn, _SET_ROUNDS[-1])
        for first, last in pairwise(_SET_ROUNDS):
            self._add_batches(lengths[first:last])
            if last >= len(lengths):
                break
            found = self._estimate()
            progress.status(_error_and_aim(found, ACCURACY))
            self._learn_if(last == _SET_ROUNDS[2], found, lengths[0])
        self._chains.check_modes(self._kept())

    def run_until_accurate(self) -> None:
        """Starts again if the search finds a mode that makes the draws so far worthless."""
        for _ in range(_MOST_RESTARTS + 1):
            self._discard()
            self._burn_in(max(self._settings.options["burn"] or 0, 2 * _SWEEPS_PER_BATCH))
            self._sample_until_accurate()
            if self._chains.tuning is None or self._rivals.missed_untried() <= ACCURACY:
                return

    def result(self, interrupted: bool) -> Run:
        if not any(batch.sweeps for batches in self._kept() for batch in batches):
            self._burn_batches = 0
        kept, found = [batch for batches in self._kept() for batch in batches], self._estimate()
        sweeps = max(sum(batch.sweeps for batch in batches) for batches in self.batches)
        burn = sum(batch.sweeps for batch in self.batches[0][: self._burn_batches])
        # At the cap, chances given the rest are 0 or 1, and what no draw had leaves no trace.
        at_cap = self._share_of_size(self._problem.model_space.space.max_size)
        unseen = min(_UNSEEN_DRAWS * at_cap / sum(batch.sweeps for batch in kept), 0.5)
        mcse = np.maximum(found.mcse, self._rivals.missed_by_candidate(self._count)).clip(unseen)
        tuning, missed = self._chains.tuning, self._rivals.missed
        worst = max(missed, key=missed.__getitem__, default=None)
        return Run(
            replace(
                found, pip=tuning.smoothed(found.pip, kept) if tuning else found.pip, mcse=mcse
            ),
            self._trace(),
            np.array([sum(len(part.models) for part in chain) for chain in self._drawn()]),
            sweeps + self._discarded,
            burn + self._discarded,
            interrupted,
            worst if worst and missed[worst] > max(ACCURACY, found.mcse.max()) else None,
        )

    def _sample_until_accurate(self) -> None:
        cheap = 4 * _CHEAP_WORK / _FEWEST_BATCHES / (self._chains.work / self._discarded)
        length = int(max(_SWEEPS_PER_BATCH, min(_PASSES_PER_BATCH / self._chains.passes, cheap)))
        self._add_batches([length] * _FEWEST_BATCHES)
        while not self._is_finished(found := self._estimate()):
            if len(self.batches[0]) == 2 * _FEWEST_BATCHES:
                length *= 2
                self.batches = [[*map(Batch.merged, c[::2], c[1::2])] for c in self.batches]
            self._learn_if(len(self.batches[0]) == _FEWEST_BATCHES, found, length)
            self._add_batches([length] * (2 if self._chains.work > _CHEAP_WORK / 2 else 10))

    def _is_finished(self, found: PipEstimate) -> bool:
        """The stopping rule."""
        # A latent response makes each sweep dear, and its coefficients have an aim of their own.
        aims = _AIMS if self._problem.latent is None else _AIMS[-1:]
        aim = next(aim for most_work, aim in aims if self._chains.work < most_work)
        progress.status(_error_and_aim(found, aim), min((aim / found.mcse.max()) ** 2, 1))
        is_accurate = found.is_within(aim) and (
            self._problem.latent is None
            or not coefficient_error(self._trace(), len(self.batches)) > AIMED_ERROR
        )
        if not (is_accurate or self._is_hopeless(found)):
            return False
        self._chains.check_modes(self._kept())
        return (
            self._rivals.missed_by_candidate(self._count).max() <= aim
            # More sweeps cannot make up for a jump that the chains lacked, or never make.
            or self._rivals.missed_untried() > ACCURACY
            or self._is_hopeless(found)
        )

    def _is_hopeless(self, found: PipEstimate) -> bool:
        work, parts = self._chains.work, [part for chain in self._drawn() for part in chain]
        needed, cap = (
            work * (found.mcse.max() / ACCURACY) ** 2,
            self._problem.model_space.default_cap,
        )
        return (
            # More sweeps cannot mend a posterior that lives at the default cap.
            (work > 10 * _CHEAP_WORK and self._share_of_size(cap) > 0.1)
            or work > _WORK_BUDGET
            or (work > _FAIR_TRY * _WORK_BUDGET and needed > _HOPELESS * _WORK_BUDGET)
            or sum(len(part.models) + len(part.models.items) for part in parts) > _MOST_DRAWN_ITEMS
        )

    def _burn_in(self, sweeps: int) -> None:
        parts = _even_parts(sweeps, 2)
        self._chains.start(max(parts, default=_SWEEPS_PER_BATCH))
        for later, part in zip(range(len(parts) - 1, -1, -1), parts, strict=True):
            self._add_batches([part])
            if not later or self._chains.has_earned_learning:
                latest = [batches[-1:] for batches in self.batches]
                pip = estimate(latest, self._count).pip
                self._chains.learn(latest, pip, _SWEEPS_PER_BATCH, is_early=later > 0)
        self._discard()

    def _learn_if(self, is_due: bool, found: PipEstimate, sweeps_per_batch: int) -> None:
        """Also if the chains disagree, as they may be in modes that the search has not seen."""
        is_wanted = is_due or found.rhat.max() > LARGEST_RHAT
        if (is_wanted and self._chains.has_earned_learning) or self._rivals.missed_untried():
            latest = [batches[-4:] for batches in self.batches]
            self._chains.learn(latest, found.pip, sweeps_per_batch, is_early=False)

    def _add_batches(self, lengths: list[int]) -> None:
        for batches in self.batches:
            batches += map(Batch, lengths)
        self._chains.fill(self.batches, self._advance)

    def _discard(self) -> None:
        self._discarded += sum(batch.sweeps for batch in self.batches[0])
        self.batches = [[] for _ in self.batches]
        self._rivals.forget_tries()

    def _kept(self) -> list[list[Batch]]:
        return [batches[self._burn_batches :] for batches in self.batches]

    def _estimate(self) -> PipEstimate:
        return estimate(self._kept(), self._count)

    def _drawn(self) -> list[list[Trace]]:
        return [[part for batch in batches for part in batch.drawn] for batches in self._kept()]

    def _trace(self) -> Trace:
        return Trace.joined([part for chain in self._drawn() for part in chain])

    def _share_of_size(self, size: int | None) -> float:
        sizes = [part.models.sizes for chain in self._drawn() for part in chain]
        return sum(int(np.count_nonzero(own == size)) for own in sizes) / sum(map(len, sizes))


def _error_and_aim(found: PipEstimate, aim: float) -> str:
    return f"error {found.mcse.max():.2g}, aim {aim:g}"


def _even_parts(total: int, most: int) -> list[int]:
    return [
        part
        for part in np.diff(np.linspace(0, total, most + 1).round()).astype(int).tolist()
        if part
    ]
