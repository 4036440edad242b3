"""Write a small saved file of each kind of result, from rows.csv: python make.py

The files stand for what users have saved in format 1. Once that format is released, they must never
be made again: a later onescan has to go on reading these very bytes.
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd

import onescan

ROWS = "rows.csv"
COLUMNS = ["a", "b", "c"]
CHAINS = {"sweeps": 300, "burn": 50, "chains": 2, "prior": "g:n", "model_prior": "uniform"}


def rows():
    random = np.random.default_rng(1)
    a, b, c, noise, late, luck, spare = random.normal(size=(7, 120))
    y = 1 + 2 * a - b + noise
    log_time, log_end = 2 + a + 0.5 * late, 2.8 + random.normal(size=120)
    table = {
        **{"a": a, "b": b, "c": c, "y": y, "curved": y + 3 * a * b},
        "gappy": np.where(np.arange(120) % 7, spare, np.nan),
        "kind": random.choice(["p", "q", "r"], 120),
        "site": random.choice(["north", "south"], 120),
        "time": np.exp(np.minimum(log_time, log_end)),
        "died": (log_time < log_end).astype(int),
        "won": (a + luck > 0).astype(int),
    }
    return pd.DataFrame(table).round(3)


def results():
    mixed = {"columns": [*COLUMNS, "gappy", "kind"], "factors": "kind", "missing": "mean"}
    exact = {"prior": "g:n", "model_prior": "uniform"}
    return {
        "summary": onescan.summarize(ROWS, **mixed, folds=2),
        "groups": onescan.regress(ROWS, "y", COLUMNS, by="site"),
        "rankings": onescan.screen(ROWS, "y", COLUMNS, keep=2, by="site"),
        "pca": onescan.pca(ROWS, COLUMNS, components=2, scale=True),
        "regression": onescan.regress(ROWS, "y", **mixed, folds=2),
        "exact": onescan.select(ROWS, "y", COLUMNS, **exact, folds=2),
        "sampled": onescan.select(ROWS, "y", COLUMNS, sampler="swap", **CHAINS),
        "interactions": onescan.select(ROWS, "curved", COLUMNS, interactions=True, **CHAINS),
        "survival": onescan.select(ROWS, "time", COLUMNS, event="died", **CHAINS),
        "probit": onescan.select(ROWS, "won", COLUMNS, family="probit", **CHAINS),
        "sensitivity": onescan.sensitivity(
            ROWS, "y", COLUMNS, priors=["g:n", "g:10"], model_priors="uniform"
        ),
    }


def main():
    os.chdir(Path(__file__).parent)  # A result records its call, with the path as it was given.
    rows().to_csv(ROWS, index=False)
    for name, result in results().items():
        result.save(f"{name}.onescan")


if __name__ == "__main__":
    main()
