"""Reading .bed, .pgen, .raw and .traw files, and the tables of people that go with them."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pgenlib
import pytest
import statsmodels.api as sm
from contract import assert_summarises
from folders import STUDIES
from numpy.testing import assert_allclose
from plink.filesets import calls, imputed, write_bed

import onescan

CALLS = calls()
Y = np.random.default_rng(1).normal(size=len(CALLS)) + imputed(CALLS)["rs3"]


def names_of(location, **options):
    return onescan.source(location, **options).variants().index.tolist()


def test_missing_calls_are_imputed_unless_asked_otherwise():
    summary = onescan.summarize(write_bed("g", CALLS))
    assert_summarises(summary, imputed(CALLS))
    assert f"Imputed {CALLS.isna().sum().sum()} missing values" in summary.notes[0]
    assert summary.variants.loc["rs2"].tolist() == ["1", 3000, "A", "G"]
    assert_summarises(onescan.summarize("g", missing="drop"), CALLS.dropna())


def test_variants_serve_as_conditions_and_groups():
    by = onescan.summarize(write_bed("g", CALLS), ["rs2", "rs1"], where="rs7 > 0", by="rs4")
    assert_summarises(by[1], imputed(CALLS.query("rs7 > 0 and rs4 == 1")[["rs2", "rs1"]]))


def test_many_people_are_read_in_stripes():
    table = calls(33_003, 2)
    write_bed("g", table, phenotype=(y := np.arange(len(table)) % 7 + 0.5))
    summary = onescan.summarize("g.bed", ["rs1", "PHENOTYPE", "rs0"])
    assert_summarises(summary, imputed(table.assign(PHENOTYPE=y))[[*summary.names]])


@pytest.mark.parametrize(
    ("region", "expected"),
    [
        ("6:2000-3000", [1, 2]),
        ("chr6:2,000-3,000, 7:5000", [1, 2, 4]),
        (["CHR7", "6:1-1000"], [0, 4, 5]),
        ("1-22", [0, 1, 2, 3, 4, 5]),
        (7, [4, 5]),
        ("chrX", [6, 7]),
    ],
)
def test_regions(region, expected):
    write_bed("g", CALLS, chromosome=["chr6"] * 4 + ["7", "7", "23", "23"])
    summary = onescan.summarize(onescan.source("g.bed", region=region))
    assert_summarises(summary, imputed(CALLS).iloc[:, expected])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"region": "1:9000-9999"}, "from 1,000 to 8,000"),
        ({"region": ["1", "2"]}, "is in '2'. Its chromosomes are '1'"),
        ({"region": "1:5-3"}, "ends before"),
        ({"region": "1:5Mb-6Mb"}, "base pairs"),
        ({"maf": 5}, "from 0 to 0.5"),
        ({"maf": 0.5}, "The highest is"),
        ({"transposed": True}, "does not apply"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(onescan.Error, match=message):
        onescan.source(write_bed("g", CALLS), **options)


@pytest.mark.parametrize("file", ["g.bed", "g.pgen", "g.traw"])
def test_the_frequency_filter_keeps_what_plink_keeps(plink2, file):
    write_bed("g", calls(40, 60).assign(rs0=np.nan, rs1=[1] * 16 + [0] * 24))
    plink2("--bfile g --make-pgen vzs --export Av --out g")
    plink2("--bfile g --geno 0.9 --maf 0.2 --write-snplist --out g")
    assert names_of(file, maf=0.2) == Path("g.snplist").read_text().split()


def test_dosages_are_those_that_plink_exports(plink2):
    plink2("--dummy 50 6 0.05 acgt dosage-freq=0.5 --seed 1 --make-pgen --export A --out g")
    opened = onescan.source("g.pgen")
    expected = 2 - pd.read_csv("g.raw", sep="\t").iloc[:, 6:]  # It counts the reference allele.
    assert [name[-1] for name in expected] == opened.variants()["other_allele"].tolist()
    assert_allclose(onescan.summarize(opened).cov(), imputed(expected).cov(), atol=1e-4)
    assert opened.packed_calls(["snp0", "snp1"], np.arange(0)) is None


def test_each_alternative_allele_is_a_column():
    alleles = np.random.default_rng(0).integers(0, [[2], [3]], (2, 60), np.int32)
    with pgenlib.PgenWriter(b"g.pgen", 30, 2, False, allele_ct_limit=3) as writer:
        writer.append_alleles_batch(alleles)
    Path("g.pvar").write_text("#CHROM POS ID REF ALT\n1 5 rs1 A C\n1 9 rs2 G A,T\n")
    Path("g.psam").write_text("#IID\n" + "".join(f"p{at}\n" for at in range(30)))
    columns = {"rs1": alleles[0] == 1, "rs2:A:G": alleles[1] == 1, "rs2:G:T": alleles[1] == 2}
    expected = pd.DataFrame({name: one.reshape(30, 2).sum(1) for name, one in columns.items()})
    assert_summarises(summary := onescan.summarize("g.pgen"), expected)
    assert summary.variants["effect_allele"].tolist() == ["C", "A", "T"]
    found = onescan.source("g.pgen").packed_calls([*columns], np.arange(30))
    assert np.array_equal(found[:], expected.T, equal_nan=True)


def test_ids_that_name_no_one_variant():
    ids = [".", ".", "rs1", "rs1", "rs1", "IID", "rs2", "skipped"]
    write_bed("g", CALLS, id=ids, effect=[*"ATATTAAA"], position=[5, 5, 7, 7, 7, 8, 9, -1])
    names = ["1:5:A:G", "1:5:G:T", "rs1:A:G", "rs1:G:T", "rs1:G:T_2", "IID:A:G", "rs2"]
    expected = imputed(CALLS).iloc[:, :7].set_axis(names, axis=1)
    assert_summarises(onescan.summarize("g.bed"), expected)


def test_a_file_for_each_chromosome():
    write_bed("chr1", CALLS.iloc[:, :3])
    write_bed("chr2", CALLS.iloc[:, 3:], chromosome=2)
    assert_summarises(onescan.summarize("chr*.bed"), imputed(CALLS))
    assert names_of("chr*.bed", region="2:1-2000") == ["rs3", "rs4"]
    write_bed("chr3", CALLS[::-1], chromosome=3)
    with pytest.raises(onescan.DataError, match="same people"):
        onescan.source("chr*.bed")


@pytest.mark.parametrize("names", [["rs1", "rs2"], ["rs6", "rs0", "rs4"]])
@pytest.mark.parametrize("rows", [np.arange(61), np.arange(3, 50), np.arange(61)[::-2]])
def test_packed_calls(names, rows):
    write_bed("a", CALLS.iloc[:, :3])
    write_bed("b", CALLS.iloc[:, 3:], chromosome=2)
    found = onescan.source(["a.bed", "b.bed"]).packed_calls(names, rows)
    assert np.array_equal(found[:], CALLS[names].iloc[rows].T, equal_nan=True)


def test_packed_calls_through_a_join_and_a_condition():
    kept = onescan.source(write_bed("g", CALLS), where="rs7 > 0")
    joined = onescan.join(Y[::-1].to_frame("y"), kept)
    expected = CALLS[::-1].query("rs7 > 0")[["rs2", "rs5"]][1:]
    found = joined.packed_calls(["rs2", "rs5"], 1 + np.arange(len(expected)))
    assert np.array_equal(found[:], expected.T, equal_nan=True)


@pytest.mark.parametrize(
    ("suffix", "change", "message"),
    [
        ("bed", lambda text: text[:-1], "do not belong together"),
        ("bed", lambda text: b"l\x1b\0" + text[3:], "old layout"),
        ("bim", lambda text: text.partition(b"\n")[2], "do not belong together"),
        ("bim", lambda text: text.replace(b"2000", b"x"), "Invalid POS"),
        ("fam", lambda text: text + b"0 p 0\n", "3 fields in place of 6"),
        ("fam", lambda text: text.partition(b"\n")[2], "do not belong together"),
        ("bim", lambda text: text.replace(b"\tA", b"", 1), "6 fields in line 2 of g.bim, and 5"),
        ("bim", lambda text: text.replace(b"rs2", b"rs2 1"), "7 fields in line 3 of g.bim"),
        ("bim", lambda text: text.replace(b"2000", b"2e+03"), "position '2e.03' in line 2"),
        ("bim", lambda text: text.replace(b"1000", b"1,000"), "position '1,000' in line 1"),
        ("fam", None, "needs g.fam beside it"),
    ],
)
def test_damaged_filesets(suffix, change, message):
    path = Path(write_bed("g", CALLS)).with_suffix(f".{suffix}")
    path.write_bytes(change(path.read_bytes())) if change else path.unlink()
    with pytest.raises(onescan.DataError, match=message):
        onescan.source("g.bed")


def test_a_fam_that_lost_a_line_would_shift_the_people():
    path = Path(write_bed("g", CALLS[:59])).with_suffix(".fam")
    path.write_text(path.read_text().partition("\n")[2])
    with pytest.raises(onescan.DataError, match="more than the 58 people"):
        onescan.source("g.bed")


def test_a_fileset_as_r_and_excel_save_it():
    write_bed("g", CALLS)
    bim, fam = Path("g.bim"), Path("g.fam")
    bim.write_text(bim.read_text().replace("rs0", '"rs0"').replace("A", '"A"'), "utf-8-sig")
    fam.write_text("FID IID PAT MAT SEX y\n" + fam.read_text())
    summary = onescan.summarize(onescan.source("g.bed", region="1"))
    assert_summarises(summary, imputed(CALLS))
    assert summary.variants.loc["rs0"].tolist() == ["1", 1000, "A", "G"]


@pytest.mark.parametrize(("file", "ending"), [("g.traw", "traw"), ("g.pgen", "pvar")])
@pytest.mark.parametrize("position", ["2.000", "2e+03"])
def test_positions_are_plain_digits(plink2, file, ending, position):
    write_bed("g", CALLS)
    plink2(f"--bfile g {'--export Av' if ending == 'traw' else '--make-pgen'} --out g")
    path = Path(f"g.{ending}")
    path.write_text(path.read_text().replace("2000", position))
    with pytest.raises(onescan.DataError, match="not a whole number in plain digits"):
        onescan.source(file)


def test_an_output_spares_the_companions():
    with pytest.raises(onescan.Error, match="input"):
        onescan.summarize(write_bed("g", CALLS)).save("g.bim")


STATUS = np.r_[0, -9, np.where(Y > 1, 2, 1)[2:]]


@pytest.mark.parametrize("place", ["fam", "joined"])
def test_case_control_phenotypes(place):
    data = write_bed("g", CALLS, phenotype=STATUS if place == "fam" else -9)
    if place == "joined":
        table = pd.DataFrame({"#FID": 0, "IID": CALLS.index, "PHENOTYPE": STATUS})
        table.to_csv("y.txt", sep="\t", index=False)
        data = onescan.join(data, "y.txt")
    fit = onescan.regress(data, "PHENOTYPE", "rs3", family="logistic")
    expected = sm.Logit(STATUS[2:] - 1, sm.add_constant(imputed(CALLS[2:])["rs3"])).fit(disp=0)
    assert (fit.n, fit.positive) == (59, "2")
    assert_allclose(fit.coefficients["estimate"], expected.params, rtol=1e-6)
    assert fit.odds_ratios.loc["rs3", "effect_allele"] == "A"


@pytest.mark.parametrize(
    ("file", "header", "separator"),
    [
        ("y.txt", "FID IID y smoking", " "),
        ("y.tsv", "#FID IID y smoking", "\t"),
        ("y.csv", "fid iid y smoking", ","),
        ("y.txt", "#IID y smoking", "\t"),
        ("y.txt", "IID y smoking", " "),
        ("y.pheno", "iid y smoking", " "),
        ("y.pheno", None, " "),
        ("y.pheno.gz", None, " "),
    ],
)
def test_phenotype_and_covariate_files(file, header, separator):
    """A missing covariate drops its row, and a covariate's 0 is a value."""
    table = pd.DataFrame({"FID": "f", "IID": CALLS.index, "y": Y, "smoking": np.arange(61) % 3})
    table.loc["p0", "y"], table.loc["p1", "y"], table.loc["p2", "smoking"] = -9, np.nan, -9
    names = header.split() if header else ["FID", "IID", "PHENO1", "PHENO2"]
    written = table[::-1].iloc[:, -len(names) :]
    written.to_csv(file, sep=separator, header=bool(header) and names, index=False, na_rep="NA")
    joined = onescan.join(write_bed("g", CALLS), file)
    fit = onescan.regress(joined, names[-2], ["rs3", names[-1]])
    x = pd.concat([imputed(CALLS[3:])["rs3"], table["smoking"][3:]], axis=1)
    assert_allclose(fit.coefficients["estimate"], sm.OLS(Y[3:], sm.add_constant(x)).fit().params)


