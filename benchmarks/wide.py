"""Selection with defaults among very many markers. Peak memory includes the caller's array."""

import tempfile
from pathlib import Path

import numpy as np
from cases import planted_places
from measure import in_new_process, is_quick, print_table

ROWS, EFFECTS = 250, 10

JOB = """
import time, numpy, onescan
onescan.select(numpy.random.default_rng(0).normal(size=(50, 40)), "x0", sweeps=2)
start = time.perf_counter()
found = onescan.select(numpy.load({path!r}), "x{p}")
result = {{
    "seconds": time.perf_counter() - start,
    "converged": found.converged,
    "chosen": found.median_model,
}}
"""


def one(folder: Path, p: int) -> dict:
    rng, places = np.random.default_rng(1), planted_places(p, EFFECTS)
    table = rng.standard_normal((ROWS, p + 1))
    table[:, -1] += table[:, places] @ (-1.0) ** np.arange(EFFECTS)
    np.save(path := folder / "markers.npy", table)
    del table
    found = in_new_process(JOB.format(path=str(path), p=p))
    true = len({f"x{place}" for place in places}.intersection(found["chosen"]))
    return found | {"p": p, "true": true, "false": len(found["chosen"]) - true}


def main() -> None:
    sizes = (1_000, 10_000) if is_quick(__doc__) else (100_000, 1_000_000)
    with tempfile.TemporaryDirectory() as folder:
        runs = [one(Path(folder), p) for p in sizes]
    header = ["p", "Converged", "Planted found", "Others", "Seconds", "Times the first", "Peak GB"]
    rows = (
        [
            *(f"{run['p']:,}", "yes" if run["converged"] else "no", run["true"], run["false"]),
            *(f"{run['seconds']:.0f}", f"{run['seconds'] / runs[0]['seconds']:.1f}"),
            f"{run['peak_mb'] / 1000:.2f}",
        ]
        for run in runs
    )
    print_table(f"n={ROWS}, with {EFFECTS} planted effects", header, rows)


if __name__ == "__main__":
    main()
