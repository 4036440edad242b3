"""R's susieR, with its defaults."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from peers import in_r


def run(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, float] | None:
    """The PIPs, and the CPU seconds of the fit alone."""
    with tempfile.TemporaryDirectory() as folder:
        x.T.tofile(path := Path(folder, "x.bin"))  # R reads so wide a CSV file very slowly.
        found = in_r(
            "susieR",
            pd.DataFrame({"y": y}),
            f"""
            x <- matrix(readBin("{path}", "double", {x.size}), {len(x)})
            seconds <- cpu(fit <- suppressMessages(susieR::susie(x, data$y)))
            report(pips = fit$pip, seconds = seconds)""",
        )
    return found and (np.array(found["pips"]), found["seconds"][0])