def test_each_of_several_phenotypes_has_its_own_coding():
    table = pd.DataFrame({"#IID": CALLS.index, "y": Y, "status": STATUS})
    table.to_csv("y.txt", sep="\t", index=False)
    fits = onescan.regress(onescan.join(write_bed("g", CALLS), "y.txt"), ["y", "status"], "rs3")
    assert [fit.n for fit in fits.values()] == [61, 59]


def test_ids_that_differ_only_by_family():
    families, ids = np.divmod(np.arange(61), 4)
    write_bed("g", CALLS.set_axis(ids), family=families)
    table = pd.DataFrame({"FID": families, "IID": ids, "y": Y.to_numpy()})
    table[::-1].to_csv("y.txt", sep=" ", index=False)
    summary = onescan.summarize(onescan.join("g.bed", "y.txt"))
    assert_summarises(summary, imputed(CALLS).assign(y=Y))


@pytest.mark.parametrize("rows", [slice(None), slice(2, None)])
@pytest.mark.parametrize("is_file", [True, False])
def test_an_iid_that_repeats_in_only_some_inputs(rows, is_file):
    ids = np.r_[1, 1:61]
    write_bed("g", CALLS.set_axis(ids), family=np.arange(61))
    table = pd.DataFrame({"FID": np.arange(61), "IID": ids, "y": Y.to_numpy()})[rows][::-1]
    table.to_csv("y.txt", sep=" ", index=False)
    joined = onescan.join("g.bed", "y.txt" if is_file else table)
    summary = onescan.summarize(joined, ["rs*", "y"])
    assert_summarises(summary, imputed(CALLS[rows]).assign(y=Y))


