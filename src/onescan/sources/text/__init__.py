"""Delimited text files and workbooks, as people save them."""

from functools import partial
from numbers import Integral
from pathlib import Path

from onescan.core.errors import Error
from onescan.sources.base import Source
from onescan.sources.options import COUNTS, SWITCHES, Opening, TextOptions
from onescan.sources.text.delimited import DelimitedSource
from onescan.sources.text.dialect import Dialect
from onescan.sources.text.files import TextFile
from onescan.sources.text.transposed import TransposedSource
from onescan.sources.text.workbook import Sheet, is_workbook

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def open_text(paths: list[Path], opening: Opening) -> Source:
    """The files as one table. `-` is standard input."""
    options = _checked(opening.text)
    files = [TextFile(path, options.get("encoding")) for path in paths]
    if not opening.transposed:
        dialects = [partial(dialect_of, file, options) for file in files]
        return DelimitedSource(dialects, [file.bytes for file in files], opening.id)
    if len(files) > 1:
        raise Error("`transposed` reads one file. To put several side by side, join them.")
    return TransposedSource(dialect_of(files[0], options, transposed=True), opening.id)


def dialect_of(file: TextFile, options: TextOptions, transposed: bool = False) -> Dialect:
    if is_workbook(file):
        decimal = options.get("decimal") or ("," if options.get("thousands") == "." else ".")
        sheet = Sheet(file, options.get("sheet"), decimal)
        return Dialect(sheet, {**options, "separator": ",", "quotes": True}, transposed)
    if "sheet" in options:
        raise Error(f"`sheet` does not apply to {file.title}, which is no workbook. Leave it out.")
    return Dialect(file, options, transposed)


def _checked(given: TextOptions) -> TextOptions:
    options = given.copy()
    if (separator := options.get("separator")) is not None:
        separator = options["separator"] = _SEPARATOR_NAMES.get(separator, separator)
        if not isinstance(separator, str) or len(separator) != 1 or separator in '"\r\n':
            raise Error(f"separator must be one character, 'tab' or 'space', not {separator!r}.")
    decimal, thousands = options.get("decimal"), options.get("thousands")
    if decimal not in (None, ".", ","):
        raise Error(f"decimal must be '.' or ',', not {decimal!r}.")
    if thousands not in (None, "", ",", ".", " ", "'", "_") or (decimal and thousands == decimal):
        raise Error(
            "thousands must be a comma, point, space, apostrophe or underscore, and not the "
            f"decimal mark, so not {thousands!r}."
        )
    for name, value in options.items():
        if name in COUNTS and not (isinstance(value, Integral) and int(value) >= 0):
            raise Error(f"{name} must be a number of lines, not {value!r}.")
        if name in SWITCHES and not isinstance(value, bool):
            raise Error(f"{name} must be true or false, not {value!r}.")
    return options
