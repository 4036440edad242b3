"""Inclusion probabilities, with their Monte Carlo errors and R-hat, from batches of sweeps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from onescan.core.archive import stored
from onescan.core.arrays import Floats
from onescan.models.selection.chains import Batch

ACCURACY = 0.01
LARGEST_RHAT = 1.05
_FEWEST_BATCHES = 4
_FEWEST_SWEEPS = 50


@stored("inclusion")
@dataclass(frozen=True, eq=False)
class Estimate:
    pip: Floats
    mcse: Floats
    rhat: Floats

    def is_within(self, accuracy: float) -> bool:
        return bool(self.mcse.max() <= accuracy and self.rhat.max() <= LARGEST_RHAT)


def estimate(chains: Sequence[Sequence[Batch]]) -> Estimate:
    """The error is the larger of what the batches and what the whole chains say.

    Batches are the more precise, but chains that sit in different modes show only as chains.
    """
    chains = [kept for chain in chains if (kept := [batch for batch in chain if batch.sweeps])]
    batches = [[batch] for chain in chains for batch in chain]
    pip, sweeps = _mean([batch for chain in chains for batch in chain])
    if len(batches) < _FEWEST_BATCHES or sweeps < _FEWEST_SWEEPS:
        return Estimate(pip, np.full(len(pip), 0.5), np.ones(len(pip)))
    halves = [half for c in chains for half in (c[: len(c) // 2], c[len(c) // 2 :]) if half]
    variance = _spread(batches, pip) / (len(batches) - 1)
    if len(chains) > 1:
        variance = np.maximum(variance, _spread(chains, pip) / (len(chains) - 1))
    # Split R-hat of the 0/1 indicator, whose variance within a half follows from its mean.
    between = _spread(halves, pip)
    within = np.maximum(pip * (1 - pip) - between, 1e-6)
    rhat = np.sqrt(1 + between * len(halves) / (len(halves) - 1) / within)
    return Estimate(pip, np.sqrt(variance), rhat)


def _mean(batches: Sequence[Batch]) -> tuple[Floats, int]:
    total, sweeps = np.zeros(len(batches[0].sums)), sum(batch.sweeps for batch in batches)
    for batch in batches:
        total += batch.sums
    return np.minimum(total / sweeps, 1), sweeps


def _spread(groups: Sequence[Sequence[Batch]], pip: Floats) -> Floats:
    """The variance of the groups' means, weighted by their sweeps."""
    squares, total = np.zeros(len(pip)), 0
    for group in groups:
        mean, sweeps = _mean(group)
        squares += sweeps * (mean - pip) ** 2
        total += sweeps
    return squares / total
