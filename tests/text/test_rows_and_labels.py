"""Rows that are not data, data that looks like something else, and columns of ids."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from contract import assert_summarises

import onescan

RNG = np.random.default_rng(0)
NUMBERS = pd.DataFrame(RNG.normal(50, 9, (40, 3)).round(2), columns=[*"aby"])
LABELLED = NUMBERS.rename("p{}".format).rename_axis("name")


@pytest.mark.parametrize("above", [",shop", "Shops,\n,shop", "shop", "Shops\nid,shop"])
def test_the_header_of_a_table_without_numbers(save, above):
    shops = save(f"{above}\np0,a\np1,b\np2,a\n")
    joined = onescan.join(save("id,y\np0,1\np1,5\np2,3\n", "y.csv"), shops)
    means = {shop: made.mean["y"] for shop, made in onescan.summarize(joined, by="shop").items()}
    assert means == {"a": 2, "b": 5}


@pytest.mark.parametrize("cells", ["ND,ND", "<0.1,<0.2"])
def test_a_first_row_of_words_is_not_taken_for_units_or_names(save, cells):
    path = save(f"name,a,b\np1,{cells}\np2,1,2\np3,3,4\np4,5,9\n")
    with pytest.raises(onescan.DataError, match=r"Column 'a' holds .* in row 1"):
        onescan.summarize(path)
    summary = onescan.summarize(onescan.source(path, na=cells.split(",")))
    assert summary.dropped == 1 and summary.mean.tolist() == [3, 5]


def test_numbers_as_names(save):
    counted = NUMBERS.assign(c=NUMBERS.a**2).set_axis(["y", "1", "2", "3"], axis=1)
    assert_summarises(onescan.summarize(save(counted.to_csv(index=False))), counted)


@pytest.mark.parametrize("labels", [["aspirin", "caffeine", "urea"], ["c1", "c2", "c3"], [7, 8, 9]])
@pytest.mark.parametrize("doses", ["0.1,1,10", "10,1,0.1", "1,10,0.1", "1,1,10", "0.5,5", "2.5"])
def test_doses_as_names_are_never_taken_for_data(save, labels, doses):
    values = np.array([[0.2, 0.7, 12.5], [9.1, 11, 0.1], [3, 2, 4]])[:, : doses.count(",") + 1]
    path = save(f"compound,{doses}\n" + pd.DataFrame(values, labels).to_csv(header=False))
    try:
        data = onescan.source(path, id="compound")
    except onescan.DataError as error:
        assert "'compound'" in str(error) and "`header=True`" in str(error)
        data = onescan.source(path, id="compound", header=True)
    summary = onescan.summarize(data)
    np.testing.assert_allclose(summary.mean, values.mean(axis=0))


def test_a_first_row_labelled_like_the_rest_is_data(save):
    assert onescan.summarize(save("c1,0.1,1,10\nc2,0.3,2,7.5\nc3,0.2,1.5,9\n")).n == 3


@pytest.mark.parametrize(
    "rows",
    [
        {"Mean": "mean", "SD": "std"},
        {"Total": "sum", "Average": "mean"},
        {"Mean": "mean", "N": "count", "Min": "min", "Median": "median", "Std. Dev.": "std"},
    ],
)
def test_statistics_below_the_table(save, rows):
    below = NUMBERS.agg([*rows.values()]).set_axis([*rows]).round(2)
    path = save(LABELLED.to_csv() + below.to_csv(header=False))
    assert_summarises(onescan.summarize(path), NUMBERS)


@pytest.mark.parametrize("labels", [["Max"], ["Min", "Max"], ["25%", "50%"]])
def test_rows_that_are_only_named_like_statistics(save, labels):
    table = LABELLED.set_axis([*LABELLED.index[len(labels) :], *labels])
    assert_summarises(onescan.summarize(save(table.to_csv())), NUMBERS)


def test_a_total_above_its_parts(save):
    top = NUMBERS.agg(["sum"]).set_axis(["Total"])
    assert_summarises(onescan.summarize(save(pd.concat([top, LABELLED]).to_csv())), NUMBERS)


@pytest.mark.parametrize("name", ["id", "ID", "patient_id", "PatientID", "#", "Unnamed: 0.1"])
def test_numeric_ids_are_used_only_where_named(save, name):
    table = NUMBERS.rename_axis(name).reset_index()
    for data in (table, save(table.to_csv(index=False))):
        summary = onescan.summarize(data, where=f'"{name}" < 20')
        assert_summarises(summary, NUMBERS[:20])
        assert any(repr(name) in note for note in summary.notes)
        assert_summarises(onescan.summarize(data, [name, "a"]), table[[name, "a"]])


def test_names_that_only_end_like_ids():
    table = NUMBERS.set_axis(["lipid", "state_ID", "ID2"], axis=1)
    assert_summarises(onescan.summarize(table), table)


def test_a_first_column_of_distinct_text_labels_the_rows(save):
    codes = [f"k{row}" for row in range(40)]
    path = save(LABELLED.assign(code=codes).to_csv())
    model = onescan.regress(path, "y")
    assert "Left out 'name': row labels." in model.notes
    assert model.predict(path).index.tolist() == LABELLED.index.tolist()
    joined = onescan.join(path, pd.DataFrame({"code": codes, "id": range(40), "z": NUMBERS.a}))
    assert_summarises(onescan.summarize(joined), NUMBERS.assign(z=NUMBERS.a))


def test_a_typed_column_without_a_value_is_named(tmp_path):
    frame = NUMBERS.assign(empty=np.nan)
    frame.to_parquet(tmp_path / "table.parquet")
    for data in (frame, pa.table(frame), pl.from_pandas(frame), tmp_path / "table.parquet"):
        with pytest.raises(onescan.DataError, match=r"missing values in 'empty'.*Exclude"):
            onescan.summarize(data)


def test_several_files_have_the_folds_of_one(save):
    paths = [save(NUMBERS[at : at + 2].to_csv(index=False), f"{at}.csv") for at in range(0, 40, 2)]
    apart, whole = (onescan.summarize(data, folds=5).folds for data in (paths, NUMBERS))
    for own, expected in zip(apart, whole, strict=True):
        np.testing.assert_allclose(own.moments.mean, expected.moments.mean)


def test_codes_are_ranked_by_value(save):
    path = save(NUMBERS.rename("{:03}".format).to_csv(index_label="code"))
    for where in ("code < 10", "code BETWEEN 0 AND 9", "9.5 > code OR code = '007'"):
        assert_summarises(onescan.summarize(path, [*"aby"], where=where), NUMBERS[:10])
    with pytest.raises(onescan.Error, match=r"'name' holds 'p\d+'"):
        onescan.summarize(save(LABELLED.to_csv()), where="name < 10")


def test_an_accent_is_the_same_however_it_is_stored(tmp_path):
    path = tmp_path / "towns.csv"
    path.write_text("town,y\nZu\u0308rich,1\nZ\u00fcrich,3\nBern,9\n", "utf-8")
    assert onescan.summarize(path, where="town = 'Zürich'").mean["y"] == 2


@pytest.mark.parametrize(
    "markers",
    [
        "id,m\n3.0,30\n,7\n1.0,10\n2.0,20\n4.0,40\n",
        "gene,3,1,2,4\n1,30,10,20,40\n2,.5,.1,.3,.2\n3,.1,.3,.4,.5\n",
        "gene,3,1,2,4\nsex,m,f,m,f\nm,30,10,20,40\nk,.1,.3,.4,.5\n",
    ],
)
def test_numbers_as_ids_in_a_join(save, markers):
    joined = onescan.join(save("id,y\n1,1\n2,2\n3,3\n4,4\n", "y.csv"), save(markers))
    summary = onescan.summarize(joined)
    assert summary.n == 4 and summary.cov().iloc[0, 1] == pytest.approx(50 / 3)
    if "sex" in markers:
        assert onescan.summarize(joined, where="sex = 'f'").mean["y"] == 2.5


def test_markers_in_rows_that_hold_only_text(save):
    calls = save("snp,P2,P1,P3\nrs1,AA,AG,AA\nrs2,CC,CT,TT\n")
    joined = onescan.join(save("id,y\nP1,1\nP2,2\nP3,6\n", "y.csv"), calls)
    assert onescan.summarize(joined, where="rs1 = 'AA'").mean["y"] == 4


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["≤5", "β", "£"])
def test_short_names_in_unicode(tmp_path, name, encoding):
    path = tmp_path / "table.csv"
    path.write_text(f"unit,{name}\n" + f"{name},2\n" * 2, encoding)
    assert onescan.summarize(path, by="unit")[name].mean[name] == 2


def test_a_large_file_loses_its_leading_total(save):
    rows = pd.DataFrame({"a": np.arange(60_000) % 7, "b": np.arange(60_000) % 11})
    total = rows.sum().to_frame("Total").T
    text = pd.concat([total, rows.rename("town {}".format)]).to_csv(index_label="town")
    assert_summarises(onescan.summarize(save(text)), rows)
