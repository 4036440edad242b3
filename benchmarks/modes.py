"""Default runs on posteriors with separated modes, against brute force over the columns involved.

Each draw puts those columns at random places among noise. The leukaemia's row needs ONESCAN_DATA.
"""

import os
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from measure import is_quick, print_table
from peers import NOT_RUN

import onescan

# The cases are the tests' own, whose folder `selection` has the name of a benchmark.
sys.path[0] = str(Path(__file__).parents[1] / "tests")
from selection import hard_cases as hard  # noqa: E402

# How the columns are made, the rows, and all the candidates.
MODES = {
    "12 one-hot months": (hard.months, 5000, 312),
    "12 shares, rounded": (hard.shares, 5000, 312),
    "Two equal sums": (hard.equal_sums, 5000, 1000),
    "A difference, correlated 0.95": (partial(hard.difference, correlation=0.95), 250, 2000),
    "A difference, correlated 0.99": (partial(hard.difference, correlation=0.99), 250, 2000),
    "A difference, correlated 0.999": (partial(hard.difference, correlation=0.999), 100_000, 300),
    "A difference at 0.95, by hashing": (partial(hard.difference, correlation=0.95), 250, 100_000),
}
COPIES = (200, 1000, 2000)
LONG_SWEEPS = 30_000


def timed(data: object, y: str, **options: object) -> tuple[onescan.Selection, float]:
    start = time.perf_counter()
    return onescan.select(data, y, **options), time.perf_counter() - start


def summed_up(runs: list[tuple[bool, float, float]]) -> list[str]:
    converged, gaps, seconds = np.transpose(runs)
    return [f"{converged.sum():.0f} of {len(runs)}", f"{gaps.max():.3f}", f"{seconds.mean():.1f}"]


def drawn(make: object, n: int, p: int, seed: int) -> tuple[pd.DataFrame, list[str]]:
    columns, signal = make(rng := np.random.default_rng([seed, n, p]), n)
    return hard.among_noise(rng, columns, signal, p), [f"c{at}" for at in range(columns.shape[1])]


def of_modes(name: str, draws: int) -> list[object]:
    (make, n, p), runs = MODES[name], []
    for seed in range(draws):
        frame, names = drawn(make, n, p, seed)
        found, seconds = timed(frame, "y", seed=seed)
        gaps = found.inclusion["pip"][names] - hard.pips_by_brute_force(frame, names)
        runs.append((found.converged, gaps.abs().max(), seconds))
    return [name, f"{n:,} × {p:,}", *summed_up(runs)]


def of_leukaemia(seeds: int, long_sweeps: int) -> list[object]:
    if (folder := os.environ.get("ONESCAN_DATA")) is None:
        return ["Leukaemia, probit", "", NOT_RUN, "", ""]
    files = (Path(folder, "leukaemia", name) for name in ("lineage.csv", "probes.tsv.gz"))
    fit = partial(timed, onescan.join(*files), "lineage", family="probit", positive="T")
    long = fit(sweeps=long_sweeps, seed=seeds)[0].inclusion["pip"]
    runs = [fit(seed=seed) for seed in range(seeds)]
    pips = [found.inclusion["pip"] for found, _ in runs]
    first = [own[long.index[0]] for own in pips]
    gaps = ((own - long).abs().max() for own in pips)
    name = f"Leukaemia, probit: {min(first):.3f} to {max(first):.3f}, for {long.iloc[0]:.3f}"
    rows = [(found.converged, gap, s) for (found, s), gap in zip(runs, gaps, strict=True)]
    return [name, "128 × 2,000", *summed_up(rows)]


def of_copies(count: int, draws: int) -> list[object]:
    right, coverages = 0, []
    for seed in range(draws):
        frame, names = drawn(partial(hard.copies, count=count), 250, count + 2000, seed)
        found = onescan.select(frame, "y", seed=seed)
        # A noise column may by chance have a set of its own.
        sets = [own for own in found.credible_sets["variables"] if own[0] in names]
        right += found.converged and len(sets) == 1 and set(sets[0]) <= set(names)
        pips = hard.pips_by_brute_force(frame, names, most=1)
        coverages += [pips[list(own)].sum() for own in sets]
    return [f"{count:,}", f"{right} of {draws}", f"{min(coverages):.3f} to {max(coverages):.3f}"]


def main() -> None:
    draws, long_sweeps = (1, 100) if is_quick(__doc__) else (10, LONG_SWEEPS)
    onescan.select(np.random.default_rng(0).normal(size=(50, 40)), "x0", sweeps=2)
    rows = [*(of_modes(name, draws) for name in MODES), of_leukaemia(draws, long_sweeps)]
    header = [
        "Case",
        "Rows × candidates",
        "Converged",
        "Largest difference in a PIP",
        "Seconds a run",
    ]
    print_table("Separated modes", header, rows)
    header = ["Near copies", "Converged, with one set of them", "True coverage, for a stated 0.95"]
    print_table("One effect among its copies", header, (of_copies(n, draws) for n in COPIES))


if __name__ == "__main__":
    main()
