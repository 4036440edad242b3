"""From a source's block to clean rows: bad values refused, missing values counted and dropped."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from onescan.core.arrays import Bools, Floats, Ints, dense
from onescan.core.errors import DataError
from onescan.core.messages import option
from onescan.core.names import as_names, without
from onescan.scan.labels import as_labels, coded, hashed, runs
from onescan.sources.base import BLOCK_ROWS, Block, Request
from onescan.summary.plan import Key, Plan
from onescan.summary.row_counts import Counts, RowCounts
from onescan.summary.rows import Rows, sums_of

_BLOCK_CELLS, _SPARSE_BLOCK_CELLS = 2**23, 2**19
# Each block has a cost of its own, so a narrow table is read in longer ones.
_NARROW_BLOCK_CELLS, _NARROW_BLOCK_ROWS = 2**20, 2**15
# Each group or level of a block has a cost of its own, so such scans read more rows at a time.
_GROUPED_BLOCK_ROWS, _ROWS_A_GROUP = 2**18, 2**8


def request_for(plan: Plan, groups: int = 0) -> Request:
    """`groups` is the number that a block will be split into, if that is known."""
    numbers = plan.numbers if plan.weights is None else (*plan.numbers, plan.weights)
    width = max(len(numbers), 1)
    usual = max(BLOCK_ROWS, min(_NARROW_BLOCK_CELLS // width, _NARROW_BLOCK_ROWS))
    most = _GROUPED_BLOCK_ROWS if plan.by or plan.folds or plan.factors or plan.absorbed else usual
    rows = min(max(most, groups * _ROWS_A_GROUP), max(8, _BLOCK_CELLS // width))
    labelled = as_names(plan.labelled)
    cells = tuple(
        dict.fromkeys(plan.factors + plan.by + labelled + plan.identifiers + plan.carried)
    )
    return Request(without(numbers, labelled), cells, rows, plan.threads)


def sparse_request(plan: Plan, density: float) -> Request:
    """Blocks with enough non-zeros to outweigh the merging of their summaries."""
    width = len(plan.numbers)
    cells = np.clip(width**2 / 2, _SPARSE_BLOCK_CELLS, _BLOCK_CELLS / 4)
    rows = int(cells / max(density * width, 1))
    return replace(request_for(plan), block_rows=max(rows, 8), sparse=True)


def _with_coded_responses(block: Block, plan: Plan) -> Block:
    if plan.coding is None or plan.labelled is None:
        return block
    end, at = len(plan.numbers), plan.numbers.index(plan.labelled)
    values = np.empty((len(block.values) + 1, len(block)))
    values[:at], values[at + 1 :] = block.values[:at], block.values[at:]
    plan.coding(block.cells[plan.labelled], values[end - len(plan.responses) : end])
    return replace(block, values=values)


def split(block: Block, plan: Plan) -> Iterator[tuple[Key, Block]]:
    """The block's rows by group and fold."""
    if not (plan.by or plan.folds):
        yield Key(), block
        return
    yield from pieces(block, *sorted_by_key(block, plan))


def pieces(block: Block, keys: list[Key], order: Ints, starts: Ints) -> Iterator[tuple[Key, Block]]:
    for key, rows in zip(keys, np.split(order, starts[1:]), strict=True):
        yield key, block.take(rows)


def sorted_by_key(block: Block, plan: Plan) -> tuple[list[Key], Ints, Ints]:
    """The block's keys, an order of its rows that brings each one's together, and their starts."""
    columns = [block.cells[name] for name in plan.by]
    if not plan.folds:
        groups, order, starts = runs(columns)
        return [*map(Key, groups)], order, starts
    numbers = block.rows_before_origin + block.row_numbers
    if plan.cluster_hashes is not None:
        numbers = 1 + plan.cluster_hashes.searchsorted(hashed(block.cells[plan.clusters[0]]))
    folds = fold_of(numbers, plan.folds, plan.seed)
    groups, order, starts = runs([*columns, pa.array(folds)])
    pairs = zip(groups, folds[order[starts]].tolist(), strict=True)
    return [Key(group[:-1], fold) for group, fold in pairs], order, starts


def fold_of(row_numbers: Ints, folds: int, seed: int) -> Ints:
    """Each run of `folds` rows is dealt to the folds from a random start, so sizes stay even."""
    run, place = np.divmod(row_numbers - 1, folds)
    mixed = (run.astype(np.uint64) + np.uint64(seed * 0x632BE5AB % 2**64)) * np.uint64(
        0x9E3779B97F4A7C15
    )
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    fold: Ints = (place + (mixed >> np.uint64(33)).astype(np.int64)) % folds
    return fold


