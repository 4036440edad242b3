"""Running one chain for a number of sweeps."""

from dataclasses import dataclass, field

import numpy as np

from onescan.core.arrays import Floats, Ints
from onescan.core.progress import Advance
from onescan.models.selection.kernels.jit import prepare
from onescan.models.selection.kernels.state import WORK, Scope
from onescan.models.selection.kernels.sweeps import Record, Schedule, run
from onescan.models.selection.lists import Lists
from onescan.models.selection.problem import Problem
from onescan.models.selection.shortlist import Shortlist
from onescan.models.selection.workspace import new_chain, new_latent, new_panel, new_record

_BLOCK_COLUMNS = 128
_WORK_PER_CALL = 5e7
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
    sweeps: int = 0
    drawn: list[Drawn] = field(default_factory=list)

    def __add__(self, other: "Batch") -> "Batch":
        return Batch(self.sums + other.sums, self.sweeps + other.sweeps, self.drawn + other.drawn)


class Runner:
    def __init__(
        self, problem: Problem, everything: Scope, swaps: bool, rng: np.random.Generator, stop: Ints
    ) -> None:
        self._problem = problem
        self._chain, self._latent = new_chain(problem, rng, stop), new_latent(problem)
        firsts = np.flatnonzero(np.diff(everything.starts[:-1] // _BLOCK_COLUMNS, prepend=-1))
        blocks = np.r_[firsts, len(everything.candidates)]
        block = new_panel(problem, everything, int(np.diff(everything.starts[blocks]).max()))
        whole = new_panel(problem, everything, len(everything.columns)) if swaps else block
        self._schedule = Schedule(blocks, block, whole, block, swaps, 0, 1)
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

    def use(self, shortlist: Shortlist, draws_per_sweep: int) -> None:
        whole = self._schedule.everything
        self._schedule = self._schedule._replace(
            everything=whole._replace(scope=whole.scope._replace(effort=shortlist.effort)),
            shortlist=new_panel(self._problem, shortlist.scope, len(shortlist.scope.columns)),
            short_passes=shortlist.passes,
            passes_per_draw=shortlist.passes // draws_per_sweep + 1,
        )
        self._sweeps_per_call = 1

    def extend(self, batch: Batch, sweeps: int, advance: Advance) -> None:
        """Run in short calls, each added to the batch unless it was stopped."""
        schedule, sums = self._schedule, np.zeros(len(batch.sums))
        draws = schedule.short_passes // schedule.passes_per_draw + 1
        most = _ITEMS_PER_CALL / len(self._chain.model.members) / draws
        while batch.sweeps < sweeps:
            count, before = min(sweeps - batch.sweeps, self._sweeps_per_call), self.work
            record = new_record(self._problem, len(schedule.shortlist.s), count * draws)
            run(self._chain, schedule, self._latent, np.empty(0, np.int64), count, record)
            if self._chain.stop[0]:
                return
            sums += _sums(record, schedule)
            batch.sums[:] = sums
            batch.sweeps += count
            batch.drawn.append(_drawn(record))
            affordable = _WORK_PER_CALL * count / (self.work - before)
            self._sweeps_per_call = max(1, int(min(most, affordable, 8 * self._sweeps_per_call)))
            advance(count)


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
