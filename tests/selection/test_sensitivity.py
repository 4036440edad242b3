"""Selection under a grid of priors."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from selection.brute_force import mixed_table, table, truth

import onescan
from onescan.scan import hold


def test_every_default_setting_matches_brute_force():
    frame = table()
    result = onescan.sensitivity(frame, "y")
    assert result.converged
    assert {"default", "g:4", "g:n", "g:4000", "uniform"} < set(result.settings.index)
    for label, setting in result.settings.iterrows():
        expected = truth(frame, setting["prior"], setting["model_prior"])
        assert (result.inclusion[label] - expected.pip).abs().max() < 1e-6
        chances = pd.Series(expected.probability.values()).groupby([*map(len, expected.r2)]).sum()
        best = pd.Series(expected.r2.values()).groupby([*map(len, expected.r2)]).max()
        sizes = result.sizes.loc[label].set_index("size")
        np.testing.assert_allclose(sizes["probability"], chances, atol=1e-6)
        np.testing.assert_allclose(sizes["max_r2"], best, atol=1e-12)
        assert setting["mean_size"] == pytest.approx(expected.pip.sum(), abs=1e-5)
        assert setting["modal_size"] == chances.idxmax()


@pytest.mark.parametrize("held", [False, True])
def test_two_lists_are_crossed_from_one_scan(held, monkeypatch):
    scans, name = [], "held_rows" if held else "summaries"
    scan = getattr(hold, name)
    monkeypatch.setattr(hold, "is_wide", lambda *_: held)
    monkeypatch.setattr(hold, name, lambda *given: scans.append(1) or scan(*given))
    frame = mixed_table()
    options = {"always": "age", "factors": ["site", "arm"], "sampler": "swap", "sweeps": 200}
    grid = {"priors": ["g:9", "robust"], "model_priors": ["default", "uniform"]}
    result = onescan.sensitivity(frame, "y", **grid, **options)
    assert len(scans) == 1
    labels = ["g:9 & default", "g:9 & uniform", "robust & default", "robust & uniform"]
    assert list(result.inclusion) == labels
    alone = onescan.select(frame, "y", prior="robust", model_prior="uniform", **options)
    assert result.inclusion[labels[-1]].to_dict() == alone.inclusion["pip"].to_dict()


def test_a_setting_that_does_not_converge_is_named():
    result = onescan.sensitivity(table(12, 12), "y", model_priors=["bernoulli:0.01", "uniform"])
    assert list(result.settings["converged"]) == [True, False]
    assert not result.converged
    assert result.notes[0].startswith("uniform: ")


def test_groups_with_alike_labels_save_and_load(tmp_path):
    priors = [onescan.Bernoulli({"x0": chance}) for chance in (0.01, 0.99)]
    results = onescan.sensitivity(mixed_table(), "y", by="arm", model_priors=priors)
    results.save(tmp_path / "saved")
    for arm, loaded in onescan.load(tmp_path / "saved").items():
        assert repr(loaded) == repr(results[arm])
        assert loaded.sizes.equals(results[arm].sizes)
        low, high = loaded.inclusion.loc["x0"]
        assert high / (1 - high) == pytest.approx(99**2 * low / (1 - low), rel=1e-6)


@pytest.mark.parametrize("grid", [{"priors": []}, {"priors": [10]}, {"model_priors": "bric"}])
def test_a_bad_grid_is_refused_before_any_reading(grid):
    with pytest.raises(onescan.Error, match="prior"):
        onescan.sensitivity("absent.csv", "y", **grid)


def test_the_command(tmp_path):
    table().to_csv(path := tmp_path / "table.csv", index=False)
    options = ["-y", "y", "--model-priors", "beta-binomial:1,1", "uniform", "--json"]
    command = [sys.executable, "-m", "onescan", "sensitivity", str(path), *options]
    printed = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    found = pd.DataFrame(printed["inclusion"]).set_index("name")["beta-binomial:1,1"]
    assert (found - truth(table(), model_prior="beta-binomial:1,1").pip).abs().max() < 1e-6
