"""Ranking columns by their correlation with a response."""

from typing import Any, Unpack

import pandas as pd

from onescan.api.reading import Reading, read
from onescan.api.screening import (
    Screening,
    check_counts,
    numeric_candidate_count,
    passes_over,
    screening_notes,
    screenings,
)
from onescan.core.errors import ColumnError, DataError
from onescan.core.threads import single_threaded_blas
from onescan.core.words import counted
from onescan.scan.options import Columns, ReadOptions
from onescan.scan.passes import TrainingSet
from onescan.scan.run import Group
from onescan.sources.base import Source


def screen(
    data: object,
    y: str,
    columns: Columns = None,
    *,
    keep: int,
    always: Columns = (),
    rounds: int = 1,
    **options: Unpack[ReadOptions],
) -> Any:
    """The `keep` columns with the largest absolute correlation with `y`, as a DataFrame.

    Correlations are partial, given the `always` columns. With several `rounds`, each keeps an
    equal share and is also given the clear effects of those before, which finds a column that
    matters only jointly. `.attrs["notes"]` tells what was left out, and why.
    """
    check_counts("keep", keep, rounds)
    reading = read(data, columns, options, y=y, always=always)
    if not reading.plan.responses:
        raise ColumnError("Name the response, y, to screen the columns against.")
    if not (count := numeric_candidate_count(reading)):
        raise ColumnError(f"There is no numeric column to screen against {reading.y!r}.")
    with single_threaded_blas():
        passes = passes_over(reading, several=rounds > 1)
        found = screenings(passes, reading, min(keep, count), rounds)

    def ranking(group: Group) -> pd.DataFrame:
        screening, row_counts = found[TrainingSet(group)], passes.row_counts(group)
        if screening.flat is None:
            why = "constant, or explained by `always`," if reading.always else "constant"
            rows = counted(row_counts.used, "row")
            raise DataError(f"The response {reading.y!r} is {why} in the {rows} used.")
        table = _table(screening, reading, iterated=rounds > 1)
        table.attrs["notes"] = (*row_counts.notes(), *screening_notes(screening, reading, count))
        return table

    return reading.fit_each({case.group: case.group for case in found}, ranking)


def _table(screening: Screening, reading: Reading, *, iterated: bool) -> pd.DataFrame:
    names, rounds = screening.kept, screening.rounds
    correlations = [value for found in rounds for value in found.values()]
    table = pd.DataFrame({"correlation": correlations}, pd.Index(names, name="variable"))
    if iterated:
        table["round"] = [number for number, found in enumerate(rounds, 1) for _ in found]
    if isinstance(reading.data, Source) and (origins := reading.data.schema.origins):
        table["file"] = [origins.get(name) for name in names]
    return table.sort_values("correlation", key=abs, ascending=False, kind="stable")
