"""Finding a row's level in SQL, as `LevelIndex` does, whatever the type of the column.

An engine's own text for a date or a float is not ours, so such levels are compared by value.
"""

import datetime as dt
from collections.abc import Mapping
from dataclasses import dataclass

from sqlglot import exp

from onescan.summary.levels import (
    DURATION,
    INSTANT,
    LOCAL_TIME,
    NUMBER,
    LevelIndex,
    Value,
    level_name,
)
from onescan.summary.lookup_sql import Key, lookup

_EPOCH, _MICROSECOND = dt.datetime(1970, 1, 1), dt.timedelta(microseconds=1)
_NUMBERS = ("number", "long_number")
_TRUTH = "WHEN LOWER({t}) = 'true' THEN 1 WHEN LOWER({t}) = 'false' THEN 0"
# JSON spells times as ISO does under any DateStyle.
_ISO = "(TO_JSONB({c}) #>> '{{}}')"
_INTERVAL = "CAST({t} AS INTERVAL)"
_FRACTION = "ROUND(1e6 * CAST('0' || SUBSTR({c}, 20) AS REAL))"
_HAS_ZONE = "(SUBSTR({c}, 17) GLOB '*[Z+-]*')"


def _matches(pattern: str) -> str:
    return "'^" + pattern.replace("{", "{{").replace("}", "}}") + "$'"


@dataclass(frozen=True)
class _Engine:
    """SQL on the column `{c}` and its text `{t}`: NULL unless the cell is of that sort.

    Times and durations are in microseconds.
    """

    is_text: str
    number: str
    local_time: str
    instant: str
    duration: str


_ENGINES = {
    "duckdb": _Engine(
        "REGEXP_MATCHES(TYPEOF({c}), '^(VARCHAR|ENUM)')",
        f"CASE WHEN REGEXP_MATCHES({{t}}, {_matches(NUMBER)}) THEN TRY_CAST({{t}} AS DOUBLE) "
        f"{_TRUTH} END",
        f"CASE WHEN REGEXP_MATCHES({{t}}, {_matches(LOCAL_TIME)}) "
        "THEN EPOCH_US(TRY_CAST({t} AS TIMESTAMP)) END",
        f"CASE WHEN REGEXP_MATCHES({{t}}, {_matches(INSTANT)}) "
        "THEN EPOCH_US(TRY_CAST({t} AS TIMESTAMPTZ)) END",
        f"CASE WHEN TYPEOF({{c}}) = 'INTERVAL' OR REGEXP_MATCHES({{t}}, {_matches(DURATION)}) "
        "THEN EPOCH_US(TRY_CAST({t} AS INTERVAL)) + 432000000000 * YEAR(TRY_CAST({t} AS INTERVAL))"
        " END",
    ),
    "postgres": _Engine(
        "(SELECT typcategory IN ('S', 'E') FROM pg_catalog.pg_type WHERE oid = PG_TYPEOF({c}))",
        f"CASE WHEN {{t}} ~ {_matches(NUMBER)} THEN CAST({{t}} AS FLOAT8) {_TRUTH} "
        "WHEN PG_TYPEOF({c}) = 'money'::REGTYPE THEN {t}::MONEY::NUMERIC::FLOAT8 END",
        f"CASE WHEN {_ISO} ~ {_matches(LOCAL_TIME)} "
        f"THEN ROUND(1e6 * EXTRACT(EPOCH FROM CAST({_ISO} AS TIMESTAMP))) END",
        f"CASE WHEN {_ISO} ~ {_matches(INSTANT)} "
        f"THEN ROUND(1e6 * EXTRACT(EPOCH FROM CAST({_ISO} AS TIMESTAMPTZ))) END",
        f"CASE WHEN PG_TYPEOF({{c}}) = 'interval'::REGTYPE OR {{t}} ~ {_matches(DURATION)} THEN "
        f"ROUND(1e6 * (EXTRACT(EPOCH FROM {_INTERVAL}) - 21600 * EXTRACT(YEAR FROM {_INTERVAL})))"
        " END",
    ),
    "mysql": _Engine(
        "CHARSET({c}) <> 'binary'",
        f"CASE WHEN CHARSET({{c}}) = 'binary' THEN {{c}} + 0e0 "
        f"WHEN {{t}} REGEXP {_matches(NUMBER)} THEN {{t}} + 0e0 {_TRUTH} END",
        f"CASE WHEN {{t}} REGEXP {_matches(LOCAL_TIME)} "
        "THEN TIMESTAMPDIFF(MICROSECOND, '1970-01-01', {t}) END",
        "CASE WHEN CHARSET({c}) = 'binary' THEN 1000000 * UNIX_TIMESTAMP({c}) END",
        f"CASE WHEN {{t}} REGEXP {_matches('-?' + DURATION)} "
        "THEN TIMESTAMPDIFF(MICROSECOND, '2000-01-01', TIMESTAMP('2000-01-01', {t})) END",
    ),
    "sqlite": _Engine(
        "TYPEOF({c}) = 'text'",
        f"CASE WHEN {{c}} = CAST({{c}} AS NUMERIC) THEN CAST({{c}} AS REAL) {_TRUTH} END",
        f"CASE WHEN {{c}} GLOB '????-??-??*' AND NOT {_HAS_ZONE} "
        f"THEN 1000000 * STRFTIME('%s', SUBSTR({{c}}, 1, 19)) + {_FRACTION} END",
        f"CASE WHEN {_HAS_ZONE} THEN 1000000 * STRFTIME('%s', {{c}}) + {_FRACTION} END",
        "CASE WHEN {c} GLOB '??:??*' THEN 1000000 * STRFTIME('%s', '1970-01-01 ' || "
        "SUBSTR({c}, 1, 8)) + ROUND(1e6 * CAST('0' || SUBSTR({c}, 9) AS REAL)) END",
    ),
}


