import inspect
import io
import os
import signal
import subprocess
import sys

import duckdb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from waiting import has_worked, wait_until

import onescan
from onescan.cli import commands
from onescan.output.text import Excerpt, table_text

COMMAND = [sys.executable, "-m", "onescan"]


@pytest.fixture
def shell(shell, tmp_path, monkeypatch, wpbc_path):
    """Runs a command line in a folder that holds wpbc.csv."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "wpbc.csv").write_bytes(wpbc_path.read_bytes())
    return shell


@pytest.fixture
def wpbc(wpbc_path):
    return pd.read_csv(wpbc_path)


def line_of(data, x, y="time"):
    return np.polyfit(data[x], data[y], 1)


def test_the_first_papers_table_3(shell):
    found = shell("pca wpbc.csv --columns 'mean_*' --scale --components 2 --json").json
    paper = [
        [0.311, 0.008, 0.336, 0.313, 0.253, 0.374, 0.441, 0.456, 0.246, 0.158],
        [-0.396, -0.146, -0.370, -0.392, 0.371, 0.262, 0.091, -0.024, 0.309, 0.470],
    ]
    loadings = pd.DataFrame(found["loadings"]).set_index("name")
    assert found["n"] == 198
    assert_allclose(found["variances"], [4.534, 3.477], atol=5e-4)
    assert_allclose(loadings.T, paper, atol=0.0015)


def test_summaries_merge_and_serve_a_model(shell, wpbc):
    wpbc[:90].to_csv("a.csv", index=False)
    wpbc[90:].to_csv("b.csv", index=False)
    for name in "ab":
        shell(f"summarize {name}.csv --columns time tsize --by status -o {name}.onescan")
    shell("merge '?.onescan' -o both.onescan")
    for data in ("both.onescan", "a.onescan b.onescan", "a.csv b.csv"):
        found = shell(f"regress {data} -y time --columns tsize --by status --json").json
        assert [group["group"] for group in found["groups"]] == ["N", "R"]
        for group in found["groups"]:
            estimates = [row["estimate"] for row in group["coefficients"]]
            assert_allclose(estimates[::-1], line_of(wpbc[wpbc.status == group["group"]], "tsize"))
    assert "twice" in shell("merge a.onescan ./a.onescan", 1).err


def test_a_summary_as_json(shell, wpbc):
    found = shell("summarize wpbc.csv --columns time tsize --json").json
    assert_allclose(found["mean"], wpbc[found["names"]].mean())
    assert_allclose(pd.DataFrame(found["cov"]).set_index("name"), wpbc[["time", "tsize"]].cov())


@pytest.mark.parametrize(
    ("typed", "names"),
    [
        ("a b", ["a", "b"]),
        ("a --columns b", ["a", "b"]),
        ("'b, a'", ["b", "a"]),
        ("a,b", ["a,b"]),
        ("null", ["null"]),
        ("'[ab]'", ["a", "b"]),
    ],
)
def test_ways_to_name_columns(shell, typed, names):
    pd.DataFrame(np.eye(4), columns=["a", "b", "a,b", "null"]).to_parquet("t.parquet")
    assert shell(f"summarize t.parquet --columns {typed} --json").json["names"] == names


def test_each_row_is_predicted_by_its_groups_model(shell, wpbc):
    shell("regress wpbc.csv -y time --columns tsize --by status -o fits.onescan")
    found = pd.read_csv(io.StringIO(shell("predict fits.onescan wpbc.csv --keep tsize").out))
    for _, group in wpbc.groupby("status"):
        expected = np.polyval(line_of(group, "tsize"), group.tsize)
        assert_allclose(found.prediction[group.index], expected)
    wpbc.assign(status="X").to_csv("new.csv", index=False)
    assert "no model for the group 'X'" in shell("predict fits.onescan new.csv", 1).err


def test_a_saved_model_shows_predicts_and_gives_sql(shell, wpbc):
    printed = shell("regress wpbc.csv -y time --columns tsize -o fit.onescan").out
    expected = np.polyval(line_of(wpbc, "tsize"), wpbc.tsize)
    assert shell("show fit.onescan").out == printed
    shell("predict fit.onescan wpbc.csv --interval 0.9 -o out.parquet")
    assert_allclose(pd.read_parquet("out.parquet").prediction, expected)
    rows = shell("predict fit.onescan wpbc.csv --json").json["rows"]
    assert_allclose([row["prediction"] for row in rows], expected)
    sql = shell("show fit.onescan --sql duckdb --table wpbc").out
    assert_allclose(duckdb.from_df(wpbc).query("wpbc", sql).df().prediction, expected)


def test_tables_are_cut_on_screen_and_whole_in_files(shell):
    found = shell("pca wpbc.csv --by status --top 3 -o loadings.csv --export components=c.parquet")
    assert "largest 3 of 33 rows" in found.out and "status = R" in found.out
    assert found.err.count("Left out") == 2
    loadings = pd.read_csv("loadings.csv")
    assert loadings.shape == (66, 35) and [*loadings.columns[:3]] == ["status", "name", "PC1"]
    assert_allclose(pd.read_parquet("c.parquet").groupby("status").explained.sum(), 1)


def test_a_table_that_is_absent_loses_no_result(shell):
    found = shell("regress wpbc.csv -y time --export cross_validation=cv.csv", 1)
    assert "Coefficients" in found.out and "no table 'cross_validation'" in found.err


def test_join_and_where(shell, wpbc):
    wpbc = wpbc.rename(index="p{}".format)
    wpbc[["time", "status"]].to_csv("outcome.csv")
    wpbc[["tsize"]][::-1].to_csv("size.csv")
    line = "regress outcome.csv --join size.csv -y time --where \"status = 'R'\" --json"
    estimates = [row["estimate"] for row in shell(line).json["coefficients"]]
    assert_allclose(estimates[::-1], line_of(wpbc[wpbc.status == "R"], "tsize"))


@pytest.mark.parametrize("name", ["summarize", "pca", "regress", "select", "sensitivity", "screen"])
def test_options_mirror_the_library(name):
    command, function = (
        inspect.signature(getattr(module, name)).parameters for module in (commands, onescan)
    )
    library = inspect.signature(onescan.source).parameters | function
    library["id_pattern"] = inspect.signature(onescan.join).parameters["id_pattern"]
    assert command.keys() - {"output", "join"} == library.keys() - {"location"}
    for option in command.keys() - {"output", "join", "data"}:
        assert command[option].default == library[option].default


def test_screen(shell, wpbc):
    found = shell("screen wpbc.csv -y time --columns 'mean_*' --keep 3 --json").json
    expected = wpbc.filter(like="mean_").corrwith(wpbc.time).abs().nlargest(3)
    assert [row["name"] for row in found["ranking"]] == [*expected.index]


def test_names_stay_text_and_json_is_strict(shell, wpbc):
    names = {"tsize": "[bold]\x1b[2J", "mean_area": "=SUM(A1)"}
    wpbc[["time", *names]].rename(columns=names).assign(year=1).to_parquet("odd.parquet")
    found = shell("regress odd.parquet -y time -o table.csv")
    assert "[bold]\\x1b[2J" in found.out and "\x1b" not in found.out + found.err
    assert pd.read_csv("table.csv").name[2] == "'=SUM(A1)"
    assert shell("regress odd.parquet -y time --json").json["coefficients"][3]["se"] is None


def test_a_narrow_table_folds_and_clips_nothing():
    frame = pd.DataFrame([[123456789.0, -1.5e-9, 0.25]], ["a rather long name"], [*"xyz"])
    words = table_text(Excerpt(frame, *frame.shape), width=10).split()
    assert [word for word in words if word[-1].isdigit()] == ["123456789", "-1.500e-09", "0.2500"]
    assert words.count("rather") == 3


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("pca absent.csv", 1, "absent.csv"),
        ("pca --columns time wpbc.csv", 1, "Name the data"),
        ("pca wpbc.csv --components two", 2, "--components"),
        ("pca wpbc.csv --components 0", 1, "--components must be"),
        ("pca wpbc.csv --scael", 2, "--scael"),
        ("pca wpbc.csv --top 0", 2, "--top"),
        ("pca wpbc.csv --show loading", 1, "'loadings'"),
        ("regress wpbc.csv", 2, "-y"),
        ("regress wpbc.csv -y tiem", 1, "Did you mean 'time'"),
        ("regress wpbc.csv -y time --columns status", 1, "--factors"),
        ("show wpbc.csv", 1, "not a file that onescan saved"),
        ("pca absent.csv -o nowhere/out.onescan", 1, "Cannot write"),
        ("pca absent.csv --export loadings=out.xlsx", 1, "Cannot tell the format"),
        ("pca '*.csv' -o ./wpbc.csv", 1, "destroy the input"),
        ("predict absent.onescan wpbc.csv -o wpbc.csv", 1, "destroy the input"),
        ("postgresql://me:s3cret@localhost/db", 2, "***"),
        ("pca wpbc.csv --threads 'postgresql://me:s3cret @x@localhost/db'", 2, "***"),
        ("regress wpbc.csv -y 'host=localhost password=s3cret'", 1, "***"),
    ],
)
def test_mistakes(shell, wpbc_path, tmp_path, line, status, message):
    found = shell(line, status)
    assert message in found.err and "s3cret" not in found.err and not found.out
    assert (tmp_path / "wpbc.csv").read_bytes() == wpbc_path.read_bytes()


def test_saving_spares_a_file_of_another_kind(shell, tmp_path):
    (tmp_path / "shop.db").write_text("rows")
    assert "not a saved result" in shell("pca wpbc.csv -o shop.db", 1).err
    assert (tmp_path / "shop.db").read_text() == "rows"


def test_help_imports_nothing_heavy():
    script = """
