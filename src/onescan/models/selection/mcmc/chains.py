"""Running one chain for a number of sweeps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from onescan.core.arrays import Floats, Ints
from onescan.core.progress import Advance
from onescan.core.ragged import Ragged, joined
from onescan.models.selection.kernels.jit import prepare
from onescan.models.selection.kernels.jumps import Jumps
from onescan.models.selection.kernels.spares import Spares
from onescan.models.selection.kernels.state import WORK, Scope
from onescan.models.selection.kernels.sweeps import (
    CONTINUE,
    RESTART,
    RESTART_AT_MODE,
    Record,
    Schedule,
    run,
)
from onescan.models.selection.mcmc.proposals import Proposals
from onescan.models.selection.mcmc.scores import Model
from onescan.models.selection.mcmc.workspace import (
    new_chain,
    new_kept,
    new_latent,
    new_panel,
    new_record,
    scope_of,
)
from onescan.models.selection.problem import Problem

_BLOCK_COLUMNS = 128
_WORK_PER_CALL, _WORK_PER_TURN = 5e7, 5e8
_ITEMS_PER_CALL = 2**20
# A batch of many candidates keeps only the total of the probabilities below this.
_NEGLIGIBLE, _MOST_KEPT_WHOLE = 1e-5, 20_000
_NOTHING = np.empty(0, np.int64)


@dataclass(frozen=True, eq=False)
class Trace:
    """Draws end to end: each one's candidates, and its 1 − R² beyond the `always` columns.

    Only a latent response has the rest: σ, the coefficients of the intercept and the `always`
    basis (draws × those), and each draw's `columns` with their `slopes`.
    """

    models: Ragged
    unexplained: Floats
    sigma: Floats
    fixed: Floats
    columns: Ragged
    slopes: Floats

    @classmethod
    def joined(cls, parts: Sequence["Trace"]) -> "Trace":
        return cls(
            joined([part.models for part in parts]),
            np.concatenate([part.unexplained for part in parts]),
            np.concatenate([part.sigma for part in parts]),
            np.concatenate([part.fixed for part in parts]),
            joined([part.columns for part in parts]),
            np.concatenate([part.slopes for part in parts]),
        )


@dataclass(eq=False)
class Batch:
    """Consecutive sweeps of one chain: the draws, and some candidates' summed probabilities."""

    # The sweeps that it is to have, and those that it has so far.
    length: int
    sweeps: int = 0
    passes: int = 0
    candidates: Ints = field(default_factory=_NOTHING.copy)
    sums: Floats = field(default_factory=lambda: np.empty(0))
    # The total of the negligible sums that were dropped.
    rest: float = 0.0
    drawn: list[Trace] = field(default_factory=list)

    def add(self, other: "Batch") -> None:
        if not self.sweeps:
            self.candidates, self.sums = other.candidates, other.sums
        elif other.candidates is self.candidates:
            self.sums = self.sums + other.sums
        else:
            both = np.r_[self.candidates, other.candidates]
            self.candidates, places = np.unique(both, return_inverse=True)
            self.sums = np.bincount(places, np.r_[self.sums, other.sums]).astype(float)
        self.sweeps, self.passes = self.sweeps + other.sweeps, self.passes + other.passes
        self.rest, self.drawn = self.rest + other.rest, self.drawn + other.drawn

    def merged(self, other: "Batch") -> "Batch":
        both = replace(self, length=self.length + other.length)
        both.add(other)
        return both

    def drop_negligible(self) -> None:
        kept = self.sums >= _NEGLIGIBLE * self.sweeps
        self.rest += float(self.sums[~kept].sum())
        self.candidates, self.sums = self.candidates[kept], self.sums[kept]


