"""A scan's row counts: which rows and columns were used, and why the others were not."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from onescan.core.archive import stored
from onescan.core.arrays import Bools, Floats, Ints
from onescan.core.errors import DataError
from onescan.core.messages import Message, marked
from onescan.core.words import counted, listed

# Counts say how many rows each one stands for. Of relative weights, only the ratios matter.
WeightKind = Literal["counts", "relative"]

# If the other rows hold less than this share of the weight, rounding hides it.
_LEAST_SHARE = 1e-12
# How the remark on a condition starts.
USED_WHERE = "Used the rows where "
# The remark that marks a summary as made from no rows.
FROM_STATISTICS = (
    "Association statistics have no means, so the intercept and predictions say nothing."
)
# In `remark_rows`, subtracted rows that no condition describes.
_OTHER_ROWS = ""


class Counts(Mapping[str, int]):
    """A count for each of a scan's columns, which adds as an array. Zeros are not listed."""

    def __init__(self, names: tuple[str, ...], counts: Ints) -> None:
        self.names, self.counts = names, counts

    @cached_property
    def _listed(self) -> dict[str, int]:
        places = np.flatnonzero(self.counts)
        names = map(self.names.__getitem__, places.tolist())
        return dict(zip(names, self.counts[places].tolist(), strict=True))

    def __getitem__(self, name: str) -> int:
        return self._listed[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._listed)

    def __len__(self) -> int:
        return int(np.count_nonzero(self.counts))


def _added(ours: Mapping[str, int], theirs: Mapping[str, int]) -> Mapping[str, int]:
    if isinstance(ours, Counts) and isinstance(theirs, Counts) and ours.names == theirs.names:
        return Counts(ours.names, ours.counts + theirs.counts)
    return dict(Counter(ours) + Counter(theirs)) if ours and theirs else ours or theirs


