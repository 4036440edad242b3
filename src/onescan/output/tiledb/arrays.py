"""The layout of each array that onescan writes. A table's samples always lie along `row`."""

import json
import math
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from onescan.core import progress
from onescan.core.arrays import Floats
from onescan.core.errors import DataError, TooLargeError
from onescan.sources.base import Block
from onescan.sources.tiledb.engine import LABEL_KEY

# Labels are metadata, which TileDB loads whole.
MOST_LABELS = 10_000_000
_TILE_CELLS = 2**17
_STRIPE_CELLS = 2**22
_MOST_TILE_ROWS = 4096
_DRAWS_A_WRITE = 2**21


def write_rows(
    tiledb: Any, path: Path, blocks: Iterable[Block], names: Sequence[str], label: str | None
) -> tuple[int, int]:
    """A dense array of the blocks' numbers, with the cells of `label` as row labels. Its shape."""
    count, labels = 0, []
    # A dense array's shape comes first, and only a full read tells the number of rows.
    with tempfile.TemporaryFile(dir=path.parent) as spool:
        for block in blocks:
            spool.write(np.ascontiguousarray(block.values.T).data)
            count += len(block)
            if label is not None:
                labels += block.cells[label].cast("string").to_pylist()
                if count > MOST_LABELS:
                    raise TooLargeError(
                        f"An array keeps up to {MOST_LABELS:,} row labels. "
                        f"Store the table without them, by excluding {label!r}."
                    )
        if not count:
            raise DataError("There are no rows to store.")
        metadata = {"columns": _json(names)}
        if label is not None:
            metadata |= {"rows": _json([text or "" for text in labels]), LABEL_KEY: label}
        height = _create_dense(tiledb, path, (count, len(names)), "value")
        with tiledb.open(str(path), "w") as array:
            _copy_stripes(spool, array, height)
            array.meta.update(metadata)
    return count, len(names)


def write_gamma(tiledb: Any, path: Path, gamma: pd.DataFrame) -> None:
    _create_dense(tiledb, path, gamma.shape, "gamma")
    with tiledb.open(str(path), "w") as array:
        array[:, :] = np.ascontiguousarray(gamma.to_numpy())
        array.meta.update(dict.fromkeys(("rows", "columns"), _json(list(gamma.columns))))


def write_chain(tiledb: Any, path: Path, draws: pd.DataFrame) -> None:
    """A sparse array with a cell for each chain, sweep and variable that was in the model."""
    packed = tiledb.FilterList([tiledb.ZstdFilter()])
    counts = [
        tiledb.Dim(name, (0, 2**40), tile=tile, dtype=np.int64, filters=packed)
        for name, tile in (("chain", 1), ("sweep", 2**16))
    ]
    domain = tiledb.Domain(*counts, tiledb.Dim("variable", dtype="ascii", filters=packed))
    included = tiledb.Attr("included", dtype=np.uint8, filters=packed)
    tiledb.Array.create(str(path), tiledb.ArraySchema(domain, [included], sparse=True))
    # A draw of the empty model has no cell, so the chains' lengths are given too.
    lengths = (draws.groupby("chain")["sweep"].max() + 1).tolist()
    draws = draws.dropna(subset="variable")
    codes, names = pd.factorize(draws["variable"])
    encoded = np.array([name.encode() for name in names], dtype=object)
    chains, sweeps = (draws[name].to_numpy(np.int64) for name in ("chain", "sweep"))
    with tiledb.open(str(path), "w") as array:
        array.meta["sweeps"] = json.dumps(lengths)
        for start in range(0, len(draws), _DRAWS_A_WRITE):
            at = slice(start, start + _DRAWS_A_WRITE)
            array[chains[at], sweeps[at], encoded[codes[at]]] = np.ones(len(codes[at]), np.uint8)


def _create_dense(tiledb: Any, path: Path, shape: tuple[int, int], attribute: str) -> int:
    """Returns the tiles' height, chosen so that a row of tiles fits in memory at any width."""
    height = _even(shape[0], min(_MOST_TILE_ROWS, max(8, _STRIPE_CELLS // shape[1])))
    tiles = height, _even(shape[1], _TILE_CELLS // height)
    dims = [
        tiledb.Dim(name, (0, size - 1), tile=tile, dtype=np.int64)
        for name, size, tile in zip(("row", "column"), shape, tiles, strict=True)
    ]
    schema = tiledb.ArraySchema(tiledb.Domain(*dims), [tiledb.Attr(attribute, dtype=np.float64)])
    tiledb.Array.create(str(path), schema)
    return height


def _even(size: int, most: int) -> int:
    """A tile extent of at most `most` that leaves little padding in the last tile."""
    return math.ceil(size / math.ceil(size / most))


def _copy_stripes(spool: IO[bytes], array: Any, height: int) -> None:
    count, width = array.shape
    step = height * max(1, 2 * _STRIPE_CELLS // (height * width))
    spool.seek(0)
    with progress.task("Writing tiles", count) as advance:
        for start in range(0, count, step):
            rows: Floats = np.frombuffer(spool.read(8 * step * width)).reshape(-1, width)
            array[start : start + len(rows), :] = rows
            advance(len(rows))


def _json(names: Sequence[str]) -> str:
    return json.dumps(names, ensure_ascii=False)
