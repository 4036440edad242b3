"""Running a chain."""

import math
from typing import NamedTuple

from onescan.core.arrays import Floats, Ints
from onescan.models.selection.kernels.augmentation import (
    draw_parameters,
    draw_response,
    update_targets,
)
from onescan.models.selection.kernels.factor import catch_up, look_ahead_again, refactor
from onescan.models.selection.kernels.gibbs import gibbs_pass
from onescan.models.selection.kernels.iwls import iwls_step
from onescan.models.selection.kernels.jit import inlined, inner, kernel
from onescan.models.selection.kernels.jumps import Jumps, move_to, propose_jump, try_exchange
from onescan.models.selection.kernels.laplace import move_to_mode, reversible_jump
from onescan.models.selection.kernels.latent import MOST_PARAMETERS, Latent
from onescan.models.selection.kernels.pointers import by_address
from onescan.models.selection.kernels.spares import (
    Spares,
    count_columns,
    propose_birth_death_or_swap,
    spare_steps,
)
from onescan.models.selection.kernels.state import COLUMNS, MEMBERS, Chain, Kept, Panel
from onescan.models.selection.kernels.swaps import swap_pass

_PASSES_PER_FACTORISATION = 8
# What a run does first: nothing, move to its start, or that and fit a latent response to it.
CONTINUE, RESTART, RESTART_AT_MODE = range(3)


class Schedule(NamedTuple):
    """A sweep is `passes` of Gibbs and swap moves over the working set, each followed by steps with
    spares and by jumps. With no passes, it is plain Gibbs over everything, a block at a time.
    """

    everything: Panel
    block_starts: Ints
    kept: Kept
    working_set: Panel
    passes: int
    passes_per_draw: int
    spares: Spares
    jumps: Jumps
    # With a latent response, the share of the passes that end with reversible jumps.
    reversible_share: float


class Record(NamedTuple):
    """Where a run leaves its sums, and its draws end to end."""

    # Conditional inclusion probabilities, by place in the passes' scope.
    sums: Floats
    # By column, the steps with spares after which it was in the model.
    occupancy: Floats
    sizes: Ints
    members: Ints
    unexplained: Floats
    # With a latent response, each draw's columns, σ, and coefficients of the basis and columns.
    widths: Ints
    columns: Ints
    sigma: Floats
    fixed: Floats
    slopes: Floats
    # How much of sizes, members and columns is filled.
    filled: Ints


@kernel
def run(
    chain: Chain,
    schedule: Schedule,
    latent: Latent | None,
    opening: int,
    start: Ints,
    sweeps: int,
    record: Record,
) -> None:
    own, plan = by_address(chain), by_address(schedule)
    if opening != CONTINUE:
        move_to(own, plan.everything, start)
    if latent is None:
        _run(own, plan, None, sweeps, by_address(record))
    else:
        hidden = by_address(latent)
        if opening == RESTART_AT_MODE:
            move_to_mode(own, hidden)
            draw_response(own, hidden)
        _run(own, plan, hidden, sweeps, by_address(record))


@inner
def _run(
    chain: Chain, schedule: Schedule, latent: Latent | None, sweeps: int, record: Record
) -> None:
    model, passes, earlier = chain.model, max(schedule.passes, 1), chain.scratch.earlier_columns
    panel = schedule.working_set if schedule.passes else schedule.everything
    # The working set's panel is up to date, or else for the first `known` of the earlier columns.
    is_current, known = False, 0
    for done in range(sweeps * passes):
        if chain.stop[0]:
            return
        if done % max(passes, _PASSES_PER_FACTORISATION) == 0:
            refactor(chain.gram, model)
            is_current, known = False, 0
        if latent is not None:
            update_targets(chain, latent, panel, is_current)
        if schedule.passes:
            if not is_current:
                catch_up(chain.gram, model, panel, earlier[:known])
            gibbs_pass(chain, panel, 0, len(panel.scope.candidates), record.sums)
            swap_pass(chain, panel)
            is_current, known = True, model.counts[COLUMNS]
            for a in range(known):
                earlier[a] = model.columns[a]
            if (done + 1) % schedule.spares.interval == 0:
                is_current = not _move_beyond_working_set(chain, schedule, latent, record.occupancy)
        else:
            _plain_gibbs(chain, schedule, record.sums)
        is_kept = (passes - 1 - done % passes) % schedule.passes_per_draw == 0
        if is_kept:
            _record_model(chain, record)
        if latent is not None:
            _update_parameters(chain, latent)
            if is_kept:
                _record_parameters(chain, latent, record)
            if schedule.reversible_share > chain.rng.random():
                _reversible_jumps(chain, schedule, latent)
                is_current = False
            draw_response(chain, latent)


