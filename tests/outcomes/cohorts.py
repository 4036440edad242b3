"""Simulated tables with a censored time or a yes/no response."""

import numpy as np
import pandas as pd

import onescan

FAMILIES = ["survival", "probit"]


def observed(family, latent, rng, cut=0.0):
    """The outcome's columns. A higher `cut` makes events, or ones, rarer."""
    if family == "probit":
        return {"y": (latent > cut).astype(int)}
    limit = rng.normal(-cut, 0.5, len(latent))
    return {"y": np.exp(np.minimum(latent, limit)), "dead": (latent <= limit).astype(int)}


def cohort(family, n=200, p=6, effects=(0.8, -0.8), cut=0.0, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, p))
    latent = x[:, : len(effects)] @ np.array(effects) + rng.normal(size=n)
    table = pd.DataFrame(x, columns=[f"x{at}" for at in range(p)])
    return table.assign(**observed(family, latent, rng, cut))


def fit(family, data, /, columns=None, **options):
    role = {"family": "probit"} if family == "probit" else {"event": "dead"}
    return onescan.select(data, "y", columns, **role, **options)
