"""A sheet of a workbook as delimited text, so that one set of rules reads both."""

import csv
import datetime
import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from onescan.core.errors import DataError
from onescan.core.words import listed
from onescan.sources.text.files import TextFile

_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "mimetype"}
_ROWS_TO_JUDGE_A_SHEET = 200


def is_workbook(path: Path) -> bool:
    try:
        with path.open("rb") as raw:
            start = raw.read(4)
            if start == b"PK\3\4":
                return not _WORKBOOK_MEMBERS.isdisjoint(zipfile.ZipFile(raw).namelist())
    except (OSError, zipfile.BadZipFile):
        # Reading it as text names the fault.
        return False
    return start == _OLD_EXCEL


class Sheet:
    """Comma-separated text, with `decimal` marks. An error cell keeps its text, such as #REF!."""

    def __init__(self, file: TextFile, name: str | None, decimal: str) -> None:
        import python_calamine as calamine

        try:
            with file.path.open("rb") as raw:
                book = calamine.CalamineWorkbook.from_filelike(raw)
            sheet = _named(book, name, file.title) if name is not None else _only(book, file.title)
        except calamine.CalamineError as error:
            raise DataError(
                f"{file.title} is damaged, encrypted or not a workbook ({error}). Save it again."
            ) from error
        self.title = file.title
        if len(book.sheet_names) > 1:
            self.title += f" (sheet {sheet.name!r})"
        rows = sheet.to_python(preserve_errors=True)
        # Rows above the first cell are kept, so that `skip` counts as the spreadsheet does.
        text = io.StringIO()
        text.write("\n" * (sheet.start[0] if sheet.start else 0))
        cells = ([_as_text(cell, decimal) for cell in row] for row in rows)
        csv.writer(text, lineterminator="\n").writerows(cells)
        self._text = text.getvalue()
        self.size = float(len(self._text))

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        yield io.StringIO(self._text, newline=None)


def _named(book: Any, name: str, title: str) -> Any:
    for same in (str, str.casefold):
        for actual in book.sheet_names:
            if same(actual) == same(str(name).strip()):
                return book.get_sheet_by_name(actual, load_merged_cells=False)
    raise DataError(
        f"There is no sheet {name!r} in {title}. Its sheets are {listed(book.sheet_names, 12)}."
    )


def _only(book: Any, title: str) -> Any:
    """The one visible sheet that has a table of numbers."""
    import python_calamine as calamine

    sheets = [
        book.get_sheet_by_name(about.name, load_merged_cells=False)
        for about in book.sheets_metadata
        if about.typ == calamine.SheetTypeEnum.WorkSheet
        and about.visible == calamine.SheetVisibleEnum.Visible
    ]
    filled = [sheet for sheet in sheets if sheet.height] or sheets[:1]
    tables = filled if len(filled) == 1 else [*filter(_has_numbers, filled)] or filled
    if len(tables) != 1:
        raise DataError(
            f"{title} has the sheets {listed(book.sheet_names, 12)}. Choose one with `sheet`."
        )
    return tables[0]


def _has_numbers(sheet: Any) -> bool:
    rows = sheet.to_python(nrows=_ROWS_TO_JUDGE_A_SHEET)
    return sum(any(isinstance(cell, int | float) for cell in row) for row in rows) > 1


def _as_text(cell: object, decimal: str) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    if isinstance(cell, datetime.date | datetime.time):
        return cell.isoformat()
    return str(getattr(cell, "value", cell))
