"""Inclusion probabilities, with their Monte Carlo errors and R-hat, from batches of sweeps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from onescan.core.arrays import Floats, Ints
from onescan.models.selection.mcmc.chains import Batch

ACCURACY = 0.01
LARGEST_RHAT = 1.05
_WILSON_Z = 2
# Among more candidates than the first, a PIP below the second is given as its own error.
_MOST_EXAMINED, _LEAST_EXAMINED_PIP = 20_000, 2e-4
_FEWEST_BATCHES = 4
_FEWEST_SWEEPS = 50
# An indicator with more variance than this moves often enough to have an effective sample size.
_DOUBTFUL = 0.05


@dataclass(frozen=True, eq=False)
class PipEstimate:
    pip: Floats
    mcse: Floats
    rhat: Floats

    def is_within(self, accuracy: float) -> bool:
        """Also if each PIP were at the far end of its Wilson interval. One that rests on a few
        excursions is otherwise surest of itself just when they have been too few.
        """
        if self.mcse.max() > accuracy or self.rhat.max() > LARGEST_RHAT:
            return False
        pip, mcse = (values[self.mcse > ACCURACY / 4] for values in (self.pip, self.mcse))
        rarer = np.maximum(np.minimum(pip, 1 - pip), mcse)
        # z² over the effective sample size.
        slack = _WILSON_Z**2 * mcse**2 / (rarer * (1 - rarer))
        half_width = np.sqrt(slack * rarer * (1 - rarer) + slack**2 / 4)
        far = np.minimum((rarer + slack / 2 + half_width) / (1 + slack), 0.5)
        return bool((far * (1 - far) * slack <= (_WILSON_Z * ACCURACY) ** 2).all())


def estimate(chains: Sequence[Sequence[Batch]], count: int) -> PipEstimate:
    """The error is the larger of what the batches and what the whole chains say.

    Batches are the more precise, but chains that sit in different modes show only as chains.
    Neither can see what the run never reached, so 1/(effective sample size) adds to each error.
    """
    chains = [kept for chain in chains if (kept := [batch for batch in chain if batch.sweeps])]
    batches, pip = [batch for chain in chains for batch in chain], np.zeros(count)
    for batch in batches:
        pip[batch.candidates] += batch.sums
    sweeps = np.array([batch.sweeps for batch in batches])
    pip = np.minimum(pip / sweeps.sum(), 1)
    if len(batches) < _FEWEST_BATCHES or sweeps.sum() < _FEWEST_SWEEPS:
        return PipEstimate(pip, np.full(count, 0.5), np.ones(count))
    passes = sum(batch.passes for batch in batches)
    notable = np.flatnonzero(pip > (_LEAST_EXAMINED_PIP if count > _MOST_EXAMINED else 0))
    sums, own = _sums_of(batches, notable, count), pip[notable]
    firsts = np.cumsum([0, *map(len, chains[:-1])])
    halves = np.unique(np.r_[firsts, firsts + [len(chain) // 2 for chain in chains]])
    variance = _spread(sums, sweeps, np.arange(len(batches))) / (len(batches) - 1)
    if len(chains) > 1:
        variance = np.maximum(variance, _spread(sums, sweeps, firsts) / (len(chains) - 1))
    # Split R-hat of the 0/1 indicator, whose variance within a half follows from its mean.
    between = _spread(sums, sweeps, halves)
    within = np.maximum(own * (1 - own) - between, 1e-6)
    doubtful = own * (1 - own) > _DOUBTFUL
    inverse_size = (variance[doubtful] / (own * (1 - own))[doubtful]).max(initial=0)
    # The variable that mixes worst should still stand out.
    least = max(1 / passes, min(inverse_size, np.sqrt(variance.max(initial=0)) / 2))
    mcse, rhat = pip.copy(), np.ones(count)
    mcse[notable] = np.sqrt(variance)
    rhat[notable] = np.sqrt(1 + between * len(halves) / (len(halves) - 1) / within)
    return PipEstimate(pip, np.hypot(mcse, least), rhat)


def _sums_of(batches: Sequence[Batch], candidates: Ints, count: int) -> Floats:
    """batches × these candidates."""
    places, sums = np.full(count, -1), np.zeros((len(batches), len(candidates) + 1))
    places[candidates] = np.arange(len(candidates))
    for row, batch in zip(sums, batches, strict=True):
        row[places[batch.candidates]] = batch.sums
    return sums[:, :-1]


def _spread(sums: Floats, sweeps: Ints, firsts: Ints) -> Floats:
    """The variance of the means of the runs of batches from `firsts`, weighted by their sweeps."""
    weights = np.add.reduceat(sweeps, firsts)
    means = np.add.reduceat(sums, firsts) / weights[:, None]
    spread: Floats = weights @ (means - weights @ means / weights.sum()) ** 2 / weights.sum()
    return spread
