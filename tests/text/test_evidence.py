"""No row, digit or label changes on a guess, and what an error advises works."""

import csv
import io
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from folders import CASES, STUDIES
from text.reading import advice, summary_of

import onescan
from onescan import cli
from onescan.cli.command_line import for_the_shell
from onescan.sources.base import Request

TEXT = CASES / "text"
ROWS = "".join(f"p{at},{at % 7},{at % 5}\n" for at in range(12))


def cells(data, name, blank_rows=False):
    parts = onescan.source(data).parts(Request((), (name,), blank_rows=blank_rows))
    return [cell for part in parts for block in part() for cell in block.cells[name].to_pylist()]


@pytest.fixture(params=["whole", "in chunks"])
def repeats(request):
    """How often to repeat some rows, for a file within the sample or far beyond it."""
    if request.param == "whole":
        return 2
    request.getfixturevalue("small_chunks")
    return 2000


@pytest.mark.parametrize(
    "name, rows, column, mean",
    [
        ("checkbox.csv", 5, "income", 45_340),
        ("ip_refused.csv", 4, "latency", 4.59475),
        ("max.csv", 6, "q1", 20 / 6),
        ("all_first.csv", 5, "deaths", 454),
        ("total_overall.csv", 6, "sales", 112 / 6),
        ("cp1252.csv", 3, "Größe", 165.85 / 3),
        ("qualtrics.csv", 7, "Q2", 29),
        ("eurostat.tsv", 4, "2019", 3.8),
    ],
)
def test_a_file_with_one_reading(name, rows, column, mean):
    summary = summary_of(TEXT / name)
    assert (summary.n, summary.mean[column]) == (rows, pytest.approx(mean))
    assert not {"client", "channels"} & set(summary.names)


@pytest.mark.parametrize(
    "data, column, means",
    [
        (TEXT / "fuel.csv", "Preis", [1.774, 1774]),
        (TEXT / "three_decimals.csv", "preco", [5831.5, 5.8315]),
        (TEXT / "accounting.csv", "sales", [5420 / 5, 2810 / 3]),
        (TEXT / "headerless.csv", -1, [414 / 4, 2608 / 5]),
        (TEXT / "quote.tsv", "price", [1230 / 6, 870 / 3]),
        ("id,a,b\n1,3,7,\n2,5,9,4\n", "a", [9, 5]),
        ("name,a\nAnn,3\nBen,1\nCy,2\nMax,4\n", "a", [2, 2.5]),
        ("county,pop\nAlpha,100\nBeta,200\nGamma,150\nMedian,950\n", "pop", [150, 350]),
        ("name,x\nAl,1\nCy,2\nNed,3\nSE,4\nSD,5\n", "x", [2, 2.5]),
        ("k,x,y\nPoor,10,3\nGood,35,8\nPoor,12,1\nGood,28,4\nAverage,27,4\n", "y", [4, 4]),
        ("k,x\nPoor,18\nGood,22\nFair,20\nAverage,20\n", "x", [20, 20]),
        ("k,x\na,10\nb,20\n,30\n", "x", [15, 20]),
        ("g,Sales,Sales,Cost,Cost\n,2019,2020,2019,2020\nN,1,2,3,4\nS,4,5,6,8\n", -1, [6, 6]),
        (",a,a,b\n,mean,std,mean\nx,1,2,3\ny,4,5,6\n", -1, [4.5, 4.5]),
        ("400,450,500\n12,30,11\n22,81,43\n", -1, [27, 554 / 3]),
        ("0,1,2\n5,3,1\n2,8,6\n", -1, [3.5, 3]),
        ("Tokyo,37,21,5,9\nDelhi,28.5,14.8,3.1,2.5\nParis,11.1,10.5,2.2,0.5\n", -1, [1.5, 4]),
        ("Ort\tx\nA\t12.500\nB\t8.500\nC\t90\n", "x", [37, 7030]),
        ("Ort\tx\nA\t12,500\nB\t8,500\nC\t90\n", "x", [37, 7030]),
        ("id,age,weight\n1,40,70,1\n2,50,80,0\n", "age", [75, 45]),
        ("name,age,weight\nAl,40,70,5\nBo,50,80,2\n", "age", [75, 45]),
        ("name,a\nAnn,3\nBen,1\nCy,2\nTotal,9\n\nSource: us\n", "a", [2, 3.75]),
        ("name,a\nAll,9\nAnn,3\nBen,1\nCy,2\n", "a", [2, 3.75]),
        ("k,a,b\nA,1,2\nB,2,2\nC,3,2\nD,4,2\nE,5,2\nWorld,15,10\n", "a", [3, 5]),
        ("name,a\nAnn,3\n# Ben,1\nCy,2\n", "a", [2.5, 2]),
        ('sep=,\n"Two\nlines"\nname,a,b\nwho,first,second\nAnn,1,2\nBen,3,4\n', -1, [3, 3]),
        ("a,b\n" + "1,2\n" * 30 + "\nc,d,e\n" + "1,2,3\n" * 20, "e", [3]),
    ],
)
def test_each_piece_of_advice_gives_its_reading(save, data, column, means):
    path = data if isinstance(data, Path) else save(data)
    found = [summary_of(path, **options).mean for options in advice(path)]
    assert [one.iloc[-1] if column == -1 else one[column] for one in found] == pytest.approx(means)


