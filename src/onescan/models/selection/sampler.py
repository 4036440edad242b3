"""Running the chains together, for a set number of sweeps or until they are accurate."""

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from onescan.core import memory, progress
from onescan.core.arrays import Floats, Ints
from onescan.core.progress import Advance
from onescan.core.threads import ordered_map
from onescan.models.selection.chains import Batch, Drawn, Runner
from onescan.models.selection.diagnostics import ACCURACY, Estimate, estimate
from onescan.models.selection.kernels.state import Panel
from onescan.models.selection.problem import Problem
from onescan.models.selection.settings import Settings
from onescan.models.selection.settling import AIMED_ERROR, unsettled
from onescan.models.selection.shortlist import shortlist_of
from onescan.models.selection.workspace import GRAM_CACHE_BYTES, new_panel, scope_of

# A run is 10 to 20 batches, the first two being burn-in. At 20, neighbours merge.
_BURN_BATCHES, _FEWEST_BATCHES = 2, 10
_PASSES_PER_BATCH, _SWEEPS_PER_BATCH, _DRAWS_PER_BATCH = 100, 8, 400
# Work is counted in the kernels, at about a nanosecond a unit.
_WORK_BUDGET, _WORK_BUDGET_PER_CELL = 6e11, 1e4
# After this share of the budget, a run that would need this many budgets gives up.
_FAIR_TRY, _HOPELESS = 0.03, 5
# Where more accuracy costs only a moment, users would rather have it.
_CHEAP_WORK = 1e8
_AIMS = ((_CHEAP_WORK, ACCURACY / 4), (4e9, ACCURACY / 2), (math.inf, ACCURACY))
_MOST_DRAWN_ITEMS = 2e7
_UNSEEN_DRAWS = 2
# Each variable of a start costs a row of XᵀX, which among a million is 8 MB.
_LARGEST_START = 9
_MANY_CANDIDATES = 10_000


@dataclass(frozen=True, eq=False)
class Run:
    """`drawn` has each chain's draws after burn-in. `sweeps` and `burn` count per chain."""

    estimate: Estimate
    drawn: list[list[Drawn]]
    sweeps: int
    burn: int
    interrupted: bool


def sample(problem: Problem, settings: Settings) -> Run:
    chains = _Chains(problem, settings)
    total = settings.sweeps and settings.sweeps * settings.chains
    with progress.task("Sampling", total) as advance:
        try:
            chains.start(advance)
            if settings.sweeps is None:
                chains.run_until_accurate()
            else:
                chains.run_for(settings.sweeps)
        except KeyboardInterrupt:
            if not any(batch.sweeps for batches in chains.batches for batch in batches):
                raise
            return chains.result(interrupted=True)
    return chains.result(interrupted=False)


