"""Source options on a command line that has `--join`."""

import numpy as np
import pandas as pd
import pytest

import onescan

IDS = pd.Index([f"{number:03}" for number in range(12)], name="patient")
TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 4)).round(2), IDS, [*"yabc"])
GENES = TABLE[["a", "b"]].iloc[::-1]


@pytest.fixture
def shell(shell, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE[["y"]].to_csv("surv.csv")
    TABLE[["c"]].to_csv("clinic.csv")
    GENES.T.rename_axis("gene").to_csv("genes.tsv", sep="\t")
    with pd.ExcelWriter("book.xlsx") as book:
        TABLE[["c"]].to_excel(book, sheet_name="Clinic")
        GENES.to_excel(book, sheet_name="Genes")

    def call(line, status=0):
        printed = shell(f"{line} --json", status)
        return printed.err if status else printed.json

    return call


def assert_means(found, table):
    means = dict(zip(found["names"], found["mean"], strict=True))
    assert found["n"] == len(table) and means == pytest.approx(table.mean().to_dict())


@pytest.mark.parametrize(
    "line, columns",
    [
        ("surv.csv --join genes.tsv --transposed", "yab"),
        ("genes.tsv --transposed --join surv.csv", "yab"),
        ("surv.csv --join genes.tsv clinic.csv --transposed", "yabc"),
        ("surv.csv --join genes.tsv transposed=true clinic.csv", "yabc"),
        ("surv.csv --join genes.tsv --id patient --transposed", "yab"),
        ("genes.tsv --join surv.csv --id patient", "yab"),
        ("surv.csv --join book.xlsx --sheet Genes", "yab"),
        ("book.xlsx --sheet Genes --join book.xlsx sheet=Clinic", "abc"),
    ],
)
def test_an_option_goes_to_the_file_that_it_fits(shell, line, columns):
    assert_means(shell(f"summarize {line}"), TABLE[[*columns]])


def test_an_id_settles_a_joined_file(shell):
    GENES.assign(sample=IDS).to_csv("both.csv")
    assert "--id" in shell("summarize surv.csv --join both.csv", 1)
    found = shell("regress surv.csv --join both.csv --id patient -y y --columns a")
    slope = np.polyfit(TABLE.a, TABLE.y, 1)[0]
    assert found["coefficients"][1]["estimate"] == pytest.approx(slope)
    found = shell("regress surv.csv --join both.csv id=sample --id patient -y y --columns a")
    slope = np.polyfit(GENES.a, TABLE.y, 1)[0]
    assert found["coefficients"][1]["estimate"] == pytest.approx(slope)


@pytest.mark.parametrize("option", ["--na=-999", "na=-999"])
def test_a_missing_value_in_a_joined_file(shell, option):
    GENES.drop("003").reindex(IDS).to_csv("coded.csv", na_rep="-999")
    assert_means(
        shell(f"summarize surv.csv --join coded.csv {option}"), TABLE.drop("003")[[*"yab"]]
    )


def test_a_message_gives_the_form_that_helps(shell, tmp_path):
    (tmp_path / "two.csv").write_text("one,two,three\n" + GENES.to_csv())
    message = " ".join(shell("summarize surv.csv --join two.csv", 1).split())
    assert "--join FILE skip=" in message and "--skip" not in message
    assert_means(shell("summarize surv.csv --join two.csv skip=1"), TABLE[[*"yab"]])
    GENES.rename("x{}".format).T.to_csv("others.csv")
    message = shell("summarize surv.csv --join others.csv --transposed", 1)
    assert "'x011'" in message and "--transposed" not in message


@pytest.mark.parametrize("turned", [False, True])
def test_a_message_in_mid_scan_gives_the_form_that_helps(shell, turned):
    doses = pd.DataFrame({"d": "1,250", "e": "2,500"}, IDS)
    (doses.T if turned else doses).to_csv("doses.csv", sep=";")
    message = " ".join(shell("summarize surv.csv --join doses.csv", 1).split())
    assert "--join FILE decimal=" in message and "--decimal" not in message
    expected = TABLE[["y"]].assign(d=1.25, e=2.5)
    assert_means(shell("summarize surv.csv --join doses.csv decimal=,"), expected)
    assert "--decimal" in shell("summarize doses.csv --join surv.csv", 1)
    assert_means(shell("summarize doses.csv --decimal , --join surv.csv"), expected)


@pytest.mark.parametrize(
    "line", ["pca genes.tsv -o {}", "pca surv.csv --join {}", "merge {}", "show {}", "predict {} x"]
)
def test_a_url_in_place_of_a_file_keeps_its_password(shell, line):
    assert "s3cret" not in shell(line.format("postgresq://ann:s3cret@localhost/shop"), 1)


def test_files_go_by_their_own_names_and_are_never_replaced(shell, tmp_path):
    (tmp_path / "old").mkdir()
    GENES.to_csv("old/clinic.csv")
    joined = onescan.join(tmp_path / "surv.csv", tmp_path / "clinic.csv", "old/clinic.csv")
    origins = [joined.schema.origins[name] for name in "yca"]
    assert origins == ["surv.csv", str(tmp_path / "clinic.csv"), "old/clinic.csv"]
    joined = onescan.join("surv.csv", tmp_path / "old" / "clinic.csv")
    assert str(tmp_path) not in " ".join(joined.remarks())
    with pytest.raises(onescan.Error, match="destroy the input"):
        onescan.regress(joined, "y").predict(joined, output="old/clinic.csv", where="y > 0")
