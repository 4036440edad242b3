"""An array's dimensions: which coordinates belong to the table, and what they are called."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from onescan.core.arrays import Ints
from onescan.core.errors import DataError

# A sparse dimension declared longer than this is room to grow into, not a count of zero rows.
_OPEN_ENDED = 10**9
_LABEL_KEYS = (("rows", "row_names", "rownames"), ("columns", "column_names", "colnames"))

# The labels of some positions. A tall array's are fetched only when they are needed.
Labels = Callable[[range], list[str]]


@dataclass(frozen=True, eq=False)
class Axis:
    """Positions 0 to `size` − 1 along dimension `index`.

    They stand for the coordinates from `first` on, which lies `offset` cells into the domain.
    Text, real and sparse time coordinates have no "next one", so those in use are listed as `keys`.
    """

    index: int
    name: str
    size: int
    tile: int = 1
    first: Any = 0
    offset: int = 0
    keys: np.ndarray | None = None

    def between(self, start: int, stop: int) -> slice:
        """Positions as a range for `multi_index`, which includes its end."""
        return slice(self.first + int(start), self.first + int(stop) - 1)

    def positions(self, coordinates: np.ndarray) -> Ints:
        if self.keys is not None:
            return self._lookup.get_indexer(pd.Index(coordinates))
        wide = coordinates.astype(np.int64) if coordinates.dtype.itemsize < 8 else coordinates
        positions: Ints = (wide - self.first).astype(np.int64)
        return positions

    def stripes(self, length: int) -> list[range]:
        """The axis in runs of `length`, cut where tiles meet if that is a whole number of them."""
        starts = range(-(self.offset % length), self.size, length)
        return [range(max(start, 0), min(start + length, self.size)) for start in starts]

    @cached_property
    def _lookup(self) -> "pd.Index[Any]":
        lookup: pd.Index[Any] = pd.Index(np.asarray(self.keys))
        return lookup


def axis_of(array: Any, index: int) -> Axis:
    dim, written = array.dim(index), array.nonempty_domain()[index]
    if array.schema.sparse and dim.dtype.kind not in "iu":
        keys = _keys(array, dim.name)
        return Axis(index, dim.name, len(keys), keys=keys)
    start, first, last = map(_exact, (dim.domain[0], *written))
    if array.schema.sparse:
        first, last = _sparse_extent(array, index, first, last)
    size, offset = _count(last - first) + 1, _count(first - start)
    return Axis(index, dim.name, size, _count(dim.tile or size + offset), first, offset)


def labels_of(array: Any, axis: Axis, tiledb: Any) -> tuple[str, Labels | None]:
    """What the axis's labels are called, and how to get them if it has any."""
    if (keys := axis.keys) is not None:
        return axis.name, lambda at: _texts(keys[at.start : at.stop])
    if (label := _dimension_label(array.schema, axis.index)) is not None:
        stored, attribute = tiledb.open(label.uri, ctx=array.ctx), label.label_attr_name
        if stored.nonempty_domain() is not None:
            return label.name, lambda at: _texts(
                stored.multi_index[axis.between(at.start, at.stop)][attribute]
            )
    if (listed := _metadata_labels(array, axis.index)) is not None:
        labels = _aligned(*listed, axis)
        return axis.name, lambda at: _texts(labels[at.start : at.stop])
    if isinstance(axis.first, np.datetime64):
        return axis.name, lambda at: _texts(axis.first + np.arange(at.start, at.stop))
    return axis.name, None


def _aligned(key: str, labels: Sequence[Any], axis: Axis) -> Sequence[Any]:
    """Metadata may label the part that was written, or the domain from its start."""
    if len(labels) == axis.size:
        return labels
    if len(labels) < axis.offset + axis.size:
        raise DataError(
            f"The array's metadata {key!r} has {len(labels):,} labels, and its dimension "
            f"{axis.name!r} has {axis.size:,} positions. Correct or delete that metadata."
        )
    return labels[axis.offset :]


def _sparse_extent(array: Any, index: int, first: int, last: int) -> tuple[int, int]:
    """Rows and columns of zeros at the edges hold no cell, yet they count."""
    current = array.schema.current_domain
    declared = array.dim(index).domain if current.is_empty else current.ndrectangle.range(index)
    start, end = map(int, declared)
    if end - start <= _OPEN_ENDED:
        return start, end
    if (listed := _metadata_labels(array, index)) is not None:
        return start, max(last, start + len(listed[1]) - 1)
    return (start if start >= 0 else first), last


def _keys(array: Any, name: str) -> np.ndarray:
    # `unique_dim_values` would hold every cell's coordinates at once.
    query = array.query(attrs=[], dims=[name], order="U", return_incomplete=True)
    keys: set[Any] = set()
    for cells in query.multi_index[:, :]:
        keys.update(pd.unique(cells[name]))
    dim = array.dim(name)
    return np.array(sorted(keys), dtype=object if dim.isvar else dim.dtype)


def _dimension_label(schema: Any, index: int) -> Any:
    """The dimension's label, text before numbers. Only the schema's description lists them."""
    names = re.findall(r"^- Dimension Label Name: (.*)$", schema._dump(), re.MULTILINE)
    labels = [label for label in map(schema.dim_label, names) if label.dim_index == index]
    return max(labels, key=lambda label: label.isvar, default=None)


def _metadata_labels(array: Any, index: int) -> tuple[str, Sequence[Any]] | None:
    name = array.dim(index).name
    for key in (name, f"{name}_names", f"{name}_labels", *_LABEL_KEYS[index]):
        if key == array.dim(1 - index).name or key not in array.meta:
            continue
        value = array.meta[key]
        if isinstance(value, str | bytes):
            try:
                value = json.loads(value)
            except ValueError:
                continue
        if isinstance(value, list | tuple | np.ndarray):
            return key, list(value)
    return None


def _texts(labels: Sequence[Any] | np.ndarray) -> list[str]:
    return [
        label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label)
        for label in labels
    ]


def _exact(coordinate: Any) -> Any:
    """A coordinate whose arithmetic cannot overflow a narrow type."""
    scalar = np.asarray(coordinate)[()]
    return scalar if isinstance(scalar, np.datetime64) else int(scalar)


def _count(length: Any) -> int:
    return int(length.astype(np.int64) if isinstance(length, np.timedelta64) else length)
