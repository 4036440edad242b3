"""Expression data as GEO, cBioPortal, featureCounts, HTSeq, STAR and anndata write it."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest
from folders import STUDIES
from numpy.testing import assert_allclose

import onescan
from onescan.cli import run
from onescan.sources.base import Kind, Request

NAN = np.nan

SERIES = """\
!Series_title	"A 5" needle, and "quoted" words"
!Series_geo_accession	"GSE1"

!Sample_title	"T 1"	"T 2"	"N 1"	"N 2"
!Sample_geo_accession	"GSM1"	"GSM2"	"GSM3"	"GSM4"
!Sample_characteristics_ch1	"age: 61 years"	"Sex: F"	"age: NA"	"age: 1 year"
!Sample_characteristics_ch1	"sex: M"	"age: 45 years"	"sex: F"	"stage: 3a; dose: 2.5"
!Sample_characteristics_ch1	"wait: 6 months"	"wait: 2 years"	""	"smoker"
!Sample_characteristics_ch2	"age: 30"	"age: 31"	"age: 32"	"age: 33"
!Sample_description	"t1"	"t2"	"n1"	"n2"
!Sample_data_row_count	"3"	"3"	"3"	"3"
!series_matrix_table_begin
"ID_REF"	"GSM1"	"GSM2"	"GSM3"	"GSM4"
7892501	1.5	2.5	null	4
7892502	2	3	5	7
7892503	0.5		1	2
!series_matrix_table_end
"""
PROBES = {"7892501": [1.5, 2.5, NAN, 4], "7892502": [2, 3, 5, 7], "7892503": [0.5, NAN, 1, 2]}
COUNTS = pd.DataFrame(
    [[0, 12, 7], [150, 80, 3], [9, 0, 41], [33, 5, 2]], ["A1BG", "TP53", "EGFR", "MYC"], [*"abc"]
)
HTSEQ = [
    "__no_feature",
    "__ambiguous",
    "__too_low_aQual",
    "__not_aligned",
    "__alignment_not_unique",
]
STAR = ["N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous"]


def whole(data, **options):
    """Every column, by the rows' labels."""
    source = onescan.source(data, **options)
    schema = source.schema
    numbers = tuple(name for name in schema.names if schema.kind(name) is Kind.NUMBER)
    (block,) = (
        block for part in source.parts(Request(numbers, (*schema.kinds,))) for block in part()
    )
    cells = {name: column.to_pylist() for name, column in block.cells.items()}
    table = pd.DataFrame(cells | dict(zip(numbers, block.values, strict=True)))
    return table.set_index(schema.label)


def assert_counts(found, expected=COUNTS, ids=None):
    assert [*found] == [*expected.index] and [*found.index] == (ids or [*expected])
    assert_allclose(found, expected.T)


