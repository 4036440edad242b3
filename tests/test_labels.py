"""A label is text: it keeps its spelling, and is the same level from any source."""

import datetime as dt
import io
import json
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import onescan

CASES = Path(__file__).parent / "data" / "cases" / "text"
DAY = dt.date(2024, 1, 5)
NOON = pd.Timestamp("2024-01-05 12:00", tz="UTC")
# Two values, as one source and as another would give them.
SPELLINGS = {
    "padded": (["01", "10"], [1, 10]),
    "with a point": (["2010.0", "2011.0"], [2010, 2011]),
    "in two files": (["2010", "2011"], ["2010.0", "2011.0"]),
    "decimals": ([Decimal("2.50"), Decimal("10.00")], [2.5, 10.0]),
    "long": ([2**63 + 1, 2**63 + 2], [Decimal(2**63 + 1), Decimal(2**63 + 2)]),
    "float32": (np.float32([0.1, 2.2]), np.float32([0.1, 2.2]).astype(float)),
    "truth": ([False, True], [0, 1]),
    "dates": ([DAY, dt.date(2024, 2, 1)], pd.to_datetime(["2024-01-05", "2024-02-01"])),
    "instants": (
        [NOON, NOON + pd.Timedelta("1D")],
        ["2024-01-05T07:00:00-05:00", "2024-01-06T12:00:00Z"],
    ),
    "durations": (pd.to_timedelta(["9h", "26h"]), ["09:00:00", "1 day, 2:00:00"]),
}


def table(cells, y=(1.0, 5.0, 3.0, 9.0)):
    return pd.DataFrame({"f": [*pd.Series(cells)] * 2, "y": y}).astype(
        {"f": pd.Series(cells).dtype}
    )


