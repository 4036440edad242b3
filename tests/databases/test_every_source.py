"""Random tables of awkward labels give one answer from every source. pandas gives the right one."""

import contextlib
import datetime as dt
import os

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import onescan

# Set ONESCAN_FUZZ to a larger number for a longer search.
SEEDS = range(int(os.environ.get("ONESCAN_FUZZ", "6")))
MOST_REFUSED = 0.02
WORDS = [
    *("Max", "ALL", "Total", "mean", "N", "SD", "None", "true", "a", "A", "a b", "Köln", "koln"),
    *("O'Brien", '24" screen', "x,y", "x;y", "=1+1", "#3", "50%", "a_b", "a\\b", "<0.5", "1-2"),
]
CODES = [
    ["01", "06", "10", "48"],
    ["250", "250.0", "250.00", "250.1", "250.10"],
    ["00501", "10001", "E11.9", "V27"],
    ["100000000000", "100000000001", "7"],
    ["12345678901234567890", "12345678901234567891", "3"],
    ["1E5", "2E3", "10A"],
]
TYPES = {
    **dict.fromkeys(("word", "code"), "VARCHAR(40)"),
    **dict.fromkeys(("x", "y", "dose"), "DOUBLE PRECISION"),
    **dict.fromkeys(("i", "k", "year"), "BIGINT"),
    **{"flag": "BOOLEAN", "day": "DATE", "seen": "TIMESTAMP"},
}
LABELS = ("word", "code", "year", "dose", "flag", "day", "seen")
FEBRUARY = pd.Timestamp("2024-02-01")
CONDITIONS = {
    "x > 0": lambda t: t.x > 0,
    "NOT x > 0": lambda t: t.x <= 0,
    "x IS NULL": lambda t: t.x.isna(),
    "k / 2 = 1": lambda t: t.k == 2,
    "k // 2 = 1": lambda t: t.k.isin([2, 3]),
    "k % 2 = 1 AND k > 0": lambda t: (t.k % 2 == 1) & (t.k > 0),
    "x / k > 0.5": lambda t: (t.k != 0) & (t.x / t.k > 0.5),
    "ln(abs(x) + 1) > 0.5": lambda t: np.log(t.x.abs() + 1) > 0.5,
    "dose > 0.1": lambda t: t.dose > 0.1,
    "year <> '2020'": lambda t: t.year.notna() & (t.year != 2020),
    "year IN (2019, 2021)": lambda t: t.year.isin([2019, 2021]),
    "flag": lambda t: t.flag.isin([True]),
    "NOT flag OR x > 1": lambda t: t.flag.isin([False]) | (t.x > 1),
    "word <> 'a'": lambda t: t.word.notna() & (t.word != "a"),
    "word < 'a'": lambda t: t.word < "a",
    "word LIKE '%a%'": lambda t: t.word.str.contains("a"),
    "word NOT IN ('Max', 'O''Brien')": lambda t: t.word.notna() & ~t.word.isin(["Max", "O'Brien"]),
    "code <> '250.10'": lambda t: t.code.notna() & (t.code != "250.10"),
    "code LIKE '%0%'": lambda t: t.code.str.contains("0"),
    "day >= '2024-02-01'": lambda t: pd.to_datetime(t.day) >= FEBRUARY,
    "month(day) = 1": lambda t: pd.to_datetime(t.day).dt.month == 1,
    "seen <= '2024-02-01'": lambda t: t.seen <= FEBRUARY,
    "seen >= day": lambda t: t.seen >= pd.to_datetime(t.day),
    "date_trunc('month', seen) <> '2024-02-01'": lambda t: t.seen.notna() & (t.seen.dt.month != 2),
}


def random_table(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(60, 120))
    days = [dt.date(2023, 12, 15), dt.date(2024, 1, 31), dt.date(2024, 2, 1), dt.date(2024, 10, 1)]
    times = [
        "2024-01-31 00:00:00",
        "2024-01-31 23:30:00",
        "2024-02-01 00:00:00",
        "2024-02-01 09:15:30",
    ]
    table = pd.DataFrame(
        {
            "word": rng.choice(rng.choice(WORDS, 6, replace=False), n),
            "i": range(n),
            "code": rng.choice(CODES[seed % len(CODES)], n),
            "year": rng.choice([2019.0, 2020, 2021], n),
            "dose": rng.choice([0.1, 0.25, 2, 1.125], n),
            "flag": rng.choice([False, True], n).astype(object),
            "day": rng.choice(days, n),
            "seen": pd.to_datetime(rng.choice(times, n)),
            "k": rng.integers(-3, 5, n),
            "x": rng.normal(size=n).round(4),
            "y": rng.normal(size=n).round(4),
        }
    )
    for name in (*LABELS, "x"):
        table[name] = table[name].mask(rng.random(n) < 0.05)
    return table.sample(frac=1, axis=1, random_state=seed) if seed % 2 else table


