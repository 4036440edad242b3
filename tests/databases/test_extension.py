"""The C aggregate and the extension's installation, as someone with only SQL uses them."""

import contextlib
import subprocess
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from contract import assert_summarises, table
from databases.servers import PASSWORD
from databases.stores import PACKED, PARALLEL
from numpy.testing import assert_allclose
from sandwiches import assert_errors_match, uneven

import onescan
from onescan.cli import run
from onescan.sources.sql.aggregate import unpack

psycopg = pytest.importorskip("psycopg")


def covariance(packed):
    moments = unpack(np.array(packed)).moments
    return moments.scatter / (moments.weight - 1)


@pytest.mark.parametrize("width", [1, 7, 8, 9, 98, 99, 130])
def test_any_width_in_a_parallel_plan(aggregate, width):
    values = np.random.default_rng(width).normal(size=(700, width)).cumsum(axis=1) + 1e8
    frame = pd.DataFrame(values).add_prefix("x")
    frame.iloc[::13, -1] = np.nan
    name = aggregate.put(frame)
    with aggregate.connect() as connection:
        connection.execute(PARALLEL)
        plan = connection.execute(f"EXPLAIN SELECT onescan.summarize(ARRAY[x0]) FROM {name}")
        assert "Partial Aggregate" in str(plan.fetchall())
        summary = onescan.summarize(onescan.source(connection, table=name))
    assert summary.notes[0].startswith("Method aggregate")
    assert_summarises(summary, frame.dropna())


def test_groups_merge_to_the_whole(aggregate):
    frame = table(3000)
    frame.loc[frame.k == 0, "a"] = np.nan
    parts = f"SELECT onescan.summarize(ARRAY[a, b, c]) s FROM {aggregate.put(frame)} GROUP BY k"
    ((packed,),) = aggregate.server.run(f"SELECT onescan.merge(s) FROM ({parts}) parts")
    assert_allclose(covariance(packed), frame.dropna()[["a", "b", "c"]].cov(), rtol=1e-12)
    assert unpack(np.array(packed)).dropped == (frame.k == 0).sum()


@pytest.mark.parametrize("width", [97, 98])
def test_weights_at_the_limit_of_arguments_in_a_parallel_plan(aggregate, width):
    values = np.random.default_rng(width).normal(size=(700, width))
    frame = pd.DataFrame(values).add_prefix("x").assign(w=[2.0, 3] * 349 + [1, 0.5])
    name = aggregate.put(frame)
    with aggregate.connect() as connection:
        connection.execute(PARALLEL)
        summary = onescan.summarize(onescan.source(connection, table=name), weights="w")
        statement = f"SELECT onescan.summarize(ARRAY[x0], w) FROM {name}"
        assert unpack(np.array(connection.execute(statement).fetchone()[0])).is_relative
    assert summary.notes[0].startswith("Method aggregate")
    assert_allclose(summary.cov(), np.cov(values.T, aweights=frame.w), atol=1e-12)
    expected = sm.WLS(frame.x0, sm.add_constant(frame.x1), frame.w).fit().llf
    assert_allclose(onescan.regress(summary, "x0", "x1").log_likelihood, expected)


@pytest.mark.parametrize(
    ("call", "kind"),
    [
        ("summarize(ARRAY[a, b], w * 1e-12)", "aweights"),
        ("summarize(ARRAY[a, b], w * 1e12, 'relative')", "aweights"),
        ("summarize_values('relative', w, a, b)", "aweights"),
        ("summarize(ARRAY[a, b], w, 'counts')", "fweights"),
        ("summarize_values('counts', w, a, b)", "fweights"),
    ],
)
def test_the_kind_of_weight_passes_through_merge_to_the_functions(
    functions, server_session, call, kind
):
    frame = table().assign(w=lambda rows: rows.index % 5)
    parts = f"SELECT onescan.{call} s FROM {functions.put(frame)} GROUP BY k"
    whole = f"(SELECT onescan.merge(s) FROM ({parts}) parts)"
    statement = f"SELECT n, covariance FROM onescan.covariance({whole}, '{{a,b}}')"
    n, found = np.array(server_session.execute(statement).fetchall()).T
    assert n[0] == (frame.w if kind == "fweights" else frame.w > 0).sum()
    assert_allclose(found, np.cov(frame[["a", "b"]].T, **{kind: frame.w}).ravel())


@pytest.mark.parametrize("other", ["", ", i, 'counts'"])
def test_kinds_of_weight_do_not_merge(aggregate, other):
    parts = " UNION ALL ".join(
        f"SELECT onescan.summarize(ARRAY[i]{weight}) s FROM generate_series(1, 3) i"
        for weight in (", 0.5", other)
    )
    with pytest.raises(psycopg.DataError, match="cannot merge relative weights"):
        aggregate.server.run(f"SELECT onescan.merge(s) FROM ({parts}) parts")


