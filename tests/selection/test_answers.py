"""A selection's predictions, sets, discoveries and draws, and whether they are calibrated."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from selection.brute_force import mixed_table, products_of, table, truth

import onescan


@pytest.fixture(scope="module")
def rich():
    frame = mixed_table(150)
    frame["y"] += 0.2 * products_of(frame, ["x0", "x1"])["x0:x1"][0]
    options = {"always": ["age", "arm"], "factors": ["site", "arm"], "interactions": True}
    return frame, onescan.select(frame, "y", sweeps=500, folds=2, **options)


def test_predictions_and_sql_follow_the_coefficients(rich):
    frame, result = rich
    new = mixed_table(30, seed=9)
    terms = pd.get_dummies(new, prefix_sep="[").rename(columns=lambda c: c + "]" * ("[" in c))
    terms["(Intercept)"] = 1
    centred = new.select_dtypes("number") - frame.mean(numeric_only=True)
    mean = result.coefficients["mean"]
    for name in mean.index.difference(terms.columns):
        first, second = [name[:-2]] * 2 if name.endswith("^2") else name.split(":")
        terms[name] = centred[first] * centred[second]
    expected = terms[mean.index].astype(float) @ mean
    assert result.inclusion["pip"]["x0:x1"] > 0.9
    np.testing.assert_allclose(result.predict(new), expected)
    np.testing.assert_allclose(result.predict(new, interval=0.9)["prediction"], expected)
    scored = duckdb.connect().register("data", new).sql(result.sql()).df()
    np.testing.assert_allclose(scored["prediction"], expected)


def test_a_saved_selection_is_the_same(rich, tmp_path):
    for frame, result in (rich, (table(), onescan.select(table(), "y"))):
        result.save(tmp_path / "saved")
        loaded = onescan.load(tmp_path / "saved")
        assert (repr(loaded), loaded.sql()) == (repr(result), result.sql())
        assert loaded.coefficients.equals(result.coefficients)
        assert loaded.draws.to_frame().equals(result.draws.to_frame())
        assert loaded.predict(frame, interval=0.8).equals(result.predict(frame, interval=0.8))


def test_an_unseen_level_is_an_error(rich):
    frame, result = rich
    with pytest.raises(onescan.DataError, match="'z'"):
        result.predict(frame.assign(arm="z"))


def test_intervals_of_a_sure_model_are_students():
    frame = table(14, 2, effects=(40, -30))
    result = onescan.select(frame, "y", prior="g:1e9", always="x1")
    x, y = np.column_stack([np.ones(14), frame[["x0", "x1"]]]), frame["y"].to_numpy()
    fit, squares, *_ = np.linalg.lstsq(x, y)
    new = frame * 3
    far = np.column_stack([np.ones(14), new[["x0", "x1"]]])
    # The prior on x0 has the scale of σ, so it costs no degree of freedom.
    leverage = (far @ np.linalg.inv(x.T @ x) * far).sum(axis=1)
    half = stats.t.ppf(0.95, 12) * np.sqrt(squares / 12 * (1 + leverage))
    found = result.predict(new, interval=0.9)
    np.testing.assert_allclose(found["upper"] - far @ fit, half, rtol=0.06)
    np.testing.assert_allclose(far @ fit - found["lower"], half, rtol=0.06)


def linked_table():
    frame, rng = table(80, 7, effects=(1.0, 0.9)), np.random.default_rng(5)
    for name in ("x4", "x5"):
        frame[name] = frame["x0"] / frame["x0"].std() + 0.08 * rng.normal(size=80)
    return frame


@pytest.mark.parametrize(("sampler", "tolerance"), [("exact", 1e-6), ("swap", 0.02)])
def test_credible_sets_and_pairs(sampler, tolerance):
    frame = linked_table()
    result, expected = onescan.select(frame, "y", sampler=sampler), truth(frame)
    sets = result.credible_sets
    assert {frozenset(names) for names in sets["variables"]} == {
        frozenset(["x1"]),
        frozenset(["x0", "x4", "x5"]),
    }
    for names, coverage, least in sets.itertuples(index=False):
        assert coverage == pytest.approx(expected.chance(set(names).intersection), abs=tolerance)
        assert least == pytest.approx(frame[list(names)].corr().abs().min(axis=None), abs=1e-6)
    pairs = result.pairs
    for pair in pairs.itertuples():
        both = expected.chance({pair.first, pair.second}.issubset)
        assert pair.together == pytest.approx(both, abs=tolerance)
    assert {pairs["first"][1], pairs["second"][1]} < {"x0", "x4", "x5"}
    assert pairs["association"][1] < -0.2
    assert list(result.credible_sets_at(min_correlation=1)["variables"]) == [("x1",)]


def test_having_no_credible_set_is_said():
    result = onescan.select(table(effects=()), "y")
    assert result.credible_sets.empty
    assert "No credible set" in repr(result)
    assert "No credible set" not in repr(onescan.select(linked_table(), "y"))


def test_the_median_model_and_discoveries():
    frame = table(60, 7, effects=(1, -0.7, 0.5, 0.4))
    result, pip = onescan.select(frame, "y"), truth(frame).pip.sort_values(ascending=False)
    assert result.median_model == tuple(pip.index[pip > 0.5])
    for fdr in (1e-9, 0.05, 0.3):
        longest = max(k for k in range(8) if (1 - pip[:k]).sum() <= fdr * k)
        assert list(result.discoveries(fdr).index) == list(pip.index[:longest])


def test_the_forms_of_the_draws_agree():
    result = onescan.select(
        table(effects=(0.4,)), "y", sampler="gibbs", sweeps=300, burn=50, chains=3
    )
    draws = result.draws
    marks = draws.indicators()
    assert len(draws) == len(marks) == 750
    assert list(marks.sum(axis=1)) == list(draws.sizes) == [len(draw) for draw in draws]
    assert set(draws[-1]) == set(marks.columns[marks.iloc[-1]])
    assert draws.to_frame()["variable"].value_counts().to_dict() == marks.sum().to_dict()
    best = result.models.iloc[0]
    assert best["probability"] == np.mean([draw == best["variables"] for draw in draws])


def drawn_from_the_prior(rng, n=20, p=5):
    """Zellner-Siow with bernoulli:0.3. The last 10 rows are new ones."""
    x = rng.normal(size=(n + 10, p))
    x[:, 1], x[:, 3] = x[:, 0] + 0.2 * x[:, 1], x[:, 2] + 0.5 * x[:, 3]
    x -= x[:n].mean(axis=0)
    chosen, g = rng.random(p) < 0.3, n / rng.chisquare(1)
    root = np.linalg.cholesky(np.linalg.inv(x[:n, chosen].T @ x[:n, chosen]))
    slopes = np.sqrt(g) * root @ rng.normal(size=chosen.sum())
    frame = pd.DataFrame(x).add_prefix("x")
    return frame.assign(y=x[:, chosen] @ slopes + rng.normal(size=n + 10)), frame.columns[chosen]


def assert_calibrated(claims):
    chances, hits = np.array(claims, float).T
    assert abs((hits - chances).sum()) < 3.5 * np.sqrt((chances * (1 - chances)).sum()) + 1


def test_probabilities_sets_and_intervals_are_calibrated():
    rng, pips, sets, covered = np.random.default_rng(0), [], [], []
    for _ in range(150):
        frame, true = drawn_from_the_prior(rng)
        result = onescan.select(frame[:20], "y", model_prior="bernoulli:0.3", threads=1)
        pips += [(pip, name in true) for name, pip in result.inclusion["pip"].items()]
        for names, coverage, _ in result.credible_sets_at(0.7).itertuples(index=False):
            sets.append((coverage, true.isin(names).any()))
        bounds = result.predict(frame[20:], interval=0.8, threads=1)
        covered.append(frame["y"][20:].between(bounds["lower"], bounds["upper"]).mean())
    for low, high in ((0, 0.1), (0.1, 0.3), (0.3, 0.7), (0.7, 1)):
        assert_calibrated([claim for claim in pips if low < claim[0] <= high])
    assert len(sets) > 80
    assert_calibrated(sets)
    assert abs(np.mean(covered) - 0.8) < 3 * stats.sem(covered)
