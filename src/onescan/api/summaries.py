"""Making summaries, and loading what was saved."""

import os
from typing import Any, Unpack

from onescan.api.groups import fit_each
from onescan.core import archive
from onescan.core.errors import DataError
from onescan.scan.open import open_dataset
from onescan.scan.options import Columns, ReadOptions
from onescan.scan.summarize import summaries
from onescan.summary.summary import Summary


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
    dataset = open_dataset(data, columns, options, folds=folds, seed=seed)
    return fit_each(dataset, summaries(dataset), _with_rows)


def _with_rows(summary: Summary) -> Summary:
    if not summary.n:
        why = (
            f"has a missing value, in {summary.row_counts.most_missing()}"
            if summary.dropped
            else "has weight 0"
        )
        raise DataError(f"Every row {why}.")
    return summary


def load(path: object, *, table: str | None = None) -> Any:
    """Whatever `.save` or `write_array` wrote, or what `write` stored in a database as `table`."""
    if table is not None:
        from onescan.output.database import read_saved

        return read_saved(path, table)
    if isinstance(path, str | os.PathLike) and archive.is_saved(path):
        return archive.read(path)
    from onescan.api.stored import saved_file

    return archive.read(saved_file(path))