@pytest.mark.parametrize("name", ["accounting.csv", "quote.tsv", "fuel.csv"])
def test_advice_at_the_shell(name, capsys):
    with pytest.raises(onescan.DataError) as error:
        summary_of(TEXT / name)
    found = re.findall(r"(?<= )(--\S+(?: \S+)?) if", for_the_shell(error.value))
    for words, options in zip(found, advice(TEXT / name), strict=True):
        assert not cli.run(["summarize", str(TEXT / name), *shlex.split(words), "--json"])
        assert json.loads(capsys.readouterr().out)["n"] == summary_of(TEXT / name, **options).n


def test_advice_counts_the_lines_already_skipped(save):
    path = save("junk\nmore\nname,a,b\nwho,first,second\nAnn,1,2\nBen,3,4\n")
    assert advice(path, skip=2) == advice(path) == [{"skip_after_header": 1}, {"skip": 3}]


def test_a_column_of_remarks_without_a_name():
    assert {"row_names": False} in advice(TEXT / "shifted.csv")
    assert summary_of(TEXT / "shifted.csv", row_names=False).mean["age"] == pytest.approx(40.2)


@pytest.mark.parametrize("name, word", [("absent.csv", "absent"), ("below_limit.csv", "<0.5")])
def test_words_in_the_first_rows_are_data(name, word):
    with pytest.raises(onescan.DataError, match=f"Column '(test1|lead)' holds '{word}'"):
        summary_of(TEXT / name)
    assert summary_of(TEXT / name, na=word).n == 4


@pytest.mark.parametrize(
    "name, above, transposed",
    [
        ("geo_series_matrix.txt", 11, True),
        ("cbio_patient.txt", 4, False),
        ("cbio_mrna.txt", 0, True),
    ],
)
@pytest.mark.parametrize("small", [False, True])
def test_study_files_open(request, name, above, transposed, small):
    if small:
        request.getfixturevalue("small_chunks")
    frame = pd.read_csv(STUDIES / name, sep="\t", skiprows=above, index_col=0).dropna()
    frame = frame.drop(columns="Entrez_Gene_Id", errors="ignore").select_dtypes("number")
    for skip in (None, above):
        mean = summary_of(STUDIES / name, transposed=transposed, skip=skip).mean
        assert mean.to_dict() == pytest.approx(frame.mean(axis=int(transposed)).to_dict())


