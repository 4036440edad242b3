"""Simple comparisons leave the column as an index has it."""

import pytest
from sqlglot import exp

import onescan

_ROWS = {
    "postgres": """SELECT i AS k, i::float8 AS x, i::real AS dose, i::numeric(9, 2) AS cost,
        's' || i AS s, DATE '2000-01-01' + i AS d,
        (DATE '2000-01-01' + i)::timestamptz AS z FROM generate_series(1, 5000) i""",
    "mariadb": """SELECT seq AS k, seq + 0e0 AS x, CAST(seq AS FLOAT) AS dose, seq + 0.00 AS cost,
        concat('s', seq) AS s, DATE '2000-01-01' + INTERVAL seq DAY AS d,
        DATE '2000-01-01' + INTERVAL seq DAY AS z FROM seq_1_to_5000""",
    "sqlite": "SELECT 1 AS k, 1.5 AS x, 1.5 AS dose, 1.5 AS cost, 's' AS s",
}
_CONDITIONS = [
    "k = 5",
    "k IN (1, '2')",
    "x BETWEEN 1 AND 3.5",
    "dose = 2",
    "cost = 2.5",
    "s = 's1'",
]
_OF_DATES = ["d < '2000-01-05'", "z BETWEEN '2000-01-03' AND '2000-01-05'"]


@pytest.mark.parametrize("engine", _ROWS)
def test_indexes_serve(request, engine):
    store = request.getfixturevalue(engine)
    name, conditions = store.new_name(), _CONDITIONS + _OF_DATES * (engine != "sqlite")
    store.run(f"CREATE TABLE {name} AS {_ROWS[engine]}")
    if engine == "mariadb":
        store.run(f"ALTER TABLE {name} MODIFY z TIMESTAMP NULL")
    for column in {where.split()[0] for where in conditions}:
        store.run(f"CREATE INDEX {name}_{column} ON {name} ({column})")
    if engine == "postgres":
        store.run(f"ANALYZE {name}")
    for where in conditions:
        data = onescan.source(store.location, table=name, where=where)
        with data._database.session() as session:
            select = session.sql(exp.select("*").from_(data._relation(session, ()).source))
            plan = session.rows(f"EXPLAIN {'QUERY PLAN' * (engine == 'sqlite')} {select}")
        used = plan[0][5] if engine == "mariadb" else str(plan)
        assert f"{name}_{where.split()[0]}" in (used or ""), (where, plan)
