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


class Pairs(NamedTuple):
    """The chance that both are in, that chance if they were independent, and their correlation."""

    first: Ints
    second: Ints
    together: Floats
    if_independent: Floats
    association: Floats


def credible_sets(
    posterior: Posterior, level: float, least_correlation: float
) -> Iterator[CredibleSet]:
    """Disjoint sets of correlated variables, of which at least one is in with chance `level`.

    Each grows greedily from the likeliest variable left, and then sheds what it can do without.
    """
    leaders, cover = posterior.leaders, _Cover(posterior, level)
    free, alike = np.ones(len(leaders), bool), posterior.correlation >= least_correlation
    for seed in np.flatnonzero(cover.pip >= _LEAST_SEED_PIP).tolist():
        if not free[seed]:
            continue
        members = cover.pruned(cover.grown(seed, free, alike))
        if (coverage := cover.chance(members)) >= level:
            free[members] = False
            purity = posterior.correlation[np.ix_(members, members)].min()
            yield CredibleSet(leaders[sorted(members)], min(coverage, 1.0), float(purity))


class _Cover:
    """Which models have each leader. Members are places among the leaders."""

    def __init__(self, posterior: Posterior, level: float) -> None:
        self._weights, self._level = posterior.models.weights, level
        self._holders = list(posterior.models.members.holders(posterior.leaders))
        self.pip = posterior.estimate.pip[posterior.leaders]

    def chance(self, members: list[int]) -> float:
        if len(members) == 1:
            return float(self.pip[members[0]])
        covered = np.zeros(len(self._weights), bool)
        for member in members:
            covered[self._holders[member]] = True
        return float(self._weights[covered].sum())

    def grown(self, seed: int, free: Bools, alike: Bools) -> list[int]:
        """A set that reaches the level, or else the seed alone."""
        if self.pip[seed] >= self._level:
            return [seed]
        members, uncovered, allowed = [seed], self._weights.copy(), free.copy()
        while True:
            uncovered[self._holders[members[-1]]] = 0
            lacking = uncovered.sum() - (1 - self._level)
            if lacking <= 0 and len(members) > 1:
                return members
            allowed &= alike[members[-1]]
            allowed[members[-1]] = False
            options = np.flatnonzero(allowed)
            gains = np.array([uncovered[self._holders[option]].sum() for option in options])
            if gains.sum() < lacking or gains.max(initial=0) < _LEAST_GAIN:
                return [seed]
            members.append(int(options[gains.argmax()]))

    def pruned(self, members: list[int]) -> list[int]:
        for member in sorted(members, reverse=True):
            rest = [other for other in members if other != member]
            if rest and self.chance(rest) >= self._level:
                members = rest
        return members


def together(posterior: Posterior, variables: Ints) -> Floats:
    """The chance that both of each two variables are in, with their own on the diagonal."""
    from scipy import sparse

    weights, holders = posterior.models.weights, posterior.models.members.holders(variables)
    cells = np.sqrt(weights[holders.items]), holders.items, holders.starts
    roots = sparse.csr_array(cells, (len(variables), len(weights)))
    both: Floats = (roots @ roots.T).toarray()
    return both


def pairs(posterior: Posterior) -> Pairs:
    """Pairs of the variables that are in doubt, the most strongly associated first."""
    pip = posterior.estimate.pip[posterior.leaders]
    doubtful = posterior.leaders[(pip > _PAIRED_PIP) & (pip < 1 - _PAIRED_PIP)][:_MOST_PAIRED]
    both = together(posterior, doubtful)
    chance = both.diagonal()
    apart, spread = np.outer(chance, chance), np.sqrt(np.maximum(chance * (1 - chance), 1e-12))
    association = ((both - apart) / np.outer(spread, spread)).clip(-1, 1)
    first, second = np.triu_indices(len(doubtful), 1)
    order = np.argsort(-np.abs(association[first, second]), kind="stable")
    at = first[order], second[order]
    return Pairs(doubtful[at[0]], doubtful[at[1]], both[at], apart[at], association[at])
