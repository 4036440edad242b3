"""Posteriors with modes that moves of one variable do not connect, and their PIPs by brute force.

Each case gives the columns involved and the signal. `among_noise` puts them at random places.
"""

import itertools

import numpy as np
import pandas as pd
from scipy import special
from selection.brute_force import log_evidence, log_model_prior


def months(rng, n, levels=12, high=4):
    dummies = np.eye(levels)[rng.integers(levels, size=n)]
    return dummies, dummies[:, -high:].sum(axis=1)


def shares(rng, n, levels=12, high=4):
    rounded = rng.dirichlet(np.full(levels, 0.3), n).round(2)
    return rounded, 2 * rounded[:, -high:].sum(axis=1)


def equal_sums(rng, n, pairs=2):
    first, total = rng.normal(size=(n, pairs)), np.sqrt(2) * rng.normal(size=(n, 1))
    first = total / 2 + first / np.sqrt(2)
    return np.hstack([first, total - first]), total[:, 0]


def difference(rng, n, correlation, z=12):
    """y follows the difference, which has about this z."""
    first, other = rng.normal(size=(2, n))
    second = correlation * first + np.sqrt(1 - correlation**2) * other
    gap = first - second
    return np.column_stack([first, second]), gap / gap.std() * z / np.sqrt(n)


def copies(rng, n, count, spread=0.02):
    shared = rng.normal(size=n)
    return shared[:, None] + spread * rng.normal(size=(n, count)), shared


def among_noise(rng, columns, signal, p):
    """A table of p candidates and `y`, in which those involved are named c0, c1 and so on."""
    n, count = columns.shape
    x, names = rng.normal(size=(n, p)), np.array([f"x{at}" for at in range(p)], object)
    places = rng.choice(p, count, replace=False)
    x[:, places], names[places] = columns, [f"c{at}" for at in range(count)]
    return pd.DataFrame(x, columns=names).assign(y=signal + rng.normal(size=n))


def pips_by_brute_force(frame, names, most=None):
    """Under the default priors, over every model of these columns alone."""
    n, count = len(frame), frame.shape[1] - 1
    correlation = np.corrcoef(frame[[*names, "y"]].to_numpy(), rowvar=False)
    sizes = range((most or len(names)) + 1)
    models, scores = [], []
    for model in itertools.chain(*(itertools.combinations(range(len(names)), k) for k in sizes)):
        square, r = correlation[np.ix_(model, model)], correlation[-1, model]
        if not model or np.linalg.eigvalsh(square)[0] > 1e-11:
            evidence = log_evidence("zellner-siow", n, len(model), r @ np.linalg.solve(square, r))
            scores.append(evidence + log_model_prior(None, model, names, count))
            models.append(np.isin(range(len(names)), model))
    return pd.Series(special.softmax(scores) @ models, names)
