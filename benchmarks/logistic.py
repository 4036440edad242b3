"""Logistic regression from Parquet, beside glum and pyfixest with their loads."""

import tempfile
from importlib.util import find_spec
from pathlib import Path
from subprocess import TimeoutExpired

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from measure import is_quick, print_table, timed_process
from peers import LIMIT, NOT_RUN, STOPPED

COLUMNS, GROUP_ROWS = [f"x{at}" for at in range(20)], 100_000
ONESCAN = """
import onescan
slopes = onescan.regress(path, "y", family="logistic", errors={!r}).coefficients["estimate"][1:]
"""
GLUM = """
import glum, pandas
data = pandas.read_parquet(path)
y = data.pop("y")
slopes = glum.GeneralizedLinearRegressor(family="binomial", alpha=0).fit(data, y).coef_
"""
PYFIXEST = """
import pandas, pyfixest
data = pandas.read_parquet(path)
formula = "y ~ " + "+".join(data.columns[:-1])
slopes = pyfixest.feglm(formula, data, family="logit", vcov="hetero").coef()[1:]
"""
RUNS = {
    "onescan, robust errors": ("onescan", ONESCAN.format("robust")),
    "onescan, classical errors": ("onescan", ONESCAN.format("classical")),
    "glum, no errors": ("glum", GLUM),
    "pyfixest, robust errors": ("pyfixest", PYFIXEST),
}


def write_table(path: Path, groups: int) -> None:
    rng = np.random.default_rng(0)
    schema = pa.schema([*((name, pa.float64()) for name in COLUMNS), ("y", pa.int64())])
    with pq.ParquetWriter(path, schema, use_dictionary=False) as writer:
        for _ in range(groups):
            x = rng.normal(size=(len(COLUMNS), GROUP_ROWS))
            y = rng.logistic(size=GROUP_ROWS) < x[:5].sum(axis=0) / 2 - 1
            writer.write_table(pa.table([*x, y.astype(int)], schema))


def timed(code: str, path: Path, repeats: int) -> dict | str:
    """The quickest run, so that none pays for compiling or for a cold disk."""
    script = f"path = {str(path)!r}\n{code}\nresult['slopes'] = [*slopes]"
    try:
        runs = [timed_process(script, LIMIT) for _ in range(repeats)]
    except TimeoutExpired:
        return STOPPED
    return min(runs, key=lambda run: run["seconds"])


def row(name: str, run: dict | str, ours: dict) -> list[str]:
    if isinstance(run, str):
        return [name, run, "", "", ""]
    seconds, difference = run["seconds"], np.abs(np.subtract(run["slopes"], ours["slopes"])).max()
    times = f"{seconds / ours['seconds']:.1f}"
    return [name, f"{seconds:.1f}", f"{run['peak_mb']:,.0f}", times, f"{difference:.0e}"]


def main() -> None:
    groups, repeats = (1, 1) if is_quick(__doc__) else (100, 2)
    with tempfile.TemporaryDirectory() as folder:
        write_table(path := Path(folder, "table.parquet"), groups)
        runs = {
            name: timed(code, path, repeats) if find_spec(package) else NOT_RUN
            for name, (package, code) in RUNS.items()
        }
    ours = next(iter(runs.values()))
    print_table(
        f"{groups * GROUP_ROWS:,} rows and 20 columns, in a new process",
        ["Program", "Seconds", "Peak MB", "Times the time", "Slopes differ by"],
        (row(name, run, ours) for name, run in runs.items()),
    )


if __name__ == "__main__":
    main()
