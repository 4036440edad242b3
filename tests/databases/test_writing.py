"""Results going back: as tables, and as SQL that scores rows in place."""

import contextlib
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from contract import NUMBERS, assert_summarises, table
from numpy.testing import assert_allclose

import onescan
from onescan.cli import run
from onescan.output import database

# Dies with every table made, and with more rows than SQLite keeps back from its file.
KILLED_WRITE = """
import os, signal, sys
import pandas as pd, pyarrow as pa
import onescan
from onescan.output import database

def die_at_the_last_table(session, target, rows, create=database._create):
    if "piece" not in rows.column_names:
        return create(session, target, rows)
    create(session, target, pa.table({"piece": range(20), "content": [bytes(2**18)] * 20}))
    os.kill(os.getpid(), signal.SIGKILL)

database._create = die_at_the_last_table
summary = onescan.summarize(pd.DataFrame({"a": [1, 2]}))
onescan.write(summary, *sys.argv[1:], replace=True)
"""


def tables_of(store):
    listing = {
        "sqlite": "SELECT name FROM sqlite_master",
        "postgres": "SELECT tablename FROM pg_tables",
    }.get(store.dialect, "SHOW TABLES")
    return set(store.run(listing).iloc[:, 0])


def test_a_summary_is_readable_and_loads_again(store):
    frame = table()[NUMBERS].rename(columns={"a": "it's \\ 身長 %s"}) + 1e8
    summary, name = onescan.summarize(frame), f'{store.new_name()} "x"; 5%'
    assert onescan.write(summary, store.location, name) == (name, f"{name}_saved")
    rows = store.run(f"SELECT * FROM {store.quoted(name)}")
    stored = rows.pivot(index="variable", columns="other", values="covariance")
    assert_allclose(stored.loc[frame.columns, frame.columns], frame.cov(), rtol=1e-8)
    loaded = onescan.load(store.location, table=name)
    assert loaded.cov().equals(summary.cov())
    assert_summarises(loaded + summary, pd.concat([frame, frame]))


def test_groups_are_stacked(store):
    frame = table()
    frame["N"] = pd.to_datetime("2020-01-01") + pd.to_timedelta(
        frame.pop("k").replace(2, None), "D"
    )
    name = store.new_name()
    onescan.write(onescan.summarize(frame, by="N"), store.location, name)
    rows = store.run(f"SELECT * FROM {name} WHERE variable = 'a' AND other = 'a'")
    assert_allclose(rows["mean"], frame.groupby("N", dropna=False).a.mean())
    assert rows.by_N.isna().tolist() == [False, False, True]
    assert_summarises(
        onescan.load(store.location, table=name)[None], frame[frame.N.isna()][NUMBERS]
    )


def test_each_results_tables(store):
    frame, name = table().assign(twin=lambda rows: rows.b), store.new_name()
    fit = onescan.regress(frame, "a", folds=3)
    assert f"{name}_cross_validation" in onescan.write(fit, store.location, name)
    stored = store.run(f"SELECT * FROM {name}_coefficients").set_index("name").astype(float)
    assert_allclose(stored, fit.coefficients, rtol=1e-15)
    onescan.write(onescan.regress(frame.assign(a=frame.b), "a"), store.location, name, replace=True)
    assert f"{name}_cross_validation" not in tables_of(store)

    pca = onescan.pca(frame, components=2)
    onescan.write(pca, store.location, name := store.new_name())
    assert_allclose(store.run(f"SELECT * FROM {name}_loadings").loading, pca.loadings.T.stack())


def test_a_selection_and_its_chain(store):
    selection = onescan.select(table(), "a", sampler="gibbs", sweeps=200)
    name = store.new_name()
    onescan.write(selection, store.location, name)
    onescan.write(selection.draws, store.location, f"{name}_chain")
    assert_allclose(store.run(f"SELECT pip FROM {name}_inclusion").pip, selection.inclusion.pip)
    assert store.run(f"SELECT * FROM {name}_sizes").name.tolist() == list(selection.sizes.index)
    draws = store.run(f"SELECT * FROM {name}_chain WHERE variable = 'b'")
    assert len(draws) == selection.draws.indicators().b.sum()


