"""What the posterior says of two variables at once."""

from typing import NamedTuple

import numpy as np

from onescan.core.arrays import Floats, Ints
from onescan.models.selection.posterior.inclusion import Posterior
from onescan.models.selection.posterior.neighbours import likeliest

_PAIRED_PIP, _MOST_PAIRED = 0.02, 100


class Pairs(NamedTuple):
    """The chance that both are in, that chance if they were independent, and their correlation."""

    first: Ints
    second: Ints
    together: Floats
    if_independent: Floats
    association: Floats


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
    pip = posterior.estimate.pip
    doubtful = np.flatnonzero((pip > _PAIRED_PIP) & (pip < 1 - _PAIRED_PIP))
    doubtful = doubtful[likeliest(pip[doubtful], _MOST_PAIRED)]
    both = together(posterior, doubtful)
    chance = both.diagonal()
    apart, spread = np.outer(chance, chance), np.sqrt(np.maximum(chance * (1 - chance), 1e-12))
    association = ((both - apart) / np.outer(spread, spread)).clip(-1, 1)
    first, second = np.triu_indices(len(doubtful), 1)
    order = np.argsort(-np.abs(association[first, second]), kind="stable")
    at = first[order], second[order]
    return Pairs(doubtful[at[0]], doubtful[at[1]], both[at], apart[at], association[at])
