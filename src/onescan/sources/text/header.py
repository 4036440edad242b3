"""Finding a table's header and first row among titles, comments and units."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc

from onescan.core.arrays import Floats, Ints
from onescan.core.errors import DataError
from onescan.core.words import counted, listed
from onescan.sources.options import TextOptions
from onescan.sources.text.notation import Cell, Notation, is_numeric
from onescan.sources.text.records import Records, matching

_MOST_RECORDS_ABOVE = 1000
_ROWS_TO_JUDGE = 200
_UNIT = r"[^\pL\d]*|\(.*\)|\[.*\]"
_CORNER = re.compile(
    r"(.*[ ._-])?(id|name|label|symbol)|(gene|probe|marker|feature|snp|sample|variable|country"
    r"|region|year|date|time|wavelength)(s|id)?|id_ref",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Header:
    """`names` has a cell for each field, or is None. `start` is the first record of the data."""

    names: list[str] | None
    start: int
    record: int | None = None
    units: int = 0


class HeaderFinder:
    """`kinds` classifies the records' cells, and `width` is that of the table's rows."""

    def __init__(
        self, records: Records, kinds: Ints, width: int, notation: Notation, title: str
    ) -> None:
        self._records, self._kinds, self._width = records, kinds, width
        self._notation, self._title = notation, title
        self._filled = records.count(kinds != Cell.BLANK)
        self._comment = matching(records.column(0), r"(?s)#(?: .*)?") | (
            matching(records.column(0), "(?s)#.*") & (records.widths != width)
        )
        self._rows = np.flatnonzero((records.widths == width) & (self._filled > 0) & ~self._comment)
        # The later half, so that what stands above the table has no say.
        self._lower = self._rows[len(self._rows) // 2 :][-_ROWS_TO_JUDGE:]
        below = self._kinds_of(self._lower)
        self._numeric = is_numeric(below).sum(axis=0) > (below == Cell.WORD).sum(axis=0)
        self._used = (below != Cell.BLANK).any(axis=0)

    def find(self, options: TextOptions) -> Header:
        first, stated = self._first_data_row(), options.get("header")
        top = int(np.argmax((self._filled > 0) & ~self._comment))
        if stated is False:
            return Header(None, top if "skip" in options else self._start_without_header(first))
        candidates = [row for row in range(first) if self._could_name(row)]
        if "skip" in options and top in candidates:
            return self._header_at(top)
        if candidates:
            return self._header_at(self._best(candidates, first))
        if not self._numeric.any():
            return self._header_at(self._fullest(top))
        self._check_line_above(first)
        if stated or self._numbers_are_names(first):
            return self._header_at(first)
        return Header(None, self._start_without_header(first))

    def _kinds_of(self, rows: Ints) -> Ints:
        return self._kinds[self._records.take(rows).places(np.arange(self._width))]

    def _first_data_row(self) -> int:
        """The first row that has numbers where the rest do, but for a stray word."""
        rows = self._rows[:_MOST_RECORDS_ABOVE]
        kinds = self._kinds_of(rows)
        numbers = is_numeric(kinds)[:, self._numeric].sum(axis=1)
        words = (kinds == Cell.WORD)[:, self._numeric].sum(axis=1)
        full = 2 * self._filled[rows] > self._used.sum()
        data = rows[numbers > 2 * words]
        data = np.intersect1d(data, rows[full]) if np.isin(data, rows[full]).any() else data
        for row in data:
            if not self._is_preamble(int(row)):
                return int(row)
        return int(self._lower[0]) if self._numeric.any() else 0

    def _is_preamble(self, row: int) -> bool:
        """Whether a blank line and then names follow closely, as after `Year,2020`."""
        return any(
            not self._filled[at - 1]
            and self._could_name(at)
            and self._has_only_words(at)
            and not any(map(self._has_only_words, range(row)))
            for at in range(row + 2, min(row + 8, len(self._records) - 1))
        )

    def _names(self, row: int) -> list[str] | None:
        """The record as a name for each field, if it has the right number of cells."""
        names = self._records.row(row)
        if len(names) == self._width + 1 and (names[0] == "#" or names[0].endswith(":")):
            return names[1:]
        names[0] = re.sub("^# (?!of )", "", names[0])
        while len(names) > self._width and not names[-1]:
            names.pop()
        if len(names) == self._width - 1 and self._starts_with_labels():
            return ["", *names] if self._used[-1] else [*names, ""]
        if len(names) < self._width and not self._used[len(names) :].any():
            return names + [""] * (self._width - len(names))
        return names if len(names) == self._width else None

    def _starts_with_labels(self) -> bool:
        """R leaves the header one field short when it writes row names."""
        if not self._numeric[0]:
            return True
        labels = self._records.take(self._lower).column(0)
        return bool(matching(labels, r"\d+").all()) and len(labels.unique()) == len(labels)

    def _could_name(self, row: int) -> bool:
        if 2 * self._filled[row] < self._used.sum() or (names := self._names(row)) is None:
            return False
        if self._records.widths[row] != self._width:
            return True
        words = self._kinds[self._records.span(row)][self._numeric] == Cell.WORD
        return bool(words.any()) or (not names[0] and self._has_no_number(row))

    def _has_no_number(self, row: int) -> bool:
        return not is_numeric(self._kinds[self._records.span(row)]).any()

    def _has_only_words(self, row: int) -> bool:
        if self._records.widths[row] != self._width:
            return False
        kinds = self._kinds[self._records.span(row)][self._numeric]
        return bool((kinds == Cell.WORD).any() and not is_numeric(kinds).any())

    def _best(self, candidates: list[int], first: int) -> int:
        """Of the candidates nearest the data, the one with the most names."""
        uncommented = [row for row in candidates if not self._comment[row]]
        uncommented[1:] = [row for row in uncommented[1:] if not self._is_labelled_as_data(row)]
        if not uncommented:
            return candidates[-1]
        # A row with some numbers, below a row of names, is data with a stray word.
        clean = [row for row in uncommented if row == uncommented[0] or self._has_no_number(row)]
        near = clean[-1:]
        while near[0] - 1 in clean:
            near.insert(0, near[0] - 1)
        if first - near[-1] > 1 and len(clean) > len(near) and self._numeric.sum() == 1:
            near = clean[:1]
        counts = {row: len(set(self._names(row) or ()) - {""}) for row in near}
        # Above two columns, a title has as many cells as a header with a blank over row labels.
        counts[near[-1]] += self._width == 2 and counts[near[0]] == 1
        best, *rivals = (row for row in near if counts[row] == max(counts.values()))
        rivals = [row for row in rivals if not self._are_units(row)]
        if rivals and self._numeric.sum() > 1:
            raise DataError(
                f"The header of {self._title} could be {listed(self._records.row(best), 3)} or "
                f"{listed(self._records.row(rivals[0]), 3)}. Give the number of lines above it "
                f"as `skip`: {best} or {rivals[0]}."
            )
        return best

    def _is_labelled_as_data(self, row: int) -> bool:
        """Whether the row's text recurs below it, but for any digits: `p1` above `p2`."""
        if self._records.widths[row] != self._width:
            return False
        rows = self._rows[self._rows >= row][:_ROWS_TO_JUDGE]
        places = self._records.take(rows).places(np.flatnonzero(~self._numeric)[:_ROWS_TO_JUDGE])
        shapes = pc.replace_substring_regex(self._records.cells.take(places.ravel()), r"\d+", "0")
        codes = shapes.dictionary_encode().indices.to_numpy().reshape(places.shape)
        recur = (codes[1:] == codes[:1]).sum(axis=0) > 0
        return bool((recur & (self._kinds[places[:1]] == Cell.WORD)).any())

    def _are_units(self, row: int) -> bool:
        return bool(matching(self._records.cells[self._records.span(row)], _UNIT).all())

    def _header_at(self, row: int) -> Header:
        self._check_for_another_table(row)
        header = Header(self._names(row) or self._records.row(row), row + 1, row)
        below = row + 1
        if below < len(self._records) - 1 and self._has_only_words(below):
            words = self._kinds[self._records.span(below)][self._numeric] == Cell.WORD
            if (words.sum() > 1 and not self._is_labelled_as_data(below)) or self._are_units(below):
                return replace(header, start=below + 1, units=1)
        return header

    def _check_for_another_table(self, header: int) -> None:
        above = self._records.take(slice(header))
        numeric = 2 * above.count(is_numeric(self._kinds)) >= above.widths
        if np.bincount(above.widths[numeric], minlength=1).max() > max(len(self._rows), 3):
            raise DataError(
                f"{self._title} seems to hold another table from line {header + 1:,}. "
                f"Save each on its own, or give `skip`={header} to read the second."
            )

    def _fullest(self, top: int) -> int:
        """The header of a table without numbers."""
        rows = range(top, min(len(self._records), top + _ROWS_TO_JUDGE))
        return next((row for row in rows if not self._comment[row] and self._is_full(row)), top)

    def _is_full(self, row: int) -> bool:
        """Half the names will do where the rest stand over row labels. A title starts its line."""
        names, spare = self._names(row), 2 * self._filled[row] - self._used.sum()
        if names is None or spare:
            return names is not None and spare > 0
        if self._records.widths[row] < self._width:
            return row + 1 < len(self._records) and self._is_labelled_as_data(row + 1)
        return not names[0]

    def _start_without_header(self, first: int) -> int:
        """Rows with many gaps may come before the first full one."""
        earlier = [row for row in self._rows[self._rows < first] if not self._has_no_number(row)]
        return int(earlier[0]) if earlier else first

    def _check_line_above(self, first: int) -> None:
        above = first - 1
        if above < 0 or self._comment[above] or self._filled[above] < 2:
            return
        if (width := int(self._records.widths[above])) != self._width:
            raise DataError(
                f"Line {above + 1:,} of {self._title} has {counted(width, 'field')}, and the rows "
                f"below it have {self._width:,}. Correct it, give the `separator`, or if it is a "
                f"title give `skip`={first}."
            )

    def _numbers_are_names(self, first: int) -> bool:
        """Whether the first row is years, ids or positions rather than data."""
        cells = self._records.cells[self._records.span(first)]
        rest = self._records.take(self._rows[self._rows > first][:_ROWS_TO_JUDGE])
        columns = np.flatnonzero(self._numeric)[:_ROWS_TO_JUDGE]
        corner = cells[0].as_py()
        if not len(rest):
            return False
        if not corner and rest.is_filled[rest.starts].all() and self._starts_with_labels():
            return len(cells.unique()) == len(cells)
        if _CORNER.fullmatch(corner) and len(cells.unique()) == len(cells):
            return True
        own, words = self._notation.parse(cells.take(columns))
        labelled = len(words) > 0 or not self._numeric[0]
        own, columns = np.delete(own, words), np.delete(columns, words)
        verdict: bool | None = False
        if len(own) and len(set(own[~np.isnan(own)])) == len(own):
            if len(words) and len(own) > 2 and (np.diff(own) == 1).all():
                return True
            below = self._notation.parse(rest.cells.take(rest.places(columns).ravel()))[0]
            verdict = _are_names(own, below.reshape(len(rest), -1), labelled)
        # Doses or times may look like any row. Only text like that below shows a row to be data.
        is_word = self._kinds[self._records.span(first)] == Cell.WORD
        has_text = is_word[0] or is_word[~self._numeric].any()
        if not verdict and has_text and not self._is_labelled_as_data(first):
            verdict = None
        if verdict is None:
            raise DataError(
                f"The first row of {self._title}, {listed(cells.to_pylist(), 4)}, could be names "
                "or data. Give `header` as true or false."
            )
        return verdict


def _are_names(own: Floats, rows: Floats, labelled: bool) -> bool | None:
    """Whether distinct numbers name the columns of `rows`. None if that cannot be told."""
    below = np.ma.masked_invalid(rows)
    low, high = below.min(axis=0), below.max(axis=0)
    whole, steps = own % 1 == 0, np.diff(own)
    far = (own < 2 * low - high) | (own > 2 * high - low)
    alone = whole & ((below % 1 != 0).mean(axis=0) > 0.5)
    if len(own) == 1:
        return None if labelled and len(rows) > 2 and (far & alone).filled(False).all() else False
    unlike = (far | alone).filled(True).all() and len(rows) * len(own) > 5
    # Years, or the positions that pandas writes for an array.
    in_sequence = (whole.all() and (steps == steps[0]).all() and steps[0] > 0) and (
        1800 <= own[0] <= 2100 or (own[0] == 0 and steps[0] == 1)
    )
    in_sequence = in_sequence and not (np.diff(rows[0]) == steps).all()
    if unlike and (in_sequence or (labelled and whole.all())):
        return True
    if in_sequence and own[0] and labelled:
        return True
    doubtful = (unlike and len(rows) > 2) or (in_sequence and len(own) > 3)
    return None if doubtful else False
