"""Keeping the Cholesky factor and its look-ahead true as columns come and go."""

import math

from onescan.core.arrays import Floats
from onescan.models.selection.kernels.gram import add_rows, slot_of_row
from onescan.models.selection.kernels.jit import inlined, inner
from onescan.models.selection.kernels.lanes import (
    LANES,
    Lanes,
    load,
    minus_product,
    plus_product,
    store,
    times,
)
from onescan.models.selection.kernels.state import COLUMNS, SINGULAR, WORK, Gram, Model, Panel

_TILE = 256


@inlined
def misfit_of(model: Model) -> float:
    misfit = 1.0
    for target in range(len(model.z)):
        for a in range(model.counts[COLUMNS]):
            misfit += (2 * target - 1) * model.z[target, a] ** 2
    return misfit


@inner
def loss_without(model: Model, column: int, direction: Floats) -> float:
    """The misfit that dropping a column would add: (v·z)²/‖v‖², where upperᵀ·v picks it out."""
    k, first = model.counts[COLUMNS], _position(model, column)
    length = fit = second_fit = 0.0
    for a in range(first, k):
        direction[a] = a == first
    for a in range(first, k):
        v, later, row = (
            direction[a] / model.upper[a, a],
            direction[a + 1 : k],
            model.upper[a, a + 1 :],
        )
        for at in range(len(later)):
            later[at] -= v * row[at]
        length += v * v
        fit += v * model.z[0, a]
        second_fit += v * model.z[1, a] if len(model.z) > 1 else 0.0
    model.counts[WORK] += (k - first) * (k - first + 80) // 8
    return (fit**2 - second_fit**2) / length


@inlined
def _position(model: Model, column: int) -> int:
    position = 0
    while model.columns[position] != column:
        position += 1
    return position


@inner
def refactor(gram: Gram, model: Model) -> None:
    """Factorise afresh, so that rounding errors never build up."""
    k, upper = model.counts[COLUMNS], model.upper
    for a in range(k):
        products, row = gram.rows[slot_of_row(gram, model, model.columns[a])], upper[a, a:k]
        for at in range(len(row)):
            row[at] = products[model.columns[a + at]]
        add_rows(row, upper, a, upper[:, a], a, -1.0)
        pivot = math.sqrt(max(row[0], SINGULAR / 100))
        for at in range(len(row)):
            row[at] /= pivot
        row[0] = pivot
    solve_targets(model)
    model.counts[WORK] += k * k * (k + 40) // 30


@inner
def solve_targets(model: Model) -> None:
    for target in range(len(model.z)):
        for a in range(model.counts[COLUMNS]):
            left = model.targets[target, model.columns[a]]
            for b in range(a):
                left -= model.upper[b, a] * model.z[target, b]
            model.z[target, a] = left / model.upper[a, a]


@inner
def look_ahead(gram: Gram, model: Model, panel: Panel, first: int, last: int) -> None:
    """Point the panel at the scope's candidates from `first` up to `last`."""
    panel.span[0], panel.span[1] = panel.scope.starts[first], panel.scope.starts[last]
    columns = panel.scope.columns[panel.span[0] : panel.span[1]]
    for at in range(len(columns)):
        panel.s[at] = gram.diagonal[columns[at]]
    for target in range(len(panel.r)):
        for at in range(len(columns)):
            panel.r[target, at] = model.targets[target, columns[at]]
    _solve_rows(gram, model, panel, 0)


@inner
def add_column(gram: Gram, model: Model, panel: Panel, at: int) -> None:
    """Append the panel's column `at` to the model."""
    k = model.counts[COLUMNS]
    model.columns[k] = panel.scope.columns[panel.span[0] + at]
    for a in range(k):
        model.upper[a, k] = panel.w[a, at]
    model.upper[k, k] = math.sqrt(max(panel.s[at], SINGULAR / 100))
    for target in range(len(model.z)):
        model.z[target, k] = panel.r[target, at] / model.upper[k, k]
    model.counts[COLUMNS] = k + 1
    _solve_rows(gram, model, panel, k)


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
        _account_for(model, panel, last, at, load(panel.w[last], at), 1.0)
    model.counts[WORK] += 50 + (last - gap + 2) * (width + last + 100) // 6


@inner
def _solve_rows(gram: Gram, model: Model, panel: Panel, first_row: int) -> None:
    """Rows `first_row` onwards of w, a tile at a time so that the earlier rows stay in cache."""
    k, width, upper = model.counts[COLUMNS], panel.span[1] - panel.span[0], model.upper
    for start in range(0, width, _TILE):
        end = min(start + _TILE, width)
        for a in range(first_row, k):
            _copy_products(gram, model, panel, a, start, end)
        for at in range(start, end, LANES):
            for a in range(first_row, k):
                row, factors = load(panel.w[a], at), upper[:, a]
                for b in range(a):
                    row = minus_product(row, factors[b], load(panel.w[b], at))
                row = times(1 / factors[a], row)
                store(panel.w[a], at, row)
                _account_for(model, panel, a, at, row, -1.0)
    model.counts[WORK] += 50 + (k - first_row) * (width + 20) * (k + first_row + 24) // 40


@inlined
def _copy_products(gram: Gram, model: Model, panel: Panel, a: int, start: int, end: int) -> None:
    """Start part of w's row `a` as its column's products with the scope's."""
    scope, row, first = panel.scope, panel.w[a, start:], panel.span[0] + start
    kept = scope.row_of_column[model.columns[a]]
    if kept >= 0:
        products = scope.rows[kept, first:]
    else:
        products = gram.rows[slot_of_row(gram, model, model.columns[a])]
        products = products[scope.columns[first] :] if scope.consecutive else products
    if kept >= 0 or scope.consecutive:
        copied = (end - start) // LANES * LANES
        for at in range(0, copied, LANES):
            store(row, at, load(products, at))
        for at in range(copied, end - start):
            row[at] = products[at]
    else:
        for at in range(end - start):
            row[at] = products[scope.columns[first + at]]
    for at in range(end - start, end - start + -end % LANES):
        row[at] = 0


@inlined
def _account_for(model: Model, panel: Panel, a: int, at: int, row: Lanes, sign: float) -> None:
    """Take part of w's row `a` out of s and r, or with a positive sign give it back."""
    store(panel.s, at, plus_product(load(panel.s, at), times(sign, row), row))
    for target in range(len(panel.r)):
        products = panel.r[target]
        store(products, at, plus_product(load(products, at), sign * model.z[target, a], row))


@inlined
def _rotate(first: Floats, second: Floats, count: int, cos: float, sin: float) -> None:
    """Also turns whatever follows, up to a whole number of lanes."""
    for at in range(0, count, LANES):
        above, below = load(first, at), load(second, at)
        store(first, at, plus_product(times(cos, above), sin, below))
        store(second, at, minus_product(times(cos, below), sin, above))
