"""A block's cells as columns for DuckDB, with the readings that Arrow makes faster than SQL."""

import contextlib
import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from onescan.sources.base import Kind
from onescan.sources.where.literals import EXACT_BELOW, OFFSET, read_date
from onescan.sources.where.terms import Operand

_NAIVE, _INSTANT = pa.timestamp("us"), pa.timestamp("us", "UTC")


def operand_of(cells: pa.Array, ref: str, kind: Kind) -> tuple[Operand, dict[str, pa.Array]]:
    """The operand, and the arrays that it names."""
    readings: dict[str, pa.Array] = {}
    if getattr(cells.type, "tz", None):
        wall_clock = cells if cells.type.tz == "UTC" else pc.local_timestamp(cells)
        readings["wall_clock"] = wall_clock.cast(_NAIVE, safe=False)
        cells = cells.cast(_NAIVE, safe=False)
    elif pa.types.is_decimal256(cells.type):  # DuckDB has no such type.
        cells = cells.cast(pa.string())
    elif cells.type == pa.string():
        with contextlib.suppress(pa.ArrowInvalid):
            readings = _numbers(cells) if kind is Kind.NUMBER else _dates(cells)
    names: dict[str, Any] = {field: f"{ref}_{field}" for field in readings}
    arrays = {names[field]: array for field, array in readings.items()}
    return Operand(ref, cells.type, kind, **names), {ref: cells, **arrays}


def _numbers(cells: pa.Array) -> dict[str, pa.Array]:
    numbers = cells.cast(pa.float64())
    return {"number": numbers} if (pc.max(pc.abs(numbers)).as_py() or 0) < EXACT_BELOW else {}


def _dates(cells: pa.Array) -> dict[str, pa.Array]:
    """Only if they all end as the first does: with no offset, or with one as long."""
    first = next(filter(None, cells[:16].to_pylist()), "")
    if not read_date(first):
        return {}
    if not (offset := re.search(f"Z$|{OFFSET}", first[10:])):
        return {"wall_clock": cells.cast(_NAIVE)}
    utc, raw, end = cells.cast(_INSTANT).cast(_NAIVE), cells.view(pa.binary()), -len(offset[0])
    signs = pc.binary_slice(raw, end, end + 1 or 99).unique().drop_null()
    if not set(signs.to_pylist()) <= {b"Z", b"+", b"-"}:
        return {}
    return {"utc": utc, "wall_clock": pc.binary_slice(raw, 0, end).view(pa.string()).cast(_NAIVE)}