def run(*arguments):
    command = [sys.executable, "-m", "onescan", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_codes_with_one_value_are_separate_groups_and_levels():
    expected = {"250": 30, "250.0": 10, "250.00": 20, "250.1": 40, "250.10": 50, "401.9": 60}
    groups = onescan.summarize(CASES / "icd.csv", by="icd9")
    assert {code: one.mean["cost"] for code, one in groups.items()} == expected
    summary = onescan.summarize(CASES / "icd.csv", factors="icd9")
    assert summary.names[1:] == tuple(f"icd9[{code}]" for code in expected)
    assert any("'250.0'" in note and "as written" in note for note in summary.notes)


def test_a_number_is_refused_where_several_levels_have_its_value(tmp_path):
    rows = pd.read_csv(CASES / "icd.csv", dtype={"icd9": str})
    fit = onescan.regress(pd.concat([rows, rows]), "cost", factors="icd9")
    assert_allclose(fit.predict(CASES / "icd.csv"), rows.cost)
    assert_allclose(fit.predict(pd.DataFrame({"icd9": [401.9]})), [60])
    with pytest.raises(onescan.DataError, match=r"any of the model's '250.1', '250.10'.*as text"):
        fit.predict(pd.DataFrame({"icd9": [250.1]}))


def test_a_model_from_text_predicts_from_numbers_and_from_text():
    fit = onescan.regress(CASES / "codes.csv", "y", factors="state")
    assert list(fit.coefficients.index[1:]) == ["state[06]", "state[10]"]
    for types in ({}, {"state": str}, {"state": float}, {"state": "category"}):
        rows = pd.read_csv(CASES / "codes.csv", dtype=types)
        assert_allclose(fit.predict(rows), rows.groupby("state", observed=True).y.transform("mean"))


@pytest.mark.parametrize("swapped", [False, True])
@pytest.mark.parametrize("kind", SPELLINGS)
class TestTwoSpellings:
    @pytest.fixture
    def sides(self, kind, swapped):
        return [table(cells) for cells in SPELLINGS[kind][:: -1 if swapped else 1]]

    def test_predict(self, sides):
        assert_allclose(onescan.regress(sides[0], "y", factors="f").predict(sides[1]), [2, 7, 2, 7])

    def test_summaries_add_and_subtract(self, sides):
        first, second = (onescan.summarize(side, factors="f", folds=2) for side in sides)
        total = first + second
        assert total.names == (second + first).names
        assert_allclose(total.cov(), np.cov([[1, 5, 3, 9] * 2, [1, 0] * 4, [0, 1] * 4]))
        assert_allclose((total - second).mean, [4.5, 0.5, 0.5])

    def test_groups_add(self, sides):
        first, second = (onescan.summarize(side, "y", by="f") for side in sides)
        assert {(one.n, one.mean["y"]) for one in (first + second).values()} == {(4, 2), (4, 7)}
        assert all(first[group].mean["y"] == one.mean["y"] for group, one in second.items())


@pytest.mark.parametrize(
    "levels, cells",
    [
        (["1", "250.1"], ["01", "250.10"]),
        (["0.10000000149011612", "2"], np.float32([0.1, 2])),
        (["0.12345678901234568", "2"], ["0.1234567890123456789", "2"]),
        (["2", "MonthDayNano(months=1, days=2, nanoseconds=0)"], ["2", "32 days, 0:00:00"]),
    ],
)
def test_levels_as_format_1_names_them_still_predict(levels, cells):
    fit = onescan.regress(table(levels), "y", factors="f")
    assert_allclose(fit.predict(table(cells)), [2, 7, 2, 7])


def test_respelling_keeps_each_level_with_its_column():
    first = pd.DataFrame({"f": ["true", "false", "true"], "y": [1.0, 2, 4]})
    second = pd.DataFrame({"f": [0, 1, 2, 2], "y": [8.0, 16, 32, 64]})
    total = onescan.summarize(first, factors="f") + onescan.summarize(second, factors="f")
    rows = pd.concat([first, second.replace({"f": {0: "false", 1: "true", 2: "2"}})])
    expected = pd.get_dummies(rows).cov()
    assert total.names == ("y", "f[2]", "f[false]", "f[true]")
    assert_allclose(total.cov(), expected)


def test_parts_of_a_table_whose_spellings_differ_add_up_to_it():
    rows = pd.read_csv(CASES / "icd.csv", dtype={"icd9": str})
    total = onescan.summarize(rows[:4], factors="icd9") + onescan.summarize(
        rows[4:], factors="icd9"
    )
    assert len(total.names) == 7


@pytest.mark.parametrize(
    "cells, groups",
    [
        (["10", "2"], [2, 10]),
        (["2.5", "2"], [2, 2.5]),
        (["2010.0", "2011.0"], [2010.0, 2011.0]),
        (["10", "06"], ["06", "10"]),
        (["2.50", "2"], ["2", "2.50"]),
        (["2024-01-05", "2023-12-31"], [dt.date(2023, 12, 31), DAY]),
    ],
)
def test_a_files_groups_are_numbers_or_dates_where_no_label_changes(tmp_path, cells, groups):
    table(cells).to_csv(tmp_path / "t.csv", index=False)
    assert list(map(repr, onescan.summarize(tmp_path / "t.csv", "y", by="f"))) == [
        *map(repr, groups)
    ]


def test_a_decimal_comma_changes_no_digit_of_a_level(tmp_path):
    (tmp_path / "t.csv").write_text("f;y\n2,50;1,5\n2,5;2,25\n01;3\n")
    assert onescan.summarize(tmp_path / "t.csv", factors="f").names[1:] == (
        *("f[01]", "f[2.5]", "f[2.50]"),
    )


def test_each_row_finds_its_groups_model_from_another_source(tmp_path):
    rows = pd.DataFrame({"g": ["01", "06"] * 3, "x": [1, 1, 2, 2, 4, 4], "y": [1, 2, 2, 4, 4, 8]})
    onescan.regress(rows, "y", by="g").save(tmp_path / "m.onescan")
    rows.astype({"g": float}).to_parquet(tmp_path / "t.parquet")
    printed = run("predict", tmp_path / "m.onescan", tmp_path / "t.parquet")
    assert_allclose(pd.read_csv(io.StringIO(printed)).prediction, rows.y)


class TestKeep:
    NAMES = ("account", "state", "icd")

    @pytest.fixture
    def fit(self):
        return onescan.regress(CASES / "train.csv", "y")

    def test_cells_are_as_written(self, fit, tmp_path):
        expected = pd.read_csv(CASES / "new_ids.csv", dtype=str)[[*self.NAMES]]
        fit.save(tmp_path / "m.onescan")
        call = ["predict", tmp_path / "m.onescan", CASES / "new_ids.csv", "--keep", *self.NAMES]
        fit.predict(CASES / "new_ids.csv", keep=self.NAMES, output=tmp_path / "out.parquet")
        for found in (
            pd.read_csv(io.StringIO(run(*call)), dtype=str),
            pd.DataFrame(json.loads(run(*call, "--json"))["rows"]),
            pd.read_parquet(tmp_path / "out.parquet"),
            fit.predict(CASES / "new_ids.csv", keep=self.NAMES),
        ):
            assert found[[*self.NAMES]].astype(str).to_numpy().tolist() == expected.values.tolist()

    def test_plain_numbers_stay_numbers_unless_a_late_cell_would_change(self, fit, tmp_path):
        rows = pd.DataFrame({"a": 1, "b": 2, "n": range(300_000), "v": 0.25, "y": "3.50"})
        rows = rows.assign(late=["7"] * 299_999 + ["007"], day="2024-01-05")
        rows.to_csv(tmp_path / "t.csv", index=False)
        keep = ["n", "v", "y", "late", "day"]
        fit.predict(tmp_path / "t.csv", keep=keep, output=tmp_path / "out.parquet")
        for found in (
            pd.read_parquet(tmp_path / "out.parquet"),
            fit.predict(tmp_path / "t.csv", keep=keep),
        ):
            assert found[keep].iloc[-1].tolist() == [299_999, 0.25, 3.5, "007", DAY]

    def test_long_integers_beside_a_missing_one_keep_their_digits(self, fit):
        rows = pa.table({"id": [2**62 + 1, None], "a": [1, 2], "b": [3, 4]})
        assert fit.predict(rows, keep="id").id[0] == 2**62 + 1

    def test_text_output_respells_nothing(self, fit, tmp_path):
        (tmp_path / "t.csv").write_text(
            "a;b;phone;mark;k\n1,5;2;123 456;?;1,5\n2;3;654 321;x;2,5\n"
        )
        out, keep = tmp_path / "out.csv", ["phone", "mark", "k"]
        fit.predict(tmp_path / "t.csv", keep=keep, where="k < 2", output=out)
        assert pd.read_csv(out, dtype=str)[keep[:2]].values.tolist() == [["123 456", "?"]]

    def test_whole_floats_are_written_in_full(self, fit, tmp_path):
        rows = pd.DataFrame({"account": [1e11, np.nan], "a": 1, "b": 2})
        fit.predict(rows, keep="account", output=tmp_path / "out.csv")
        assert pd.read_csv(tmp_path / "out.csv", dtype=str).account[0] == "100000000000"


class TestJoin:
    def test_a_row_counter_does_not_win_over_an_id_that_pairs_other_rows(self):
        files = CASES / "join_a.csv", CASES / "join_b.csv"
        with pytest.raises(onescan.DataError, match="by 'no', and differently by 'mrn'"):
            onescan.join(*files)
        fit = onescan.regress(onescan.join(*files, id="mrn"), "y", "x")
        assert fit.coefficients.estimate["x"] == pytest.approx(0.1)

    @pytest.mark.parametrize("counter, other", [("id", "mrn"), ("no", "record")])
    def test_nor_under_other_names(self, counter, other):
        first = pd.read_csv(CASES / "join_a.csv").rename(columns={"no": counter})
        second = pd.read_csv(CASES / "join_b.csv").rename(columns={"no": counter, "mrn": other})
        with pytest.raises(onescan.DataError, match="differently by 'mrn'"):
            onescan.join(first, second)

    @pytest.mark.parametrize(
        "mrn", [[505, 503, 501, None, 502], [505, 503, 501, 501, 502], [505, 603, 601, 604, 602]]
    )
    def test_nor_over_an_id_with_a_blank_a_repeat_or_few_matches(self, tmp_path, mrn):
        pd.read_csv(CASES / "join_a.csv").drop(columns="no").to_csv(tmp_path / "a.csv")
        pd.DataFrame({"mrn": mrn, "x": range(5)}).to_csv(tmp_path / "b.csv")
        with pytest.raises(onescan.DataError, match="differently by 'mrn'"):
            onescan.join(tmp_path / "a.csv", tmp_path / "b.csv")

    @pytest.mark.parametrize(
        "ours, theirs",
        [
            (["100000000000", "2.5", "1e+22"], [1e11, 2.5, 7.0]),
            (["7.0", "8.0", "9.0"], [7, 8, 10]),
            (["250", "250.0", "3"], ["250", "250.0", "4"]),
            (["18446744073709551614", "18446744073709551615", "1"], [2**64 - 2, 2**64 - 1, 2]),
        ],
    )
    def test_ids_keep_their_digits(self, tmp_path, ours, theirs):
        pd.DataFrame({"id": ours, "y": [1, 2, 4]}).to_csv(tmp_path / "t.csv", index=False)
        second = pd.DataFrame({"id": theirs, "x": [10, 20, 80]})[::-1]
        summary = onescan.summarize(onescan.join(tmp_path / "t.csv", second, id="id"))
        assert summary.cov().loc["x", "y"] == pytest.approx(5)


def test_predict_says_that_a_total_has_no_row(tmp_path, capsys):
    (tmp_path / "t.csv").write_text("shop,a,b\nA,1,2\nB,5,6\nC,2,2\nTotal,8,10\n")
    assert len(onescan.regress(CASES / "train.csv", "y").predict(tmp_path / "t.csv")) == 3
    assert "Total,8,10" in capsys.readouterr().err


def test_a_match_by_value_between_two_texts_is_told(capsys):
    first, second = table(["1.1", "2"]), table(["1.10", "2"])
    onescan.regress(first, "y", factors="f").predict(second)
    assert "Took '1.10' in 'f' to be the level '1.1'" in capsys.readouterr().err
    total = onescan.summarize(first, by="f") + onescan.summarize(second, by="f")
    assert "Took the group '1.1' to be '1.10'." in total["1.10"].notes


def test_a_missing_prediction_is_a_row_for_other_readers(tmp_path):
    rows = pd.DataFrame({"a": [None, 1, None, None, 5], "b": 2})
    onescan.regress(CASES / "train.csv", "y").predict(rows, output=tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv").prediction.isna().equals(rows.a.isna())
