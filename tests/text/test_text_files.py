"""Compression, several files, workbooks, pipes, and files too long or wide for one chunk."""

import io
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from contract import assert_summarises, table
from hypothesis import given, settings
from hypothesis import strategies as st

import onescan
from onescan.sources.base import Request
from onescan.sources.text import files, records


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table.csv"


def compressed(frame, path):
    if path.suffix == ".zst":
        with pa.CompressedOutputStream(str(path), "zstd") as file:
            file.write(frame.to_csv(index=False).encode())
    else:
        frame.to_csv(path, index=False)
    return path


@pytest.mark.parametrize("ending", ["gz", "bz2", "xz", "zst", "zip"])
def test_compressed_whole_and_truncated(tmp_path, ending):
    path = compressed(table(), tmp_path / f"table.csv.{ending}")
    assert_summarises(onescan.summarize(path), table())
    path.write_bytes(path.read_bytes()[:-6])
    with pytest.raises(onescan.DataError, match=rf"csv.{ending} is truncated"):
        onescan.summarize(path)


@pytest.mark.parametrize("name", ["table.csv", "table.csv.gz"])
def test_rows_are_estimated(tmp_path, monkeypatch, small_chunks, name):
    monkeypatch.setattr(files, "_HEAD_BYTES", 2**19)
    path = compressed(table(20_000), tmp_path / name)
    assert onescan.source(path).estimated_rows() == pytest.approx(20_000, rel=0.15)


def test_files_may_differ_in_order_and_form(tmp_path):
    frame = table()
    frame[:0].to_csv(tmp_path / "0.csv", index=False)
    frame[:100].to_csv(tmp_path / "1.csv", index=False)
    frame.iloc[100:200, ::-1].to_csv(tmp_path / "2.csv", index=False, sep=";", decimal=",")
    frame[200:].rename(columns=str.upper).to_csv(tmp_path / "3.csv", index=False)
    assert_summarises(onescan.summarize(tmp_path / "*.csv"), frame)
    frame[["a", "b"]].to_csv(tmp_path / "4.csv", index=False)
    with pytest.raises(onescan.ColumnError, match=r"4.csv lacks 'c', 'k'"):
        onescan.summarize(tmp_path / "*.csv")
    assert onescan.summarize(tmp_path / "*.csv", ["a", "b"]).n == 600


def test_standard_input_can_be_scanned_and_opened_again(monkeypatch):
    content = table().to_csv(index=False).encode()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    data = onescan.source("-")
    assert_summarises(onescan.summarize(data), table())
    assert_summarises(onescan.summarize(onescan.source(data, id="k")), table().drop(columns="k"))


