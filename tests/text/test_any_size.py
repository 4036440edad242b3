"""What a file means does not depend on its size, or on how deep in it a cell stands."""

import numpy as np
import pandas as pd
import pytest
from contract import assert_summarises

import onescan
from onescan.sources.text.files import TextFile
from onescan.sources.text.table import Table

ROWS = 2000
RNG = np.random.default_rng(0)
NUMBERS = pd.DataFrame(RNG.normal(0, 9, (ROWS, 3)).round(2), columns=[*"aby"])
LABELLED = NUMBERS.rename("p{}".format).rename_axis("name")
CODES = [("7", "007"), ("1", "X"), ("1", "1234567890123456789"), ("1", "-1234567890123456789")]

pytestmark = pytest.mark.usefixtures("small_chunks")


def coded(usual, rare, at):
    table = NUMBERS.assign(code=[usual, "2"] * (ROWS // 2))
    table.loc[at : at + 9, "code"] = rare
    return table


@pytest.mark.parametrize("at", [0, 1900])
@pytest.mark.parametrize("usual, rare", CODES)
class TestCodes:
    def test_as_groups(self, save, usual, rare, at):
        table = coded(usual, rare, at)
        path = save(table.to_csv(index=False))
        files = [save(table[row : row + 1000].to_csv(index=False), f"{row}") for row in (0, 1000)]
        turned = onescan.source(save(table.T.to_csv(), "turned.csv"), transposed=True)
        joined = onescan.join(save(LABELLED[[]].assign(z=1).to_csv(), "z"), self.named(save, table))
        for data in (path, files, turned, joined):
            groups = onescan.summarize(data, "y", by="code")
            found = {code: summary.mean["y"] for code, summary in groups.items()}
            assert found == pytest.approx(table.groupby("code").y.mean().to_dict())

    def test_as_levels(self, save, usual, rare, at):
        table = coded(usual, rare, at)
        path = save(table.to_csv(index=False))
        scores = onescan.regress(path, "y", "code", factors="code").predict(path)
        np.testing.assert_allclose(np.ravel(scores), table.groupby("code").y.transform("mean"))

    def test_in_a_condition(self, save, usual, rare, at):
        path = save(coded(usual, rare, at).to_csv(index=False))
        assert onescan.summarize(path, "y", where=f"code = '{usual}'").n == ROWS // 2 - 5

    def named(self, save, table):
        return save(table.set_axis(LABELLED.index).to_csv(), "named.csv")


def test_late_long_ids_stay_apart(save):
    ids = [*map(str, range(ROWS - 2)), "1234567890123456788", "1234567890123456789"]
    path = save(NUMBERS.assign(account=ids).to_csv(index=False))
    assert onescan.summarize(path, "y", where=f"account = '{ids[-1]}'").n == 1


def test_a_late_code_is_its_value_where_used_as_a_number(save):
    table = coded("7", "007", 1900)
    assert_summarises(onescan.summarize(save(table.to_csv(index=False))), table.astype(float))


@pytest.mark.parametrize("rows", [40, ROWS])
class TestTotals:
    @pytest.mark.parametrize("shift", [0, 50])
    @pytest.mark.parametrize("labels", [False, True])
    def test_without_a_label(self, save, rows, shift, labels):
        table = LABELLED[:rows] + shift
        total = table.sum().round(2).to_frame("").T.to_csv(header=False, index=labels)
        path = save(table.to_csv(index=labels) + total)
        if not labels:
            with pytest.raises(onescan.DataError, match="skip_footer=1"):
                onescan.summarize(path)
        summary = onescan.summarize(onescan.source(path, skip_footer=None if labels else 1))
        assert_summarises(summary, table)
        assert any(total.strip() in note for note in summary.notes)

    @pytest.mark.parametrize("names", [["std"], ["min", "max"], ["count", "sem", "var", "median"]])
    def test_other_statistics(self, save, rows, names):
        table = LABELLED[:rows].sort_values("a")
        path = save(table.to_csv() + table.agg(names).round(3).to_csv(header=False))
        with pytest.raises(onescan.DataError, match=f"skip_footer={len(names)}` if it sums"):
            onescan.summarize(path)
        assert_summarises(onescan.summarize(onescan.source(path, skip_footer=len(names))), table)

    def test_a_large_last_row_stays(self, save, rows):
        table = pd.concat([NUMBERS[:rows], NUMBERS[:rows].agg(["sum"]) + 1])
        assert_summarises(onescan.summarize(save(table.to_csv(index=False))), table)

    @pytest.mark.parametrize("at", [0, -1])
    def test_a_firm_named_total_is_asked_about(self, save, rows, at):
        option = "skip_footer" if at else "skip_after_header"
        table = (LABELLED[:rows] + 50).rename({LABELLED[:rows].index[at]: "Total"})
        with pytest.raises(onescan.DataError, match=f"'Total,.*{option}=0"):
            onescan.summarize(path := save(table.to_csv()))
        assert_summarises(onescan.summarize(onescan.source(path, **{option: 0})), table)


@pytest.mark.parametrize("rows", range(30, 36))
def test_totals_of_a_wide_table_wherever_its_chunks_end(save, rows):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, 120)).round(3)).add_prefix("m")
    text = pd.concat([table, table.agg(["sum"]).round(3)]).to_csv()
    assert_summarises(onescan.summarize(save(text)), table)


