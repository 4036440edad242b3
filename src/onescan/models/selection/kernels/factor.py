"""Keeping the Cholesky factor and its look-ahead true as columns come and go."""

import math

import numpy as np

from onescan.core.arrays import Floats, Ints
from onescan.models.cholesky import SINGULAR
from onescan.models.selection.kernels.gram import add_rows, product, read_column, slot_of
from onescan.models.selection.kernels.jit import inlined, inner
from onescan.models.selection.kernels.lanes import (
    LANES,
    load,
    minus_product,
    plus_product,
    store,
    times,
    zeros,
)
from onescan.models.selection.kernels.state import COLUMNS, WORK, GramRows, Kept, Model, Panel

_TILE = 256


@inlined
def misfit_of(model: Model) -> float:
    misfit = 1.0
    for target in range(len(model.z)):
        for a in range(model.counts[COLUMNS]):
            misfit += (2 * target - 1) * model.z[target, a] ** 2
    return misfit


@inner
def loss_without(model: Model, column: int, direction: Floats) -> tuple[float, float, float]:
    """The misfit that dropping a column would add: (v·z)²/‖v‖², where upperᵀ·v picks it out.

    Also returns v·z and ‖v‖², and leaves v in the first row of `direction`.
    """
    k, first = model.counts[COLUMNS], _position(model, column)
    left, length = direction[1], 0.0
    fit = second_fit = 0.0
    for at in range(first // LANES * LANES, k, LANES):
        store(left, at, zeros())
    left[first] = 1
    for a in range(first, k):
        v = direction[0, a] = left[a] * (1 / model.upper[a, a])  # So as not to wait to divide.
        for at in range(a // LANES * LANES, k, LANES):
            store(left, at, minus_product(load(left, at), v, load(model.upper[a], at)))
        length += v * v
        fit += v * model.z[0, a]
        second_fit += v * model.z[1, a] if len(model.z) > 1 else 0.0
    model.counts[WORK] += (k - first) * (k - first + 50) // 8
    return (fit**2 - second_fit**2) / length, fit, length


@inner
def preview_drop(
    model: Model, panel: Panel, column: int, direction: Floats, row: Floats
) -> tuple[float, float]:
    """What dropping a column would do, with no change made: s + row², and r + z·row.

    Returns the misfit that it would add, and that z.
    """
    loss, fit, length = loss_without(model, column, direction)
    k, first, width = model.counts[COLUMNS], _position(model, column), panel.span[1] - panel.span[0]
    scale = 1 / math.sqrt(length)
    for at in range(0, width, LANES):
        total = zeros()
        for a in range(first, k):
            total = plus_product(total, direction[0, a], load(panel.w[a], at))
        store(row, at, times(scale, total))
    model.counts[WORK] += 30 + (k - first + 2) * width // 16
    return loss, fit * scale


@inlined
def _position(model: Model, column: int) -> int:
    position = 0
    while model.columns[position] != column:
        position += 1
    return position


@inner
def refactor(gram: GramRows, model: Model) -> None:
    """Factorise afresh, so that rounding errors never build up."""
    k, upper = model.counts[COLUMNS], model.upper
    for a in range(k):
        row = upper[a, a:k]
        for at in range(len(row)):
            if len(gram.stored):
                row[at] = gram.stored[model.columns[a], model.columns[a + at]]
            else:
                own, other = slot_of(gram, model, a), slot_of(gram, model, a + at)
                row[at] = product(gram, model.vectors[own], model.vectors[other])
        add_rows(row, upper, a, upper[:, a], a, -1.0)
        pivot = math.sqrt(max(row[0], SINGULAR / 100))
        for at in range(len(row)):
            row[at] /= pivot
        row[0] = pivot
    solve_targets(model)
    model.counts[WORK] += k * k * (k + 40 + len(gram.root_weights)) // 30


@inner
def solve_targets(model: Model) -> None:
    for target in range(len(model.z)):
        for a in range(model.counts[COLUMNS]):
            left = model.targets[target, model.columns[a]]
            for b in range(a):
                left -= model.upper[b, a] * model.z[target, b]
            model.z[target, a] = left / model.upper[a, a]


@inner
def look_ahead(gram: GramRows, model: Model, panel: Panel, first: int, last: int) -> None:
    """Point the panel at the scope's candidates from `first` up to `last`."""
    _point(gram, model, panel, first, last)
    if panel.span[1] - panel.span[0] == 1:
        _solve_column(gram, model, panel)
    else:
        _solve_rows(gram, model, panel, 0, 0)


@inner
def _solve_column(gram: GramRows, model: Model, panel: Panel) -> None:
    """`_solve_rows` for one column, with the lanes along the model and not across the panel."""
    k, left, column = model.counts[COLUMNS], panel.column, panel.scope.columns[panel.span[0]]
    for a in range(k):
        if len(gram.stored):
            left[a] = gram.stored[model.columns[a], column]
        else:
            left[a] = product(gram, model.vectors[slot_of(gram, model, a)], panel.vectors[0])
    for a in range(k):
        w = panel.w[a, 0] = left[a] * (1 / model.upper[a, a])
        for at in range(a // LANES * LANES, k, LANES):
            store(left, at, minus_product(load(left, at), w, load(model.upper[a], at)))
        panel.s[0] -= w * w
        for target in range(len(panel.r)):
            panel.r[target, 0] -= w * model.z[target, a]
    for at in range(0, k, LANES):  # What is left is meaningless, and would grow from call to call.
        store(left, at, zeros())
    model.counts[WORK] += 50 + k * (k + 2 * len(gram.root_weights) + 200) // 16


@inner
def catch_up(gram: GramRows, model: Model, panel: Panel, columns: Ints) -> None:
    """Bring a panel over its whole scope up to date from the model that had these `columns`."""
    _point(gram, model, panel, 0, len(panel.scope.candidates))
    _solve_rows(gram, model, panel, _common_prefix(model, columns), 0)


@inner
def look_ahead_again(
    gram: GramRows, model: Model, panel: Panel, first: int, last: int, kept: Kept, block: int
) -> None:
    """The same for a block, solving only the rows that differ from its last visit's."""
    _point(gram, model, panel, first, last)
    rows, columns, width = kept.rows[block], kept.columns[block], panel.span[1] - panel.span[0]
    same = _common_prefix(model, columns)
    known = min(same, kept.counts[block])
    _copy_rows(rows, panel.w, 0, known, width)
    _solve_rows(gram, model, panel, known, 0)
    _copy_rows(panel.w, rows, known, same, width)
    kept.counts[block] = same
    for a in range(same, min(model.counts[COLUMNS], len(columns))):
        columns[a] = model.columns[a]


@inlined
def _common_prefix(model: Model, columns: Ints) -> int:
    same, most = 0, min(model.counts[COLUMNS], len(columns))
    while same < most and columns[same] == model.columns[same]:
        same += 1
    return same


@inner
def _point(gram: GramRows, model: Model, panel: Panel, first: int, last: int) -> None:
    start, end = panel.scope.starts[first], panel.scope.starts[last]
    if not len(gram.stored) and (start != panel.span[0] or end != panel.span[1]):
        for at in range(start, end):
            column = int(np.int64(panel.scope.columns[at]))
            read_column(gram, model, column, panel.vectors[at - start])
    panel.span[0], panel.span[1] = start, end
    _pick(gram.diagonal, panel, 0, panel.span[1] - panel.span[0], panel.s)
    for target in range(len(panel.r)):
        _pick(model.targets[target], panel, 0, panel.span[1] - panel.span[0], panel.r[target])


@inner
def add_column(gram: GramRows, model: Model, panel: Panel, at: int) -> None:
    """Append the panel's column `at` to the model."""
    k = model.counts[COLUMNS]
    model.columns[k] = panel.scope.columns[panel.span[0] + at]
    for a in range(k):
        model.upper[a, k] = panel.w[a, at]
    model.upper[k, k] = math.sqrt(max(panel.s[at], SINGULAR / 100))
    for target in range(len(model.z)):
        model.z[target, k] = panel.r[target, at] / model.upper[k, k]
    model.counts[COLUMNS] = k + 1
    _solve_rows(gram, model, panel, k, k)


@inner
def drop_column(model: Model, panel: Panel, column: int) -> None:
    """Close the gap in `upper`, and make it triangular again with Givens rotations."""
    upper, last, width = model.upper, model.counts[COLUMNS] - 1, panel.span[1] - panel.span[0]
    gap = _position(model, column)
    for a in range(last + 1):
        for b in range(max(gap, a - 1), last):
            upper[a, b] = upper[a, b + 1]
    for a in range(gap, last):
        model.columns[a] = model.columns[a + 1]
        length = math.sqrt(upper[a, a] ** 2 + upper[a + 1, a] ** 2)
        cos, sin = upper[a, a] / length, upper[a + 1, a] / length
        _rotate(upper[a, a:], upper[a + 1, a:], last - a, cos, sin)
        _rotate(panel.w[a], panel.w[a + 1], width, cos, sin)
        for target in range(len(model.z)):
            z = model.z[target]
            z[a], z[a + 1] = cos * z[a] + sin * z[a + 1], cos * z[a + 1] - sin * z[a]
    model.counts[COLUMNS] = last
    for at in range(0, width, LANES):
        _account_for(model, panel, last, last + 1, at, 1.0)
    model.counts[WORK] += 50 + (last - gap + 2) * (width + last + 100) // 6


@inner
def _solve_rows(gram: GramRows, model: Model, panel: Panel, solved: int, counted: int) -> None:
    """The rows of w past the first `solved`, and s and r for those past the first `counted`.

    It goes a tile at a time, so that the earlier rows stay in cache.
    """
    k, width, upper = model.counts[COLUMNS], panel.span[1] - panel.span[0], model.upper
    for start in range(0, width, _TILE):
        end = min(start + _TILE, width)
        for a in range(solved, k):
            _copy_products(gram, model, panel, a, start, end)
        for at in range(start, end, LANES):
            for a in range(solved, k):
                row, factors = load(panel.w[a], at), upper[:, a]
                for b in range(a):
                    row = minus_product(row, factors[b], load(panel.w[b], at))
                store(panel.w[a], at, times(1 / factors[a], row))
            _account_for(model, panel, counted, k, at, -1.0)
    rows = (k - solved) * (k + solved + 16) + 8 * (k - counted)
    model.counts[WORK] += 50 + rows * (width + 20) // 40


@inner
def _copy_products(
    gram: GramRows, model: Model, panel: Panel, a: int, start: int, end: int
) -> None:
    """Start part of w's row `a` as its column's products with the scope's."""
    row, own = panel.w[a, start:], panel.scope.row_of_column[model.columns[a]]
    if own >= 0:
        _copy(panel.scope.rows[own, panel.span[0] + start :], row, end - start)
    elif len(gram.stored):
        _pick(gram.stored[model.columns[a]], panel, start, end - start, row)
    else:
        vector = model.vectors[slot_of(gram, model, a)]
        store(row, (end - start - 1) // LANES * LANES, zeros())
        for at in range(start, end):
            row[at - start] = product(gram, vector, panel.vectors[at])
        model.counts[WORK] += (end - start) * (len(vector) + 40) // 16


@inner
def _pick(by_column: Floats, panel: Panel, start: int, count: int, picked: Floats) -> None:
    """The values for `count` of the panel's columns from `start`."""
    columns = panel.scope.columns[panel.span[0] + start :]
    if panel.scope.consecutive:
        _copy(by_column[columns[0] :], picked, count)
        return
    store(picked, (count - 1) // LANES * LANES, zeros())
    for at in range(count):
        picked[at] = by_column[columns[at]]


@inlined
def _copy(source: Floats, target: Floats, count: int) -> None:
    """The target's last lanes are filled out with zeros."""
    whole = count // LANES * LANES
    for at in range(0, whole, LANES):
        store(target, at, load(source, at))
    if whole < count:
        store(target, whole, zeros())
        for at in range(whole, count):
            target[at] = source[at]


@inlined
def _copy_rows(source: Floats, target: Floats, first: int, last: int, width: int) -> None:
    for a in range(first, last):
        for at in range(0, width, LANES):
            store(target[a], at, load(source[a], at))


@inlined
def _account_for(model: Model, panel: Panel, first: int, last: int, at: int, sign: float) -> None:
    """Take part of these rows of w out of s and r, or with a positive sign give it back."""
    total = zeros()
    for a in range(first, last):
        row = load(panel.w[a], at)
        total = plus_product(total, row, row)
    store(panel.s, at, plus_product(load(panel.s, at), sign, total))
    for target in range(len(panel.r)):
        total = load(panel.r[target], at)
        for a in range(first, last):
            total = plus_product(total, sign * model.z[target, a], load(panel.w[a], at))
        store(panel.r[target], at, total)


@inlined
def _rotate(first: Floats, second: Floats, count: int, cos: float, sin: float) -> None:
    """Also turns whatever follows, up to a whole number of lanes."""
    for at in range(0, count, LANES):
        above, below = load(first, at), load(second, at)
        store(first, at, plus_product(times(cos, above), sin, below))
        store(second, at, minus_product(times(cos, below), sin, above))
