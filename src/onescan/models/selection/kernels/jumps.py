"""Taking several candidates in and out at once. `panel` is over all the candidates throughout."""

import math
from typing import NamedTuple

from onescan.core.arrays import Floats, Ints
from onescan.models.selection.kernels.bayes_factor import log_bayes_factor
from onescan.models.selection.kernels.factor import look_ahead, misfit_of
from onescan.models.selection.kernels.jit import inlined, inner
from onescan.models.selection.kernels.latent import Latent, update_target
from onescan.models.selection.kernels.members import add, drop, judge
from onescan.models.selection.kernels.state import COLUMNS, MEMBERS, Chain, Panel

_ABSENT, _SEVERAL = -1, -2


class Jumps(NamedTuple):
    """Jump j exchanges two sides: the slots from `sides[2j]`, and those from `sides[2j + 1]`.

    A slot is a variable and its near copies, sorted in `items` from `starts[slot]`. A jump applies
    to a model that has one of each slot of a side and none of the other's, and draws one for each
    of those. So it is its own inverse.
    """

    sides: Ints
    starts: Ints
    items: Ints
    # Each item's probability within its slot.
    shares: Floats
    # How often each jump is tried in its turn.
    chances: Floats


@inner
def propose_jump(chain: Chain, jumps: Jumps, jump: int) -> tuple[int, int, float]:
    """Fill `scratch.move`. Returns how many would leave and enter, which is none if the jump does
    not apply, and the log ratio of the proposals back and forth.
    """
    first, middle, last = jumps.sides[2 * jump : 2 * jump + 3]
    is_forwards = (_held(chain, jumps, first) >= 0) == (first < middle)
    leaves, enters, log_ratio = 0, 0, 0.0
    for slot in range(first, last):
        at = _held(chain, jumps, slot)
        if at == _SEVERAL or (at >= 0) != ((slot < middle) == is_forwards):
            return 0, 0, 0.0
        if at >= 0:
            chain.scratch.move[leaves] = jumps.items[at]
            leaves, log_ratio = leaves + 1, log_ratio + math.log(jumps.shares[at])
    for slot in range(middle if is_forwards else first, last if is_forwards else middle):
        at, mass = jumps.starts[slot], chain.rng.random()
        while at + 1 < jumps.starts[slot + 1] and mass >= jumps.shares[at]:
            at, mass = at + 1, mass - jumps.shares[at]
        chain.scratch.move[leaves + enters] = jumps.items[at]
        enters, log_ratio = enters + 1, log_ratio - math.log(jumps.shares[at])
    return leaves, enters, log_ratio


@inner
def _held(chain: Chain, jumps: Jumps, slot: int) -> int:
    """The place in `items` of the slot's one member in the model."""
    start, end, found = int(jumps.starts[slot]), int(jumps.starts[slot + 1]), _ABSENT
    if end == start + 1:
        return start if chain.model.included[jumps.items[start]] else _ABSENT
    for member in chain.model.members[: chain.model.counts[MEMBERS]]:
        low, high = start, end
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if jumps.items[middle] <= member else (low, middle)
        if jumps.items[low] == member:
            found = low if found == _ABSENT else _SEVERAL
    return found


@inner
def try_exchange(
    chain: Chain,
    latent: Latent | None,
    panel: Panel,
    leaving: Ints,
    entering: Ints,
    log_ratio: float,
) -> None:
    """A Metropolis-Hastings step, given the log ratio of the proposals back and forth."""
    log_ratio -= log_posterior(chain)
    entered = exchange(chain, latent, panel, leaving, entering, True)
    if entered < len(entering) or (
        log_ratio + log_posterior(chain) < -chain.rng.standard_exponential()
    ):
        exchange(chain, latent, panel, entering, leaving, False)


@inner
def exchange(
    chain: Chain, latent: Latent | None, panel: Panel, leaving: Ints, entering: Ints, checked: bool
) -> int:
    """Returns how many entered. If `checked`, those stay out that make an impossible model."""
    for at in range(len(leaving) - 1, -1, -1):
        if chain.model.included[leaving[at]]:
            drop(chain, panel, leaving[at])
    entered = 0
    for candidate in entering:
        point_at(chain, latent, panel, candidate)
        if not checked or judge(chain, panel, candidate, 1.0, 0.0) > -math.inf:
            add(chain, panel, candidate)
            entered += 1
    return entered


@inner
def move_to(chain: Chain, panel: Panel, members: Ints) -> None:
    """Make the model these candidates, less any that earlier ones rule out."""
    exchange(chain, None, panel, chain.model.members[: chain.model.counts[MEMBERS]], members, True)


@inner
def point_at(chain: Chain, latent: Latent | None, panel: Panel, candidate: int) -> None:
    if latent is not None:
        for at in range(chain.space.starts[candidate], chain.space.starts[candidate + 1]):
            update_target(chain, latent, chain.space.columns[at])
    look_ahead(chain.gram, chain.model, panel, candidate, candidate + 1)


@inner
def log_posterior(chain: Chain) -> float:
    evidence = log_bayes_factor(chain.prior, chain.model.counts[COLUMNS], misfit_of(chain.model))
    return evidence + log_prior(chain)


@inlined
def log_prior(chain: Chain) -> float:
    size = chain.model.counts[MEMBERS]
    total = float(chain.space.size_prior[size])
    for member in range(size):
        total += chain.space.log_odds[chain.model.members[member]]
    return total
