"""What stands at a table's ends: notes, and rows of totals or other statistics."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from onescan.core.arrays import Floats, Ints
from onescan.sources.text.notation import Cell, Notation
from onescan.sources.text.records import Records, mask, matching, split

_TOTAL = (
    r"(?i:(grand |column )?(totals?|sums?|summe|gesamt\w*|insgesamt|totale|totaal|somme|suma|all"
    r"|means?|averages?|avg|合計|合计|总计)\W*)"
)
# Some of these are also codes, such as SD for South Dakota.
_SPREAD = (
    r"(?i:(s\.?d|st(an)?d?(ard)?\.? ?(dev(iation)?|err(or)?)?|sem?|var(iance)?|median"
    r"|min(imum)?|max(imum)?|count|n)\W*)"
)
_SUMMARY = f"{_TOTAL}|{_SPREAD}"
# The statistics that a label may stand for. The first pattern that fits decides.
_MEANINGS = {
    _TOTAL: ["sum", "mean"],
    "(?i:min.*)": ["min"],
    "(?i:max.*)": ["max"],
    "(?i:median.*)": ["median"],
    "(?i:(count|n).*)": ["count"],
    ".*": ["std", "sem", "var"],
}
_MOST_LINES = 12


@dataclass(frozen=True)
class End:
    """Judges the text at one end of a table, which holds about `share` of its rows.

    `rest` reads the other rows. That costs a pass, so is kept for a row that could be a total.
    """

    separator: str
    width: int
    notation: Notation
    rest: Callable[[], Iterable[str]]
    share: float
    _of_rest: dict[bytes, list[Floats]] = field(default_factory=dict)

    def without_footer(self, text: str) -> tuple[str, list[str]]:
        """The last rows without the footer, and remarks."""
        remarks: list[str] = []
        finished = text.endswith("\n")
        for _ in range(_MOST_LINES):
            text = text.rstrip("\n")
            above, _, line = text.rpartition("\n")
            if not above or line.count('"') % 2:
                break
            last = split(line, self.separator)
            kinds = self.notation.classify(last.cells)
            if _is_note(line, last, kinds, self.width, finished):
                note = line[:40].rstrip(self.separator)
                remarks.append(f"Skipped the note {note!r} below the table")
            elif last.widths[0] >= self.width and (kinds == Cell.NUMBER).any():
                if not self._is_total(last, above):
                    if re.fullmatch(_TOTAL, label := last.row(0)[0]):
                        remarks.append(
                            f"Kept the last row, {label!r}, which is no total of the rest,"
                        )
                    break
                remarks.append("Left out a row of totals or other statistics below the table")
            elif (kinds != Cell.BLANK).any():
                break
            text, finished = above, True
        return text + "\n", remarks

    def starts_with_total(self, text: str) -> bool:
        """Whether the first row is the total of the rest, as in many official tables."""
        line, _, below = text.partition("\n")
        if line.count('"') % 2 or below.count("\n") < 3:
            return False
        first = split(line, self.separator)
        if first.widths[0] < self.width or not re.fullmatch(_TOTAL, first.row(0)[0]):
            return False
        return self._is_total(first, self.without_footer(below)[0] if self.share == 1 else below)

    def _is_total(self, row: Records, near: str) -> bool:
        kinds = self.notation.classify(row.cells[: self.width])
        words, columns = np.flatnonzero(kinds == Cell.WORD), np.flatnonzero(kinds == Cell.NUMBER)
        labels, columns = row.cells.take(words), columns[:100]
        if not len(columns) or not matching(labels, _SUMMARY).all():
            return False
        records = self._rows(near)
        if mask(pc.is_in(records.cells, labels)).any():
            return False
        records, others = _without_summaries(records, words)
        own, values = (
            self.notation.parse(row.cells.take(columns))[0],
            self._numbers(records, columns),
        )
        if not len(labels):
            if self.share < 1 and not _dwarfs(own, values, len(values) / self.share):
                return False
            found = self._statistics(own, values, words, columns)
            return (found["nonzero"] > 4).sum() > 1 and np.allclose(found["sum"], own, 1e-9, 0)
        is_total = bool(matching(labels, _TOTAL).all())
        if (self.share == 1 and len(records) < 2) or not (is_total or len(others) or len(own) > 2):
            return False
        found = self._statistics(own, values, words, columns)
        meant = (_meaning_of(label) for label in labels.to_pylist())
        return any(_agrees(own, found, name) for names in meant for name in names)

    def _statistics(
        self, own: Floats, near: Floats, words: Ints, columns: Ints
    ) -> dict[str, Floats]:
        if (key := columns.tobytes()) not in self._of_rest:
            rows = (_without_summaries(self._rows(text), words)[0] for text in self.rest())
            self._of_rest[key] = [_described(self._numbers(some, columns)) for some in rows]
        return _pooled([_described(near), *self._of_rest[key]], own)

    def _rows(self, text: str) -> Records:
        records = split(text, self.separator)
        return records.take((records.widths >= self.width) & (records.count(records.is_filled) > 0))

    def _numbers(self, records: Records, columns: Ints) -> Floats:
        cells = records.cells.take(records.places(columns).ravel())
        return self.notation.parse(cells)[0].reshape(len(records), len(columns))


def _is_note(line: str, last: Records, kinds: Ints, width: int, finished: bool) -> bool:
    if width == 1 or kinds[0] != Cell.WORD or (kinds[1:] != Cell.BLANK).any():
        return line == "```"
    # A lone word could be a row's label, in a row of gaps or one that was cut short.
    cell = last.row(0)[0]
    if last.widths[0] == 1 and finished and (" " in cell or not cell[0].isalnum()):
        return True
    return cell == "```" or ": " in cell or cell.count(" ") > 2


def _without_summaries(records: Records, labels: Ints) -> tuple[Records, pa.Array]:
    """The rows above the run of statistics that ends a table, and that run's labels."""
    if not len(labels):
        return records, records.cells[:0]
    cells = records.take(slice(-_MOST_LINES, None)).column(int(labels[0]))
    run = int(np.cumprod(matching(cells, _SUMMARY)[::-1]).sum())
    return records.take(slice(len(records) - run)), cells[len(cells) - run :]