def test_a_traw_whose_ids_hold_underscores(plink2):
    table = pd.DataFrame({"FID": [f"f{at // 2}" for at in range(61)], "y": Y.to_numpy()})
    table.insert(1, "IID", table["FID"] + "_" + CALLS.index)
    write_bed("g", CALLS.set_axis(table["IID"]), family=table["FID"].to_numpy())
    plink2("--bfile g --export Av --out g")
    table[::-1].to_csv("y.txt", sep=" ", index=False)
    summary = onescan.summarize(onescan.join("g.traw", "y.txt"))
    assert_summarises(summary, imputed(2 - CALLS).assign(y=Y))


def test_estimates_agree_with_plinks_own(plink2, shell):
    write_bed("g", CALLS.fillna(1))
    table = pd.DataFrame({"#IID": CALLS.index, "y": Y.mask(Y < 0, -9), "age": np.arange(61.0)})
    table.to_csv("y.txt", sep="\t", index=False)
    plink2(
        "--bfile g --pheno y.txt --pheno-name y --covar y.txt --covar-name age "
        "--covar-variance-standardize --glm omit-ref hide-covar --out g"
    )
    expected = pd.read_csv("g.y.glm.linear", sep="\t", index_col="ID").loc["rs7"]
    line = "regress y.txt --join g.bed --region 1:8000 --maf 0.01 -y y --errors classical --json"
    found = shell(line).json["coefficients"][-1]
    assert (found["name"], found["effect_allele"], found["position"]) == ("rs7", expected.A1, 8000)
    assert_allclose([found["estimate"], found["se"]], [expected.BETA, expected.SE], rtol=1e-5)


