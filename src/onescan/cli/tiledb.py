"""`onescan tiledb`: tables and saved results into TileDB arrays."""

from typing import Annotated

from cyclopts import App, Parameter

from onescan.cli.options import Open, Text, Where, Words

app = App(name="tiledb", help="Store a matrix, a summary or a chain as a TileDB array.")

Replace = Annotated[
    bool, Parameter(help="Overwrite the array, if there is one.", show_default=False)
]
_OPEN, _TEXT = Open(), Text()


@app.command(name="import")
def import_table(
    file: str,
    array: str,
    /,
    *,
    columns: Words = None,
    exclude: Words = None,
    where: Where = None,
    replace: Replace = False,
    how: Open = _OPEN,
    text: Text = _TEXT,
) -> None:
    """Copy a table's numeric columns and row labels into a dense array.

    Args:
        file: A file, folder, glob, database URL or another array.
        array: The folder to create.
        columns: Names or patterns such as 'mean_*'. All numeric columns by default.
        exclude: Columns to leave out.
    """
    from onescan.api.arrays import write_array
    from onescan.cli.inputs import Input

    table = Input.of([file], how, text)
    chosen, excluded = table.split(columns) or None, table.split(exclude) or None
    write_array(table.data, array, columns=chosen, exclude=excluded, where=where, replace=replace)


@app.command
def store(saved: str, array: str, /, *, replace: Replace = False) -> None:
    """Store a saved summary's Γ, or a saved selection's chain.

    Args:
        saved: A file that `summarize -o` or `select -o` wrote.
        array: The folder to create.
    """
    from onescan.api.arrays import write_array
    from onescan.api.summaries import load

    write_array(load(saved), array, replace=replace)
