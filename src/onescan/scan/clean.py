"""From a source's block to clean rows: bad values refused, gaps counted and dropped."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from onescan.core.arrays import Bools, Floats, Ints
from onescan.core.errors import DataError
from onescan.scan.labels import coded, grouped
from onescan.sources.base import BLOCK_ROWS, Block, Request
from onescan.summary.layout import Layout
from onescan.summary.plan import Key, Plan
from onescan.summary.rows import Rows
from onescan.summary.tally import Tally

_BLOCK_CELLS = 2**23
# Each group of a block costs a few calls, so grouped scans read more rows at a time.
_GROUPED_BLOCK_ROWS = 2**18


def request_for(plan: Plan) -> Request:
    numbers = plan.numbers if plan.weights is None else (*plan.numbers, plan.weights)
    most = _GROUPED_BLOCK_ROWS if plan.by or plan.folds else BLOCK_ROWS
    rows = min(most, max(8, _BLOCK_CELLS // max(len(numbers), 1)))
    return Request(numbers, tuple(dict.fromkeys(plan.factors + plan.by)), rows, plan.threads)


def split(block: Block, plan: Plan) -> Iterator[tuple[Key, Block]]:
    """The block's rows by group and fold."""
    if not len(block):
        return
    if not (plan.by or plan.folds):
        yield Key(), block
        return
    folds = pa.array(fold_of(block.row_numbers, plan.folds or 1, plan.seed))
    for (*group, fold), rows in grouped([*(block.cells[name] for name in plan.by), folds]):
        assert isinstance(fold, int)
        yield Key(tuple(group), fold), block.take(rows)


def fold_of(row_numbers: Ints, folds: int, seed: int) -> Ints:
    """Each run of `folds` rows is dealt to the folds from a random start, so sizes stay even."""
    run, place = np.divmod(row_numbers - 1, folds)
    mixed = (run.astype(np.uint64) + np.uint64(seed * 0x632BE5AB % 2**64)) * np.uint64(
        0x9E3779B97F4A7C15
    )
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    fold: Ints = (place + (mixed >> np.uint64(33)).astype(np.int64)) % folds
    return fold


def clean(block: Block, plan: Plan) -> tuple[Rows, Tally]:
    values = block.values[: len(plan.numbers)]
    weights = None if plan.weights is None else _checked_weights(block, plan.weights)
    levels, codes = {}, {}
    for name in plan.factors:
        levels[name], codes[name] = coded(block.cells[name])
    rows = Rows(Layout(plan.numbers, levels), values, codes, weights)

    gaps = gaps_in(block, plan.numbers)
    imputed = {}
    if plan.missing == "mean":
        imputed = {name: gaps.pop(name) for name in [*gaps] if name not in plan.responses}
    gaps.update({name: absent for name in codes if (absent := codes[name] < 0).any()})
    if plan.weights is not None and (absent := np.isnan(block.values[-1])).any():
        gaps[plan.weights] = absent
    if not gaps and not imputed and (weights is None or weights.all()):
        return rows, Tally(used=len(block))

    dropped = np.any([*gaps.values()], axis=0) if gaps else np.zeros(len(block), dtype=bool)
    kept = ~dropped if weights is None else ~dropped & (weights > 0)
    tally = Tally(
        int(kept.sum()),
        int(dropped.sum()),
        {name: int(absent.sum()) for name, absent in gaps.items()},
        {name: count for name, absent in imputed.items() if (count := int((absent & kept).sum()))},
    )
    return (rows if kept.all() else rows.take(np.flatnonzero(kept))), tally


def gaps_in(block: Block, numbers: tuple[str, ...]) -> dict[str, Bools]:
    """Where each of the block's first columns has gaps, if it has any. Refuses infinities."""
    with np.errstate(over="ignore", invalid="ignore"):
        suspects = np.flatnonzero(~np.isfinite(block.values[: len(numbers)] @ np.ones(len(block))))
    values = block.values[suspects]
    if (infinite := np.isinf(values)).any():
        row, column = np.argwhere(infinite.T)[0]
        name = numbers[suspects[column]]
        raise DataError(
            f"Column {name!r} holds {values[column, row]} in {block.place(row)}. "
            "Correct it, leave the row out with `where`, or exclude the column."
        )
    absent = np.isnan(values)
    return {numbers[suspects[at]]: absent[at] for at in np.flatnonzero(absent.any(axis=1))}


def _checked_weights(block: Block, name: str) -> Floats:
    weights: Floats = block.values[-1]
    if (bad := (weights < 0) | np.isinf(weights)).any():
        row = int(bad.argmax())
        raise DataError(
            f"The weight {name!r} is {weights[row]:g} in {block.place(row)}. A weight counts rows, "
            "so it must be finite and not negative. Correct it, or leave the row out with `where`."
        )
    return weights
