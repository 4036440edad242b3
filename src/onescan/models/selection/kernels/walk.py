"""Enumeration: a depth-first walk that eliminates one column at each level.

Going down, `grams[level]` is what is left of [X, y]ᵀ[X, y] after the model's first `level` columns,
kept only for later columns. Coming back, `moments[level]` sums weight · E[b·bᵀ] over the models
below, where b = (later coefficients, −shrinkage of each target, 1). A column's own coefficient is
linear in b plus independent noise, so its moments follow from those by one more row. Both steps
cost (later columns)², which averages to a constant for each model.
"""

import math
from typing import NamedTuple

from onescan.core.arrays import Floats, Ints
from onescan.models.selection.kernels.evidence import Evidence, log_evidence, shrinkage
from onescan.models.selection.kernels.jit import inlined, inner, kernel
from onescan.models.selection.kernels.pointers import by_address
from onescan.models.selection.kernels.state import SINGULAR, Space

# Models this far below the best so far, on the log scale, change no sum.
_NEGLIGIBLE = 50.0
_RESCALE_ABOVE = 20.0


class Walk(NamedTuple):
    """Working arrays and results. Weights are relative to exp(reference[0])."""

    grams: Floats
    moments: Floats
    # By level, the sum of weight · E[s·σ²]: the scale of the coefficients' noise.
    noise: Floats
    # By depth: the candidate to try next, and the model's own log prior odds.
    next_candidate: Ints
    log_odds: Floats
    # The multiple of the second target's fit, if there is one, that the coefficients lose.
    second_share: float
    reference: Floats
    variance: Floats
    inclusion: Floats
    sizes: Floats
    least_unexplained: Floats
    masks: Ints
    scores: Floats
    unexplained: Floats


@kernel
def walk(space: Space, prior: Evidence, prefix: Ints, first_free: int, out: Walk) -> int:
    """Visit the models that have `prefix` of the candidates before `first_free`, and count them."""
    return _walk(by_address(space), by_address(prior), prefix, first_free, by_address(out))


@inlined
def _walk(space: Space, prior: Evidence, prefix: Ints, first_free: int, out: Walk) -> int:
    starts, count = space.starts, len(space.starts) - 1
    depth = level = mask = visited = 0
    entered = True
    while True:
        if entered:
            if depth >= len(prefix):
                score = _visit(space, prior, out, depth, level, mask, visited)
                visited += 1
                if score > out.reference[0] - _NEGLIGIBLE:
                    _weigh(prior, out, depth, level, starts[count], score)
            out.next_candidate[depth] = (
                prefix[depth]
                if depth < len(prefix)
                else max(first_free, out.next_candidate[depth - 1] if depth else 0)
            )
        candidate = out.next_candidate[depth]
        end = prefix[depth] + 1 if depth < len(prefix) else count
        if candidate < end and depth < space.max_size:
            out.next_candidate[depth] += 1
            first, last = starts[candidate], starts[candidate + 1]
            entered = level + last - first <= space.max_columns and _descend(
                out, level, first, last
            )
            if entered:
                out.log_odds[depth + 1] = out.log_odds[depth] + space.log_odds[candidate]
                depth, level, mask = depth + 1, level + last - first, mask | 1 << candidate
        elif depth:
            entered, depth = False, depth - 1
            candidate = out.next_candidate[depth] - 1
            mask ^= 1 << candidate
            out.inclusion[candidate] += out.moments[level, -1, -1]
            for column in range(starts[candidate + 1] - 1, starts[candidate] - 1, -1):
                if out.moments[level, -1, -1] > 0:
                    _ascend(out, level, column)
                level -= 1
        else:
            return visited


@inlined
def _descend(out: Walk, level: int, first: int, last: int) -> bool:
    """Eliminate a candidate's columns, unless that makes the model singular."""
    size = out.grams.shape[1]
    for column in range(first, last):
        before, after = out.grams[level], out.grams[level + 1]
        if before[column, column] < SINGULAR:
            return False
        inverse = 1 / before[column, column]
        for i in range(column + 1, size):
            factor = before[column, i] * inverse
            for j in range(i, size):
                after[i, j] = before[i, j] - factor * before[column, j]
        level += 1
    return last > first


@inlined
def _misfit(out: Walk, level: int, response: int) -> float:
    misfit = out.grams[level, response, response]
    if response + 1 < out.grams.shape[1]:
        misfit += out.grams[0, -1, -1] - out.grams[level, -1, -1]
    return float(misfit)


@inlined
def _visit(
    space: Space, prior: Evidence, out: Walk, depth: int, level: int, mask: int, place: int
) -> float:
    response = space.starts[-1]
    score = log_evidence(prior, level, _misfit(out, level, response))
    score += space.size_prior[depth] + out.log_odds[depth]
    unexplained = out.grams[level, response, response]
    out.masks[place], out.scores[place], out.unexplained[place] = mask, score, unexplained
    out.least_unexplained[depth] = min(out.least_unexplained[depth], unexplained)
    return score


@inlined
def _weigh(prior: Evidence, out: Walk, depth: int, level: int, response: int, score: float) -> None:
    """Start a level's moments with the model that has no later column."""
    if score > out.reference[0] + _RESCALE_ABOVE:
        _rescale(out, score)
    weight = math.exp(score - out.reference[0])
    share, squared, noise, variance = shrinkage(prior, level, _misfit(out, level, response))
    moments, one = out.moments[level], out.moments.shape[1] - 1
    if response + 1 < one:
        moments[response, response] = moments[one, one] = weight
        moments[response, one] = -weight
        moments[response, one - 1] = -weight * out.second_share
        moments[one - 1, one - 1] = weight * out.second_share**2
        moments[one - 1, one] = weight * out.second_share
    else:
        moments[response, response] = weight * squared
        moments[response, one] = -weight * share
        moments[one, one] = weight
    out.noise[level] = weight * noise
    out.variance[0] += weight * variance
    out.sizes[depth] += weight


@inlined
def _ascend(out: Walk, level: int, column: int) -> None:
    """Move a level's moments, upper triangle only, to the level above, and add the column's row."""
    below, above, gram = out.moments[level], out.moments[level - 1], out.grams[level - 1]
    one, inverse = len(below) - 1, 1 / gram[column, column]
    square = 0.0
    for i in range(column + 1, one):
        slope, product = gram[column, i] * inverse, 0.0
        for j in range(i + 1, one):
            moment, below[i, j] = below[i, j], 0
            above[i, j] += moment
            above[column, j] -= slope * moment
            product += gram[column, j] * moment
        product *= inverse
        square += slope * (2 * product + slope * below[i, i])
        above[column, i] -= product + slope * below[i, i]
        above[column, one] -= slope * below[i, one]
        above[i, i] += below[i, i]
        above[i, one] += below[i, one]
        below[i, i] = below[i, one] = 0
    above[column, column] += square + out.noise[level] * inverse
    above[one, one] += below[one, one]
    out.noise[level - 1] += out.noise[level]
    below[one, one] = out.noise[level] = 0


@inner
def _rescale(out: Walk, score: float) -> None:
    factor = math.exp(out.reference[0] - score)
    out.reference[0] = score
    for sums in (out.noise, out.variance, out.inclusion, out.sizes):
        for at in range(len(sums)):
            sums[at] *= factor
    for level in range(len(out.moments)):
        for i in range(out.moments.shape[1]):
            for j in range(i, out.moments.shape[1]):
                out.moments[level, i, j] *= factor
