"""What stands below a table: notes, and rows of totals."""

import re

import numpy as np
import pyarrow.compute as pc

from onescan.core.arrays import Bools, Floats, Ints
from onescan.sources.text.notation import Cell, Notation
from onescan.sources.text.records import Records, mask, split

_TOTAL = re.compile(
    r"(grand |column )?(totals?|sums?|summe|gesamt\w*|insgesamt|totale|totaal|somme|suma|all"
    r"|means?|averages?|avg|合計|合计|总计)\W*",
    re.IGNORECASE,
)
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
                if _TOTAL.fullmatch(label := last.row(0)[0]):
                    remarks.append(f"Kept the last row, {label!r}, which is no total of the rest,")
                break
            remarks.append("Left out a row of totals or means below the table")
        elif (kinds != Cell.BLANK).any():
            break
        text, finished = above, True
    return text + "\n", remarks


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
    if not all(_TOTAL.fullmatch(label) for label in labels.to_pylist()):
        return False
    if not len(labels) and not whole:
        return False
    records = split(above, separator)
    records = records.take((records.widths >= width) & (records.count(records.is_filled) > 0))
    columns = np.flatnonzero(kinds == Cell.NUMBER)[:100]
    cells = records.cells.take(records.places(columns).ravel())
    values = notation.parse(cells)[0].reshape(len(records), len(columns))
    own = notation.parse(last.cells.take(columns))[0]
    if not len(labels):
        telling = np.count_nonzero(np.nan_to_num(values), axis=0) > 4
        return telling.sum() > 1 and bool(_add_up(values, own, 1e-9).all())
    if mask(pc.is_in(records.cells, labels)).any() or len(records) < 2:
        return False
    return not whole or bool((_add_up(values, own, 5e-3) | _average(values, own)).mean() >= 0.5)


def _add_up(values: Floats, totals: Floats, tolerance: float) -> Bools:
    return np.asarray(np.isclose(np.nansum(values, axis=0), totals, rtol=tolerance, atol=0))


def _average(values: Floats, means: Floats) -> Bools:
    counts = np.maximum((~np.isnan(values)).sum(axis=0), 1)
    return _add_up(values / counts, means, 5e-3)
