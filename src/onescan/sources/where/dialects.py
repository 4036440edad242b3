"""The operations that conditions are built from, in each engine's SQL.

An operation means the same wherever it is listed, and an engine that lacks one cannot be given a
condition that needs it. Numbers are doubles, or exact where an operation says "whole". Timestamps
have no zone, and durations are microseconds.
"""

from onescan.sources.where.literals import FINITE, NUMERAL

# In DuckDB's syntax, and so plain that sqlglot can rewrite it for any engine.
PORTABLE = {
    "double": "CAST({0} AS DOUBLE)",
    "double literal": "CAST('{0}' AS DOUBLE)",
    "whole": "CAST({0} AS DECIMAL(38, 0))",
    "whole mod": "({0} % {1})",
    "still whole": "{0}",
    "without nan": "{0}",
    "text": "{0}",
    "bytes": "{0}",
    "timestamp": "CAST({0} AS TIMESTAMP)",
    "date literal": "CAST('{0}' AS DATE)",
    "timestamp literal": "CAST('{0}' AS TIMESTAMP)",
    "instant literal": "CAST('{0}+00:00' AS TIMESTAMPTZ)",
}

_NAN = "NULLIF({0}, CAST('NaN' AS DOUBLE PRECISION))"
_SPARK = PORTABLE | {
    "without nan": _NAN,
    # This drops a collation.
    "text": "CAST({0} AS TEXT)",
    "like": "({0} LIKE {1} ESCAPE '!')",
    **{part: f"{part}({{0}})" for part in ("year", "month", "day")},
}

_COMMON = PORTABLE | {
    "trunc": "trunc({0})",
    "floor": "floor({0})",
    "ceil": "ceil({0})",
    "sqrt": "sqrt({0})",
    "exp": "exp({0})",
    "ln": "ln({0})",
    "log10": "log10({0})",
    "log2": "log2({0})",
    "power": "power({0}, {1})",
    "as text": "CAST({0} AS TEXT)",
    "concat": "({0} || {1})",
    "length": "length({0})",
    "substring": "substr({0}, {1}, {2})",
    "replace": "replace({0}, {1}, {2})",
    "ltrim": "ltrim({0}, ' ')",
    "rtrim": "rtrim({0}, ' ')",
    "like": "({0} LIKE {1} ESCAPE '!')",
}
_PARTS = ("year", "month", "day", "hour", "minute")

# What DuckDB and PostgreSQL share.
_STANDARD = _COMMON | {
    "without nan": _NAN,
    "text": "CAST({0} AS TEXT)",
    "bytes": '({0} COLLATE "C")',
    "like": "({0} COLLATE \"C\" LIKE {1} ESCAPE '!')",
    "double": "CAST({0} AS DOUBLE PRECISION)",
    "double literal": "CAST('{0}' AS DOUBLE PRECISION)",
    "shortest decimal": "CAST(CAST({0} AS TEXT) AS DOUBLE PRECISION)",
    "utc": "timezone('UTC', {0})",
    "in zone": "timezone({1}, {0})",
    "date_trunc": "date_trunc('{1}', {0})",
    "add interval": "({0} {2} {1})",
    **{
        part: f"CAST(extract({part} FROM {{0}}) AS BIGINT)"
        for part in (*_PARTS, "dow", "doy", "week")
    },
    "second": "CAST(floor(extract(second FROM {0})) AS BIGINT)",
}

_DUCKDB = _STANDARD | {
    "whole": "CAST({0} AS HUGEINT)",
    "whole div": "({0} // {1})",
    "numeral": NUMERAL,
    "matches": "regexp_full_match({0}, '{1}')",
    "first match": "regexp_extract({0}, '{1}')",
    "lower": "lower({0})",
    "upper": "upper({0})",
    "parse timestamp": "TRY_CAST(regexp_extract({0}, '{1}') AS TIMESTAMP)",
    "parse time": "epoch_us(TRY_CAST({0} AS TIME))",
    "timestamp text": "strftime({0}, '%Y-%m-%d %H:%M:%S')",
    "duration": "epoch_us({0})",
    "difference": "(epoch_us({0}) - epoch_us({1}))",
    "add months": "({0} + to_months({1}))",
    "add duration": "({0} + to_microseconds(CAST({1} AS BIGINT)))",
}

