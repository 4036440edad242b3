"""Finding a table's header and first row among titles, comments and units."""

import re
from collections.abc import Callable
from itertools import takewhile

import numpy as np
import pyarrow.compute as pc

from onescan.core.arrays import Bools
from onescan.core.errors import DataError
from onescan.core.words import counted, listed
from onescan.sources.options import TextOptions
from onescan.sources.text.notation import Cell, Notation, is_numeric
from onescan.sources.text.records import Records, matching, shortened

_MOST_RECORDS_ABOVE, _MOST_TO_JUDGE = 1000, 200
_UNIT = (
    r"|(?i:units?)|[-=+:%‰\p{Sc}]+|[(\[](?:.*[\pL%°].*|[^\d]*)[)\]]|°[CF]?|[^\d/]\pL*/\pL+[23²³]?"
    r"|[kcmµμn]?(?:[mgsL]|mol|Pa|Hz)[23²³]?|ml|n|h|min|days|years|EUR|USD|GBP"
)
_ID_NAME = re.compile(
    r"(.*[ ._-])?(id|name|label|symbol)|(gene|probe|marker|feature|snp|sample|variable|country"
    r"|region|year|date|time|wavelength)(s|id)?|id_ref",
    re.IGNORECASE,
)


class HeaderFinder:
    """Rows are places in `records`. `place` gives the number of lines above one in the file."""

    def __init__(
        self,
        records: Records,
        width: int,
        notation: Notation,
        options: TextOptions,
        title: str,
        place: Callable[[int], int],
    ) -> None:
        self._records, self._width = records, width
        self._options, self._title, self._place = options, title, place
        self._kinds, self._filled = notation.classify(records.cells), records.filled
        self._content = np.flatnonzero((self._filled > 0) & ~self._comments())
        self._rows = self._content[records.widths[self._content] == width]
        # The later half, so that what stands above the table has no say.
        self._lower = records.take(self._rows[len(self._rows) // 2 :][-_MOST_TO_JUDGE:])
        below = self._kinds[self._lower.places(np.arange(width))]
        numbers = is_numeric(below).sum(axis=0)
        self.numeric = (numbers > 0) & (numbers >= (below == Cell.WORD).sum(axis=0))
        self._used = (below != Cell.BLANK).any(axis=0)

    def find(self) -> tuple[list[str] | None, int, int]:
        """A name for each field or None, the row where the table starts, and its first of data."""
        content, stated = self._content.tolist(), self._options.get("header")
        if not len(self._rows):
            raise DataError(f"There are no rows in {self._title}, only comments. See `comments`.")
        first = next((row for row in self._rows.tolist() if not self._is_title(row)), content[0])
        if stated is False:
            first = content[0] if "skip" in self._options else first
            return None, first, first
        # Qualtrics writes the questions and their ids below the names.
        if len(content) > 2 and re.match(r"""{["']ImportId""", self._records.row(content[2])[0]):
            return self._records.row(content[0]), content[0], content[2] + 1
        if (row := self._best(self._candidates())) is None:
            self._check_line_above(first)
            if not (stated or self._numbers_are_names(first)):
                return None, first, first
            row = first
        self._check_for_another_table(row)
        self._check_short_header(row)
        return self._names(row) or self._records.row(row), row, self._start_below(row)

    def _comments(self) -> Bools:
        """Lines such as `# this`, and a block of metadata in the table's shape, as GEO writes."""
        first, fits = self._records.column(0), self._records.widths == self._width
        marked = matching(first, "(?s)[#!].*") & (self._options.get("comments") is not False)
        comments = marked & (~fits | matching(first, "(?s)# .*"))
        end = int(np.argmax(~marked & (self._filled > 0)))
        if (fits & marked)[:end].sum() > 1 and fits[end]:
            comments[:end] |= not is_numeric(self._kinds[self._records.span(end)]).any()
        return np.asarray(comments)

    def _candidates(self) -> list[int]:
        """The rows of names above the first row of data, or else the comment just above it."""
        found: list[int] = []
        for row in self._content[:_MOST_RECORDS_ABOVE].tolist():
            if self._could_name(row) and not (found and self._is_data_with_words(row)):
                found.append(row)
            elif self._is_data(row) and (found or not self._is_above_a_header(row)):
                break
            if found and not self.numeric.any() and self._records.widths[row] >= self._width:
                break
        comments = np.flatnonzero(self._filled[: self._content[0]])[-1:].tolist()
        return found or [row for row in comments if self._could_name(row)]

    def _best(self, rows: list[int]) -> int | None:
        """The row with the most names. Of equals, the first, unless a blank line sets one apart."""
        if not rows or ("skip" in self._options and rows[0] == self._content[0]):
            return next(iter(rows), None)
        # The name above row labels may be blank, and a title may be one field short.
        labels = 0 if self.numeric[0] else 1
        scores = [
            (len({*(self._names(row) or ())[labels:]} - {""}), min(width, self._width))
            for row, width in zip(rows, self._records.widths[rows], strict=True)
        ]
        rows = [row for row, score in zip(rows, scores, strict=True) if score == max(scores)]
        return [rows[0], *filter(self._is_set_apart, rows[1:])][-1]

    def _start_below(self, header: int) -> int:
        below = self._content[self._content > header][:_MOST_RECORDS_ABOVE].tolist()
        if (count := self._options.get("skip_after_header")) is None:
            count = len([*takewhile(self._are_units, below[:-1])])
            if wordy := [*takewhile(self._is_doubtful, below[count:-1])]:
                raise DataError(
                    f"{self._shown(wordy[0])} has words where the rows below have numbers. Give "
                    f"`skip_after_header={count + len(wordy)}` if it describes the columns, or "
                    f"`skip={self._place(wordy[-1])}` if the header is line "
                    f"{self._place(wordy[-1]) + 1:,}. If it is data, give its words as `na`."
                )
        return int(max([header, *below[:count]])) + 1

    def _tally(self, row: int) -> tuple[int, int]:
        """The numbers and the words that a row has in the columns of numbers."""
        if self._records.widths[row] != self._width:
            return 0, 0
        kinds = self._kinds[self._records.span(row)][self.numeric]
        return int(is_numeric(kinds).sum()), int((kinds == Cell.WORD).sum())

    def _is_title(self, row: int) -> bool:
        return bool(2 * self._filled[row] <= self._used.sum() and not self._tally(row)[0])

    def _is_data(self, row: int) -> bool:
        numbers, words = self._tally(row)
        return bool(numbers > words and 2 * self._filled[row] > self._used.sum())

    def _could_name(self, row: int) -> bool:
        if 2 * self._filled[row] < self._used.sum() or (names := self._names(row)) is None:
            return False
        if self._records.widths[row] != self._width:
            return True
        if not self.numeric.any():
            return not names[0] or not self._is_title(row)
        numbers, words = self._tally(row)
        return words > numbers or self._is_sequence(row) is True

    def _is_set_apart(self, row: int) -> bool:
        return bool(not self._filled[row - 1] and self._filled[row + 1 : row + 2].any())

    def _is_above_a_header(self, row: int) -> bool:
        """Whether a blank line and then names follow closely, as after `Year,2020`."""
        later = self._rows[(self._rows > row) & (self._rows < row + 8)].tolist()
        return any(self._is_set_apart(at) and self._is_doubtful(at) for at in later)

    def _are_units(self, row: int) -> bool:
        cells = self._records.cells[self._records.span(row)]
        if not self._tally(row)[1]:  # Dashes alone could be zeros, but those would have a label.
            return not self.numeric.all() and bool(matching(cells, "-?").all())
        return bool(matching(cells, _UNIT).all())

    def _is_doubtful(self, row: int) -> bool:
        """Whether a row could be names, units or data."""
        numbers, words = self._tally(row)
        if numbers or not words or self._is_data_with_words(row):
            return False
        cells = self._records.cells[self._records.span(row)].filter(self.numeric)
        return len(cells.unique()) >= words

    def _is_data_with_words(self, row: int) -> bool:
        """Whether a row has a limit such as <0.5, or text that recurs but for digits: p1, p2."""
        if self._records.widths[row] != self._width:
            return False
        cells = self._records.cells[self._records.span(row)]
        if matching(cells.filter(self.numeric), r"[<>≤≥] ?[\d.,]+").any():
            return True
        rows = self._records.take(self._rows[self._rows >= row][:_MOST_TO_JUDGE])
        places = rows.places(np.flatnonzero(~self.numeric)[:_MOST_TO_JUDGE])
        shapes = pc.replace_substring_regex(rows.cells.take(places.ravel()), r"\d+", "0")
        codes = shapes.dictionary_encode().indices.to_numpy().reshape(places.shape)
        return bool(((codes[1:] == codes[:1]) & (self._kinds[places[:1]] == Cell.WORD)).any())

    def _names(self, row: int) -> list[str] | None:
        """The record as a name for each field, if it has the right number of cells."""
        names = self._records.row(row)
        if len(names) == self._width + 1 and (names[0] == "#" or names[0].endswith(":")):
            return names[1:]
        names[0] = re.sub("^# (?!of )", "", names[0])
        while len(names) > self._width and not names[-1]:
            names.pop()
        if len(names) < self._width and not self._used[len(names) :].any():
            return names + [""] * (self._width - len(names))
        if len(names) == self._width - 1 and (stated := self._options.get("row_names")) is not None:
            return ["", *names] if stated else [*names, ""]
        # R gives row names no field in the header.
        if len(names) == self._width - 1 and self._has_labels():
            return ["", *names]
        return names if len(names) == self._width else None

    def _has_labels(self) -> bool:
        labels = self._lower.column(0)
        counting = matching(labels, r"\d+").all() and len(labels.unique()) == len(labels)
        return bool(counting or not self.numeric[0]) and all(labels.to_pylist())

    def _check_short_header(self, row: int) -> None:
        """R leaves no last cell blank, as a column of remarks without a name would be."""
        if self._records.widths[row] == self._width - 1 and "row_names" not in self._options:
            rows = self._records.take(self._rows[self._rows > row])
            filled = rows.is_filled[rows.starts + self._width - 1]
            if filled.any() and not (filled.all() and self._has_labels()):
                raise DataError(
                    f"{self._shown(row)} is one field short. Give `row_names=True` if the first "
                    "column lacks its name, or `row_names=False` if the last does."
                )

    def _is_sequence(self, row: int) -> bool | None:
        """Whether a row counts up as years or positions do. None if so might the rows below."""
        columns = np.flatnonzero(self.numeric)[:_MOST_TO_JUDGE]
        rows = self._records.take(self._rows[self._rows >= row][:_MOST_TO_JUDGE])
        cells = rows.cells.take(rows.places(columns).ravel())
        whole = pc.if_else(matching(cells, r"\d{1,9}"), cells, None).cast("float64")
        values = whole.to_numpy(zero_copy_only=False).reshape(len(rows), -1)
        named = self._kinds[self._records.span(row)][columns] == Cell.WORD
        own, below = values[0, ~named], values[1:, ~named]
        steps = np.diff(own)
        if len(own) < 2 or not len(below) or not steps[0] or (steps != steps[0]).any():
            return False
        if named.any() and len(own) > 2:
            return True
        if not (1800 <= own[0] <= 2100 or (own[0] == 0 and steps[0] == 1)):
            return False
        if abs(steps[0]) > 10 or (np.diff(below[0]) == steps).all():
            return False
        if (abs(below - own) <= 100).mean() > 0.9:
            return None if len(own) > 3 else False
        return True if own[0] or len(own) > 2 or np.isnan(below).mean() > 0.5 else None

    def _numbers_are_names(self, row: int) -> bool:
        """Whether a first row with numbers is doses, ids or the like rather than data."""
        cells = self._records.cells[self._records.span(row)]
        corner, distinct = cells[0].as_py(), len(cells.unique()) == len(cells)
        if not self.numeric.any() or (distinct and _ID_NAME.fullmatch(corner)):
            return True
        if distinct and not corner and self._has_labels():
            return True
        if row == self._rows[-1] or self._is_data_with_words(row):
            return False
        below = self._lower.cells.take(
            self._lower.places(np.flatnonzero(self.numeric)[:_MOST_TO_JUDGE]).ravel()
        )
        unlike = distinct and matching(cells.filter(self.numeric), r"\d+").all()
        unlike = unlike and matching(below, r".*[.,]\d*[1-9].*").mean() > 0.8
        has_words = Cell.WORD in self._kinds[self._records.span(row)]
        if unlike and has_words and self.numeric.sum() > 3:
            return True
        if has_words or unlike or self._is_sequence(row) is None:
            raise DataError(
                f"{self._shown(row)} could be names or data. Give `header=True` or `header=False`, "
                "or `skip` if it stands above the table."
            )
        return False

    def _check_line_above(self, first: int) -> None:
        above = first - 1
        if above in self._content and self._filled[above] > 1 and above not in self._rows:
            self._check_short_header(above)
            raise DataError(
                f"{self._shown(above)} has {counted(self._records.widths[above], 'field')}, and "
                f"the rows below have {self._width:,}. Correct it, give the `separator`, or if it "
                f"is a title give `skip={self._place(first)}`."
            )

    def _check_for_another_table(self, header: int) -> None:
        above = self._records.take(self._content[self._content < header])
        numeric = 2 * above.count(is_numeric(self._kinds)) >= above.widths
        if np.bincount(above.widths[numeric], minlength=1).max() > max(len(self._rows), 3):
            raise DataError(
                f"{self._title} seems to hold another table from line {self._place(header) + 1:,}. "
                f"Save each on its own, or give `skip={self._place(header)}` to read the second."
            )

    def _shown(self, row: int) -> str:
        cells = [*map(shortened, self._records.row(row))]
        return f"Line {self._place(row) + 1:,} of {self._title} ({listed(cells, 4)})"
