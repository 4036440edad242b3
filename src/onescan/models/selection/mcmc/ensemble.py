"""The chains together: where they start, and what they learn from each other between rounds."""

import math
from collections.abc import Callable
from contextlib import closing
from functools import partial

import numpy as np

from onescan.core import memory
from onescan.core.arrays import Floats
from onescan.core.progress import Advance
from onescan.core.ragged import Ragged, joined
from onescan.core.threads import interruptible, ordered_map
from onescan.models.selection.kernels.latent import MOST_PARAMETERS
from onescan.models.selection.mcmc.chains import Batch, Runner
from onescan.models.selection.mcmc.modes import ModeSearch
from onescan.models.selection.mcmc.rivals import Rivals
from onescan.models.selection.mcmc.scores import Model, lists_of
from onescan.models.selection.mcmc.tuning import Tuning
from onescan.models.selection.mcmc.workspace import scope_of
from onescan.models.selection.problem import Problem
from onescan.models.selection.settings import Settings

_DRAWS_PER_BATCH = 400
_LARGEST_START = 9
_SCORED_DRAWS, _SCORED_VARIABLES = 20, 600
_LEARNING_WORK, _LEARNING_WORK_PER_CELL = 5e7, 20
# While burning in, a chain with a latent response tries its jumps at least this often in a batch.
_EARLY_JUMPS = 6


class Ensemble:
    """Plain Gibbs has no `tuning` and learns nothing, but its draws are checked all the same."""

    def __init__(self, problem: Problem, settings: Settings) -> None:
        _require_room(problem, settings)
        self._problem, self._settings, self._count = (
            problem,
            settings,
            len(problem.model_space.names),
        )
        self._stop = stop = np.zeros(1, np.int64)
        *self._rngs, rng = np.random.default_rng(settings.options["seed"]).spawn(
            settings.options["chains"] + 1
        )
        everything = scope_of(problem, np.arange(self._count))
        first = Runner(problem, everything, self._rngs[0], stop)
        others = (Runner(problem, everything, own, stop, first) for own in self._rngs[1:])
        self._runners = [first, *others]
        search, is_tuned = (
            ModeSearch(problem, everything, rng, stop),
            settings.options["sampler"] != "gibbs",
        )
        self.tuning = Tuning(problem, everything, search) if is_tuned else None
        self.rivals = Rivals(search, makes_simple_jumps=is_tuned and problem.latent is None)
        self.passes, self._learnt_at = 1, 0

    @property
    def work(self) -> int:
        return sum(runner.work for runner in self._runners)

    @property
    def has_earned_learning(self) -> bool:
        """Learning waits until sampling has cost as much, and has grown by half."""
        cells = self._problem.gram.dot_length * self._count
        return self.work > 1.5 * self._learnt_at + _LEARNING_WORK + _LEARNING_WORK_PER_CELL * cells

    def start(self, sweeps_per_batch: int) -> None:
        """Chains start at the best modes known, and the last one or more far from any."""
        if self.tuning is None:
            self._each(lambda at: self._runners[at].sweep_backwards() if at % 2 else None)
            return
        self._interruptibly(partial(self.rivals.explore, ()))
        modes, count = self.rivals.modes()[: max(len(self._runners) - 1, 1)], self._count
        rows = self._problem.gram.n
        most = count if count <= min(rows * 0.6, 200) else min(rows / 10, _LARGEST_START, count)
        sizes = np.linspace(most, 0, len(self._runners) - len(modes)).round().astype(int)

        def start(chain: int) -> None:
            if chain < len(modes):
                is_small = self._problem.model_space.widths[[*modes[chain]]].sum() < MOST_PARAMETERS
                self._runners[chain].start_from(modes[chain], is_mode=bool(is_small))
            else:
                drawn = self._rngs[chain].choice(count, sizes[chain - len(modes)], replace=False)
                self._runners[chain].start_from(tuple(drawn), is_mode=False)

        self._each(start)
        starts = lists_of(modes)
        pip = np.bincount(starts.items, minlength=count) / len(modes)
        self._equip(self.tuning, pip, [starts], sweeps_per_batch, is_early=True)

    def learn(
        self, latest: list[list[Batch]], pip: Floats, sweeps_per_batch: int, *, is_early: bool
    ) -> None:
        """Search from where the chains are, and renew their proposals and jumps."""
        if self.tuning is not None:
            chains = [*map(_models_in, latest)]
            self._interruptibly(partial(self.rivals.explore, chains))
            self._equip(self.tuning, pip, chains, sweeps_per_batch, is_early)

    def fill(self, batches: list[list[Batch]], advance: Advance) -> None:
        """Chains take turns, so that Ctrl-C finds them all about as far on."""
        sweeps = sum(batch.length - batch.sweeps for own in batches for batch in own)
        self.rivals.missed = {}
        while any(own[-1].sweeps < own[-1].length for own in batches):
            self._each(lambda at: self._runners[at].take_turn(batches[at], advance))
        self.rivals.count_tries(sweeps * self.passes)

    def check_modes(self, kept: list[list[Batch]]) -> None:
        self._interruptibly(partial(self.rivals.check, [*map(_models_in, kept)]))

    def _equip(
        self, tuning: Tuning, pip: Floats, chains: list[Ragged], sweeps: int, is_early: bool
    ) -> None:
        self._interruptibly(partial(tuning.learn, pip, _spaced(chains)))
        self.passes, self._learnt_at = tuning.proposals.passes, self.work
        # A run of set length has one draw for each sweep. Others keep some thousands at least.
        draws = 1 if self._settings.options["sweeps"] else math.ceil(_DRAWS_PER_BATCH / sweeps)
        share = tuning.reversible_share()
        if share and is_early:
            share = min(max(share, _EARLY_JUMPS / (sweeps * self.passes)), 1.0)
        jumps = self.rivals.moves(joined(chains), share or 1 / tuning.proposals.spares.interval)
        for runner in self._runners:
            runner.use(tuning.proposals, jumps, share, draws)

    def _each(self, work: Callable[[int], None]) -> None:
        chains, threads = range(len(self._runners)), self._settings.threads
        with closing(ordered_map(work, chains, threads, lambda: self._stop.fill(1))) as done:
            list(done)

    def _interruptibly(self, work: Callable[[], None]) -> None:
        try:
            interruptible(work)
        except KeyboardInterrupt:
            self._stop.fill(1)
            raise


