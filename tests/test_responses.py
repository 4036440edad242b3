"""Several responses in one call give what a call for each one gives."""

import json
import sqlite3

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal
from statsmodels.regression.linear_model import OLS

import onescan
from onescan.cli import run
from onescan.sources.frame import FrameSource

GENES = ["gene0", "gene1", "gene2", "gene3"]
MARKERS = [f"rs{at}" for at in range(8)]


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(1.0 * rng.binomial(2, 0.4, (120, 8)), columns=MARKERS)
    for at, gene in enumerate(GENES):
        frame[gene] = 0.9 * frame[f"rs{2 * at}"] + rng.normal(size=120)
    frame.loc[7, "gene3"] = 60  # So that the robust model is fitted.
    return frame.assign(
        age=rng.normal(size=120),
        site=rng.choice(["a", "b"], 120),
        clinic=rng.integers(15, size=120),
        weight=rng.uniform(0.5, 2, 120),
    )


@pytest.fixture
def holed(table):
    table.loc[:9, ["gene1", "gene2"]] = table.loc[5:19, "gene3"] = table.loc[30, "rs3"] = np.nan
    return table


@pytest.fixture
def scans(monkeypatch):
    requests, parts = [], FrameSource.parts
    monkeypatch.setattr(FrameSource, "parts", lambda *it: requests.append(it[1]) or parts(*it))
    return requests


def assert_same(many, one):
    assert (many.n, many.dropped, many.notes) == (one.n, one.dropped, one.notes)
    assert many.headline == one.headline
    assert_frame_equal(many.coefficients, one.coefficients, rtol=1e-6, atol=1e-9)
    if isinstance(one, onescan.Selection):
        assert_frame_equal(many.inclusion.sort_index(), one.inclusion.sort_index(), atol=1e-9)


@pytest.mark.parametrize("fit", [onescan.regress, onescan.select])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"factors": "site", "weights": "weight", "where": "age > -1"},
        {"missing": "mean", "cluster": "clinic"},
        {"folds": 3},
        {"absorb": "clinic"},
    ],
)
def test_each_result_is_that_of_a_single_call(holed, fit, options):
    many = fit(holed, "gene*", "rs*", **options)
    assert [*many] == GENES
    for gene in GENES:
        assert_same(many[gene], fit(holed, gene, "rs*", **options))


@pytest.mark.parametrize("options", [{}, {"weights": "weight"}, {"by": "arm"}])
def test_robust_errors_are_hc3_on_each_responses_own_rows(holed, options):
    table = holed.assign(rs8=holed["rs0"] - holed["rs1"], arm=np.arange(120) % 2)
    found = onescan.regress(table, GENES, "rs*", factors="site", **options)
    assert len(found) == len(GENES) * (1 + ("by" in options))
    for key, fit in found.items():
        gene, rows = (key[0], table[table["arm"] == key[1]]) if "by" in options else (key, table)
        rows = rows.dropna(subset=[gene, *MARKERS])
        x = np.c_[np.ones(len(rows)), rows[MARKERS], rows["site"] == "b"]
        roots = np.sqrt(rows["weight"].to_numpy() if "weights" in options else np.ones(len(rows)))
        expected = OLS(roots * rows[gene].to_numpy(), roots[:, None] * x).fit(cov_type="HC3")
        assert fit.aliased == ("rs8",)
        np.testing.assert_allclose(fit.coefficients["se"].drop("rs8"), expected.bse)


@pytest.mark.parametrize("options", [{}, {"by": "arm"}])
def test_only_the_responses_with_undeclared_groups_are_warned_of(options, monkeypatch):
    monkeypatch.setattr("onescan.summary.runs._BATCH_CELLS", 1)
    rng = np.random.default_rng(0)
    shop = rng.integers(40, size=1600)
    table = pd.DataFrame(rng.normal(size=(1600, 5)), columns=["x", *GENES])
    table["arm"] = np.arange(1600) % 2
    table["size"] = np.where(table["arm"], rng.normal(size=40)[shop], rng.normal(size=1600))
    table[["gene1", "gene3"]] += 2 * rng.normal(size=(40, 2))[shop]
    found = onescan.regress(table, GENES, ["x", "size"], **options)
    assert len(found) == len(GENES) * (1 + ("by" in options))
    for key, fit in found.items():
        gene, arm = key if options else (key, 1)
        assert fit.grouped == (gene in ("gene1", "gene3") and arm == 1)
        assert ("a value of 'size'" in "".join(fit.notes)) == fit.grouped