def test_as_a_window(aggregate):
    rows = aggregate.server.run(
        "SELECT onescan.summarize(ARRAY[i]) OVER (ORDER BY i) FROM generate_series(1, 70) i"
    )
    found = [covariance(packed).item() for (packed,) in rows[1:]]
    assert_allclose(found, [np.var(np.arange(n), ddof=1) for n in range(2, 71)])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("summarize('{}'::float8[])", "one dimension"),
        ("summarize('{{1,2},{3,4}}'::float8[])", "one dimension"),
        ("summarize(array_fill(1.0, ARRAY[5001]))", "1 to 5000"),
        ("summarize(array_fill(1.0, ARRAY[i]))", "expected 1 columns, as before, and got 2"),
        ("summarize('{1,-Infinity}'::float8[])", "value 2 of a row is infinite"),
        ("summarize(ARRAY[1e200 * i])", "too large to square"),
        ("summarize('{1}'::float8[], -1)", "not negative"),
        ("summarize('{1}'::float8[], 'Infinity')", "must be finite"),
        ("summarize_values(1, 1::float8, 'a'::text)", "value 2 of a row is not a float8"),
        ("summarize_values(1, VARIADIC ARRAY[1::float8])", "not a float8"),
        (
            "summarize('{1}'::float8[], i)",
            r"whole numbers.*'counts' \(n = 6\) or 'relative' \(n = 3\)",
        ),
        ("summarize_values(i, 1::float8)", "whole numbers"),
        ("summarize('{1}'::float8[], i, 'survey')", "'counts' or 'relative', not 'survey'"),
        ("summarize('{1}'::float8[], i, (ARRAY['counts', 'relative'])[i])", "same in every row"),
        ("summarize_values('counts', 1, 1::float8, 1)", "value 2 of a row is not a float8"),
        ("merge('{2,1,1,0,1,0,3,0,0,0,0,0,0,0}'::float8[])", "kind of weight is unknown"),
        ("merge('{2,1,1,0,1,0,0,0,0,0,0,0,0,0}'::float8[])", "no kind of weight"),
        ("merge('{2,1,1,0,1,0,0,0,0,0}'::float8[])", "length is wrong"),
        ("merge('{1}'::float8[])", "format is unknown"),
        ("merge('{1,1e18,0,0,0,0}'::float8[])", "out of range"),
        ("merge('{1,5000,0,0,0,0}'::float8[])", "length is wrong"),
        ("merge('{1,1,1,0,1,0,0,NULL,0,0}'::float8[])", "NULL"),
        ("merge('{1,1,1,0,1,0,0,NaN,0,0}'::float8[])", "NaN"),
        ("merge('{1,1,1,0,-1,0,0,0,0,0}'::float8[])", "count is negative"),
        ("merge('{1,1,2,0,2,0,0,0,0,-1}'::float8[])", "variance is negative"),
        (
            f"merge(CASE i WHEN 1 THEN ARRAY{PACKED} ELSE '{{1,1,1,0,1,0,0,0,0,0}}' END)",
            "expected 2",
        ),
    ],
)
def test_bad_input_is_an_error(aggregate, call, message):
    with aggregate.connect() as connection:
        with pytest.raises(psycopg.Error, match=message):
            connection.execute(f"SELECT onescan.{call} FROM generate_series(1, 3) i")
        assert connection.execute("SELECT 1").fetchone() == (1,)


def test_damaged_summaries_are_judged_alike_by_the_server_and_the_library(aggregate):
    rng = np.random.default_rng(0)
    odd = [np.nan, np.inf, -1.0, 0.0, 0.5, 1.0, 3.0, 5000.0, 2.0**31, -(2.0**63), 1e-320]
    with aggregate.connect() as connection:
        for _ in range(300):
            packed = np.resize(np.array(PACKED, float), rng.choice([15, 15, 15, 10, 6, 21, 1]))
            packed[rng.integers(len(packed), size=2)] = rng.choice(odd, 2)
            try:
                expected = unpack(packed).moments.weight
            except onescan.DataError:
                with pytest.raises(psycopg.DataError, match="not a result"):
                    connection.execute("SELECT onescan.merge(%b)", [packed.tolist()])
            else:
                merged = connection.execute("SELECT onescan.merge(%b)", [packed.tolist()])
                assert merged.fetchone()[0][4] == expected


