"""Expressions, evaluated on a block of rows. A missing argument gives a missing value."""

import contextlib
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from onescan.core.arrays import Bools, Floats
from onescan.core.words import listed
from onescan.sources.base import Block
from onescan.sources.derived.faults import A_DATE, FINITE, no_value
from onescan.sources.numerals import as_labels, python_cells
from onescan.summary.expression import CLOCK, DAY, Expression, domains, is_label
from onescan.summary.levels import JOINT, level_index, level_name
from onescan.summary.splines import spline_at

_A_SPAN = "a duration must be given as a number, or as the difference of two dates"
_OFFSET = r":\d\d(?:[.]\d+)? ?(?:Z|UTC|(?P<sign>[-+])(?P<h>\d\d):?(?P<m>\d\d)?)$"


def _calendar(part: Callable[[pa.Array], pa.Array]) -> Callable[[Floats], Floats]:
    return lambda seconds: part(_clock(seconds)).cast(pa.float64()).to_numpy(False)


def _comparison(test: Callable[[Floats, Floats], Bools]) -> Callable[[Floats, Floats], Floats]:
    return lambda a, b: np.where(np.isnan(a) | np.isnan(b), np.nan, test(a, b))


_OF_NUMBERS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("log", "log2", "log10", "log1p", "sqrt", "exp")},
    **{name: getattr(np, name) for name in ("abs", "floor", "sin", "cos")},
    **{name: _calendar(getattr(pc, name)) for name in ("year", "quarter", "month", "day", "hour")},
    "weekday": lambda seconds: (seconds // DAY + 3) % 7 + 1,
    "date": lambda seconds: _clock(seconds).cast(pa.date32()),
    "whole": lambda x: pa.array(x, from_pandas=True).cast(pa.int64()),
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    # NumPy makes NaN to the power 0 one.
    "^": lambda a, b: np.where(np.isnan(a) | np.isnan(b), np.nan, a**b),
    "<": _comparison(operator.lt),
    "<=": _comparison(operator.le),
    ">": _comparison(operator.gt),
    ">=": _comparison(operator.ge),
    "==": _comparison(operator.eq),
    "!=": _comparison(operator.ne),
}


