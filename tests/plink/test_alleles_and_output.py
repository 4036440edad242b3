"""Results carry their variants, and meet other files on the same alleles."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from contract import assert_summarises
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from plink.filesets import calls, imputed, write_bed, write_swapped

import onescan
from onescan.output.plots.genome import by_position

CALLS = calls(150)
CALLS["rs4"] = CALLS["rs3"]
Y = np.random.default_rng(1).normal(size=150) + imputed(CALLS) @ [0, 0, 0, 2, 0, 0, -2, 0]
SWAPPED = ["rs3", "rs6"]


def trained(table=CALLS):
    return write_bed("train", table, phenotype=Y.to_numpy(), chromosome=[2] * 5 + [10] * 3)


@pytest.mark.parametrize(
    "fit",
    [
        lambda data: onescan.regress(data, "PHENOTYPE", ["rs3", "rs5", "rs6"]),
        lambda data: onescan.regress(data, "PHENOTYPE ~ I(rs3^2) + C(rs6)"),
        lambda data: onescan.select(data, "PHENOTYPE"),
        lambda data: onescan.pca(data, components=2),
    ],
)
def test_a_saved_model_counts_its_own_alleles(fit):
    fit(trained()).save("model.onescan")
    model = onescan.load("model.onescan")
    score = getattr(model, "predict", None) or model.transform
    assert_allclose(score(write_swapped("new", CALLS, SWAPPED)), score(CALLS))
    with pytest.raises(onescan.DataError, match=r"'rs3'.* T/C in place of A/G"):
        score(write_bed("new", CALLS, effect=[*"AAATAAAA"], other=[*"GGGCGGGG"]))


def test_an_allele_that_nobody_has():
    model = onescan.regress(trained(), "PHENOTYPE", ["rs3", "rs6"])
    write_bed("new", CALLS[SWAPPED] * 0, effect="0", other=["G", "A"])
    expected = model.predict(CALLS[SWAPPED] * 0 + [0, 2])
    assert_allclose(model.predict("new.bed"), expected)


def test_summaries_merge_on_the_firsts_alleles():
    first = onescan.summarize(write_bed("a", CALLS[:70]), folds=2)
    second = onescan.summarize(write_swapped("b", CALLS[70:], SWAPPED), folds=2)
    assert_summarises(total := first + second, imputed(CALLS))
    assert (total.variants["effect_allele"] == "A").all()
    assert "2 − dosage for 'rs3', 'rs6'" in " ".join(total.notes)
    assert_summarises(total - second, imputed(CALLS[:70]))
    alike = first + onescan.summarize(write_bed("c", CALLS[70:]), folds=2)
    assert_allclose(total.folds[1].cov(), alike.folds[1].cov())


def test_summaries_that_cannot_be_aligned():
    write_bed("a", CALLS)
    with pytest.raises(onescan.DataError, match="alleles of 'rs0'"):
        onescan.summarize("a.bed") + onescan.summarize(write_bed("b", CALLS, other="C"))
    write_swapped("b", CALLS, SWAPPED)
    with pytest.raises(onescan.DataError, match="'rs3', in a factor"):
        sum(onescan.summarize(file, factors="rs3") for file in ("a.bed", "b.bed"))


def test_credible_sets_export_with_a_row_for_each_variant(shell):
    outputs = "--export credible_sets=sets.csv -o fit.onescan --report fit.html --json"
    printed = shell(f"select {trained()} -y PHENOTYPE {outputs}").json
    sets = pd.read_csv("sets.csv", index_col="name").sort_index()
    assert sets["set"].groupby(sets["set"]).transform("size").tolist() == [2, 2, 1]
    assert_allclose(sets["pip"], [0.5, 0.5, 1], atol=0.01)
    columns = ["chromosome", "position", "effect_allele", "other_allele"]
    assert sets.loc["rs6", columns].tolist() == [10, 7000, "A", "G"]
    assert [printed["inclusion"][0][name] for name in columns] == ["10", 7000, "A", "G"]
    onescan.export(onescan.load("fit.onescan"), "again.csv", "set_members")
    assert Path("again.csv").read_text() == Path("sets.csv").read_text()
    assert "along the genome" in Path("fit.html").read_text()


def test_a_locus_with_no_credible_set_exports_the_same_columns():
    noise = np.random.default_rng(1).normal(size=len(CALLS))
    members = onescan.select(write_bed("g", CALLS, phenotype=noise), "PHENOTYPE").set_members
    assert members.empty
    assert [*members.columns[-4:]] == ["chromosome", "position", "effect_allele", "other_allele"]


def test_covariates_beside_variants_have_no_annotations():
    joined = onescan.join(trained(), pd.DataFrame({"age": np.arange(150)}, CALLS.index))
    result = onescan.select(joined, "PHENOTYPE", always="rs0")
    assert result.inclusion["position"].isna().sum() == 1
    assert result.coefficients.loc["rs0", "position"] == 1000
    onescan.screen(joined, "PHENOTYPE", keep=9, by="rs7", where="rs7 > 0").save("best.onescan")
    assert onescan.load("best.onescan")[2].loc["rs6", "position"] == 7000


def test_the_plot_by_position():
    result = onescan.select(trained(), "PHENOTYPE")
    ax = result.plot("position", Figure().subplots())
    assert [label.get_text() for label in ax.get_xticklabels()] == ["2", "10"]
    assert sorted(len(line.get_xdata()) for line in ax.lines[2:]) == [1, 2]
    ax = result.plot("position", Figure().subplots(), region="chr10")
    assert_allclose(ax.lines[-1].get_xydata(), [[0.007, 1]], atol=1e-6)
    with pytest.raises(onescan.Error, match="no positions"):
        onescan.select(CALLS.assign(y=Y), "y").plot("position")


def test_the_plot_thins_a_crowd_but_keeps_its_peak():
    variants = pd.DataFrame({"chromosome": "1", "position": np.arange(200_000), "pip": 1e-5})
    variants.loc[77, "pip"] = 0.4
    ax = by_position(lambda _: Figure().subplots(), variants, pd.DataFrame({"set": []}))
    assert len(ax.lines[0].get_ydata()) < 1000
    assert max(ax.lines[0].get_ydata()) == 0.4
