"""A TileDB array's summary beside a bare read of its tiles, with the summary's peak memory."""

import importlib.util
import shutil
import tempfile
from pathlib import Path

import numpy as np
from measure import best_times, in_new_process, is_quick, print_table

import onescan

WIDTH = 128
READ_CELLS = 2**21


def slabs(shape: tuple[int, int], tiles: tuple[int, int]) -> list[tuple[slice, slice]]:
    """Runs of whole tiles, about 16 MB each."""
    width = min(shape[1], tiles[1] * max(1, READ_CELLS // (tiles[0] * tiles[1])))
    height = tiles[0] * max(1, READ_CELLS // (tiles[0] * width))
    return [
        np.s_[top : min(top + height, shape[0]), left : min(left + width, shape[1])]
        for top in range(0, shape[0], height)
        for left in range(0, shape[1], width)
    ]


def write(path: str, shape: tuple[int, int], tiles: tuple[int, int], sparse: bool) -> None:
    import tiledb

    dims = [
        tiledb.Dim(name, (0, size - 1), tile=tile, dtype=np.int64)
        for name, size, tile in zip("ij", shape, tiles, strict=True)
    ]
    schema = tiledb.ArraySchema(tiledb.Domain(*dims), [tiledb.Attr("v")], sparse=sparse)
    tiledb.Array.create(path, schema)
    rng = np.random.default_rng(0)
    with tiledb.open(path, "w") as array:
        for down, across in slabs(shape, tiles):
            values = rng.random((down.stop - down.start, across.stop - across.start))
            if sparse:
                i, j = np.nonzero(values < 0.05)
                array[i + down.start, j + across.start] = values[i, j]
            else:
                array[down, across] = values


def race(path: str, shape: tuple[int, int], tiles: tuple[int, int], flip: bool) -> list[str]:
    import tiledb

    def bare() -> None:
        with tiledb.open(path) as array:
            for slab in slabs(shape, tiles):
                array[slab]

    own, read = best_times(lambda: onescan.summarize(onescan.source(path, transposed=flip)), bare)
    job = f"import onescan; onescan.summarize(onescan.source({path!r}, transposed={flip}))"
    peak = in_new_process(job)["peak_mb"]
    return [f"{own:.2f} s", f"{read:.2f} s", f"{own / read:.2f}", f"{peak:,.0f} MB"]


def main() -> None:
    rows = 20_000 if is_quick(__doc__) else 1_000_000
    if importlib.util.find_spec("tiledb") is None:
        print("TileDB: not run, as tiledb is not installed.")
        return
    cases = {
        "Dense, tiles of 4,096 rows × 32": ((rows, WIDTH), (4096, 32), False, False),
        "Dense, variables in rows": ((WIDTH, rows), (32, 4096), True, False),
        "Dense, each variable one tile": ((WIDTH, rows), (1, rows), True, False),
        "Sparse, 5% filled": ((rows, WIDTH), (4096, WIDTH), False, True),
    }
    results = []
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "array"))
        for name, (shape, tiles, flip, sparse) in cases.items():
            write(path, shape, tiles, sparse)
            results.append([name, *race(path, shape, tiles, flip)])
            shutil.rmtree(path)
    header = ["Array", "Summary", "Bare read", "Ratio", "Peak memory"]
    print_table(f"Summary of a TileDB array of {rows:,} × {WIDTH}", header, results)


if __name__ == "__main__":
    main()
