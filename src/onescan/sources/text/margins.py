"""Notes and summary rows at a table's ends.

A note is a last line of words that cannot be a row. A summary row is left out, with any statistics
below it, only if its numbers are the sums or means of the other rows. Its label is its first word:

    Label                      If the numbers agree    If not
    Total, Mean and the like   left out                ask
    Total sales, or a blank    left out                data
    Total, above other rows    ask                     data
    any other                  ask                     data

Other statistics are asked about, unless the numbers rule them out. A label that recurs is data.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, pairwise

import numpy as np

from onescan.core.arrays import Bools, Floats
from onescan.core.errors import DataError
from onescan.sources.text.faults import advice, shortened
from onescan.sources.text.notation import Cell, Notation
from onescan.sources.text.records import MOST_LINES_IN_A_FOOTER, Dialect, Records, among, matching

_TOTAL = (
    r"(grand |column )?(totals?|sums?|summe|gesamt\w*|insgesamt|totale|totaal|somme|suma|overall"
    r"|(?-i:[Aa]ll)|means?|averages?|avg|mittelwert|durchschnitt|moyenne|promedio|合計|合计|总计)"
)
_SPREAD = r"s\.?d|sem?|std|st(d|andard)?\.? ?(dev(iation)?|err(or)?)|var(iance)?"
_STATISTIC = rf"{_TOTAL}|{_SPREAD}|median|min(imum)?|max(imum)?|count|n"
_MOST_ROWS_BELOW_A_TOTAL = 4
_NOTE = r"((sources?|notes?|quellen?|fuente|fonte|legend) ?:|[*†]+ |©|!series_|```).*"

# Each call gives the text of the table's other rows. That may cost a pass.
Rest = Callable[[], Iterable[str]]


class _Line:
    """`label` is its first word, at `place`. Prose has no value: a note, or a label alone."""

    def __init__(self, text: str, margins: "Margins") -> None:
        cells, width = margins.dialect.split(text).cells, len(margins.numeric)
        kinds = margins.notation.classify(cells)
        self.text, self.width, self.place = text, len(cells), np.argmax(kinds[:width] == Cell.WORD)
        self.label = cells[self.place].as_py() if kinds[self.place] == Cell.WORD else ""
        self.starts_blank = kinds[0] == Cell.BLANK
        is_bare = Cell.NUMBER not in kinds if len(cells) < width else not kinds[1:].any()
        if Cell.NUMBER not in kinds and self.says(_NOTE):  # Its commas may have split it.
            is_bare |= Cell.WORD in kinds[:width][margins.numeric[: len(cells)]]
        self.is_prose = text.startswith("# ") or bool(kinds[0] == Cell.WORD and is_bare)
        self.is_plain = not (self.is_prose or self.says(f"{_STATISTIC}|(25|50|75)%"))

    def says(self, pattern: str) -> bool:
        return bool(re.fullmatch(rf"(?is)(?:{pattern})\W*", self.label))


@dataclass(frozen=True)
class Margins:
    """`numeric` tells which of the table's columns are numbers."""

    dialect: Dialect
    notation: Notation
    numeric: Bools
    title: str

    def footer(self, text: str, stated: int | None, earlier: Rest) -> str:
        """All that follows the last row of the last chunk. `stated` is `skip_footer`."""
        # The last lines, back to one that is plainly a row, and where the text above each ends.
        most = MOST_LINES_IN_A_FOOTER if stated is None else stated
        spans = [*islice(pairwise(chain(self.dialect.backwards(text), [slice(0, 0)])), most)]
        has_total = any(re.search(rf"(?i)\b{_TOTAL}\b", text[span][:200]) for span, _ in spans)
        tail: list[tuple[_Line, int]] = []
        for span, above in spans:
            tail.insert(0, (_Line(text[span], self), above.stop))
            rows = sum(line.is_plain for line, _ in tail) if stated is None else 0
            if rows > _MOST_ROWS_BELOW_A_TOTAL * has_total:
                break
        lines = [line for line, _ in tail]
        last_row = max((at for at, line in enumerate(lines) if line.is_plain), default=0)
        for at, (line, end) in enumerate(tail):
            is_last = at >= last_row
            if stated is not None or (is_last and end and self._is_note(line, text[end:])):
                return text[end:]
            start = text.rfind("\n", 0, max(end - max(2**13, 8 * len(line.text)), 0)) + 1
            near, rest, n = text[start:end], chain(earlier(), [text[:end]]), len(tail) - at
            if is_last:
                if self._sums_up(line, near, rest, "skip_footer", n):
                    return text[end:]
            elif line.says(_TOTAL) and [one.label for one in lines].count(line.label) == 1:
                notes = sum(one.is_prose for one in lines[last_row:])
                self._sums_up(line, near, rest, "skip_footer", n, notes)
        return ""

    def leading_total(self, text: str, rows: int, rest: Rest) -> str:
        """The first of a text's rows if it is the total of the `rest`, as in official tables."""
        line = _Line(self.dialect.head(text, 1), self)
        # The last row may be the total too, so is not among those near it.
        near = self.dialect.head(text, min(rows - 1, 50))[len(line.text) :]
        is_total = line.says(rf"{_TOTAL}|.*\btotal\b.*")
        is_total = is_total and self._sums_up(line, near, rest(), "skip_after_header", 1)
        return line.text if is_total else ""

    def _sums_up(
        self, line: _Line, near: str, rest: Iterable[str], name: str, n: int, notes: int = -1
    ) -> bool:
        """Whether a line sums up the `rest`, of which some rows are `near`. `name=n` skips it.

        `notes` is given where other rows follow the line, and counts the lines below those.
        """
        text, split = line.text, partial(self.dialect.full_rows, width=len(self.numeric))
        rows, is_total = split(near), line.says(_TOTAL)
        own, nearby = self._values(split(text)), self._values(rows)
        labels = rows.column(int(line.place))
        recurs = line.label and among(labels, [line.label]).any()
        recurs = recurs or (line.says("(?-i:S[DE])") and matching(labels, "[A-Z]{2}").all())
        if not len(rows) or recurs or np.isnan(own).all():
            return False
        is_named = is_total or line.says(r".*\b(total|mean|average)\b.*")
        is_blank = line.starts_blank and rows.is_filled[rows.starts].all()
        if line.says(_STATISTIC) and self.numeric[line.place + 1 :].any():
            own[:, : self.numeric[: line.place].sum()] = np.nan  # Keys, as in 2020,Total.
        if line.says(_STATISTIC) and not is_total:
            # Max, Min and N are names too, and the numbers may show that they are here.
            beyond = (nearby - own) * (line.says("max") - line.says("min")) > 0.005 * abs(own)
            uncounted = line.says("n") & ((own % 1 > 0) | (own < np.isfinite(nearby).sum(axis=0)))
            is_doubtful = not (beyond | uncounted).any()
        elif is_named or is_blank or _dwarfs(own[0], np.nan_to_num(nearby)):
            proofs = _proofs(own[0], nearby, map(self._values, map(split, rest)), is_total)
            if notes < 0 and proofs >= (1 if is_named else 3) and (is_named or is_blank):
                return True
            enough = 0.5 if is_named else 1 if is_blank else 3
            is_doubtful = (is_total and notes < 0) or proofs >= enough
        else:  # No pass is made for an ordinary row.
            return False
        if is_doubtful:
            as_data = n - 1 if notes < 0 else notes
            hint = advice(name, {n: "it sums up the rest", as_data: "it is data"})
            raise DataError(f"{self.title} has an unclear row, {shortened(text.strip())!r}. {hint}")
        return False

    def _is_note(self, line: _Line, below_rows: str) -> bool:
        """One word, or a line without its end, may be a row that was cut short."""
        width, is_apart = len(self.numeric), not below_rows.startswith(line.text)
        if line.width < width:
            is_phrase = " " in line.text or not line.text[0].isalnum()
            is_whole = line.text[-1] == "\n" or line.text.count(" ") > 1 or self.numeric[0]
            is_note = is_phrase and (is_apart or (line.width == 1 and bool(is_whole)))
        else:
            is_phrase = ": " in line.text or line.label.count(" ") > 1
            is_note = is_phrase and width > 1 and bool(is_apart or self.numeric[0])
        return line.is_prose and line.text[0] != "#" and (is_note or line.says(_NOTE))

    def _values(self, rows: Records) -> Floats:
        """Rows × the first columns of numbers."""
        columns = np.flatnonzero(self.numeric)[:100]
        values = self.notation.parse(rows.columns(columns))[0].reshape(len(rows), len(columns))
        return np.where(abs(values) < 1e150, values, np.nan)


