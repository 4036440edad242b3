"""Every feature of features.py through each interface, at three sizes, and beside a peer."""

import compileall
import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from features import FEATURES, Input
from measure import best_times, is_quick, print_table
from peers import NOT_RUN

import onescan
from onescan.postgres.install import install

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from databases import servers  # noqa: E402

TITLES = {
    "python": "Python",
    "shell": "Command line",
    "sklearn": "scikit-learn",
    "r": "R",
    "sql": "SQL",
}
# The first may load a kernel.
REPEATS = 4
PYTHON_IMPORTS = """
import numpy as np, pandas as pd, onescan, onescan.sklearn as ours
from sklearn.decomposition import PCA
from sklearn.feature_selection import r_regression
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor, Ridge
from sklearn.model_selection import cross_val_score
"""
R_LOOP = """
library(onescan); input <- file("stdin", "r")
while (length(code <- readLines(input, 1))) {
  answer <- tryCatch({ eval(parse(text = code), globalenv()); "done" },
                     packageNotFoundError = \\(e) "absent")
  cat(answer, "\n", sep = ""); flush(stdout())
}"""
R_TABLE = (
    "d <- as.data.frame(matrix(readBin('d.bin', 'double', file.size('d.bin') / 8), {rows})); "
    "names(d) <- readLines('d.names'); X <- as.matrix(d[startsWith(names(d), 'x')])"
)
Runner = Callable[[str], object]


def shell(code: str) -> None:
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(code, shell=True, capture_output=True, env=os.environ | {"PATH": path})
    if done.returncode == 127:
        raise ImportError(code)
    assert not done.returncode, done.stderr.decode()


@contextlib.contextmanager
def r_session() -> Iterator[Runner]:
    subprocess.run(["R", "CMD", "INSTALL", "-l", ".", ROOT / "r"], check=True, capture_output=True)
    variables = os.environ | {"R_LIBS": ".", "RETICULATE_PYTHON": sys.executable}
    Path("loop.R").write_text(R_LOOP)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["Rscript", "loop.R"], env=variables, **pipes) as session:

        def run(code: str) -> None:
            print(code, file=session.stdin, flush=True)
            if (answer := session.stdout.readline()) == "absent\n":
                raise ImportError(code)
            assert answer == "done\n", code

        yield run


@contextlib.contextmanager
def sql_session(names: dict) -> Iterator[Runner]:
    with servers.postgres() as server:
        if install(server.url(), server.folder).no_functions:
            raise servers.NotInstalledError
        with server.connect() as connection:

            def run(code: str) -> None:
                if names.get("stored") is not names["d"]:
                    onescan.write(names["d"], connection, "d", replace=True)
                    connection.execute("VACUUM (FREEZE, ANALYZE) d")
                    names["stored"] = names["d"]
                xs, scoring = names["X"].columns, "{scoring}" in code
                sums = ", ".join(f"sum({x})" for x in xs)
                scoring = scoring and names["fit"].sql("postgres", "d")
                connection.execute(code.format(xs=", ".join(xs), sums=sums, scoring=scoring))

            yield run


def open_input(given: Input, size: int, names: dict, runners: dict[str, Runner]) -> None:
    table = given.make(size)
    table.to_parquet("d.parquet", row_group_size=100_000)
    table.to_numpy(float).T.tofile("d.bin")
    Path("d.names").write_text("\n".join([*table, ""]))
    names |= {"d": table, "X": table.filter(regex="^x")}
    names["xs"] = " + ".join(names["X"])
    if "r" in runners:
        runners["r"](R_TABLE.format(rows=len(table)))


def prepare(feature: dict, names: dict, runners: dict[str, Runner]) -> None:
    if "model" in feature:
        exec(f"fit = {feature['model']}; fit.save('fit.onescan')", names)
        if "r" in runners:
            runners["r"]("fit <- onescan_load('fit.onescan')")
    if "sql" in feature and "sql" in runners:
        runners["sql"]("SELECT 1")  # Stores the table.
    exec(feature.get("before", ""), names)


def seconds(runner: Runner | None, code: str, repeats: int) -> float | None:
    """None if what it needs is not installed."""
    if runner is None:
        return None
    try:
        return best_times(partial(runner, code), repeats=repeats)[0]
    except ImportError:
        return None


def measure(features: dict[str, dict], steps: range) -> dict[tuple[str, str], list]:
    """The seconds at each size, by feature and interface."""
    names: dict = {}
    exec(PYTHON_IMPORTS, names)
    runners: dict[str, Runner] = dict.fromkeys(
        ("python", "sklearn"), lambda code: exec(code, names)
    )
    runners["shell"] = shell
    times: dict[tuple[str, str], list] = {}
    with contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.chdir(stack.enter_context(tempfile.TemporaryDirectory())))
        for name, session in {"r": r_session(), "sql": sql_session(names)}.items():
            with contextlib.suppress(
                OSError, subprocess.SubprocessError, servers.NotInstalledError
            ):
                runners[name] = stack.enter_context(session)
        for given in dict.fromkeys(feature["input"] for feature in features.values()):
            own = {title: one for title, one in features.items() if one["input"] is given}
            for step in steps:
                open_input(given, given.sizes[step], names, runners)
                for title, feature in own.items():
                    prepare(feature, names, runners)
                    jobs = {name: (name, feature[name]) for name in TITLES if feature.get(name)}
                    if step == 1:  # Start-up would hide the command's growth.
                        del jobs["shell"]
                    for column, (name, code) in (jobs | {"peer": feature["peer"][1:]}).items():
                        found = seconds(runners.get(name), code, REPEATS if steps[1:] else 1)
                        times.setdefault((title, column), []).append(found)
    return times


def cell(times: list | None) -> str:
    if times is None:
        return ""
    if None in times:
        return NOT_RUN
    small, large = (f"{1000 * one:,.{one < 0.01:d}f}" for one in (times[0], times[-1]))
    growth = f" ×{times[2] / times[1]:.1f}" if len(times) == 3 else ""
    return f"{small}, **{large}**{growth}"


def rows_of(features: dict[str, dict], times: dict) -> Iterator[list[str]]:
    for title, feature in features.items():
        given, ours, theirs = feature["input"], times[title, "python"], times[title, "peer"]
        yield [
            title,
            given.title.format(f"{given.sizes[0]:,} or {given.sizes[-1]:,}"),
            *(cell(times.get((title, name))) for name in TITLES),
            feature["peer"][0],
            cell(theirs),
            f"{ours[-1] / theirs[-1]:.2f}" if theirs[-1] else "",
        ]


def main() -> None:
    steps = range(1 if is_quick(__doc__) else 3)
    compileall.compile_dir(Path(onescan.__file__).parent, quiet=2)  # As an installed package is.
    times = measure(FEATURES, steps)
    header = ["Feature", "Input", *TITLES.values(), "Peer", "Its time", "Python ÷ peer"]
    title = "Milliseconds on the small input and **the large**, and the growth from a tenth of that"
    print_table(title, header, rows_of(FEATURES, times))


if __name__ == "__main__":
    main()
