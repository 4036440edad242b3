"""Whether selection's Monte Carlo errors can be believed.

It needs ONESCAN_DATA to name a folder with riboflavin.csv.gz, growth.csv and
rat_trim32_18975.csv.gz.
"""

import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
from measure import is_quick, print_table

import onescan

# Below this a probability's error is of no interest, and too skewed to judge from a few seeds.
NOTABLE_PIP = 0.02


def across_seeds(path: Path, seeds: int, options: dict) -> list[object]:
    """The reported errors against the real spread, both as root mean squares over variables."""
    start = time.perf_counter()
    runs = [onescan.select(path, "y", seed=seed, **options) for seed in range(seeds)]
    seconds = (time.perf_counter() - start) / seeds
    pip, mcse = (pd.concat([run.inclusion[c] for run in runs], axis=1) for c in ("pip", "mcse"))
    notable = pip.mean(axis=1) > NOTABLE_PIP
    ratio = np.sqrt((mcse[notable] ** 2).mean(axis=1).sum() / pip[notable].var(axis=1).sum())
    first_two = (pip.iloc[:, 0] - pip.iloc[:, 1]).abs().max()
    any_two = (pip.max(axis=1) - pip.min(axis=1)).max()
    converged = f"{sum(run.converged for run in runs)} of {seeds}"
    return [converged, f"{ratio:.2f}", f"{first_two:.3f}", f"{any_two:.3f}", f"{seconds:.1f}"]


def main() -> None:
    quick = is_quick(__doc__)
    folder, rows = os.environ.get("ONESCAN_DATA"), []
    for file, seeds in (
        ("riboflavin.csv.gz", 20),
        ("growth.csv", 20),
        ("rat_trim32_18975.csv.gz", 2),
    ):
        if folder is None or not (path := Path(folder) / file).exists():
            rows.append([file, "not run", *[""] * 4])
        else:
            settings = (2, {"sweeps": 20, "chains": 2}) if quick else (seeds, {})
            rows.append([file, *across_seeds(path, *settings)])
    header = [
        "Data",
        "Converged",
        "Reported error / real spread",
        "Largest difference, seeds 0 and 1",
    ]
    print_table("Default runs across seeds", [*header, "Any two seeds", "Seconds a run"], rows)


if __name__ == "__main__":
    main()