def _models_in(batches: list[Batch]) -> Ragged:
    return joined([part.models for batch in batches for part in batch.drawn])


def _spaced(chains: list[Ragged]) -> list[Model]:
    """Some evenly spaced draws, the chains in turn and the latest first."""
    most = int(np.clip(_SCORED_VARIABLES / (1 + chains[0].sizes.mean()), 1, _SCORED_DRAWS))
    count = min(math.ceil(most / len(chains)), *map(len, chains))
    shares = np.linspace(1, 0, count, endpoint=False)
    picked = [own.take(np.ceil(shares * len(own)).astype(int) - 1) for own in chains]
    return [tuple(draw.tolist()) for turn in zip(*picked, strict=True) for draw in turn][:most]


def _require_room(problem: Problem, settings: Settings) -> None:
    search, design = problem.model_space, problem.gram
    # Chains are expected to stay small unless the model prior prefers larger models.
    growing = np.diff(search.space.size_prior)[0] > -np.log(len(search.names) / 30)
    size = search.capacity if growing else min(search.capacity, 30)
    by_column = (
        24 if settings.options["sampler"] == "gibbs" else 4
    )  # Plain Gibbs keeps each batch whole.
    visited = min(design.terms.width, 256 + 4 * size)
    cells = design.terms.width * by_column + (visited + 2 * size) * (size + design.dot_length)
    each = 8 * cells + 16 * (settings.options["sweeps"] or 0) * (min(size, 30) + 3)
    way_out = "Use fewer chains or sweeps, a lower `max_size`, or `screen`."
    memory.require(
        settings.options["chains"] * each, f"Running {settings.options['chains']} chains", way_out
    )
