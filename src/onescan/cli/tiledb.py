"""`onescan tiledb`: tables and saved results into TileDB arrays."""

from typing import Any

from cyclopts import App

from onescan.api.options import ArrayOptions
from onescan.cli.options import SOURCE, with_flags
from onescan.core.options import declared

app = App(name="tiledb", help="Store a matrix, a summary or a chain as a TileDB array.")

_OPTIONS = declared(ArrayOptions)


@app.command(name="import")
@with_flags(_OPTIONS, SOURCE)
def import_table(file: str, array: str, /, **options: Any) -> None:
    """Copy a table's numeric columns and row labels into a dense array.

    Args:
        file: A file, folder, glob, database URL or another array.
        array: The folder to create.
    """
    from onescan.api.arrays import write_array
    from onescan.cli.inputs import Input

    table = Input.of([file], options)
    write_array(table.data, array, **table.arguments(_OPTIONS, options))


@app.command
@with_flags({"replace": _OPTIONS["replace"]})
def store(saved: str, array: str, /, **options: Any) -> None:
    """Store a saved summary's Γ, or a saved selection's chain.

    Args:
        saved: A file that `summarize -o` or `select -o` wrote.
        array: The folder to create.
    """
    from onescan.api.arrays import write_array
    from onescan.api.summaries import load

    write_array(load(saved), array, **options)