@stored("tally", gaps="missing")
@dataclass(frozen=True)
class RowCounts:
    """By column, `missing` counts the dropped rows that lack it, and `imputed` its imputations."""

    used: int = 0
    dropped: int = 0
    missing: Mapping[str, int] = field(default_factory=dict)
    imputed: Mapping[str, int] = field(default_factory=dict)
    # Columns that were not read, each with the reason.
    left_out: Mapping[str, str] = field(default_factory=dict)
    weights: str | None = None
    # What the source has to say, such as how a join matched.
    remarks: tuple[str, ...] = ()
    # None without weights, and for part of a table: it is decided when the first pass is over.
    weight_kind: WeightKind | None = None
    # Σw, Σw² and Σ log w of the rows used, on the table's own scale. All are 0 for known counts.
    weight_sum: float = 0.0
    squared_weights: float = 0.0
    has_fractional_weight: bool = False
    log_weights: float = 0.0
    # After adding or subtracting summaries, how many rows a remark is about, if not all of them.
    # A condition with a negative count picks rows that were taken out.
    remark_rows: Mapping[str, int] = field(default_factory=dict)

    @property
    def is_relative(self) -> bool:
        return self.weight_kind == "relative"

    def weighing(self, weights: Floats | None) -> "RowCounts":
        """With the sums of these weights, which are those of the rows used."""
        if weights is None:
            return self
        with np.errstate(over="ignore"):
            total, squares = float(weights.sum()), float(weights @ weights)
        fractional = bool(is_fractional(weights).any())
        logs = float(np.log(weights[weights > 0]).sum())
        sums = replace(self, weight_sum=total, squared_weights=squares, log_weights=logs)
        return replace(sums, has_fractional_weight=fractional)

    def of_part(self, used: int) -> "RowCounts":
        """What a fold or a training set of this many rows needs, to tell its own n."""
        return RowCounts(used, weight_kind=self.weight_kind) if self.is_relative else NO_ROWS

    def scale_of(self, weight: float) -> float:
        """The factor that gives relative weights with this sum a mean of 1. Otherwise it is 1."""
        return self.used / weight if self.is_relative and weight else 1.0

    def scaled_log_weights(self) -> float:
        """Σ log w for relative weights scaled to a mean of 1. Otherwise it is 0."""
        if not (self.is_relative and self.weight_sum):
            return 0.0
        return self.log_weights + self.used * float(np.log(self.scale_of(self.weight_sum)))

    def covariance_divisor(self, n: float) -> float:
        """n − 1, or for relative weights n · (1 − Σw²/(Σw)²). It is NaN for a single row."""
        if not self.is_relative:
            return n - 1 if n > 1 else np.nan
        if n <= 1 or not self.weight_sum:
            return np.nan
        share = 1 - self.squared_weights / self.weight_sum / self.weight_sum
        return n * share if share > _LEAST_SHARE else np.nan

    def require_covariance(self, n: float, purpose: str) -> float:
        """The divisor, where there is one."""
        if np.isnan(divisor := self.covariance_divisor(n)):
            why = f"n is {n}" if n <= 1 else f"one has nearly all the weight in {self.weights!r}"
            raise DataError(f"{purpose} needs more than one row, and {why}.")
        return divisor

    def __add__(self, other: "RowCounts") -> "RowCounts":
        return RowCounts(
            self.used + other.used,
            self.dropped + other.dropped,
            _added(self.missing, other.missing),
            _added(self.imputed, other.imputed),
            {**self.left_out, **other.left_out} if other.left_out else self.left_out,
            self.weights or other.weights,
            tuple(dict.fromkeys(self.remarks + other.remarks)),
            self.weight_kind or other.weight_kind,
            self.weight_sum + other.weight_sum,
            self.squared_weights + other.squared_weights,
            self.has_fractional_weight or other.has_fractional_weight,
            self.log_weights + other.log_weights,
            self.remark_rows,
        )

    def joined(self, other: "RowCounts") -> "RowCounts":
        """The sum for two whole summaries, each of whose remarks is about its own rows."""
        rows = self._rows_by_remark()
        rows.update(other._rows_by_remark())
        return (self + other)._with_remarks(rows)

    def __sub__(self, other: "RowCounts") -> "RowCounts":
        rest = replace(
            self,
            used=max(self.used - other.used, 0),
            dropped=max(self.dropped - other.dropped, 0),
            missing=dict(Counter(self.missing) - Counter(other.missing)),
            imputed=dict(Counter(self.imputed) - Counter(other.imputed)),
            weight_sum=max(self.weight_sum - other.weight_sum, 0.0),
            squared_weights=max(self.squared_weights - other.squared_weights, 0.0),
            log_weights=self.log_weights - other.log_weights,
        )
        rows = self._rows_by_remark()
        rows.subtract(other._rows_by_remark())
        has_condition = any(rows[it] < 0 for it in other.remarks if it.startswith(USED_WHERE))
        # A remark that is left may still be about some of the rows that went.
        if not has_condition and any(count > rest._seen for count in rows.values()):
            rows[_OTHER_ROWS] -= other._seen
        return rest._with_remarks(rows)

    @property
    def _seen(self) -> int:
        return self.used + self.dropped

    def _rows_by_remark(self) -> Counter[str]:
        return Counter({**dict.fromkeys(self.remarks, self._seen), **self.remark_rows})

    def _with_remarks(self, rows: Mapping[str, int]) -> "RowCounts":
        kept = {
            remark: min(count, self._seen)
            for remark, count in rows.items()
            if count > 0 or (count and (remark == _OTHER_ROWS or remark.startswith(USED_WHERE)))
        }
        return replace(
            self,
            remarks=tuple(it for it, count in kept.items() if count > 0 and it != _OTHER_ROWS),
            remark_rows={it: count for it, count in kept.items() if count != self._seen},
        )

    def imputed_only_in(self, names: Iterable[str]) -> "RowCounts":
        kept = set(names) if self.imputed else ()
        return replace(self, imputed={name: n for name, n in self.imputed.items() if name in kept})

    def remarking(self, remarks: Sequence[str]) -> "RowCounts":
        return self + RowCounts(remarks=tuple(remarks)) if remarks else self

    def without_remarks(self, unwanted: Container[str]) -> "RowCounts":
        rows = self._rows_by_remark()
        return self._with_remarks({it: rows[it] for it in rows if it not in unwanted})

    def most_missing(self, most: int = 5) -> str:
        """The columns that cost the most rows, with their counts."""
        worst = ", ".join(
            f"{name!r} ({n:,})" for name, n in Counter(self.missing).most_common(most)
        )
        return (
            worst if len(self.missing) <= most else f"{worst} and {len(self.missing) - most:,} more"
        )

    def notes(self) -> tuple[str, ...]:
        notes = list(self.remarks)
        for remark, count in self.remark_rows.items():
            if count < 0:
                which = f" where {remark.removeprefix(USED_WHERE)}" if remark else "."
                notes.append(f"Subtracted {counted(-count, 'row')}{which}")
        if self.dropped:
            rows = f"{self.dropped:,} of {counted(self.used + self.dropped, 'row')}"
            causes = f" in {self.most_missing()}" if self.missing else ""
            notes.append(f"Left out {rows} for missing values{causes}.")
        if self.imputed:
            values = counted(sum(self.imputed.values()), "missing value")
            notes.append(f"Imputed {values} with the column's mean, in {listed(self.imputed)}.")
        for reason in dict.fromkeys(self.left_out.values()):
            names = [name for name, why in self.left_out.items() if why == reason]
            notes.append(Message(f"Left out {listed(names, 10)}: {marked(reason)}."))
        if self.is_relative:
            notes.append(f"The weights {self.weights!r} are relative, so n is the number of rows.")
        elif self.weights is not None:
            rows = counted(self.used, "row")
            notes.append(
                f"Each of {rows} counts {self.weights!r} times, so n is that column's sum."
            )
        return tuple(notes)


NO_ROWS = RowCounts()


def is_fractional(weights: Floats) -> Bools:
    fractional: Bools = weights != np.floor(weights)
    return fractional


def whole_if_possible(weight: float) -> int | float:
    return int(weight) if weight == int(weight) else weight


def require_rows(count: float, row_counts: RowCounts) -> None:
    if count:
        return
    cause = "each has a missing value, or a weight of 0"
    if row_counts.missing and not row_counts.used:
        cause = f"there are missing values in {row_counts.most_missing()}"
    raise DataError(f"There are no rows to use: {cause}.")
