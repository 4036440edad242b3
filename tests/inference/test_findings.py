"""The evidence for each of a selection's findings, given the others."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import onescan
from onescan.models.selection.robust import check


@pytest.mark.parametrize("levels", [3, 30])
def test_a_gain_is_the_rise_in_the_residual_sum_of_squares(monkeypatch, levels):
    rng = np.random.default_rng(levels)
    site = rng.integers(levels, size=2000)
    frame = pd.DataFrame(rng.normal(size=(2000, 3)) + site[:, None] / levels, columns=[*"abc"])
    y = frame.sum(axis=1) + np.cos(2 * site) + rng.normal(size=2000)
    frame = (frame * [1e-3, 1, 1e3]).assign(site=site.astype(str), y=y)
    fits, pruned = [], check._pruned
    monkeypatch.setattr(check, "_pruned", lambda fit, *more: fits.append(fit) or pruned(fit, *more))
    onescan.select(frame, "y", factors="site")

    def rss(names):
        return smf.ols("y ~ " + " + ".join(names), frame).fit().ssr

    names = fits[0].names
    assert {*names} == {"a", "b", "c", "site"}
    rises = [rss({*names} - {name}) - rss(names) for name in names]
    np.testing.assert_allclose(fits[0].gains, rises, rtol=1e-7)
