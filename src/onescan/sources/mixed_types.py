"""One type for the cells of a column whose type differs from file to file."""

from collections.abc import Collection
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from onescan.sources.arrow import kind_of, plain
from onescan.sources.base import Kind

_UNITS = ("s", "ms", "us", "ns")


@lru_cache
def common_type(stored: tuple[pa.DataType, ...]) -> pa.DataType:
    """A type that holds each of these exactly. Failing that, text: a double would lose digits."""
    types = {plain(pa.nulls(0, type_)).type for type_ in stored} - {pa.null()}
    if len(types) <= 1:
        return types.pop() if types else pa.null()
    if all(map(pa.types.is_integer, types)) and pa.uint64() not in types:
        return pa.int64()
    if all(pa.types.is_timestamp(type_) or pa.types.is_date(type_) for type_ in types):
        zones = {getattr(type_, "tz", None) for type_ in types}
        if len(zones) == 1 or None not in zones:
            return pa.timestamp(_finest_unit(types), zones.pop() if len(zones) == 1 else "UTC")
    if all(map(pa.types.is_duration, types)):
        return pa.duration(_finest_unit(types))
    if all(map(pa.types.is_time, types)):
        return pa.time64("ns")
    return pa.string()


def converted(cells: pa.Array, type_: pa.DataType) -> pa.Array:
    """The cells in their `common_type`. As text, equal numbers are spelt alike."""
    if cells.type == type_:
        return cells
    if cells.type == pa.null():
        return pa.nulls(len(cells), type_)
    if type_ != pa.string() or kind_of(cells.type) is not Kind.NUMBER:
        return cells.cast(type_)
    if pa.types.is_integer(cells.type) or pa.types.is_boolean(cells.type):
        return (cells.cast(pa.int8()) if cells.type == pa.bool_() else cells).cast(type_)
    text = cells.cast(type_)
    if pa.types.is_decimal(cells.type):
        return pc.replace_substring_regex(text, r"\.0+$|(\.\d*[1-9])0+$", r"\1")
    # Arrow would write 100000000000 as 1e+11.
    is_whole = pc.and_(pc.equal(pc.floor(cells), cells), pc.less(pc.abs(cells), 2.0**63))
    whole = pc.if_else(is_whole, cells, None).cast(pa.int64(), safe=False)
    return pc.coalesce(whole.cast(type_), text)


def _finest_unit(types: Collection[pa.DataType]) -> str:
    return max((getattr(type_, "unit", "s") for type_ in types), key=_UNITS.index)
