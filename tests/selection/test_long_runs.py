import numpy as np
import pandas as pd
import pytest

import onescan


@pytest.mark.parametrize(("sampler", "sweeps"), [("gibbs", 1_000_000), ("swap", 200_000)])
def test_the_running_fit_does_not_drift_on_nearly_collinear_columns(sampler, sweeps):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 2)) @ rng.normal(size=(2, 6)) + 1e-4 * rng.normal(size=(60, 6))
    frame = pd.DataFrame(x).add_prefix("x").assign(y=x[:, 0] + rng.normal(size=60))
    options = {"prior": "g:n", "model_prior": "uniform"}
    result = onescan.select(frame, "y", sampler=sampler, sweeps=sweeps, chains=1, **options)

    # A model's r2 is the mean of what the chain's updated factor gave in each of its draws.
    centred = frame - frame.mean()
    assert len(result.models) > 50
    for variables, r2 in zip(result.models["variables"], result.models["r2"], strict=True):
        basis, _ = np.linalg.qr(centred[list(variables)].to_numpy())
        fresh = ((basis.T @ centred["y"]) ** 2).sum() / (centred["y"] ** 2).sum()
        assert r2 == pytest.approx(fresh, abs=1e-6)
    exact = onescan.select(frame, "y", **options).inclusion["pip"][result.inclusion.index]
    assert ((result.inclusion["pip"] - exact).abs() <= 5 * result.inclusion["mcse"]).all()
