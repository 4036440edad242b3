"""Joins against pandas merges."""

import numpy as np
import pandas as pd
import pytest
from contract import SourceContract, assert_summarises

import onescan
from onescan.core import memory
from onescan.sources.base import Request
from onescan.sources.text.parse import Parser

IDS = [f"TCGA-02-{number:04}" for number in range(40)]


def frame(ids, names, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(len(ids), len(names))).round(4)
    return pd.DataFrame(values, pd.Index(ids, name="patient"), list(names)).sample(
        frac=1, random_state=seed
    )


def merged(*frames):
    return pd.concat(frames, axis=1, join="inner")


@pytest.fixture
def save(tmp_path):
    def save(table, name, **options):
        table.to_csv(tmp_path / name, **options)
        return tmp_path / name

    return save


class TestJoin(SourceContract):
    holds_no_rows = False

    @pytest.fixture
    def put(self, save):
        def put(table):
            table = table.set_axis(pd.Index([f"s{row}" for row in range(len(table))], name="key"))
            return onescan.join(
                save(table.iloc[:, :1], "a.csv"), save(table.iloc[::-1, 1:], "b.csv")
            )

        return put


def test_three_kinds_of_input(save, tmp_path):
    first, second, third = frame(IDS[:30], "y"), frame(IDS[5:], "abc", 1), frame(IDS[2:], "de", 2)
    third.reset_index().rename(columns={"patient": "who"}).to_parquet(tmp_path / "third.parquet")
    joined = onescan.join(first, save(second, "second.csv"), tmp_path / "third.parquet")
    assert_summarises(onescan.summarize(joined), expected := merged(first, second, third))
    chosen = onescan.summarize(joined, ["e", "y", "d", "a"], where="b > 0 AND d < 1")
    assert_summarises(chosen, expected.query("b > 0 and d < 1")[["e", "y", "d", "a"]])
    notes = "\n".join(chosen.notes)
    assert "Matched 25 samples" in notes and "Left out 10 samples" in notes


@pytest.mark.parametrize("markers", [3, 60])
@pytest.mark.parametrize("corner", [False, "gene"])
@pytest.mark.parametrize("markers_first", [False, True])
def test_markers_in_rows_are_recognised(save, markers, corner, markers_first):
    clinic, genes = frame(IDS[:30], "y"), frame(IDS[5:], [f"g{at}" for at in range(markers)], 1)
    paths = [save(clinic, "clinic.csv"), save(genes.T, "genes.txt", sep=" ", index_label=corner)]
    order = slice(None, None, -1 if markers_first else 1)
    summary = onescan.summarize(onescan.join(*paths[order]))
    assert_summarises(summary, merged(*[clinic, genes][order]))


def test_a_frame_with_markers_in_rows():
    clinic, genes = frame(IDS, "y"), frame(IDS, "abc", 1)
    assert_summarises(onescan.summarize(onescan.join(clinic, genes.T)), merged(clinic, genes))


def test_only_files_with_markers_in_rows(save):
    genes, mirna = frame(IDS, "abc"), frame(IDS[3:], "de", 1)
    joined = onescan.join(save(genes.T, "genes.csv"), save(mirna.T, "mirna.csv"))
    assert_summarises(onescan.summarize(joined), merged(genes, mirna))


def test_a_name_in_two_files_stays_two_markers(save):
    clinic, rna, copies = frame(IDS, "y"), frame(IDS, "abc", 1), frame(IDS, "abd", 2)
    paths = save(clinic, "clinic.csv"), save(rna.T, "rna.csv"), save(copies.T, "copies.tsv.gz")
    joined = onescan.join(*paths)
    expected = merged(clinic, rna, copies)
    expected.columns = ["y", "a@rna", "b@rna", "c", "a@copies", "b@copies", "d"]
    assert_summarises(onescan.summarize(joined), expected)
    origins = [joined.schema.origins[name] for name in ("y", "a@rna", "c", "a@copies")]
    assert origins == [paths[at].name for at in (0, 1, 1, 2)]


@pytest.mark.parametrize(
    "ids, respell",
    [
        (IDS, lambda id: id.lower().replace("-", ".")),
        (IDS, lambda id: id.replace("-", "_")),
        ([id[5:] for id in IDS], lambda id: "X" + id.replace("-", ".")),
    ],
)
def test_loose_matches(save, ids, respell):
    first, second = frame(ids, "y"), frame(ids, "ab", 1)
    joined = onescan.join(save(first, "a.csv"), save(second.rename(index=respell).T, "b.csv"))
    assert_summarises(onescan.summarize(joined), merged(first, second))
    assert any("40 ids spelt differently" in remark for remark in joined.remarks())


def test_an_ambiguous_spelling_matches_only_exactly():
    first = frame(["a-1", "a.1", "b-1", "B-1", "c", "d"], "y")
    second = frame(["a_1", "B-1", "c", "d"], "x", 1)
    assert_summarises(onescan.summarize(onescan.join(first, second)), merged(first, second))


@pytest.mark.parametrize("name", ["patient", "code"])
def test_ids_that_look_like_numbers_stay_text(save, name):
    ids = ["7", "07", "1", "01", "12", "13"]
    first, second = (frame(ids, names, seed).rename_axis(name) for seed, names in enumerate("yx"))
    joined = onescan.join(save(first, "a.csv"), save(second, "b.csv"))
    assert_summarises(onescan.summarize(joined), merged(first, second))


def test_row_numbers_are_not_taken_for_ids(save):
    first, second = frame(IDS[:30], "y"), frame(IDS[5:], "x", 1)
    joined = onescan.join(save(first.reset_index(), "a.csv"), save(second.reset_index(), "b.csv"))
    assert_summarises(onescan.summarize(joined), merged(first, second))


