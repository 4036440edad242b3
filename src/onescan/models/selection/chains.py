"""One chain: its working arrays, and running it for a number of sweeps."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from onescan.core.arrays import Floats, Ints
from onescan.models.selection.kernels.jit import prepare
from onescan.models.selection.kernels.state import (
    COLUMNS,
    WORK,
    Chain,
    Gram,
    Model,
    Panel,
    Scope,
    Scratch,
)
from onescan.models.selection.kernels.sweeps import Record, Schedule, run
from onescan.models.selection.lists import Lists
from onescan.models.selection.problem import Problem

# Each chain's budget for rows of XᵀX computed on demand.
GRAM_CACHE_BYTES = 128 * 2**20
_BLOCK_COLUMNS = 128
_WORK_PER_CALL = 5e7
_ITEMS_PER_CALL = 2**20
_NO_ROWS = np.empty((0, 0))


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


def scope_of(problem: Problem, shortlist: Ints | None = None) -> Scope:
    """All the candidates, or a shortlist with its own part of XᵀX."""
    space, count = problem.search.space, len(problem.search.names)
    candidates = np.arange(count) if shortlist is None else shortlist
    own = Lists(problem.search.widths, space.columns).take(candidates)
    place = np.full(count, -1, np.int32)
    place[candidates] = np.arange(len(candidates))
    rows, row_of_column = _NO_ROWS, np.full(problem.design.layout.width, -1, np.int32)
    if shortlist is not None:
        distinct = np.unique(own.items)
        rows, row_of_column[distinct] = (
            problem.design.block(distinct, own.items),
            np.arange(len(distinct)),
        )
    odds = np.repeat(np.exp(space.log_odds[candidates]) * (own.sizes == 1), own.sizes)
    wide = np.flatnonzero(own.sizes > 1)
    return Scope(
        candidates, place, own.starts, own.items.astype(np.uint32), rows, row_of_column, odds, wide
    )


class Runner:
    def __init__(
        self, problem: Problem, everything: Scope, swaps: bool, rng: np.random.Generator, stop: Ints
    ) -> None:
        self._problem, self._capacity = problem, problem.search.capacity + 1
        self._latent = problem.latent and problem.latent._replace(
            response=problem.latent.response.copy(),
            projection=np.zeros(len(problem.latent.basis) + 1),
            parameters=np.zeros(1 + len(problem.latent.basis) + self._capacity),
        )
        self._chain = Chain(
            problem.search.space,
            problem.evidence,
            self._gram(),
            self._model(),
            self._scratch(),
            rng,
            stop,
        )
        blocks = np.r_[
            np.flatnonzero(np.diff(everything.starts[:-1] // _BLOCK_COLUMNS, prepend=-1)),
            len(everything.candidates),
        ]
        block = self._panel(everything, int(np.diff(everything.starts[blocks]).max()))
        whole = self._panel(everything, len(everything.columns)) if swaps else block
        self._schedule = Schedule(blocks, block, whole, block, swaps, 0, 1)
        self._work_per_sweep = _WORK_PER_CALL
        prepare(run, self._chain, self._schedule, self._latent, blocks, 0, self._record(0))

    @property
    def work(self) -> int:
        return int(self._chain.model.counts[WORK])

    @property
    def columns(self) -> int:
        return int(self._chain.model.counts[COLUMNS])

    def start_from(self, candidates: Ints) -> None:
        run(self._chain, self._schedule, self._latent, candidates, 0, self._record(0))

    def use_shortlist(self, scope: Scope, passes: int, passes_per_draw: int) -> None:
        self._schedule = self._schedule._replace(
            shortlist=self._panel(scope, len(scope.columns)),
            short_passes=passes,
            passes_per_draw=passes_per_draw,
        )
        self._work_per_sweep = _WORK_PER_CALL

    def extend(self, batch: Batch, sweeps: int, advance: Callable[[float], None]) -> None:
        """Run in short calls, each added to the batch unless it was stopped."""
        sums, nothing = np.zeros(len(batch.sums)), np.empty(0, np.int64)
        while batch.sweeps < sweeps:
            most = min(
                _WORK_PER_CALL / self._work_per_sweep,
                _ITEMS_PER_CALL / self._capacity / self._draws_per_sweep,
            )
            count, before = min(sweeps - batch.sweeps, max(1, int(most))), self.work
            record = self._record(count)
            run(self._chain, self._schedule, self._latent, nothing, count, record)
            if self._chain.stop[0]:
                return
            sums += self._sums(record)
            batch.sums[:] = sums
            batch.sweeps += count
            batch.drawn.append(_drawn(record))
            self._work_per_sweep = (self.work - before) / count
            advance(count)

    @property
    def _draws_per_sweep(self) -> int:
        return self._schedule.short_passes // self._schedule.passes_per_draw + 1

    def _sums(self, record: Record) -> Floats:
        if passes := self._schedule.short_passes:
            listed = self._schedule.shortlist.scope.candidates
            record.sums[listed] = (record.sums[listed] + record.short_sums[: len(listed)]) / (
                passes + 1
            )
        return record.sums

    def _record(self, sweeps: int) -> Record:
        draws = sweeps * self._draws_per_sweep
        fixed, kept = (len(self._latent.basis), draws) if self._latent else (0, 0)
        return Record(
            sums=np.zeros(len(self._problem.search.names)),
            short_sums=np.zeros(len(self._schedule.shortlist.s)),
            sizes=np.empty(draws, np.int32),
            members=np.empty(draws * self._capacity, np.int32),
            unexplained=np.empty(draws),
            widths=np.empty(kept, np.int32),
            columns=np.empty(kept * self._capacity, np.int32),
            parameters=np.empty(kept * (1 + fixed + self._capacity)),
            filled=np.zeros(4, np.int64),
        )

    def _gram(self) -> Gram:
        design, none = self._problem.design, np.empty(0, np.int64)
        if len(design.gram):
            return Gram(design.gram, design.diagonal, _NO_ROWS, none, none, none, 0)
        width = design.layout.width
        wanted = min(width, GRAM_CACHE_BYTES // (8 * width))
        slots = max(wanted, self._capacity + 4)
        rows, last_used = np.empty((slots, width)), np.zeros(slots, np.int64)
        return Gram(
            rows,
            design.diagonal,
            design.data,
            np.full(width, -1),
            np.full(slots, -1),
            last_used,
            wanted,
        )

    def _model(self) -> Model:
        problem, capacity = self._problem, self._capacity
        return Model(
            upper=np.zeros((capacity, capacity | 1)),
            z=np.zeros((len(problem.targets), capacity)),
            targets=problem.targets if self._latent is None else problem.targets.copy(),
            columns=np.zeros(capacity, np.int64),
            uses=np.zeros(problem.design.layout.width, np.int32),
            members=np.zeros(capacity, np.int64),
            included=np.zeros(len(problem.search.names), bool),
            counts=np.zeros(16, np.int64),
        )

    def _scratch(self) -> Scratch:
        widest, width = (
            int(self._problem.search.widths.max()),
            len(self._problem.search.space.columns),
        )
        square, positions = np.zeros((widest, widest + 2)), np.zeros(widest, np.int64)
        return Scratch(square, positions, np.zeros(self._capacity, np.int64), np.empty(width))

    def _panel(self, scope: Scope, width: int) -> Panel:
        # Only the rows that a model reaches are ever touched, and so only they take memory.
        w, r = _aligned(self._capacity, width), _aligned(len(self._problem.targets), width)
        return Panel(w, _aligned(1, width)[0], r, np.zeros(2, np.int64), scope)


def _aligned(rows: int, width: int) -> Floats:
    """Rows that start on cache lines, an odd number of lines apart so as to use the whole cache."""
    stride = 8 * (-(-width // 8) | 1)
    memory = np.empty(rows * stride + 8)
    start = -memory.ctypes.data % 64 // 8
    return memory[start : start + rows * stride].reshape(rows, stride)


def _drawn(record: Record) -> Drawn:
    _, members, columns, parameters = record.filled
    return Drawn(
        Lists(record.sizes, record.members[:members].copy()),
        record.unexplained,
        Lists(record.widths, record.columns[:columns].copy()),
        record.parameters[:parameters].copy(),
    )