def test_slopes_are_those_of_least_squares_on_each_responses_own_rows(holed):
    found = onescan.regress(holed, GENES, "rs*").coefficients["estimate"]
    for gene in GENES:
        rows = holed[[*MARKERS, gene]].dropna().to_numpy()
        expected = np.linalg.lstsq(np.c_[np.ones(len(rows)), rows[:, :-1]], rows[:, -1])[0]
        np.testing.assert_allclose(found[gene], expected)


@pytest.mark.parametrize("fit", [onescan.regress, onescan.select])
def test_the_responses_share_the_passes(table, fit, scans, monkeypatch):
    monkeypatch.setattr("onescan.scan.dataset.MOST_CELLS", 0)  # As if the table were long.
    monkeypatch.setattr("onescan.scan.recording.MOST_CELLS", 0)
    fit(table, GENES[:3], "rs*")
    assert len(scans) == 2


def test_many_patterns_of_missing_values_take_no_more_scans(holed, scans):
    onescan.select(holed, GENES, "rs*")
    assert len(scans) == 2


def test_no_response_is_a_candidate(table):
    many = onescan.select(table[[*GENES, "rs0"]], "gene*", exclude="gene3")
    assert [*many.inclusion.index] == [(gene, "rs0") for gene in GENES[:3]]
    with pytest.raises(onescan.ColumnError, match="both a response and in `always`"):
        onescan.select(table, GENES, always="gene1")


@pytest.mark.parametrize("fit", [onescan.regress, onescan.select])
def test_bad_responses_are_named_and_the_rest_kept(table, fit):
    bad = {"gene_flat": 1.0, "gene_text": "x", "gene_empty": np.nan, "gene_inf": np.inf}
    many = fit(table.assign(**bad), "gene*", "rs*")
    assert [*many] == GENES and [*many.failed] == [*bad]
    assert all(repr(name) in why for name, why in many.failed.items())
    assert "No result for response = gene_flat" in repr(many)
    with pytest.raises(onescan.DataError, match="No response could be fitted"):
        fit(table.assign(**bad), "gene_*", "rs*")


def test_groups_summaries_streams_and_families(holed):
    many = onescan.select(holed, GENES[:2], "rs*", by="site", always="age")
    assert many.by == ("response", "site") and repr(many).startswith("2 responses by site")
    one = onescan.select(holed, "gene1", "rs*", by="site", always="age")
    assert_same(many["gene1", "b"], one["b"])
    assert_frame_equal(
        many.predict(holed)[["gene1"]], one.predict(holed).set_axis(["gene1"], axis=1)
    )
    summary = onescan.summarize(holed, ["rs*", "gene*"], factors="site")
    many = onescan.regress(summary, GENES)
    assert_same(many["gene0"], onescan.regress(summary, "gene0", exclude=GENES[1:]))
    many = onescan.regress(pa.table(holed).to_reader(), GENES, "rs*")
    assert_same(many["gene3"], onescan.regress(pa.table(holed).to_reader(), "gene3", "rs*"))
    signs = holed.assign(a=np.where(holed.gene0 > 1, "yes", "no"), b=holed.age > 0)
    many = onescan.regress(signs, ["a", "b"], "rs*", family="logistic")
    for name in "ab":
        assert_same(many[name], onescan.regress(signs, name, "rs*", family="logistic"))


