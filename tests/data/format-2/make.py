"""Write the results that stand for format 2: python make.py

Once that format is released, they must never be made again: a later onescan has to go on reading
these very bytes.
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd

import onescan

CHAINS = {"family": "probit", "sweeps": 200, "burn": 50, "chains": 2}


def copies():
    """More candidates than rows, so that their correlations are saved as a factor."""
    rows = pd.read_csv("../format-1/rows.csv")[:24]
    noise = 0.1 * np.random.default_rng(2).normal(size=(24, 30))
    table = pd.DataFrame(rows[["a"]].to_numpy() + noise).add_prefix("a").round(3)
    return table.assign(kind=rows["kind"], high=(rows["a"] > rows["a"].median()) * 1)


def main():
    os.chdir(Path(__file__).parent)  # A result records its call, with the path as it was given.
    copies().to_csv("copies.csv", index=False)
    onescan.select("../format-1/rows.csv", "won", ["a", "b", "c"], **CHAINS).save("few.onescan")
    onescan.select("copies.csv", "high", factors="kind", **CHAINS).save("copies.onescan")
    rows = pd.read_csv("../format-1/rows.csv").assign(twice=lambda rows: 2 * rows["a"], one=1)
    onescan.regress(rows, "b", ["a", "twice", "one"]).save("aliased.onescan")
    onescan.select(rows, "b", "c", always=["a", "twice", "one"]).save("always.onescan")
    onescan.regress(rows, "won", ["a", "b"], family="logistic", folds=2).save("logistic.onescan")
    terms = "b ~ spline(a, 2) + I(c^2)*kind"
    onescan.regress(rows, terms, factors={"kind": sorted({*rows["kind"]})[::-1]}).save(
        "terms.onescan"
    )
    onescan.regress(rows, "b", ["a", "one"], absorb=["kind", "won"]).save("absorbed.onescan")
    onescan.regress(rows, "b ~ a", by="site^won").save("pairs.onescan")
    times = rows.assign(days=np.exp(rows["b"]))
    onescan.regress(times, "days", "a", event="won", factors="kind").save("times.onescan")


if __name__ == "__main__":
    main()
