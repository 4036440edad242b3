"""Text files: a tall CSV against DuckDB's bare scan, and wide files against their width."""

import tempfile
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
from measure import best_times, in_new_process, is_quick, print_table
from pyarrow import csv

import onescan

SAMPLES = 250

HOLD = """
import time, onescan
from onescan.scan.hold import held_rows
from onescan.scan.open import open_dataset
start = time.process_time(), time.perf_counter()
source = onescan.source({path!r}, transposed={transposed})
held_rows(open_dataset(source, None, {{}}), "")
result = {{"cpu": time.process_time() - start[0], "seconds": time.perf_counter() - start[1]}}
"""


def write_tall(path: Path, rows: int, columns: int) -> None:
    rng, names = np.random.default_rng(0), [f"x{column}" for column in range(columns)]
    with csv.CSVWriter(path, pa.schema(dict.fromkeys(names, pa.float64()))) as writer:
        for _ in range(10):
            writer.write(pa.table(list(rng.normal(size=(columns, rows // 10)).round(6)), names))


def write_labelled(path: Path, rows: list[str], columns: list[str]) -> None:
    """Rows repeat after a few, since formatting numbers would take longer than reading them."""
    values = np.random.default_rng(0).normal(size=(5, len(columns))).round(3)
    lines = [",".join(map(str, row)) for row in values.tolist()]
    with path.open("w") as file:
        file.write(",".join(["", *columns]) + "\n")
        file.writelines(f"{name},{lines[at % len(lines)]}\n" for at, name in enumerate(rows))


def tall(path: Path, rows: int, columns: int) -> list[object]:
    write_tall(path, rows, columns)
    bare, ours = best_times(
        lambda: duckdb.read_csv(str(path)).aggregate("sum(columns(*))").fetchall(),
        lambda: onescan.summarize(path),
        repeats=5,
    )
    peak = in_new_process(f"import onescan; onescan.summarize({str(path)!r})")["peak_mb"]
    size = f"{path.stat().st_size / 1e6:,.0f}"
    return [
        f"{rows:,} × {columns}",
        size,
        f"{bare:.2f}",
        f"{ours:.2f}",
        f"{ours / bare:.2f}",
        f"{peak:,.0f}",
    ]


def wide(path: Path, markers: int, transposed: bool) -> list[object]:
    axes = [[f"s{at}" for at in range(SAMPLES)], [f"m{at}" for at in range(markers)]]
    write_labelled(path, *(reversed(axes) if transposed else axes))
    run = in_new_process(HOLD.format(path=str(path), transposed=transposed))
    return [
        f"{markers:,} in {'rows' if transposed else 'columns'}",
        f"{run['seconds']:.1f}",
        f"{1e9 * run['cpu'] / (SAMPLES * markers):.0f}",
        f"{run['peak_mb']:,.0f}",
        f"{8 * SAMPLES * markers / 1e6:,.0f}",
    ]


def main() -> None:
    quick = is_quick(__doc__)
    shapes = [(20_000, 8)] if quick else [(500_000, 32), (2_000_000, 32), (500_000, 128)]
    widths = [2000] if quick else [10_000, 100_000, 1_000_000]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        print_table(
            "A summary of a tall CSV file",
            ["Rows × columns", "MB", "DuckDB's bare scan (s)", "onescan (s)", "Ratio", "Peak MB"],
            [tall(path, *shape) for shape in shapes],
        )
        print_table(
            f"Reading {SAMPLES} samples of a wide CSV file into memory",
            ["Markers", "Seconds", "CPU ns a cell", "Peak MB", "MB as float64"],
            [wide(path, markers, flipped) for flipped in (False, True) for markers in widths],
        )


if __name__ == "__main__":
    main()