@pytest.mark.parametrize("rows", [slice(None), slice(31, None)])
def test_a_database_keeps_its_rows(holed, rows):
    with sqlite3.connect(":memory:", check_same_thread=False) as connection:
        holed[rows].to_sql("t", connection, index=False)
        data = onescan.source(connection, table="t", method="sql")
        many = onescan.regress(data, GENES, MARKERS[:3])
        for gene in GENES:
            one = onescan.regress(data, gene, MARKERS[:3])
            assert_frame_equal(many[gene].coefficients, one.coefficients)


def test_a_wide_table_is_sampled_as_for_one_response():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(60, 1100))).add_prefix("x")
    frame = frame.assign(a=2 * frame.x5 + rng.normal(size=60), b=rng.normal(size=60))
    many = onescan.select(frame, ["a", "b"])
    for name in "ab":
        assert_same(many[name], onescan.select(frame, name, "x*"))


@pytest.mark.parametrize("fit", [onescan.regress, onescan.select])
def test_named_windows(holed, fit):
    window = {"gene0": "rs[0-2]", "gene1": ["rs2", "rs3", "gene0"], "gene2": ["rs5", "rs4"]}
    many = fit(holed, GENES, window=window)
    assert "no entry for 'gene3'" in many.failed["gene3"]
    for gene, columns in {**window, "gene1": ["rs2", "rs3"]}.items():
        assert_same(many[gene], fit(holed, gene, columns))
    assert_same(fit(holed, "gene2", window=window), many["gene2"])


def test_the_cost_of_windows_follows_their_width(monkeypatch):
    frame = pd.DataFrame(np.random.default_rng(2).normal(size=(30, 3000))).add_prefix("x")
    window = {f"x{at}": [f"x{at + step}" for step in range(1, 10)] for at in range(0, 3000, 20)}
    widths, products = [], onescan.summary.accumulate._cross_products
    monkeypatch.setattr(
        "onescan.summary.accumulate._cross_products",
        lambda values: widths.append(len(values)) or products(values),
    )
    assert len(onescan.regress(frame, [*window], window=window, errors="classical")) == 150
    assert max(widths) < 300 and sum(widths) == 1500


@pytest.fixture
def fileset(table, tmp_path):
    ids = [f"p{row}" for row in range(len(table))]
    codes = np.array([3, 2, 0])[table[MARKERS].to_numpy(int).T].reshape(8, -1, 4)
    calls = (codes << [0, 2, 4, 6]).sum(axis=2).astype(np.uint8)
    (tmp_path / "g.bed").write_bytes(b"\x6c\x1b\x01" + calls.tobytes())
    (tmp_path / "g.fam").write_text("".join(f"{id} {id} 0 0 0 -9\n" for id in ids))
    lines = (f"{1 if at < 5 else 23} rs{at} 0 {1000 * at + 1000} A G\n" for at in range(8))
    (tmp_path / "g.bim").write_text("".join(lines))
    table[[*GENES, "age"]].set_axis(pd.Index(ids, name="IID")).to_csv(tmp_path / "genes.csv")
    (tmp_path / "places.tsv").write_text(
        "#chr\tstart\tend\tgene_id\nchr1\t900\t2000\tgene0\nchr1\t3000\t3001\tgene1\n"
        "chrX\t5000\t5000\tgene2\nchr1\t90000\t90001\tgene3\n"
    )
    return tmp_path


def test_windows_by_distance(table, fileset):
    data = onescan.join(fileset / "genes.csv", fileset / "g.bed")
    expected = {"gene0": MARKERS[:3], "gene1": MARKERS[1:4], "gene2": ["rs5"]}
    spans = {"gene0": (1, 900, 2000), "gene1": ("1", 3000), "gene2": ("X", 5000), "gene3": (2, 1)}
    for positions in (fileset / "places.tsv", spans):
        many = onescan.select(data, "gene*", window=1000, positions=positions, always="age")
        assert [*many.failed] == ["gene3"]
        for gene, columns in expected.items():
            one = onescan.select(table, gene, columns, always="age")
            assert_frame_equal(many[gene].coefficients[["mean", "sd"]], one.coefficients)
            assert [*many[gene].variants.index] == columns
    many = onescan.regress(data, GENES[:2], ["age", "rs*"], window=0, positions=spans)
    assert [*many["gene1"].coefficients.index] == ["(Intercept)", "age", "rs2"]
    with pytest.raises(onescan.Error, match="needs `positions`"):
        onescan.select(data, GENES, window=1000)
    with pytest.raises(onescan.Error, match="needs variants with positions"):
        onescan.select(table, GENES, window=1000, positions=spans)


