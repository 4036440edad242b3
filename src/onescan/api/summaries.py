"""Making summaries, and loading what was saved."""

from typing import Any, Unpack

from onescan.api.reading import read
from onescan.core import archive
from onescan.core.atomic import PathLike
from onescan.scan.options import Columns, ReadOptions


def summarize(
    data: object,
    columns: Columns = None,
    *,
    folds: int | None = None,
    seed: int = 0,
    **options: Unpack[ReadOptions],
) -> Any:
    """Read `data` once into a `Summary`, or with `by` into one for each group.

    `folds` also keeps the rows' summaries in that many random parts, for cross-validation.
    """
    reading = read(data, columns, options, folds=folds, seed=seed)
    return reading.fit_each(reading.summaries(), lambda summary: summary)


def load(path: PathLike) -> Any:
    """Whatever `.save(path)` wrote."""
    return archive.read(path)
