"""What stands at a table's ends: notes, and rows of totals or other statistics."""

import re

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
_OF_TOTALS = ["sum", "mean"]
_OF_SPREAD = ["std", "sem", "var", "median", "min", "max", "count"]
_MOST_LINES = 12


def without_footer(
    text: str, separator: str, width: int, notation: Notation, whole: bool
) -> tuple[str, list[str]]:
    """The end of a table without its footer, and remarks. It is `whole` if it has every row."""
    remarks: list[str] = []
    finished = text.endswith("\n")
    for _ in range(_MOST_LINES):
        text = text.rstrip("\n")
        above, _, line = text.rpartition("\n")
        if not above or line.count('"') % 2:
            break
        last = split(line, separator)
        kinds = notation.classify(last.cells)
        if _is_note(line, last, kinds, width, finished):
            remarks.append(f"Skipped the note {line[:40].rstrip(separator)!r} below the table")
        elif last.widths[0] >= width and (kinds == Cell.NUMBER).any():
            if not _is_total(last, above, separator, width, notation, whole):
                if re.fullmatch(_TOTAL, label := last.row(0)[0]):
                    remarks.append(f"Kept the last row, {label!r}, which is no total of the rest,")
                break
            remarks.append("Left out a row of totals or other statistics below the table")
        elif (kinds != Cell.BLANK).any():
            break
        text, finished = above, True
    return text + "\n", remarks


def starts_with_total(
    text: str, separator: str, width: int, notation: Notation, whole: bool
) -> bool:
    """Whether the first row is the total of the rest, as in many official tables."""
    line, _, below = text.partition("\n")
    if line.count('"') % 2 or below.count("\n") < 3:
        return False
    first = split(line, separator)
    if first.widths[0] < width or not re.fullmatch(_TOTAL, first.row(0)[0]):
        return False
    return _is_total(first, below, separator, width, notation, whole)


def _is_note(line: str, last: Records, kinds: Ints, width: int, finished: bool) -> bool:
    if width == 1 or kinds[0] != Cell.WORD or (kinds[1:] != Cell.BLANK).any():
        return line == "```"
    # A lone word could be a row's label, in a row of gaps or one that was cut short.
    cell = last.row(0)[0]
    if last.widths[0] == 1 and finished and (" " in cell or not cell[0].isalnum()):
        return True
    return cell == "```" or ": " in cell or cell.count(" ") > 2


def _is_total(
    last: Records, above: str, separator: str, width: int, notation: Notation, whole: bool
) -> bool:
    kinds = notation.classify(last.cells[:width])
    labels = last.cells[:width].filter(kinds == Cell.WORD)
    if not matching(labels, _SUMMARY).all():
        return False
    if not len(labels) and not whole:
        return False
    records = split(above, separator)
    records = records.take((records.widths >= width) & (records.count(records.is_filled) > 0))
    if mask(pc.is_in(records.cells, labels)).any():
        return False
    records, others = _without_summaries(records, np.flatnonzero(kinds == Cell.WORD))
    columns = np.flatnonzero(kinds == Cell.NUMBER)[:100]
    cells = records.cells.take(records.places(columns).ravel())
    values = notation.parse(cells)[0].reshape(len(records), len(columns))
    own = notation.parse(last.cells.take(columns))[0]
    if not len(labels):
        telling = np.count_nonzero(np.nan_to_num(values), axis=0) > 4
        return telling.sum() > 1 and np.allclose(np.nansum(values, axis=0), own, 1e-9, 0)
    if len(records) < 2 or not len(own):
        return False
    is_total = bool(matching(labels, _TOTAL).all())
    if not whole:
        return is_total or bool(matching(others, _TOTAL).any())
    if not (is_total or len(others) or len(own) > 2):
        return False
    return _are_statistics(own, values, _OF_TOTALS if is_total else _OF_SPREAD)


def _without_summaries(records: Records, labels: Ints) -> tuple[Records, pa.Array]:
    """The rows above the run of statistics that ends a table, and that run's labels."""
    if not len(labels):
        return records, records.cells[:0]
    cells = records.take(slice(-_MOST_LINES, None)).column(int(labels[0]))
    run = int(np.cumprod(matching(cells, _SUMMARY)[::-1]).sum())
    return records.take(slice(len(records) - run)), cells[len(cells) - run :]


def _are_statistics(own: Floats, values: Floats, statistics: list[str]) -> bool:
    """Whether half the cells are one statistic of their columns, to the digits that they show."""
    shown = [len(np.format_float_positional(value).partition(".")[2]) for value in own]
    rounding = np.minimum(0.5 * 0.1 ** np.array(shown), 0.05 * abs(own))
    found = pd.DataFrame(values).agg([*statistics]).to_numpy()
    return bool((np.isclose(found, own, 5e-3, rounding).mean(axis=1) >= 0.5).any())
