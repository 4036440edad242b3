"""The swap pass, which leaves the posterior as it is."""

import math

import numpy as np

from onescan.core.arrays import Floats
from onescan.models.cholesky import SINGULAR
from onescan.models.selection.kernels.bayes_factor import PERFECT_FIT, log_bayes_factor
from onescan.models.selection.kernels.factor import misfit_of, preview_drop
from onescan.models.selection.kernels.jit import inlined, inner
from onescan.models.selection.kernels.lanes import LANES
from onescan.models.selection.kernels.members import add, drop, judge, stands_alone
from onescan.models.selection.kernels.state import COLUMNS, MEMBERS, WORK, Chain, Panel

_UNUSABLE = 1e30


@inner
def swap_pass(chain: Chain, panel: Panel) -> None:
    """Offer each member's place in turn to all the scope's candidates."""
    scope, order = panel.scope, chain.scratch.order
    size = chain.model.counts[MEMBERS]
    for member in range(size):  # The members' own order depends on their past, so shuffle them.
        other = int(chain.rng.random() * (member + 1))
        order[member] = order[other]
        order[other] = chain.model.members[member]
    for member in range(size):
        old = scope.place_of_candidate[order[member]]
        if old >= 0 and not chain.stop[0] and chain.rng.random() < scope.effort[old]:
            _swap(chain, panel, int(np.int64(old)))  # An int32 would compile it all again.


@inner
def _swap(chain: Chain, panel: Panel, old: int) -> None:
    """Redraw a member's place. The draw uses quick approximate weights, and a Metropolis-Hastings
    step corrects for them, and for members being tried only as often as their `effort` says.
    """
    model, scope, weights = chain.model, panel.scope, chain.scratch.weights
    # Most members keep their place, so one leaves only once another is drawn, where that can be.
    stays_in = stands_alone(chain, panel, old) and not len(scope.wide_places)
    if stays_in:
        column = scope.columns[scope.starts[old]]
        loss, z = preview_drop(model, panel, column, chain.scratch.direction, weights)
    else:
        drop(chain, panel, old)
        loss = z = 0.0
        for at in range(len(scope.columns)):
            weights[at] = 0
    k, misfit = model.counts[COLUMNS] - stays_in, misfit_of(model) + loss
    total = _approximate_weights(chain, panel, k, misfit, z)
    new = _place_at(panel, weights, chain.rng.random() * total)
    if stays_in:
        if new == old:
            return
        drop(chain, panel, old)
    if new != old and not model.included[scope.candidates[new]]:
        gain = judge(chain, panel, new, misfit, 0.0) - judge(chain, panel, old, misfit, 0.0)
        back = weights[scope.starts[old]] * scope.effort[new]
        forth = weights[scope.starts[new]] * scope.effort[old]
        if forth > 0 and math.log(chain.rng.random() * forth / back) < gain:
            old = new
    add(chain, panel, old)


@inner
def _approximate_weights(chain: Chain, panel: Panel, k: int, misfit: float, z: float) -> float:
    """About each candidate's odds relative to the best, at its first column. Returns their sum.

    `k`, `misfit`, `z` and the row that the weights overwrite are as `preview_drop` has them.
    """
    scope = panel.scope
    weights, products = chain.scratch.weights[: len(scope.columns)], panel.r[0]
    bounded = max(misfit, 2 * PERFECT_FIT)
    for at in range(len(weights)):
        left, product = panel.s[at] + weights[at] ** 2, products[at] + z * weights[at]
        usable = (left >= SINGULAR) & (scope.lone_odds[at] > 0)
        weights[at] = max(bounded - product**2 / left, PERFECT_FIT) if usable else _UNUSABLE
    best = min(_least(weights), 0.999 * bounded)
    top = log_bayes_factor(chain.prior, k + 1, best)
    # Evidence is nearly a power of the misfit.
    power = (top - log_bayes_factor(chain.prior, k + 1, bounded)) / math.log(bounded / best)
    power, total = max(power, 0.0), 0.0
    for at in range(len(weights)):
        weight = _falling_exp(power * _log_ratio(weights[at], best)) * scope.lone_odds[at]
        weights[at] = weight if weights[at] < _UNUSABLE else 0.0
        total += weights[at]
    for place in scope.wide_places:
        if not chain.model.included[scope.candidates[place]]:
            log_weight = judge(chain, panel, place, misfit, top)
            if log_weight > -math.inf:
                weights[scope.starts[place]] = math.exp(min(max(log_weight, -300), 300))
                total += weights[scope.starts[place]]
    chain.model.counts[WORK] += 200 + 2 * len(weights)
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
    starts, at, last = panel.scope.starts, 0, len(panel.scope.columns) - 1
    while at + LANES <= last:
        stretch, passed = weights[at:], 0.0
        for step in range(LANES):
            passed += stretch[step]
        if passed > mass:
            break
        at, mass = at + LANES, mass - passed
    while at < last and weights[at] <= mass:
        at, mass = at + 1, mass - weights[at]
    if not len(panel.scope.wide_places):
        return at
    low, high = 0, len(starts) - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if starts[middle] <= at else (low, middle)
    return low
