"""R's scaleBVS: weighted tempered Gibbs, in C++."""

import numpy as np
import pandas as pd

from peers import in_r


def runs(
    frame: pd.DataFrame, inclusion: float, count: int, steps: int
) -> tuple[np.ndarray, float] | None:
    """Runs × variables of PIPs under g = n, and the CPU seconds of one run."""
    found = in_r(
        "scaleBVS",
        frame - frame.mean(),
        f"""
        x <- as.matrix(data[, -1])
        one <- function(seed) {{
          set.seed(seed)
          scaleBVS::samplingBVS(data$y, x, h = {inclusion}, n_iter = {steps}, burn_in = 0.1)$PIP
        }}
        seconds <- cpu(pips <- sapply(seq_len({count}), one))
        report(pips = pips, seconds = seconds)""",
    )
    return found and (np.reshape(found["pips"], (count, -1)), found["seconds"][0] / count)
