"""Tables for the tests of screening, and correlations by brute force."""

import numpy as np
import pandas as pd


def noise(n, p, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n, p + 1)), columns=[*(f"x{j}" for j in range(p)), "y"])
    return table, rng


def partial_correlations(table, given=(), weights=None):
    """By least squares on the rows, strongest first."""
    root = np.sqrt(np.ones(len(table)) if weights is None else np.asarray(weights))[:, None]
    basis = pd.get_dummies(table[list(given)].assign(one=1.0)).to_numpy(float) * root
    others = table.drop(columns=list(given))
    values = others.to_numpy() * root
    left = values - basis @ np.linalg.lstsq(basis, values)[0]
    left /= np.linalg.norm(left, axis=0)
    found = pd.Series(left[:, others.columns.get_loc("y")] @ left, others.columns).drop("y")
    return found.sort_values(key=abs, ascending=False)


def with_hidden_marker(n, p):
    """x1 cancels the noise in x0, and has no correlation with y at all."""
    table, rng = noise(n, p, seed=3)
    table["y"] = table.x0 + 0.3 * rng.normal(size=n)
    table["x1"] -= table.x1.cov(table.y) / table.y.var() * table.y
    table["x0"] += table.x1
    return table
