"""The distribution of a new row's response: a normal for each posterior draw."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from onescan.core.archive import stored
from onescan.core.arrays import Floats
from onescan.core.ragged import Ragged
from onescan.models.linear_map import LinearMap
from onescan.models.relations import Relations
from onescan.summary.rows import stripes
from onescan.summary.terms import Terms

_MOST_STEPS = 60


@stored("predictive", terms="nonzero")
@dataclass(frozen=True, eq=False)
class Predictive:
    """`linear` gives the posterior mean. Each draw has `slopes` for its own list of the terms."""

    linear: LinearMap
    intercepts: Floats
    nonzero: Ragged
    slopes: Floats
    sigma: Floats

    @cached_property
    def _sparse(self) -> Any:
        from scipy import sparse

        shape = len(self.nonzero), len(self.linear.weights)
        return sparse.csr_array((self.slopes, self.nonzero.items, self.nonzero.starts), shape)

    def means(self, matrix: Floats) -> Floats:
        """draws × rows, moved together so that they average to the exact posterior mean."""
        means: Floats = self._sparse @ self.linear.centred_terms(matrix) + self.intercepts[:, None]
        means += self.linear(matrix) - means.mean(axis=0)
        return means

    def above(self, means: Floats, value: float | Floats) -> Floats:
        """Each row's chance of a response above `value`."""
        from scipy.special import ndtr

        chance: Floats = ndtr((means - value) / self.sigma[:, None]).mean(axis=0)
        return chance

    def quantile(self, means: Floats, chance: float) -> Floats:
        """Newton's method from the matching normal, bisecting wherever it leaves its bracket."""
        from scipy.special import ndtri

        sigma = self.sigma[:, None]
        each = means + sigma * ndtri(chance)
        low, high = each.min(axis=0), each.max(axis=0)
        spread = np.sqrt(means.var(axis=0) + np.mean(sigma**2))
        value: Floats = np.clip(means.mean(axis=0) + spread * ndtri(chance), low, high)
        rows = np.flatnonzero(np.isfinite(value))
        for _ in range(_MOST_STEPS):
            own, now = means[:, rows], value[rows]
            excess = 1 - self.above(own, now) - chance
            density = np.mean(np.exp(-(((now - own) / sigma) ** 2) / 2) / sigma, axis=0)
            high[rows] = np.where(excess > 0, now, high[rows])
            low[rows] = np.where(excess > 0, low[rows], now)
            step = now - excess * np.sqrt(2 * np.pi) / np.maximum(density, 1e-300)
            inside = (low[rows] <= step) & (step <= high[rows])
            value[rows] = np.where(inside, step, (low[rows] + high[rows]) / 2)
            rows = rows[np.abs(value[rows] - now) > np.where(inside, 1e-4, 1e-8) * spread[rows]]
            if not len(rows):
                break
        return value


@dataclass(frozen=True, eq=False)
class DrawScorer:
    """Scores rows with a picklable function from (predictive, draws × rows) to outputs × rows."""

    predictive: Predictive
    outputs: tuple[str, ...]
    function: Callable[[Predictive, Floats], Floats]

    @property
    def terms(self) -> Terms:
        return self.predictive.linear.terms

    @property
    def fills(self) -> Mapping[str, float]:
        return self.predictive.linear.fills

    @property
    def relations(self) -> Relations | None:
        return self.predictive.linear.relations

    def __call__(self, matrix: Floats) -> Floats:
        scores = np.empty((len(self.outputs), matrix.shape[1]))
        for stripe in stripes(matrix.shape[1], 8 * len(self.predictive.sigma)):
            means = self.predictive.means(matrix[:, stripe])
            scores[:, stripe] = self.function(self.predictive, means)
        return scores


def mean_between(predictive: Predictive, means: Floats, chances: tuple[float, ...]) -> Floats:
    return np.array([means.mean(axis=0), *(predictive.quantile(means, at) for at in chances)])


def median_time(predictive: Predictive, means: Floats, chances: tuple[float, ...]) -> Floats:
    with np.errstate(over="ignore"):
        return np.exp([predictive.quantile(means, at) for at in (0.5, *chances)])


def chance_of_one(predictive: Predictive, means: Floats, chances: tuple[float, ...]) -> Floats:
    from scipy.special import ndtr

    bounds = (ndtr(np.quantile(means, at, axis=0)) for at in chances)
    return np.array([predictive.above(means, 0.0), *bounds])


def survival_at(predictive: Predictive, means: Floats, times: tuple[float, ...]) -> Floats:
    return np.array([predictive.above(means, np.log(time) if time else -np.inf) for time in times])
