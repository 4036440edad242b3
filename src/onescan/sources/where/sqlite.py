"""What SQLite lacks, or computes otherwise than the rest, as functions added to its connection."""

import calendar
import contextlib
import math
import re
import sqlite3
from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from onescan.sources.where.literals import (
    MICROSECOND,
    NUMERAL,
    TIME,
    WHOLE,
    read_date,
    read_time,
    utc_text,
)


def add_functions(connection: sqlite3.Connection) -> None:
    for name, function in _FUNCTIONS.items():
        # One that an open cursor may be using cannot be replaced, and need not be.
        with contextlib.suppress(sqlite3.OperationalError):
            strict = partial(_unless_missing, function)
            connection.create_function(f"onescan_{name}", -1, strict, deterministic=True)


def _unless_missing(function: Callable[..., Any], *arguments: object) -> Any:
    return None if None in arguments else function(*arguments)


def _whole(text: str) -> int | None:
    if not re.fullmatch(WHOLE, text):
        return None
    whole = int(text.partition(".")[0])
    return whole if abs(whole) < 2**63 else None


def _wall_clock(cell: object) -> str | None:
    moment = read_date(str(cell))
    return utc_text(moment.replace(tzinfo=None)) if moment else None


def _time(text: str) -> int | None:
    time = read_time(text) if re.fullmatch(TIME, text) else None
    return None if time is None else time // MICROSECOND


def _add(text: str, months: int, microseconds: float) -> str:
    moment = datetime.fromisoformat(text)
    year, month = divmod(12 * moment.year + moment.month - 1 + months, 12)
    day = min(moment.day, calendar.monthrange(year, month + 1)[1])
    return utc_text(moment.replace(year, month + 1, day) + microseconds * MICROSECOND)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "number": lambda text: float(text) if re.fullmatch(NUMERAL, text) else None,
    "whole": _whole,
    "log10": math.log10,
    "log2": math.log2,
    "matches": lambda text, pattern: bool(re.fullmatch(pattern, text)),
    "lower": lambda text: pc.utf8_lower(pa.scalar(text)).as_py(),
    "upper": lambda text: pc.utf8_upper(pa.scalar(text)).as_py(),
    "wall_clock": _wall_clock,
    "utc": lambda cell: (moment := read_date(str(cell))) and utc_text(moment),
    "time": _time,
    "add": _add,
}
