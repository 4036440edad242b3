"""Each way of saving a table gives the clean table's summary, or a message with the cause."""

import numpy as np
import pandas as pd
import pytest
from contract import assert_summarises

import onescan

_RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "größe": _RNG.normal(size=12).round(2),
        "price": (_RNG.normal(size=12) * 40_000).round(2),
        "units": _RNG.integers(1, 9000, 12),
    }
)
NAMED = FRAME.assign(town=["São Paulo", "Bern", "New York"] * 4)[["town", *FRAME]]
CLEAN = NAMED.to_csv(index=False)
HEAD, *ROWS = CLEAN.splitlines()
TOTALS = ",".join(f"{total:.2f}" for total in FRAME.sum())


def lines(*parts):
    return "\n".join(parts) + "\n"


def grouped(thousands, decimal, separator):
    marks = str.maketrans({",": thousands, ".": decimal})
    return FRAME.map(lambda value: f"{value:,}".translate(marks)).to_csv(sep=separator, index=False)


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "table.txt"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return onescan.source(path, **options)

    return read


FORMS = {
    "semicolons": NAMED.to_csv(sep=";", index=False),
    "decimal commas": NAMED.to_csv(sep=";", decimal=",", index=False),
    "decimal commas and nothing else": FRAME.to_csv(sep=";", decimal=",", index=False),
    "quoted decimal commas": NAMED.to_csv(decimal=",", index=False),
    "decimal commas and spaces": FRAME.to_csv(sep=" ", decimal=",", index=False),
    "tabs": NAMED.to_csv(sep="\t", index=False),
    "pipes": NAMED.to_csv(sep="|", index=False),
    "spaces": NAMED.to_csv(sep=" ", index=False),
    "aligned": FRAME.to_string(index=False),
    "aligned with labels": FRAME.to_string(),
    "byte-order mark": FRAME.to_csv(index=False).encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 big end": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "utf-16 without a mark": CLEAN.encode("utf-16-le"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "title": lines("Sales, by town", "", HEAD, *ROWS),
    "padded title": lines("Sales,,,", ",,,", HEAD, *ROWS),
    "details above": lines("Year,2020,,", "Source,Tills,,", HEAD, *ROWS),
    "comments": lines("# one, two, three, four", HEAD, ROWS[0], "# a, b, c, d", "#x", *ROWS[1:]),
    "commented header": "# " + FRAME.to_csv(sep=" ", index=False),
    "blank rows": lines("", HEAD, "", ROWS[0], "   ", ",,,", *ROWS[1:], ",,,", ""),
    "a row of bare separators": lines(HEAD, ROWS[0], ",,,", *ROWS[1:]),
    "units": lines(HEAD, ",(m),(€),(n)", *ROWS),
    "bare units": lines(HEAD, ",m,EUR,n", *ROWS),
    "one unit": lines(HEAD, ",-,$,-", *ROWS),
    "a hash in a quoted cell": CLEAN.replace("Bern", '"# 1"'),
    "group names": lines("Where,Values,,", HEAD, *ROWS),
    "padded cells": CLEAN.replace(",", " , "),
    "space then quote": NAMED.to_csv(index=False, quoting=1).replace(",", ", "),
    "all quoted": NAMED.to_csv(index=False, quoting=1),
    "quoted newlines": NAMED.assign(town='a,\n\n"b"\n1,2').to_csv(index=False),
    "inch marks": CLEAN.replace("Bern", '5" disk'),
    "semicolons in a cell": NAMED.assign(town="a;b;c;d;e").to_csv(index=False),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in rows": lines(HEAD, *(row + "," for row in ROWS)),
    "trailing separator in header": lines(HEAD + ",", *ROWS),
    "thousands commas": grouped(",", ".", ","),
    "thousands points": grouped(".", ",", ";"),
    "thousands spaces": grouped("\u00a0", ",", ";"),
    "thousands apostrophes": grouped("'", ".", "\t"),
    "typeset minus": CLEAN.replace("-", "−"),
    "pandas labels": FRAME.to_csv(),
    "pandas labels saved twice": FRAME.to_csv(index_label="Unnamed: 0"),
    "R labels": FRAME.to_csv(quoting=2),
    "R short header": FRAME.to_csv(sep=" ", index_label=False, quoting=2),
    "R short header with names": NAMED.set_index("town").to_csv(sep="\t", index_label=False),
    "sep line": "sep=;\n" + NAMED.to_csv(sep=";", index=False),
    "code fence": f"```csv\n{CLEAN}```\n",
    "markdown": lines(
        *(f"| {row.replace(',', ' | ')} |" for row in (HEAD, "---,---,---,---", *ROWS))
    ),
    "totals": lines(HEAD, *ROWS, f"Total,{TOTALS}"),
    "unlabelled totals": lines(HEAD, *ROWS, f",{TOTALS}"),
    "totals and a note": lines(HEAD, *ROWS, f"Sum:,{TOTALS}", "", "Source: our tills"),
    "means": lines(HEAD, *ROWS, "Average," + ",".join(map(str, FRAME.mean()))),
    "dates": NAMED.assign(town="2020-01-31").to_csv(index=False),
    "german dates": NAMED.assign(town="31.01.2020").to_csv(index=False, sep=";", decimal=","),
    "an empty column": NAMED.assign(spare=None).to_csv(index=False),
}


