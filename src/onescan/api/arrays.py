"""Storing tables, summaries and chains as TileDB arrays."""

from contextlib import closing
from typing import Any

from onescan.core import archive, progress
from onescan.core.atomic import PathLike
from onescan.core.errors import Error
from onescan.core.inputs import inputs_of
from onescan.core.words import counted, listed
from onescan.output.tiledb.arrays import write_chain, write_gamma, write_rows
from onescan.output.tiledb.folder import drafting
from onescan.scan.clean import request_for
from onescan.scan.options import Columns, ReadOptions, make_plan
from onescan.sources.base import Request
from onescan.sources.locate import source
from onescan.sources.tiledb.engine import RESULT_FILE
from onescan.summary.summary import Summary


def write_array(
    thing: object,
    path: PathLike,
    *,
    columns: Columns = None,
    exclude: Columns = None,
    where: str | None = None,
    replace: bool = False,
) -> None:
    """Store a table's numeric columns, a summary's Γ or a selection's chain as a TileDB array.

    Only an array is ever overwritten, and only with `replace`. A failed write leaves it whole.
    """
    thing = archive.loaded(thing)
    if not isinstance(thing, archive.Saveable):
        _write_table(thing, path, columns, {"exclude": exclude, "where": where}, replace)
        return
    inputs_of(thing).check_output(path)
    if isinstance(thing, Summary) and columns is not None:
        thing, columns = thing[columns], None
    if any(option is not None for option in (columns, exclude, where)):
        raise Error("`where` and `exclude` apply only to a table, and `columns` also to a summary.")
    with drafting(path, replace) as (tiledb, draft):
        if isinstance(thing, Summary):
            write_gamma(tiledb, draft, thing.gamma())
        else:
            write_chain(tiledb, draft, _draws(thing).to_frame())
        thing.save(draft / RESULT_FILE)


def _draws(result: Any) -> Any:
    kind = type(result).__name__
    if kind != "Selection":
        raise Error(f"An array holds a table, one summary or one selection, not a {kind}.")
    if not len(draws := result.draws):
        raise Error("This selection is exact, so it has no chain. Use its `save`, or a sampler.")
    return draws


def _write_table(
    data: object, path: PathLike, columns: Columns, options: ReadOptions, replace: bool
) -> None:
    with drafting(path, replace) as (tiledb, draft):
        table = source(data, where=options.get("where"))
        inputs_of(table).check_output(path)
        plan, label = make_plan(table, columns, options), table.schema.label
        if label in table.names.all(options.get("exclude")):
            label = None
        cells = () if label is None else (label,)
        request = Request(plan.numbers, cells, request_for(plan).block_rows, plan.threads)
        with closing(table.map(request, list)) as parts:
            blocks = (block for part in parts for block in part)
            rows, width = write_rows(tiledb, draft, blocks, plan.numbers, label)
    progress.note(f"Stored {counted(rows, 'row')} and {counted(width, 'column')} in {path}.")
    kept_label = label or "(no name)"
    if left_out := [name for name in plan.left_out if name != kept_label]:
        progress.note(f"Left out {listed(left_out)}: an array holds only numbers.")
