"""Names and labels that could be mistaken, and selections that are left with nothing."""

import numpy as np
import pandas as pd
import pytest
from selection.brute_force import assert_within_error, mixed_table, table, truth

import onescan


def with_products(frame, probabilities, **options):
    prior = onescan.Bernoulli(probabilities, default=0.1)
    return onescan.select(frame, "y", interactions=True, model_prior=prior, **options)


@pytest.mark.parametrize("screen", [None, 2])
@pytest.mark.parametrize(
    ("typed", "hint"),
    [
        ("x0:x11", "no column 'x11'.*Did you mean 'x1'"),
        ("x11^2", "no column 'x11'"),
        ("x1:x0", "Did you mean 'x0:x1'"),
        ("x0:x0", r"Did you mean 'x0\^2'"),
        ("x0 : x1", "Did you mean 'x0:x1'"),
        ("x0^3", r"a square as a\^2"),
        ("x0:y", "no column 'y'"),
        ("x0:arm", "no column 'arm' in the numeric"),
    ],
)
def test_a_mistyped_product_is_refused(typed, hint, screen):
    with pytest.raises(onescan.ColumnError, match=hint):
        with_products(mixed_table(), {typed: 0.9}, factors="arm", screen=screen)


def test_a_product_is_known_by_its_name_whether_or_not_it_is_kept():
    frame = table(p=2, effects=(1,)).rename(columns={"x0": "chr1:5"})
    chances = dict.fromkeys(["chr1:5", "x1", "chr1:5^2", "x1^2"], 0.1) | {"chr1:5:x1": 0.9}
    expected = truth(frame, model_prior=chances, interactions=True)
    assert_within_error(with_products(frame, {"CHR1:5:x1": 0.9}, sweeps=2000), expected.pip)
    screened = with_products(frame, {"chr1:5:x1": 0.9}, screen=1, sweeps=20)
    assert set(screened.inclusion.index) == {"chr1:5", "chr1:5^2"}


def test_columns_named_like_labels_keep_coefficients_of_their_own():
    frame = mixed_table().drop(columns=["age", "site"])
    renamed = frame.rename(columns={"x0": "(Intercept)", "x1": "arm[v]", "x2": "arm[v]'"})
    labels = ["(Intercept)", "(Intercept)'", "arm[v]", "arm[v]'", "x3", "arm[v]''", "arm[w]"]
    columns = pd.get_dummies(frame.drop(columns="y"), drop_first=True, dtype=float)
    slopes = np.linalg.lstsq(np.c_[np.ones(len(frame)), columns], frame["y"])[0]
    fit = onescan.regress(renamed, "y", factors="arm")
    np.testing.assert_allclose(fit.coefficients["estimate"][labels], slopes)
    assert onescan.summarize(renamed, factors="arm").gamma().index.is_unique

    plain, result = (onescan.select(f, "y", factors="arm", folds=3) for f in (frame, renamed))
    np.testing.assert_allclose(result.coefficients.loc[labels], truth(frame).coefficients, 1e-5)
    np.testing.assert_allclose(result.predict(renamed), plain.predict(frame))
    pd.testing.assert_frame_equal(result.cross_validation, plain.cross_validation)


def test_a_baseline_is_not_called_by_another_columns_name():
    frame = mixed_table()[["x0", "arm", "y"]].rename(columns={"x0": "arm[u]"})
    assert repr("arm[u]'") in onescan.regress(frame, "y", factors="arm").notes[-1]


def test_the_baseline_sorts_first_whatever_a_categoricals_order():
    frame = mixed_table()[["arm", "y"]]
    means = frame.groupby("arm")["y"].mean()
    frame["arm"] = pd.Categorical(frame["arm"], ["w", "v", "u"], ordered=True)
    fit = onescan.regress(frame, "y", factors="arm")
    assert fit.coefficients["estimate"]["arm[w]"] == pytest.approx(means["w"] - means["u"])


@pytest.mark.parametrize("options", [{}, {"interactions": True}, {"folds": 3}])
def test_screening_that_keeps_nothing_says_why(options):
    frame = table()[["y"]].assign(a=1.0, b=2.0, c=3.0)
    with pytest.raises(onescan.DataError, match="every candidate is constant"):
        onescan.select(frame, "y", screen=2, **options)


def test_a_fold_in_which_nothing_varies_predicts_the_mean():
    frame = table()[["y"]].assign(a=np.eye(40)[0], b=2.0, c=3.0)
    screened, whole = (onescan.select(frame, "y", screen=keep, folds=3) for keep in (2, None))
    pd.testing.assert_frame_equal(screened.cross_validation, whole.cross_validation)


def test_draws_are_indexed_as_a_list_is():
    draws = onescan.select(table(), "y", sampler="swap", sweeps=20).draws
    marks = draws.indicators()
    expected = [tuple(marks.columns[row]) for row in marks.to_numpy()]
    assert list(draws) == expected
    for key in (-1, np.int8(3), slice(2, 9), slice(None, None, -7), slice(500, None)):
        assert draws[key] == expected[key]
    for key in (len(draws), "x0", 1.5, [0, 1], slice(0, 2, 0)):
        with pytest.raises(onescan.Error, match="draw"):
            draws[key]
    with pytest.raises(onescan.Error, match="is exact"):
        onescan.select(table(), "y").draws[0]
