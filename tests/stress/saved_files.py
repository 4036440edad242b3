"""The kept files of each format, and all that a user might do with what they hold."""

from pathlib import Path

import pandas as pd

import onescan
from onescan.results.base import Result

FOLDER = Path(__file__).parent.parent / "data" / "format-1"
KINDS = (
    *("summary", "groups", "rankings", "pca", "regression", "exact", "sampled", "interactions"),
    *("survival", "probit", "sensitivity"),
)
FOLDER_2, KINDS_2 = (
    FOLDER.with_name("format-2"),
    ("few", "copies", "aliased", "always", "logistic", "times", "terms", "absorbed", "pairs"),
)
ROWS = pd.read_csv(FOLDER / "rows.csv")
COPIES = pd.read_csv(FOLDER_2 / "copies.csv")


def path_of(kind):
    return (FOLDER_2 if kind in KINDS_2 else FOLDER) / f"{kind}.onescan"


def use(result):
    repr(result), result._repr_html_()
    if isinstance(result, onescan.Groups):
        for each in result.values():
            use(each)
    if isinstance(result, onescan.Summary):
        result.cov(), result.corr(), result.gamma(), repr(result + result)
    if isinstance(result, Result):
        for name in (*result.SCALARS, *(table.name for table in result.TABLES)):
            getattr(result, name)
    if isinstance(result, onescan.PCA):
        result.transform(ROWS[:3])
    if isinstance(result, onescan.Regression | onescan.GeneralizedRegression | onescan.Selection):
        rows = ROWS[:3].join(COPIES.drop(columns="kind")).assign(twice=0, one=1)
        result.predict(rows, interval=None if result.absorbed else 0.9)
    if isinstance(result, onescan.Selection):
        result.draws.to_frame(), result.draws.indicators()