@pytest.mark.parametrize(
    "separator, other, cell, value",
    [
        (",", "3.5", '"52,000"', 52_000),
        (";", "70,25", "1,859", 1.859),
        (";", "70,25", "1.859", 1859),
        (",", "192.168.100.101", "1.859", 1.859),
        ("\t", "0.125", "1.859", 1.859),
        (";", "1,3", "52,000", None),
        (";", "250.1", "1,859", None),
        (";", "250.1", "1.859", None),
        (",", '"70,25"', '"52,000"', None),
        (",", "07.30", '"1,859"', None),
        ("\t", "10.100.200.201", "1,859", None),
    ],
)
@pytest.mark.parametrize("late", ["neither", "the cell", "both"])
def test_what_another_column_tells(save, repeats, separator, other, cell, value, late):
    first = {"neither": (other, cell), "the cell": (other, "7"), "both": ("7", "7")}[late]
    rows = [("other", "x"), *[first] * repeats, *[(other, cell)] * 3]
    path = save("".join(separator.join(row) + "\n" for row in rows))
    if value is None:
        with pytest.raises(onescan.DataError, match="`decimal="):
            onescan.summarize(path, "x")
    else:
        total = 3 * value + repeats * (value if late == "neither" else 7)
        assert onescan.summarize(path, "x").mean["x"] == pytest.approx(total / (repeats + 3))


def test_notes_quote_what_was_left_out(save, repeats):
    body = "Ann,1,2\nBen,3,6\n" * repeats
    total = f"Total,{4 * repeats},{8 * repeats}"
    text = f"Sales {'x' * 99}\n\nname,a,b\n,(m),kg\n{body}# checked\n,,\n{total}\n\nSource: us\n"
    summary = summary_of(save(text + ",,\n" * 3 * repeats))
    assert (summary.n, summary.mean.tolist()) == (2 * repeats, [2, 4])
    notes = " ".join(summary.notes)
    for line in (f"Sales {'x' * 54}…", ",(m),kg", "# checked", total, "Source: us"):
        assert repr(line) in notes


def test_a_long_stated_footer(save, small_chunks):
    for rows in range(600, 700, 20):
        path = save("a,b\n" + "10,20\n" * rows + "this is a long footer line\n" * 40)
        assert summary_of(path, skip_footer=40).n == rows


def test_a_person_called_max_above_the_total(save):
    assert summary_of(save("name,a,b\nAnn,3,1\nBen,1,5\nMax,2,2\nTotal,6,8\n")).n == 3


class TestOneRowForEachRow:
    @pytest.fixture
    def model(self):
        return onescan.regress(TEXT / "train.csv", "y")

    def test_bare_separators(self, model):
        assert model.predict(TEXT / "new_gap.csv").isna().tolist() == [False, True, False]

    @pytest.mark.parametrize("blank", [",", '"",""', " , "])
    def test_at_any_size(self, model, save, repeats, blank):
        path = save(f",\na,b\n{blank}\n" + f"1,2\n\n{blank}\n5,6\n" * repeats + ",\n\n,\n")
        rows = [True, *[False, True, False] * repeats]
        assert model.predict(path).isna().tolist() == [*rows, True, True]
        noted = save(path.read_text() + "Source: us,\n")
        assert model.predict(noted).isna().tolist() == rows

    def test_a_first_row_of_dashes(self, model, save):
        data = onescan.source(save("name,a,b\n-,-,-\nBo,2,1\nCy,3,1\n"), na="-")
        assert model.predict(data).isna().tolist() == [True, False, False]

    @pytest.mark.parametrize("blank", ["", '""'])
    def test_one_column(self, save, repeats, blank):
        path = save("\na\n" + f"1\n{blank}\n5\n" * repeats + '""\n\n')
        assert cells(path, "a", blank_rows=True) == [*["1", None, "5"] * repeats, None]
        assert cells(path, "a") == ["1", "5"] * repeats

    @pytest.mark.parametrize("name", ["Zoe", "University of New South Wales", "Alien: Covenant"])
    def test_a_last_row_without_values(self, model, save, name):
        assert len(model.predict(save(f"name,a,b\n{ROWS}{name},,\n"))) == 13