def test_the_index_of_a_filtered_frame_is_not_taken_for_ids():
    first, second = (frame(IDS, name, seed).reset_index() for seed, name in enumerate("yx"))
    first, second = first[first.y > -1], second[second.x > -1]
    summary = onescan.summarize(onescan.join(first, second))
    assert_summarises(summary, first.merge(second, on="patient")[["y", "x"]])


@pytest.mark.parametrize("corner", ["gene", "patient", "thing", "", False])
def test_a_header_of_ids_that_look_like_numbers(save, corner):
    ids = [f"{number:03}" for number in range(1, 9)]
    clinic, genes = frame(ids, "y"), frame(ids, "abc", 1)
    paths = save(clinic, "clinic.csv"), save(genes.T, "genes.csv", index_label=corner)
    if corner == "thing":
        with pytest.raises(onescan.DataError, match="`header=True`"):
            onescan.join(*paths, id="patient")
        paths = paths[0], onescan.source(paths[1], header=True)
    summary = onescan.summarize(onescan.join(*paths, id="patient"))
    assert_summarises(summary, merged(clinic, genes))


def test_an_input_filtered_by_its_id(save):
    first, second = frame(range(20), "y"), frame(range(20), "x", 1)
    joined = onescan.join(onescan.source(save(first, "a.csv"), where="patient > 9"), second)
    assert_summarises(onescan.summarize(joined), merged(first, second).query("patient > 9"))


def test_rival_id_columns_must_be_chosen_between():
    first, second = (
        frame(IDS, name, seed).reset_index().assign(id=range(40)) for seed, name in enumerate("yx")
    )
    with pytest.raises(onescan.DataError, match=r"'patient'.*differently by 'id'"):
        onescan.join(first, second)
    for id in ("patient", ["patient", None]):
        summary = onescan.summarize(onescan.join(first, second, id=id), ["y", "x"])
        assert_summarises(summary, first.merge(second, on="patient")[["y", "x"]])


def test_a_join_of_a_join_and_a_filtered_source(save):
    first, second, third = frame(IDS, "y"), frame(IDS, "a", 1), frame(IDS, "b", 2)
    inner = onescan.join(first, save(second, "second.csv"))
    joined = onescan.join(inner, onescan.source(save(third, "third.csv"), where="b > 0"))
    assert_summarises(onescan.summarize(joined), merged(first, second, third).query("b > 0"))
    assert joined.schema.origins["a"].endswith("second.csv")


@pytest.mark.parametrize(
    "ids, message",
    [
        ([*IDS, IDS[3]], "repeated.*b.csv.*TCGA-02-0003"),
        ([f"GSM{number}" for number in range(40)], "No ids match.*'TCGA-02-.*'GSM"),
    ],
)
def test_bad_ids_are_refused_with_examples(save, ids, message):
    with pytest.raises(onescan.DataError, match=message):
        onescan.join(save(frame(IDS, "yz"), "a.csv"), save(frame(ids, "yz"), "b.csv"))


def test_a_repeated_id_in_a_header_is_refused(save):
    with pytest.raises(onescan.DataError, match=r"repeated in the header.*0003"):
        onescan.join(frame(IDS, "y"), save(frame([*IDS, IDS[3]], "ab").T, "b.csv"))


def test_misuse_is_named():
    with pytest.raises(onescan.Error, match="at least two"):
        onescan.join(frame(IDS, "y"))
    with pytest.raises(onescan.ColumnError, match="'barcode'"):
        onescan.join(frame(IDS, "y"), frame(IDS, "x"), id="barcode")
    with pytest.raises(onescan.DataError, match="no column of ids"):
        onescan.join(frame(IDS, "y"), np.random.default_rng(0).normal(size=(40, 2)))


def test_a_join_that_cannot_fit_is_refused(monkeypatch):
    joined = onescan.join(frame(IDS, "y"), frame(IDS, "ab"))
    monkeypatch.setattr(memory, "_ALWAYS_FITS", 500)
    monkeypatch.setattr(memory, "available", lambda: 500)
    with pytest.raises(onescan.TooLargeError, match="Joining 40 rows"):
        joined.parts(Request(("y", "a", "b")))


def test_a_second_scan_does_not_parse_a_wide_file(save, monkeypatch):
    first, second = frame(IDS, "y"), frame(IDS, [f"g{at}" for at in range(1100)], 1)
    joined = onescan.join(first, save(second, "wide.csv"))
    onescan.summarize(joined)
    monkeypatch.delattr(Parser, "_tidy")
    assert_summarises(onescan.summarize(joined, ["g9", "y"]), merged(first, second)[["g9", "y"]])


def test_glioblastoma(real_data):
    clinic, mirna = (
        real_data / "gbm" / name for name in ("GLIO_Survival.txt", "GLIO_Mirna_Expression.txt.gz")
    )
    summary = onescan.summarize(onescan.join(clinic, mirna), where="Death = 1", exclude="Death")
    expected = merged(pd.read_csv(clinic, sep="\t", index_col=0), pd.read_csv(mirna, sep=" ").T)
    assert summary.n == 218
    assert_summarises(summary, expected.query("Death == 1").drop(columns="Death"))


def test_the_three_joint_files(real_data):
    paths = [
        real_data / f"gbm/joint_{name}" for name in ("survival.csv", "genes.txt.gz", "mirna.txt")
    ]
    tables = [
        pd.read_csv(paths[0], index_col=0),
        *(pd.read_csv(path, sep=" ") for path in paths[1:]),
    ]
    expected = merged(*tables)[["days", "V13455", "hsa.miR.222"]]
    assert len(expected) == 168
    assert_summarises(onescan.summarize(onescan.join(*paths), list(expected)), expected)
