"""Survival with half the times censored, beside dropping the censored rows."""

from functools import partial

import numpy as np
import pandas as pd
from measure import best_times, is_quick, print_table

import onescan

EFFECTS = pd.Series([0.5, -0.5, 0.4, -0.4, 0.3, -0.3], [f"x{at}" for at in range(6)])
MEAN_LOG_TIME = 6.0


def cohort(rows: int, columns: int, seed: int) -> tuple[pd.DataFrame, pd.Series]:
    """A table with censored times, and the true log times. Censoring ignores the markers."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
    log_time = MEAN_LOG_TIME + table[EFFECTS.index] @ EFFECTS + rng.normal(size=rows)
    follow_up = rng.normal(MEAN_LOG_TIME, 0.7, rows)
    days = np.exp(np.minimum(log_time, follow_up))
    return table.assign(days=days, dead=log_time <= follow_up), log_time


def with_censoring(table: pd.DataFrame, **options: int) -> onescan.Selection:
    return onescan.select(table, "days", event="dead", **options)


def gaussian(table: pd.DataFrame, log_time: pd.Series, **options: int) -> onescan.Selection:
    return onescan.select(table.assign(days=log_time), "days", exclude="dead", **options)


def scores(result: onescan.Selection) -> list[float]:
    means, chosen = result.coefficients["mean"], set(result.median_model)
    found = len(chosen.intersection(EFFECTS.index))
    time_bias = np.expm1(means["(Intercept)"] - MEAN_LOG_TIME)
    effect_bias = (means[EFFECTS.index] / EFFECTS).mean() - 1
    return [time_bias, effect_bias, found, len(chosen) - found, result.converged]


def accuracy_rows(rows: int, columns: int, cohorts: int) -> list[list[str]]:
    found: dict[str, list[list[float]]] = {}
    for seed in range(cohorts):
        table, log_time = cohort(rows, columns, seed)
        results = {
            "Censoring modelled": with_censoring(table),
            "Censored rows dropped": gaussian(table[table.dead], log_time),
            "Every time known (the ideal)": gaussian(table, log_time),
        }
        for method, result in results.items():
            found.setdefault(method, []).append(scores(result))
    formats = ("{:+.0%}", "{:+.0%}", "{:.1f}", "{:.1f}", "{:.0%}")
    return [
        [f"{rows:,} × {columns:,}", method, *map(str.format, formats, np.mean(own, axis=0))]
        for method, own in found.items()
    ]


def time_row(rows: int, columns: int, sweeps: int) -> list[str]:
    table, log_time = cohort(rows, columns, seed=0)
    jobs = partial(with_censoring, table), partial(gaussian, table, log_time)
    cells = [f"{rows:,} × {columns:,}"]
    for options in ({}, {"sweeps": sweeps}):
        ours, plain = best_times(*(partial(job, **options) for job in jobs), repeats=2)
        cells += [f"{ours:.2f}", f"{plain:.2f}", f"{ours / plain:.1f}"]
    return cells


def main() -> None:
    quick = is_quick(__doc__)
    sizes = [(300, 50, 2)] if quick else [(300, 500, 20), (3000, 100, 10)]
    print_table(
        f"Half the rows censored, with {len(EFFECTS)} true markers: means over simulated cohorts",
        [
            *("Rows × markers", "Method", "Bias of median time", "Bias of effects"),
            *("True markers found", "False ones", "Converged"),
        ],
        (row for size in sizes for row in accuracy_rows(*size)),
    )
    sweeps = 100 if quick else 500
    shapes = [(300, 50)] if quick else [(300, 50), (300, 500), (300, 12_000), (20_000, 100)]
    print_table(
        "Seconds, beside the Gaussian fit to the true log times",
        [
            *("Rows × markers", "Survival, until accurate", "Gaussian", "Ratio"),
            *(f"Survival, {sweeps} sweeps", "Gaussian", "Ratio"),
        ],
        (time_row(*shape, sweeps) for shape in shapes),
    )


if __name__ == "__main__":
    main()