class Runner:
    """A chain of plain Gibbs sweeps, until it is given proposals to `use`.

    A `sibling` for the same problem has found the compiled code already.
    """

    def __init__(
        self,
        problem: Problem,
        everything: Scope,
        rng: np.random.Generator,
        stop: Ints,
        sibling: "Runner | None" = None,
    ) -> None:
        self._problem, self._sweeps_per_call = problem, 1
        self._chain, self._latent = new_chain(problem, rng, stop), new_latent(problem)
        self._schedule = _plain_gibbs(problem, everything)
        self._occupancy = np.zeros(problem.gram.terms.width)
        arguments = self._chain, self._schedule, self._latent, CONTINUE, _NOTHING, 0
        self._run: Callable[..., None] = (
            sibling._run if sibling else prepare(run, *arguments, self._record(self._schedule, 0))
        )

    @property
    def work(self) -> int:
        return int(self._chain.model.counts[WORK])

    def start_from(self, model: Model, *, is_mode: bool) -> None:
        opening, start = RESTART_AT_MODE if is_mode else RESTART, np.array(model, np.int64)
        record = self._record(self._schedule, 0)
        self._run(self._chain, self._schedule, self._latent, opening, start, 0, record)

    def sweep_backwards(self) -> None:
        """Gibbs keeps whichever of two copies it meets first, so chains must differ in that."""
        scope = scope_of(self._problem, self._schedule.everything.scope.candidates[::-1].copy())
        schedule = _plain_gibbs(self._problem, scope)
        self._run(
            self._chain, schedule, self._latent, CONTINUE, _NOTHING, 1, self._record(schedule, 1)
        )

    def use(
        self, proposals: Proposals, jumps: Jumps, reversible_share: float, draws_per_sweep: int
    ) -> None:
        scope = proposals.working_set
        self._schedule = self._schedule._replace(
            working_set=new_panel(self._problem, scope, len(scope.columns)),
            passes=proposals.passes,
            passes_per_draw=-(-proposals.passes // draws_per_sweep),
            spares=proposals.spares,
            jumps=jumps,
            reversible_share=reversible_share,
        )
        self._sweeps_per_call = 1 + self._sweeps_per_call // 8

    def take_turn(self, batches: list[Batch], advance: Advance) -> None:
        """Work on the unfinished batches for a short while, in calls that a stop discards."""
        end = self.work + _WORK_PER_TURN
        for batch in batches:
            while batch.sweeps < batch.length and self.work < end and not self._chain.stop[0]:
                advance(self._extend(batch))

    def _extend(self, batch: Batch) -> int:
        schedule, passes = self._schedule, max(self._schedule.passes, 1)
        draws = -(-passes // schedule.passes_per_draw)
        count, before = min(batch.length - batch.sweeps, self._sweeps_per_call), self.work
        record = self._record(schedule, count * draws)
        self._run(self._chain, schedule, self._latent, CONTINUE, _NOTHING, count, record)
        if self._chain.stop[0]:
            return 0
        candidates, sums = self._sums(record)
        batch.add(
            Batch(count, count, count * passes, candidates, sums / passes, 0, [_drawn(record)])
        )
        if batch.sweeps == batch.length and schedule.passes and len(batch.sums) > _MOST_KEPT_WHOLE:
            batch.drop_negligible()
        affordable = _WORK_PER_CALL * count / (self.work - before)
        storable = _ITEMS_PER_CALL / len(self._chain.model.members) / draws
        self._sweeps_per_call = max(1, int(min(affordable, storable, 8 * self._sweeps_per_call)))
        return count

    def _record(self, schedule: Schedule, draws: int) -> Record:
        visited = len(schedule.working_set.scope.candidates)
        return new_record(self._problem, visited, self._occupancy, draws)

    def _sums(self, record: Record) -> tuple[Ints, Floats]:
        """For each pass: conditional probabilities in the working set, and occupancy beyond it."""
        scope, spares = self._schedule.working_set.scope, self._schedule.spares
        if not spares.steps:
            return scope.candidates, record.sums
        columns, space = np.flatnonzero(self._occupancy > 0), self._problem.model_space.space
        shares = self._occupancy[columns] * spares.interval / (spares.steps + spares.other_steps)
        self._occupancy[columns] = 0
        # A candidate is in just when its last column is.
        owners = self._problem.owners[columns]
        tail = (space.columns[space.starts[owners + 1] - 1] == columns) & (
            scope.place_of_candidate[owners] < 0
        )
        return np.r_[scope.candidates, owners[tail]], np.r_[record.sums, shares[tail]]


def _plain_gibbs(problem: Problem, scope: Scope) -> Schedule:
    cuts = np.searchsorted(scope.starts, np.arange(0, scope.starts[-1], _BLOCK_COLUMNS))
    blocks = np.union1d(cuts, [len(scope.candidates)])
    width = int(np.diff(scope.starts[blocks]).max())
    panel, kept = new_panel(problem, scope, width), new_kept(problem, len(blocks) - 1, width)
    none = np.empty(0, np.int32)
    spares, jumps = (
        Spares(none, none, none, 1, 0, 0),
        Jumps(_NOTHING, _NOTHING, _NOTHING, np.empty(0), np.empty(0)),
    )
    return Schedule(panel, blocks, kept, panel, 0, 1, spares, jumps, 0.0)


def _drawn(record: Record) -> Trace:
    _, members, columns = record.filled
    return Trace(
        Ragged(record.sizes, record.members[:members].copy()),
        record.unexplained,
        record.sigma,
        record.fixed,
        Ragged(record.widths, record.columns[:columns].copy()),
        record.slopes[:columns].copy(),
    )
