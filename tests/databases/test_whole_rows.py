"""The aggregate over whole rows, and its summaries with names, on both versions of PostgreSQL."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from databases.stores import PARALLEL
from numpy.testing import assert_allclose

import onescan
from onescan.cli import run
from onescan.scan.aggregated import from_fields

psycopg = pytest.importorskip("psycopg")

FACTORS = ["shop", "kind", "country"]
# The summary of (a, f) in the rows (1, 'u') and (3, 'u').
SUMS = [2, 3, 2, 0, 2, 0, 1, 0, 0, 0, 0, 0, 0, 2, 0, 1, 0, 0, 0, 2, 0, 0, 0, 0, 0]


def sales(rows=900):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "shop": rng.choice([f"s{at}" for at in range(20)], rows),
            "x": rng.normal(1e8, 1, rows),
            "kind": rng.choice(["10", "9", "", "é", "a", "A", "a ", 'q"{,}'], rows),
            "country": "only",
            "part": rng.integers(3, size=rows),
            "w": rng.integers(4, size=rows).astype(float),
        }
    )
    frame["y"] = frame.x - 1e8 + (frame.kind == "a") + rng.normal(size=rows)
    frame.loc[frame.part == 2, "shop"] += " new"
    frame.loc[::17, "x"] = frame.loc[::19, "kind"] = frame.loc[::23, "w"] = None
    frame.loc[0, "shop"] = "seen only in a dropped row"
    return frame


class Psql:
    """One connection, since each new one imports onescan anew."""

    def __init__(self, store, connection):
        self.store, self.run, self.messages = store, connection.execute, []
        connection.add_notice_handler(
            lambda said: self.messages.append(f"{said.severity}: {said.message_primary}")
        )
        store.put(sales(), "sales")

    def summary(self, query):
        return from_fields(self.run(f"SELECT to_json(({query}))").fetchone()[0])

    def frame(self, query):
        self.messages.clear()
        cursor = self.run(query)
        return pd.DataFrame(cursor.fetchall(), columns=[one.name for one in cursor.description])


@pytest.fixture(scope="module", params=["functions", "newest"])
def psql(request):
    store = request.getfixturevalue(request.param)
    with store.connect() as connection:
        yield Psql(store, connection)


def of(columns, where="true", arguments=""):
    rows = f"(SELECT {columns} FROM sales WHERE {where}) t"
    return f"SELECT onescan.summarize(t{arguments}) s FROM {rows}"


def assert_is_of(summary, frame, **weights):
    factors = [name for name in FACTORS if name in frame]
    columns = pd.get_dummies(frame, columns=factors, prefix_sep="[", dtype=float)
    columns = columns.rename(columns=lambda name: name + "]" * ("[" in name))
    assert sorted(summary.names) == sorted(columns)
    values = columns[list(summary.names)].to_numpy(float)
    assert_allclose(summary.cov(), np.cov((values - values[0]).T, **weights), atol=1e-10)
    means = np.average(values, axis=0, weights=next(iter(weights.values()), None))
    assert_allclose(summary.mean, means, rtol=1e-12)


@pytest.mark.parametrize("parallel", [False, True])
@pytest.mark.parametrize("kind", [None, "counts", "relative"])
def test_rows_give_what_pandas_and_the_library_do(psql, parallel, kind):
    query = of("*", arguments=f", 'w', '{kind}'" if kind else "")
    psql.run(PARALLEL if parallel else "SET max_parallel_workers_per_gather = 0")
    assert ("Partial Aggregate" in str(psql.run(f"EXPLAIN {query}").fetchall())) == parallel
    psql.run(f"CREATE TEMP TABLE found AS {query}")
    summary = psql.summary("TABLE found")
    psql.run("DROP TABLE found; RESET ALL")
    used = sales().dropna()
    if kind:
        used = used[used.w > 0]
        weights = {"fweights" if kind == "counts" else "aweights": used.pop("w").astype(int)}
    assert_is_of(summary, used, **(weights if kind else {}))
    assert not summary.cov()["country[only]"].any()
    options = {"weights": "w", "weight_kind": kind} if kind else {}
    library = onescan.summarize(sales(), factors=FACTORS, **options)
    assert (summary.names, summary.n, summary.notes) == (library.names, library.n, library.notes)


def test_each_type_has_the_librarys_role(psql):
    psql.run("""
        CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE DOMAIN grade AS smallint;
        CREATE TABLE typed AS SELECT i AS "userId", i AS gone, i AS id, (i / 7.0)::real AS a,
            (CASE i WHEN 3 THEN 'NaN' ELSE i / 3.0 END)::numeric AS b, (i * 1.25)::money AS c,
            i % 2 = 0 AS d, (i % 5)::grade AS e, i * 10000000000 AS store_id,
            (ARRAY['sad', 'glad'])[1 + i % 2]::mood AS f, (i % 3)::char(4) AS g,
            (ARRAY['1.0', '1'])[1 + i / 8]::varchar AS h, repeat(i % 2 || 'long', 2000) AS k,
            current_date AS day, ARRAY[i] AS list
        FROM generate_series(1, 12) i;
        ALTER TABLE typed DROP gone; ALTER TABLE typed ADD late int DEFAULT 4""")
    summary = psql.summary("SELECT onescan.summarize(typed) FROM typed")
    data = onescan.source(psql.store.location, table="typed", method="stream")
    library = onescan.summarize(data, factors=["f", "g", "h", "k"])
    assert summary.names == library.names
    assert_allclose(summary.cov(), library.cov(), rtol=1e-12, atol=1e-14)
    assert set(summary.row_counts.left_out) == {"userId", "id", "day", "list"}
    assert any("apart in 'h'" in note for note in summary.notes)


def test_merging_and_subtracting_match_by_name(psql):
    first, second = of("x, y, shop, kind", "part < 2"), of("kind, y, shop, x", "part = 2")
    parts = f"{first} UNION ALL {of('y, x, kind, shop', 'x IS NULL AND false')} UNION ALL {second}"
    whole = f"SELECT onescan.merge(s) FROM ({parts}) parts"
    frame = sales().drop(columns=["w", "country"])
    assert_is_of(psql.summary(whole), frame.dropna().drop(columns="part"))
    rest = f"SELECT onescan.subtract(({whole}), ({second}))"
    left = frame[frame.pop("part") < 2]
    assert_is_of(summary := psql.summary(rest), left.dropna())
    assert dict(summary.row_counts.missing) == left[["x", "kind"]].isna().sum().to_dict()
    again = f"SELECT onescan.merge(s) FROM ({second} UNION ALL {rest}) parts"
    assert_is_of(psql.summary(again), frame.dropna())


def test_relative_weights_pass_through_a_subtraction(psql):
    whole, part = (of("y, shop, w / 8 AS w", rows, ", 'w'") for rows in ("true", "part = 2"))
    left = sales().query("part < 2 and w > 0")
    summary = psql.summary(f"SELECT onescan.subtract(({whole}), ({part}))")
    assert_is_of(summary, left[["y", "shop"]], aweights=left.w)
    assert summary.n == len(left)
    assert summary.row_counts.log_weights == pytest.approx(np.log(left.w / 8).sum())


def test_summaries_of_arrays_merge_by_name_once_named(psql):
    parts = """
        SELECT onescan.summarize(ARRAY[y, part]) s, '{y,part}'::text[] AS names
        FROM sales WHERE part = 0 UNION ALL
        SELECT onescan.summarize(ARRAY[part, y]), '{part,y}' FROM sales WHERE part > 0
        GROUP BY part"""
    named = f"SELECT onescan.merge(onescan.named(s, names)) FROM ({parts}) parts"
    assert_is_of(psql.summary(named), sales()[["y", "part"]])
    psql.frame(f"SELECT onescan.merge(s) FROM ({parts}) parts")
    (warning,) = psql.messages
    assert warning.startswith("WARNING: these summaries have no names")


def test_as_a_window_and_over_a_union(psql):
    rows = "SELECT i AS y, (i % 3)::varchar(2) AS kind FROM generate_series(1, 70) i"
    rows += " UNION ALL SELECT 71, 'z'::varchar(5)"
    query = f"SELECT to_json(onescan.summarize(t) OVER (ORDER BY y)) FROM ({rows}) t"
    found = psql.run(query).fetchall()
    frame = pd.DataFrame(psql.run(rows).fetchall(), columns=["y", "kind"])
    for n in (2, 65, 71):
        assert_is_of(from_fields(found[n - 1][0]), frame[:n])


def test_a_long_answer_keeps_every_row_digit_and_null(psql):
    values = np.random.default_rng(0).normal(size=(80, 70)) * np.logspace(-140, 140, 70)
    frame = pd.DataFrame(values).add_prefix("x").assign(x3=1e12)
    psql.store.put(frame, "broad")
    summary = "SELECT onescan.summarize(broad) FROM broad"
    found = psql.frame(f"SELECT * FROM onescan.covariance(({summary}))")
    assert [*zip(found.variable, found.other, strict=True)] == [*product(frame, frame)]
    assert_allclose(found.covariance, frame.cov().to_numpy().ravel(), rtol=1e-9)
    assert found.covariance.tolist() == psql.summary(summary).cov().to_numpy().ravel().tolist()
    nulls = f"SELECT count(*) FROM onescan.covariance(({summary})) WHERE correlation IS NULL"
    assert psql.run(nulls).fetchone() == (2 * 70 - 1,)


def test_a_regression_with_factors_is_statsmodels(psql):
    summary = of("y, shop, part, w, kind")
    query = f"SELECT * FROM onescan.regress(({summary}), 'y', exclude => '{{shop}}')"
    found = psql.frame(query).set_index("variable")
    fit = smf.ols(
        "y ~ part + w + C(kind, Treatment('9'))", sales().dropna(subset=["w", "kind"])
    ).fit()
    names = fit.params.index.str.replace(r"C\(.*\[T\.", "kind[", regex=True)
    found = found.loc[names.str.replace("Intercept", "(Intercept)")]
    assert_allclose(found[["estimate", "se"]], np.c_[fit.params, fit.bse], rtol=1e-9)


@pytest.mark.parametrize(
    ("summary", "names"), [("t", ", exclude => '{g}'"), ("ARRAY[x, y]", None)], ids=["row", "array"]
)
def test_a_group_that_cannot_be_fitted_does_not_stop_the_rest(psql, summary, names):
    call = f"s, 'y'{names}" if names else "s, '{x,y}', 'y'"
    found = psql.frame(f"""
        WITH t(g, x, y) AS (VALUES ('good', 1, 2), ('good', 2, 1), ('good', 4, 5), ('good', 7, 6),
            ('incomplete', NULL, 1), ('one row', 1, 1), ('filtered', 9, 9)),
        parts AS (
            SELECT g, onescan.summarize({summary}) FILTER (WHERE y < 9) s FROM t GROUP BY g)
        SELECT g, estimate FROM parts LEFT JOIN onescan.regress({call}) ON true""")
    assert_allclose(
        found.query("g == 'good'").estimate, np.polyfit([1, 2, 4, 7], [2, 1, 5, 6], 1)[::-1]
    )
    assert set(found.g[found.estimate.isna()]) == {"incomplete", "one row", "filtered"}
    warnings = [one for one in psql.messages if one.startswith("WARNING: No result.")]
    assert len(warnings) == 3
    assert all(reason in str(warnings) for reason in ("no complete row", "given no rows"))


def test_a_fit_that_loses_most_rows_must_be_asked_for(psql):
    summary = of("y, nullif(part = 0, false) AS z")
    assert psql.frame(f"SELECT * FROM onescan.covariance(({summary}))").empty
    assert "missing => 'drop'" in psql.messages[0]
    found = psql.frame(f"SELECT * FROM onescan.covariance(({summary}), '{{y}}', missing => 'drop')")
    assert_allclose(found.covariance, sales().query("part == 0").y.var())


def test_python_loads_a_table_of_summaries(psql):
    psql.run(f"""
        CREATE TABLE by_part AS SELECT 0 AS part, ({of("y, x, shop", "part = 0")}) AS s
        UNION ALL SELECT 2, ({of("shop, x, y", "part = 2")})
        UNION ALL SELECT 3, ({of("y, x, shop", "x IS NULL")}) UNION ALL SELECT NULL, NULL;
        CREATE VIEW everything AS SELECT onescan.merge(s) FROM by_part;
        CREATE VIEW ungrouped AS SELECT s FROM by_part""")
    url, frame = psql.store.location, sales().query("part != 1").dropna(subset="x")
    groups = onescan.load(url, table="by_part")
    assert (groups.by, list(groups), set(groups.failed)) == (("part",), [0, 2], {3, None})
    assert_is_of(groups[2], frame.query("part == 2")[["x", "y", "shop"]])
    assert onescan.regress(groups, "y")[2].n == (frame.part == 2).sum()
    assert_is_of(whole := onescan.load(url, table="everything"), frame[["x", "y", "shop"]])
    local = onescan.summarize(frame, ["x", "y"], factors="shop")
    assert_allclose((whole + local).mean, whole.mean)
    assert not run(["load", url, "--table=by_part"])
    with pytest.raises(onescan.DataError, match="same group"):
        onescan.load(url, table="ungrouped")


def merging(*parts):
    return f"SELECT onescan.merge(s) FROM ({' UNION ALL '.join(parts)}) parts"


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (merging(of("x, y"), of("x")), '"y" is in only one'),
        (merging(of("x"), of("y, x")), '"y" is in only one'),
        (merging(of("part"), of("part::text")), '"part" is a factor in only one'),
        (merging(of("y"), of("y, w", arguments=", 'w', 'relative'")), "cannot merge relative"),
        (f"SELECT onescan.subtract(({of('x, y')}), ({of('x')}))", "only the first has 'y'"),
        (f"SELECT onescan.subtract(({of('y', 'part = 0')}), ({of('y')}))", "not of a part"),
        (f"SELECT onescan.subtract(NULL, ({of('y')}))", "from NULL"),
        (f"SELECT onescan.regress(({of('x, y')}), 'z')", "no column 'z'"),
        (f"SELECT onescan.regress(({of('x, kind')}), 'kind')", "'kind' is a factor"),
        (f"SELECT onescan.pca(({of('x, y')}), missing => 'mean')", "'auto' or 'drop'"),
        ("SELECT onescan.summarize(ROW(x, y)) FROM sales", "have no names"),
        (of("x, y AS x"), 'more than one column named "x"'),
        (of("part AS id, now()"), "no column of numbers or text"),
        (of(""), "no column of numbers or text"),
        (of("y, 'Infinity'::numeric AS z"), 'column "z" holds Inf'),
        (of("y, -w AS w", arguments=", 'w'"), 'weights "w" holds -'),
        (of("y", arguments=", 'w'"), 'no column "w"'),
        (of("y, kind", arguments=", 'kind'"), "must be numeric, not character"),
        (of("y, w", arguments=", 'w'"), "whole numbers"),
        (
            of("y, w", arguments=", CASE WHEN y > 0 THEN 'w' END, 'counts'"),
            "one column in every row",
        ),
        (of("kind, generate_series(1, 5000)::text AS z"), 'column "z" has 499. levels or more'),
        ("SELECT onescan.named(onescan.summarize(ARRAY[x, y]), '{x}') FROM sales", "array of 2"),
        ("SELECT onescan.named(onescan.summarize(ARRAY[x]), NULL) FROM sales", "array of 1"),
        (
            "SELECT onescan.named(onescan.summarize(ARRAY[x, y]), '{x,x}') FROM sales",
            "more than one",
        ),
    ],
)
def test_a_mistake_is_named(psql, query, message):
    with pytest.raises(psycopg.Error, match=message):
        psql.run(query)


@pytest.mark.parametrize(
    "damage",
    [
        {"numbers": None},
        {"numbers": [None]},
        {"numbers": ["f"]},
        {"numbers": ["a", "b"]},
        {"factors": []},
        {"levels": []},
        {"levels": ["u", "u"], "level_factors": ["f", "f"]},
        {"level_factors": ["a"]},
        {"level_factors": ["z"]},
        {"sums": None},
        {"sums": SUMS[:-1]},
    ],
    ids=str,
)
def test_a_damaged_summary_is_refused(psql, damage):
    good = {"numbers": ["a"], "factors": ["f"], "levels": ["u"], "level_factors": ["f"]}
    good |= {"left_out": [], "sums": SUMS}
    value = "json_populate_record(NULL::onescan.summary, %s)"
    for call in ("merge", "covariance"):
        statement = f"SELECT onescan.{call}({value})"
        assert psql.run(statement, [psycopg.types.json.Json(good)]).fetchall()
        with pytest.raises(psycopg.DataError, match=r"not a result|more than one column"):
            psql.run(statement, [psycopg.types.json.Json(good | damage)])


def test_arguments_and_advice_fit_what_psql_sees(psql):
    rows = "SELECT 1 AS id, current_date AS day, y > 0 AS up, part FROM sales"
    summary = f"(SELECT onescan.summarize(t) FROM ({rows}) t)"
    fit = psql.frame(f"SELECT * FROM onescan.regress({summary}, 'up', exclude => '{{id, day}}')")
    assert_allclose(fit.estimate, np.polyfit(sales().part, sales().y > 0, 1)[::-1])
    assert any('use Python\'s family="logistic"' in said for said in psql.messages)