@pytest.mark.usefixtures("small_chunks")
class TestDeepInTheFile:
    @pytest.mark.parametrize("sep, decimal", [(",", "."), (";", ","), (";", "."), ("\t", ",")])
    def test_a_first_decimal(self, path, sep, decimal):
        frame = (table(2000) * 9).round().astype(int).astype(object)
        frame.loc[1900, "a"] = 2.6
        path.write_text(frame.to_csv(index=False, sep=sep).replace(".", decimal))
        assert_summarises(onescan.summarize(path), frame)

    def test_a_first_value(self, path):
        frame = table().assign(word=None, never=None)
        frame.loc[:250, "a"] = np.nan
        frame.loc[290, "word"] = "late"
        frame.to_csv(path, index=False)
        assert_summarises(onescan.summarize(path, missing="drop"), frame.iloc[251:, :4])
        assert list(onescan.summarize(path, "b", by="word")) == ["late", None]

    def test_a_word_after_blank_rows_and_quoted_newlines(self, path):
        frame = table().astype(object).assign(note='two\n"lines",')
        frame.loc[250, "b"] = "oops"
        path.write_text(frame.to_csv(index=False).replace('"\n-', '"\n\n  \n-'))
        for threads in (1, 3):
            with pytest.raises(onescan.DataError, match="'oops' in row 251 "):
                onescan.summarize(path, threads=threads)
        assert_summarises(onescan.summarize(path, "a"), table()[["a"]])

    def test_a_totals_row(self, path):
        frame = table().set_index(pd.Index(range(300), name="row"))
        pd.concat([frame, frame.sum().to_frame("Total").T]).to_csv(path)
        summary = onescan.summarize(path)
        assert_summarises(summary, frame)
        assert any("totals" in note for note in summary.notes)

    def test_a_first_accent(self, path):
        table().assign(town=["Bern"] * 298 + ["Zürich"] * 2).to_csv(path, encoding="cp1252")
        groups = onescan.summarize(path, by="town")
        assert list(groups) == ["Bern", "Zürich"]
        assert any("Windows-1252" in note for note in groups["Bern"].notes)

    def test_a_cut(self, path):
        path.write_text(table().to_csv(index=False)[:-30])
        with pytest.raises(onescan.DataError, match=r"row 300 .*truncated"):
            onescan.summarize(path, "a")

    def test_parts_run_in_any_order(self, path):
        table().to_csv(path, index=False)
        parts = list(onescan.source(path).parts(Request(("a",), block_rows=20)))
        blocks = [block for part in reversed(parts) for block in part()]
        assert len(parts) > 3 and max(map(len, blocks)) <= 20
        for block in blocks:
            np.testing.assert_array_equal(block.values[0], table().a[block.row_numbers - 1])


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.text('ab,"\n', max_size=5), min_size=2, max_size=12), st.integers(1, 9))
def test_chunks_end_between_records(cells, size):
    text = pd.DataFrame({"a": cells, "b": cells[::-1]}).to_csv(index=False, header=False)
    dialect, rows = records.Dialect(","), []
    for chunk, _ in dialect.chunks(text[at : at + size] for at in range(0, len(text), size)):
        found = dialect.split(chunk)
        rows += map(found.row, range(len(found)))
    assert rows == [[a.strip(), b.strip()] for a, b in zip(cells, cells[::-1], strict=True)]


def markers(samples=9, count=1600):
    values = np.random.default_rng(0).normal(size=(samples, count)).round(3)
    ids = [f"00{sample}" for sample in range(samples)]
    return pd.DataFrame(values, ids, [f"m{marker}" for marker in range(count)])


@pytest.mark.usefixtures("small_chunks")
class TestWide:
    def test_markers_in_columns(self, path):
        frame = markers(30)
        frame.iloc[20, 7] = np.nan
        frame.to_csv(path, na_rep="NA", quoting=2)
        chosen = ["m1599", "m7", "m0"]
        assert_summarises(onescan.summarize(path, chosen), frame[chosen].dropna())

    @pytest.mark.parametrize("corner", [False, "", "gene"])
    def test_markers_in_rows(self, path, corner):
        frame = markers()
        frame.T.to_csv(path, sep="\t", index_label=corner)
        data = onescan.source(path, transposed=True)
        request = Request(tuple(frame)[::-1], ("sample",), block_rows=4)
        blocks = [block for part in data.parts(request) for block in part()]
        np.testing.assert_array_equal(np.hstack([b.values for b in blocks]), frame.T[::-1])
        assert [id for b in blocks for id in b.cells["sample"].to_pylist()] == list(frame.index)

    def test_rows_of_text_and_columns_that_are_not_samples(self, path):
        path.write_text(
            "symbol,about,Entrez_Gene_Id,s1,s2,s3,s4\n"
            "a,kinase,7157,1,2,4,9\nsex,,,f,m,f,m\nb,none,672,1,oops,3,4\nc,,1,0,1,1,1\n"
        )
        data = onescan.source(path, transposed=True)
        assert onescan.summarize(data, "a", where="sex = 'f'").mean["a"] == 2.5
        assert onescan.summarize(data, "a", where="c = 1").mean["a"] == 5
        with pytest.raises(onescan.DataError, match="'b' holds 'oops' in sample 's2'"):
            onescan.summarize(data)

    def test_remarks_after_the_samples(self, path):
        path.write_text("gene,s1,s2,s3,remarks\na,1,2,6,checked\nsex,f,m,f,\nb,4,5,9,\n")
        summary = onescan.summarize(onescan.source(path, transposed=True))
        assert summary.mean.to_dict() == {"a": 3, "b": 6}
        assert any("'remarks', which are not samples" in note for note in summary.notes)

    def test_a_column_of_totals_is_no_sample(self, path):
        path.write_text("item,A,B,C,Total\nwages,1,2,3,6\nrent,4,6,5,15\n")
        summary = onescan.summarize(onescan.source(path, transposed=True))
        assert summary.mean.to_dict() == {"wages": 2, "rent": 5}
        assert any("'Total', which are not samples" in note for note in summary.notes)

    def test_a_sample_that_holds_only_words(self, path):
        path.write_text("var,S1,S2,S3\na,ND,2,3\nb,ND,6,5\n")
        with pytest.raises(onescan.DataError, match="'a' holds 'ND' in sample 'S1'"):
            onescan.summarize(onescan.source(path, transposed=True))
        assert onescan.summarize(onescan.source(path, transposed=True, na="ND")).dropped == 1


