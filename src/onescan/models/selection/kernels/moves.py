"""The two kinds of pass. Each leaves the posterior as it is."""

import math

import numpy as np

from onescan.core.arrays import Floats
from onescan.models.selection.kernels.evidence import PERFECT_FIT, log_evidence
from onescan.models.selection.kernels.jit import inlined, inner
from onescan.models.selection.kernels.members import (
    add,
    drop,
    log_odds_of,
    log_odds_of_keeping,
    standing,
)
from onescan.models.selection.kernels.state import COLUMNS, MEMBERS, SINGULAR, WORK, Chain, Panel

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
    no_gain = log_evidence(chain.prior, k + 1, misfit) - bar + panel.scope.most_log_odds
    room = min(_SMALL_GAIN, _LOG_SMALL_ODDS - no_gain) * 2 / chain.prior.dof
    return misfit * room / (1 + room) if room > 0 else 0.0


@inlined
def _thinned_skips(chain: Chain) -> int:
    return int(chain.rng.standard_exponential() / -math.log(1 - 1 / _THINNING))


@inner
def _redraw_member(chain: Chain, panel: Panel, place: int, misfit: float, sums: Floats) -> bool:
    """Returns whether the model's columns changed or moved."""
    scope = panel.scope
    start = scope.starts[place]
    if scope.starts[place + 1] == start + 1 and chain.model.uses[scope.columns[start]] == 1:
        chance = _chance(log_odds_of_keeping(chain, panel, place, misfit))
        sums[place] += chance
        if chain.rng.random() < chance:
            return False
        drop(chain, panel, place)
        return True
    drop(chain, panel, place)
    misfit, bar = standing(chain)
    chance = _chance(_log_odds_of(chain, panel, place, misfit, bar))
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


@inner
def swap_pass(chain: Chain, panel: Panel) -> None:
    """Take each member out in turn, and redraw its place from all the scope's candidates.

    The draw uses quick approximate weights, and a Metropolis-Hastings step corrects for them, and
    for members being taken out only as often as their `effort` says.
    """
    scope, order, weights = panel.scope, chain.scratch.order, chain.scratch.weights
    size = chain.model.counts[MEMBERS]
    for member in range(size):  # The members' own order depends on their past, so shuffle them.
        other = int(chain.rng.random() * (member + 1))
        order[member] = order[other]
        order[other] = chain.model.members[member]
    for member in range(size):
        old = scope.place_of_candidate[order[member]]
        if old < 0 or chain.stop[0] or chain.rng.random() >= scope.effort[old]:
            continue
        drop(chain, panel, old)
        misfit, bar = standing(chain)
        total = _approximate_weights(chain, panel, misfit, bar)
        new = _place_at(panel, weights, chain.rng.random() * total)
        if new != old and not chain.model.included[scope.candidates[new]]:
            gain = _log_odds_of(chain, panel, new, misfit, bar)
            gain -= _log_odds_of(chain, panel, old, misfit, bar)
            back = weights[scope.starts[old]] * scope.effort[new]
            forth = weights[scope.starts[new]] * scope.effort[old]
            if forth > 0 and math.log(chain.rng.random() * forth / back) < gain:
                old = new
        add(chain, panel, old)


@inner
def _log_odds_of(chain: Chain, panel: Panel, place: int, misfit: float, bar: float) -> float:
    """One copy of the inlined code serves every call outside the hot loop."""
    return log_odds_of(chain, panel, place, misfit, bar)


@inner
def _approximate_weights(chain: Chain, panel: Panel, misfit: float, bar: float) -> float:
    """About each candidate's odds relative to the best, at its first column. Returns their sum."""
    scope, k = panel.scope, chain.model.counts[COLUMNS]
    weights, products = chain.scratch.weights[: len(scope.columns)], panel.r[0]
    misfit = max(misfit, 2 * PERFECT_FIT)
    for at in range(len(weights)):
        usable = (panel.s[at] >= SINGULAR) & (scope.lone_odds[at] > 0)
        after = max(misfit - products[at] ** 2 / panel.s[at], PERFECT_FIT)
        weights[at] = after if usable else 1e30
    best = min(_least(weights), 0.999 * misfit)
    top = log_evidence(chain.prior, k + 1, best)
    # Evidence is nearly a power of the misfit.
    power = (top - log_evidence(chain.prior, k + 1, misfit)) / math.log(misfit / best)
    power, total = max(power, 0.0), 0.0
    for at in range(len(weights)):
        weight = _falling_exp(power * _log_ratio(weights[at], best)) * scope.lone_odds[at]
        weights[at] = weight if weights[at] < 1e30 else 0.0
        total += weights[at]
    for place in scope.wide_places:
        if not chain.model.included[scope.candidates[place]]:
            log_weight = _log_odds_of(chain, panel, place, misfit, bar) + bar - top
            if log_weight > -math.inf:
                weights[scope.starts[place]] = math.exp(min(max(log_weight, -300), 300))
                total += weights[scope.starts[place]]
    chain.model.counts[WORK] += 200 + 3 * len(weights)
    return total


@inlined
def _log_ratio(larger: float, smaller: float) -> float:
    """A little under log(larger / smaller), in arithmetic that vectorises."""
    return 2 * (larger - smaller) / (larger + smaller)


@inlined
def _falling_exp(x: float) -> float:
    """A little over exp(−x), likewise."""
    x = min(x / 16, 1e5)
    root = 1 / (1 + x * (1 + x * (1 / 2 + x / 6)))
    return (((root**2) ** 2) ** 2) ** 2


@inlined
def _least(values: Floats) -> float:
    """Positive floats order as their bits do, and a minimum of integers vectorises."""
    least = np.float64(math.inf).view(np.int64)
    for at in range(len(values)):
        least = min(least, np.float64(values[at]).view(np.int64))
    return float(np.int64(least).view(np.float64))


@inlined
def _place_at(panel: Panel, weights: Floats, mass: float) -> int:
    """The candidate at whose column the running sum of the weights passes `mass`."""
    starts, at = panel.scope.starts, 0
    while at < len(panel.scope.columns) - 1 and (mass := mass - weights[at]) >= 0:
        at += 1
    low, high = 0, len(starts) - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if starts[middle] <= at else (low, middle)
    return low
