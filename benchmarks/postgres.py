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


def fill(server: servers.Server, name: str, rows: int, width: int) -> None:
    columns = ", ".join(f"random() AS x{place}" for place in range(width))
    server.run(f"CREATE UNLOGGED TABLE {name} AS SELECT {columns} FROM generate_series(1, {rows})")
    server.run(f"VACUUM (FREEZE, ANALYZE) {name}")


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
    fill(server, "whole", rows, width)
    fill(server, "part", fewer, width)
    fill(server, "tiny", 10, width)
    with server.connect() as connection:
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


def main() -> None:
    quick = is_quick(__doc__)
    rows, widths = (2000, WIDTHS[:2]) if quick else (1_000_000, WIDTHS)
    try:
        from onescan.postgres.install import install

        with servers.postgres() as server:
            install(server.url(), server.folder, functions=False)
            results = [measure(server, rows, width) for width in widths]
    except (servers.NotInstalledError, ImportError, onescan.Error) as error:
        print(f"PostgreSQL: not run. {error}")
        return
    print_table(
        f"PostgreSQL, {rows:,} rows on two cores: time as a multiple of the bare scan",
        ["d", "Bare scan", *METHODS, "Aggregate, rows a second on one core"],
        results,
    )
    print(f"\nsql is timed on {2 * PRODUCTS:.0e} / d² rows where that is fewer, and scaled up.")


if __name__ == "__main__":
    main()
