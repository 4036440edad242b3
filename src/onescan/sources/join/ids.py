"""Ids as text, and which of two lists' ids are the same."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from onescan.core.arrays import Ints
from onescan.sources.numerals import as_labels


def as_ids(cells: pa.Array) -> pa.Array:
    """Text as written, and other types as levels are named. A blank is no id."""
    text = pc.utf8_trim_whitespace(as_labels(cells).cast(pa.large_string()))
    return pc.if_else(pc.equal(text, ""), None, text)


@dataclass(frozen=True, eq=False)
class Ids:
    cells: pa.Array
    _matches: dict["Ids", Ints] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.cells)

    @cached_property
    def distinct(self) -> int:
        return int(pc.count_distinct(self.cells).as_py())

    @cached_property
    def loose(self) -> pa.Array:
        """Each id whatever its case, punctuation and .0. None where two would be alike."""
        # R puts an X before a column name that starts with a digit.
        keys = pc.replace_substring_regex(self.cells, r"^X(\d)", r"\1")
        keys = pc.replace_substring_regex(keys, r"^(0|-?[1-9]\d*)\.0$|[ T]00:00:00$", r"\1")
        keys = pc.utf8_lower(pc.utf8_normalize(keys, "NFC"))
        for mark in ".- ":
            keys = pc.replace_substring(keys, mark, "_")
        if pc.count_distinct(keys).as_py() == self.distinct:
            return keys
        spellings = pa.table({"key": keys, "id": self.cells}).group_by("key")
        counts = spellings.aggregate([("id", "count_distinct")])
        clashes = counts["key"].filter(pc.greater(counts["id_count_distinct"], 1))
        return pc.if_else(pc.is_in(keys, clashes), None, keys)

    def rows_in(self, other: "Ids") -> Ints:
        """For each id, its row in `other`, or −1. An exact match wins."""
        if other is self:
            return np.where(self.cells.is_valid(), np.arange(len(self)), -1)
        if other not in self._matches:
            rows = _positions(self.cells, other.cells)
            if (rows < 0).any():
                rows = np.where(rows < 0, _positions(self.loose, other.loose), rows)
            self._matches[other] = rows
        return self._matches[other]

    def shared_with(self, other: "Ids", loosely: bool = True) -> int:
        rows = self.rows_in(other) if loosely else _positions(self.cells, other.cells)
        found = np.zeros(len(other) + 1, bool)
        found[rows] = True
        return int(found[:-1].sum())

    @property
    def are_unique(self) -> bool:
        return bool(self.distinct == len(self) - self.cells.null_count)

    def repeated(self) -> list[str]:
        counts = self.cells.drop_null().value_counts()
        ids: list[str] = (
            counts.field("values").filter(pc.greater(counts.field("counts"), 1)).to_pylist()
        )
        return ids

    def examples(self) -> list[str]:
        ids: list[str] = self.cells.drop_null()[:3].to_pylist()
        return ids


def _positions(ids: pa.Array, among: pa.Array) -> Ints:
    return np.asarray(pc.index_in(ids, among, skip_nulls=True).fill_null(-1).to_numpy())
