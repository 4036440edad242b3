"""What stands at a table's ends: notes, and rows of totals or other statistics."""

import re
from collections.abc import Callable, Iterable
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from onescan.core.arrays import Floats, Ints
from onescan.core.errors import DataError
from onescan.sources.text.notation import Cell
from onescan.sources.text.records import MOST_LINES_IN_A_FOOTER, Records, shortened

if TYPE_CHECKING:
    from onescan.sources.text.dialect import Dialect

_TOTAL = (
    r"(grand |column )?(totals?|sums?|summe|gesamt\w*|insgesamt|totale|totaal|somme|suma|overall"
    r"|(?-i:[Aa]ll)|means?|averages?|avg|合計|合计|总计)"
)
_SPREAD = r"s\.?d|sem?|std|st(d|andard)?\.? ?(dev(iation)?|err(or)?)"
_STATISTIC = rf"{_TOTAL}|{_SPREAD}|var(iance)?|median|min(imum)?|max(imum)?|count|n|[257][05]%"
# People, places and genes have these names too.
_ALSO_NAMES = r"min|max|n|sd|sem?|var|count|\d+%"
_NOTE = r"((sources?|notes?|quellen?|fuente|fonte|legend) ?:|[*†]+ |©|!series_|```).*"

# Each call gives the text of the table's other rows. That may cost a pass.
Rest = Callable[[], Iterable[str]]


def split_footer(text: str, dialect: "Dialect", earlier: Rest) -> tuple[str, list[str]]:
    """The last chunk's rows, and the lines below them that are not blank."""
    stated = dialect.options.get("skip_footer")
    # Each of the last lines, from the last that is plainly a row, after the rows above it.
    tail: list[tuple[int, str]] = []
    end = whole = dialect.end_of_rows(text, len(text))
    while end and len(tail) < (MOST_LINES_IN_A_FOOTER if stated is None else stated):
        start = dialect.start_of_record(text, end)
        line, end = text[start:end].rstrip("\n"), dialect.end_of_rows(text, start)
        tail.insert(0, (end, line))
        if stated is None and not (_is_prose(line, dialect) or _fits(_STATISTIC, line, dialect)):
            break
    for at, (end, line) in enumerate(tail):
        lines = [line for _, line in tail[at:]]
        if stated is not None or not end or line.startswith("#"):
            found: bool | None = stated is not None
        elif _is_prose(line, dialect):
            found = _is_note(line, dialect, text, end)
        else:
            found = _is_statistic(lines, dialect, text[:end], earlier)
        if found is None:
            raise _doubt(line, dialect, "skip_footer", len(lines))
        if found:
            return text[:end], lines
    return text[:whole], []


def is_leading_total(line: str, dialect: "Dialect", sample: Records, rest: Rest) -> bool:
    """Whether the first row is the total of the rest, as in many official tables."""
    if len(sample) < 3 or not _fits(_TOTAL, line, dialect):
        return False
    own, columns = _numbers(line, dialect)
    # The table may end with its total too.
    if not len(own) or _times_labelled(line, dialect, sample) > 2:
        return False
    try:
        if _is_total(
            own,
            _values(sample.take(slice(1, -1)), dialect, columns),
            _sums(rest(), dialect, columns),
        ):
            return True
    except DataError:  # A last total, which adds up only with this row.
        pass
    raise _doubt(line, dialect, "skip_after_header", 1)


def _doubt(line: str, dialect: "Dialect", option: str, count: int) -> DataError:
    return DataError(
        f"{dialect.title} has a row {shortened(line)!r} that could be data or a summary of the "
        f"rest. Give `{option}={count}` to leave it out, or `{option}={count - 1}` to keep it."
    )


def _fits(pattern: str, line: str, dialect: "Dialect") -> bool:
    """Whether the line's label, its first cell that is not blank, fits the pattern."""
    row = dialect.split(line)
    label = row.cells[int(row.is_filled.argmax())].as_py()
    return bool(re.fullmatch(rf"(?:{pattern})\W*", label, re.IGNORECASE | re.DOTALL))


def _times_labelled(line: str, dialect: "Dialect", rows: Records) -> int:
    row = dialect.split(line)
    place = int(row.is_filled.argmax())
    return int(rows.column(place).to_pylist().count(row.cells[place].as_py()))


def _numbers(line: str, dialect: "Dialect") -> tuple[Floats, Ints]:
    cells = dialect.split(line).cells
    columns = np.flatnonzero(dialect.notation.classify(cells[: dialect.width]) == Cell.NUMBER)[:100]
    columns = columns if len(cells) >= dialect.width else columns[:0]
    return dialect.notation.parse(cells.take(columns))[0], columns


def _values(rows: Records, dialect: "Dialect", columns: Ints) -> Floats:
    cells = rows.cells.take(rows.places(columns).ravel())
    return dialect.notation.parse(cells)[0].reshape(len(rows), len(columns))


