"""Random nested conditions pick the same rows from a database as from Arrow."""

import contextlib
import random

import pytest
from where.cases import TABLE
from where.picking import picked
from where.test_every_source import stored

import onescan

# A capital letter stands for a number, a text, a date or a condition.
_LEAVES = {
    "N": ["k", "k", "n", "x", "y", "dose", "cost", "flag", "0", "2", "-3", "0.1", "2.5", "null"],
    "S": ["s", "s", "'abc'", "'É'", "''", "null"],
    "D": [
        "d",
        "t",
        "z",
        "date '2024-02-01'",
        "timestamptz '2024-01-31 23:00:00-05'",
        "iso::timestamp",
    ],
    "C": ["flag", "x > 0", "s like 'a%'"],
}
_FORMS = {
    "N": [
        *(f"(N {sign} N)" for sign in ("+", "-", "*", "/", "//", "%")),
        *(f"{name}(N)" for name in ("abs", "sign", "floor", "ceil", "round", "sqrt", "-")),
        *(f"{name}(N, N)" for name in ("coalesce", "nullif", "greatest", "least")),
        *(f"{name}(D)" for name in ("month", "dayofweek", "week", "hour", "quarter")),
        *("round(N, 1)", "cast(N as bigint)", "length(S)", "if(C, N, N)", "date_diff('day', D, D)"),
    ],
    "S": [
        "lower(S)",
        "upper(S)",
        "(S || S)",
        "left(S, 2)",
        "coalesce(S, S)",
        "if(C, S, S)",
        "trim(S)",
    ],
    "D": [
        *(f"date_trunc('{unit}', D)" for unit in ("year", "quarter", "week", "day", "minute")),
        *("(D + interval 1 month)", "(D - interval 36 hour)", "coalesce(D, D)", "greatest(D, D)"),
    ],
    "C": [
        *(f"(({one}) {sign} ({one}))" for one in "NNSD" for sign in ("<", "=", ">=", "<>")),
        *("(C and C)", "(C or C)", "(not C)", "((N) is null)", "(N in (N, 1, 0.5))"),
        *("(S ilike '%c')", "(D between D and D)", "(D - D > 3)"),
    ],
}


def expression(rng, kind, depth):
    form = rng.choice((_FORMS if depth else _LEAVES)[kind])
    if not depth:
        return form
    return "".join(
        expression(rng, one, rng.randrange(depth)) if one in _FORMS else one for one in form
    )


@pytest.mark.parametrize("engine", ["sqlite", "postgres", "mariadb"])
def test_random_conditions(request, engine):
    rng, arrow = random.Random(engine), onescan.source(TABLE)
    connection, name = stored(request.getfixturevalue(engine))
    with contextlib.closing(connection):
        data = onescan.source(connection, table=name)
        for _ in range(150):
            where = expression(rng, "C", 4)
            assert picked(data, where) == picked(arrow, where), where
