"""Writing any table to a CSV, TSV or Parquet file."""

import pandas as pd

from onescan.core.archive import Saveable
from onescan.core.atomic import PathLike
from onescan.core.errors import Error
from onescan.core.messages import option
from onescan.output import files
from onescan.output.json import labelled
from onescan.results.contents import chosen_table
from onescan.results.groups import kind_of, stacked_table


def export(thing: object, path: PathLike, table: str | None = None) -> None:
    """Write a table of a result, a summary or groups, or else a DataFrame or Series.

    Unlike with `to_csv`, a name that a spreadsheet would run as a formula stays text.

    Args:
        thing: A result, a summary, a `Groups`, a DataFrame or a Series.
        path: The file. Its ending gives the format: .csv, .tsv or .parquet.
        table: The name of one of the result's tables. By default, its main one.
    """
    files.table_suffix(path)
    files.check_not_input(path, [thing])
    if isinstance(thing, Saveable):
        name = chosen_table(kind_of(thing), table)
        frame = stacked_table(thing, name)
        if frame is None:
            raise Error(f"This result has no table {name!r} to write.")
    elif not isinstance(thing, pd.DataFrame | pd.Series):
        raise Error(f"Export a result, a summary or a DataFrame, not a {type(thing).__name__}.")
    elif table is not None:
        raise Error(
            f"{option('table')} picks one of a result's tables. Leave it out for a DataFrame."
        )
    else:
        frame = pd.DataFrame(thing)
        frame = frame.reset_index() if frame.index.nlevels > 1 else labelled(frame)
    files.write_frame(frame, path)
