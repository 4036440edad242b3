"""Values between R and Python, as text, lists and bytes. R/wire.R is the other end.

reticulate converts arrays and frames only for the NumPy and pandas that it was built to know.
"""

from collections.abc import Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

_NO_INT64 = np.iinfo(np.int64).min
# Python's dates span the years 1 to 9999. R's may be infinite, as max() of none is.
_SECONDS = (-62_135_596_800, 253_402_300_799)


def frame_of(data: dict[str, Any]) -> pd.DataFrame:
    columns = {at: _column(**column) for at, column in enumerate(data["columns"])}
    return pd.DataFrame(columns, copy=False).set_axis(data["names"], axis="columns")


def level_orders(data: dict[str, Any]) -> dict[str, list[str]]:
    columns = zip(data.get("names", ()), data.get("columns", ()), strict=True)
    return {name: column["levels"] for name, column in columns if "levels" in column}


def _column(kind: str, values: bytes, missing: bytes, levels: Any = None, zone: str = "") -> Any:
    absent = np.frombuffer(missing, bool)
    if kind == "factor":
        codes = np.where(absent, 0, np.frombuffer(values, np.int32).clip(0)) - 1
        return pd.Categorical.from_codes(codes, pd.Index(levels, dtype="str"))
    if kind == "integer64":
        wholes = np.frombuffer(values, np.int64)
        return pd.arrays.IntegerArray(wholes, absent | (wholes == _NO_INT64))
    numbers = np.frombuffer(values)
    # R's NA is a signalling NaN, on which NumPy's arithmetic warns.
    absent = absent | np.isnan(numbers)
    numbers[absent] = np.nan
    if kind == "logical":
        return pd.arrays.BooleanArray(numbers == 1, absent)
    if kind in ("date", "time"):
        times = pd.to_datetime(np.round(numbers.clip(*_SECONDS) * 1e6).astype("datetime64[us]"))
        times = times.tz_localize("UTC").tz_convert(zone) if zone else times
        return times.date if kind == "date" else times
    # onescan leaves out a complex column, as of a type that has no numbers.
    return numbers if kind == "number" else numbers.astype(complex)


def encoded(value: Any) -> Any:
    if value is None or isinstance(value, str | bool):
        return value
    if isinstance(value, bytes):
        return bytearray(value)
    if isinstance(value, pd.DataFrame):
        columns = [_vector(column) for _, column in value.items()]
        names = [*map(str, value.columns)]
        return {"type": "table", "names": names, "items": columns, "rows": _vector(value.index)}
    if isinstance(value, Mapping):
        items = [encoded(item) for item in value.values()]
        return {"type": "list", "names": [*map(str, value)], "items": items}
    if isinstance(value, pd.Series):
        return _vector(value) | {"names": [*map(str, value.index)]}
    return _vector(pd.Series([value] if isinstance(value, Real) else list(value)))


def _vector(values: Any) -> dict[str, Any]:
    held = types.infer_dtype(values)
    if held in ("date", "datetime", "datetime64"):
        since = pd.Series(pd.to_datetime(values, utc=True)) - pd.Timestamp("1970-01-01", tz="UTC")
        return _numbers("date" if held == "date" else "time", since.dt.total_seconds())
    if held == "boolean":
        return _numbers("logical", values)
    if held == "floating" or (held in ("integer", "decimal") and _fits_doubles(values)):
        return _numbers("number", values)
    texts = [", ".join(item) if isinstance(item, tuple) else str(item) for item in values]
    return {"type": "text", "items": texts, "gaps": _numbers("logical", pd.Series(pd.isna(values)))}


def _fits_doubles(values: Any) -> bool:
    """Whether R would hold every digit. Otherwise they go as text."""
    present = values.dropna()
    if types.infer_dtype(present) == "decimal":
        return all(Decimal(repr(float(value))) == value for value in present)
    return not ((present > 2**53) | (present < -(2**53))).any()


def _numbers(kind: str, values: Any) -> dict[str, Any]:
    return {"type": kind, "bytes": bytearray(values.to_numpy(float, na_value=np.nan).tobytes())}
