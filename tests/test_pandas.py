"""What pandas 3 gives for free, and pandas 2 does not: copy-on-write, and missing text."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import onescan


def numbers():
    return pd.DataFrame(np.random.default_rng(0).normal(5, size=(40, 4)), columns=[*"abcy"])


def mixed():
    frame = numbers().astype({"b": object}).assign(g=["u", "v", "w", None] * 10)
    frame.loc[3, "a"] = np.nan
    return frame.rename(index="row {}".format)


@pytest.mark.parametrize(
    ("make", "options"),
    [(numbers, {}), (numbers, {"where": "c > 4"}), (mixed, {"missing": "mean", "factors": "g"})],
)
def test_a_frame_is_never_changed(make, options, tmp_path):
    frame = make()
    onescan.summarize(frame, **options)
    onescan.pca(frame, scale=True, **options).transform(frame)
    onescan.regress(frame, "y", **options).predict(frame, keep="c")
    onescan.select(frame, "y", **options).predict(frame)
    onescan.screen(frame, "y", ["a", "b", "c"], keep=2)
    onescan.export(frame, tmp_path / "frame.csv")
    onescan.write(frame, tmp_path / "frame.sqlite", "t")
    assert_frame_equal(frame, make())
    frame.iloc[0, 0] = 0  # Nor is it left read-only.


def test_changing_a_summarys_tables_leaves_it_alone():
    summary = onescan.summarize(numbers())
    for table in (summary.mean, summary.cov(), summary.corr(), summary.gamma()):
        table.iloc[:] = 0
    assert_frame_equal(summary.cov(), numbers().cov())
    pd.testing.assert_series_equal(summary.mean, numbers().mean(), check_names=False)


@pytest.mark.parametrize("name", ["pca", "regress", "select", "sensitivity"])
def test_changing_a_results_tables_leaves_it_alone(name):
    result = getattr(onescan, name)(numbers(), *["y"] * (name != "pca"))
    for table in result.TABLES:
        if (frame := table.of(result)) is not None:
            before = frame.copy()
            frame.loc[:, frame.dtypes == np.float64] = 0.0
            assert_frame_equal(table.of(result), before)


@pytest.mark.parametrize(
    "labels",
    [
        ["u", 1, None],
        pd.PeriodIndex(["2024-01", "2024-02", None], freq="M"),
        pd.cut([1, 2, 3], [0, 1, 2]),
    ],
)
def test_a_missing_label_of_any_type_stays_missing(labels):
    frame = pd.DataFrame({"x": [1.0, 2, 4], "g": labels}).iloc[[0, 1, 2, 0, 1]]
    assert onescan.summarize(frame, ["x", "g"], factors="g").dropped == 1
