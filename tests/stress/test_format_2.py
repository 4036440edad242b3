"""Models saved in format 2 still open, and those of format 1 are migrated."""

import json
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from stress.saved_files import COPIES, KINDS_2, ROWS, path_of, use

import onescan
from onescan.models.selection.posterior import correlations


def saved_correlations(result):
    posterior = result.posterior
    names = [posterior.names[at] for at in posterior.correlated]
    every = np.arange(len(names))
    return pd.DataFrame(correlations.held(posterior)(every, every), names, names)


@pytest.mark.parametrize("kind", KINDS_2)
def test_it_opens_whole_and_saves_again(kind, tmp_path):
    result = onescan.load(path_of(kind))
    use(result)
    result.save(tmp_path / "again")
    assert repr(onescan.load(tmp_path / "again")) == repr(result)


@pytest.mark.parametrize(
    ("kind", "rows"), [("exact", ROWS), ("sampled", ROWS), ("few", ROWS), ("copies", COPIES)]
)
def test_correlations_are_those_of_the_rows(kind, rows):
    found = saved_correlations(onescan.load(path_of(kind)))
    names = found.index.drop("kind", errors="ignore")
    assert len(names) > 1
    assert_allclose(found.loc[names, names], rows[names].corr().abs(), atol=1e-6)


def test_a_set_is_found_from_the_saved_factor():
    result = onescan.load(path_of("copies"))
    ((names, _, purity),) = result.credible_sets.itertuples(index=False)
    assert result.posterior.correlation_factor.shape[1] == len(COPIES) - 1
    assert purity == pytest.approx(COPIES[list(names)].corr().abs().min(axis=None), abs=1e-6)


@pytest.mark.parametrize("kind", ["aliased", "always"])
def test_saved_relations_are_checked(kind):
    rows = pd.DataFrame({"a": 1, "c": 0, "twice": [2, 3, 2], "one": [1, 1, 0]})
    assert onescan.load(path_of(kind)).predict(rows).isna().tolist() == [False, True, True]


def test_a_name_given_twice_is_refused(tmp_path):
    result = onescan.load(path_of("few"))
    posterior = replace(result.posterior, names=("a", "b", "a"))
    replace(result, posterior=posterior).save(tmp_path / "f")
    with pytest.raises(onescan.DataError, match="damaged"):
        onescan.load(tmp_path / "f")


def test_a_baseline_hazard_of_another_shape_is_refused(tmp_path):
    result = onescan.regress(ROWS.assign(t=np.exp(ROWS.b)), "t", "a", event="won", family="cox")
    family = replace(result.fit.family, baseline=result.fit.family.baseline[:1])
    replace(result, fit=replace(result.fit, family=family)).save(tmp_path / "f")
    with pytest.raises(onescan.DataError, match="damaged"):
        onescan.load(tmp_path / "f")


def test_the_weights_of_format_1_are_counts(tmp_path):
    with zipfile.ZipFile(path_of("summary")) as old, zipfile.ZipFile(tmp_path / "f", "w") as new:
        manifest = json.loads(old.read("onescan.json"))
        fields = manifest["content"]["fields"]
        fields["tally"]["fields"]["weights"] = "w"
        fields["sums"]["fields"]["moments"]["fields"]["weight"] = 250.5
        new.writestr("onescan.json", json.dumps(manifest))
        for name in set(old.namelist()) - {"onescan.json"}:
            new.writestr(name, old.read(name))
    summary = onescan.load(tmp_path / "f")
    assert (summary.n, summary.row_counts.weight_kind) == (250.5, "counts")


def test_a_file_of_format_1_is_saved_again_in_format_2(tmp_path):
    old = onescan.load(path_of("sampled"))
    old.save(tmp_path / "new")
    with zipfile.ZipFile(tmp_path / "new") as archive:
        assert json.loads(archive.read("onescan.json"))["version"] == 2
    assert saved_correlations(onescan.load(tmp_path / "new")).equals(saved_correlations(old))


def test_a_group_is_computed_from_its_saved_definition():
    predicted = onescan.load(path_of("pairs")).predict(ROWS)["prediction"]
    for _, rows in ROWS.groupby(["site", "won"]):
        expected = np.polyval(np.polyfit(rows["a"], rows["b"], 1), rows["a"])
        assert_allclose(predicted[rows.index], expected, atol=1e-10)