@pytest.mark.parametrize(
    "text, rows, mean",
    [
        ("dose,x\n0%,1\n25%,2\n25%,3\n50%,4\n75%,5\n", 5, 3),
        ("year,shop,x\n2020,a,10\n2020,b,30\n2020,c,5\n2020,Total,45\n", 3, 15),
        ("no,shop,x\n1,a,10\n2,b,30\n3,c,5\n4,Total,45\n", 3, 15),
        ("shop,x\na,10\nb,30\nc,5\nTOTAL (n=3),45\n", 3, 15),
        ("k,x,y\n1,10,20\n2,30,40\n3,5,6\n,45,66\n", 3, 15),
        ("sex,x\nTotal,8\nMen,3\nWomen,5\n", 2, 4),
        ("g,x,2019,2020,2021\nA,1,2,4,1\nB,2,4,1,1\ng,x,2019,2020,2021\nC,6,6,1,1\n", 3, 3),
        ("Obs  k  x  y\n  1  A  1  2\n  2  B  .  3\n  3  C  3  4\n", 2, 2),
        ("k,x\nY,1.5\nN,2.5\n", 2, 2),
        ("x,note\n,pending\n1,a\n2,b\n3,c\n", 3, 2),
        ("x,gt\n25,0|1\n30,1|1\n41,0|0\n", 3, 32),
        ("x,picks\n25,1;2\n30,2;3\n41,1;3\n", 3, 32),
        ("zip,x\n114 55,1\n211 20,2\n411 01,6\n", 3, 3),
        ("k\tx\nA\t12.500\nB\t8.500\n", 2, 10.5),
        ("k\tx\nA\t0.125\nB\t8.875\nC\t9\n", 3, 6),
        ("x\ty\n1\t2\t5\n2\t4\t3\n", 2, 3),
    ],
)
def test_a_table_that_only_resembles_another_kind(save, text, rows, mean):
    summary = onescan.summarize(save(text), "x")
    assert (summary.n, summary.mean["x"]) == (rows, pytest.approx(mean))


@pytest.mark.parametrize("others", [("0.25;1", "0.333;2"), ("1.2020;2020.1", "2.2020;2020.2")])
def test_points_elsewhere_do_not_settle_a_column_of_thousands(save, others):
    path = save("k;x;y;z\nA;12.500;{}\nB;900;{}\n".format(*others))
    means = [onescan.summarize(onescan.source(path, **one), "x").mean["x"] for one in advice(path)]
    assert means == [456.25, 6700]


def test_one_column_of_thousands_is_not_split(save):
    with pytest.raises(onescan.DataError, match="`separator`"):
        onescan.summarize(path := save("income\n1 200\n2 500\n3 800\n"))
    assert summary_of(path, separator=",").mean["income"] == 2500


def test_details_just_above_the_header(save):
    path = save("Instrument,X100\nRun,5\nGain,2\ntime,od\n0,0.1\n1,0.2\n2,0.4\n3,0.5\n")
    assert advice(path) == [{"skip_after_header": 3}, {"skip": 3}]
    assert summary_of(path, skip=3).mean.to_dict() == pytest.approx({"time": 1.5, "od": 0.3})


def test_a_later_file_with_the_first_one_s_header(save):
    texts = "g,2019,2020\na,1.5,2.5\nb,2.5,3.5\n", "g,2019,2020\nc,1,2\nd,3,4\n"
    summary = summary_of([save(text, f"{at}.csv") for at, text in enumerate(texts)])
    assert summary.mean.to_dict() == {"2019": 2, "2020": 3}


@pytest.mark.parametrize("turned", [False, True])
def test_verbatim_cells(save, turned):
    written = {
        "sin": ["123 456 789", "223.456.780", "NA"],
        "pick": ["1,3", "1.100", "?"],
        "flag": ["TRUE", "false", None],
        "region": ["EU", "NA", "US"],
        "x": ["1,55", "2,25", "3,75"],
    }
    frame = pd.DataFrame(written, ["s1", "s2", "s3"])
    data = onescan.source(save((frame.T if turned else frame).to_csv(sep=";")), transposed=turned)
    (block,) = next(data.parts(Request(("x",), (*written,), verbatim=frozenset(written))))()
    assert {name: own.to_pylist() for name, own in block.cells.items()} == written
    assert block.values.tolist() == [[1.55, 2.25, 3.75]]


def test_quoted_na_is_a_level(save, repeats):
    model = onescan.regress(TEXT / "region_na.csv", "sales", "region", factors="region")
    assert model.n == 6
    path = save('"k","x"\n' + '"Europe",1\nNA,2\n' * repeats + '"NA",3\n')
    assert cells(path, "k") == [*["Europe", None] * repeats, "NA"]
    frame = pd.DataFrame({"k": ["a", None, "b"], "x": [1, 2, None]})
    for quoting in (csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC):
        path = save(frame.to_csv(index=False, na_rep="NA", quoting=quoting))
        assert cells(path, "k") == ["a", None, "b"]


