"""Stepwise search for a local mode of the posterior."""

import math

import numpy as np

from onescan.core.arrays import Bools, Ints
from onescan.models.selection.kernels.factor import look_ahead
from onescan.models.selection.kernels.jit import inlined, inner, kernel
from onescan.models.selection.kernels.jumps import log_posterior, move_to
from onescan.models.selection.kernels.members import (
    add,
    drop,
    judge,
    log_odds_of_keeping,
    standing,
    stands_alone,
)
from onescan.models.selection.kernels.pointers import by_address
from onescan.models.selection.kernels.state import (
    COLUMNS,
    EXTRA_COLUMNS,
    MEMBERS,
    WORK,
    Chain,
    Panel,
)

# A smaller gain in log posterior may be rounding, and could send the search round in a circle.
_LEAST_GAIN = 1e-3
_MOST_ROUNDS = 8


@kernel
def climb(
    chain: Chain,
    everything: Panel,
    pool: Panel,
    start: Ints,
    barred: Bools,
    favoured: Bools,
    patience: int,
    cap: int,
) -> float:
    """Leave the chain at a mode, and return its log posterior. `pool` must have all of `start`.

    Forward selection goes on for `patience` steps past its best model, since some variables help
    only together, and backward elimination takes the `favoured` last. A negative patience only
    scores the start. The chain may allow more variables than `cap`, to let a model get past it on
    the way to another.
    """
    own = by_address(chain)
    move_to(own, by_address(everything), start)
    if patience >= 0:
        _climb(own, by_address(pool), barred, favoured, patience, cap)
    if _size(own) > cap:
        return -math.inf
    return log_posterior(own)


@inner
def _climb(
    chain: Chain, pool: Panel, barred: Bools, favoured: Bools, patience: int, cap: int
) -> None:
    look_ahead(chain.gram, chain.model, pool, 0, len(pool.scope.candidates))
    for attempt in range(_MOST_ROUNDS):
        most = cap if attempt else chain.space.max_size
        if not _forward(chain, pool, barred, 0 if attempt else patience, most) and attempt:
            return
        for spared in (True, False):
            while _backward(chain, pool, favoured, spared):
                pass
        while _size(chain) > cap and not chain.stop[0]:
            _drop_weakest(chain, pool)


@inner
def _forward(chain: Chain, pool: Panel, barred: Bools, patience: int, cap: int) -> bool:
    """Returns whether anything entered."""
    candidates, size = pool.scope.candidates, chain.model.counts[MEMBERS]
    behind, steps_behind = 0.0, 0
    while _size(chain) < cap and not chain.stop[0]:
        misfit, bar = standing(chain)
        best, most = -1, -math.inf
        for place in range(len(candidates)):
            if not (barred[candidates[place]] or chain.model.included[candidates[place]]):
                gain = judge(chain, pool, place, misfit, bar)
                if gain > most:
                    best, most = place, gain
        chain.model.counts[WORK] += 20 * len(candidates)
        behind = min(behind + most - _LEAST_GAIN, 0.0)
        steps_behind = steps_behind + 1 if behind else 0
        if best < 0 or steps_behind > patience:
            break
        add(chain, pool, best)
    return bool(chain.model.counts[MEMBERS] > size)


@inner
def _backward(chain: Chain, pool: Panel, favoured: Bools, spare_favoured: bool) -> bool:
    """Drop the members that the model is better without, worst first. Returns whether any left."""
    model, order, losses = chain.model, chain.scratch.order, chain.scratch.by_position[0]
    size = model.counts[MEMBERS]
    for at in range(size):
        order[at] = model.members[at]
    for at in range(size):
        spared = spare_favoured and favoured[order[at]]
        losses[at] = 0.0 if spared else _loss(chain, pool, order[at])
    for _ in range(size):
        worst = 0
        for at in range(size):
            worst = at if losses[at] < losses[worst] else worst
        if losses[worst] > -_LEAST_GAIN or chain.stop[0]:
            break
        losses[worst] = 0
        if _loss(chain, pool, order[worst]) < -_LEAST_GAIN:
            drop(chain, pool, int(np.int64(pool.scope.place_of_candidate[order[worst]])))
    return bool(model.counts[MEMBERS] < size and not chain.stop[0])


@inner
def _drop_weakest(chain: Chain, pool: Panel) -> None:
    order, size = chain.scratch.order, chain.model.counts[MEMBERS]
    for at in range(size):
        order[at] = chain.model.members[at]
    weakest, least = order[0], math.inf
    for member in order[:size]:
        loss = _loss(chain, pool, member)
        if loss < least:
            weakest, least = member, loss
    drop(chain, pool, int(np.int64(pool.scope.place_of_candidate[weakest])))


@inlined
def _size(chain: Chain) -> int:
    return int(chain.model.counts[COLUMNS] - chain.model.counts[EXTRA_COLUMNS])


@inner
def _loss(chain: Chain, pool: Panel, member: int) -> float:
    """The log posterior that the model would lose with this member."""
    place = int(np.int64(pool.scope.place_of_candidate[member]))
    if stands_alone(chain, pool, place):
        return log_odds_of_keeping(chain, pool, place, standing(chain)[0])
    drop(chain, pool, place)
    misfit, bar = standing(chain)
    loss = judge(chain, pool, place, misfit, bar)
    add(chain, pool, place)
    return loss
