"""Taking several candidates in and out at once. `panel` is over all the candidates throughout."""

import math
from typing import NamedTuple

from onescan.core.arrays import Floats, Ints
from onescan.models.selection.kernels.evidence import log_evidence
from onescan.models.selection.kernels.factor import look_ahead, misfit_of
from onescan.models.selection.kernels.hidden import Latent, update_target
from onescan.models.selection.kernels.jit import inlined, inner
from onescan.models.selection.kernels.members import add, drop, judge
from onescan.models.selection.kernels.state import COLUMNS, MEMBERS, Chain, Panel


class Jumps(NamedTuple):
    """Jump j exchanges two sets of candidates: `items` cut at `starts[2j]` to `starts[2j + 2]`.

    It applies to a model that has all of one set and none of the other, so it is its own inverse.
    """

    starts: Ints
    items: Ints
    # How often each is tried after a pass.
    chances: Floats


@inner
def propose_jump(chain: Chain, jumps: Jumps, jump: int) -> tuple[int, int]:
    """Fill `scratch.move`. Returns how many would leave and enter: none, if it does not apply."""
    start, middle, end = jumps.starts[2 * jump : 2 * jump + 3]
    matches = 0
    for at in range(start, end):
        matches += chain.model.included[jumps.items[at]] == (at < middle)
    if 0 < matches < end - start:
        return 0, 0
    shift = 0 if matches else middle - start
    for at in range(end - start):
        chain.scratch.move[at] = jumps.items[start + (at + shift) % (end - start)]
    return (middle - start, end - middle) if matches else (end - middle, middle - start)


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
    evidence = log_evidence(chain.prior, chain.model.counts[COLUMNS], misfit_of(chain.model))
    return evidence + log_prior(chain)


@inlined
def log_prior(chain: Chain) -> float:
    size = chain.model.counts[MEMBERS]
    total = float(chain.space.size_prior[size])
    for member in range(size):
        total += chain.space.log_odds[chain.model.members[member]]
    return total