def test_a_stray_quote_deep_in_a_file(save, repeats):
    path = save("item,x\n" + "a,1\n" * repeats + '"b,2\nc,3\nd 4",4\n' + "a,1\n" * repeats)
    assert summary_of(path, **advice(path)[0]).n == 2 * repeats + 3


def test_an_address_of_two_lines_is_one_cell(save):
    assert summary_of(save('x,to\n1,"12 Main St\nSpringfield, IL"\n2,here\n3,there\n')).n == 3


@pytest.mark.parametrize("word", ["é", "Ã©", "ß“", "東京", "€€€§§§¶", "\x81\x9d", "🙂"])
def test_valid_utf_8_is_never_misread(tmp_path, repeats, word):
    (path := tmp_path / "t.csv").write_bytes(
        ("k,x\n" + "a,1\n" * repeats + f"{word},2\n" * 999).encode()
    )
    assert set(cells(path, "k")) == {"a", word} and not summary_of(path).notes[1:]


def test_the_csv_module_is_left_alone(save):
    limit = csv.field_size_limit()
    assert summary_of(save(f'k,x\n"{"a," * limit}",1\nb,2\n')).n == 2
    assert csv.field_size_limit() == limit


@pytest.mark.skipif(os.name != "posix", reason="Uses signals")
def test_a_kill_leaves_no_copy(tmp_path):
    script = (
        "import onescan, time; from onescan.sources.text import transposed as t;"
        "t._MOST_BYTES_IN_MEMORY = 1; data = onescan.source('-', transposed=True);"
        "onescan.summarize(data); print(flush=True); time.sleep(60)"
    )
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        [sys.executable, "-c", script], env=environment, stdin=-1, stdout=-1
    ) as run:
        run.stdin.write(f"gene,a,b\n{ROWS}".encode())
        run.stdin.close()
        assert run.stdout.readline()
        run.kill()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "files, levels",
    [
        (["2010 2011", "2010.0 NA"], {"2010", "2011", None}),
        (["2010.0 NA", "2011.0 NA", "2010 2011"], {"2010", "2011", None}),
        (["1.0 2.0", "1.0 2.5"], {"1.0", "2.0", "2.5"}),
        (["250 250", "250.0 " * 1500 + "250 250.00"], {"250", "250.0", "250.00"}),
    ],
)
def test_whole_floats_in_some_files(save, small_chunks, files, levels):
    texts = ("k,x\n" + "".join(f"{cell},1\n" for cell in file.split()) for file in files)
    assert set(cells([save(text, f"{at}.csv") for at, text in enumerate(texts)], "k")) == levels


class TestWorkbooks:
    def test_a_pivot_beside_numbers_stored_as_text(self):
        with pytest.raises(onescan.DataError, match=r"'Data', 'Pivot'.*`sheet`"):
            summary_of(TEXT / "sheets.xlsx")
        summary = summary_of(TEXT / "sheets.xlsx", sheet="Data")
        assert summary.n == 20 and "sheet 'Data'" in summary.notes[0]

    def test_merged_cells(self):
        groups = onescan.summarize(TEXT / "merged.xlsx", by="site")
        assert {site: one.n for site, one in groups.items()} == {"North": 3, "South": 3}
        assert "sheet 'Sheet'" in groups["North"].notes[0]

    def test_cells_keep_their_digits(self, tmp_path, monkeypatch):
        book = openpyxl.Workbook()
        written = ["01", "250.10", 1e11, 1e16, 0.00001, 1.125]
        for row in (["Codes"], ["k", "x", "y"], *([cell, 1, 2] for cell in written)):
            book.active.append(row)
        book.active.merge_cells("A1:C1")
        book.save(content := io.BytesIO())
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content.getvalue())))
        assert cells("-", "k") == ["01", "250.10", str(10**11), str(10**16), "0.00001", "1.125"]