class TestWorkbooks:
    def test_decimal_commas_typed_as_text(self, tmp_path):
        frame = pd.DataFrame({"a": ["1,5", "2,25", 0.75], "b": [1.125, 2.375, 1]})
        frame.to_excel(path := tmp_path / "book.xlsx", index=False)
        with pytest.raises(onescan.DataError, match=r"'1,5'.*`decimal`"):
            onescan.summarize(path)
        summary = onescan.summarize(onescan.source(path, decimal=","))
        assert summary.mean.tolist() == pytest.approx([1.5, 1.5])

    def test_a_choice_of_sheet(self, tmp_path):
        with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
            table(20).to_excel(book, sheet_name="Old", index=False)
            table(20, 1).to_excel(book, sheet_name="New", index=False, startrow=2, startcol=1)
        with pytest.raises(onescan.DataError, match=r"'Old', 'New'.*`sheet`"):
            onescan.source(path)
        with pytest.raises(onescan.DataError, match="no sheet 'Newer'"):
            onescan.source(path, sheet="Newer")
        assert_summarises(onescan.summarize(onescan.source(path, sheet="new")), table(20, 1))

    def test_notes_dates_and_error_cells(self, tmp_path):
        frame = table(20).astype(object).assign(day=pd.Timestamp("2020-01-31"))
        frame.loc[3, "a"], frame.loc[15, "b"] = "#N/A", "#DIV/0!"
        with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
            pd.DataFrame({"About": ["Made up"]}).to_excel(book, sheet_name="Notes", index=False)
            frame.to_excel(book, sheet_name="Data", index=False)
        with pytest.raises(onescan.DataError, match="'b' holds '#DIV/0!' in row 16"):
            onescan.summarize(path)
        expected = table(20).drop(index=3, columns="b")
        assert_summarises(onescan.summarize(path, exclude="b"), expected)
        path.write_bytes(path.read_bytes()[:-200])
        with pytest.raises(onescan.DataError, match="truncated"):
            onescan.summarize(path)


@pytest.mark.parametrize(
    "name, options",
    [
        ("flights.csv.gz", {"usecols": ["dep_delay", "arr_delay"]}),
        ("growth.csv", {"index_col": 0}),
        ("riboflavin.csv.gz", {"usecols": ["y", "ABH_at"]}),
        ("gbm/joint_mirna.txt", {"sep": " "}),
        (
            "nist/Longley.dat",
            {"sep": r"\s+", "skiprows": 60, "names": ["y", *(f"x{i}" for i in range(1, 7))]},
        ),
    ],
)
def test_public_files(real_data, name, options):
    frame = pd.read_csv(real_data / name, **options).dropna()
    assert_summarises(onescan.summarize(real_data / name, list(frame)), frame)


def test_wpbc_as_uci_gives_it(real_data):
    frame = pd.read_csv(real_data / "wpbc/wpbc.data", header=None, na_values="?")
    frame = frame.rename(columns=lambda at: f"column{at + 1}").iloc[:, 2:].dropna()
    data = onescan.source(real_data / "wpbc/wpbc.data", id="column1")
    assert_summarises(onescan.summarize(data), frame)
