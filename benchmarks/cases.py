"""The simulated selection problems that several benchmarks share. The response is `y`."""

import numpy as np
import pandas as pd


def planted(
    n: int, p: int, effects: int, *, correlation: float = 0, size: float = 0.5, seed: int = 1
) -> pd.DataFrame:
    """Columns with AR(1) correlation, of which `effects`, evenly spaced, move y by ±`size`."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((p, n))
    for column in range(1, p if correlation else 0):
        x[column] = correlation * x[column - 1] + np.sqrt(1 - correlation**2) * x[column]
    signs = size * (-1.0) ** np.arange(effects)
    y = signs @ x[planted_places(p, effects)] + rng.standard_normal(n)
    return pd.DataFrame(x.T, columns=[f"x{column}" for column in range(p)]).assign(y=y)


def planted_places(p: int, effects: int) -> np.ndarray:
    return (2 * np.arange(effects) + 1) * p // max(2 * effects, 1)


def case_ar(draw: int) -> tuple[pd.DataFrame, dict]:
    return planted(248, 2000, 10, correlation=0.6, seed=draw), {
        "prior": "g:n",
        "model_prior": "bernoulli:0.005",
    }


def second_paper() -> tuple[pd.DataFrame, dict]:
    """Its sizes and its uniform model prior, with a g at which about 30 variables are in."""
    return planted(248, 2000, 23, size=1), {"prior": "g:3000000", "model_prior": "uniform"}