class MissingCells(NamedTuple):
    """The places of the columns with missing values, and for each, the rows that lack it."""

    places: Ints
    absent: Bools


def clean(block: Block, plan: Plan) -> tuple[Rows, Floats | None]:
    """The rows to use. If that is all, complete and unweighted, each number's sum is known too."""
    rows, dropping, imputing, sums = inspect(block, plan)
    weighed = rows.weights is None or rows.weights.all()
    if weighed and not len(dropping.places) and not len(imputing.places):
        if rows.weights is None:
            return rows, sums
        return replace(rows, row_counts=rows.row_counts.weighing(rows.weights)), None
    dropped = dropping.absent.any(axis=0)
    kept = ~dropped if rows.weights is None else ~dropped & (rows.weights > 0)
    row_counts = RowCounts(
        int(kept.sum()),
        int(dropped.sum()),
        _counts(plan.inputs, dropping.places, dropping.absent),
        _counts(plan.inputs, imputing.places, imputing.absent & kept),
    )
    rows = rows if kept.all() else rows.take(np.flatnonzero(kept))
    return replace(rows, row_counts=row_counts.weighing(rows.weights)), None


def inspect(block: Block, plan: Plan) -> tuple[Rows, MissingCells, MissingCells, Floats]:
    """All the rows, the cells that drop one, and those to impute, by place in `plan.inputs`.

    Last come the numbers' sums, by which those were found.
    """
    block = _with_coded_responses(block, plan)
    weights = None if plan.weights is None else _checked_weights(block, plan.weights)
    levels, codes = {}, {}
    for name in plan.factors:
        levels[name], codes[name] = coded(block.cells[name])
    labels = {name: as_labels(block.cells[name]) for name in plan.identifiers + plan.carried}
    rows = Rows(
        replace(plan.terms, levels=levels) if levels else plan.terms,
        block.values[: len(plan.numbers)],
        codes,
        weights,
        row_counts=RowCounts(used=len(block)),
        labels=labels,
        row_numbers=block.rows_before_origin + block.row_numbers,
    )
    places, absent = missing_in(block, plan.numbers, sums := sums_of(rows.values))
    others = [column < 0 for column in codes.values()]
    others += [] if weights is None else [np.isnan(weights)]
    others += [labels[name].is_null().to_numpy(False) for name in plan.identifiers]
    for place, lacking in enumerate(others, len(plan.numbers)):
        if lacking.any():
            places, absent = np.append(places, place), np.vstack([absent, lacking])
    is_imputed = plan.imputable[places]
    return (
        rows,
        MissingCells(places[~is_imputed], absent[~is_imputed]),
        MissingCells(places[is_imputed], absent[is_imputed]),
        sums,
    )


def missing_in(block: Block, numbers: tuple[str, ...], sums: Floats | None = None) -> MissingCells:
    """The missing values in the block's first columns, which have `sums`. Refuses infinities."""
    sums = sums_of(block.values[: len(numbers)]) if sums is None else sums
    if not len(suspects := np.flatnonzero(~np.isfinite(sums))):
        return MissingCells(suspects, np.zeros((0, len(block)), bool))
    values = dense(block.values[suspects])
    if (infinite := np.isinf(values)).any():
        row, column = np.argwhere(infinite.T)[0]
        name = numbers[suspects[column]]
        raise DataError(
            f"Column {name!r} holds {values[column, row]} in {block.place(row)}. Correct it, "
            f"leave the row out with {option('where')}, or exclude the column."
        )
    absent = np.isnan(values)
    incomplete = absent.any(axis=1)
    return MissingCells(suspects[incomplete], absent[incomplete])


def _counts(names: tuple[str, ...], places: Ints, absent: Bools) -> Mapping[str, int]:
    if not len(places):
        return {}
    counts = np.zeros(len(names), dtype=np.int64)
    counts[places] = absent.sum(axis=1)
    return Counts(names, counts)


def _checked_weights(block: Block, name: str) -> Floats:
    weights: Floats = dense(block.values[-1:])[0]
    if (bad := (weights < 0) | np.isinf(weights)).any():
        row = int(bad.argmax())
        raise DataError(
            f"The weight {name!r} is {weights[row]:g} in {block.place(row)}. It must be finite "
            f"and not negative. Correct it, or leave the row out with {option('where')}."
        )
    return weights
