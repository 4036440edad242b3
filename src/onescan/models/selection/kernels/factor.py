"""Keeping the Cholesky factor and its look-ahead true as columns come and go."""

import math

from onescan.core.arrays import Floats
from onescan.models.selection.kernels.gram import add_rows, slot_of_row
from onescan.models.selection.kernels.jit import inlined, inner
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
    gap = 0
    while model.columns[gap] != column:
        gap += 1
    for a in range(last + 1):
        for b in range(max(gap, a - 1), last):
            upper[a, b] = upper[a, b + 1]
    for a in range(gap, last):
        model.columns[a] = model.columns[a + 1]
        length = math.sqrt(upper[a, a] ** 2 + upper[a + 1, a] ** 2)
        cos, sin = upper[a, a] / length, upper[a + 1, a] / length
        _rotate(upper[a, a:last], upper[a + 1, a:last], cos, sin)
        _rotate(panel.w[a, :width], panel.w[a + 1, :width], cos, sin)
        for target in range(len(model.z)):
            _rotate(model.z[target, a : a + 1], model.z[target, a + 1 : a + 2], cos, sin)
    model.counts[COLUMNS] = last
    _account_for_row(model, panel, last, 0, width, 1.0)
    model.counts[WORK] += 50 + (last - gap + 2) * (width + last + 60) // 4


@inner
def _solve_rows(gram: Gram, model: Model, panel: Panel, first_row: int) -> None:
    """Rows `first_row` onwards of w, a tile at a time so that the earlier rows stay in cache."""
    scope, k, width = panel.scope, model.counts[COLUMNS], panel.span[1] - panel.span[0]
    for start in range(0, width, _TILE):
        end = min(start + _TILE, width)
        for a in range(first_row, k):
            row, kept = panel.w[a, start:end], scope.row_of_column[model.columns[a]]
            if kept >= 0:
                products = scope.rows[kept, panel.span[0] + start :]
                for at in range(len(row)):
                    row[at] = products[at]
            else:
                products = gram.rows[slot_of_row(gram, model, model.columns[a])]
                columns = scope.columns[panel.span[0] + start :]
                for at in range(len(row)):
                    row[at] = products[columns[at]]
            add_rows(row, panel.w, start, model.upper[:, a], a, -1.0)
            inverse = 1 / model.upper[a, a]
            for at in range(len(row)):
                row[at] *= inverse
            _account_for_row(model, panel, a, start, end, -1.0)
    model.counts[WORK] += 50 + (k - first_row) * (width + 20) * (k + first_row + 24) // 20


@inlined
def _account_for_row(model: Model, panel: Panel, a: int, start: int, end: int, sign: float) -> None:
    """Take row `a` of w out of s and r, or with a positive sign give it back."""
    row, left = panel.w[a, start:end], panel.s[start:end]
    for at in range(len(row)):
        left[at] += sign * row[at] * row[at]
    for target in range(len(panel.r)):
        products, z = panel.r[target, start:end], sign * model.z[target, a]
        for at in range(len(row)):
            products[at] += z * row[at]


@inlined
def _rotate(first: Floats, second: Floats, cos: float, sin: float) -> None:
    for at in range(len(first)):
        first[at], second[at] = (
            cos * first[at] + sin * second[at],
            cos * second[at] - sin * first[at],
        )
