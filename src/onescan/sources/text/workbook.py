"""A sheet of a workbook as delimited text, so that one set of rules reads both."""

import csv
import datetime
import io
import re
import zipfile
from collections.abc import Generator
from contextlib import suppress
from decimal import Decimal
from itertools import islice
from typing import Any

from onescan.core.errors import DataError
from onescan.core.messages import option
from onescan.core.words import listed
from onescan.sources.options import TextOptions
from onescan.sources.text.files import TextFile

_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "mimetype"}
_NUMERAL = re.compile(r"\s*[+-]?[\d.,]*\d(e[+-]?\d+)?\s*|True|False")


def is_workbook(file: TextFile) -> bool:
    try:
        with file.open() as raw:
            start = raw.read(4)
            if start == b"PK\3\4":
                return not _WORKBOOK_MEMBERS.isdisjoint(zipfile.ZipFile(raw).namelist())
    except (OSError, zipfile.BadZipFile):
        return False  # Reading it as text names the fault.
    return start == _OLD_EXCEL


class Sheet:
    """Comma-separated text, with `decimal` marks. An error cell keeps its text, such as #REF!."""

    def __init__(self, file: TextFile, options: TextOptions) -> None:
        import python_calamine as calamine

        decimal = options.get("decimal") or ("," if options.get("thousands") == "." else ".")
        try:
            with file.open() as raw:
                book = calamine.CalamineWorkbook.from_filelike(raw)
            sheet = _chosen(book, options.get("sheet"), file.title)
        except calamine.CalamineError as error:
            raise DataError(
                f"{file.title} is damaged, encrypted or not a workbook ({error}). Save it again."
            ) from error
        file.remarks["sheet"] = f"Read the sheet {sheet.name!r} of {file.title}."
        self.title = file.title + (f" (sheet {sheet.name!r})" if len(book.sheet_names) > 1 else "")
        rows, (top, left) = sheet.to_python(preserve_errors=True), sheet.start or (0, 0)
        with suppress(calamine.MergedCellsNotSupported):
            for (r0, c0), (r1, c1) in sheet.merged_cell_ranges:
                if r0 >= top and c0 >= left:
                    _fill(rows[r0 - top : r1 - top + 1], c0 - left, c1 - left + 1)
        # Rows above the first cell are kept, so that `skip` counts as the spreadsheet does.
        text = io.StringIO(newline=None)
        text.write("\n" * top)
        cells = ([_as_text(cell, decimal) for cell in row] for row in rows)
        csv.writer(text, lineterminator="\n").writerows(cells)
        self._text = text.getvalue()
        self.size = float(len(self._text))

    def texts(self, size: int) -> Generator[str, None, None]:
        return (self._text[at : at + size] for at in range(0, len(self._text), size))


def _fill(rows: list[list[Any]], start: int, stop: int) -> None:
    """Give a merged cell's value to all that it covers. A title stays one cell."""
    top = rows[0] if rows else []
    if start < len(top) and (stop == start + 1 or len(top) - top.count("") > 1):
        for row in rows:
            row[start:stop] = [top[start]] * len(row[start:stop])


def _chosen(book: Any, name: str | None, title: str) -> Any:
    """The sheet of that name in any letter case, or else the one visible sheet with a table."""
    import python_calamine as calamine

    shown = (calamine.SheetTypeEnum.WorkSheet, calamine.SheetVisibleEnum.Visible)
    names = [about.name for about in book.sheets_metadata if (about.typ, about.visible) == shown]
    if name is not None:
        names = [own for own in book.sheet_names if own.casefold() == str(name).strip().casefold()]
    sheets = [book.get_sheet_by_name(own, load_merged_cells=True) for own in names]
    filled = [sheet for sheet in sheets if sheet.height] or sheets[:1]
    tables = filled if len(filled) == 1 else [*filter(_has_numbers, filled)] or filled
    if len(tables) != 1:
        lacks = "" if name is None else f"no sheet {name!r}, but "
        all_ = listed(book.sheet_names, 12)
        raise DataError(f"{title} has {lacks}the sheets {all_}. Choose one with {option('sheet')}.")
    return tables[0]


def _has_numbers(sheet: Any) -> bool:
    """Whether two rows have a number, if only as text. A sheet of notes has none."""
    rows = (row for row in sheet.iter_rows() if any(_NUMERAL.fullmatch(str(c)) for c in row))
    return len([*islice(rows, 2)]) > 1


def _as_text(cell: object, decimal: str) -> str:
    if isinstance(cell, float):
        text = repr(cell)
        text = format(Decimal(text), "f") if "e" in text else text.removesuffix(".0")
        return text.replace(".", decimal)
    if isinstance(cell, datetime.date | datetime.time):
        return cell.isoformat()
    return str(getattr(cell, "value", cell))