def test_fuzzed_rows_give_numpys_answer_or_an_error(aggregate):
    rng, answered = np.random.default_rng(1), 0
    odd = [None, np.nan, np.inf, -np.inf, 0.0, -1.0, 1e-320, 1e200, -1e308]
    statement = """
        SELECT onescan.summarize(cells::float8[], weight, 'counts')
        FROM unnest(%s::text[], %s::float8[]) given(cells, weight)"""
    with aggregate.connect() as connection:
        for _ in range(200):
            cells = rng.normal(size=(rng.choice([1, 5, 64, 65, 130]), rng.integers(2, 20)))
            cells = np.abs(cells).astype(object)
            cells.flat[rng.integers(cells.size, size=2)] = rng.choice(odd, 2)
            rows = [str(row).replace("None", "NULL")[1:-1] for row in cells[:, 1:].tolist()]
            first = rng.integers(-9, 9)
            rows = [f"[{first}:{first + cells.shape[1] - 2}]={{{row}}}" for row in rows]
            misshapen = rng.random() < 0.1 and len(rows) > 1
            if misshapen:
                rows[-1] = str(rng.choice(["{}", "{{1},{2}}", "{" + "1," * 20 + "1}"]))
            values, arguments = cells.astype(float), [rows, cells[:, 0].tolist()]
            if misshapen or np.isinf(values).any() or (values[:, 0] < 0).any():
                with pytest.raises(psycopg.Error, match=r"expected|finite"):
                    connection.execute(statement, arguments)
            elif (np.abs(values) > 1e100).any():
                with contextlib.suppress(psycopg.errors.NumericValueOutOfRange):
                    assert np.isfinite(connection.execute(statement, arguments).fetchone()).all()
            else:
                found = unpack(np.array(connection.execute(statement, arguments).fetchone()[0]))
                whole = values[~np.isnan(values).any(axis=1)]
                assert found.dropped == len(values) - len(whole)
                if (weight := whole[:, 0].sum()) > 1e-9:
                    expected = np.cov(whole[:, 1:].T, aweights=whole[:, 0], ddof=0) * weight
                    assert_allclose(found.moments.scatter, expected, atol=1e-10)
                    answered += 1
    assert answered > 30


def test_no_rows_give_null(aggregate):
    statement = "SELECT onescan.summarize(a), onescan.merge(a) FROM unnest('{1,2}'::int[]), "
    statement += "CAST(NULL AS float8[]) a"
    assert aggregate.server.run(statement) == [(None, None)]


def test_without_the_aggregate(aggregate):
    url, query = aggregate.server.url("bare"), "SELECT i AS a FROM generate_series(1, 9) i"
    assert onescan.summarize(onescan.source(url, query=query)).notes[0].startswith("Method sql")
    wide = (
        "SELECT "
        + ", ".join(f"i + {n} AS x{n}" for n in range(20))
        + " FROM generate_series(1, 9) i"
    )
    assert onescan.summarize(onescan.source(url, query=wide)).notes[0].startswith("Method stream")
    with pytest.raises(onescan.Error, match="onescan postgres install"):
        onescan.summarize(onescan.source(url, query=query, method="aggregate"))


def test_the_aggregate_installs_where_python_cannot_find_onescan(aggregate, capsys):
    server = aggregate.server
    server.run("CREATE DATABASE plain")
    url = server.url("plain")
    assert not run(
        ["postgres", "install", url, f"--folder={server.folder}", "--python-path=/nowhere"]
    )
    out, err = capsys.readouterr()
    assert "table functions were not installed" in err
    assert PASSWORD[:6] not in out + err
    data = onescan.source(url, query="SELECT generate_series(1, 9)", method="aggregate")
    assert onescan.summarize(data).mean.item() == 5


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("'{1,2,3}', 10::float8, 100::float8", 321),
        ("'{1,2,3,4,5,6}', '{10,100}'::float8[]", 1 + 20 + 300 + 400 + 5000 + 60000),
        ("'{1,2,3}', '{10,NULL}'::float8[]", None),
        ("'{1,2,3}', 10::float8, NULL::float8", None),
        ("'{1,2}', 10::float8, 100::float8", "expected 3 or 6 coefficients"),
        ("'{1,NULL}', 10::float8", "none of them NULL"),
        ("'{1,2}', 'ten'::text", "not a float8"),
        ("'{1,2}', VARIADIC '{10}'::int[]", "not a float8"),
        ("'{1,2}', array_fill(0::float8, '{5001}')", "at most 5000"),
        ("'{}', 10::float8", "one dimension"),
    ],
)
def test_the_polynomial_checks_its_arguments(aggregate, arguments, expected):
    call = f"SELECT onescan._polynomial({arguments})"
    if isinstance(expected, str):
        with pytest.raises(psycopg.Error, match=expected):
            aggregate.server.run(call)
    else:
        assert aggregate.server.run(call) == [(expected,)]


