"""The Gibbs pass, which leaves the posterior as it is."""

import math

import numpy as np

from onescan.core.arrays import Floats
from onescan.models.selection.kernels.bayes_factor import log_bayes_factor
from onescan.models.selection.kernels.jit import inlined, inner
from onescan.models.selection.kernels.members import (
    add,
    drop,
    judge,
    log_odds_of,
    log_odds_of_keeping,
    standing,
    stands_alone,
)
from onescan.models.selection.kernels.state import COLUMNS, WORK, Chain, Panel

# Nearly all candidates would gain too little to have a real chance. Such a one is looked at only
# one time in `_THINNING`, with its chance multiplied by as much, which leaves that chance exact.
_THINNING, _FEWEST_TO_THIN = 16, 100
_CLEARLY_OUT = 1e-3
_SMALL_GAIN, _LOG_SMALL_ODDS = 2.5, math.log(1 / (4 * _THINNING))


@inner
def gibbs_pass(chain: Chain, panel: Panel, first: int, last: int, sums: Floats) -> None:
    """Redraw each candidate given the rest, and add its chance of being in to `sums`."""
    model, scope, place = chain.model, panel.scope, first
    skips = _thinned_skips(chain)
    misfit, bar = standing(chain)
    hopeless_gain = _hopeless_gain(chain, panel, misfit, bar)
    while place < last and not chain.stop[0]:
        place, skips, hopeless = _next_to_judge(chain, panel, place, last, hopeless_gain, skips)
        if place == last:
            break
        if model.included[scope.candidates[place]]:
            changed = _redraw_member(chain, panel, place, misfit, sums)
        else:
            chance = _chance(log_odds_of(chain, panel, place, misfit, bar))
            if hopeless:
                chance, skips = chance * _THINNING, _thinned_skips(chain)
            sums[place] += 1.0 if _is_held(chain, panel, place) else chance
            changed = chain.rng.random() < chance
            if changed:
                add(chain, panel, place)
        if changed:
            misfit, bar = standing(chain)
            hopeless_gain = _hopeless_gain(chain, panel, misfit, bar)
        model.counts[WORK] += 40
        place += 1
    model.counts[WORK] += 100 + 2 * (last - first)


@inlined
def _next_to_judge(
    chain: Chain, panel: Panel, place: int, last: int, hopeless_gain: float, skips: int
) -> tuple[int, int, bool]:
    """Pass over up to `skips` hopeless candidates. A column in the model has nothing left of it."""
    scope = panel.scope
    lone_odds, products = scope.lone_odds[panel.span[0] :], panel.r[0]
    at = np.uint64(scope.starts[place] - panel.span[0])  # Unsigned, so indexing needs no test.
    for end in range(place, last):
        left = panel.s[at]
        if not (products[at] ** 2 < hopeless_gain * left and left > _CLEARLY_OUT and lone_odds[at]):
            return end, skips, False
        if not skips:
            return end, skips, True
        at, skips = at + np.uint64(1), skips - 1
    return last, skips, False


@inner
def _hopeless_gain(chain: Chain, panel: Panel, misfit: float, bar: float) -> float:
    """A gain below which the odds are small: no evidence rises faster than misfit^(−dof/2)."""
    if len(panel.scope.candidates) < _FEWEST_TO_THIN:
        return 0.0
    k = chain.model.counts[COLUMNS]
    no_gain = log_bayes_factor(chain.prior, k + 1, misfit) - bar + panel.scope.most_log_odds
    room = min(_SMALL_GAIN, _LOG_SMALL_ODDS - no_gain) * 2 / chain.prior.dof
    return misfit * room / (1 + room) if room > 0 else 0.0


@inlined
def _thinned_skips(chain: Chain) -> int:
    return int(chain.rng.standard_exponential() / -math.log(1 - 1 / _THINNING))


@inner
def _redraw_member(chain: Chain, panel: Panel, place: int, misfit: float, sums: Floats) -> bool:
    """Returns whether the model's columns changed or moved."""
    if stands_alone(chain, panel, place):
        chance = _chance(log_odds_of_keeping(chain, panel, place, misfit))
        sums[place] += chance
        if chain.rng.random() < chance:
            return False
        drop(chain, panel, place)
        return True
    drop(chain, panel, place)
    misfit, bar = standing(chain)
    chance = _chance(judge(chain, panel, place, misfit, bar))
    sums[place] += 1.0 if _is_held(chain, panel, place) else chance
    if chain.rng.random() < chance:
        add(chain, panel, place)
    return True


@inlined
def _is_held(chain: Chain, panel: Panel, place: int) -> bool:
    """Whether a product holds this parent of its in the model, whatever is drawn for it."""
    return bool(chain.model.uses[panel.scope.columns[panel.scope.starts[place + 1] - 1]])


@inlined
def _chance(log_odds: float) -> float:
    return 1 / (1 + math.exp(-log_odds))
