"""A scan that keeps only the censored rows, which is all that survival needs beside a summary."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from onescan.scan.clean import clean, request_for, split
from onescan.scan.hold import require_room_for_more
from onescan.scan.run import Group
from onescan.sources.base import Block, Source
from onescan.summary.design import Design
from onescan.summary.plan import Plan
from onescan.summary.rows import Rows, concatenate

_WAY_OUT = "Keep fewer columns with `screen`, or fewer rows with `where`."

_Pieces = dict[Group, list[Rows]]


def censored_rows(source: Source, plan: Plan, designs: Mapping[Group, Design]) -> dict[Group, Rows]:
    """Each group's censored rows, with a few events that span its range of times. Gaps stay.

    The plan's responses are the time and the event, as `scan.outcomes.Coding` gives them.
    """
    found = source.reduce(request_for(plan), partial(_digest, plan, designs), _merged)
    return {group: concatenate(pieces) for group, pieces in found.items()}


def _digest(plan: Plan, designs: Mapping[Group, Design], blocks: Iterator[Block]) -> _Pieces:
    total: _Pieces = {}
    for block in blocks:
        for key, piece in split(block, plan):
            if key.group in designs:
                rows, _ = clean(piece, plan)
                _merged(total, {key.group: [designs[key.group].of(_wanted(rows, plan))]})
    return total


def _wanted(rows: Rows, plan: Plan) -> Rows:
    times, beyond = (rows.values[rows.terms.position[name]] for name in plan.responses)
    kept = beyond > 0
    if len(events := np.flatnonzero(~kept)):
        kept[events[[times[events].argmin(), times[events].argmax()]]] = True
    return rows.take(np.flatnonzero(kept))


def _merged(total: _Pieces, more: _Pieces) -> _Pieces:
    for group, pieces in more.items():
        require_room_for_more(pieces, "Holding the next censored rows", _WAY_OUT)
        total.setdefault(group, []).extend(pieces)
    return total
