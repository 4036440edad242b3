"""Delimited text files and workbooks, as people save them."""

from functools import partial
from pathlib import Path
from typing import cast

from onescan.core.errors import Error
from onescan.core.options import changed
from onescan.sources.base import Source
from onescan.sources.options import SourceOptions, TextOptions
from onescan.sources.text.delimited import DelimitedSource
from onescan.sources.text.dialect import Dialect
from onescan.sources.text.files import TextFile
from onescan.sources.text.transposed import TransposedSource
from onescan.sources.text.workbook import Sheet, is_workbook


def open_text(paths: list[Path], opening: SourceOptions) -> Source:
    """The files as one table. `-` is standard input."""
    options = cast(TextOptions, changed(TextOptions, opening))
    if "decimal" in options and options["decimal"] == options.get("thousands"):
        raise Error(f"`thousands` and `decimal` must differ, and both are {options['decimal']!r}.")
    files = [TextFile(path, options.get("encoding")) for path in paths]
    if not opening["transposed"]:
        dialects = [partial(dialect_of, file, options) for file in files]
        return DelimitedSource(dialects, [file.bytes for file in files], opening["id"])
    if len(files) > 1:
        raise Error("`transposed` reads one file. To put several side by side, join them.")
    return TransposedSource(dialect_of(files[0], options, transposed=True), opening["id"])


def dialect_of(file: TextFile, options: TextOptions, transposed: bool = False) -> Dialect:
    if is_workbook(file):
        decimal = options.get("decimal") or ("," if options.get("thousands") == "." else ".")
        sheet = Sheet(file, options.get("sheet"), decimal)
        return Dialect(sheet, {**options, "separator": ",", "quotes": True}, transposed)
    if "sheet" in options:
        raise Error(f"`sheet` does not apply to {file.title}, which is no workbook. Leave it out.")
    return Dialect(file, options, transposed)