def test_nothing_is_written_over_unasked(store):
    summary, name = onescan.summarize(table()), store.new_name()
    store.put(table(5), f"{name}_saved")
    before = tables_of(store)
    with pytest.raises(onescan.Error, match=f"already has '{name}_saved'.*replace=True"):
        onescan.write(summary, store.location, name)
    assert tables_of(store) == before
    store.run(f"CREATE VIEW {name} AS SELECT 1 AS a")
    with pytest.raises(onescan.Error, match="is a view"):
        onescan.write(summary, store.location, name, replace=True)
    assert len(store.run(f"SELECT * FROM {name}_saved")) == 5


def test_replacing_leaves_nothing_of_the_earlier_result(store):
    frame, name = table(), store.new_name()
    before = tables_of(store)
    for thing in (
        onescan.summarize(frame, by="k"),
        onescan.regress(frame.assign(twin=frame.b), "a", folds=3, factors="k"),
        onescan.pca(frame),
        onescan.select(frame, "a", folds=3),
        onescan.sensitivity(frame, "a"),
        onescan.regress(frame, "a", by="k"),
        onescan.summarize(frame),
        frame,
    ):
        made = onescan.write(thing, store.location, name, replace=True)
        assert tables_of(store) - before == set(made)
    with pytest.raises(onescan.DataError, match="No summary or result"):
        onescan.load(store.location, table=name)


def test_replacing_drops_no_table_that_the_earlier_result_did_not_write(store, capsys):
    frame, name = table(), store.new_name()
    before = tables_of(store)
    onescan.write(frame, store.location, name)
    store.put(table(5), f"{name}_cross_validation")
    onescan.write(onescan.pca(frame), store.location, name, replace=True)
    store.run(f"UPDATE {name}_loadings SET loading = 2 * loading")
    made = onescan.write(onescan.regress(frame, "a"), store.location, name, replace=True)
    own = {name, f"{name}_cross_validation", f"{name}_loadings"}
    assert tables_of(store) - before == own.union(made)
    assert f"Kept '{name}_loadings'" in capsys.readouterr().err

    other = onescan.regress(frame[:50], "a").coefficients
    onescan.write(other, store.location, f"{name}_coefficients", replace=True)
    onescan.write(frame, store.location, name, replace=True)
    assert tables_of(store) - before == own | {f"{name}_coefficients"}


@pytest.mark.parametrize("columns", [["a", "b"], ["piece", "content"]])
def test_a_table_that_is_only_named_like_a_saved_result_stays(store, columns):
    name = store.new_name()
    store.put(pd.DataFrame([[1, 2]], columns=columns), f"{name}_saved")
    onescan.write(table(), store.location, name, replace=True)
    assert len(store.run(f"SELECT * FROM {name}_saved")) == 1


@pytest.mark.parametrize("ending", ["_models", "_saved"])
def test_replacing_never_writes_over_a_table_that_was_not_named(store, ending):
    frame, name = table(), store.new_name()
    if ending != "_saved":
        onescan.write(onescan.regress(frame, "a"), store.location, name)
    store.put(pd.DataFrame({"own": [7]}), name + ending)
    before = tables_of(store)
    with pytest.raises(onescan.Error, match=f"made '{name}{ending}'"):
        onescan.write(onescan.select(frame, "a"), store.location, name, replace=True)
    assert store.run(f"SELECT own FROM {name}{ending}").own.tolist() == [7]
    assert tables_of(store) == before


def test_a_write_that_fails_leaves_the_earlier_tables(store, monkeypatch):
    frame, name = table(), store.new_name()
    onescan.write(onescan.summarize(frame), store.location, name)
    before, create = tables_of(store), database._create

    def fail_at_the_last_table(session, target, rows):
        create(session, target, rows)
        if "piece" in rows.column_names:
            session.rows("SELECT * FROM absent")

    monkeypatch.setattr(database, "_create", fail_at_the_last_table)
    with pytest.raises(onescan.DataError, match="Cannot write to"):
        onescan.write(onescan.summarize(frame[:9]), store.location, name, replace=True)
    assert tables_of(store) == before
    assert set(store.run(f"SELECT n FROM {name}").n) == {len(frame)}
    assert_summarises(onescan.load(store.location, table=name), frame)


