"""Whether a table in a database still holds the rows that were written to it."""

from collections import Counter

import numpy as np
import pyarrow as pa
from sqlglot import exp

from onescan.sources.sql.session import Session


def column_names(session: Session, table: exp.Table) -> list[str] | None:
    """None if there is no such table, or it is a view."""
    kind = session.kind_of_table(table)
    if kind is None or "VIEW" in kind.upper():
        return None
    with session.executed(exp.select("*").from_(table).limit(0)) as cursor:
        return [entry[0] for entry in cursor.description]


def holds(session: Session, table: exp.Table, rows: pa.Table) -> bool:
    """Compares the numbers and the text of each column, in any order."""
    if column_names(session, table) != rows.column_names:
        return False
    if session.rows(exp.select("COUNT(*)").from_(table))[0][0] != len(rows):
        return False
    for name, written in zip(rows.column_names, rows.columns, strict=True):
        found = session.rows(exp.select(exp.column(name, quoted=True)).from_(table))
        if not _same_cells([cell for (cell,) in found], written):
            return False
    return True


def _same_cells(found: list[object], written: pa.ChunkedArray) -> bool:
    if written.type in (pa.string(), pa.large_string(), pa.int64()):
        return Counter(found) == Counter(written.to_pylist())
    if not pa.types.is_floating(written.type):
        return True
    if not all(cell is None or isinstance(cell, float) for cell in found):
        return False
    # MariaDB has no infinities, and another machine may round a result's tables differently.
    ours, theirs = (
        np.sort(cells[np.isfinite(cells)]) for cells in (written.to_numpy(), np.array(found, float))
    )
    return len(ours) == len(theirs) and np.allclose(ours, theirs, rtol=1e-9, atol=0)
