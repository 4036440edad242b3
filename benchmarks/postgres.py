"""The first paper's Table 6: a summary inside PostgreSQL by each method, against its bare scan."""

import sys
from functools import partial
from pathlib import Path

from measure import best_times, is_quick, print_table

import onescan

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from databases import servers

WIDTHS = (8, 16, 32, 64, 128)
METHODS = ("aggregate", "stream", "sql")
# Generated sums cost d² a row, so they are timed on as many rows as give this many products.
PRODUCTS = 1e8
FACTORS = {"f": 5, "g": 4}
WIDTHS_WITH_FACTORS = (4, 8, 32)
# Past this, the first table shows generated sums far behind streaming.
WIDEST_TO_RACE_SUMS = 8
CLUSTERS, WIDTHS_WITH_ERRORS = 10_000, (8, 64)


def fill(connection, name: str, rows: int, width: int, *more: str) -> None:
    columns = ", ".join([*(f"random() AS x{place}" for place in range(width)), *more])
    select = f"SELECT {columns} FROM generate_series(1, {rows})"
    connection.execute(f"CREATE UNLOGGED TABLE {name} AS {select}")
    connection.execute(f"VACUUM (FREEZE, ANALYZE) {name}")


def bare_scan(connection, table: str, width: int) -> None:
    sums = ", ".join(f"sum(x{place})" for place in range(width))
    connection.execute(f"SELECT {sums} FROM {table}", prepare=False).fetchall()


def seconds(connection, table: str, width: int, methods, workers: int, repeats=3) -> list[float]:
    """The bare scan's time, and then each method's."""
    connection.execute(f"SET max_parallel_workers_per_gather = {workers}")
    sources = [onescan.source(connection, table=table, method=method) for method in methods]
    jobs = [partial(onescan.summarize, source, threads=workers + 1) for source in sources]
    return best_times(partial(bare_scan, connection, table, width), *jobs, repeats=repeats)


def measure(server: servers.Server, rows: int, width: int) -> list[object]:
    fewer = min(rows, int(2 * PRODUCTS / width**2))
    with server.connect() as connection:
        for name, size in {"whole": rows, "part": fewer, "tiny": 10}.items():
            fill(connection, name, size, width)
        connection.execute("SET min_parallel_table_scan_size = '1MB'")
        connection.execute("SET jit = off")
        bare, aggregate, stream = seconds(connection, "whole", width, METHODS[:2], workers=1)
        _, one_core = seconds(connection, "whole", width, METHODS[:1], workers=0)
        _, sums = seconds(connection, "part", width, METHODS[2:], workers=1, repeats=1)
        _, planning = seconds(connection, "tiny", width, METHODS[2:], workers=1, repeats=1)
    server.run("DROP TABLE whole, part, tiny")
    ratios = (
        aggregate / bare,
        stream / bare,
        (sums + (sums - planning) * (rows / fewer - 1)) / bare,
    )
    return [width, f"{bare:.2f} s", *(f"{one:.2f}" for one in ratios), f"{rows / one_core:,.0f}"]


def with_factors(server: servers.Server, rows: int, width: int) -> list[list[object]]:
    """`auto` with the aggregate and without it, which the database `bare` lacks."""
    levels = ", ".join(f"'l' || floor(random() * {n}) AS {name}" for name, n in FACTORS.items())
    results, alone = [], None
    with server.connect() as having, server.connect("bare") as lacking:
        for connection in (having, lacking):
            fill(connection, "whole", rows, width, levels)
            connection.execute("SET max_parallel_workers_per_gather = 1")
        ways = [(having, "aggregate"), (having, "auto"), (lacking, "auto"), (having, "stream")]
        ways += [(having, "sql")] * (width <= WIDEST_TO_RACE_SUMS)
        sources = [onescan.source(place, table="whole", method=method) for place, method in ways]
        for factors in ([], ["f"], ["f", "g"]):
            run = partial(onescan.summarize, factors=factors or None, threads=2)
            times = best_times(*(partial(run, source) for source in sources), repeats=2)
            aggregate, auto, auto_lacking, *others = times
            alone = alone or aggregate
            ratios = aggregate / alone, auto / min(aggregate, *others), auto_lacking / min(others)
            results.append(
                [width, len(factors), f"{aggregate:.2f} s", *map("{:.2f}".format, ratios)]
            )
        for connection in (having, lacking):
            connection.execute("DROP TABLE whole")
    return results


def second_pass(server: servers.Server, rows: int, width: int) -> list[list[object]]:
    """Robust and clustered errors against classical ones, which need only the first pass."""
    results, columns = [], [f"x{place}" for place in range(1, width)]
    kinds = {"errors": "classical"}, {"errors": "robust"}, {"cluster": "c"}
    with server.connect() as connection:
        fill(connection, "whole", rows, width, f"floor(random() * {CLUSTERS})::int AS c")
        connection.execute("SET max_parallel_workers_per_gather = 1")
        for method in METHODS[: 2 + (width <= WIDEST_TO_RACE_SUMS)]:
            source = onescan.source(connection, table="whole", method=method)
            run = partial(onescan.regress, source, "x0", columns, threads=2)
            first, *others = best_times(*(partial(run, **kind) for kind in kinds), repeats=2)
            results.append([width, method, f"{first:.2f} s", *(f"{t / first:.1f}" for t in others)])
        connection.execute("DROP TABLE whole")
    return results


def main() -> None:
    quick = is_quick(__doc__)
    rows, widths = (2000, WIDTHS[:2]) if quick else (1_000_000, WIDTHS)
    try:
        from onescan.postgres.install import install

        with servers.postgres() as server:
            install(server.url(), server.folder, functions=False)
            results = [measure(server, rows, width) for width in widths]
            server.run("CREATE DATABASE bare")
            factored = [
                row
                for width in WIDTHS_WITH_FACTORS[: len(widths)]
                for row in with_factors(server, rows // 2, width)
            ]
            errors = [row for d in WIDTHS_WITH_ERRORS for row in second_pass(server, rows // 2, d)]
    except (servers.NotInstalledError, ImportError, onescan.Error) as error:
        print(f"PostgreSQL: not run. {error}")
        return
    print_table(
        f"PostgreSQL, {rows:,} rows on two cores: time as a multiple of the bare scan",
        ["d", "Bare scan", *METHODS, "Aggregate, rows a second on one core"],
        results,
    )
    print(f"\nsql is timed on {2 * PRODUCTS:.0e} / d² rows where that is fewer, and scaled up.")
    header = ["d", "Factors", "Aggregate", "Against no factor", "auto against the best method"]
    print_table(
        f"PostgreSQL, {rows // 2:,} rows with factors of 5 and 4 levels",
        [*header, "The same with no aggregate installed"],
        factored,
    )
    print_table(
        f"PostgreSQL, `regress` on {rows // 2:,} rows: time as a multiple of classical errors'",
        ["d", "Method", "Classical", "HC3", f"{CLUSTERS:,} clusters"],
        errors,
    )


if __name__ == "__main__":
    main()
