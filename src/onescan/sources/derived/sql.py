"""Expressions as SQL, for fitting and for scoring. A value outside a domain gives NULL."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from sqlglot import exp

from onescan.core.errors import Error
from onescan.sources.derived.faults import A_DATE, FINITE
from onescan.sources.where.dialects import NATIVE
from onescan.summary.expression import (
    CLOCK,
    COMPARISONS,
    DAY,
    Expression,
    children,
    domains,
    is_label,
    leaves,
)
from onescan.summary.level_sql import by_level, exact_text
from onescan.summary.levels import JOINT, LevelIndex, halves_of
from onescan.summary.lookup_sql import float_literal, lookup
from onescan.summary.splines import pieces

# Beside the operations of `where`. {0} is a number, or for "seconds" a cell of any type.
_SHARED = {
    "log": "ln({0})",
    "log2": "(ln({0}) / 0.6931471805599453e0)",
    "log10": "(ln({0}) / 2.302585092994046e0)",
    # Adding 1 would lose a small number's digits.
    "log1p": "CASE WHEN abs({0}) < 1e-5 THEN {0} * (1 - {0} / 2) ELSE ln(1 + {0}) END",
    # PostgreSQL raises an error where it underflows.
    "exp": "CASE WHEN {0} < -700 THEN 0 ELSE exp({0}) END",
    **{name: f"{name}({{0}})" for name in ("sqrt", "abs", "floor", "sin", "cos")},
    **{sign: f"({{0}} {sign} {{1}})" for sign in "+-*/"},
    "^": "power({0}, {1})",
    "date": "CAST({0} AS DATE)",
    "whole": "CAST({0} AS BIGINT)",
}
_ZONED = "CAST(CAST({0} AS TEXT) AS TIMESTAMPTZ)"
_PATTERN = "'" + CLOCK.replace("{", "{{").replace("}", "}}") + "'"
_OWN = {
    "duckdb": {
        "seconds": "floor(CASE WHEN typeof({0}) = 'TIMESTAMP WITH TIME ZONE' "
        f"THEN epoch(timezone({{1}}, TRY_{_ZONED})) + {{2}} "
        f"ELSE epoch(TRY_CAST(regexp_extract(CAST({{0}} AS TEXT), {_PATTERN}) AS TIMESTAMP)) END)",
        "clock": "make_timestamp(CAST({0} AS BIGINT) * 1000000)",
    },
    "postgres": {
        "seconds": "floor(CASE WHEN pg_typeof({0}) = 'timestamptz'::regtype "
        f"THEN extract(epoch FROM timezone({{1}}, {_ZONED})) + {{2}} "
        "WHEN pg_typeof({0}) IN ('date'::regtype, 'timestamp'::regtype) "
        "THEN extract(epoch FROM CAST(CAST({0} AS TEXT) AS TIMESTAMP)) "
        f'ELSE extract(epoch FROM CAST(substring(CAST({{0}} AS TEXT) COLLATE "C" FROM {_PATTERN}) '
        "AS TIMESTAMP)) END)",
        "clock": "timezone('UTC', to_timestamp({0}))",
    },
    "mysql": {
        "seconds": "timestampdiff(SECOND, '1970-01-01', "
        f"CAST(regexp_substr(CONVERT({{0}} USING utf8mb4), {_PATTERN}) AS DATETIME))",
        "clock": "(TIMESTAMP '1970-01-01 00:00:00' + INTERVAL ({0}) SECOND)",
        "whole": "CAST({0} AS SIGNED)",
    },
    "sqlite": {
        "seconds": "CASE WHEN date(julianday(substr({0}, 1, 10))) = substr({0}, 1, 10) THEN "
        "strftime('%s', substr({0}, 1, CASE substr({0}, 17, 1) WHEN ':' THEN 19 ELSE 16 END)) END",
        "clock": "datetime({0}, 'unixepoch')",
        "date": "date({0})",
    },
}
_SIGNS = {"==": "=", "!=": "<>"}
DIALECTS = tuple(_OWN)


@dataclass(frozen=True)
class SqlWriter:
    """`number` gives a column as a double that is NULL where missing, and `cell` as it is.

    `written` has the text of those columns that a cast would not spell as a label is.
    """

    dialect: str
    number: Callable[[str], str]
    cell: Callable[[str], str]
    written: Mapping[str, str] = field(default_factory=dict)

    def sql(self, expression: Expression) -> str:
        if self.dialect not in DIALECTS:
            raise Error("A formula's terms can be written for duckdb, postgres, mysql and sqlite.")
        text = self._unguarded(expression)
        for domain in domains(expression):
            text = f"CASE WHEN NOT {self._test(domain.outside)} THEN {text} END"
        return text

    def checks(self, expression: Expression) -> Iterator[tuple[str, str, str]]:
        """Each test of a row that has no value, with the value at fault and what is needed."""
        for child in children(expression):
            yield from self.checks(child)
        for outside, value, needs in domains(expression):
            yield self._test(outside), self.sql(value), needs
        if expression[0] == "number":  # SQLite ranks words above numbers, so this finds those too.
            number = self.sql(expression)
            yield f"({number} NOT BETWEEN -1.797e308 AND 1.797e308)", number, FINITE
        if expression[0] == "seconds":
            cell = self.cell(expression[1])
            yield f"({cell} IS NOT NULL AND {self.sql(expression)} IS NULL)", cell, A_DATE

    def by_pair(
        self, expression: Expression, outcomes: Mapping[str, float], index: LevelIndex
    ) -> exp.Expr:
        """As `by_level`, for a^b. Each half is looked up for itself, whatever its type."""
        cell, keys = self._keyed(expression, index)
        by_key = {keys[level]: outcome for level, outcome in outcomes.items()}
        return lookup(exact_text(exp.var(cell), self.dialect), by_key, self.dialect)

    def _keyed(self, expression: Expression, known: LevelIndex) -> tuple[str, dict[str, str]]:
        """Text that stands for a row's level, and that text for each known level."""
        if expression[0] != "pair":
            place = self._do("whole", self.sql(("code", expression, (*known.places,))))
            return self._do("as text", place), {one: str(at) for one, at in known.places.items()}
        (a, left), (b, right) = map(self._keyed, expression[1:], known.halves)
        pairs = {level: halves_of(level) for level in known.places}
        keys = {level: left[one] + JOINT + right[other] for level, (one, other) in pairs.items()}
        return self._paired(a, b), keys

    def _spelt(self, label: Expression) -> str:
        written = self.written.get(label[1]) if label[0] == "label" else None
        return written or self._do("as text", self.sql(label))

    def _paired(self, a: str, b: str) -> str:
        return self._do("concat", self._do("concat", a, self._text(JOINT)), b)

    def _unguarded(self, expression: Expression) -> str:
        match expression:
            case ("number", name):
                return self.number(name)
            case ("label", name):
                return self.cell(name)
            case ("seconds", name, zone):
                return self._do("double", self._do("seconds", self.cell(name), *self._zone(zone)))
            case ("constant", value):
                return self._constant(value)
            case ("impute", x, value):  # A row outside a domain is not imputed.
                absent = " OR ".join(f"{self._read(leaf)} IS NULL" for leaf in _distinct_leaves(x))
                return f"COALESCE({self.sql(x)}, CASE WHEN {absent} THEN {_literal(value)} END)"
            case ("spline", x, knots, heights):
                return _spline(self.sql(x), knots, heights)
            case ("code", x, levels):
                return self._code(x, levels)
            case ("is", x, text):
                cell = exact_text(exp.var(self._do("text", self.sql(x))), self.dialect)
                return self._zero_one(f"{cell.sql(self.dialect)} = {self._text(text)}")
            case ("pair", *both):
                return self._paired(*(f"replace({self._spelt(x)}, '^', '^^')" for x in both))
            case ("date", x):
                return self._do("date", self._do("clock", self.sql(x)))
            case ("year" | "month" | "day" | "hour" as part, x):
                return self._do("double", self._do(part, self._do("clock", self.sql(x))))
            case ("quarter", x):
                return f"floor(({self.sql(('month', x))} + 2) / 3)"
            case ("weekday", x):
                days = f"(floor({self.sql(x)} / {_literal(DAY)}) + 3)"
                return f"({days} - 7 * floor({days} / 7) + 1)"
            case (sign, _, _) if sign in COMPARISONS:
                return self._zero_one(self._test(expression))
        return self._do(expression[0], *map(self.sql, expression[1:]))

    def _read(self, leaf: Expression) -> str:
        return self.number(leaf[1]) if leaf[0] == "number" else self.cell(leaf[1])

    def _do(self, operation: str, *arguments: str) -> str:
        known = _OWN[self.dialect].get(operation) or _SHARED.get(operation)
        return (known or NATIVE[self.dialect][operation]).format(*arguments)

    def _test(self, expression: Expression) -> str:
        if (sign := expression[0]) not in COMPARISONS:
            return f"({self.sql(expression)} = 1)"
        return f"({self.sql(expression[1])} {_SIGNS.get(sign, sign)} {self.sql(expression[2])})"

    def _zero_one(self, test: str) -> str:
        return self._do("double", f"CASE ({test}) WHEN TRUE THEN 1 WHEN FALSE THEN 0 END")

    def _constant(self, value: float) -> str:
        return self._do("double", _literal(value))

    def _text(self, text: str) -> str:
        return exp.Literal.string(text).sql(self.dialect)

    def _code(self, x: Expression, levels: tuple[str, ...]) -> str:
        if is_label(x):
            places = {one: float(at) for at, one in enumerate(levels)}
            found = by_level(exp.var(self.sql(x)), places, self.dialect).sql(self.dialect)
            return self._do("double", found)
        numbers = ((at, level) for at, level in enumerate(levels) if _is_number(level))
        cases = " ".join(f"WHEN {_literal(float(level))} THEN {at}" for at, level in numbers)
        return self._do("double", f"CASE {self.sql(x)} {cases} END")

    def _zone(self, zone: str) -> tuple[str, str]:
        """A zone's name, and seconds to add. Engines disagree on the sign of an offset."""
        if zone != "UTC" and self.dialect in ("mysql", "sqlite"):
            raise Error(
                f"The model reads times in the zone {zone}, which {self.dialect} cannot. Fit it "
                "to times in UTC, or to times with no zone."
            )
        if offset := re.fullmatch(r"([+-])(\d\d):?(\d\d)", zone):
            sign, hours, minutes = offset.groups()
            return "'UTC'", f"({sign}{3600 * int(hours) + 60 * int(minutes)})"
        return self._text(zone), "0"


def _is_number(level: str) -> bool:
    return re.fullmatch(r"-?[0-9.]+(e[+-]?[0-9]+)?", level) is not None and level.count(".") < 2


def _distinct_leaves(expression: Expression) -> list[Expression]:
    return [*dict.fromkeys(leaves(expression))]


def _literal(value: float) -> str:
    digits = float_literal(value)
    return f"({digits})" if digits.startswith("-") else digits


def _spline(x: str, knots: tuple[float, ...], heights: tuple[float, ...]) -> str:
    polynomials = []
    for origin, coefficients in zip(*pieces(knots, heights), strict=True):
        *lower, highest = coefficients if coefficients[2:].any() else coefficients[:2]
        total = _literal(highest)
        for coefficient in reversed(lower):
            total = f"({_literal(coefficient)} + ({x} - {_literal(origin)}) * {total})"
        polynomials.append(total)
    pairs = zip(knots, polynomials, strict=False)
    cases = " ".join(f"WHEN {x} < {_literal(knot)} THEN {one}" for knot, one in pairs)
    return f"CASE {cases} ELSE {polynomials[-1]} END"
