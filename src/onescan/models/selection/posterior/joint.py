"""Joint inclusion probabilities of pairs of variables."""

from typing import NamedTuple

import numpy as np

from onescan.core.arrays import Floats, Ints
from onescan.models.selection.posterior.inclusion import Posterior
from onescan.models.selection.posterior.neighbours import likeliest

_PAIRED_PIP, _MOST_PAIRED = 0.02, 100


class Pairs(NamedTuple):
    """P(both are in), the product of their PIPs, and the correlation of their indicators."""

    first: Ints
    second: Ints
    together: Floats
    if_independent: Floats
    association: Floats


def together(posterior: Posterior, variables: Ints) -> Floats:
    """The joint inclusion probability of each two variables, with their own on the diagonal."""
    from scipy import sparse

    weights, holders = posterior.weights, posterior.models.holders(variables)
    cells = np.sqrt(weights[holders.items]), holders.items, holders.starts
    roots = sparse.csr_array(cells, (len(variables), len(weights)))
    both: Floats = (roots @ roots.T).toarray()
    return both


def pairs(posterior: Posterior) -> Pairs:
    """Pairs of the variables whose inclusion is uncertain, the most strongly associated first."""
    pip = posterior.pip
    uncertain = np.flatnonzero((pip > _PAIRED_PIP) & (pip < 1 - _PAIRED_PIP))
    uncertain = uncertain[likeliest(pip[uncertain], _MOST_PAIRED)]
    both = together(posterior, uncertain)
    marginal = both.diagonal()
    apart, spread = (
        np.outer(marginal, marginal),
        np.sqrt(np.maximum(marginal * (1 - marginal), 1e-12)),
    )
    association = ((both - apart) / np.outer(spread, spread)).clip(-1, 1)
    first, second = np.triu_indices(len(uncertain), 1)
    order = np.argsort(-np.abs(association[first, second]), kind="stable")
    at = first[order], second[order]
    return Pairs(uncertain[at[0]], uncertain[at[1]], both[at], apart[at], association[at])
