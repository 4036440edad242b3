"""Storing results in a database."""

from collections.abc import Hashable, Mapping
from typing import Any

import pandas as pd
import pyarrow as pa

from onescan.api.tidy import loadings_of, pairs_of
from onescan.core.archive import Saveable
from onescan.core.errors import Error
from onescan.output.database import SAVED, saved_table, write_tables
from onescan.output.json import labelled
from onescan.results.base import Result
from onescan.results.draws import Draws
from onescan.results.groups import Groups
from onescan.results.pca import PCA
from onescan.summary.summary import Summary

Frames = dict[str, pd.DataFrame | None]


def write(thing: object, location: object, table: str, *, replace: bool = False) -> tuple[str, ...]:
    """Store a summary, a result, a chain or a DataFrame as tables, and return their names.

    Either all are written or none. An existing table is written over only with `replace`.
    """
    frames = _grouped_frames(thing) if isinstance(thing, Groups) else _frames(thing)
    tables = {ending: None if rows is None else _arrow(rows) for ending, rows in frames.items()}
    first = next(iter(thing.values()), None) if isinstance(thing, Groups) else thing
    if isinstance(thing, Saveable) and isinstance(first, Saveable):
        tables[SAVED] = saved_table(thing)
    return write_tables(tables, location, table, replace)


def _frames(thing: Any) -> Frames:
    """Each table, by what its name adds to the one given."""
    if isinstance(thing, Summary):
        return {"": pairs_of(thing)}
    if isinstance(thing, Result):
        return _result_frames(thing)
    if isinstance(thing, pd.DataFrame):
        return {"": _with_labels(thing)}
    if isinstance(thing, Draws):
        if not len(thing):
            raise Error('This selection is exact, so it has no chain. Ask for sampler="swap".')
        return {"": thing.to_frame()}
    raise Error(
        f"Write a summary, a result, its draws or a DataFrame, not a {type(thing).__name__}."
    )


def _result_frames(result: Result) -> Frames:
    frames: Frames = {}
    for table in result.TABLES:
        rows = getattr(result, table.name)
        frames[f"_{table.name}"] = None if rows is None else labelled(rows)
    if isinstance(result, PCA):
        frames["_loadings"] = loadings_of(result)
    return frames


def _with_labels(frame: pd.DataFrame) -> pd.DataFrame:
    only_counts = isinstance(frame.index, pd.RangeIndex) and frame.index.name is None
    return frame if only_counts else labelled(frame)


def _grouped_frames(groups: Groups[Any]) -> Frames:
    each = {
        key if len(groups.by) > 1 else (key,): _frames(result) for key, result in groups.items()
    }
    endings = dict.fromkeys(ending for frames in each.values() for ending in frames)
    return {
        ending: _stacked(groups.by, {key: frames[ending] for key, frames in each.items()})
        for ending in endings
    }


def _stacked(by: tuple[str, ...], frames: Mapping[Any, pd.DataFrame | None]) -> pd.DataFrame | None:
    """Each group's table under the last, with the `by` columns first."""
    present = {key: frame for key, frame in frames.items() if frame is not None}
    if not present:
        return None
    stacked = pd.concat(present.values(), ignore_index=True)
    sizes = [len(frame) for frame in present.values()]
    for place, name in enumerate(by):
        values: list[Hashable] = [key[place] for key in present]
        taken = name.casefold() in {str(column).casefold() for column in stacked}
        cells = pd.Series(values, dtype=object).repeat(sizes).to_numpy()
        stacked.insert(place, f"by_{name}" if taken else name, cells)
    return stacked


def _arrow(frame: pd.DataFrame) -> pa.Table:
    return pa.table([_column(cells) for _, cells in frame.items()], list(map(str, frame.columns)))


def _column(cells: "pd.Series[Any]") -> pa.Array:
    if cells.dtype == object:
        joined = [", ".join(map(str, one)) if isinstance(one, tuple) else one for one in cells]
        cells = pd.Series(joined, dtype=object)
    try:
        column = pa.array(cells, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        column = pa.array(cells.astype("str"), from_pandas=True)
    if pa.types.is_dictionary(column.type):
        return column.dictionary_decode()
    return column.cast(pa.float64(), safe=False) if pa.types.is_decimal(column.type) else column
