import matplotlib
import numpy as np
import pandas as pd
import pytest

import onescan

matplotlib.use("agg")

LONG = "a_very_long_name_of_the_kind_that_instruments_export_" * 2
ODD = [
    "<b>$x$",
    "=SUM(A1)",
    r"$\frac{$",
    "_hidden",
    "esc\x1b[31m",
    f"{LONG}1{LONG}",
    f"{LONG}2{LONG}",
]


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    from matplotlib import pyplot

    pyplot.close("all")


@pytest.fixture(scope="session")
def wpbc(wpbc_path):
    return pd.read_csv(wpbc_path)


@pytest.fixture(scope="session")
def odd():
    """Names that a page, a spreadsheet, a terminal or Matplotlib could take for something else."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(90, len(ODD))) + rng.normal(size=(90, 1)), columns=ODD)
    response = 2 * table[ODD[0]] - table[ODD[1]] + 0.2 * table[ODD[2:]].sum(axis=1)
    return table.assign(
        **{
            "$y$<i>": response + rng.normal(size=90),
            "<u>": ["$a$", "=1+1", "</svg><img src=x>"] * 30,
        }
    )


@pytest.fixture(scope="session")
def odd_results(odd):
    y, numbers = "$y$<i>", odd.drop(columns="<u>")
    return {
        "pca": onescan.pca(numbers, exclude=y, scale=True),
        "regression": onescan.regress(numbers, y, folds=3),
        "selection": onescan.select(numbers, y, sampler="swap"),
        "sensitivity": onescan.sensitivity(numbers, y),
        "groups": onescan.regress(odd, y, by="<u>"),
    }


@pytest.fixture
def shell(shell, tmp_path, monkeypatch, wpbc):
    monkeypatch.chdir(tmp_path)
    wpbc.to_csv("wpbc.csv", index=False)
    return shell