@pytest.mark.parametrize("form", FORMS)
def test_form(read, form):
    assert_summarises(onescan.summarize(read(FORMS[form])), FRAME)


@pytest.mark.parametrize("gap", ["", "NA", " NA", "?", ".", "#N/A", "[Not Available]", ":", "NaN"])
def test_gaps(read, gap):
    frame = FRAME.copy()
    frame.loc[[0, 5], "price"] = np.nan
    summary = onescan.summarize(read(frame.to_csv(index=False, na_rep=gap)))
    assert_summarises(summary, frame.dropna())
    assert summary.dropped == 2


def test_stated_gaps_add_to_the_usual_ones(read):
    data = read("a,b\n1,2\n-999.0,3\n2,lost\n4,NA\n5,7\n6,1\n8,1\n", na=["-999", "lost"])
    expected = pd.DataFrame({"a": [1, 5, 6, 8], "b": [2, 7, 1, 1]})
    assert_summarises(onescan.summarize(data), expected)


def test_no_header(read):
    summary = onescan.summarize(read(lines(*ROWS)))
    assert_summarises(summary, FRAME.set_axis(["column2", "column3", "column4"], axis=1))
    assert any("no header" in note for note in summary.notes)


@pytest.mark.parametrize(
    "names, index",
    [([0, 1, 2], False), ([0, 1, 2], True), ([700, 30, 51], True)],
)
def test_numbers_as_names(read, names, index):
    frame = (FRAME / 7).set_axis([*map(str, names)], axis=1)
    assert_summarises(onescan.summarize(read(frame.to_csv(index=index))), frame)


def test_a_word_does_not_make_a_header_of_the_first_row(read):
    text = "1.5,oops,2.5,7.5\n" + "1.1,2,2.2,7.1\n1.9,3,2.9,7.9\n" * 3
    with pytest.raises(onescan.DataError, match=r"'oops'.*header=False"):
        read(text)
    with pytest.raises(onescan.DataError, match="'column2' holds 'oops' in row 1 "):
        onescan.summarize(read(text, header=False))


def test_wavelengths_as_names(read):
    frame = (FRAME / 7).assign(more=FRAME.größe**2).set_axis(["y", "400", "402", "404"], axis=1)
    assert_summarises(onescan.summarize(read(frame.to_csv(index=False))), frame)


def test_amounts_are_never_left_out_in_silence(read):
    with pytest.raises(onescan.DataError, match=r"'a' holds '\(1.5\)' in row 1 "):
        onescan.summarize(read("a,b\n(1.5),1\n(2),2\n3,4\n"))
    summary = onescan.summarize(read("a,b,c\n$1.5,1,5 kg\n$2,2,6 kg\n"))
    assert summary.names == ("b",)
    assert any("'a', 'c' as text, for the signs or units" in note for note in summary.notes)


def test_years_as_names(read):
    frame = (FRAME / 7).set_axis(["2019", "2020", "2021"], axis=1)
    text = frame.set_index(NAMED.town).to_csv()
    assert_summarises(onescan.summarize(read(text)), frame)


@pytest.mark.parametrize("corner", ["firm", "id"])
def test_years_above_numbers_like_them(read, corner):
    data = read(f"{corner},2019,2020\nA,2500,1800\nB,1500,2900\nC,2000,1000\n")
    assert onescan.summarize(data).mean.to_dict() == {"2019": 2000, "2020": 1900}


