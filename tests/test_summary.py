"""The summary's algebra, against NumPy and pandas on the rows themselves."""

import numpy as np
import pandas as pd
import pytest
from contract import NUMBERS, assert_summarises, table
from hypothesis import given, settings
from hypothesis import strategies as st

import onescan
from onescan import summarize

quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)


@st.composite
def cut_tables(draw):
    """A small table of awkward columns, and the same rows in pieces."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    rows = draw(st.integers(4, 40))
    frame = pd.DataFrame(
        {
            "far": rng.integers(-999, 999, rows) / 64 + draw(st.sampled_from([0, 1e9])),
            "tiny": rng.normal(size=rows) * 1e-12,
            "same": 0.1,
            "g": rng.choice(["u", "v", "w", "10", "9"], rows),
            "h": rng.choice(["p", "q"], rows),
            "times": rng.integers(1, 4, rows),
        }
    )
    gap_share = draw(st.sampled_from([0, 0.2, 0.8]))
    for name in ("far", "tiny", "same"):
        frame.loc[(rng.random(rows) < gap_share) & (frame.index != rng.integers(rows)), name] = None
    cuts = sorted(draw(st.sets(st.integers(1, rows - 1), min_size=1, max_size=5)))
    return frame, [frame.iloc[a:b] for a, b in zip([0, *cuts], [*cuts, rows], strict=True)]


def in_full(frame):
    return summarize(
        frame, factors=["g", "h"], weights="times", weight_kind="counts", missing="mean"
    )


def assert_matches_in_full(summary, frame):
    rows = frame.loc[frame.index.repeat(frame.times)].drop(columns="times")
    numbers = rows[["far", "tiny", "same"]]
    # Filled after an exact shift, as a mean near 1e9 would itself be rounded.
    shifted = numbers - numbers.max()
    levels = pd.get_dummies(rows[["g", "h"]], prefix_sep="[").add_suffix("]")
    expected = pd.concat([shifted.fillna(shifted.mean()), levels], axis=1).astype(float)
    assert set(summary.names) == set(expected)
    assert summary.n == len(rows)
    expected = expected[list(summary.names)]
    mean = expected.mean().add(numbers.max(), fill_value=0)[expected.columns]
    np.testing.assert_allclose(summary.mean, mean, rtol=1e-11)
    if len(rows) > 1:
        unit = np.where(expected.columns == "tiny", 1e-12, 1)
        scale = np.outer(unit, unit)
        # The mean that stands in a gap is a double, rounded as the column's own values are.
        error = 1e-10 + 4 * np.spacing(rows.far.abs().max()) * rows.far.hasnans
        np.testing.assert_allclose(summary.cov() / scale, expected.cov() / scale, atol=error)
        np.testing.assert_array_equal(np.diag(summary.cov()) == 0, expected.nunique() == 1)


@quick
@given(cut_tables(), st.randoms(use_true_random=False))
def test_merged_equals_sequential(tables, random):
    frame, pieces = tables
    random.shuffle(pieces)
    assert_matches_in_full(in_full(frame), frame)
    assert_matches_in_full(sum(map(in_full, pieces)), frame)


@quick
@given(cut_tables())
def test_subtracting_leaves_the_other_rows(tables):
    frame, (first, *others) = tables
    rest, left = in_full(frame) - in_full(first), pd.concat(others)
    if left.count().all():
        assert_matches_in_full(rest, left)
        assert set(rest.imputations) == set(left.columns[left.isna().any()])
    else:
        with pytest.raises(onescan.DataError, match="no value to take a mean of"):
            rest.cov()
        assert "no value" in repr(rest)


def test_columns_and_factors_merge_by_name():
    frame = table().assign(j=np.arange(300) % 3)
    first = summarize(frame.iloc[:100], ["a", "b"], factors=["k", "j"])
    for numbers in (["a", "b"], ["b", "a"]):
        second = summarize(frame.iloc[100:], numbers, factors=["j", "k"])
        whole = summarize(frame, ["a", "b"], factors=["k", "j"])
        pd.testing.assert_frame_equal((first + second).cov(), whole.cov())


def test_a_subset():
    frame = table()
    summary = summarize(frame, factors="k")
    assert_summarises(summary[["C", "a"]], frame[["c", "a"]])
    assert summary["k"].names == ("k[0]", "k[1]", "k[2]")
    assert_summarises(summarize(summary, "[ab]"), frame[["a", "b"]])


def test_correlation_and_gamma():
    frame = table().assign(same=5)
    summary = summarize(frame)
    pd.testing.assert_frame_equal(summary.corr(), frame.corr())
    with_ones = np.column_stack([np.ones(300), frame])
    np.testing.assert_allclose(summary.gamma(), with_ones.T @ with_ones)


def test_adding_1e9_moves_no_covariance_more_than_the_data_is_rounded():
    plain = np.random.default_rng(0).normal(size=(50_000, 4))
    shifted = plain + 1e9
    found = summarize(shifted).cov()
    np.testing.assert_allclose(found, np.cov((shifted - 1e9).T), rtol=0, atol=1e-13)
    np.testing.assert_allclose(found, np.cov(plain.T), rtol=0, atol=np.spacing(1e9))


def test_changing_a_returned_table_leaves_the_summary():
    frame = table()
    frame.loc[0, "a"] = np.nan
    summary = summarize(frame, missing="mean")
    for returned in (summary.mean, summary.cov(), summary.corr(), summary.gamma()):
        returned.iloc[:] = 0
    summary.imputations.clear()
    assert_summarises(summary, frame.fillna(frame.mean()))
    assert summary.imputations == {"a": pytest.approx(frame.a.mean())}
    with pytest.raises(AttributeError, match="cannot assign"):
        summary.sums = None


def test_merge_errors_name_the_difference():
    frame = table()
    with pytest.raises(onescan.ColumnError, match=r"first has 'a'.*second has 'c'"):
        summarize(frame, ["a", "b"]) + summarize(frame, ["b", "c"])
    with pytest.raises(onescan.ColumnError, match="'k' is a factor in only one"):
        summarize(frame) + summarize(frame, factors="k")
    with pytest.raises(onescan.DataError, match="3 folds and the other 0"):
        summarize(frame, folds=3) + summarize(frame)


@pytest.mark.parametrize("other", [table(400), table(300, seed=1), table(100) * 50])
def test_subtracting_other_rows_is_refused(other):
    with pytest.raises(onescan.DataError, match="not of a part"):
        summarize(table()) - summarize(other)


def test_subtracting_everything_leaves_nothing_that_still_merges():
    frame = table()
    nothing = summarize(frame) - summarize(frame.iloc[::-1])
    assert nothing.n == 0
    assert nothing.mean.isna().all()
    assert_summarises(nothing + summarize(frame), frame)


def test_groups_merge_group_by_group():
    frame = table()
    early = (frame.index < 100) & (frame.k > 0)
    merged = sum(summarize(rows, by="k") for rows in (frame[early], frame[~early]))
    for key, rows in frame.groupby("k"):
        assert_summarises(merged[key], rows[NUMBERS])


@pytest.mark.parametrize(
    "option",
    [
        {"where": "a > 0"},
        {"weights": "k"},
        {"by": "k"},
        {"factors": "k"},
        {"folds": 3},
    ],
)
def test_a_summary_refuses_what_needs_rows(option):
    with pytest.raises(onescan.Error, match=f"`{next(iter(option))}` needs the rows"):
        summarize(summarize(table()), **option)


def test_a_subtraction_names_a_column_whose_variance_it_lost():
    rest = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 2)), columns=["x", "y"])
    outlier = pd.DataFrame({"x": [1e9], "y": [0.0]})
    found = onescan.summarize(pd.concat([rest, outlier])) - onescan.summarize(outlier)
    assert any("left of 'x' is within" in note for note in found.notes)
    assert found.cov().y.y == pytest.approx(rest.y.var())


def test_wide_tables_are_multiplied_in_tiles():
    values = np.random.default_rng(0).normal(size=(20, 1100))
    found = onescan.summarize(values).cov().to_numpy()
    np.testing.assert_allclose(found, np.cov(values.T), atol=1e-13)
    np.testing.assert_array_equal(found, found.T)
