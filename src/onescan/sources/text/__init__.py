"""Delimited text files."""

from pathlib import Path

import pyarrow as pa
from pyarrow import csv

from onescan.sources.base import Source
from onescan.sources.memory import TableSource
from onescan.sources.options import Opening


def open_text(paths: list[Path], opening: Opening) -> Source:
    tables = []
    for path in paths:
        separator = "\t" if {".tsv", ".txt"} & set(path.suffixes) else ","
        tables.append(
            csv.read_csv(
                path,
                csv.ReadOptions(block_size=2**24),
                csv.ParseOptions(delimiter=separator),
                csv.ConvertOptions(strings_can_be_null=True),
            )
        )
    source = TableSource(pa.concat_tables(tables), opening.id)
    source.title = str(paths[0])
    return source
