"""A first guess at censored log times, from a normal fitted without any predictor.

A column's correlation with the guessed times is its score test in the survival model, so screening
on them respects the censoring. The chains start from them too.
"""

from dataclasses import dataclass

import numpy as np

from onescan.core.arrays import Floats

_STEPS = 100


@dataclass(frozen=True)
class Remaining:
    """Given log times that were outlived, how much further the true ones are expected to be."""

    mean: float
    sd: float

    def __call__(self, log_times: Floats) -> Floats:
        from scipy.special import erfcx

        z = (log_times - self.mean) / self.sd
        hazard = np.sqrt(2 / np.pi) / erfcx(z / np.sqrt(2))
        remaining: Floats = self.sd * np.maximum(hazard - z, 1e-6)
        return remaining


def fit_remaining(events: Floats, censored: Floats) -> Remaining:
    """Maximum likelihood, by expectation and maximisation."""
    times = np.r_[events, censored]
    fit = Remaining(float(times.mean()), float(times.std()) or 1.0)
    for _ in range(_STEPS if len(events) and len(censored) else 0):
        guesses = censored + fit(censored)
        variances = np.maximum(fit.sd**2 - (guesses - fit.mean) * (guesses - censored), 0)
        filled = np.r_[events, guesses]
        fit = Remaining(
            float(filled.mean()),
            float(np.sqrt(filled.var() + variances.sum() / len(filled))) or 1.0,
        )
    return fit