def test_one_table_saving_and_predictions(holed, tmp_path):
    many = onescan.select(
        holed, GENES, window={gene: MARKERS[2 * at :][:2] for at, gene in enumerate(GENES)}
    )
    many.save(tmp_path / "many.onescan")
    many = onescan.load(tmp_path / "many.onescan")
    assert many.inclusion.index.names == ["response", "name"] and len(many.inclusion) == 8
    assert [*many.credible_sets.loc["gene2", "variables"]] == [("rs4",)]
    assert repr(many).startswith("4 responses") and "Credible sets" in repr(many)
    onescan.export(many, tmp_path / "pips.csv")
    assert [*pd.read_csv(tmp_path / "pips.csv")][:3] == ["response", "name", "pip"]
    found = many.predict(holed, interval=0.9)
    assert found.loc[30, GENES].isna().tolist() == [False, True, False, False]
    for gene in GENES:
        own = found[[gene, f"{gene}_lower", f"{gene}_upper"]]
        np.testing.assert_allclose(own, many[gene].predict(holed, interval=0.9))
    many.report(tmp_path / "many.html")


def test_the_command_line(fileset, capsys, monkeypatch):
    monkeypatch.chdir(fileset)

    def printed(line):
        assert run(line.split()) == 0
        return capsys.readouterr().out

    data = "genes.csv --join g.bed"
    page = printed(f"select {data} -y gene* --window 1e3 --positions places.tsv -o many.onescan")
    assert page.startswith("3 responses")
    assert printed(f"predict many.onescan {data}").splitlines()[0].endswith('"gene1","gene2"')
    (fileset / "pairs.csv").write_text("response,variable\ngene0,rs0\ngene1,rs2\ngene1,age\n")
    found = json.loads(printed(f"regress {data} -y gene0 gene1 --window pairs.csv --json"))
    assert [row["name"] for row in found["coefficients"]][-2:] == ["rs2", "age"]
    assert printed("regress genes.csv -y gene0,gene1 --columns age").startswith("2 responses")
    assert "responses" not in printed("regress -y gene0 genes.csv --columns age")


@pytest.mark.parametrize("form", ["filtered", "saved", "no header", "indexed", "lists", "scored"])
def test_pairs_as_people_keep_them(table, tmp_path, form):
    wanted = {"gene0": ["rs0", "rs1"], "gene1": ["rs3"]}
    pairs = pd.DataFrame({"gene": ["gene0", "gene0", "gene1"], "snp": ["rs0", "rs1", "rs3"]})
    pairs.to_csv(path := tmp_path / "pairs.csv", index=form == "saved", header=form == "saved")
    window = {
        "filtered": pairs.set_axis([0, 4, 5]),
        "indexed": pairs.assign(p=0.01).set_index("gene"),
        "lists": pd.Series(wanted),
        "scored": pairs.assign(p=0.01),
    }.get(form, path)
    fits = onescan.regress(table, GENES[:2], window=window)
    assert {gene: [*fit.coefficients.index[1:]] for gene, fit in fits.items()} == wanted


@pytest.mark.parametrize("role", ["weights", "by", "cluster", "absorb"])
def test_a_pattern_passes_over_a_column_with_another_role(table, role):
    table["gene_batch"] = 1.5 + np.arange(120) % 4
    fits = onescan.regress(table, "gene*", "rs0", **{role: "gene_batch"})
    assert not fits.failed
    assert {*fits.coefficients.index.get_level_values("response")} == {*GENES}
