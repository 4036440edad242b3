"""Files saved in format 1 still open, and say what NumPy works out from their rows."""

from itertools import compress, product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from stress.saved_files import KINDS, ROWS, path_of, use

import onescan

X = ROWS[["a", "b", "c"]]
MIXED = pd.get_dummies(ROWS[[*X, "gappy", "kind"]].fillna({"gappy": ROWS["gappy"].mean()})) * 1.0


def load(kind):
    return onescan.load(path_of(kind))


def fitted(columns, y):
    design = np.c_[np.ones(len(y)), columns]
    return design @ np.linalg.lstsq(design, y)[0]


def averaged(y, g):
    """Inclusion probabilities and predictions under a g-prior, with all models equally likely."""
    models, n = np.array([*product([False, True], repeat=3)]), len(y)
    fits = np.array([fitted(X[[*compress(X, model)]], y) for model in models]) - y.mean()
    unexplained = 1 - fits.var(axis=1) / y.var(ddof=0)
    odds = (1 + g) ** ((n - 1 - models.sum(axis=1)) / 2) * (1 + g * unexplained) ** ((1 - n) / 2)
    return odds @ models / odds.sum(), y.mean() + g / (1 + g) * odds @ fits / odds.sum()


def likeliest_line(log_likelihood):
    def line(point):
        return point[0] + point[1] * ROWS["a"]

    found = optimize.minimize(lambda at: -log_likelihood(line(at), np.exp(at[2])).sum(), [0, 0, 0])
    return line(found.x)


@pytest.mark.parametrize("kind", KINDS)
def test_it_opens_whole_and_saves_again(kind, tmp_path):
    result = load(kind)
    use(result)
    result.save(tmp_path / "again")
    assert repr(onescan.load(tmp_path / "again")) == repr(result)


def test_summary():
    summary = load("summary")
    assert_allclose(summary.mean, MIXED.mean())
    assert_allclose(summary.cov(), MIXED.cov())
    assert [fold.moments.weight for fold in summary.folds] == [60, 60]
    assert_allclose(onescan.regress(summary, "a").predict(ROWS), fitted(MIXED.iloc[:, 1:], X["a"]))


def test_groups():
    groups, rankings = load("groups"), load("rankings")
    for site, rows in ROWS.groupby("site"):
        assert_allclose(groups[site].predict(rows), fitted(rows[[*X]], rows["y"]))
        assert_allclose(rankings[site]["correlation"], rows[["a", "b"]].corrwith(rows["y"]))
        assert list(rankings[site].index) == ["a", "b"]


def test_pca():
    left, lengths, _ = np.linalg.svd((X - X.mean()) / X.std(), full_matrices=False)
    assert_allclose(load("pca").transform(X).abs(), abs(left * lengths)[:, :2])


def test_regression():
    assert_allclose(load("regression").predict(ROWS), fitted(MIXED, ROWS["y"]))


@pytest.mark.parametrize(("kind", "error"), [("exact", 1e-9), ("sampled", 0.05)])
def test_selection(kind, error):
    selection, (pip, predictions) = load(kind), averaged(ROWS["y"], 120)
    assert_allclose(selection.inclusion["pip"][[*X]], pip, atol=error)
    assert_allclose(selection.predict(ROWS), predictions, atol=error)


def test_sensitivity():
    expected = [averaged(ROWS["y"], g)[0] for g in (120, 10)]
    assert_allclose(load("sensitivity").inclusion.loc[[*X]].T, expected)


# With evidence this clear, the posterior mean is near the true model's maximum likelihood.
def test_interactions():
    expected = fitted(np.c_[X[["a", "b"]], X["a"] * X["b"]], ROWS["curved"])
    assert_allclose(load("interactions").predict(ROWS), expected, atol=0.3)


def test_survival():
    def log_likelihood(line, sigma):
        errors, logs = stats.norm(line, sigma), np.log(ROWS["time"])
        return np.where(ROWS["died"], errors.logpdf(logs), errors.logsf(logs))

    assert_allclose(
        np.log(load("survival").predict(ROWS)), likeliest_line(log_likelihood), atol=0.15
    )


def test_probit():
    line = likeliest_line(lambda line, _: stats.norm.logcdf(line * (2 * ROWS["won"] - 1)))
    assert_allclose(load("probit").predict(ROWS), stats.norm.cdf(line), atol=0.1)


def test_rankings_keep_their_types_and_notes(tmp_path):
    made = onescan.screen(ROWS, "y", ["a", "b", "c", "gappy"], keep=2, rounds=2, by=["site", "won"])
    made.save(tmp_path / "f")
    for group, table in onescan.load(tmp_path / "f").items():
        pd.testing.assert_frame_equal(table, made[group])
        assert table.attrs == made[group].attrs


def test_groups_of_other_things_are_refused(tmp_path):
    with pytest.raises(onescan.Error, match="A list cannot be saved"):
        onescan.Groups(("site",), {"north": []}).save(tmp_path / "f")