@inner
def _plain_gibbs(chain: Chain, schedule: Schedule, sums: Floats) -> None:
    panel = schedule.everything
    for block in range(len(schedule.block_starts) - 1):
        if chain.stop[0]:
            return
        first, last = schedule.block_starts[block], schedule.block_starts[block + 1]
        look_ahead_again(chain.gram, chain.model, panel, first, last, schedule.kept, block)
        gibbs_pass(chain, panel, first, last, sums)


@inner
def _move_beyond_working_set(
    chain: Chain, schedule: Schedule, latent: Latent | None, occupancy: Floats
) -> bool:
    """Returns whether any move was tried, which leaves the working set's panel out of date."""
    panel, spares, move = schedule.everything, schedule.spares, chain.scratch.move
    jumps, tried = len(schedule.jumps.chances), spares.steps > 0
    for turn in range(jumps + spares.other_steps):
        leaves, enters, log_ratio = _propose(chain, schedule, turn)
        if leaves + enters:
            try_exchange(chain, latent, panel, move[:leaves], move[leaves:][:enters], log_ratio)
            tried = True
        if turn >= jumps:
            count_columns(chain, occupancy)
    if spares.steps:
        spare_steps(chain, latent, panel, spares, occupancy)
    return tried


@inner
def _reversible_jumps(chain: Chain, schedule: Schedule, latent: Latent) -> None:
    panel, move, importance = schedule.everything, chain.scratch.move, math.nan
    for turn in range(len(schedule.jumps.chances) + 1):
        leaves, enters, log_ratio = _propose(chain, schedule, turn)
        if leaves + enters:
            leaving, entering = move[:leaves], move[leaves:][:enters]
            importance = reversible_jump(
                chain, latent, panel, leaving, entering, log_ratio, importance
            )


@inlined
def _propose(chain: Chain, schedule: Schedule, turn: int) -> tuple[int, int, float]:
    """Each jump has a turn, and any later turn is for a birth, death or swap."""
    if turn >= len(schedule.jumps.chances):
        return propose_birth_death_or_swap(chain, schedule.spares)
    if schedule.jumps.chances[turn] < chain.rng.random():
        return 0, 0, 0.0
    return propose_jump(chain, schedule.jumps, turn)


@inlined
def _update_parameters(chain: Chain, latent: Latent) -> None:
    is_first = latent.parameters[0] == 0
    share = draw_parameters(chain, latent)
    if len(latent.basis) + chain.model.counts[COLUMNS] < MOST_PARAMETERS:
        if is_first and latent.iwls_probability:  # An IWLS step from far away is never accepted.
            move_to_mode(chain, latent)
        elif latent.iwls_probability > chain.rng.random():
            iwls_step(chain, latent, share)


@inner
def _record_model(chain: Chain, record: Record) -> None:
    model, draw = chain.model, record.filled[0]
    record.sizes[draw] = model.counts[MEMBERS]
    for member in range(model.counts[MEMBERS]):
        record.members[record.filled[1] + member] = model.members[member]
    record.unexplained[draw] = 1
    for a in range(model.counts[COLUMNS]):
        record.unexplained[draw] -= model.z[0, a] ** 2
    record.filled[0] += 1
    record.filled[1] += model.counts[MEMBERS]


@inner
def _record_parameters(chain: Chain, latent: Latent, record: Record) -> None:
    draw, fixed = record.filled[0] - 1, len(latent.basis)
    k = record.widths[draw] = chain.model.counts[COLUMNS]
    record.sigma[draw] = latent.parameters[0]
    for at in range(fixed):
        record.fixed[draw, at] = latent.parameters[1 + at]
    for a in range(k):
        record.columns[record.filled[2] + a] = chain.model.columns[a]
        record.slopes[record.filled[2] + a] = latent.parameters[1 + fixed + a]
    record.filled[2] += k
