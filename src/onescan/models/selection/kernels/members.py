"""Scoring, adding and dropping a candidate. `place` is its place in the panel's scope."""

import math

from onescan.models.cholesky import SINGULAR
from onescan.models.selection.kernels.bayes_factor import log_bayes_factor
from onescan.models.selection.kernels.factor import add_column, drop_column, loss_without, misfit_of
from onescan.models.selection.kernels.jit import inlined, inner
from onescan.models.selection.kernels.state import (
    COLUMNS,
    EXTRA_COLUMNS,
    MEMBERS,
    WORK,
    Chain,
    Panel,
)


@inner
def standing(chain: Chain) -> tuple[float, float]:
    """The model's misfit, and the bar that a model with one more member is measured against."""
    model, size_prior = chain.model, chain.space.size_prior
    misfit, size = misfit_of(model), model.counts[MEMBERS]
    evidence = log_bayes_factor(chain.prior, model.counts[COLUMNS], misfit)
    return misfit, evidence + size_prior[size] - size_prior[size + 1]


@inlined
def log_odds_of(chain: Chain, panel: Panel, place: int, misfit: float, bar: float) -> float:
    """The log posterior odds of adding a candidate that is out, given the model's `standing`."""
    space, model, scope = chain.space, chain.model, panel.scope
    start, candidate = scope.starts[place], scope.candidates[place]
    if scope.starts[place + 1] == start + 1 and not model.uses[scope.columns[start]]:
        at = start - panel.span[0]
        if panel.s[at] < SINGULAR:
            return -math.inf
        added, gain = 1, panel.r[0, at] ** 2
        if len(panel.r) > 1:
            gain -= panel.r[1, at] ** 2
        gain /= panel.s[at]
    else:
        added, gain = _joint_gain(chain, panel, place)
    k = model.counts[COLUMNS] + added
    size = k - model.counts[EXTRA_COLUMNS] - (added - 1 if space.extra_columns[candidate] else 0)
    if added < 0 or k > space.max_columns or size > space.max_size:
        return -math.inf
    return float(log_bayes_factor(chain.prior, k, misfit - gain) - bar + space.log_odds[candidate])


@inner
def judge(chain: Chain, panel: Panel, place: int, misfit: float, bar: float) -> float:
    """`log_odds_of` outside the hot loop, where one copy of its code serves every call."""
    return log_odds_of(chain, panel, place, misfit, bar)


@inlined
def stands_alone(chain: Chain, panel: Panel, place: int) -> bool:
    """Whether a member has one column, which no other member holds."""
    start = panel.scope.starts[place]
    is_one = panel.scope.starts[place + 1] == start + 1
    return bool(is_one and chain.model.uses[panel.scope.columns[start]] == 1)


@inner
def log_odds_of_keeping(chain: Chain, panel: Panel, place: int, misfit: float) -> float:
    """The same for a member that stands alone, without taking it out."""
    space, model, scope = chain.space, chain.model, panel.scope
    k, size = model.counts[COLUMNS], model.counts[MEMBERS]
    loss, _, _ = loss_without(model, scope.columns[scope.starts[place]], chain.scratch.direction)
    evidence = log_bayes_factor(chain.prior, k, misfit) - log_bayes_factor(
        chain.prior, k - 1, misfit + loss
    )
    prior = space.size_prior[size] - space.size_prior[size - 1]
    return float(evidence + prior + space.log_odds[scope.candidates[place]])


@inner
def _joint_gain(chain: Chain, panel: Panel, place: int) -> tuple[int, float]:
    """How many columns a candidate would add, or −1 if singular, and the misfit they remove."""
    model, scope, square, new = (
        chain.model,
        panel.scope,
        chain.scratch.square,
        chain.scratch.positions,
    )
    start, width = scope.starts[place], scope.starts[place + 1] - scope.starts[place]
    block = chain.space.blocks[chain.space.block_starts[scope.candidates[place]] :]
    offset, targets, k = start - panel.span[0], len(panel.r), model.counts[COLUMNS]
    added, gain = 0, 0.0
    for own in range(width):
        if chain.stop[0]:
            return -1, 0.0
        if model.uses[scope.columns[start + own]]:
            continue
        # One more row of the Cholesky factor of what is left of the candidate's columns.
        row, left = square[added], panel.s[offset + own]
        for target in range(targets):
            row[target] = panel.r[target, offset + own]
        for earlier in range(added):
            above, product = square[earlier], block[own * width + new[earlier]]
            for a in range(k):
                product -= panel.w[a, offset + own] * panel.w[a, offset + new[earlier]]
            for b in range(targets, targets + earlier):
                product -= row[b] * above[b]
            row[targets + earlier] = product = product / above[targets + earlier]
            left -= product * product
            for target in range(targets):
                row[target] -= product * above[target]
        if left < SINGULAR:
            return -1, 0.0
        row[targets + added] = math.sqrt(left)
        for target in range(targets):
            row[target] /= row[targets + added]
            gain += (1 - 2 * target) * row[target] ** 2
        new[added] = own
        added += 1
    model.counts[WORK] += 60 + added * added * (k + added) // 2
    return added, gain


@inner
def add(chain: Chain, panel: Panel, place: int) -> None:
    model, scope, before = chain.model, panel.scope, chain.model.counts[COLUMNS]
    for position in range(scope.starts[place], scope.starts[place + 1]):
        if chain.stop[0]:  # A factor of many levels takes long, and a stopped chain is abandoned.
            return
        if not model.uses[scope.columns[position]]:
            add_column(chain.gram, model, panel, position - panel.span[0])
        model.uses[scope.columns[position]] += 1
    candidate = scope.candidates[place]
    model.included[candidate] = True
    model.members[model.counts[MEMBERS]] = candidate
    model.counts[MEMBERS] += 1
    if chain.space.extra_columns[candidate]:  # Another factor may hold some of them already.
        model.counts[EXTRA_COLUMNS] += model.counts[COLUMNS] - before - 1


@inner
def drop(chain: Chain, panel: Panel, place: int) -> None:
    model, scope, before = chain.model, panel.scope, chain.model.counts[COLUMNS]
    for position in range(scope.starts[place + 1] - 1, scope.starts[place] - 1, -1):
        if chain.stop[0]:
            return
        model.uses[scope.columns[position]] -= 1
        if not model.uses[scope.columns[position]]:
            drop_column(model, panel, scope.columns[position])
    candidate = scope.candidates[place]
    model.included[candidate] = False
    model.counts[MEMBERS] -= 1
    if chain.space.extra_columns[candidate]:
        model.counts[EXTRA_COLUMNS] -= before - model.counts[COLUMNS] - 1
    for member in range(model.counts[MEMBERS]):
        if model.members[member] == candidate:
            model.members[member] = model.members[model.counts[MEMBERS]]
