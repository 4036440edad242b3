"""Samplers by their cost: the PIPs' summed variance across seeds, times the CPU seconds of a run.

The rows on real data need ONESCAN_DATA to name the folder that holds those files.
"""

import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
from cases import case_ar
from measure import is_quick, print_table
from peers import NOT_RUN, bms, millipede, scale_bvs

import onescan

Runs = tuple[np.ndarray, float]
HEADER = [
    "Data",
    "Sampler",
    "CPU seconds a run",
    "Cost",
    "Times the default's",
    "Largest difference in mean PIP",
]


def our_runs(frame: pd.DataFrame, count: int, **options: object) -> Runs:
    onescan.select(frame.iloc[:, :40].assign(y=frame["y"]), "y", sweeps=2)  # Loads the kernels.
    start = time.process_time()
    results = [onescan.select(frame, "y", seed=seed, threads=1, **options) for seed in range(count)]
    seconds = (time.process_time() - start) / count
    names = frame.columns.drop("y")
    return np.array([result.inclusion["pip"][names] for result in results]), seconds


def cost(runs: Runs) -> float:
    return runs[0].var(axis=0, ddof=1).sum() * runs[1]


def rows(data: str, default: Runs, others: dict[str, Runs | None]) -> list[list[str]]:
    table = [[data, "onescan, default", f"{default[1]:.1f}", f"{cost(default):.2g}", "", ""]]
    for name, runs in others.items():
        if runs is None:
            table.append([data, name, NOT_RUN, "", "", ""])
            continue
        gap = np.abs(runs[0].mean(axis=0) - default[0].mean(axis=0)).max()
        figures = f"{runs[1]:.1f}", f"{cost(runs):.2g}", f"{cost(runs) / cost(default):,.1f}"
        table.append([data, name, *figures, f"{gap:.3f}"])
    return table


def on_ar(seeds: int, scale: int) -> list[list[str]]:
    frame, priors = case_ar()
    others = {
        "onescan, `gibbs`": our_runs(frame, seeds, sampler="gibbs", sweeps=8000 // scale, **priors),
        "scaleBVS": scale_bvs.runs(frame, 0.005, seeds, 10_000 // scale),
        "millipede": millipede.runs(frame, 0.005, seeds, 2000 // scale),
        "BMS": bms.runs(frame, 0.005, seeds, 50_000 // scale),
    }
    return rows("AR", our_runs(frame, seeds, sweeps=1500 // scale, **priors), others)


def on_real_data(file: str, seeds: int, sweeps: int, gibbs_sweeps: int) -> list[list[str]]:
    name, folder = file.split("_")[0].removesuffix(".csv.gz"), os.environ.get("ONESCAN_DATA")
    if folder is None:
        return [[name, "", NOT_RUN, "", "", ""]]
    frame = pd.read_csv(Path(folder) / file).select_dtypes("number")
    others = {
        "onescan, `gibbs`": our_runs(frame, seeds, sampler="gibbs", sweeps=gibbs_sweeps),
    }
    return rows(name, our_runs(frame, seeds, sweeps=sweeps), others)


def main() -> None:
    seeds, scale = (2, 50) if is_quick(__doc__) else (6, 1)
    table = on_ar(seeds, scale)
    table += on_real_data("riboflavin.csv.gz", seeds, 2000 // scale, 25_000 // scale)
    table += on_real_data("rat_trim32_18975.csv.gz", seeds, 1000 // scale, 5000 // scale)
    print_table(f"Cost, over {seeds} seeds", HEADER, table)


if __name__ == "__main__":
    main()
