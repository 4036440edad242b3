"""Gibbs steps with an auxiliary spare variable, for the candidates beyond the working set.

Draw a spare a, or none, with fixed probabilities q, and let U = γ ∪ {a}. Redraw the model from U,
with weight π(U)·q(none), and from each U∖{i}, with weight π(U∖{i})·q(i). That is an exact Gibbs
step on (γ, a) which adds, drops and swaps at once, for k products of two columns.
"""

import math
from typing import NamedTuple

import numpy as np

from onescan.core.arrays import Floats, Ints
from onescan.models.cholesky import SINGULAR
from onescan.models.selection.kernels.bayes_factor import log_bayes_factor
from onescan.models.selection.kernels.factor import misfit_of
from onescan.models.selection.kernels.gram import prefetch_column
from onescan.models.selection.kernels.jit import inlined, inner
from onescan.models.selection.kernels.jumps import point_at
from onescan.models.selection.kernels.lanes import (
    LANES,
    load,
    minus_product,
    plus_product,
    prefetch,
    store,
    times,
    zeros,
)
from onescan.models.selection.kernels.latent import Latent
from onescan.models.selection.kernels.members import add, drop, judge
from onescan.models.selection.kernels.state import COLUMNS, MEMBERS, WORK, Chain, Panel

NONE, MOST_STEPS = -1, 256
# The rows of `Scratch.by_position`. Coefficients have a row for each target.
_WEIGHTS, _VARIANCES, _REGRESSION, _COEFFICIENTS = range(4)


class Spares(NamedTuple):
    """q is uniform over `table`, which has candidate c `counts[c]` times, and NONE `counts[-1]`."""

    table: Ints
    counts: Ints
    # By column, the candidate that has just this column and shares it with no other, or NONE.
    lone_candidate: Ints
    # After one pass in `interval`: steps of this kind, and Metropolis-Hastings ones for the others.
    interval: int
    steps: int
    other_steps: int


@inlined
def _draw_spare(chain: Chain, spares: Spares) -> int:
    return int(np.int64(spares.table[int(chain.rng.random() * len(spares.table))]))


@inner
def spare_steps(
    chain: Chain, latent: Latent | None, panel: Panel, spares: Spares, occupancy: Floats
) -> None:
    """`panel` is over all the candidates."""
    model, space, drawn, columns = (
        chain.model,
        chain.space,
        chain.scratch.spares[0],
        chain.scratch.spares[1],
    )
    # Spares do not depend on the model, so each can be on its way from memory before its turn.
    for step in range(spares.steps):
        drawn[step] = _draw_spare(chain, spares)
    for step in range(spares.steps):
        columns[step] = space.columns[space.starts[max(drawn[step], 0)]]
    _invert(chain, 0)
    for step in range(spares.steps):
        _prefetch(chain, panel, spares, occupancy, drawn[step + 1], columns[step + 1])
        spare = drawn[step]
        if spare == NONE or (
            spares.lone_candidate[columns[step]] == spare and not model.included[spare]
        ):
            if spare != NONE:
                point_at(chain, latent, panel, spare)
            _redraw(chain, panel, spares, spare)
        count_columns(chain, occupancy)


@inlined
def _prefetch(
    chain: Chain, panel: Panel, spares: Spares, occupancy: Floats, spare: int, column: int
) -> None:
    """A step reads one place of many long arrays, and would wait for each in turn."""
    prefetch_column(chain.gram, chain.model, column)
    for by_candidate in (panel.scope.starts, panel.scope.candidates, chain.space.extra_columns):
        prefetch(by_candidate, spare)
    prefetch(chain.space.log_odds, spare)
    prefetch(spares.counts, spare)
    for by_column in (spares.lone_candidate, panel.scope.row_of_column, chain.model.uses):
        prefetch(by_column, column)
    prefetch(panel.scope.columns, column)
    prefetch(occupancy, column)


@inner
def propose_birth_death_or_swap(chain: Chain, spares: Spares) -> tuple[int, int, float]:
    """A spare or none, in place of a member or none, as `propose_jump` gives it.

    Also returns the log ratio of the proposals back and forth.
    """
    model, move, size = chain.model, chain.scratch.move, chain.model.counts[MEMBERS]
    new, place = _draw_spare(chain, spares), int(chain.rng.random() * 2 * max(size, 1))
    if (new != NONE and model.included[new]) or place == size == 0:
        return 0, 0, 0.0
    old = model.members[place] if place < size else NONE
    leaves, enters = int(old != NONE), int(new != NONE)
    move[0], move[leaves] = old, new
    back = spares.counts[old] / (size - leaves + 1 if enters else 1)
    return leaves, enters, math.log(back / spares.counts[new] * (size if leaves else 1))


