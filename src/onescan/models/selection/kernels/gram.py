"""Rows of XᵀX, from either back end."""

from onescan.core.arrays import Floats
from onescan.models.selection.kernels.jit import inlined, inner
from onescan.models.selection.kernels.state import COLUMNS, WORK, Gram, Model

_TILE = 2048


@inlined
def slot_of_row(gram: Gram, model: Model, column: int) -> int:
    """Where a column's row is in `gram.rows`, until another is asked for."""
    slot = column
    if len(gram.data):
        slot = gram.slot_of_column[column]
        if slot < 0:
            slot = _compute_row(gram, column, model.counts[COLUMNS])
            model.counts[WORK] += gram.data.size // 2
        model.counts[WORK] += 1
        gram.last_used[slot] = model.counts[WORK]
    return slot


@inner
def _compute_row(gram: Gram, column: int, columns_in_model: int) -> int:
    # Whatever the budget, the model's own rows must fit, or each pass would compute them again.
    slot = 0
    for other in range(min(len(gram.rows), max(gram.slots_wanted, columns_in_model + 2))):
        if gram.last_used[other] < gram.last_used[slot]:
            slot = other
    if gram.column_in_slot[slot] >= 0:
        gram.slot_of_column[gram.column_in_slot[slot]] = -1
    gram.slot_of_column[column], gram.column_in_slot[slot] = slot, column

    data = gram.data
    for start in range(0, data.shape[1], _TILE):
        tile = gram.rows[slot, start : start + _TILE]
        for at in range(len(tile)):
            tile[at] = 0
        add_rows(tile, data, start, data[:, column], len(data), 1.0)
    return slot


@inlined
def add_rows(
    total: Floats, rows: Floats, start: int, factors: Floats, count: int, sign: float
) -> None:
    """total += sign · Σ factors[i] · rows[i, start:], four rows to each pass over `total`."""
    grouped = count - count % 4
    for i in range(0, grouped, 4):
        a, b, c, d = rows[i, start:], rows[i + 1, start:], rows[i + 2, start:], rows[i + 3, start:]
        fa, fb = sign * factors[i], sign * factors[i + 1]
        fc, fd = sign * factors[i + 2], sign * factors[i + 3]
        for at in range(len(total)):
            total[at] += fa * a[at] + fb * b[at] + fc * c[at] + fd * d[at]
    for i in range(grouped, count):
        a, fa = rows[i, start:], sign * factors[i]
        for at in range(len(total)):
            total[at] += fa * a[at]
