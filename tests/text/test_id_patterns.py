"""Joins whose ids are part of longer ones."""

import ast
import json
import re
import shlex

import numpy as np
import pandas as pd
import pytest
from folders import STUDIES

import onescan
from onescan.cli import run

PATIENTS = [f"TCGA-02-{number:04}" for number in range(20)]
SHORT = [f"S{number}" for number in range(20)]


def table(ids, name, values=None):
    values = np.arange(len(ids)) if values is None else values
    return pd.DataFrame({name: values}, pd.Index(ids, name="id"))


def pairs(joined):
    """Each joined row's y, with its x."""
    groups = onescan.summarize(joined, "x", by="y")
    return {int(y): int(summary.mean["x"]) for y, summary in groups.items()}


def suggested(*inputs, **options):
    with pytest.raises(onescan.DataError) as error:
        onescan.join(*inputs, **options)
    found = re.search(r"Give id_pattern=('.*?') to match (\d+) samples", str(error.value))
    return ast.literal_eval(found[1]), int(found[2])


def test_a_pattern_joins_samples_to_patients():
    samples = table([f"{id}-01A" for id in PATIENTS], "x")[::-1]
    joined = onescan.join(table(PATIENTS, "y"), samples, id_pattern=r"(TCGA-\w+-\w+)")
    assert pairs(joined) == {at: at for at in range(20)}
    assert "Cut the ids of the table from '…-01A' (20)." in joined.remarks()
    assert r"id_pattern='(TCGA-\\w+-\\w+)'" in onescan.pca(joined).call


@pytest.mark.parametrize(
    "ours, theirs",
    [
        (PATIENTS, [f"{id}-01A-{at}R-0177-07" for at, id in enumerate(PATIENTS)]),
        (PATIENTS, [f"{id}-01{'AB'[at % 2]}".replace("-", ".") for at, id in enumerate(PATIENTS)]),
        ([f"{id}-01" for id in PATIENTS], [f"{id}-01A" for id in PATIENTS]),
        ([f"{id}-01A-11D" for id in PATIENTS], [f"{id}-01A-11R" for id in PATIENTS]),
        (SHORT, [f"runs/{id}/{id}.markdup.bam" for id in SHORT]),
        (SHORT, [f"Sample_{id}" for id in SHORT]),
        (SHORT, [f"{id}_L{at * 7}" for at, id in enumerate(SHORT)]),
        (SHORT, [f"{id}ReadsPerGene.out.tab" for id in SHORT]),
    ],
)
def test_the_suggested_pattern_pairs_the_right_rows(ours, theirs):
    for inputs in [(table(ours, "y"), table(theirs, "x")[::-1])[::step] for step in (1, -1)]:
        pattern, count = suggested(*inputs)
        assert count == 20
        assert pairs(onescan.join(*inputs, id_pattern=pattern)) == {at: at for at in range(20)}


@pytest.mark.parametrize("normal", [PATIENTS[:5], PATIENTS[15:]], ids=["paired", "others"])
def test_tumours_and_normal_tissue_are_neither_doubled_nor_mixed(normal):
    ids = [f"{id}-11A" for id in normal] + [f"{id}-01A" for id in PATIENTS[:15]]
    inputs = table(PATIENTS, "y"), table(ids, "x", [-1] * 5 + [*range(15)])
    with pytest.raises(onescan.DataError, match=r"(several samples|mix tumours).*-11A', '.*-01A'"):
        onescan.join(*inputs, id_pattern="^(.{12})")
    assert suggested(*inputs) == suggested(*inputs, id_pattern="^(.{12})") == ("^(.{12})-01", 15)
    joined = onescan.join(*inputs, id_pattern="^(.{12})-01")
    assert pairs(joined) == {at: at for at in range(15)}
    assert any(re.match("Left out 5 samples.*-11A", remark) for remark in joined.remarks())


def test_a_pattern_may_name_both_kinds():
    ids = [f"{id}-{'11' if at < 5 else '01'}" for at, id in enumerate(PATIENTS)]
    joined = onescan.join(table(PATIENTS, "y"), table(ids, "x"), id_pattern="^(.{12})-(?:01|11)")
    assert "Cut the ids of the table from '…-01' (15), '…-11' (5)." in joined.remarks()


def test_a_file_of_samples_that_also_names_their_patients():
    patients = PATIENTS + PATIENTS[:3]
    ids = [f"{id}-{'01' if at < 20 else '06'}" for at, id in enumerate(patients)]
    samples = pd.DataFrame({"PATIENT_ID": patients, "SAMPLE_ID": ids, "x": range(23)})
    pattern, _ = suggested(table(PATIENTS, "y"), samples)
    joined = onescan.join(table(PATIENTS, "y"), samples, id_pattern=pattern)
    assert pairs(joined) == {at: at for at in range(20)}


@pytest.mark.parametrize("form", ["bam/{}.bam", "{}.sorted.bam", "/a/{}_Aligned.out.sam"])
def test_paths_of_alignments_need_no_pattern(form):
    joined = onescan.join(table(SHORT, "y"), table([*map(form.format, SHORT)], "x")[::-1])
    assert pairs(joined) == {at: at for at in range(20)}


def test_unrelated_ids_get_no_pattern():
    with pytest.raises(onescan.DataError, match=r"No ids match.*Name the id columns"):
        onescan.join(table(SHORT, "y"), table([f"{id}0" for id in SHORT[2:]], "x"))


@pytest.mark.parametrize("pattern, message", [("(", "not a regular"), (".{12}", r"'\(.\{12\}\)'")])
def test_a_bad_pattern(pattern, message):
    with pytest.raises(onescan.Error, match=message):
        onescan.join(table(SHORT, "y"), table(SHORT, "x"), id_pattern=pattern)


@pytest.mark.parametrize("more", [[], ["--transposed"]])
def test_the_advice_for_cbioportal_works_at_the_shell(capsys, more):
    patients, genes = STUDIES / "cbio_patient.txt", STUDIES / "cbio_mrna.txt"
    line = ["summarize", str(patients), "--join", str(genes), "--json", *more]
    assert run(line) == 1
    advice = re.search(r"Give\s+(--id-pattern\s+\S+)", capsys.readouterr().err)[1]
    assert run([*line, *shlex.split(advice)]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["n"] == 80
    expected = pd.read_csv(genes, sep="\t", index_col=[0, 1]).iloc[0].mean()
    assert found["mean"][found["names"].index("G0")] == pytest.approx(expected)