@inlined
def count_columns(chain: Chain, occupancy: Floats) -> None:
    for a in range(chain.model.counts[COLUMNS]):
        occupancy[chain.model.columns[a]] += 1


@inner
def _redraw(chain: Chain, panel: Panel, spares: Spares, spare: int) -> None:
    """Choice a < k drops the model's column a from U, k drops the spare, and k + 1 keeps U."""
    model, weights = chain.model, chain.scratch.by_position[_WEIGHTS]
    k = model.counts[COLUMNS]
    _log_posterior_ratios(chain, panel, spares, spare, weights)
    top, total = 0.0, 0.0
    for a in range(k + 2):
        top = max(top, weights[a])
    for a in range(k + 2):
        if weights[a] > top - 60:
            out = spares.lone_candidate[model.columns[a]] if a < k else spare if a == k else NONE
            total += math.exp(weights[a] - top) * spares.counts[out]
        weights[a] = total
    choice, mass = 0, chain.rng.random() * total
    while choice <= k and weights[choice] <= mass:
        choice += 1
    model.counts[WORK] += 100 + 30 * k
    if choice == k:
        return
    if choice < k:
        drop(chain, panel, int(np.int64(spares.lone_candidate[model.columns[choice]])))
    if spare != NONE:
        add(chain, panel, spare)
    _invert(chain, min(choice, k))


@inner
def _log_posterior_ratios(
    chain: Chain, panel: Panel, spares: Spares, spare: int, ratios: Floats
) -> None:
    """log π(choice)/π(γ). Without column a, what is left of the spare grows by u[a]²/variance[a],
    where u is its regression on the model.
    """
    model, space, rows = chain.model, chain.space, chain.scratch.by_position
    k, size, misfit = model.counts[COLUMNS], model.counts[MEMBERS], misfit_of(model)
    bar = log_bayes_factor(chain.prior, k, misfit) + space.size_prior[size]
    ratios[k], ratios[k + 1], columns = 0.0, -math.inf, k
    if spare == NONE:
        columns, bar = k - 1, bar - space.size_prior[max(size - 1, 0)]
    else:
        ratios[k + 1] = judge(chain, panel, spare, misfit, bar - space.size_prior[size + 1])
        bar -= space.size_prior[size] + space.log_odds[spare]
        _combine(chain, panel.w[:, 0], rows[_REGRESSION])
    for a in range(k):
        member = spares.lone_candidate[model.columns[a]]
        shift = 0.0 if spare == NONE else rows[_REGRESSION, a] / rows[_VARIANCES, a]
        left = 1.0 if spare == NONE else panel.s[0] + shift * rows[_REGRESSION, a]
        if member == NONE or left < SINGULAR:
            ratios[a] = -math.inf
            continue
        changed = misfit
        for target in range(len(model.z)):
            slope = rows[_COEFFICIENTS + target, a]
            product = 0.0 if spare == NONE else panel.r[target, 0] + slope * shift
            changed += (1 - 2 * target) * (slope**2 / rows[_VARIANCES, a] - product**2 / left)
        ratios[a] = log_bayes_factor(chain.prior, columns, changed) - bar - space.log_odds[member]


@inner
def _invert(chain: Chain, known: int) -> None:
    """The rows of upper⁻ᵀ past the first `known`; then diag (X_γᵀX_γ)⁻¹ and the coefficients."""
    model, inverse, rows = chain.model, chain.scratch.inverse, chain.scratch.by_position
    k = model.counts[COLUMNS]
    for b in range(known, k):
        pivot = 1 / model.upper[b, b]
        for at in range(0, b + 1, LANES):
            total = zeros()
            for a in range(at, b):
                total = minus_product(total, model.upper[a, b], load(inverse[a], at))
            store(inverse[b], at, times(pivot, total))
        inverse[b, b] = pivot
    for at in range(0, k, LANES):
        total = zeros()
        for b in range(at, k):
            total = plus_product(total, load(inverse[b], at), load(inverse[b], at))
        store(rows[_VARIANCES], at, total)
    for target in range(len(model.z)):
        _combine(chain, model.z[target], rows[_COEFFICIENTS + target])
    model.counts[WORK] += 30 + (k - known + 2) * k * (k + 32) // 32


@inlined
def _combine(chain: Chain, factors: Floats, solved: Floats) -> None:
    """solved = upper⁻¹ · factors."""
    k, inverse = chain.model.counts[COLUMNS], chain.scratch.inverse
    for at in range(0, k, LANES):
        total = zeros()
        for b in range(at, k):
            total = plus_product(total, factors[b], load(inverse[b], at))
        store(solved, at, total)
