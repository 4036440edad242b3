"""Partial aliasing between factors, as when two of them are "Unknown" on the same rows.

Their own columns are singular together. A model's columns are the union of its candidates', so
they can be in one model if each gets the very same column for the aliased level.
"""

from collections import defaultdict
from collections.abc import Mapping
from itertools import chain

import numpy as np

from onescan.core.arrays import Ints
from onescan.models.cholesky import SINGULAR, forward_solve, independent
from onescan.models.gram import Gram

# With more levels than this in all, a level is matched with other levels but not with their sums.
_MOST_CROSSED = 4000
_SAME_SIGNATURE = 1e-7

# By candidate.
Columns = Mapping[int, Ints]


def shared_bases(gram: Gram, own: Columns, levels: Columns) -> dict[int, Ints]:
    """For each partly aliased factor, other columns with the same span as its `own`.

    `levels` includes the baselines. The last column of a basis is in no other. So a factor that
    others explain wholly is still singular with them, and a sampler can tell whether it is in.
    """
    if len(own) < 2:
        return {}
    levels = {at: its[gram.diagonal[its] >= SINGULAR] for at, its in levels.items()}
    first_copy = _first_copies(gram, np.concatenate([*levels.values()]))
    parts = {at: set(first_copy[its].tolist()) for at, its in levels.items()}
    wanted = _wanted(parts, _spanned(gram, own, parts))
    while True:
        lent = set(chain.from_iterable(wanted.values()))
        bases = {at: _basis(gram, wanted[at], levels[at], lent, len(own[at])) for at in wanted}
        if not (needed := {int(basis[-1]) for basis in bases.values()} & lent):
            return bases
        wanted = {at: columns - needed for at, columns in wanted.items()}


def _first_copies(gram: Gram, columns: Ints) -> Ints:
    """For each of these columns, the first that is proportional to it."""
    rng, first_copy = np.random.default_rng(0), np.arange(gram.terms.width)
    probe = np.zeros(gram.terms.width)
    probe[columns] = rng.normal(size=len(columns))
    # Copies have the same product with any vector, so sorting by one brings them together.
    signatures = np.abs(gram.products_with(probe))[columns]
    signatures /= np.sqrt(gram.diagonal[columns])
    order = np.argsort(signatures)
    columns = columns[order]
    close = np.flatnonzero(np.diff(signatures[order]) < _SAME_SIGNATURE)
    squares = gram.blocks(np.column_stack([columns[close], columns[close + 1]]))
    left = squares[:, 1, 1] - squares[:, 0, 1] ** 2 / squares[:, 0, 0]
    starts = np.delete(np.arange(len(columns)), close[left < SINGULAR] + 1)
    counts = np.diff(starts, append=len(columns))
    first_copy[columns] = np.repeat(np.minimum.reduceat(columns, starts), counts)
    return first_copy


def _spanned(gram: Gram, own: Columns, parts: dict[int, set[int]]) -> dict[int, set[int]]:
    """For each factor, all the factors' levels that it explains."""
    distinct = np.array(sorted(set().union(*parts.values())))
    if len(distinct) > _MOST_CROSSED:
        return parts
    products = gram.block(np.concatenate([*own.values()]), distinct)
    ends, spanned = np.cumsum([len(columns) for columns in own.values()]), {}
    for (at, columns), rows in zip(own.items(), np.split(products, ends[:-1]), strict=True):
        kept, lower = independent(gram.block(columns, columns))
        fits = forward_solve(lower, rows[kept])
        left = gram.diagonal[distinct] - (fits**2).sum(axis=0)
        spanned[at] = parts[at].union(distinct[left < SINGULAR].tolist())
    return spanned


def _wanted(parts: dict[int, set[int]], spanned: dict[int, set[int]]) -> dict[int, set[int]]:
    """The levels that each factor has in common with another, where neither explains the other."""
    holders, wanted = defaultdict(list), defaultdict(set)
    for at, columns in spanned.items():
        for column in columns:
            holders[column].append(at)
    for column, sharing in holders.items():
        for at in sharing:
            if any(not (parts[at] <= spanned[b] or parts[b] <= spanned[at]) for b in sharing):
                wanted[at].add(column)
    # A factor whose level others share needs a basis too, so that this level is not its last.
    lent = set(chain.from_iterable(wanted.values()))
    return {at: wanted[at] for at in parts if parts[at] & lent or at in wanted}


def _basis(gram: Gram, wanted: set[int], levels: Ints, lent: set[int], width: int) -> Ints:
    """`width` independent columns: the `wanted` ones, then levels that are not `lent` first."""
    shared = gram.independent(np.array(sorted(wanted), np.int64))[: width - 1]
    rest = sorted(levels.tolist(), key=lent.__contains__)
    return gram.independent(np.r_[shared, rest])[:width]