def _dwarfs(own: Floats, values: Floats, rows: float) -> bool:
    """Whether a row is large enough to be a sum: √rows times a usual cell, even where signs mix."""
    usual = np.sqrt(np.square(np.nan_to_num(values, posinf=0, neginf=0)).sum(axis=0))
    larger = abs(own) * np.sqrt(len(values)) > min(rows**0.25, 5) * usual
    return bool(larger.mean() > 0.25)


def _described(values: Floats) -> Floats:
    """The figures of one chunk's columns that `_pooled` needs."""
    frame = pd.DataFrame(values)
    with np.errstate(all="ignore"):
        squares = frame.var(ddof=0) * frame.count()
        nonzero = np.count_nonzero(np.nan_to_num(values), axis=0)
        figures = [frame.count(), nonzero, frame.sum(), squares]
        return np.array([*figures, frame.min(), frame.median(), frame.max()], float)


def _pooled(chunks: list[Floats], own: Floats) -> dict[str, Floats]:
    counts, nonzero, sums, squares, lows, medians, highs = np.stack(chunks, axis=1)
    count, total = counts.sum(axis=0), sums.sum(axis=0)
    with np.errstate(all="ignore"):
        mean = total / count
        variance = np.nansum(squares + counts * (sums / counts - mean) ** 2, axis=0) / (count - 1)
        return {
            "count": count,
            "nonzero": nonzero.sum(axis=0),
            "sum": total,
            "mean": mean,
            "var": variance,
            "std": np.sqrt(variance),
            "sem": np.sqrt(variance / count),
            "min": np.fmin.reduce(lows),
            "max": np.fmax.reduce(highs),
            # It lies among the chunks' medians, so this is the nearest that it could be.
            "median": np.clip(own, np.fmin.reduce(medians), np.fmax.reduce(medians)),
        }


def _meaning_of(label: str) -> list[str]:
    return next(names for pattern, names in _MEANINGS.items() if re.fullmatch(pattern, label, re.S))


def _agrees(own: Floats, found: dict[str, Floats], name: str) -> bool:
    """Whether half the cells are that statistic of their columns, to the digits that they show."""
    shown = [len(np.format_float_positional(value).partition(".")[2]) for value in own]
    rounding = np.minimum(0.5 * 0.1 ** np.array(shown), 0.05 * abs(own))
    slack, telling = 5e-3 * abs(own), np.ones(len(own), bool)
    if name in ("mean", "median", "min", "max"):
        # Any year is within 0.5% of the others, and a last id of the largest before it.
        spread = 0 if name in ("min", "max") else 0.05 * found["std"]
        slack = np.fmin(slack, spread + 1e-9 * abs(own))
        if (varying := found["min"] < found["max"]).any():
            telling = varying
    slack = np.nan_to_num(rounding + slack, posinf=0)
    return bool(np.isclose(found[name], own, 0, slack)[telling].mean() >= 0.5)