def test_an_ordinary_user_can_use_it_but_not_install_it(aggregate, capsys):
    server, frame = aggregate.server, table()
    name = aggregate.put(frame)
    server.run(f"CREATE USER reader PASSWORD '{PASSWORD}'; GRANT SELECT ON {name} TO reader")
    url = server.url(user="reader")
    for method in ("aggregate", "sql", "stream"):
        assert_summarises(onescan.summarize(onescan.source(url, table=name, method=method)), frame)
    assert run(["postgres", "install", url]) == 1
    assert "Only a superuser" in capsys.readouterr().err


def test_installing_over_an_earlier_release_keeps_summaries_and_views(functions, install_command):
    server = functions.server
    server.run("CREATE DATABASE earlier")
    script = (Path(__file__).parent / "earlier_release.sql").read_text()
    library = next(server.folder.glob("*/onescan.so"))
    server.run(script.replace(":library", f"'{library}'"), "earlier")
    with pytest.raises(psycopg.Error, match="No module named"):
        server.run("SELECT * FROM regression", "earlier")
    query = "SELECT i AS a, i / 2.0 AS w FROM generate_series(1, 9) i"
    summary = onescan.summarize(onescan.source(server.url("earlier"), query=query), weights="w")
    assert_allclose(summary.cov(), np.cov(range(1, 10), aweights=range(1, 10)))
    data = onescan.source(server.url("earlier"), query=query, method="aggregate")
    assert onescan.summarize(data).n == 9
    frame = uneven()
    older = replace(functions, location=server.url("earlier"))
    older.connect = partial(server.connect, "earlier")
    for options in ({}, {"cluster": ["firm"]}):
        assert_errors_match(older.source(frame, method="aggregate"), frame, **options)
    with pytest.raises(onescan.Error, match=r"too old for weights.*postgres install"):
        onescan.summarize(data, weights="w")

    subprocess.run([*install_command, server.url("earlier")], check=True)
    rows = np.array([[1, 2], [2, 1], [4, 5], [7, 6], [9, 13]])
    with server.connect("earlier") as connection:

        def column(statement):
            return [value for (value,) in connection.execute(statement)]

        assert_allclose(covariance(*column("SELECT * FROM whole")), np.cov(rows.T))
        assert_allclose(column("SELECT covariance FROM covariance"), np.cov(rows.T).ravel())
        assert_allclose(column("SELECT estimate FROM regression"), np.polyfit(*rows.T, 1)[::-1])
        largest = np.linalg.eigvalsh(np.cov(rows.T))[-1]
        assert_allclose(column("SELECT max(variance) FROM components"), largest)
        pip = onescan.select(pd.DataFrame(rows, columns=["x", "y"]), "y").inclusion.pip
        assert_allclose(column("SELECT pip FROM inclusion"), pip)
        assert_allclose(column("SELECT probability FROM models WHERE size = 1"), pip)
        assert_allclose(covariance(*column("SELECT * FROM fresh")), np.cov([1, 2, 3]))

        # That release's summary of the rows 1 and 3, with the weights 0.5 and 1.5.
        old = "SELECT '{1,1,2,0,2,0,0,1,1.5,1.5}'::float8[] s"
        new = "SELECT onescan.summarize(ARRAY[5], 3, 'counts')"
        both = f"(SELECT onescan.merge(s) FROM ({old} UNION ALL {new}) parts)"
        expected = np.cov([1, 3, 5], aweights=[0.5, 1.5, 3], ddof=0) * 5 / 4
        assert_allclose(
            column(f"SELECT covariance FROM onescan.covariance({both}, '{{x}}')"), expected
        )


def test_a_release_with_a_further_option_keeps_views_and_calls(functions, install_command):
    server, install = functions.server, [*install_command, functions.server.url("shorter")]
    server.run("CREATE DATABASE shorter")
    subprocess.run(install, check=True)
    nameless = "proname = 'select' AND proargtypes[0] = 'float8[]'::regtype"
    ((definition, signature),) = server.run(
        f"SELECT pg_get_functiondef(oid), oid::regprocedure::text FROM pg_proc WHERE {nameless}",
        "shorter",
    )
    shorter = definition.replace(", threads integer DEFAULT 1", "")
    assert shorter != definition
    query = """SELECT pip FROM onescan.select(
        (SELECT onescan.summarize(ARRAY[i, i % 4]) FROM generate_series(1, 9) i), '{x,y}', 'y')"""
    for statement in (f"DROP FUNCTION {signature}", shorter, f"CREATE VIEW pips AS {query}"):
        server.run(statement, "shorter")

    subprocess.run(install, check=True)
    rows = pd.DataFrame({"x": range(1, 10), "y": np.arange(1, 10) % 4})
    for statement in (query, "SELECT * FROM pips"):
        assert_allclose(
            server.run(statement, "shorter")[0], onescan.select(rows, "y").inclusion.pip
        )