@pytest.mark.parametrize("rows", [20, ROWS])
@pytest.mark.parametrize("blank", [",,,", '"","","",""', " , ,\t, "])
def test_blank_rows_change_no_summary(save, rows, blank):
    table = NUMBERS[:rows].assign(k=["u", "v"] * (rows // 2))
    table.loc[[3, 11], ["a", "b", "y"]] = np.nan
    clean = save(text := table.to_csv(index=False), "clean.csv")
    spaced = save(text.replace("\n", f"\n{blank}\n{blank}\n"))

    def summaries(path):
        return [
            onescan.summarize(path, folds=3),
            *onescan.summarize(path, by="k").values(),
            onescan.summarize(path, "a"),
            onescan.summarize(path, missing="mean"),
        ]

    for own, expected in zip(summaries(spaced), summaries(clean), strict=True):
        assert (own.n, own.dropped) == (expected.n, expected.dropped)
        np.testing.assert_allclose(own.mean, expected.mean)
        np.testing.assert_allclose(own.cov(), expected.cov())
        for fold, same in zip(own.folds, expected.folds, strict=True):
            np.testing.assert_allclose(fold.moments.mean, same.moments.mean)


def test_a_clean_file_is_read_once(save, monkeypatch):
    data = onescan.source(save(NUMBERS.assign(k=[1, 2] * 1000, time=range(ROWS)).to_csv()))
    data.estimated_rows()
    opened, open_ = [], TextFile.open
    monkeypatch.setattr(TextFile, "open", lambda file: opened.append(file) or open_(file))
    assert list(onescan.summarize(data, by="k", where="a > 0")) == [1, 2]
    assert len(opened) == 1


@pytest.mark.parametrize("rows", [300, 150_000])
@pytest.mark.parametrize(
    ("name", "columns"),
    [(name, ["no", "year", "score"]) for name in ("Max", "SD", "N")]
    + [("Total", ["year", "score"]), ("Total", ["season", "score"])],
)
def test_ids_and_years_do_not_make_a_last_row_a_statistic(save, rows, name, columns):
    at = np.arange(rows)
    table = pd.DataFrame(
        {"no": at + 1001, "year": 2015 + (at - rows) % 9, "season": 2020, "score": at * 7 % 90.5},
        index=[*map("p{}".format, at[:-1]), name],
    )[columns]
    table.loc[name, "score"] = 12.5
    data = save(table.to_csv())
    if name in ("Total", "SD"):
        with pytest.raises(onescan.DataError, match="skip_footer=0"):
            onescan.summarize(data)
        data = onescan.source(data, skip_footer=0)
    summary = onescan.summarize(data)
    assert summary.n == rows
    assert np.allclose(summary.mean, table.mean(), 1e-12)


@pytest.mark.parametrize("label", ["Total", ""])
def test_totals_both_above_and_below(save, label):
    table = LABELLED[:40]
    above, below = (table.sum().to_frame(name).T for name in ("Total", label))
    assert onescan.summarize(save(pd.concat([above, table, below]).to_csv())).n == 40


@pytest.mark.parametrize("at", [3, 100_000])
def test_a_quoted_cell_longer_than_a_block(save, at):
    table = pd.DataFrame({"note": "none", "x": np.arange(200_000) / 8})
    table.loc[at, "note"] = "word, " * 250_000
    summary = onescan.summarize(save(table.to_csv(index=False)), "x")
    assert (summary.n, summary.mean["x"]) == (len(table), pytest.approx(table.x.mean()))


def test_late_codes_in_many_columns_cost_one_pass(save, monkeypatch):
    at, names = np.arange(100_000), list("abcdef")
    table = pd.DataFrame({name: (at % 2).astype(str) for name in names} | {"x": at / 8})
    for place, name in enumerate(names):
        table.loc[50_000 + 9000 * place, name] = "007"
    passes, chunks = [], Table.chunks
    monkeypatch.setattr(Table, "chunks", lambda *given: passes.append(1) or chunks(*given))
    assert onescan.summarize(save(table.to_csv(index=False)), "x", factors=names).n == len(table)
    assert len(passes) == 1