def test_minus_nine_is_no_height_in_a_raw():
    result = onescan.select(STUDIES / "plink.raw", "PHENOTYPE", "rs*")
    assert result.inclusion.loc["rs103_A", "pip"] > 0.9995
    assert result.inclusion.loc["rs103_A", "effect_allele"] == "A"


@pytest.mark.parametrize("file", ["plink.raw", "plink.traw"])
def test_only_variants_are_markers(file):
    Path(f"{file}.gz").write_bytes(gzip.compress((STUDIES / file).read_bytes()))
    table = pd.read_csv(STUDIES / file, sep=r"\s+").rename(columns=str.lower)
    table.iloc[:, ::-1].to_csv("saved.csv")
    for path in (STUDIES / file, f"{file}.gz", "saved.csv"):
        assert_allclose(onescan.pca(path).explained[:2], [0.124, 0.111], atol=5e-4)


@pytest.mark.parametrize("file", ["g.raw", "g.traw"])
def test_plinks_exports_join_by_iid(plink2, file):
    write_bed("g", CALLS)
    plink2(f"--bfile g --export {'A include-alt' if file == 'g.raw' else 'Av'} --out g")
    summary = onescan.summarize(onescan.join(file, Y.to_frame("y")))
    assert_summarises(summary, imputed(2 - CALLS).assign(y=Y).set_axis(summary.names, axis=1))
    assert summary.variants.iloc[0, 2:].tolist() == ["G", "A"]
