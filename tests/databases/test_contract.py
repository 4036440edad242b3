"""The sources' contract on every engine and method, and what summing in place must add to it."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from contract import NUMBERS, SourceContract, assert_summarises, table

import onescan


def untidy(rows=400):
    """Gaps, weights with zeros, two groupings and three factors, all at once."""
    frame, rng = table(rows), np.random.default_rng(5)
    frame["y"] = frame.a - frame.b + rng.normal(size=rows)
    frame["w"] = rng.choice([0, 0.5, 1, 3], rows)
    for name, levels in {"g": 2, "f": 4, "h": 3}.items():
        frame[name] = rng.integers(0, levels, rows).astype(float)
    for name in ("a", "c", "y", "w", "g", "f"):
        frame.loc[rng.random(rows) < 0.05, name] = np.nan
    frame.loc[frame.g == 1, "c"] = frame.c.fillna(30)
    return frame


def assert_alike(found, expected):
    """`expected` is from memory, whose summaries the contract checks against NumPy."""
    assert found.names == expected.names
    assert found.n == pytest.approx(expected.n)
    for part in ("used", "dropped", "missing", "imputed", "weight_kind"):
        assert getattr(found.row_counts, part) == getattr(expected.row_counts, part)
    assert found.imputations == pytest.approx(expected.imputations)
    np.testing.assert_allclose(found.mean, expected.mean, rtol=1e-12, atol=1e-12)
    np.testing.assert_allclose(found.cov(), expected.cov(), rtol=1e-8, atol=1e-9)


def about_gaps(ranking):
    return [
        sorted(re.findall(r"\w+", note))
        for note in ranking.attrs["notes"]
        if " missing value" in note
    ]


class EngineContract(SourceContract):
    method = "stream"

    @pytest.fixture
    def put(self, request):
        store = request.getfixturevalue(self.engine)
        return lambda frame: store.source(frame, method=self.method)

    def test_the_method_is_told(self, put):
        assert f"Method {self.method}:" in onescan.summarize(put(table())).notes[0]


class InPlaceContract(EngineContract):
    method = "sql"
    # A parallel sum differs in its last bits from run to run.
    same_bits = False

    @pytest.mark.parametrize(
        ("missing", "factors"), [("drop", None), ("drop", ["f", "h"]), ("mean", ["f", "h", "k"])]
    )
    @pytest.mark.parametrize("kind", [None, "counts"])
    def test_every_option_at_once(self, put, missing, factors, kind):
        frame = untidy()
        options = {"by": "g", "weights": "w", "factors": factors, "missing": missing}
        options["weight_kind"] = kind
        found, expected = (onescan.summarize(data, **options) for data in (put(frame), frame))
        assert list(found) == list(expected) == [0, 1, None]
        for group in expected:
            assert_alike(found[group], expected[group])

    @pytest.mark.parametrize("missing", ["drop", "mean"])
    def test_groups_far_apart_keep_their_digits(self, put, missing):
        frame = table()
        frame["a"] += 1e8 * frame.k
        frame["b"] = frame.b.where(frame.k > 0, 0.1) - 1e8 * frame.k**2
        frame["f"] = np.arange(len(frame)) % 2
        frame.loc[::9, "a"] = np.nan
        groups = onescan.summarize(put(frame), by="k", factors="f", missing=missing)
        for key, rows in frame.groupby("k"):
            rows = rows.dropna() if missing == "drop" else rows.fillna(rows.mean())
            levels = pd.get_dummies(rows.f).rename(columns="f[{}]".format)
            assert_summarises(groups[key], rows[NUMBERS].join(levels))
        assert (groups[0].cov()["b"] == 0).all()

    def test_folds_with_factors_and_gaps(self, put):
        frame = untidy().drop(columns=["g", "h"])
        options = {"weights": "w", "factors": ["f", "k"], "missing": "mean"}
        found = onescan.summarize(put(frame), folds=4, **options)
        assert_alike(found, onescan.summarize(frame, **options))
        assert sum(fold.n for fold in found.folds) == found.n

    def test_a_weight_too_small_to_square(self, put):
        frame = table().assign(w=1.5)
        frame.loc[3, "w"] = 1e-200
        assert onescan.summarize(put(frame), weights="w").n == len(frame)

    @pytest.mark.parametrize("missing", ["drop", "mean"])
    @pytest.mark.parametrize(
        "options", [{}, {"always": ["a", "f"], "factors": "f", "weights": "w", "by": "g"}]
    )
    def test_screening(self, put, missing, options):
        frame = untidy()
        frame["b"] += 1e8
        found, expected = (
            onescan.screen(data, "y", ["a", "b", "c", "h"], keep=4, missing=missing, **options)
            for data in (put(frame), frame)
        )
        for group in expected if options else [None]:
            ours, theirs = (found[group], expected[group]) if options else (found, expected)
            pd.testing.assert_frame_equal(ours, theirs, atol=1e-9, rtol=0)
            assert "none left" in ours.attrs["notes"][0]
            assert about_gaps(ours) == about_gaps(theirs)

    def test_a_bad_weight_is_named(self, put):
        frame = table()
        frame.loc[3, "k"] = -2
        with pytest.raises(onescan.DataError, match=r"weight 'k' is -2"):
            onescan.summarize(put(frame), weights="k")

    def test_rows_that_all_have_gaps(self, put):
        frame = table()
        frame.loc[::2, "a"] = frame.loc[1::2, "b"] = np.nan
        with pytest.raises(onescan.DataError, match=r"300 of 300 rows.*'a' \(150\)"):
            onescan.summarize(put(frame))


class WideContract(InPlaceContract):
    def test_more_sums_than_a_statement_holds(self, put):
        values = np.random.default_rng(2).normal(size=(90, 70)).cumsum(axis=1) + 1e8
        frame = pd.DataFrame(values).add_prefix("x")
        assert_summarises(onescan.summarize(put(frame)), frame)

    def test_groups_that_differ_in_case_or_spaces_stay_apart(self, put):
        frame = table()
        frame["k"] = pd.Series(np.array(["a", "A", "a "])[frame.k], dtype="str")
        groups = onescan.summarize(put(frame), by="k")
        assert {key: one.n for key, one in groups.items()} == frame.k.value_counts().to_dict()

    def test_only_factors(self, put):
        frame = table()[["k"]]
        levels = pd.get_dummies(frame.k).rename(columns="k[{}]".format)
        assert_summarises(onescan.summarize(put(frame), factors="k"), levels)


class LongContract(EngineContract):
    holds_text = holds_no_rows = False
    odd_names = (*SourceContract.odd_names, "back\\slash", "SELECT")

    @pytest.fixture
    def put(self, request):
        store = request.getfixturevalue(self.engine)

        def put_long(frame):
            wide = frame.astype(float).rename_axis("who")
            cells = wide.reset_index().melt("who", var_name="what", value_name="how much")
            # Some gaps are NULL and some have no row.
            cells = cells[cells["how much"].notna() | (cells.who % 2 == 0)]
            shuffled = cells.sample(frac=1, random_state=0)
            source = store.source(shuffled, method=self.method, long=("who", "what", "how much"))
            # A long table has no order of columns: give it the frame's, as the contract expects.
            source.schema = replace(source.schema, names=("who", *frame.columns))
            return source

        return put_long

    def test_many_blocks_on_any_number_of_threads(self, put):
        frame = table(9000)[["a", "b"]]
        assert_summarises(onescan.summarize(put(frame), threads=3), frame)


class TestPostgresSums(WideContract):
    engine = "postgres"


class TestPostgresStream(EngineContract):
    engine = "postgres"


class TestPostgresAggregate(WideContract):
    engine, method = "aggregate", "aggregate"


class TestMariaDBSums(WideContract):
    engine, holds_infinities = "mariadb", False


class TestMariaDBStream(EngineContract):
    engine, holds_infinities = "mariadb", False


class TestSQLiteSums(WideContract):
    engine = "sqlite"


class TestSQLiteStream(EngineContract):
    engine = "sqlite"


class TestDuckDBSums(WideContract):
    engine = "duckdb"


class TestLongSums(LongContract, InPlaceContract):
    engine = "postgres"


class TestLongStream(LongContract):
    engine = "sqlite"


@pytest.mark.parametrize(
    "query",
    [
        "SELECT a, b, f FROM {}",
        "SELECT a, b, f FROM {} WHERE b > 0 ORDER BY a LIMIT 90",
        "SELECT a, b, f FROM {0} UNION ALL SELECT b, a, f FROM {0}",
    ],
)
def test_mariadb_deals_folds_in_the_order_of_reading_as_sqlite_does(mariadb, sqlite, query):
    frame = untidy()[["a", "b", "f"]].dropna()
    found, expected = (
        onescan.summarize(
            onescan.source(store.location, query=query.format(store.put(frame)), method="sql"),
            factors="f",
            folds=3,
        )
        for store in (mariadb, sqlite)
    )
    for ours, theirs in zip(found.folds, expected.folds, strict=True):
        assert_alike(ours, theirs)