_EPOCH = "(extract(epoch FROM {}) * 1000000)"
_LOG2 = "(ln({0}) / ln(CAST(2 AS DOUBLE PRECISION)))"
_POSTGRES = _STANDARD | {
    "whole": "CAST({0} AS NUMERIC)",
    "whole div": "div({0}, {1})",
    "log10": "log({0})",
    "log2": f"CASE WHEN power(2, round({_LOG2})) = {{0}} THEN round({_LOG2}) ELSE {_LOG2} END",
    "numeral": NUMERAL,
    "matches": "({0} COLLATE \"C\" ~ '^(?:{1})$')",
    "first match": "substring({0} COLLATE \"C\" FROM '{1}')",
    # Its own functions follow the locale.
    **{
        case: f"CASE WHEN {{0}} COLLATE \"C\" ~ '^[ -~]*$' "
        f'THEN {case}({{0}} COLLATE "C") ELSE translate({{0}}, {{1}}, {{2}}) END'
        for case in ("lower", "upper")
    },
    # The cast ignores an offset, but would round a seventh decimal.
    "parse timestamp": "CAST(CASE WHEN {0} COLLATE \"C\" LIKE '%._______%' "
    "THEN substring({0} COLLATE \"C\" FROM '{1}') ELSE {0} END AS TIMESTAMP)",
    # Five times as fast as a pattern, but a day that does not exist raises an error.
    "casts as a date": "CASE WHEN {0} COLLATE \"C\" LIKE '____-__-__' "
    'THEN {0}::date::text = {0} COLLATE "C" '
    "WHEN {0} COLLATE \"C\" LIKE '____-__-__ __:__:__' "
    'THEN {0}::timestamp::text = {0} COLLATE "C" '
    "WHEN {0} COLLATE \"C\" LIKE '____-__-__T__:__:__' "
    "THEN {0}::timestamp::text = replace({0} COLLATE \"C\", 'T', ' ') END",
    "parse time": _EPOCH.format("CAST({0} AS TIME)"),
    "timestamp text": "to_char({0}, 'YYYY-MM-DD HH24:MI:SS')",
    "duration": _EPOCH.format("{0}"),
    "difference": _EPOCH.format("{0} - {1}"),
    "add months": "({0} + {1} * INTERVAL '1 month')",
    "add duration": "({0} + {1} * INTERVAL '1 microsecond')",
}

# A FLOAT as text has six digits, and may need nine.
_ROUNDED = [f"round({{0}} + 0e0, {places} - floor(log10(abs({{0}}))))" for places in range(5, 9)]
_UNICODE = "CONVERT({0} USING utf8mb4) COLLATE utf8mb4_unicode_520_ci"
_MYSQL = _COMMON | {
    "shortest decimal": "CASE "
    + " ".join(f"WHEN CAST({one} AS FLOAT) = {{0}} THEN {one}" for one in _ROUNDED)
    + " ELSE {0} + 0e0 END",
    "whole": "CAST({0} AS DECIMAL(65, 0))",
    "whole div": "CAST(({0} - {0} % {1}) / {1} AS DECIMAL(65, 0))",
    "trunc": "truncate({0}, 0)",
    "text": "CONVERT({0} USING utf8mb4)",
    "as text": "CONVERT({0} USING utf8mb4)",
    "bytes": "CAST(CONVERT({0} USING utf8mb4) AS BINARY)",
    "concat": "concat({0}, {1})",
    "length": "char_length({0})",
    "ltrim": "ltrim({0})",
    "rtrim": "rtrim({0})",
    "like": "(CONVERT({0} USING utf8mb4) COLLATE utf8mb4_bin LIKE {1} ESCAPE '!')",
    "numeral": FINITE,
    "matches": "(CONVERT({0} USING utf8mb4) COLLATE utf8mb4_bin REGEXP '^(?:{1})$')",
    "first match": "regexp_substr({0}, '{1}')",
    "lower": f"CONVERT(lower({_UNICODE}) USING utf8mb4)",
    # It has no capital ß.
    "upper": f"CONVERT(replace(upper({_UNICODE}), _utf8mb4 x'C39F', _utf8mb4 x'E1BA9E') "
    "USING utf8mb4)",
    "timestamp": "CAST({0} AS DATETIME(6))",
    "timestamp literal": "CAST('{0}' AS DATETIME(6))",
    "parse timestamp": "CAST(regexp_substr({0}, '{1}') AS DATETIME(6))",
    "parse time": "(time_to_sec(CAST({0} AS TIME(6))) * 1000000)",
    "timestamp text": "date_format({0}, '%Y-%m-%d %H:%i:%s')",
    "duration": "(time_to_sec({0}) * 1000000)",
    "difference": "timestampdiff(MICROSECOND, {1}, {0})",
    "add months": "({0} + INTERVAL ({1}) MONTH)",
    "add duration": "({0} + INTERVAL ({1}) MICROSECOND)",
    **{part: f"{part}({{0}})" for part in (*_PARTS, "second")},
    "dow": "(dayofweek({0}) - 1)",
    "doy": "dayofyear({0})",
    "week": "week({0}, 3)",
}