def test_one_column_of_decimal_commas(read):
    summary = onescan.summarize(read("x\n1,5\n2,25\n3\n"))
    assert_summarises(summary, pd.DataFrame({"x": [1.5, 2.25, 3]}))


def test_repeated_and_blank_names(read):
    data = read("x,,x,x.1,x\n1,2,3,4,5\n2,4,6,8,0\n")
    assert onescan.summarize(data).mean.to_dict() == {
        "x": 1.5,
        "column2": 3,
        "x.2": 4.5,
        "x.1": 6,
        "x.3": 2.5,
    }
    assert "'x.2', 'x.3'" in data.remarks()[0]


def test_booleans(read):
    data = read("flag,x\nTRUE,1\nfalse,2\nTrue,4\nNA,8\n")
    assert onescan.summarize(data).mean["flag"] == pytest.approx(2 / 3)
    assert onescan.summarize(data, "x", where="flag").mean["x"] == 2.5


@pytest.mark.parametrize(
    ("cells", "means"),
    [
        (["true", "1", "FALSE", "0.0"], {True: 0.5, False: 2.5}),
        (["true", "2", "false", "true"], {"true": 1.5, "2": 1, "false": 2}),
        (["true", "0.5", "false", "-1"], {"true": 0, "0.5": 1, "false": 2, "-1": 3}),
    ],
)
def test_only_1_and_0_are_labels_for_true_and_false(read, cells, means):
    data = read(lines("flag,x", *(f"{cell},{at}" for at, cell in enumerate(cells))))
    groups = onescan.summarize(data, "x", by="flag")
    assert {key: one.mean["x"] for key, one in groups.items()} == means


def test_a_late_number_is_not_taken_for_true(read):
    text = lines("flag,x", *["true,1", "false,2"] * 20_000, "9,3")
    with pytest.raises(onescan.DataError, match=r"'flag' holds '9' in row 40,001.*`na`"):
        onescan.summarize(read(text), "x", by="flag")
    assert onescan.summarize(read(text, na="9"), "x", by="flag")[True].n == 20_000


def test_dates_can_be_compared(read):
    data = read("day,x\n2020-01-31,1\n2020-02-01,2\n2021-02-01,4\n")
    assert onescan.summarize(data, where="month(day) = 2").mean["x"] == 3


def test_codes_keep_their_digits(read):
    text = "zip,account,x\n007,12345678901234567,1\n7,12345678901234568,2\n"
    assert list(onescan.summarize(read(text), "x", by="zip")) == ["007", "7"]
    assert len(onescan.summarize(read(text), "x", by="account")) == 2
    assert onescan.summarize(read(text, id="ZIP"), exclude="account").names == ("x",)


@pytest.mark.parametrize(
    "cells, options, levels",
    [
        (["None", "mild", "NA", ""], {}, ["None", "mild", None]),
        (["EU", '"NA"', "APAC"], {}, ["APAC", "EU", "NA"]),
        (['"EU"', "NA", '"APAC"'], {}, ["APAC", "EU", None]),
        (["EU", "NA", "APAC"], {"na": ""}, ["APAC", "EU", "NA"]),
        (["EU", "NA", "APAC"], {"na": "NA"}, ["APAC", "EU", None]),
    ],
)
def test_levels_that_look_like_gaps(read, cells, options, levels):
    data = read(lines("kind,x", *(f"{cell},{x}" for x, cell in enumerate(cells * 2))), **options)
    assert list(onescan.summarize(data, by="kind")) == levels


def test_dashes_below_the_header_are_asked_about(read):
    with pytest.raises(onescan.DataError, match=r"'-' in row 1 .*`na='-'`"):
        onescan.summarize(read(text := lines(HEAD, ",-,-,-", *ROWS)))
    assert_summarises(onescan.summarize(read(text, na="-")), FRAME)


@pytest.mark.parametrize("last", ["", "US,\n", "US,NA\n"])
def test_na_among_codes_is_asked_about(read, last):
    data = read("region,x\nEU,1\nNA,2\nAPAC,3\n" + last)
    assert onescan.summarize(data).n == 3
    with pytest.raises(onescan.DataError, match=r"'region' holds 'NA' in row 2.*`na="):
        onescan.summarize(data, factors="region")


