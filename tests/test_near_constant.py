"""A column that is constant up to rounding is constant, and one with a huge mean is not."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from folders import STUDIES
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import decomposition
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import StandardScaler

import onescan
from onescan.sklearn import PCA, BayesianSelector

FILE = STUDIES / "near_constant.csv"
TABLE = pd.read_csv(FILE)
REAL = ["x0", "x1", "x2"]
OTHERS = TABLE[:50].assign(total=np.arange(50.0))
FORMS = {
    "file": lambda: FILE,
    "frame": lambda: TABLE,
    "tiny units": lambda: TABLE.assign(total=TABLE.total * -3e-40),
    "huge units": lambda: TABLE.assign(total=TABLE.total * 7e40),
    "sum": lambda: sum(onescan.summarize(TABLE[at : at + 7]) for at in range(0, len(TABLE), 7)),
    "difference": lambda: onescan.summarize(pd.concat([OTHERS, TABLE])) - onescan.summarize(OTHERS),
    "difference of constants": lambda: (
        onescan.summarize(pd.concat([TABLE[:9], TABLE])) - onescan.summarize(TABLE[:9])
    ),
}


def ols(table, columns):
    return sm.OLS(table.y, sm.add_constant(table[columns])).fit()


def wide(table):
    noise = np.random.default_rng(0).normal(size=(len(table), 1100))
    return table.join(pd.DataFrame(noise, table.index).add_prefix("z"))


@pytest.mark.parametrize("form", FORMS)
def test_every_model_leaves_it_out(form):
    data = FORMS[form]()
    pca = onescan.pca(data, [*REAL, "total"], scale=True)
    expected = decomposition.PCA().fit(StandardScaler().fit_transform(TABLE[REAL]))
    assert pca.constant == ("total",)
    assert_allclose(pca.explained, expected.explained_variance_ratio_)
    assert pca.explained.iloc[0] == pytest.approx(0.637, abs=5e-4)
    fit = onescan.regress(data, "y")
    assert fit.dependencies == {"total": ()}
    assert_allclose(fit.coefficients["estimate"].dropna(), ols(TABLE, REAL).params)
    assert set(onescan.screen(data, "y", keep=4).index) == set(REAL)
    chances = onescan.select(data, "y").inclusion["pip"]
    assert chances["total"] == 0


def test_its_correlations_are_missing():
    correlations = onescan.summarize(FILE).corr()
    assert correlations["total"].isna().all()
    assert_allclose(correlations.loc[REAL, REAL], TABLE[REAL].corr())


def test_predictions_ignore_it():
    found = onescan.regress(FILE, "y").predict(STUDIES / "near_constant_new.csv")
    assert_allclose(found, [-0.0539] * 2, atol=5e-5)


@pytest.mark.parametrize("count", [3, 50, 1000])
def test_a_sum_of_many_shares_is_constant(count):
    parts = np.random.default_rng(count).exponential(size=(count, len(TABLE)))
    total = sum(100 * parts / sum(parts))
    assert np.ptp(total)
    assert onescan.regress(TABLE.assign(total=total), "y").aliased == ("total",)


@pytest.mark.parametrize(
    "options", [{"weights": "w", "weight_kind": "counts"}, {"missing": "mean", "exclude": "w"}]
)
def test_with_weights_or_imputation(options):
    table = TABLE.assign(w=np.arange(len(TABLE)) % 4 + 1, total=TABLE.total.mask(TABLE.x0 > 1))
    assert onescan.regress(table, "y", **options).aliased == ("total",)
    assert "total" not in onescan.screen(table, "y", keep=4, **options).index


def test_in_one_group_only():
    fits = onescan.regress(pd.concat([TABLE.assign(g="a"), OTHERS.assign(g="b")]), "y", by="g")
    assert (fits["a"].aliased, fits["b"].aliased) == (("total",), ())


def test_in_one_training_set_only():
    table = TABLE.copy()
    table.loc[0, "total"] = 2
    with_it, without = (
        onescan.regress(table, "y", columns, folds=5).cross_validation["mse"]
        for columns in ([*REAL, "total"], REAL)
    )
    assert np.isclose(with_it, without, rtol=1e-9).sum() == 1
    assert onescan.select(table, "y", folds=5).cross_validation["mse"].max() < 2 * without.max()


def test_in_held_rows():
    table = wide(TABLE[:40])
    pca = onescan.pca(table, scale=True, components=3)
    scaled = StandardScaler().fit_transform(table.drop(columns="total"))
    assert pca.constant == ("total",)
    assert_allclose(pca.explained, decomposition.PCA().fit(scaled).explained_variance_ratio_[:3])
    assert "total" not in onescan.screen(table, "y", keep=2000).index
    assert onescan.select(table, "y", max_size=1).inclusion.loc["total", "pip"] == 0


@pytest.mark.parametrize("options", [{"family": "probit"}, {"event": "dead"}])
def test_in_the_latent_families(options):
    # The outcome follows the rounding, so a variable made of it would be found.
    low = TABLE.total < 1
    table = TABLE.assign(y=np.exp(TABLE.y + 5 * low), dead=TABLE.x2 < 1)
    table = TABLE.assign(y=low) if "family" in options else table
    found = onescan.select(table, "y", sweeps=100, **options)
    assert found.inclusion.loc["total", "pip"] == 0


def test_it_has_no_products():
    found = onescan.select(TABLE, "y", interactions=True, sweeps=100)
    assert [name for name in found.inclusion.index if "total" in name] == ["total"]


def test_as_a_response():
    for fit in (onescan.regress, onescan.select):
        with pytest.raises(onescan.DataError, match="in every row used"):
            fit(TABLE, "total")
    with pytest.raises(onescan.DataError, match="in every row used"):
        onescan.select(wide(TABLE[:40]), "total")
    with pytest.raises(onescan.DataError, match="constant"):
        onescan.screen(TABLE, "total", keep=2)
    with pytest.raises(onescan.DataError, match="two different times"):
        onescan.select(TABLE.assign(dead=TABLE.x0 > 0), "total", event="dead")


def test_in_the_estimators():
    features = TABLE[[*REAL, "total"]]
    assert BayesianSelector().fit(features, TABLE.y).coef_[3] == 0
    assert not PCA(whiten=True).fit_transform(features)[:, 3].any()


@pytest.mark.parametrize(
    ("mean", "spread"), [(1e9, 1), (1.7e9, 1e-4), (1.7e18, 1e5), (-1e15, 10), (0, 1e-17)]
)
def test_a_small_spread_is_still_a_variable(mean, spread):
    table = TABLE[["x2", "y"]].assign(t=mean + spread * TABLE.x0)
    expected = ols(table.assign(t=(table.t - mean) / spread), ["x2", "t"]).params["t"] / spread
    # Each row alone is constant, and the merged summary must not remember that.
    merged = sum(onescan.summarize(table[at : at + 1]) for at in range(len(table)))
    for data in (table, merged):
        assert onescan.regress(data, "y").coefficients.loc["t", "estimate"] == pytest.approx(
            expected
        )
        assert len(onescan.pca(data, scale=True).variances) == 3
        assert onescan.screen(data, "y", keep=1).index[0] == "t"
    assert not onescan.pca(wide(table[:40]), components=1).constant
    assert "t^2" in onescan.select(table, "y", interactions=True, sweeps=100).inclusion.index


def test_single_precision_is_judged_as_it_would_be_from_a_text_file():
    table = TABLE[["x2", "y"]].assign(t=1.7e9 + 200 * TABLE.x0, k=0.1).astype(np.float32)
    fit = onescan.regress(table, "y")
    expected = ols(table.astype(float).assign(t=lambda rows: rows.t - 1.7e9), ["x2", "t"]).params
    assert fit.aliased == ("k",)
    assert_allclose(fit.coefficients["estimate"][1:3], expected[1:])


def test_a_relation_holds_up_to_the_rounding_of_huge_values():
    table = TABLE[["y"]].assign(start=1.7e18 + 1e7 * TABLE.x0, length=1e7 * TABLE.x2)
    table["end"] = table.start + table.length
    fit = onescan.regress(table, "y")
    assert fit.dependencies == {"end": ("start", "length")}
    expected = LinearRegression().fit(TABLE[["x0", "x2"]], TABLE.y).coef_ / 1e7
    assert_allclose(fit.coefficients["estimate"][1:3], expected, rtol=1e-3)
    assert len(onescan.pca(table, exclude="y").variances) == 2


@pytest.mark.parametrize("unit", [1, 1e-30])
def test_whitening_gives_0_past_the_rank(unit):
    rows, new = np.split(np.loadtxt(STUDIES / "whiten_20x50.csv", delimiter=","), [20])
    found = PCA(whiten=True).fit(unit * rows)
    expected = decomposition.PCA(19, whiten=True, svd_solver="full").fit(rows)
    scores = found.transform(unit * new)
    assert_allclose(scores[:, :19], expected.transform(new), atol=1e-9)
    assert not scores[:, 19:].any()
    back = expected.inverse_transform(expected.transform(new))
    assert_allclose(found.inverse_transform(scores + np.eye(20)[19]) / unit, back, atol=1e-9)


def test_a_singular_model_has_a_pseudo_inverse_and_a_density_in_its_span():
    rows = TABLE[REAL].assign(both=TABLE.x0 + TABLE.x1).to_numpy()
    found, covariance = PCA().fit(rows), np.cov(rows.T)
    assert_allclose(found.get_precision(), np.linalg.pinv(covariance, 1e-10), atol=1e-9)
    normal = stats.multivariate_normal(rows.mean(axis=0), covariance, allow_singular=True)
    assert_allclose(found.score_samples(rows), normal.logpdf(rows))
    assert found.score(rows + np.eye(4)[3]) == -np.inf
