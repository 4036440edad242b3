"""Many small groups, over many blocks, against pandas."""

import numpy as np
import pandas as pd
import pytest

import onescan
from onescan.summary import rows


def awkward_table(levels):
    random, count = np.random.default_rng(0), 3000
    table = pd.DataFrame(random.normal(size=(count, 3)), columns=["far", "late", "gappy"])
    table["far"] += 1e9
    table["flat"] = 0.1
    table["group"] = group = random.integers(12, size=count)
    # New levels keep arriving, and some belong to one group alone.
    table["kind"] = np.where(group == 3, -1, np.arange(count) * levels // count).astype(float)
    table["w"] = random.integers(3, size=count)
    for name in ("far", "flat", "kind"):
        table.loc[random.random(count) < 0.2, name] = np.nan
    table.loc[:1500, "late"] = np.nan
    table.loc[(table.index > 2000) & (group < 5) & (table.index % 3 == 0), "gappy"] = np.nan
    return table


@pytest.mark.parametrize("levels", [4, 300, 1200])
@pytest.mark.parametrize("missing", ["drop", "mean"])
def test_groups_with_factors_gaps_and_weights(tmp_path, monkeypatch, levels, missing):
    monkeypatch.setattr(rows, "_STRIPE_CELLS", 2000 + 20 * levels)
    table, numbers = awkward_table(levels), ["far", "late", "gappy", "flat"]
    for number, part in enumerate(np.split(np.arange(3000), [300, 600, 1400, 2000, 2300])):
        table.iloc[part].to_parquet(tmp_path / f"{number}.parquet", index=False)
    options = {
        "by": "group",
        "factors": "kind",
        "weights": "w",
        "weight_kind": "counts",
        "missing": missing,
        "folds": 2,
    }
    groups = onescan.summarize(tmp_path / "*.parquet", **options)
    assert list(groups) == list(range(12))
    for group, own in table.groupby("group"):
        whole = own.dropna(subset="kind" if missing == "mean" else None)
        used, summary = whole.loc[whole.index.repeat(whole["w"])], groups[group]
        values = used[numbers] - [1e9, 0, 0, 0]
        expected = np.c_[values.fillna(values.mean()), pd.get_dummies(used["kind"])].astype(float)
        assert (summary.n, summary.dropped) == (len(used), len(own) - len(whole))
        assert summary.names[4:] == tuple(f"kind[{k:.0f}]" for k in sorted(set(used["kind"])))
        gaps = whole[whole["w"] > 0].isna().sum()
        assert dict(summary.row_counts.imputed) == gaps[gaps > 0].to_dict()
        np.testing.assert_allclose(summary.cov(), np.cov(expected.T), atol=1e-7)
        np.testing.assert_allclose(summary.mean[1:], expected.mean(axis=0)[1:], atol=1e-12)
        assert not summary.cov()["flat"].any()