def by_level(
    column: exp.Expr, outcomes: Mapping[str, float], dialect: str, index: LevelIndex | None = None
) -> exp.Expr:
    """The outcome of the row's level, or NULL where `predict` would find no one level.

    The `index` may know further levels, which have no outcome.
    """
    index, engine = index or LevelIndex(outcomes), _ENGINES.get(dialect)
    text: exp.Expr = exp.Cast(this=column, to=exp.DataType(this=exp.DataType.Type.TEXT))
    names = {"c": column.sql(dialect), "t": text.sql(dialect)}
    by_text = dict(outcomes)
    lookalikes: dict[str, float] = {}
    by_value: dict[str, dict[Key, float]] = {}
    for value, levels in index.by_value.items():
        if len(levels) > 1:
            lookalikes |= {level: by_text.pop(level) for level in levels if level in by_text}
            continue
        if levels[0] not in outcomes:
            continue
        sort, key = _comparable(value)
        if engine or sort in _NUMBERS:
            by_value.setdefault(sort, {})[key] = outcomes[levels[0]]
        if engine and sort == "long_number" and isinstance(value, int) and float(value) == value:
            by_value.setdefault("large_double", {})[float(value)] = outcomes[levels[0]]
        if engine and sort == "number":
            by_text.pop(levels[0], None)
    cases = [lookup(exact_text(text, dialect), by_text, dialect)] if by_text else []
    if lookalikes:  # A typed 250.1 could be either of 250.1 and 250.10.
        is_text = exp.var(engine.is_text.format(**names)) if engine else exp.true()
        found = lookup(exact_text(text, dialect), lookalikes, dialect)
        cases.append(exp.Case(ifs=[exp.If(this=is_text, true=found)]))
    for sort, table in by_value.items():
        cell: exp.Expr = exp.TryCast(this=text.copy(), to=exp.DataType.build("DOUBLE"))
        if sort == "long_number":
            cell = _without_trailing_zeros(text)
        elif engine and sort == "large_double":  # Only a double's text has an exponent.
            test = f"LOWER({names['t']}) LIKE '%e%'"
            cell = exp.var(f"(CASE WHEN {test} THEN {engine.number.format(**names)} END)")
        elif engine:
            cell = exp.var(f"({getattr(engine, sort).format(**names)})")
        cases.append(
            lookup(exact_text(cell, dialect) if sort == "long_number" else cell, table, dialect)
        )
    return cases[0] if len(cases) == 1 else exp.Coalesce(this=cases[0], expressions=cases[1:])


def _without_trailing_zeros(text: exp.Expr) -> exp.Expr:
    trimmed = text.copy()
    for letter in "0.":
        trimmed = exp.Trim(this=trimmed, expression=exp.Literal.string(letter), position="TRAILING")
    has_point = exp.Like(this=text.copy(), expression=exp.Literal.string("%.%"))
    return exp.Case(ifs=[exp.If(this=has_point, true=trimmed)], default=text.copy())


def exact_text(text: exp.Expr, dialect: str) -> exp.Expr:
    """Text that is compared byte for byte."""
    if dialect == "mysql":  # Its text comparisons ignore letter case and trailing spaces.
        return exp.var(f"CAST(CONVERT({text.sql(dialect)} USING utf8mb4) AS BINARY)")
    if dialect in _ENGINES:  # So may the column's own collation.
        exact = "BINARY" if dialect == "sqlite" else '"C"'
        return exp.Collate(this=text.copy(), expression=exp.var(exact))
    return text.copy()


def _comparable(value: Value) -> tuple[str, Key]:
    """The value's sort and its key. A number too long for a double is compared as text."""
    if isinstance(value, dt.timedelta):
        return "duration", value // _MICROSECOND
    if isinstance(value, dt.datetime):
        since = value - _EPOCH.replace(tzinfo=value.tzinfo and dt.UTC)
        return "instant" if value.tzinfo else "local_time", since // _MICROSECOND
    if isinstance(value, float) or (isinstance(value, int) and abs(value) < 2**53):
        return "number", float(value)
    return "long_number", level_name(value)
