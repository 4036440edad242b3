import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import decomposition
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import onescan
from onescan.sklearn import PCA, BayesianClassifier, BayesianSelector

ATTRIBUTES = [
    *("components_", "explained_variance_", "explained_variance_ratio_", "singular_values_"),
    *("mean_", "n_components_", "n_samples_", "noise_variance_"),
]
ESTIMATORS = [
    PCA(threads=1),
    BayesianSelector(threads=1),
    BayesianClassifier(threads=1, sweeps=20, chains=1),
]


def rows(height=60, width=6):
    rng = np.random.default_rng(0)
    return rng.normal(size=(height, width)) * np.linspace(1, 3, width) + rng.normal(size=width)


def problem(height=80, width=6):
    X = pd.DataFrame(rows(height, width)).add_prefix("f")
    return X, 5 + 2 * X.f1 - X.f4 + np.random.default_rng(1).normal(size=height)


def assert_same_pca(ours, theirs):
    for name in ATTRIBUTES:
        assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-8, 1e-10, err_msg=name)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_scikit_learns_own_checks(estimator):
    results = estimator_checks.check_estimator(estimator, on_fail=None)
    assert not [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"]
    assert sum(result["status"] == "passed" for result in results) > 40


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
    ],
)
def test_scikit_learns_checks_of_names(estimator, check):
    getattr(estimator_checks, check)(type(estimator).__name__, clone(estimator))


@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("count", [None, 2, 0.8])
def test_pca_equals_the_full_svd(count, whiten):
    X = rows()
    ours = PCA(count, whiten=whiten).fit(X)
    theirs = decomposition.PCA(count, whiten=whiten, svd_solver="full").fit(X)
    assert_same_pca(ours, theirs)
    scores = theirs.transform(X)
    assert_allclose(clone(ours).fit_transform(X), scores, atol=1e-10)
    assert_allclose(ours.inverse_transform(scores), theirs.inverse_transform(scores), atol=1e-10)
    assert_allclose(ours.score_samples(X), theirs.score_samples(X))


def test_pca_of_columns_in_very_different_units(wpbc_path):
    X = pd.read_csv(wpbc_path).drop(columns=["status", "pnodes"])
    assert_same_pca(PCA(30).fit(X), decomposition.PCA(30, svd_solver="full").fit(X))


def test_wide_and_sparse_pca():
    X = rows(12, 1100)
    theirs = decomposition.PCA(3, svd_solver="full").fit(X)
    assert_same_pca(PCA(3).fit(sparse.csc_array(X)), theirs)
    ours = PCA(3).fit(X)
    assert_same_pca(ours, theirs)
    with pytest.raises(ValueError, match="rows cannot be added"):
        ours.partial_fit(X)


@pytest.mark.parametrize(
    "X", [rows(4, 9), np.c_[rows(), rows()[:, 0], np.ones(60)], np.ones((5, 3))]
)
def test_components_past_the_rank_complete_the_basis(X):
    ours = PCA().fit(X)
    assert_allclose(ours.components_ @ ours.components_.T, np.eye(min(X.shape)), atol=1e-12)
    assert_allclose(ours.singular_values_, np.linalg.svd(X - X.mean(axis=0)).S, atol=1e-10)
    assert_allclose(ours.inverse_transform(ours.transform(X)), X, atol=1e-10)


def test_batches_of_any_size_give_the_whole_fit():
    X, ours = rows() + 1e4, PCA(3)
    for batch in np.split(X, [1, 2, 4, 30]):
        ours = pickle.loads(pickle.dumps(ours.partial_fit(batch)))
    assert_same_pca(ours, decomposition.PCA(3, svd_solver="full").fit(X))
    assert_same_pca(PCA(3).fit(X[:20]).partial_fit(X[20:]), ours)
    assert ours.fit(X[:20]).n_samples_seen_ == 20


def test_a_refused_batch_loses_nothing():
    X = rows()
    ours = PCA(2).partial_fit(X[:30])
    for bad, message in ((X[:, :3], "3 features"), (X * np.nan, "NaN"), (X * 1e200, "too large")):
        with pytest.raises(ValueError, match=message):
            ours.partial_fit(bad)
    assert_same_pca(ours.partial_fit(X[30:]), decomposition.PCA(2, svd_solver="full").fit(X))


