"""Groups that are fitted side by side get what each would get alone."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import onescan

NUMBERS = ["far", "rare", "tied"]


@pytest.fixture(scope="module")
def table():
    """Groups that are tiny, heavy-tailed, or made of subjects, and that lack levels or values."""
    rng = np.random.default_rng(1)
    group = np.repeat(np.arange(12), [3, 9, 19, 21, 60, 150, 200, 250, 300, 350, 400, 450])
    n, subject = len(group), np.arange(len(group)) // 6
    columns = {
        "group": group,
        "subject": subject,
        "far": rng.normal(size=n) + 1e6,
        "rare": 1.0 * (rng.random(n) < 0.1),
        "tied": np.where(group % 3, rng.integers(25, size=n), rng.normal(size=n)[subject]),
        "gaps": np.where((rng.random(n) < 0.05) | (group == 4), np.nan, rng.normal(size=n)),
        "level": rng.choice([*"pqrs"], n, p=[0.02, 0.5, 0.4, 0.08]),
        "weight": rng.uniform(0, 2, n) * (rng.random(n) > 0.03),
        "count": rng.integers(4, size=n),
        "day": np.where(group == 5, 0, rng.integers(7, size=n)),
    }
    noise = np.where(group % 5, rng.normal(size=n), rng.lognormal(0, 2, n))
    return pd.DataFrame(columns).assign(y=noise + 2 * rng.normal(size=n)[subject] * (group % 4 < 2))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"factors": "level", "weights": "weight"},
        {"factors": "level", "errors": "classical"},
        {"weights": "count", "weight_kind": "counts", "errors": "hc1"},
        {"columns": NUMBERS[1:], "factors": "level", "cluster": ["subject", "day"]},
        {"columns": [*NUMBERS, "gaps"], "missing": "mean"},
        {"columns": [*NUMBERS, "gaps"], "missing": "drop"},
    ],
    ids=str,
)
def test_each_group_is_its_own_regression(table, options):
    options = {"columns": NUMBERS, **options}
    groups = onescan.regress(table, "y", by="group", **options)
    assert len(groups) >= 8
    for group, rows in table.groupby("group"):
        if group in groups.failed:
            why = groups.failed[group]
            message = re.escape(why.removeprefix("There are no rows to use: there are "))
            with pytest.raises(onescan.DataError, match=message):
                onescan.regress(rows, "y", **options)
            continue
        ours, alone = groups[group], onescan.regress(rows, "y", **options)
        assert_allclose(groups.coefficients.loc[group], alone.coefficients, 1e-6)
        assert_allclose(ours.factor_tests.astype(float), alone.factor_tests.astype(float), 1e-6)
        assert_allclose([ours.f, ours.f_p], [alone.f, alone.f_p], 1e-6)
        assert ours.notes == alone.notes


def test_errors_and_influence_are_statsmodels(table):
    shuffled = table[table["group"] > 4].sample(frac=1, random_state=0, ignore_index=True)
    groups = onescan.regress(shuffled, "y", ["rare", "tied"], by="group")
    for group, rows in shuffled.groupby("group"):
        ours = pickle.loads(pickle.dumps(groups[group]))
        theirs = smf.ols("y ~ rare + tied", rows).fit(cov_type="HC3")
        assert_allclose([*ours.coefficients["se"]], theirs.bse, 1e-9)
        distances = pd.Series(theirs.get_influence().cooks_distance[0], rows.index + 1).nlargest(20)
        assert_allclose(ours.fit.sample.influential[[0, 4]], [distances.index, distances], 1e-8)
        assert_allclose(ours.fit.sample.sampled[2], theirs.resid, atol=1e-9)


def test_only_the_groups_made_of_subjects_are_flagged(table):
    groups = onescan.regress(table[table["group"] > 5], "y", NUMBERS, by="group")
    assert [group for group, one in groups.items() if one.grouped] == [8, 9]
    assert "neighbouring rows" in groups[8].notes[0]
    assert 'cluster="subject"' in groups[8].notes[0]
    assert "share a value of 'tied'" in groups[9].notes[0]


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("formula", ["y ~ x + kind", "y ~ x*kind"])
def test_a_group_with_no_complete_row_fails_alone(formula, family):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=90), "y": rng.poisson(3, 90), "at": [0, 1, 2] * 30})
    rows = rows.assign(kind=["a", "b"] * 45, x=rows["x"].where(rows["at"] != 1))
    fits = onescan.regress(rows, formula, by="at", family=family, missing="drop")
    assert [*fits] == [0, 2]
    assert "no rows to use: there are missing values in 'x' (30)" in fits.failed[1]


@pytest.mark.parametrize(("errors", "kind"), [("classical", "nonrobust"), ("robust", "HC3")])
def test_many_groups_match_statsmodels_beside_awkward_ones(errors, kind):
    values = np.random.default_rng(0).normal(1, 1, (1200, 4))
    frame = pd.DataFrame(values, columns=[*"abcy"]).assign(group=np.arange(1200) % 24)
    frame.loc[frame["group"] == 3, "c"] = frame["a"] - frame["b"]
    frame.loc[frame["group"] == 4, "y"] = 2.0
    frame = frame[(frame["group"] != 5) | (frame.index < 96)]
    fits = onescan.regress(frame, "y", by="group", errors=errors)
    assert [*fits.failed] == [4, 5]
    stacked = fits.coefficients
    for group in fits:
        rows = frame[frame["group"] == group]
        peer = sm.OLS(rows["y"], sm.add_constant(rows[list("ab" if group == 3 else "abc")]))
        peer = peer.fit(cov_type=kind, use_t=True)
        expected = np.c_[peer.params, peer.bse, peer.tvalues, peer.pvalues, peer.conf_int()]
        assert_allclose(stacked.loc[group].dropna(), expected, rtol=1e-8)
        assert_allclose(stacked.loc[group], fits[group].coefficients, rtol=1e-12)
        assert fits[group].r2 == pytest.approx(peer.rsquared)
