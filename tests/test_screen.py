import numpy as np
import pandas as pd
import pytest
from screening_cases import noise, partial_correlations, with_hidden_marker

import onescan
from onescan.core import memory


def assert_ranks(result, expected, keep, atol=1e-10):
    assert list(result.index) == list(expected.index[:keep])
    np.testing.assert_allclose(result["correlation"], expected[:keep], atol=atol)


def test_ranks_by_absolute_correlation():
    table, _ = noise(20_000, 12)
    table["y"] += 0.3 * table.x2 - table.x7
    result = onescan.screen(table, "y", keep=5)
    assert list(result.columns) == ["correlation"]
    assert_ranks(result, partial_correlations(table), 5)
    assert result.equals(onescan.screen(table, "y", keep=5, threads=1))
    assert_ranks(onescan.screen(table + 1e9, "y", keep=5), partial_correlations(table), 5, 1e-8)


@pytest.mark.parametrize("summarised", [False, True])
def test_always_factors_weights_and_gaps(summarised):
    table, rng = noise(9000, 8)
    table["site"] = np.sort(rng.choice(["a", "b", "c"], 9000))
    table["y"] += table.x0 + 2 * (table.site == "b")
    table["x1"] += table.x0 + (table.site == "b")
    numbers, weights = [f"x{j}" for j in range(8)], rng.uniform(0, 2, 9000)
    table[numbers] = table[numbers].mask(rng.random((9000, 8)) < 0.1)
    means = {
        name: np.ma.average(np.ma.masked_invalid(table[name]), weights=weights) for name in numbers
    }
    data, options = table.assign(w=weights), {"factors": "site", "weights": "w", "missing": "mean"}
    data = onescan.summarize(data, **options) if summarised else data
    result = onescan.screen(data, "y", keep=99, always=["x0", "site"], **options)
    assert_ranks(result, partial_correlations(table.fillna(means), ["x0", "site"], weights), 7)


def test_tells_what_it_did_not_rank():
    table, _ = noise(40, 3)
    table = table.assign(flat=0.1, twin=2 * table.x0 + 1, arm=["a", "b"] * 20)
    table.loc[0, "x2"] = np.nan
    result = onescan.screen(table, "y", keep=9, always="x0", factors="arm")
    assert_ranks(result, partial_correlations(table[["x0", "x1", "x2", "y"]][1:], ["x0"]), 2)
    notes = " ".join(result.attrs["notes"])
    assert "1 of 40 rows" in notes
    assert "'flat', 'twin'" in notes
    assert "never screened out: 'arm'" in notes


@pytest.mark.parametrize("rounds", [1, 3])
def test_each_group_is_screened_as_if_alone(rounds):
    table, rng = noise(300, 30)
    table["g"] = rng.integers(0, 2, 300)
    table["y"] += np.where(table.g, table.x3, table.x9)
    table.loc[:1, ["g", "y"]] = [[2, 5.0], [3, np.nan]]
    results = onescan.screen(table, "y", keep=6, by="g", rounds=rounds)
    assert set(results.failed) == {2, 3}
    for group, best in [(0, "x9"), (1, "x3")]:
        alone = onescan.screen(table[table.g == group], "y", keep=6, exclude="g", rounds=rounds)
        pd.testing.assert_frame_equal(results[group], alone)
        assert alone.index[0] == best


@pytest.mark.parametrize("keep", [4, 300])
def test_rounds_find_a_marker_that_matters_only_jointly(keep):
    table = with_hidden_marker(100, 3000)
    assert "x1" not in onescan.screen(table, "y", keep=keep).index
    result = onescan.screen(table, "y", keep=keep, rounds=2)
    assert len(set(result.index)) == keep
    assert result["correlation"].abs().is_monotonic_decreasing
    first, second = (result[result["round"] == number] for number in (1, 2))
    assert_ranks(first, partial_correlations(table), keep // 2)
    assert second.index[0] == "x1"
    assert_ranks(
        second, partial_correlations(table, ["x0"]).drop(first.index, errors="ignore"), keep // 2
    )


def test_rounds_agree_whether_held_streamed_or_summarised(monkeypatch):
    table = with_hidden_marker(100, 1100)
    held = onescan.screen(table, "y", keep=30, rounds=3)
    summarised = onescan.screen(onescan.summarize(table), "y", keep=30, rounds=3)
    monkeypatch.setattr(memory, "available", lambda: 2e6)
    pd.testing.assert_frame_equal(held, onescan.screen(table, "y", keep=30, rounds=3))
    pd.testing.assert_frame_equal(held, summarised)


def test_a_perfect_fit_leaves_the_rounds_finite():
    table, _ = noise(50, 20)
    result = onescan.screen(table.assign(y=table.x4), "y", keep=6, rounds=3)
    assert len(result) == 6
    assert result["correlation"].notna().all()
    assert result.loc["x4", "correlation"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        ({}, {"keep": 0}, "keep must be"),
        ({}, {"keep": 0.5}, "keep must be"),
        ({}, {"keep": 2, "rounds": 3}, "rounds must be"),
        ({}, {"keep": 2, "always": "x*"}, "no numeric column to screen"),
        ({"y": 3.0}, {"keep": 2}, "'y' is constant"),
        ({"y": lambda t: t.x0 + 1}, {"keep": 2, "always": "x0"}, "explained by `always`"),
        ({"x1": lambda t: t.x1 * 1e200}, {"keep": 2}, "'x1' are too large"),
    ],
)
def test_mistakes_are_named(change, arguments, message):
    with pytest.raises(onescan.Error, match=message):
        onescan.screen(noise(30, 4)[0].assign(**change), "y", **arguments)


def test_a_join_shows_each_markers_file(tmp_path):
    table, _ = noise(30, 2)
    table = table.assign(y=table.y + 5 * table.x1).rename(index=lambda row: f"s{row}")
    table[["y", "x0"]].to_csv(tmp_path / "clinic.csv")
    table[["x1"]][::-1].to_csv(tmp_path / "genes.csv")
    joined = onescan.join(tmp_path / "clinic.csv", tmp_path / "genes.csv")
    result = onescan.screen(joined, "y", keep=2)
    assert_ranks(result, partial_correlations(table), 2)
    assert result.loc["x1", "file"].endswith("genes.csv")
    assert result.loc["x0", "file"].endswith("clinic.csv")
