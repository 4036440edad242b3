"""Regression with absorbed fixed effects, from Parquet, beside pyfixest."""

import tempfile
from importlib.util import find_spec
from pathlib import Path
from subprocess import TimeoutExpired

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from measure import is_quick, print_table, timed_process
from peers import LIMIT, NOT_RUN, STOPPED

COLUMNS, GROUP_ROWS = [f"x{at}" for at in range(10)], 100_000
IDS = ["worker", "day", "firm"]
ONESCAN = """
import onescan
table = onescan.regress(path, "y", columns, absorb=absorb, cluster=cluster).coefficients
found = table["estimate"], table["se"]
"""
PYFIXEST = """
import pandas, pyfixest
data = pandas.read_parquet(path, columns=["y", *columns, *absorb])
formula = f"y ~ {'+'.join(columns)} | {'+'.join(absorb)}"
fit = pyfixest.feols(formula, data, vcov={"CRV1": cluster} if cluster else "hetero")
found = fit.coef(), fit.se()
"""
CASES = [(IDS[:1], None), (IDS[:1], "worker"), (IDS[:2], None), (IDS[::2], "firm")]


def write_table(path: Path, groups: int) -> None:
    """Rows in no order. A worker has ten on average, and one row in twenty is at another firm."""
    rng, workers = np.random.default_rng(0), groups * GROUP_ROWS // 10
    fields = [(name, pa.float64()) for name in [*COLUMNS, "y"]] + [(it, pa.int64()) for it in IDS]
    with pq.ParquetWriter(path, schema := pa.schema(fields), use_dictionary=False) as writer:
        for _ in range(groups):
            worker, day, other = rng.integers([[workers], [365], [workers]], size=(3, GROUP_ROWS))
            firm = np.where(rng.random(GROUP_ROWS) < 0.05, other, worker) // 20
            effects = np.sin(worker) + np.sin(day) + np.sin(firm)
            x = rng.normal(size=(len(COLUMNS), GROUP_ROWS)) + effects
            y = x.sum(axis=0) + effects + rng.normal(size=GROUP_ROWS)
            writer.write_table(pa.table([*x, y, worker, day, firm], schema))


def timed(code: str, *given: object) -> dict:
    return timed_process(
        f"path, columns, absorb, cluster = {given!r}\n{code}\n"
        "result['found'] = [[*own] for own in found]",
        LIMIT,
    )


def race(path: Path, absorb: list[str], cluster: str | None) -> list[str]:
    ours = timed(ONESCAN, str(path), COLUMNS, absorb, cluster)
    row = [" and ".join(f"`{name}`" for name in absorb), f"By `{cluster}`" if cluster else "HC1"]
    row += [f"{ours['seconds']:.1f}", f"{ours['peak_mb']:,.0f}"]
    if not find_spec("pyfixest"):
        return [*row, NOT_RUN, "", "", "", ""]
    try:
        theirs = timed(PYFIXEST, str(path), COLUMNS, absorb, cluster)
    except TimeoutExpired:
        return [*row, STOPPED, "", "", "", ""]
    row += [f"{theirs['seconds']:.1f}", f"{theirs['peak_mb']:,.0f}"]
    row += [f"{theirs[name] / ours[name]:.1f}" for name in ("seconds", "peak_mb")]
    return [*row, f"{np.abs(np.divide(ours['found'], theirs['found']) - 1).max():.0e}"]


def main() -> None:
    groups = 1 if is_quick(__doc__) else 100
    with tempfile.TemporaryDirectory() as folder:
        write_table(path := Path(folder, "table.parquet"), groups)
        rows = groups * GROUP_ROWS
        title = f"{rows:,} rows and 10 columns: {rows // 10:,} workers, {rows // 200:,} firms"
        header = ["Absorbed", "Errors", "Seconds", "Peak MB", "pyfixest: seconds", "Peak MB"]
        header += ["Times the time", "Times the memory", "Results differ by"]
        print_table(f"{title} and 365 days", header, (race(path, *case) for case in CASES))


if __name__ == "__main__":
    main()