def put(store, table):
    name, mark = store.new_name(), "?" if store.server is None else "%s"
    columns = ", ".join(f"{store.quoted(column)} {TYPES[column]}" for column in table)
    if store.dialect == "mysql":
        columns = columns.replace("TIMESTAMP", "DATETIME")
    cells = table.astype({"year": "Int64"}).astype(object).where(table.notna(), None)
    rows = [[str(one) if isinstance(one, dt.date) else one for one in row] for row in cells.values]
    with contextlib.closing(store.connect()) as connection:
        cursor = connection.cursor()
        cursor.execute(f"CREATE TABLE {name} ({columns})")
        cursor.executemany(f"INSERT INTO {name} VALUES ({', '.join([mark] * len(TYPES))})", rows)
    return name


def saved(kind, table, path, seed):
    if kind == "csv":
        forms = [{}, {"sep": ";", "decimal": ","}, {"sep": "\t"}, {"encoding": "cp1252"}]
        table.to_csv(path, index=False, **forms[seed % len(forms)])
    elif kind == "xlsx":
        with pd.ExcelWriter(path) as writer:
            table.to_excel(writer, index=False)
            for row in writer.book.active.iter_rows():
                for cell in row:  # Text that looks like a formula stays text.
                    cell.data_type = "s" if cell.data_type == "f" else cell.data_type
    elif kind == "parquet":
        table.astype({"year": "Int32", "dose": "float32"}).to_parquet(path)
    return table if kind == "pandas" else path


def level_means(table, name):
    return table.groupby(name).y.transform("mean").to_numpy(float)


def check_summary(table, data, name):
    """The same rows as pandas has, so that the sum has each level once."""
    used = table.dropna(subset=[name, "x"])
    expected = pd.get_dummies(used[["x", "y", name]], columns=[name], dtype=float)
    summary = onescan.summarize(data, ["x", "y"], factors=name)
    total = summary + onescan.summarize(table, ["x", "y"], factors=name)
    assert (summary.n, len(total.names)) == (len(used), expected.shape[1])
    by_covariance = [one.cov().sort_values("y").iloc[:, :2] for one in (summary, expected)]
    assert_allclose(*by_covariance, atol=1e-9)
    if name in ("word", "code"):
        assert {*summary.names[2:]} == {f"{name}[{level}]" for level in used[name]}


def check_groups(table, data, name):
    groups = onescan.summarize(data, "y", by=name)
    expected = table.groupby(name, dropna=False).y.mean()
    assert_allclose(sorted(one.mean["y"] for one in groups.values()), sorted(expected))


def check_rows(table, data, fit, where):
    expected = table.i[CONDITIONS[where](table).fillna(False)]
    assert sorted(fit.predict(data, where=where, keep="i").i) == sorted(expected)


def check_predictions(table, data, fit, name):
    found = fit.predict(data, keep="i").sort_values("i").prediction
    assert_allclose(found, level_means(table, name))


@pytest.mark.parametrize(
    "kind", ["csv", "xlsx", "parquet", "pandas", "duckdb", "sqlite", "postgres", "mariadb"]
)
def test_one_answer_from_every_source(kind, request, tmp_path):
    in_database = kind not in ("csv", "xlsx", "parquet", "pandas")
    store = request.getfixturevalue(kind) if in_database else None
    tried, refusals = 0, []

    def attempt(check, *arguments):
        nonlocal tried
        tried += 1
        try:
            check(*arguments)
        except onescan.Error as refusal:
            refusals.append(f"{seed}, {arguments[-1]}: {refusal}")
        except AssertionError as failure:
            raise AssertionError(f"Seed {seed}, {check.__name__} of {arguments[-1]}") from failure

    for seed in SEEDS:
        table = random_table(seed)
        if store:
            data = onescan.source(store.location, table=(stored := put(store, table)))
        else:
            data = saved(kind, table, tmp_path / f"{seed}.{kind}", seed)
        table.to_csv(text := tmp_path / "plain.csv", index=False)
        for name in LABELS:
            attempt(check_summary, table, data, name)
            attempt(check_groups, table, data, name)
            for fitted_to in (text, table):
                fit = onescan.regress(fitted_to, "y", name, factors=name)
                attempt(check_predictions, table, data, fit, name)
                if store:
                    scores = store.run(fit.sql(store.dialect, stored, keep="i")).sort_values("i")
                    expected = level_means(table, name)
                    assert_allclose(scores.prediction.astype(float), expected, err_msg=name)
        fit = onescan.regress(table, "y", "k")
        for where in list(CONDITIONS)[seed % 2 :: 2]:
            attempt(check_rows, table, data, fit, where)
    assert len(refusals) <= MOST_REFUSED * tried, "\n".join(refusals)