# A timestamp is text of one width. The functions named onescan_* are in sqlite.py.
_DATE = (
    "CASE WHEN {0} GLOB '????-??-?? ??:??:??' THEN {0} || '.000000' "
    "WHEN {0} GLOB '????-??-??' THEN {0} || ' 00:00:00.000000' "
    "WHEN {0} GLOB '????-??-??T??:??:??' THEN replace({0}, 'T', ' ') || '.000000' "
    "WHEN {0} GLOB '????-??-?? ??:??:??.??????' AND substr({0}, 21) NOT GLOB '*[^0-9]*' "
    "THEN {0} ELSE %s({0}) END"
)
# julianday() turns 30 February into a day in March, so only a real date comes back the same.
_PLAIN_DATE = (
    "({0} >= '0001-' AND CASE length({0}) WHEN 10 THEN date(julianday({0})) = {0} "
    "WHEN 19 THEN datetime(julianday({0})) IN ({0}, replace({0}, 'T', ' ')) "
    "WHEN 26 THEN datetime(julianday(substr({0}, 1, 19))) || '.' = substr({0}, 1, 20) "
    "AND substr({0}, 21) NOT GLOB '*[^0-9]*' END)"
)
_MICROSECONDS = "(strftime('%s', substr({0}, 1, 19)) * 1000000 + substr({0}, 21))"
_SQLITE = _COMMON | {
    "double": "CAST({0} AS REAL)",
    # Its own reading of a decimal may be off in the last bit.
    "double literal": "onescan_number('{0}')",
    "whole": "{0}",
    "whole div": "({0} / {1})",
    # An integer that overflows becomes a double. abs() of this one raises an error instead.
    "still whole": "CASE typeof({0}) WHEN 'real' THEN abs(-9223372036854775808) ELSE {0} END",
    # Its own make log10(1000) less than 3.
    "log10": "onescan_log10({0})",
    "log2": "onescan_log2({0})",
    "text": "CAST({0} AS TEXT)",
    "bytes": "({0} COLLATE BINARY)",
    "like": "({0} GLOB {2})",
    "matches": "onescan_matches({0}, '{1}')",
    **{
        case: f"CASE WHEN {{0}} GLOB '*[^ -~]*' THEN onescan_{case}({{0}}) ELSE {case}({{0}}) END"
        for case in ("lower", "upper")
    },
    "read number": "onescan_number({0})",
    "read whole": "onescan_whole({0})",
    # The tests in SQL spare most cells a call to Python.
    **{
        f"read {name}": f"CASE WHEN {_PLAIN_DATE} THEN {_DATE % slow} ELSE {slow}({{0}}) END"
        for name, slow in (("wall clock", "onescan_wall_clock"), ("utc", "onescan_utc"))
    },
    "plainly a date": _PLAIN_DATE,
    "valid wall clock": _DATE % "onescan_wall_clock",
    "valid utc": _DATE % "onescan_utc",
    "read time": "CASE WHEN time(julianday({0})) = {0} "
    "THEN strftime('%s', '1970-01-01 ' || {0}) * 1000000 "
    "WHEN instr({0}, ':') THEN onescan_time({0}) END",
    "timestamp": "({0} || '.000000')",
    "timestamp literal": "'{0}'",
    "timestamp text": "substr({0}, 1, 19)",
    "difference": f"({_MICROSECONDS} - {_MICROSECONDS.replace('{0}', '{1}')})",
    "add months": "onescan_add({0}, {1}, 0)",
    "add duration": "onescan_add({0}, 0, {1})",
    **{
        part: f"CAST(strftime('%{code}', substr({{0}}, 1, 19)) AS INTEGER)"
        for part, code in zip((*_PARTS, "second", "dow", "doy"), "YmdHMSwj", strict=True)
    },
    # The week is that of its Thursday.
    "week": "((strftime('%j', substr({0}, 1, 10), '-3 days', 'weekday 4') + 6) / 7)",
}

# These are given their own SQL.
NATIVE = {"duckdb": _DUCKDB, "postgres": _POSTGRES, "mysql": _MYSQL, "sqlite": _SQLITE}
# Engines that ignore letter case unless told otherwise.
_CASELESS = ("tsql", "fabric", "teradata", "singlestore")


def operations_of(dialect: str) -> dict[str, str]:
    if dialect in _CASELESS:
        return {name: sql for name, sql in PORTABLE.items() if name != "bytes"}
    return _SPARK if dialect in ("spark", "databricks") else NATIVE.get(dialect, PORTABLE)
