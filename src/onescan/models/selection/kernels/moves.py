"""The two kinds of pass. Each leaves the posterior as it is."""

import math

from onescan.core.arrays import Floats
from onescan.models.selection.kernels.evidence import PERFECT_FIT, log_evidence
from onescan.models.selection.kernels.jit import inlined, inner
from onescan.models.selection.kernels.members import add, drop, log_odds_of, standing
from onescan.models.selection.kernels.state import COLUMNS, MEMBERS, SINGULAR, WORK, Chain, Panel


@inner
def gibbs_pass(chain: Chain, panel: Panel, first: int, last: int, sums: Floats) -> None:
    """Redraw each candidate given the rest, and add its chance of being in to `sums`."""
    model, scope = chain.model, panel.scope
    misfit, bar = standing(chain)
    for place in range(first, last):
        if model.included[scope.candidates[place]]:
            drop(chain, panel, place)
            misfit, bar = standing(chain)
        chance = 1 / (1 + math.exp(-log_odds_of(chain, panel, place, misfit, bar)))
        # A product holds its parents in, whatever is drawn for them.
        end = scope.starts[place + 1]
        held = end > scope.starts[place] and model.uses[scope.columns[end - 1]]
        sums[place] += 1.0 if held else chance
        if chain.rng.random() < chance:
            add(chain, panel, place)
            misfit, bar = standing(chain)
            if chain.stop[0]:
                return
    model.counts[WORK] += 35 * (last - first)


@inner
def swap_pass(chain: Chain, panel: Panel) -> None:
    """Take each member out in turn, and redraw its place from all the scope's candidates.

    The draw uses quick approximate weights, and a Metropolis-Hastings step corrects for them.
    """
    scope, order, weights = panel.scope, chain.scratch.order, chain.scratch.weights
    size = chain.model.counts[MEMBERS]
    for member in range(size):  # The members' own order depends on their past, so shuffle them.
        other = int(chain.rng.random() * (member + 1))
        order[member] = order[other]
        order[other] = chain.model.members[member]
    for member in range(size):
        old = scope.place_of_candidate[order[member]]
        if old < 0 or chain.stop[0]:
            continue
        drop(chain, panel, old)
        misfit, bar = standing(chain)
        total = _approximate_weights(chain, panel, misfit, bar)
        new = _place_at(panel, weights, chain.rng.random() * total)
        if new != old and not chain.model.included[scope.candidates[new]]:
            gain = _log_odds_of(chain, panel, new, misfit, bar)
            gain -= _log_odds_of(chain, panel, old, misfit, bar)
            back, forth = weights[scope.starts[old]], weights[scope.starts[new]]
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
    least = math.inf
    for at in range(len(values)):
        if values[at] < least:
            least = values[at]
    return least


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