def test_a_write_that_is_killed_leaves_the_earlier_tables(store):
    frame, name = table(), store.new_name()
    onescan.write(onescan.summarize(frame), store.location, name)
    killed = subprocess.run([sys.executable, "-c", KILLED_WRITE, store.location, name])
    assert killed.returncode == -signal.SIGKILL
    assert_summarises(onescan.load(store.location, table=name), frame)
    assert set(store.run(f"SELECT n FROM {name}").n) == {len(frame)}


def test_values_that_sql_lacks_are_stored_as_they_print(store):
    frame = pd.DataFrame(
        {
            "month": pd.PeriodIndex(["2020-01", None], freq="M"),
            "band": pd.cut([1, 2], [0, 1, 2]),
            "huge": np.array([2**64 - 1, 1], "uint64"),
            "span": pd.to_timedelta([1.5, None], "D"),
            "half": np.array([0.5, 1], "float16"),
            "noon": pd.to_datetime(["2020-01-01 12:00"] * 2).tz_localize("Asia/Tokyo"),
        }
    )
    frame["noon"] = frame.noon.dt.as_unit("ns")
    onescan.write(frame, store.location, name := store.new_name())
    rows = store.run(f"SELECT * FROM {name}")
    assert rows.iloc[0, :5].tolist() == [
        "2020-01",
        "(0, 1]",
        str(2**64 - 1),
        "1 days 12:00:00",
        0.5,
    ]
    assert rows.iloc[1].isna().tolist() == [True, False, False, True, False, False]
    assert (pd.to_datetime(rows.noon, utc=True) == frame.noon).all()


def test_an_index_is_kept_and_row_numbers_never_become_a_variable(sqlite):
    frame = table().assign(odd=lambda rows: rows.index % 2)
    means = frame.groupby(["k", "odd"]).a.mean()
    onescan.write(means, sqlite.location, "means")
    pd.testing.assert_frame_equal(sqlite.run("SELECT * FROM means"), means.reset_index())
    onescan.write(some := frame[frame.a > 1], sqlite.location, "part")
    assert sqlite.run("SELECT name FROM part").name.tolist() == list(map(str, some.index))
    assert_summarises(onescan.summarize(onescan.source(sqlite.location, table="part")), some)


def test_postgres_takes_a_name_whole_and_as_text(postgres):
    with pytest.raises(onescan.Error, match="over 63 bytes"):
        onescan.write(pd.DataFrame({"é" * 32: [1]}), postgres.location, postgres.new_name())
    name = postgres.new_name() + "\\' x"
    with postgres.connect() as connection:
        connection.execute("SET standard_conforming_strings = off")
        onescan.write(table(1), connection, name)
        with pytest.raises(onescan.Error, match="already has"):
            onescan.write(table(1), connection, name)


def test_the_commands(sqlite, tmp_path, capsys):
    frame, place = table(), sqlite.location
    first, second = str(tmp_path / "first.onescan"), str(tmp_path / "second.onescan")
    onescan.summarize(frame).save(first)
    assert not run(["write", first, place, "--table", "sums"])
    assert not run(["load", place, "--table", "sums", "-o", second])
    assert_summarises(onescan.load(second), frame)
    for arguments, message in [
        (["write", first, place, "--table", "sums"], "write over it with --replace"),
        (["write", first, place, "--table", "chain", "--draws"], "not one selection"),
        (["load", place, "--table", "other"], "It has 'sums'."),
        (["load", place], "a database with the --table"),
    ]:
        assert run(arguments) == 1
        assert message in capsys.readouterr().err


