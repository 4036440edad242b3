"""The index of a DataFrame, as pandas records it in an Arrow schema."""

import json
import re
from typing import Any, NamedTuple

import pyarrow as pa

from onescan.core.arrays import Ints

UNNAMED = "__index_level_0__"
# Other programs copy these columns, and drop the metadata that says what they are.
_UNNAMED_LEVEL = re.compile(r"__index_level_\d+__|__null_dask_index__")


class RangeIndex(NamedTuple):
    """Row labels that are stored as their bounds, and not as a column."""

    name: str
    labels: range

    def labels_rows(self, transposed: bool) -> bool:
        """The default range says nothing, and one with no name is no name for variables."""
        is_default = (self.labels.start, self.labels.step) == (0, 1)
        return self.name != UNNAMED or not (is_default or transposed)

    def at(self, row_numbers: Ints) -> pa.Array:
        """The labels of rows that are counted from 1."""
        return pa.array(self.labels.start + self.labels.step * (row_numbers - 1), pa.int64())


def stored_index(fields: pa.Schema) -> tuple[list[str], RangeIndex | None]:
    """The columns that hold the index's levels, or else its range.

    A slice keeps its table's metadata, so a range counts only if it is as long as the rows.
    """
    names, levels = fields.names, _levels(fields)
    columns = [level for level in levels if isinstance(level, str) and level in names]
    columns += [name for name in filter(_UNNAMED_LEVEL.fullmatch, names) if name not in columns]
    match levels:
        case [{"kind": "range", "start": start, "stop": stop, "step": step, "name": name}]:
            name = UNNAMED if name is None else str(name)
            if not columns and name not in names:
                return [], RangeIndex(name, range(start, stop, step))
    return columns, None


def _levels(fields: pa.Schema) -> Any:
    """Only this member is parsed: the rest describes every column, in every file."""
    _, found, rest = (fields.metadata or {}).get(b"pandas", b"").partition(b'"index_columns":')
    return json.JSONDecoder().raw_decode(rest.decode().lstrip())[0] if found else []
