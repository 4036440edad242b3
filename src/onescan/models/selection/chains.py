"""Running one chain for a number of sweeps."""

from dataclasses import dataclass, field

import numpy as np

from onescan.core.arrays import Floats, Ints
from onescan.core.progress import Advance
from onescan.models.selection.kernels.jit import prepare
from onescan.models.selection.kernels.state import WORK, Panel, Scope
from onescan.models.selection.kernels.sweeps import Record, Schedule, run
from onescan.models.selection.lists import Lists
from onescan.models.selection.problem import Problem
from onescan.models.selection.shortlist import Shortlist
from onescan.models.selection.workspace import (
    new_chain,
    new_kept,
    new_latent,
    new_panel,
    new_record,
    scope_of,
)

_BLOCK_COLUMNS = 128
# Beside a shortlist, swaps among all the candidates serve mostly to find stand-ins that it lacks.
_FULL_SWAP_CHANCE = 1 / 8
_WORK_PER_CALL, _WORK_PER_TURN = 5e7, 5e8
_ITEMS_PER_CALL = 2**20


@dataclass(frozen=True, eq=False)
class Drawn:
    """Consecutive draws. `columns` and `parameters` are kept only for a latent response."""

    models: Lists
    unexplained: Floats
    columns: Lists
    parameters: Floats


@dataclass(eq=False)
class Batch:
    """Consecutive sweeps of one chain: each candidate's sum of chances, and the draws."""

    sums: np.ndarray
    # The sweeps that it is to have, and those that it has so far.
    length: int
    sweeps: int = 0
    drawn: list[Drawn] = field(default_factory=list)

    def __add__(self, other: "Batch") -> "Batch":
        sweeps = self.sweeps + other.sweeps
        return Batch(self.sums + other.sums, sweeps, sweeps, self.drawn + other.drawn)


class Runner:
    def __init__(
        self, problem: Problem, everything: Scope, swaps: bool, rng: np.random.Generator, stop: Ints
    ) -> None:
        self._problem = problem
        self._chain, self._latent = new_chain(problem, rng, stop), new_latent(problem)
        self._schedule = _schedule_over(problem, everything, swaps)
        self._sweeps_per_call = 1

    @property
    def work(self) -> int:
        return int(self._chain.model.counts[WORK])

    def prepare(self) -> None:
        start, record = np.empty(0, np.int64), new_record(self._problem, 0, 0)
        prepare(run, self._chain, self._schedule, self._latent, start, 0, record)

    def start_from(self, candidates: Ints) -> None:
        record = new_record(self._problem, 0, 0)
        run(self._chain, self._schedule, self._latent, candidates, 0, record)

    def sweep_backwards(self) -> None:
        """Gibbs keeps whichever of two copies it meets first, so chains must differ in that."""
        scope = scope_of(self._problem, self._schedule.block.scope.candidates[::-1].copy())
        schedule, record = (
            _schedule_over(self._problem, scope, False),
            new_record(self._problem, 0, 1),
        )
        run(self._chain, schedule, self._latent, np.empty(0, np.int64), 1, record)

    def use(self, shortlist: Shortlist, draws_per_sweep: int) -> None:
        self._schedule = self._schedule._replace(
            shortlist=new_panel(self._problem, shortlist.scope, len(shortlist.scope.columns)),
            swap_chance=_FULL_SWAP_CHANCE,
            short_passes=shortlist.passes,
            passes_per_draw=shortlist.passes // draws_per_sweep + 1,
        )
        self._sweeps_per_call = 1

    def take_turn(self, batches: list[Batch], wide: Panel | None, advance: Advance) -> None:
        """Work on the unfinished batches for a short while, in calls that a stop discards.

        `wide` is a panel for all the candidates, which chains share as nothing stays in it.
        """
        schedule, end = self._schedule, self.work + _WORK_PER_TURN
        if wide is not None:
            schedule = schedule._replace(everything=wide)
        for batch in batches:
            while batch.sweeps < batch.length and self.work < end and not self._chain.stop[0]:
                advance(self._extend(batch, schedule))

    def _extend(self, batch: Batch, schedule: Schedule) -> int:
        draws = schedule.short_passes // schedule.passes_per_draw + 1
        count, before = min(batch.length - batch.sweeps, self._sweeps_per_call), self.work
        record = new_record(self._problem, len(schedule.shortlist.s), count * draws)
        run(self._chain, schedule, self._latent, np.empty(0, np.int64), count, record)
        if self._chain.stop[0]:
            return 0
        batch.sums += _sums(record, schedule)
        batch.sweeps += count
        batch.drawn.append(_drawn(record))
        affordable = _WORK_PER_CALL * count / (self.work - before)
        storable = _ITEMS_PER_CALL / len(self._chain.model.members) / draws
        self._sweeps_per_call = max(1, int(min(affordable, storable, 8 * self._sweeps_per_call)))
        return count


def _schedule_over(problem: Problem, scope: Scope, swaps: bool) -> Schedule:
    firsts = np.flatnonzero(np.diff(scope.starts[:-1] // _BLOCK_COLUMNS, prepend=-1))
    blocks = np.r_[firsts, len(scope.candidates)]
    width = int(np.diff(scope.starts[blocks]).max())
    block, kept = new_panel(problem, scope, width), new_kept(problem, len(firsts), width)
    return Schedule(blocks, block, kept, block, block, float(swaps), 0, 1)


def _sums(record: Record, schedule: Schedule) -> Floats:
    """A shortlisted candidate's chances are averaged over each sweep's passes."""
    if schedule.short_passes:
        listed = schedule.shortlist.scope.candidates
        record.sums[listed] += record.short_sums[: len(listed)]
        record.sums[listed] /= schedule.short_passes + 1
    return record.sums


def _drawn(record: Record) -> Drawn:
    _, members, columns, parameters = record.filled
    return Drawn(
        Lists(record.sizes, record.members[:members].copy()),
        record.unexplained,
        Lists(record.widths, record.columns[:columns].copy()),
        record.parameters[:parameters].copy(),
    )
