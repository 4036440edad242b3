"""Running a chain."""

import math
from typing import NamedTuple

from onescan.core.arrays import Floats, Ints
from onescan.models.selection.kernels.factor import look_ahead, look_ahead_again, refactor
from onescan.models.selection.kernels.gibbs import gibbs_pass
from onescan.models.selection.kernels.hidden import Latent
from onescan.models.selection.kernels.jit import inner, kernel
from onescan.models.selection.kernels.latent import draw_parameters, update_targets
from onescan.models.selection.kernels.members import add, judge, standing
from onescan.models.selection.kernels.pointers import by_address
from onescan.models.selection.kernels.state import COLUMNS, MEMBERS, Chain, Kept, Panel
from onescan.models.selection.kernels.swaps import swap_pass

_PASSES_PER_FACTORISATION = 8


class Schedule(NamedTuple):
    """A sweep is a Gibbs pass over all the candidates, a block at a time. With `swap_chance` it
    goes on to a swap pass over all of them. Then come `short_passes` of both kinds on a shortlist.
    """

    block_starts: Ints
    block: Panel
    kept: Kept
    everything: Panel
    shortlist: Panel
    swap_chance: float
    short_passes: int
    passes_per_draw: int


class Record(NamedTuple):
    """Where a run leaves its sums of chances, and its draws end to end."""

    sums: Floats
    short_sums: Floats
    sizes: Ints
    members: Ints
    unexplained: Floats
    # With a latent response, each draw's columns and parameters, as `draw_parameters` lays them.
    widths: Ints
    columns: Ints
    parameters: Floats
    # How much of sizes, members, columns and parameters is filled.
    filled: Ints


@kernel
def run(
    chain: Chain,
    schedule: Schedule,
    latent: Latent | None,
    start: Ints,
    sweeps: int,
    record: Record,
) -> None:
    """Add the candidates in `start` that fit, and then sweep."""
    if latent is None:
        _run(by_address(chain), by_address(schedule), None, start, sweeps, by_address(record))
    else:
        hidden = by_address(latent)
        _run(by_address(chain), by_address(schedule), hidden, start, sweeps, by_address(record))


@inner
def _run(
    chain: Chain,
    schedule: Schedule,
    latent: Latent | None,
    start: Ints,
    sweeps: int,
    record: Record,
) -> None:
    gram, model, block = chain.gram, chain.model, schedule.block
    for candidate in start:
        look_ahead(gram, model, block, candidate, candidate + 1)
        misfit, bar = standing(chain)
        if not chain.stop[0] and judge(chain, block, candidate, misfit, bar) > -math.inf:
            add(chain, block, candidate)
    for sweep in range(sweeps):
        if schedule.short_passes or sweep % _PASSES_PER_FACTORISATION == 0:
            refactor(gram, model)
        for done in range(schedule.short_passes + 1):
            if chain.stop[0]:
                return
            panel = schedule.shortlist if done else schedule.everything
            if latent is not None:
                update_targets(chain, latent, panel, done > 1)
            if done:
                if done == 1:
                    look_ahead(gram, model, panel, 0, len(panel.scope.candidates))
                gibbs_pass(chain, panel, 0, len(panel.scope.candidates), record.short_sums)
                swap_pass(chain, panel)
            else:
                _full_pass(chain, schedule, record.sums)
            if latent is not None:
                draw_parameters(chain, latent)
            if (schedule.short_passes - done) % schedule.passes_per_draw == 0:
                _record_model(chain, record)
                if latent is not None:
                    _record_parameters(chain, latent, record)


@inner
def _full_pass(chain: Chain, schedule: Schedule, sums: Floats) -> None:
    for block in range(len(schedule.block_starts) - 1):
        if chain.stop[0]:
            return
        first, last = schedule.block_starts[block], schedule.block_starts[block + 1]
        look_ahead_again(chain.gram, chain.model, schedule.block, first, last, schedule.kept, block)
        gibbs_pass(chain, schedule.block, first, last, sums)
    if schedule.swap_chance > chain.rng.random():
        look_ahead(chain.gram, chain.model, schedule.everything, 0, len(sums))
        swap_pass(chain, schedule.everything)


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
    k = record.widths[record.filled[0] - 1] = chain.model.counts[COLUMNS]
    for a in range(k):
        record.columns[record.filled[2] + a] = chain.model.columns[a]
    count = 1 + len(latent.basis) + k
    for at in range(count):
        record.parameters[record.filled[3] + at] = latent.parameters[at]
    record.filled[2] += k
    record.filled[3] += count
