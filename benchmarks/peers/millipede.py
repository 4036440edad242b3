"""Python's millipede: weighted tempered Gibbs, on PyTorch."""

import time
from importlib.util import find_spec

import numpy as np
import pandas as pd


def runs(
    frame: pd.DataFrame, inclusion: float, count: int, steps: int
) -> tuple[np.ndarray, float] | None:
    """Runs × variables of PIPs under g = n, and the CPU seconds of one run."""
    if not find_spec("millipede"):
        return None
    import torch
    from millipede import NormalLikelihoodVariableSelector

    torch.set_num_threads(1)
    start, pips, expected = time.process_time(), [], inclusion * (frame.shape[1] - 1)
    for seed in range(count):
        selector = NormalLikelihoodVariableSelector(
            frame - frame.mean(),
            "y",
            S=expected,
            prior="gprior",
            c=float(len(frame)),
            precompute_XX=True,
        )
        selector.run(T=steps, T_burnin=steps // 10, verbosity=None, seed=seed)
        pips.append(selector.pip.to_numpy())
    return np.array(pips), (time.process_time() - start) / count
