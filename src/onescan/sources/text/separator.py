"""Telling a file's separator from its cells.

Sniffers that count marks split `1,5;2,5` at the commas. This one prefers the mark that also splits
the header, and then the one that gives rows of even width with the most numbers.
"""

import re
from collections import Counter

import numpy as np

from onescan.sources.text.notation import Cell, Notation, is_numeric
from onescan.sources.text.records import SPACES, Dialect, Records, matching

_CANDIDATES = ("\t", ";", "|", ",", SPACES)
_LAST_RECORDS = 20
_CHARACTERS_TO_JUDGE = 2**16
# One column of numbers such as 1,5, under a name.
_ONE_COLUMN = re.compile(r"[^,\n]*\n(?:(?:[+-]?\d+(?:,\d+)?|NA)?(?:\n|\Z))*")


def find_separator(sample: str) -> str:
    if "," in sample and _ONE_COLUMN.fullmatch(sample):
        return ";"
    present = [mark for mark in _CANDIDATES if mark in sample]
    if len(present) < 2 and present != [SPACES]:
        return present[0] if present else ","
    # Enough lines to get past a preamble, without comments and blank ones.
    text = re.sub(r"\n(?:[#!].*|[^\S\n]*)(?=\n)", "", f"\n{sample}\n")[1:] or sample + "\n"
    third_line = sum(map(len, text.split("\n", 3)[:3]))
    text = text[: text.find("\n", max(third_line, _CHARACTERS_TO_JUDGE)) + 1 or None]
    scores = {mark: _score(text, mark) for mark in present}
    best = max(scores, key=scores.__getitem__)
    # A single column, whose marks belong to its title or its numbers.
    return best if scores[best] > -1 else next((m for m in _CANDIDATES if m not in present), "\t")


def usual_width(records: Records) -> int:
    """The commonest number of cells in the last records, which are the likeliest to be data."""
    filled = records.widths[records.filled > 0]
    counts = Counter(filled[-_LAST_RECORDS:].tolist())
    if len(counts) > 1 and counts[1] < 0.75 * counts.total():
        del counts[1]
    return int(max(counts, key=lambda width: (counts[width], width), default=1))


def _score(text: str, separator: str) -> float:
    dialect = Dialect(separator)
    records = dialect.split(text[: dialect.last_cut(text, len(text)) or None])
    width = usual_width(records)
    if width == 1:
        return -1
    even = np.mean(records.widths[-_LAST_RECORDS:] == width)
    rows = np.flatnonzero(records.widths == width)
    cells = records.take(rows[-_LAST_RECORDS:]).columns(np.arange(min(width, 500)))
    kinds = Notation().classify(cells)
    unsplit = (kinds == Cell.WORD) & matching(cells, r".*[\t;|,].*")
    numeric = is_numeric(kinds).mean()
    if separator == SPACES and not numeric:
        return -1
    # The header is left whole if a line of one cell stands on the first row, and that has numbers.
    top = is_numeric(Notation().classify(records.cells[records.span(rows[0])][:500]))
    splits_header = not (rows[0] and records.widths[rows[0] - 1] == 1 and top.any())
    # Nothing but a separator puts the same number of tabs in every line.
    tabs = separator == "\t" and even > 0.8
    return float(even + numeric - unsplit.mean() + 1.5 * splits_header + 2 * tabs)
