"""A latent response's draws of the coefficients, and whether the chains have settled.

Where the seen outcomes say far less than the responses would, as with rare events, each draw is
close to the last. The chains can then agree on the variables long before they are right.
"""

from collections.abc import Iterator

import numpy as np

from onescan.core.arrays import Floats, Ints
from onescan.models.selection.mcmc.chains import Trace

# Monte Carlo errors in posterior SDs: what a run aims for, and what is still called converged.
AIMED_ERROR, LARGEST_ERROR = 0.05, 0.1
_BATCHES = 32


def coefficient_error(draws: Trace, chains: int) -> float:
    """The largest Monte Carlo error of σ and the median model's coefficients, in posterior SDs."""
    # Every chain is cut, and more batches earn no credit, so a drift that all share shows too.
    batches = min(max(_BATCHES, 4 * chains), len(draws.sigma))
    batch = np.arange(len(draws.sigma)) * batches // len(draws.sigma)
    shares = (_share_between(values, batch) for values in _watched(draws))
    return float(np.sqrt(max(shares) / (_BATCHES - 1)))


def _watched(draws: Trace) -> Iterator[Floats]:
    yield np.log(draws.sigma)
    yield from draws.fixed.T
    columns, owners = draws.columns.items, draws.columns.owners
    for column in np.flatnonzero(np.bincount(columns) > len(draws.sigma) / 2):
        own = columns == column
        values = np.zeros(len(draws.sigma))
        values[owners[own]] = draws.slopes[own]
        yield values


def _share_between(values: Floats, batch: Ints) -> float:
    """The share of the values' variance that is between their batches."""
    means = np.bincount(batch, values) / np.bincount(batch)
    return float(means.var() / values.var()) if np.ptp(values) else 0.0