def _is_prose(line: str, dialect: "Dialect") -> bool:
    """Whether a line has no value: it is a note, or a row that has only its label."""
    kinds = dialect.notation.classify(dialect.split(line).cells)
    short = len(kinds) < dialect.width and Cell.NUMBER not in kinds
    return line.startswith("#") or (kinds[0] == Cell.WORD and (short or not kinds[1:].any()))


def _is_note(line: str, dialect: "Dialect", text: str, end_of_rows: int) -> bool:
    """One word, or a line without its end, may be a row that was cut short."""
    cells, is_apart = dialect.split(line).row(0), not text.startswith(line, end_of_rows)
    if _fits(_NOTE, line, dialect):
        return True
    if len(cells) < dialect.width:
        is_phrase = " " in line or not line[0].isalnum()
        return is_phrase and (is_apart or (len(cells) == 1 and not text.endswith(line)))
    return (
        dialect.width > 1
        and bool(is_apart or dialect.numeric[0])
        and (": " in line or cells[0].count(" ") > 1)
    )


def _is_statistic(lines: list[str], dialect: "Dialect", above: str, earlier: Rest) -> bool | None:
    """Whether the first of `lines` sums up the rows before it. None if that cannot be told."""
    line, (own, columns) = lines[0], _numbers(lines[0], dialect)
    start = above.rfind("\n", 0, max(len(above) - max(2**13, 8 * len(line)), 0)) + 1
    rows = dialect.split(above[start:])
    rows = rows.take((rows.widths >= dialect.width) & (rows.filled > 0))
    if not len(own) or len(rows) < 2:
        return False
    near = np.ma.masked_invalid(_values(rows, dialect, columns))
    if not _fits(_STATISTIC, line, dialect):
        if not _dwarfs(own, near.filled(0)):  # No pass is made for an ordinary row.
            return False
        sums, _, nonzero = _sums(chain(earlier(), [above]), dialect, columns)
        exact = np.isclose(sums, own, 1e-9, 0) & (nonzero > 4)
        named = _fits(r".*\btotal\b.*", line, dialect)
        if exact.sum() < max(2 - named, len(own) / 2):
            return False
        is_blank = line[0] == dialect.separator and rows.is_filled[rows.starts].all()
        return True if named or is_blank else None
    if _times_labelled(line, dialect, rows):
        return False
    if _fits(_TOTAL, line, dialect):
        return _is_total(own, near, _sums(chain(earlier(), [above]), dialect, columns)) or None
    low, high, slack = near.min(axis=0), near.max(axis=0), 0.005 * abs(own)
    possible = {
        "max.*": own >= high - slack,
        "min.*": own <= low + slack,
        "count|n": (own % 1 == 0) & (own >= near.count(axis=0)),
        "sd|sem?": (own >= 0) & (np.ma.filled(own <= high - low, True).mean() >= 0.5),
    }
    if any(_fits(name, line, dialect) and not fit.all() for name, fit in possible.items()):
        return False
    others = [other for other in lines[1:] if not _fits(_TOTAL, other, dialect)]
    in_company = any(_fits(_STATISTIC, other, dialect) for other in others)
    return in_company or not _fits(_ALSO_NAMES, line, dialect) or None


def _dwarfs(own: Floats, near: Floats) -> bool:
    """Whether a row is large enough to be a sum: √rows times a usual cell, even where signs mix."""
    mixed = np.clip(len(near) ** 0.25, 2, 5) * abs(near).mean(axis=0) * 1.25
    least = np.where((near >= 0).all(axis=0), 0.999 * near.sum(axis=0), mixed)
    return bool((abs(own) > least).mean() > 0.25)


def _sums(texts: Iterable[str], dialect: "Dialect", columns: Ints) -> Floats:
    """Each column's sum, and its counts of values and of those that are not 0."""
    total = np.zeros((3, len(columns)))
    for text in texts:
        values = np.ma.masked_invalid(_values(dialect.rows(text), dialect, columns))
        total += [
            values.filled(0).sum(axis=0),
            values.count(axis=0),
            (values.filled(0) != 0).sum(0),
        ]
    return total


def _is_total(own: Floats, near: Floats, sums: Floats) -> bool:
    """Whether half the cells are their columns' sums, or half their means, to the digits shown."""
    shown = [len(np.format_float_positional(value).partition(".")[2]) for value in own]
    rounding = np.minimum(0.5 * 0.1 ** np.array(shown), 0.05 * abs(own)) + 1e-9 * abs(own)
    # Any year is within 0.5% of the others' mean, and a constant is its own.
    spread = np.ma.masked_invalid(near).std(axis=0).filled(0)
    is_mean = abs(sums[0] / np.maximum(sums[1], 1) - own) <= rounding + 0.01 * spread
    is_sum = abs(sums[0] - own) <= rounding + 5e-3 * abs(own)
    return bool(
        is_sum.mean() >= 0.5 or 2 * (is_mean & (spread > 0)).sum() >= max((spread > 0).sum(), 1)
    )