class Evaluator:
    """Works out each distinct expression once. `numbers` are the block's values, by column.

    Unless `is_strict`, a level that a term does not know is a missing value. In fitting, only rows
    that are dropped anyway have one.
    """

    def __init__(self, block: Block, numbers: Mapping[str, Floats], is_strict: bool) -> None:
        self._block, self._numbers, self._is_strict = block, numbers, is_strict
        self._known: dict[Expression, Any] = {}
        self._term = ""

    def numbers(self, term: str, expression: Expression) -> Floats:
        self._term = term
        with np.errstate(all="ignore"):
            values: Floats = self._value(expression)
        return values

    def sides(self, term: str, expression: Expression) -> pa.Array:
        """As `cells`, but a pair is a struct of its two sides, each in its own type."""
        if expression[0] != "pair":
            return self.cells(term, expression)
        return pa.StructArray.from_arrays([self.sides(term, x) for x in expression[1:]], ["a", "b"])

    def cells(self, term: str, expression: Expression) -> pa.Array:
        values = self.numbers(term, expression)
        return values if is_label(expression) else pa.array(values, from_pandas=True)

    def _value(self, expression: Expression) -> Any:
        if expression not in self._known:
            for outside, value, needs in domains(expression):
                self._refuse(self._value(outside) == 1, self._value(value), needs)
            self._known[expression] = found = self._computed(expression)
            if not is_label(expression):  # A later step could hide it, as 1/inf is 0.
                self._refuse(np.isinf(found), found, FINITE)
        return self._known[expression]

    def _computed(self, expression: Expression) -> Any:
        match expression:
            case ("number", name):
                return self._numbers[name]
            case ("label", name):
                return self._block.cells[name]
            case ("seconds", name, zone):
                return self._seconds(self._block.cells[name], zone)
            case ("constant", value):
                return np.full(len(self._block), value)
            case ("^", x, ("constant", power)) if power:
                return self._value(x) ** power
            case ("impute", x, value):
                return np.nan_to_num(self._value(x), nan=value)
            case ("spline", x, knots, heights):
                return spline_at(self._value(x), knots, heights)
            case ("code", x, levels):
                return self._codes(self.cells(self._term, x), levels)
            case ("is", x, text):
                return pc.equal(_texts(self._value(x)), text).cast(pa.float64()).to_numpy(False)
            case ("pair", *both):
                return paired(map(self._value, both))
        return _OF_NUMBERS[expression[0]](*map(self._value, expression[1:]))

    def _refuse(self, is_bad: Bools, values: Floats | pa.Array, needs: str) -> None:
        if is_bad.any():
            row = int(is_bad.argmax())
            value = values[row].as_py() if isinstance(values, pa.Array) else float(values[row])
            raise no_value(self._term, value, self._block.place(row), needs)

    def _codes(self, cells: pa.Array, levels: tuple[str, ...]) -> Floats:
        encoded, index = cells.dictionary_encode(), level_index(levels)
        labels = map(level_name, python_cells(encoded.dictionary))
        fits = (index.fitting(label, cells.type == pa.string()) for label in labels)
        places = [index.places[fit[0]] if len(fit) == 1 else -1.0 for fit in fits]
        codes: Floats = np.array([*places, np.nan])[encoded.indices.fill_null(-1).to_numpy()]
        if self._is_strict:
            self._refuse(codes < 0, cells, f"the model knows only the levels {listed(levels)}")
        return np.where(codes < 0, np.nan, codes)

    def _seconds(self, cells: pa.Array, zone: str) -> Floats:
        if pa.types.is_timestamp(cells.type) and cells.type.tz:
            cells = pc.local_timestamp(cells.cast(pa.timestamp(cells.type.unit, zone)))
        elif not (pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type)):
            needs = _A_SPAN if pa.types.is_duration(cells.type) else A_DATE
            written, cells = _texts(cells), _read_dates(_texts(cells))
            is_bad = pc.and_(written.is_valid(), cells.is_null()).to_numpy(False)
            self._refuse(is_bad, written, needs)
            if zone != "UTC":  # The model's times had this zone. With UTC, they may have had none.
                cells = _in_zone(cells, written, zone)
        if pa.types.is_timestamp(cells.type):
            cells = pc.floor_temporal(cells, unit="second")
        seconds = cells.cast(pa.timestamp("s")).cast(pa.int64()).cast(pa.float64())
        values: Floats = seconds.to_numpy(False)
        return values


def _clock(seconds: Floats) -> pa.Array:
    return pa.array(np.floor(seconds), from_pandas=True).cast(pa.int64()).cast(pa.timestamp("s"))


def _texts(cells: pa.Array) -> pa.Array:
    return as_labels(cells).cast(pa.string())


def paired(halves: Iterable[pa.Array]) -> pa.Array:
    texts = (pc.replace_substring(_texts(half), "^", "^^") for half in halves)
    return pc.binary_join_element_wise(*texts, JOINT)


def _in_zone(clocks: pa.Array, written: pa.Array, zone: str) -> pa.Array:
    """Each clock that was written with an offset, as this zone shows that instant."""
    encoded = written.dictionary_encode()
    found = pc.extract_regex(encoded.dictionary, _OFFSET)
    hours, minutes = (
        pc.utf8_lpad(pc.struct_field(found, name), 1, "0").cast(pa.int64()) for name in "hm"
    )
    signs = pc.if_else(pc.equal(pc.struct_field(found, "sign"), "-"), -60, 60)
    offsets = pc.multiply(signs, pc.add(pc.multiply(hours, 60), minutes)).cast(pa.duration("s"))
    instants = pc.subtract(clocks, offsets.take(encoded.indices)).cast(pa.timestamp("s", zone))
    return pc.coalesce(pc.local_timestamp(instants), clocks)


def _read_dates(texts: pa.Array) -> pa.Array:
    """Null where the text is no date."""
    encoded = texts.dictionary_encode()
    clocks = pc.struct_field(pc.extract_regex(encoded.dictionary, f"(?P<clock>{CLOCK})"), 0)
    with contextlib.suppress(pa.ArrowInvalid):
        return clocks.cast(pa.timestamp("s")).take(encoded.indices)
    dates = [None] * len(clocks)
    for at, clock in enumerate(clocks):
        with contextlib.suppress(pa.ArrowInvalid):
            dates[at] = clock.cast(pa.timestamp("s")).as_py()
    return pa.array(dates, pa.timestamp("s")).take(encoded.indices)