def test_a_write_never_commits_a_users_transaction(store):
    rows, name = store.put(table(5)), store.new_name()
    with contextlib.closing(store.connect()) as connection:
        execute = connection.execute if store.dialect == "duckdb" else connection.cursor().execute
        execute("BEGIN")
        execute(f"DELETE FROM {rows}")
        joins = store.dialect in ("postgres", "sqlite")
        with contextlib.nullcontext() if joins else pytest.raises(onescan.Error, match="End it"):
            onescan.write(table(3), connection, name)
        execute("ROLLBACK")
    assert name not in tables_of(store)
    assert len(store.run(f"SELECT * FROM {rows}")) == 5


def test_a_damaged_stored_summary_is_named(sqlite):
    onescan.write(onescan.summarize(table()), sqlite.location, "s")
    for content in ("substr(content, 1, 99)", "NULL", "'text'"):
        sqlite.run(f"UPDATE s_saved SET content = {content}")
        with pytest.raises(onescan.DataError, match=r"'s_saved' of .*shop.sqlite is damaged"):
            onescan.load(sqlite.location, table="s")


def test_a_file_of_another_kind_is_left_alone(tmp_path):
    path = tmp_path / "notes.db"
    path.write_text("a,b\n1,2\n")
    with pytest.raises(onescan.Error, match="not a database"):
        onescan.write(table(), path, "t", replace=True)
    assert path.read_text() == "a,b\n1,2\n"


@pytest.mark.parametrize("missing", ["drop", "mean"])
def test_scoring_sql_sees_the_gaps_that_sqlite_imports_as_text(sqlite, missing):
    name = sqlite.put(table(40).assign(large=2**60 + 1 + np.arange(40) ** 2 * 2**45))
    sqlite.run(f"UPDATE {name} SET b = IIF(k, '', 'NA') WHERE rowid % 4 = 0")
    data = onescan.source(sqlite.location)
    fit = onescan.regress(data, "a", missing=missing)
    scores = sqlite.run(fit.sql("sqlite", name)).astype(float)
    assert_allclose(scores.squeeze(), np.squeeze(fit.predict(data)), rtol=0, atol=1e-9)
    assert scores.isna().sum().item() == (10 if missing == "drop" else 0)


@pytest.mark.parametrize("missing", ["drop", "mean"])
def test_scoring_sql_equals_predict_and_transform(store, missing):
    frame = table(80).rename(columns={"b": 'b "é"; --'})
    frame["c"] += 1e8
    frame["word"] = pd.Series(np.array(["it's", "It's", "a\\b"])[frame.pop("k")], dtype="str")
    frame["flag"], frame["single"] = frame.a > 1, (frame.a * 8).round().astype("float32")
    frame["large"] = (frame.a.abs() ** 0.5 * 1e9).astype("int32")
    frame.loc[::9, "c"] = np.nan
    name = store.put(frame.reset_index(names="id"))
    data = onescan.source(store.location, table=name, id="id")
    options = {"factors": "word", "missing": missing}
    models = [onescan.regress(data, "a", **options), onescan.select(data, "a", **options)]
    pca = onescan.pca(data, scale=True, components=3, missing=missing)
    for model, expected in [
        *((one, one.predict(data)) for one in models),
        (pca, pca.transform(data)),
    ]:
        scores = store.run(model.sql(store.dialect, name, keep="id")).set_index("id").sort_index()
        assert_allclose(scores.astype(float).squeeze(), np.squeeze(expected), rtol=0, atol=1e-9)
        assert list(expected.index) == list(scores.index)


def test_scoring_sql_is_null_where_a_relation_is_broken(store):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(40, 2)), columns=["a", "y"])
    frame = frame.assign(id=np.arange(40), kind=["u", "v"] * 20, k=0.0)
    frame["b"] = frame.a / 3 + (frame.kind == "v")
    fit = onescan.regress(frame, "y", ["a", "b", "k"], factors="kind")
    frame.loc[0, "k"], frame.loc[1, "b"], frame.loc[2, "kind"] = 1, 9, "v"
    scores = store.run(fit.sql(store.dialect, store.put(frame), keep="id"))
    assert sorted(scores.id[scores.prediction.isna()]) == [0, 1, 2]