def lines(rows):
    return "".join("\t".join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize(
    "line, field, expected",
    [
        ("geo_series_matrix.txt", "variances", [5.952, 4.935]),
        ("geo_series_matrix.txt --transposed", "variances", [5.952, 4.935]),
        ("htseq_counts.tsv --transposed", "variances", [201_905]),
        ("gene_length.tsv --transposed", "explained", [0.486]),
        ("dup_genes.h5ad", "variances", [1.710, 1.231]),
    ],
)
def test_reported_cases(capsys, monkeypatch, line, field, expected):
    if "h5ad" in line:
        pytest.importorskip("h5py")
    monkeypatch.chdir(STUDIES)
    assert run(["pca", *line.split(), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)[field]
    assert found[: len(expected)] == pytest.approx(expected, rel=3e-6, abs=5e-4)


def test_a_characteristic_is_a_column_that_is_used_where_named():
    path = STUDIES / "geo_series_matrix.txt"
    probe = pd.read_csv(path, sep="\t", comment="!", index_col=0).loc["1000_at"]
    slope = onescan.regress(path, "age", "1000_at").coefficients.loc["1000_at"].iloc[0]
    assert slope == pytest.approx(np.polyfit(probe, np.arange(40, 52), 1)[0])
    assert len(onescan.summarize(path).mean) == 40


@pytest.mark.parametrize("pack", [bytes, gzip.compress, lambda raw: raw.replace(b"\n", b"\r\n")])
def test_a_series_matrix(tmp_path, pack):
    (tmp_path / "GSE1").write_bytes(pack(SERIES.encode()))
    found = whole(tmp_path / "GSE1")
    assert [*found.index] == ["GSM1", "GSM2", "GSM3", "GSM4"]
    numbers = {"age": [61, 45, NAN, 1], "dose": [NAN, NAN, NAN, 2.5], "age_ch2": [30, 31, 32, 33]}
    assert_allclose(found[[*numbers, *PROBES]], pd.DataFrame(numbers | PROBES))
    assert found.drop(columns=[*numbers, *PROBES]).fillna("").to_dict("list") == {
        "title": ["T 1", "T 2", "N 1", "N 2"],
        "description": ["t1", "t2", "n1", "n2"],
        "Sex": ["M", "F", "F", ""],
        "stage": ["", "", "", "3a"],
        "wait": ["6 months", "2 years", "", ""],
        "characteristics_3": ["", "", "", "smoker"],
    }


def test_a_long_series_whose_table_was_edited(save, small_chunks):
    head = SERIES.partition('"ID_REF"')[0].replace(
        "\n\n", '\n!Series_summary\t"words"' * 500 + "\n"
    )
    rows = [["ID_REF", "GSM4", "GSM1"], *([f"p{at}", at, -at] for at in range(900))]
    found = whole(save(head + lines(rows) + "!series_matrix_table_end\n"))
    assert found[["age", "p899"]].to_numpy().tolist() == [[1, 899], [61, -899]]
    with pytest.raises(onescan.DataError, match="does not fit the table's samples"):
        whole(save(head + lines(rows).replace("GSM4", "GSM9") + "!series_matrix_table_end\n"))


def test_a_series_without_values_joins_its_counts_by_description(save):
    series = save(SERIES.partition("7892501")[0] + "!series_matrix_table_end\n")
    with pytest.raises(onescan.ColumnError, match="supplementary files"):
        onescan.pca(series)
    counts = save("gene,n2,t1,t2\nTP53,5,7,9\nMYC,1,2,4\n", "counts.csv")
    found = whole(onescan.join(series, counts))
    assert found[["age", "TP53"]].to_numpy().tolist() == [[61, 7], [45, 9], [1, 5]]


def test_cbioportal_clinical_data(save):
    head = '#Id\tAge\tStatus\n#The id\t"Age, in years\tDead?\n#STRING\tNUMBER\tSTRING\n#1\t1\t1\n'
    rows = [("P1", 61, "1:DECEASED"), ("P2", "[Not Available]", "0:LIVING"), ("P3", 4, "[Pending]")]
    found = whole(save(head + lines([("PATIENT_ID", "AGE", "OS_STATUS"), *rows])), id="PATIENT_ID")
    assert_allclose(found["AGE"], [61, NAN, 4])
    assert [*found["OS_STATUS"].fillna("")] == ["1:DECEASED", "0:LIVING", ""]


def test_survival_from_cbioportal_files():
    paths = STUDIES / "cbio_patient.txt", STUDIES / "cbio_mrna.txt"
    joined = onescan.join(*paths, id_pattern="^(.{12})-01")
    fit = onescan.regress(joined, "OS_MONTHS", "G0", event="OS_STATUS", family="cox")
    assert (fit.n, fit.events) == (80, paths[0].read_text().count("1:DECEASED"))


def test_blank_and_repeated_symbols(save):
    ids = [("", 100130426), ("TP53", 7157), ("TP53", ""), ("NA", 57714)]
    rows = [(*id, *counts) for id, counts in zip(ids, COUNTS.to_numpy(), strict=True)]
    path = save(lines([("Hugo_Symbol", "Entrez_Gene_Id", "S1", "S2", "S3"), *rows]))
    expected = COUNTS.set_axis(["100130426", "TP53", "TP53.1", "57714"])
    assert_counts(whole(path), expected, ["S1", "S2", "S3"])
    assert onescan.summarize(onescan.source(path, transposed=False), "S1").n == 4


def test_results_by_gene_are_not_transposed(save):
    path = save("Hugo_Symbol,log2FC,stat,padj\nTP53,1.5,4,0.1\nMYC,2.5,5,0.2\n")
    assert onescan.summarize(path).mean["log2FC"] == 2


@pytest.mark.parametrize(
    "comment", ["", '# Program:featureCounts v2.0.3; Command:"fc" "-a" "g" \n']
)
@pytest.mark.parametrize("samples", [1, 3])
def test_featurecounts(save, comment, samples):
    counts, ids = COUNTS.iloc[:, :samples], [f"bam/{id}.bam" for id in COUNTS][:samples]
    places = [("1;1", "11;90", "40;99", "+;+", 40), *[(7, 100, 899, "-", 800)] * 3]
    rows = [
        (gene, *place, *counts.loc[gene]) for gene, place in zip(counts.index, places, strict=True)
    ]
    header = ("Geneid", "Chr", "Start", "End", "Strand", "Length", *ids)
    assert_counts(whole(save(comment + lines([header, *rows]))), counts, ids)


@pytest.mark.parametrize("header", [[], [("", *"abc")]])
@pytest.mark.parametrize("program", ["htseq", "star"])
def test_unassigned_reads_are_no_genes(save, header, program):
    rows = [*COUNTS.itertuples()]
    others = [(name, 900, 800, 700) for name in (STAR if program == "star" else HTSEQ)]
    path = save(lines(header + (others + rows if program == "star" else rows + others)))
    found = whole(path, transposed=True, header=None if header or program == "star" else False)
    assert_counts(found, ids=[*"abc"] if header else [*"123"])


def one_sample(program, counts):
    if program == "htseq":
        return lines([*counts.items(), *((name, 900) for name in HTSEQ)])
    rows = [
        *((name, 900, 900, 900) for name in STAR),
        *((g, n, 1, n // 2) for g, n in counts.items()),
    ]
    if program == "star":
        return lines(rows)
    header = [
        "gene_id",
        "gene_name",
        "unstranded",
        "stranded_first",
        "stranded_second",
        "tpm_unstranded",
    ]
    rows = [(g, *(("", *n, "") if g in STAR else (g.lower(), *n, 0.5))) for g, *n in rows]
    return "# gene-model: GENCODE v36\n" + lines([header, *rows])


@pytest.mark.parametrize("program", ["htseq", "star", "gdc"])
def test_a_file_for_each_sample(save, program):
    paths = [save(one_sample(program, COUNTS[id][:: -1 if id == "b" else 1]), id) for id in COUNTS]
    assert_counts(whole(paths))
    assert_counts(whole(paths[0], transposed=True), COUNTS[["a"]], ["1"])
    with pytest.raises(onescan.DataError, match=r"Only one of .* lists 'MYC'"):
        whole([*paths, save(one_sample(program, COUNTS["a"][:3]))], transposed=True)


def test_the_end_of_a_long_file_shows_that_htseq_wrote_it(save):
    counts = pd.Series(np.arange(30_000) % 97, [f"ENSG{at:011}" for at in range(30_000)])
    paths = [save(one_sample("htseq", counts + more), f"s{more}") for more in range(3)]
    summary = onescan.summarize(paths, ["ENSG00000000005"])
    assert summary.n == 3 and summary.mean.iloc[0] == 6


def test_a_frame_of_counts_is_transposed_as_its_file_is():
    frame = COUNTS.set_axis(["A1BG", "TP53", "TP53", "__no_feature"]).assign(gene_length=900)
    assert_counts(whole(frame, transposed=True), COUNTS[:3].set_axis(["A1BG", "TP53", "TP53.1"]))


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
@pytest.mark.parametrize("form", ["object", "file", "backed"])
def test_layers_and_raw(tmp_path, form):
    anndata = pytest.importorskip("anndata")
    from scipy import sparse

    def index(names):
        return pd.DataFrame(index=pd.Index(names, dtype=object))

    counts = sparse.csr_matrix(COUNTS.T.to_numpy(float))
    data = anndata.AnnData(counts, index([*"abc"]), index(["A1BG", "TP53", "TP53", "MYC"]))
    data.raw = data.copy()
    data = data[:, :2].copy()
    data.layers["twice"], data.obs["TP53"] = 2 * data.X, [1, 2, 3]
    if form != "object":
        data.write_h5ad(path := tmp_path / "cells.h5ad", convert_strings_to_categoricals=False)
        data = path if form == "file" else anndata.read_h5ad(path, backed="r")
    raw = COUNTS.set_axis(["A1BG", "TP53", "TP53-1", "MYC"])
    for layer, expected in (None, COUNTS[:2]), ("twice", 2 * COUNTS[:2]), ("raw", raw):
        assert_counts(whole(data, layer=layer).drop(columns="TP53_"), expected)
    with pytest.raises(onescan.DataError, match=r"no layer 'count'.*'raw', 'twice'"):
        onescan.source(data, layer="count")


@pytest.mark.parametrize("kept", [SERIES.rindex("\n!"), SERIES.rindex("\n!") - 1])
def test_a_series_matrix_without_its_last_line_is_truncated(save, kept):
    with pytest.raises(onescan.DataError, match="truncated"):
        onescan.summarize(save(SERIES[:kept]))