@pytest.mark.parametrize(
    "text, message, options, means",
    [
        ("a;b\n1,234;1\n2,000;3\n", "'1,234'.*`decimal=", {"decimal": ","}, [1.617, 2]),
        ("a\tb\n1,234\t1\n2,000\t3\n", "'1,234'.*`decimal=", {"thousands": ","}, [1617, 2]),
        ("a;b\n1.234;1\n2;3\n", "'1.234'.*`decimal=", {"decimal": ","}, [618, 2]),
        ("a,b\nu,v\n1,2\n3,4\n", "header=1`.*`skip=1", {"skip_after_header": 1}, [2, 3]),
        ("9,4\n.5,.5\n.1,.2\n.3,.2\n", "`header=", {"header": True}, [0.3, 0.3]),
        ("9,4\n.5,.5\n.1,.2\n.4,.3\n", "`header=", {"header": False}, [2.5, 1.25]),
        ("firm,2020\nA,.5\nB,.1\nC,.3\n", "`header=", {"header": True}, [0.3]),
        ("a,b\n1,2,3,4\n3,4,5,6\n", "2 fields.*`skip=1", {"skip": 1}, [2, 3, 4, 5]),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(read, text, message, options, means):
    with pytest.raises(onescan.DataError, match=message):
        onescan.summarize(read(text))
    np.testing.assert_allclose(onescan.summarize(read(text, **options)).mean, means)


@pytest.mark.parametrize(
    "name, encoding",
    [("größe", "cp1252"), ("Łódź", "cp1250"), ("größe", "mac_roman"), ("東京", "shift_jis")],
)
def test_a_code_page_is_stated_or_named(read, name, encoding):
    content = f"{name},b\n1,2\n3,4\n".encode(encoding)
    assert onescan.summarize(read(content, encoding=encoding)).mean[name] == 2
    try:
        assert "Windows-1252" in read(content).remarks()[0]
    except onescan.DataError as error:
        assert encoding != "cp1252" and "`encoding`" in str(error)


@pytest.mark.parametrize("word", ["oops", "#DIV/0!", "<0.5", "TRUE", "1.2.3"])
@pytest.mark.parametrize("row", [0, 1, 11])
def test_a_word_is_an_error_only_where_it_is_used(read, word, row):
    frame = NAMED.astype({"price": object})
    frame.loc[row, "price"] = word
    data = read(frame.to_csv(index=False))
    with pytest.raises(onescan.DataError) as error:
        onescan.summarize(data)
    assert f"'price' holds {word!r} in row {row + 1} of {data.title}" in str(error.value)
    assert_summarises(onescan.summarize(data, exclude="price"), FRAME.drop(columns="price"))


@pytest.mark.parametrize(
    "text, message",
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("[1,2,3]\n[4,5,7]\n", "JSON Lines"),
        (b"\x89PNG\r\n\x1a\n\0\0\0", "text"),
        (lines(HEAD, ROWS[0], "Bern,1,2", *ROWS), "Expected 4 fields but found 3 in row 2"),
        (lines(HEAD, "Bern,CH,1,2,3", *ROWS), "Expected 4 fields but found 5 in row 1"),
        (lines(HEAD, "Bern,1,2", *ROWS), "Expected 4 fields but found 3 in row 1"),
        (CLEAN + "Bern,1.", "row 13.*truncated"),
        (CLEAN + "Ber", "row 13.*truncated"),
        (CLEAN + "Bern\n", "found 1 in row 13"),
        ("a,b\n" + "1,2\n" * 30 + "\nc,d,e\n" + "1,2,3\n" * 20, "Line 33 .* another table"),
        ('x,note\n1,a\n2,b\n3,"cut sho', "quote .* is not closed in row 3"),
        ('note,x\na,1\n"b,2\nc,3\n"d",4\ne,5\n', "quote .* is not closed in row 2"),
    ],
)
def test_a_damaged_file_is_refused(read, text, message):
    with pytest.raises(onescan.DataError, match=message):
        onescan.summarize(read(text))


@pytest.mark.parametrize(
    "options",
    [
        {"separator": ";;"},
        {"decimal": "x"},
        {"thousands": ",", "decimal": ","},
        {"skip": -1},
        {"header": 0},
        {"encoding": "klingon"},
        {"sheet": "one"},
    ],
)
def test_a_bad_option_is_named(read, options):
    with pytest.raises(onescan.Error, match=next(iter(options))):
        read(CLEAN, **options)
