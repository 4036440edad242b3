"""What the posterior says of several variables at once."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from onescan.core.arrays import Bools, Floats, Ints
from onescan.models.selection.posterior import Posterior

_LEAST_SEED_PIP = 0.01
_LEAST_GAIN = 1e-4
_PAIRED_PIP, _MOST_PAIRED = 0.02, 100


class CredibleSet(NamedTuple):
    members: Ints
    coverage: float
    least_correlation: float


def credible_sets(
    posterior: Posterior, level: float, least_correlation: float
) -> Iterator[CredibleSet]:
    """Disjoint sets of correlated variables, of which at least one is in with chance `level`.

    Each grows greedily from the likeliest variable left, and then sheds what it can do without.
    """
    leaders, weights = posterior.leaders, posterior.models.weights
    pip, marks = posterior.estimate.pip[leaders], posterior.models.members.marks(leaders)
    holders = [np.flatnonzero(row) for row in marks]
    free, alike = np.ones(len(leaders), bool), posterior.correlation >= least_correlation
    for seed in np.flatnonzero(pip >= _LEAST_SEED_PIP):
        if not free[seed]:
            continue
        members, coverage = [int(seed)], float(pip[seed])
        if coverage < level:
            members = _pruned(
                _grown(int(seed), free, alike, holders, weights, level), marks, weights, level
            )
            coverage = (
                _coverage(members, marks, weights) if len(members) > 1 else float(pip[members[0]])
            )
        if coverage >= level:
            free[members] = False
            purity = posterior.correlation[np.ix_(members, members)].min()
            yield CredibleSet(leaders[sorted(members)], min(coverage, 1.0), float(purity))


def _grown(
    seed: int, free: Bools, alike: Bools, holders: list[Ints], weights: Floats, level: float
) -> list[int]:
    members, uncovered, allowed = [seed], weights.copy(), free.copy()
    while True:
        uncovered[holders[members[-1]]] = 0
        allowed &= alike[members[-1]]
        allowed[members[-1]] = False
        options, lacking = np.flatnonzero(allowed), uncovered.sum() - (1 - level)
        gains = np.array([uncovered[holders[option]].sum() for option in options])
        if lacking <= 0:
            return members
        if gains.sum() < lacking or gains.max() < _LEAST_GAIN:
            return [seed]
        members.append(int(options[gains.argmax()]))


def _pruned(members: list[int], marks: Bools, weights: Floats, level: float) -> list[int]:
    for member in sorted(members, reverse=True):
        rest = [other for other in members if other != member]
        if rest and _coverage(rest, marks, weights) >= level:
            members = rest
    return members


def _coverage(members: list[int], marks: Bools, weights: Floats) -> float:
    return float(weights[marks[members].any(axis=0)].sum())


def together(posterior: Posterior, variables: Ints) -> Floats:
    """The chance that both of each two variables are in, with their own on the diagonal."""
    marks = posterior.models.members.marks(variables).astype(np.float32)
    return np.asarray((marks * posterior.models.weights) @ marks.T, dtype=float)


def pairs(posterior: Posterior) -> tuple[Ints, Ints, Floats, Floats, Floats]:
    """Pairs of variables that are in doubt: P(both), its value if independent, and correlation."""
    pip = posterior.estimate.pip[posterior.leaders]
    doubtful = posterior.leaders[(pip > _PAIRED_PIP) & (pip < 1 - _PAIRED_PIP)][:_MOST_PAIRED]
    both = together(posterior, doubtful)
    chance = both.diagonal()
    first, second = np.triu_indices(len(doubtful), 1)
    apart, spread = (
        chance[first] * chance[second],
        np.sqrt(np.maximum(chance * (1 - chance), 1e-12)),
    )
    association = (both[first, second] - apart) / (spread[first] * spread[second])
    order = np.argsort(-np.abs(association), kind="stable")
    columns = doubtful[first], doubtful[second], both[first, second], apart, association.clip(-1, 1)
    return tuple(column[order] for column in columns)  # type: ignore[return-value]
