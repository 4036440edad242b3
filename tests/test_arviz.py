from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import onescan
from onescan.results.draws import Draws

az = pytest.importorskip("arviz")


def table(width):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(50, width))).add_prefix("x")
    return frame.assign(y=rng.normal(size=50) + 2 * frame.x3 + 0.3 * frame.x1)


@pytest.fixture(scope="module")
def selection():
    return onescan.select(table(5), "y", sampler="gibbs", sweeps=600, burn=100, chains=3)


def test_every_draw_is_in_its_place(selection):
    found = selection.draws.to_arviz()["posterior"]
    assert dict(found.sizes) == {"chain": 3, "draw": 500, "predictor": 5}
    names = found["predictor"].values
    assert list(names) == list(selection.inclusion.index)
    drawn = [set(names[row == 1]) for row in found["included"].values.reshape(-1, 5)]
    assert drawn == [set(selection.draws[at]) for at in range(1500)]
    assert_array_equal(found["model_size"], found["included"].sum("predictor"))
    frame = table(5)
    design = np.c_[np.ones(50), frame[list(drawn[-1])]]
    unexplained = np.linalg.lstsq(design, frame.y)[1][0] / (50 * frame.y.var(ddof=0))
    assert_allclose(found["r2"][-1, -1], 1 - unexplained)


def test_arviz_reads_the_draws(selection):
    tree = selection.draws.to_arviz(["X1", "x0"])
    summary = az.summary(tree, round_to="none")
    assert list(summary.index) == ["included[x1]", "included[x0]", "model_size", "r2"]
    exact = onescan.select(table(5), "y").inclusion.pip
    assert_allclose(summary["mean"].iloc[:2], exact[["x1", "x0"]], atol=0.05)
    assert az.rhat(tree)["model_size"] < 1.05


def test_interrupted_chains_are_cut_to_keep_the_most_draws(selection, capsys):
    draws = Draws(replace(selection.draws.posterior, chain_lengths=np.array([790, 10, 0, 700])))
    found = draws.to_arviz()["posterior"]
    assert list(found["chain"].values) == [0, 3]
    assert_array_equal(found["model_size"], [draws.sizes[:700], draws.sizes[800:]])
    assert "first 700 draws of 2 of the 4" in capsys.readouterr().err


def test_of_many_variables_the_likeliest_are_exported(capsys):
    selection = onescan.select(table(130), "y", sweeps=40)
    names = selection.draws.to_arviz()["posterior"]["predictor"].values
    assert list(names) == list(selection.inclusion.index[:100])
    assert "100 likeliest of 130" in capsys.readouterr().err
    assert selection.draws.to_arviz("*")["posterior"].sizes["predictor"] == 130


def test_refusals(selection):
    with pytest.raises(onescan.Error, match='sampler="swap"'):
        onescan.select(table(5), "y").draws.to_arviz()
    with pytest.raises(onescan.ColumnError, match="no column 'z'"):
        selection.draws.to_arviz("z")
    with pytest.raises(onescan.Error, match="is empty"):
        selection.draws.to_arviz([])
