"""onescan's own Gibbs sampler before any tuning, taken from the repository's history."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measure import in_new_process

COMMIT = "6390674d98cb11e6227a334fd7411d10332e88de"

_RUNS = """
import sys, time
sys.path.insert(0, {folder!r} + "/src")
import onescan, pandas
frame = pandas.read_parquet({folder!r} + "/data.parquet")
onescan.select(frame.iloc[:, :40].assign(y=frame["y"]), "y", sweeps=2)
start, options = time.process_time(), dict(sampler="gibbs", sweeps={sweeps}, threads=1)
fits = [onescan.select(frame, "y", seed=seed, **options) for seed in range({count})]
result["seconds"] = (time.process_time() - start) / len(fits)
result["pips"] = [fit.inclusion["pip"][frame.columns.drop("y")].tolist() for fit in fits]
"""


def runs(frame: pd.DataFrame, count: int, sweeps: int) -> tuple[np.ndarray, float] | None:
    """Runs × variables of PIPs under the default priors, and the CPU seconds of one run."""
    command = ["git", "-C", Path(__file__).parents[2], "archive", COMMIT, "src"]
    archive = subprocess.run(command, capture_output=True)
    if archive.returncode:
        return None
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
        frame.to_parquet(Path(folder, "data.parquet"))
        found = in_new_process(_RUNS.format(folder=folder, sweeps=sweeps, count=count))
    return np.array(found["pips"]), found["seconds"]