class _Chains:
    def __init__(self, problem: Problem, settings: Settings) -> None:
        _require_room(problem, settings)
        self._problem, self._settings = problem, settings
        self._swaps = settings.sampler != "gibbs"
        self._stop = np.zeros(1, np.int64)
        self._rngs = np.random.default_rng(settings.seed).spawn(settings.chains)
        self._scope = scope = scope_of(problem, np.arange(len(problem.search.names)))
        self._runners = [Runner(problem, scope, self._swaps, rng, self._stop) for rng in self._rngs]
        self._runners[0].prepare()
        self.batches: list[list[Batch]] = [[] for _ in self._runners]
        self._burn_batches, self._discarded, self._passes = _BURN_BATCHES, 0, 1

    def start(self, advance: Advance) -> None:
        self._advance = advance
        if self._swaps:
            self._each(lambda at: self._runners[at].start_from(self._dispersed(at)))
        else:
            self._each(lambda at: self._runners[at].sweep_backwards() if at % 2 else None)

    def run_for(self, sweeps: int) -> None:
        burn = sweeps // 10 if self._settings.burn is None else self._settings.burn
        self._burn_in(burn)
        self._burn_batches = 0
        self._add_batches(_even_parts(sweeps - burn, 16))

    def run_until_accurate(self) -> None:
        self._burn_in(max(self._settings.burn or 0, 2 * _SWEEPS_PER_BATCH))
        cheap = 4 * _CHEAP_WORK / _FEWEST_BATCHES / (self._work() / self._discarded)
        length = int(max(_SWEEPS_PER_BATCH, min(_PASSES_PER_BATCH / self._passes, cheap)))
        self._add_batches([length] * _FEWEST_BATCHES)
        while not self._is_finished(found := estimate(self._kept())):
            if len(self.batches[0]) == 2 * _FEWEST_BATCHES:
                length *= 2
                self.batches = [
                    [a + b for a, b in zip(c[::2], c[1::2], strict=True)] for c in self.batches
                ]
            if len(self.batches[0]) == _FEWEST_BATCHES:
                self._shortlist(found.pip, length)
            self._add_batches([length] * (2 if self._work() > _CHEAP_WORK / 2 else 10))

    def result(self, interrupted: bool) -> Run:
        if not any(batch.sweeps for batches in self._kept() for batch in batches):
            self._burn_batches = 0
        kept = self._kept()
        sweeps = max(sum(batch.sweeps for batch in batches) for batches in self.batches)
        burn = sum(batch.sweeps for batch in self.batches[0][: self._burn_batches])
        found = estimate(kept)
        # At the cap, chances given the rest are 0 or 1, and what no draw had leaves no trace.
        at_cap = self._share_of_size(self._problem.search.space.max_size)
        unseen = _UNSEEN_DRAWS * at_cap / sum(batch.sweeps for batches in kept for batch in batches)
        found = replace(found, mcse=np.maximum(found.mcse, min(unseen, 0.5)))
        discarded = self._discarded
        return Run(found, self._drawn(), sweeps + discarded, burn + discarded, interrupted)

    def _kept(self) -> list[list[Batch]]:
        return [batches[self._burn_batches :] for batches in self.batches]

    def _drawn(self) -> list[list[Drawn]]:
        return [[part for batch in batches for part in batch.drawn] for batches in self._kept()]

    def _work(self) -> int:
        return sum(runner.work for runner in self._runners)

    def _share_of_size(self, size: int | None) -> float:
        sizes = [part.models.sizes for chain in self._drawn() for part in chain]
        return sum(int(np.count_nonzero(own == size)) for own in sizes) / sum(map(len, sizes))

    def _is_finished(self, found: Estimate) -> bool:
        problem, work, drawn = self._problem, self._work(), self._drawn()
        items = sum(len(part.models) + len(part.models.items) for chain in drawn for part in chain)
        budget = max(
            _WORK_BUDGET, _WORK_BUDGET_PER_CELL * problem.design.dot_length * len(found.pip)
        )
        needed = work * (found.mcse.max() / ACCURACY) ** 2
        # A latent response makes each sweep dear, and its coefficients have an aim of their own.
        aims = _AIMS if problem.latent is None else _AIMS[-1:]
        accurate = found.is_within(next(aim for most_work, aim in aims if work < most_work))
        return (
            (accurate and not unsettled(problem, drawn, found.pip, AIMED_ERROR))
            # More sweeps cannot mend a posterior that lives at the default cap.
            or (work > 10 * _CHEAP_WORK and self._share_of_size(problem.search.default_cap) > 0.1)
            or work > budget
            or (work > _FAIR_TRY * budget and needed > _HOPELESS * budget)
            or items > _MOST_DRAWN_ITEMS
        )

    def _burn_in(self, sweeps: int) -> None:
        for part in _even_parts(sweeps, 2):
            self._add_batches([part])
            latest = estimate([batches[-1:] for batches in self.batches])
            self._shortlist(latest.pip, _SWEEPS_PER_BATCH)
        self.batches, self._discarded = [[] for _ in self._runners], sweeps

    def _add_batches(self, lengths: list[int]) -> None:
        """Chains take turns, so that Ctrl-C finds them all about as far on."""
        count = len(self._problem.search.names)
        kind = np.float32 if count > _MANY_CANDIDATES else np.float64
        for batches in self.batches:
            batches += [Batch(np.zeros(count, kind), length) for length in lengths]
        # The widest panels are shared, and freed between rounds, when the diagnostics need room.
        panels = [
            new_panel(self._problem, self._scope, len(self._scope.columns)) if self._swaps else None
            for _ in range(min(self._settings.threads, len(self._runners)))
        ]
        while any(batches[-1].sweeps < batches[-1].length for batches in self.batches):
            self._each(partial(self._take_turn, panels))

    def _take_turn(self, panels: list[Panel | None], chain: int) -> None:
        wide = panels.pop()
        try:
            self._runners[chain].take_turn(self.batches[chain], wide, self._advance)
        finally:
            panels.append(wide)

    def _each(self, work: Callable[[int], None]) -> None:
        chains, threads = range(len(self._runners)), self._settings.threads
        with closing(ordered_map(work, chains, threads, lambda: self._stop.fill(1))) as done:
            list(done)

    def _shortlist(self, pip: Floats, sweeps_per_batch: int) -> None:
        if self._swaps and (shortlist := shortlist_of(self._problem, pip)):
            self._passes = shortlist.passes + 1
            # A run of set length has one draw for each sweep. Others keep some thousands at least.
            draws = 1 if self._settings.sweeps else math.ceil(_DRAWS_PER_BATCH / sweeps_per_batch)
            for runner in self._runners:
                runner.use(shortlist, draws)

    def _dispersed(self, chain: int) -> Ints:
        """From the empty model up to the full one or, among many candidates, a modest one."""
        count, rows = len(self._problem.search.names), self._problem.design.n
        most = count if count <= min(rows * 0.6, 200) else min(rows / 10, _LARGEST_START)
        size = round(most * chain / max(len(self._runners) - 1, 1))
        return self._rngs[chain].choice(count, min(size, count), replace=False)


def _even_parts(total: int, most: int) -> list[int]:
    return [
        part
        for part in np.diff(np.linspace(0, total, most + 1).round()).astype(int).tolist()
        if part
    ]


def _require_room(problem: Problem, settings: Settings) -> None:
    search, width = problem.search, problem.design.layout.width
    # Chains are expected to stay small unless the model prior prefers larger models.
    growing = np.diff(search.space.size_prior)[0] > -np.log(len(search.names) / 30)
    size = search.capacity if growing else min(search.capacity, 30)
    cache = 0 if len(problem.design.gram) else max(GRAM_CACHE_BYTES, 8 * width * size)
    each = cache + 8 * width * (size + 16) + 16 * (settings.sweeps or 0) * (min(size, 30) + 3)
    way_out = "Use fewer chains or sweeps, a lower `max_size`, or `screen`."
    memory.require(settings.chains * each, f"Running {settings.chains} chains", way_out)
