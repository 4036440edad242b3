"""Every way of writing statistics and LD gives the genotypes' own correlations."""

import gzip
import json
import subprocess

import numpy as np
import pandas as pd
import pytest
from programs import program
from scipy import special

import onescan
from onescan.cli import run

BIM = {"chromosome": "7", "id": None, "cm": 0, "position": None, "a1": "A", "a2": "G"}


def assert_is_study(summary, study, tolerance=1e-9, signs=1):
    found = summary.corr().to_numpy()
    assert summary.n == study.n and summary.names[-1] == "trait"
    np.testing.assert_allclose(found[-1, :-1], study.r * signs, atol=tolerance)
    np.testing.assert_allclose(found[:-1, :-1], study.ld, atol=max(tolerance, 1e-9))


def variant_list(study, **columns):
    ids = study.table["id"]
    return pd.DataFrame(BIM | {"id": ids, "position": 1000 + ids.index} | columns)


FORMS = {
    "z": lambda t: t[["id", "z"]],
    "series": lambda t: t.set_index("id")["z"].rename(None),
    "vector": lambda t: t["z"].to_numpy(),
    "list": lambda t: t["z"].tolist(),
    "shuffled": lambda t: t[["id", "beta", "se"]].sample(frac=1, random_state=0),
    "odds": lambda t: {"SNP": t["id"], "OR": np.exp(t["beta"]), "SE": t["se"]},
    "p": lambda t: t[["id", "beta", "p"]],
    "log p": lambda t: {"ID": t["id"], "BETA": np.sign(t["z"]), "LOG10P": -np.log10(t["p"])},
    "unsigned z": lambda t: t[["id", "beta"]].assign(z=t["z"].abs()),
    "chi-square": lambda t: t[["id", "beta"]].assign(CHISQ=t["z"] ** 2),
    "interval": lambda t: {
        "rsid": t["id"],
        "odds_ratio": np.exp(t["beta"]),
        "ci_lower": np.exp(t["beta"] - 1.959964 * t["se"]),
        "ci_upper": np.exp(t["beta"] + 1.959964 * t["se"]),
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_statistics(study, form):
    assert_is_study(onescan.from_gwas(FORMS[form](study.table), study.ld, n=study.n), study, 1e-6)


@pytest.mark.parametrize("form", ["array", "covariance", "rows shuffled", "panel", "bare panel"])
def test_forms_of_ld(study, form):
    ld = {
        "array": study.ld.to_numpy(),
        "covariance": study.genotypes.cov(),
        "rows shuffled": study.ld.sample(frac=1, random_state=0),
        "panel": study.genotypes.assign(age=study.y),
        "bare panel": study.genotypes.to_numpy(),
    }[form]
    summary = onescan.from_gwas(study.z, ld, n=study.n)
    assert_is_study(summary, study)
    assert summary.names[:-1] == tuple(study.table["id"])


def test_a_regression_is_that_on_the_genotypes(study):
    summary = onescan.from_gwas(study.table, study.ld, n=study.n)
    x = np.c_[np.ones(study.n), study.genotypes[study.causal]]
    slopes, squares = np.linalg.lstsq(x, study.y)[:2]
    errors = np.sqrt(squares / (study.n - 3) * np.linalg.inv(x.T @ x).diagonal())
    found = onescan.regress(summary, "trait", study.causal).coefficients.iloc[1:, :2]
    np.testing.assert_allclose(found, np.c_[slopes, errors][1:])


def test_a_p_value_below_every_float(tmp_path):
    (tmp_path / "p.csv").write_text("id,beta,p\na,-1,1.5e-400\nb,1,0.5\n")
    r = onescan.from_gwas(tmp_path / "p.csv", np.eye(2), n=1e9).corr()["trait"]["a"]
    log_p = special.log_ndtr(r * np.sqrt(1e9)) + np.log(2)
    assert log_p == pytest.approx(np.log(1.5) - 400 * np.log(10), abs=0.01)


def written_by(program, table, signs):
    """With the other allele tested where the sign is −1."""
    t = table.assign(beta=table["beta"] * signs, z=table["z"] * signs, at=1000 + table.index)
    a1, a2 = np.where(signs > 0, "A", "G"), np.where(signs > 0, "G", "A")
    if program == "plink 1.9":
        rows = {"CHR": 7, "SNP": t["id"], "BP": t["at"], "A1": a1, "TEST": "ADD", "NMISS": 1500}
        rows = pd.DataFrame(rows | {"BETA": t["beta"], "STAT": t["z"], "P": t["p"]})
        rows = pd.concat([rows, rows.assign(TEST="COV1", STAT=3.0)]).sort_index()
        return rows.to_string(index=False)
    if program == "regenie":
        rows = {"CHROM": 7, "GENPOS": t["at"], "ID": t["id"], "ALLELE0": a2, "ALLELE1": a1}
        rows |= {"N": 1500, "TEST": "ADD", "BETA": t["beta"], "SE": t["se"], "EXTRA": "NA"}
        return pd.DataFrame(rows).to_csv(sep=" ", index=False)
    rows = {"chromosome": 7, "base_pair_location": t["at"], "effect_allele": a1}
    rows |= {"other_allele": a2, "beta": t["beta"], "odds_ratio": "#NA", "standard_error": t["se"]}
    rows |= {"variant_id": "7_" + t["at"].astype(str), "rsid": t["id"], "n": 1500}
    if program == "harmonised":
        rows |= {"hm_effect_allele": a2, "hm_other_allele": a1, "hm_beta": -t["beta"]}
        rows |= {"effect_allele": "T", "other_allele": "C", "hm_rsid": rows.pop("rsid")}
    return pd.DataFrame(rows).to_csv(sep="\t", index=False)


@pytest.mark.parametrize("program", ["plink 1.9", "regenie", "ssf", "harmonised"])
def test_programs_files_with_plinks_square_matrix(study, tmp_path, program):
    signs = np.where(np.arange(40) % 3, 1, -1)
    (tmp_path / "gwas.gz").write_bytes(
        gzip.compress(written_by(program, study.table, signs).encode())
    )
    np.savetxt(tmp_path / "locus.ld", study.ld, "%.6g", "\t")
    variant_list(study).to_csv(tmp_path / "locus.bim", sep="\t", header=False, index=False)
    summary = onescan.from_gwas(tmp_path / "gwas.gz", tmp_path / "locus.ld")
    assert_is_study(summary, study, 1e-4)
    assert summary.variants.loc["rs103"].tolist() == ["7", 1003, "A", "G"]
    count = 26 if program == "harmonised" else 14
    assert [note.split(",")[0] for note in summary.notes] == [
        f"Reversed the effect of {count} variants",
        "Association statistics have no means",
    ]


def test_plink_2_from_the_command_line(study, tmp_path, monkeypatch, capsys):
    program("plink2")
    pytest.importorskip("pgenlib")
    monkeypatch.chdir(tmp_path)
    calls = np.array(["0/0", "0/1", "1/1"])[study.genotypes.T.astype(int)]
    head = {"#CHROM": 7, "POS": range(1, 41), "ID": study.table["id"], "REF": "G", "ALT": "A"}
    head = pd.DataFrame(head | {"QUAL": ".", "FILTER": ".", "INFO": ".", "FORMAT": "GT"})
    head.join(pd.DataFrame(calls).add_prefix("p")).to_csv("g.vcf", sep="\t", index=False)
    pd.DataFrame({"#IID": [f"p{at}" for at in range(study.n)], "y": study.y}).to_csv(
        "y.tsv", sep="\t", index=False
    )
    line = "plink2 --vcf g.vcf --pheno y.tsv --glm allow-no-covars --make-bed --memory 640 --out g"
    subprocess.run(line.split(), check=True, capture_output=True)
    assert run(["from-gwas", "g.y.glm.linear", "g.bed", "-o", "locus.onescan"]) == 0
    summary = onescan.load("locus.onescan")
    assert_is_study(summary, study, 1e-5)
    assert "as the LD counts the other allele" in summary.notes[0]
    capsys.readouterr()
    assert run(["select", "locus.onescan", "-y", "trait", "--json", "--report", "r.html"]) == 0
    assert summary.notes[0] in json.loads(capsys.readouterr().out)["notes"]
    # PLINK 2 tests the minor allele, and this matrix is of ALT ones.
    assert_is_study(onescan.from_gwas("g.y.glm.linear", study.ld), study, 1e-5)
    with pytest.raises(onescan.Error, match="destroy the input"):
        onescan.from_gwas("g.y.glm.linear", "g.bed").save("g.y.glm.linear")


def test_alleles_on_either_strand(study):
    table = study.z.assign(ea="A", nea="G")
    table.loc[0, ["ea", "nea"]] = "t", "c"
    table.loc[1, ["ea", "nea", "z"]] = "C", "T", -table["z"][1]
    table.loc[2, ["ea", "nea"]] = "A", "C"
    table.loc[3, "z"] = np.nan
    # Another allele at a known id, and a variant that the LD lacks.
    extra = pd.DataFrame({"id": ["rs104", "rs9"], "z": [1.0, 50.0], "ea": "A", "nea": "AT"})
    table = pd.concat([table, extra], ignore_index=True)
    summary = onescan.from_gwas(table, study.ld, n=study.n, variants=variant_list(study))
    found = summary.corr()["trait"][:-1]
    pd.testing.assert_series_equal(found, study.r.drop(["rs102", "rs103"]), check_names=False)
    notes = "\n".join(summary.notes)
    for words in (
        "absent from the LD: 'rs9'.\nThe strongest variant is among those",
        "no test: 'rs103'",
        "Left out 2 variants, for having other alleles",
        "2 variants to be on the other strand",
        "counts the other allele: 'rs101'.",
    ):
        assert words in notes


def test_a_palindromic_variant_takes_its_strand_from_its_frequency(study):
    frequency = study.genotypes.mean().to_numpy() / 2
    at = study.genotypes.columns.get_loc(study.causal[1])
    is_it = np.arange(40) == at
    variants = variant_list(study, a2=np.where(is_it, "T", "G"))
    table = study.z.assign(ea="T", nea=np.where(is_it, "A", "C"), eaf=frequency)
    panel = study.genotypes.to_numpy()
    assert_is_study(onescan.from_gwas(table, panel, n=study.n, variants=variants), study)


def test_only_the_locus_is_kept_of_a_long_file(study, tmp_path):
    others = pd.DataFrame({"id": [f"v{at}" for at in range(70_000)], "z": 1.0})
    table = pd.concat([study.z[:5], others, study.z[5:]])
    table.to_csv(tmp_path / "all.csv", index=False)
    summary = onescan.from_gwas(tmp_path / "all.csv", study.ld, n=study.n)
    assert_is_study(summary, study)
    with pytest.raises(onescan.DataError, match="No id matches: the statistics have 'v0'"):
        onescan.from_gwas(others, study.ld, n=study.n)


def test_a_variant_that_is_constant_in_the_panel_is_named(study):
    panel = study.genotypes.assign(rs105=0.0, rs106=np.nan)
    for ld in panel, panel.corr():
        summary = onescan.from_gwas(study.z, ld, n=study.n)
        assert len(summary.names) == 39 and "2 variants, for being constant" in summary.notes[0]


def changed(ld, value, both=True):
    ld = ld.copy()
    one, other = np.unravel_index(np.triu(ld, 1).argmax(), ld.shape)
    ld.iloc[one, other] = value
    ld.iloc[other, one] = value if both else ld.iloc[other, one]
    return ld


MISTAKES = {
    "seems to hold r²": lambda s: (s.z, s.ld**2),
    "no correlation is beyond": lambda s: (s.z, changed(s.ld, 1.5)),
    "the other way round": lambda s: (s.z, changed(s.ld, 0.0, both=False)),
    "it must be a number": lambda s: (s.z, changed(s.ld, np.nan)),
    "No sample has this LD": lambda s: (s.z, changed(s.ld, -0.9)),
    "would explain": lambda s: (np.full(3, 100.0), np.eye(3)),
    "39 rows and 40 columns": lambda s: (s.z, s.ld[:39]),
    "name the LD's with `variants`": lambda s: (s.z[:39], s.ld.to_numpy()),
    "Give the statistics a column id": lambda s: (s.z["z"].to_numpy()[:39], s.ld),
    "needs a column z": lambda s: (s.table[["id", "p"]], s.ld),
    "size is lost": lambda s: (s.table[["id", "beta"]].assign(p=0.0), s.ld),
    "number from 0 to 1": lambda s: (s.table[["id", "beta"]].assign(p=7.3), s.ld),
    "standard error is positive": lambda s: (s.table.assign(se=-1), s.ld),
    "several rows": lambda s: (pd.concat([s.z, s.z.assign(z=1.0)]), s.ld),
    "only additive": lambda s: (s.z.assign(TEST="DOM"), s.ld),
    "each of 50 or more": lambda s: (s.z, s.genotypes[:20]),
    "lists pairs": lambda s: (s.z, {"SNP_A": ["a"], "SNP_B": ["b"], "R": [0.5]}),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistakes_are_named(study, message):
    with pytest.raises(onescan.Error, match=message):
        onescan.from_gwas(*MISTAKES[message](study), n=study.n)


def test_the_sample_size_is_asked_for(study):
    with pytest.raises(onescan.ColumnError, match="Give the sample size as `n`"):
        onescan.from_gwas(study.z, study.ld)


def test_plinks_binary_matrix_is_named(study, tmp_path):
    study.ld.to_numpy().tofile(tmp_path / "locus.ld.bin")
    with pytest.raises(onescan.DataError, match="neither `triangle` nor `bin`"):
        onescan.from_gwas(study.z, tmp_path / "locus.ld.bin", n=study.n)


def test_such_summaries_are_not_merged(study, tmp_path):
    onescan.from_gwas(study.table, study.ld, n=study.n).save(tmp_path / "locus.onescan")
    locus = onescan.load(tmp_path / "locus.onescan")
    rows = onescan.summarize(study.genotypes.assign(trait=study.y))
    for merge in (lambda: locus + locus, lambda: rows + locus, lambda: rows - locus):
        with pytest.raises(onescan.DataError, match="Meta-analyse"):
            merge()


def test_squares_are_refused_where_the_statistics_cannot_show_them():
    rng = np.random.default_rng(0)
    x = np.repeat(rng.normal(size=(500, 6)), 5, axis=1) + rng.normal(0, 0.5, (500, 30))
    ld = np.corrcoef(x.T)
    with pytest.raises(onescan.DataError, match="seems to hold r²"):
        onescan.from_gwas(rng.multivariate_normal(6 * ld[9], ld), ld**2, n=500)
    made_up = 0.7 ** abs(np.subtract.outer(range(60), range(60)))
    summary = onescan.from_gwas(rng.multivariate_normal(6 * made_up[9], made_up), made_up, n=500)
    np.testing.assert_allclose(summary.corr().to_numpy()[:-1, :-1], made_up, atol=1e-9)


def test_many_wrong_signs_are_refused_and_not_repaired():
    ld = 0.95 ** abs(np.subtract.outer(range(20), range(20)))
    z = 10 * ld[9] * np.where(np.isin(range(20), [3, 7, 12, 16]), -1, 1)
    with pytest.raises(onescan.DataError, match="signs of 'x3', 'x7', 'x12'"):
        onescan.from_gwas(z, ld, n=5000)


def test_another_order_is_refused_where_names_or_positions_show_it(study):
    named = study.table.assign(id=[f"x{at}" for at in range(40)])[::-1]
    with pytest.raises(onescan.DataError, match="only default names"):
        onescan.from_gwas(named, study.ld.to_numpy(), n=study.n)
    ids = [*named["id"][::-1]]
    assert_is_study(onescan.from_gwas(named, study.ld.to_numpy(), n=study.n, variants=ids), study)
    placed, variants = {"z": study.table["z"], "position": range(40, 0, -1)}, variant_list(study)
    with pytest.raises(onescan.DataError, match="positions are in another order"):
        onescan.from_gwas(placed, study.ld, n=study.n, variants=variants)


def test_numbers_in_an_index_are_read_and_text_is_refused(study):
    indexed = study.z.assign(pos=range(1, 41)).set_index(["id", "pos"])
    for table in (indexed, indexed.swaplevel(), indexed["z"], study.z.set_index("z")):
        assert_is_study(onescan.from_gwas(table, study.ld, n=study.n), study)
    with pytest.raises(onescan.ColumnError, match="'se' of the table should hold numbers"):
        onescan.from_gwas(study.table.assign(se="."), study.ld, n=study.n)


def test_opposite_signals_in_ld_are_kept_where_the_alleles_agree():
    rng = np.random.default_rng(1)
    one = rng.binomial(2, 0.4, 2000)
    x = pd.DataFrame({"a": one, "b": np.where(rng.random(2000) < 0.8, one, rng.permutation(one))})
    y = 0.8 * (x["a"] - x["b"]) + rng.normal(size=2000)
    r, alleles = x.corrwith(y), pd.DataFrame({"id": ["a", "b"], "a1": "A", "a2": "G"})
    table = alleles.assign(z=(r * np.sqrt(1998 / (1 - r**2))).to_numpy())
    summary = onescan.from_gwas(table, x, n=2000, variants=alleles)
    np.testing.assert_allclose(summary.corr(), x.assign(y=y).corr(), atol=1e-9)
