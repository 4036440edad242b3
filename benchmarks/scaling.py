"""How time and memory grow with the rows, groups, factor levels and files."""

import os
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from measure import best_times, in_new_process, is_quick, print_table
from pyarrow import parquet

import onescan

COLUMNS = 32
CAP = 10**9
# RLIMIT_DATA counts every private page that the process may write, in use or only reserved.
CAPPED_SCAN = """
import resource, time
resource.setrlimit(resource.RLIMIT_DATA, ({cap}, {cap}))
import onescan
onescan.summarize({first!r}, threads=2)
start = time.perf_counter()
result["n"] = onescan.summarize({pattern!r}, threads=2).n
result["seconds"] = time.perf_counter() - start
try:
    bytearray({cap})
    raise SystemExit("The cap does not bind on this machine.")
except MemoryError:
    pass
"""


def numbers(rows: int, columns: int) -> dict[str, np.ndarray]:
    values = np.random.default_rng(0).normal(size=(columns, rows))
    return {f"x{place}": column for place, column in enumerate(values)}


def linked(file: Path, copies: int) -> str:
    """A table of many files that takes the disk space of one."""
    folder = Path(tempfile.mkdtemp(dir=file.parent))
    for copy in range(copies):
        os.link(file, folder / f"{copy}.parquet")
    return str(folder / "*.parquet")


def written(folder: Path, rows: int) -> Path:
    file = folder / f"{rows}.parquet"
    table = pa.table(numbers(rows, COLUMNS))
    parquet.write_table(table, file, row_group_size=2**17, use_dictionary=False)
    return file


def longer_tables(folder: Path, rows: int) -> None:
    file, lines, first = written(folder, rows), [], None
    for copies in (4, 12, 40):
        code = CAPPED_SCAN.format(cap=CAP, first=str(file), pattern=linked(file, copies))
        run = in_new_process(code)
        assert run["n"] == rows * copies
        each = run["seconds"] / run["n"]
        first = first or each
        size = f"{file.stat().st_size * copies / CAP:.1f}"
        time = f"{run['seconds']:.2f}", f"{each / first:.2f}"
        lines.append([f"{run['n']:,}", size, *time, f"{run['peak_mb']:.0f}"])
    header = ["Rows", "Table ÷ cap", "Seconds", "Time a row ÷ the first's", "Peak MB"]
    print_table(f"Parquet, {COLUMNS} columns, memory capped at {CAP / 1e9:g} GB", header, lines)


def keyed(rows: int, columns: int, keys: int, gaps: bool) -> pa.Table:
    random, table = np.random.default_rng(1), numbers(rows, columns)
    if gaps:
        table["x0"][random.random(rows) < 0.1] = np.nan
    return pa.table(
        {**table, "key": random.integers(keys, size=rows), "kind": random.integers(5, size=rows)}
    )


def ten_times(folder: Path, rows: int, groups: int) -> None:
    cases = {
        "Groups, 8 columns": (rows, 8, groups, {"by": "key"}),
        "Groups, 8 columns and a factor": (rows, 8, groups, {"by": "key", "factors": "kind"}),
        "Groups, 8 columns, imputing": (rows, 8, groups, {"by": "key", "missing": "mean"}),
        "Groups, 100 columns": (rows // 8, 100, groups // 10, {"by": "key"}),
        "Factor levels, 8 columns": (rows, 8, groups // 10, {"factors": "key"}),
    }
    lines = []
    for title, (length, columns, count, options) in cases.items():
        tables = (keyed(length, columns, n, "missing" in options) for n in (count, 10 * count))
        jobs = [partial(onescan.summarize, table, **options) for table in tables]
        lines.append(compared(title, length, count, jobs))
    count, length = groups // 10, rows // groups
    few, many = linked(written(folder, 10 * length), count), linked(written(folder, length), groups)
    jobs = [partial(onescan.summarize, files) for files in (few, many)]
    lines.append(compared(f"Parquet files, {COLUMNS} columns", rows, count, jobs))
    header = ["More of", "Rows", "From, to", "Seconds", "Ratio", "Each one more, ms"]
    print_table("Ten times as many, in the same rows", header, lines)


def compared(title: str, rows: int, count: int, jobs: list) -> list[str]:
    few, many = best_times(*jobs, repeats=2)
    times = f"{few:.2f}, {many:.2f}", f"{many / few:.1f}", f"{(many - few) / (9 * count) * 1e3:.2f}"
    return [title, f"{rows:,}", f"{count:,}, {10 * count:,}", *times]


def main() -> None:
    quick = is_quick(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        longer_tables(Path(folder), 2000 if quick else 1_000_000)
        ten_times(Path(folder), *((4000, 20) if quick else (2_000_000, 1000)))


if __name__ == "__main__":
    main()