def _dwarfs(own: Floats, near: Floats) -> bool:
    """Whether a row is large enough to be a sum: √rows times a usual cell, even where signs mix."""
    mixed = np.clip(len(near) ** 0.25, 2, 5) * abs(near).mean(axis=0) * 1.25
    least = np.where((near >= 0).all(axis=0), 0.999 * near.sum(axis=0), mixed)
    return bool((abs(own) > least).mean() > 0.25)


def _proofs(own: Floats, near: Floats, blocks: Iterable[Floats], is_total: bool) -> float:
    """How many additions a row bears out, to the digits that it shows.

    Half its columns must be sums, since the rest may be rates. They may instead all be means,
    which count once, or a half if they have so few digits that chance is likely.
    """
    sums = (np.nansum([~np.isnan(x), abs(x) > 1e-9 * abs(own), x], axis=1) for x in blocks)
    count, addends, total = sum(sums, np.zeros((3, len(own))))
    unit = 0.1 ** np.array([len(np.format_float_positional(x).partition(".")[2]) for x in own])
    rounding = np.minimum(unit / 2, 0.05 * abs(own)) + 1e-9 * abs(own)
    given, spread = ~np.isnan(own), np.ma.masked_invalid(near).std(axis=0).filled(0)
    is_sum = (abs(total - own) <= rounding + 0.005 * abs(own) * is_total) & (addends > 1)
    if is_sum.any() and is_sum[given & (addends > 1)].mean() >= 0.5:
        return int((addends - 1)[is_sum].sum())
    is_mean = abs(total / np.maximum(count, 1) - own) <= rounding + 0.01 * spread
    return float(is_mean[given].all()) * (1 if (unit < spread / 10)[given].any() else 0.5)