import sys
from onescan.cli import commands, options, run
for line in ("--help", "--version", "select --help", "postgres --help", "tiledb --help"):
    assert run(line.split()) == 0
sys.exit(" ".join({"numpy", "pandas", "pyarrow", "numba"} & set(sys.modules)) or 0)
"""
    found = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (found.returncode, found.stderr) == (0, "")
    assert "--model-prior" in found.stdout


def test_a_closed_pipe_is_quiet_and_the_result_is_saved(wpbc_path, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    line = [*COMMAND, "summarize", wpbc_path, "-o", tmp_path / "saved"]
    found = subprocess.run(line, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (found.returncode, found.stderr) == (141, b"")
    assert onescan.load(tmp_path / "saved").n == 194


def test_ctrl_c_leaves_no_traceback_and_no_file(tmp_path):
    os.mkfifo(tmp_path / "rows.csv")
    line = [*COMMAND, "summarize", tmp_path / "rows.csv", "-o", tmp_path / "saved"]
    # Opening the pipe waits until the command is reading it.
    with subprocess.Popen(line, stderr=subprocess.PIPE) as job, (tmp_path / "rows.csv").open("w"):
        job.send_signal(signal.SIGINT)
        assert job.communicate(timeout=60)[1] == b"Interrupted.\n"
    assert job.returncode == 130 and not (tmp_path / "saved").exists()


def test_ctrl_c_ends_native_code_that_never_returns():
    script = """
import hashlib, onescan.cli
def run(arguments):
    print(flush=True)
    hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1)
onescan.cli.run = run
onescan.cli.main()
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as job:
        try:
            job.stdout.readline()
            wait_until(has_worked(job.pid, 0.15))
            assert job.poll() is None
            job.send_signal(signal.SIGINT)
            assert job.wait(30) == 130
        finally:
            job.kill()
