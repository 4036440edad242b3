"""PostgreSQL's table functions, as someone with only SQL uses them."""

import re
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from contract import table
from databases.stores import PACKED
from numpy.testing import assert_allclose
from waiting import has_worked, wait_until

import onescan

psycopg = pytest.importorskip("psycopg")

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def printed(functions):
    """The rows that psql prints for each SELECT in the docs."""
    page = (ROOT / "docs" / "postgresql.md").read_text()
    script = "\\echo ---\n".join(re.findall(r"```sql\n(.*?)```", page, re.DOTALL))
    out = functions.server.client(
        "psql", "shop", "-XqAt", "-v", "ON_ERROR_STOP=1", input=script, cwd=ROOT
    )
    return [[line.split("|") for line in part.splitlines()] for part in out.split("---\n")]


def test_the_first_papers_table_3(printed):
    paper = [
        [0.311, 0.008, 0.336, 0.313, 0.253, 0.374, 0.441, 0.456, 0.246, 0.158],
        [-0.396, -0.146, -0.370, -0.392, 0.371, 0.262, 0.091, -0.024, 0.309, 0.470],
    ]
    assert_allclose([float(row[1]) for row in printed[1][::10]], [4.534, 3.477], atol=5e-4)
    assert_allclose([float(row[3]) for row in printed[1]], np.ravel(paper), atol=0.0015)


def test_the_first_papers_table_4(printed):
    assert len(printed[2]) == 10
    assert [(variables, round(float(chance), 6)) for variables, chance in printed[2][:3]] == [
        ("{texture,concavity,fractaldim}", 0.080004),
        ("{radius,texture,perimeter,fractaldim}", 0.071206),
        ("{texture,compactness,fractaldim}", 0.040908),
    ]


def test_regression_on_merged_summaries(printed, wpbc_path):
    wpbc = pd.read_csv(wpbc_path)
    design = np.column_stack([np.ones(len(wpbc)), wpbc.mean_area, wpbc.mean_texture])
    expected = np.linalg.lstsq(design, wpbc.time)[0]
    assert_allclose([float(row[1]) for row in printed[3][-3:]], expected, rtol=1e-9)


def test_a_selection_with_a_factor_after_a_subtraction(printed, wpbc_path):
    rows = (
        pd.read_csv(wpbc_path)
        .query("mean_radius <= 17")
        .rename(columns=lambda c: c.removeprefix("mean_"))
    )
    expected = onescan.select(
        rows, "time", ["area", "texture"], factors="status", errors="classical"
    )
    found = {name: [float(pip), float(mean)] for name, pip, mean in printed[4]}
    assert set(found) == {"area", "texture", "status[R]"}
    for label, numbers in found.items():
        pip = expected.inclusion.pip[label.removesuffix("[R]")]
        assert_allclose(numbers, [pip, expected.coefficients["mean"][label]], rtol=1e-8)


def test_inclusion_and_covariance_as_rows(functions):
    frame = table()
    summary = (
        f"(SELECT onescan.summarize(ARRAY[a, b, c, k]) FROM {functions.put(frame)}), '{{a,b,c,k}}'"
    )
    found = functions.run(f"SELECT * FROM onescan.select({summary}, 'b', always => '{{c}}')")
    expected = onescan.select(frame, "b", always="c").inclusion.pip
    assert_allclose(found.set_index("variable").pip[expected.index], expected, rtol=1e-9)
    assert found.converged.all()
    pairs = functions.run(f"SELECT * FROM onescan.covariance({summary})")
    assert_allclose(pairs.covariance, frame.cov().to_numpy().ravel())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("pca('{1,2,NULL}'::float8[], '{a}')", "not a result"),
        (f"pca(ARRAY{PACKED}, '{{a}}')", "array of 2 names"),
        (f"pca(ARRAY{PACKED}, '{{a,a}}')", "more than one column named 'a'"),
        (f"pca(ARRAY{[*PACKED[:-2], 9, 3]}, '{{a,b}}')", "no table has such covariances"),
        (f"pca(ARRAY{[*PACKED[:-3], 0, 1, 3]}, '{{a,b}}')", "no table has such covariances"),
        (f"regress(ARRAY{PACKED}, '{{a,b}}', 'z')", "no column 'z'"),
        (f"select(ARRAY{PACKED}, '{{a,b}}', 'a', prior => 'flat')", "flat"),
    ],
)
def test_a_mistake_in_a_table_function_is_named(server_session, call, message):
    with pytest.raises(psycopg.DataError, match=message):
        server_session.execute(f"SELECT * FROM onescan.{call}")


def test_fuzzed_summaries_never_crash_a_table_function(server_session):
    rng, outcomes = np.random.default_rng(2), set()
    odd = [0, 1e-320, 1e-150, 0.5, 3, -7, 1e18, 1e150, 1e300, -1e300]
    for _ in range(40):
        packed = np.array(PACKED, float)
        packed[rng.integers(2, len(packed), size=2)] = rng.choice(odd, 2)
        for call in ("pca({})", "regress({}, 'a')", "select({}, 'a')"):
            statement = "SELECT * FROM onescan." + call.format("%b, '{a,b}'")
            try:
                outcomes.add(bool(server_session.execute(statement, [packed.tolist()]).fetchall()))
            except psycopg.errors.InvalidParameterValue:
                outcomes.add("refused")
    # No rows, with a warning, is the answer for a sound summary that cannot be fitted.
    assert outcomes - {False} == {True, "refused"}


def test_a_selection_can_be_cancelled_or_killed(functions, server_session):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(99, 33))).add_prefix("x")
    name = functions.put(frame)

    def select(count):
        columns = ", ".join(frame.columns[:count])
        summary = f"(SELECT onescan.summarize(ARRAY[{columns}]) FROM {name}), '{{{columns}}}'"
        call = f"SELECT * FROM onescan.select({summary}, 'x0', sampler => 'exact')"
        return server_session.execute(call).fetchall()

    def stop_once(is_running, stop):
        wait_until(is_running)
        other.execute(f"SELECT pg_{stop}_backend({pid})")

    errors, pid = psycopg.errors, server_session.info.backend_pid
    with functions.connect() as other:
        for stop, error in (("cancel", errors.QueryCanceled), ("terminate", errors.AdminShutdown)):
            assert len(select(4)) == 3
            threading.Thread(target=stop_once, args=[has_worked(pid), stop]).start()
            with pytest.raises(error):
                select(33)
        # Had the backend crashed on its way out, the server would have dropped every session.
        wait_until(lambda: not psutil.pid_exists(pid))
        other.execute("SELECT pg_sleep(0.5)")
