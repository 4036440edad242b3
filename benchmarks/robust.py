"""What robust and clustered errors cost, from Parquet, beside pyfixest."""

import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from measure import best_times, is_quick, print_table, timed_process
from peers import NOT_RUN

import onescan

COLUMNS, GROUP_ROWS = [f"x{at}" for at in range(20)], 100_000
ONESCAN = """
import onescan
errors = onescan.regress(path, "y", columns, cluster=cluster).coefficients["se"]
"""
PYFIXEST = """
import pandas, pyfixest
data = pandas.read_parquet(path, columns=["y", *columns, *cluster])
errors = pyfixest.feols("y ~ " + "+".join(columns), data, vcov={"CRV1": "+".join(cluster)}).se()
"""


def write_table(path: Path, groups: int) -> None:
    """The clusters are in no order, which is the harder case."""
    rng, names = np.random.default_rng(0), [*COLUMNS, "y", "user", "day"]
    schema = pa.schema((name, pa.int64() if name in names[-2:] else pa.float64()) for name in names)
    with pq.ParquetWriter(path, schema, use_dictionary=False) as writer:
        for _ in range(groups):
            x = rng.normal(size=(len(COLUMNS), GROUP_ROWS))
            user, day = rng.integers([[1000 * groups], [365]], size=(2, GROUP_ROWS))
            y = x[:5].sum(axis=0) + rng.normal(size=GROUP_ROWS) * np.exp(x[0] / 2)
            writer.write_table(pa.table([*x, y, user, day], schema))


def costs(path: Path, repeats: int) -> list[list[str]]:
    regress, select = (partial(it, path, "y", COLUMNS) for it in (onescan.regress, onescan.select))
    jobs = {
        "`regress`, classical": partial(regress, errors="classical"),
        "`regress`, robust": regress,
        "`regress`, by `day`": partial(regress, cluster="day"),
        "`regress`, by `user`": partial(regress, cluster="user"),
        "`select`, classical": partial(select, errors="classical"),
        "`select`, checked": select,
        "`select`, by `user`": partial(select, cluster="user"),
    }
    seconds = best_times(*jobs.values(), repeats=repeats)
    return [
        [name, f"{own:.2f}", f"{own / seconds[0]:.1f}"]
        for name, own in zip(jobs, seconds, strict=True)
    ]


def timed(code: str, path: Path, cluster: list[str]) -> dict:
    given = str(path), COLUMNS, cluster
    return timed_process(f"path, columns, cluster = {given!r}\n{code}\nresult['se'] = [*errors]")


def race(path: Path, cluster: list[str]) -> list[str]:
    ours = timed(ONESCAN, path, cluster)
    row = [
        " and ".join(f"`{name}`" for name in cluster),
        f"{ours['seconds']:.1f}",
        f"{ours['peak_mb']:,.0f}",
    ]
    if not find_spec("pyfixest"):
        return [*row, NOT_RUN, "", "", "", ""]
    theirs = timed(PYFIXEST, path, cluster)
    ratios = (f"{theirs[name] / ours[name]:.1f}" for name in ("seconds", "peak_mb"))
    difference = np.abs(np.divide(ours["se"], theirs["se"]) - 1).max()
    return [
        *row,
        f"{theirs['seconds']:.1f}",
        f"{theirs['peak_mb']:,.0f}",
        *ratios,
        f"{difference:.0e}",
    ]


def main() -> None:
    groups, repeats = (1, 1) if is_quick(__doc__) else (100, 3)
    with tempfile.TemporaryDirectory() as folder:
        write_table(path := Path(folder, "table.parquet"), groups)
        title = f"{groups * GROUP_ROWS:,} rows and 20 columns, {1000 * groups:,} users and 365 days"
        print_table(title, ["Work", "Seconds", "Times the plain scan"], costs(path, repeats))
        header = ["Clusters", "Seconds", "Peak MB", "pyfixest: seconds", "Peak MB"]
        header += ["Times the time", "Times the memory", "Errors differ by"]
        rows = (race(path, cluster) for cluster in (["day"], ["user"], ["user", "day"]))
        print_table(
            "Clustered regression in a new process, beside pyfixest with its load", header, rows
        )


if __name__ == "__main__":
    main()
