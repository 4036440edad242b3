"""A scan that keeps the rows."""

from dataclasses import replace
from functools import partial

import numpy as np

from onescan.core import memory
from onescan.core.errors import DataError
from onescan.core.words import listed
from onescan.scan.run import Group, Reducer, by_group, scan
from onescan.sources.base import Source
from onescan.summary.levels import lookalike_notes
from onescan.summary.plan import Plan
from onescan.summary.row_counts import RowCounts
from onescan.summary.rows import Rows, concatenate
from onescan.summary.sample import Sample

# Up to here a summary is small and quick, whatever the number of rows.
_NARROW = 1000


def is_wide(source: Source, plan: Plan) -> bool:
    """Whether the rows would take less room than their summary."""
    width = len(plan.numbers) + 2 * len(plan.factors)
    if width <= _NARROW:
        return False
    rows = source.estimated_rows()
    return width > 5 * _NARROW if rows is None else rows < width


def samples(source: Source, plan: Plan, way_out: str) -> dict[Group, Sample]:
    """Each group's rows, in memory. `way_out` is what to do if they cannot fit."""
    rows = source.rows_to_reserve()
    job = f"Holding {rows:,} rows of {len(plan.variables):,} columns"
    memory.require(9.0 * rows * len(plan.variables), job, way_out)
    reducer = Reducer(plan, as_pieces, partial(_extended, way_out=way_out))
    groups = by_group(scan(source, reducer), source, plan)
    return {
        group: _sample(folds, row_counts, plan) for group, (folds, row_counts) in groups.items()
    }


def as_pieces(rows: Rows) -> list[Rows]:
    return [rows]


def require_room_for_more(pieces: list[Rows], job: str, way_out: str) -> None:
    """The number of rows may be unknown, so each block checks that a few more would fit."""
    size = 8 * max(rows.values.nbytes for rows in pieces)
    memory.require(min(size, 2**30), job, way_out)


def _extended(held: list[Rows], more: list[Rows], way_out: str) -> list[Rows]:
    require_room_for_more(more, "Holding the next rows of this table", way_out)
    held += more
    return held


def rows_of_folds(folds: dict[int, list[Rows]], plan: Plan) -> Rows:
    """The folds end to end. Their lists are emptied, so memory is not doubled."""
    pieces = [
        replace(rows, folds=np.full(len(rows), fold) if plan.folds else None)
        for fold, held in folds.items()
        for rows in held
    ]
    for held in folds.values():
        held.clear()
    return concatenate(pieces).without_empty_levels()


def _sample(folds: dict[int, list[Rows]], row_counts: RowCounts, plan: Plan) -> Sample:
    rows = rows_of_folds(folds, plan)
    if row_counts.imputed:
        absent = np.isnan(np.fmax.reduce(rows.values, axis=1, initial=np.nan))
        empty = [plan.numbers[place] for place in np.flatnonzero(absent)]
        if empty and not plan.by:  # In a group that lacks it, a column is only constant.
            raise DataError(f"There is no value to take a mean of in {listed(empty)}. Exclude it.")
        if not plan.folds:
            rows.impute()
    return Sample(rows, row_counts.remarking(lookalike_notes(rows.terms.levels)))