def test_the_selector_is_select():
    X, y = problem()
    X = X.rename(columns={"f0": "y", "f2": "(Intercept)", "f3": "f*"})
    ours = BayesianSelector(prior="g:n", always=[5]).fit(X, y)
    expected = onescan.select(X.assign(target=y), "target", prior="g:n", always="f5")
    assert_allclose(ours.inclusion_probabilities_, [*expected.inclusion.pip[X.columns[:5]], 1])
    assert_allclose(ours.predict(X), expected.predict(X))
    assert list(ours.get_feature_names_out()) == ["f1", "f4", "f5"]
    assert ours.set_params(threshold=0).transform(X).shape == X.shape


def test_the_classifier_is_a_logistic_selection():
    X, y = problem(200)
    labels = np.where(y + 3 * np.random.default_rng(2).logistic(size=200) > y.mean(), "b", "a")
    ours = BayesianClassifier().fit(X, labels)
    expected = onescan.select(X.assign(y=labels), "y", family="logistic", positive="b")
    assert_allclose(ours.predict_proba(X)[:, 1], expected.predict(X))
    assert (ours.predict(X) == np.where(expected.predict(X) > 0.5, "b", "a")).all()
    assert list(ours.get_feature_names_out()) == ["f1", "f4"]


def test_sparse_features_give_the_same_selection():
    X, y = problem()
    dense, thin = (BayesianSelector().fit(form, y) for form in (X, sparse.csr_array(X)))
    assert_allclose(thin.coef_, dense.coef_)
    assert_allclose(thin.predict(sparse.csr_array(X)), dense.predict(X))


def test_screened_and_constant_features_are_never_kept():
    X, y = problem(width=30)
    ours = BayesianSelector(screen=5).fit(X.assign(flat=1.0), y)
    assert np.count_nonzero(ours.inclusion_probabilities_) == np.count_nonzero(ours.coef_) == 5
    assert list(ours.get_feature_names_out()) == ["f1", "f4"]


def test_short_chains_warn_and_follow_the_seed():
    def chances(seed):
        selector = BayesianSelector(sampler="gibbs", sweeps=12, random_state=seed)
        with pytest.warns(ConvergenceWarning):
            return selector.fit(*problem(20, 12)).inclusion_probabilities_

    assert_allclose(chances(np.random.RandomState(1)), chances(np.random.RandomState(1)))
    assert not np.allclose(chances(1), chances(2))


def test_a_grid_search_over_a_pipeline_keeps_names_and_pickles():
    X, y = problem()
    pipeline = make_pipeline(StandardScaler(), BayesianSelector(), PCA(), LinearRegression())
    grid = {"bayesianselector__prior": ["g:n", "zellner-siow"], "pca__n_components": [1, 2]}
    search = GridSearchCV(pipeline.set_output(transform="pandas"), grid, cv=2, error_score="raise")
    best = pickle.loads(pickle.dumps(search.fit(X, y))).best_estimator_
    assert list(best[:2].transform(X)) == ["f1", "f4"]
    assert list(best[:3].transform(X)) == ["pca0", "pca1"]
    true = X[["f1", "f4"]]
    assert_allclose(best.predict(X), LinearRegression().fit(true, y).predict(true))


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        *((PCA(count), "count from 1 to 6") for count in (0, 7, 1.0, 2.5, True, "mle")),
        (PCA(whiten="no"), "True or False"),
        (PCA(threads=0), "threads"),
        (BayesianSelector(threshold=5), "probability"),
        (BayesianSelector(prior="zelner"), "zelner"),
        (BayesianSelector(always="f11"), "no column 'f11'"),
        *((BayesianSelector(always=at), "from 0 to 5") for at in (6, [-1], [True], 1.5)),
    ],
    ids=str,
)
def test_bad_settings_are_value_errors(estimator, message):
    with pytest.raises(ValueError, match=message) as caught:
        estimator.fit(*problem())
    assert isinstance(caught.value, onescan.Error)
    with pytest.raises(NotFittedError):
        estimator.transform(problem()[0])


def test_without_scikit_learn_the_error_names_the_extra():
    script = "import sys; sys.modules['sklearn'] = None; import onescan.sklearn"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'pip install ".[sklearn]"' in run.stderr
