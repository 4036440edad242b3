"""From the shared columns of factors with aliased levels back to each factor's own levels.

In a model with several such factors, a level that earlier columns explain has the coefficient 0,
as in a regression. Enumeration works that way by itself, and a sampler's draws are restated here.
"""

from dataclasses import replace
from functools import cache, partial

import numpy as np

from onescan.core.arrays import Ints
from onescan.core.ragged import Ragged
from onescan.core.threads import interruptible
from onescan.models.selection.mcmc.chains import Trace
from onescan.models.selection.problem import Problem


def model_columns(problem: Problem, models: Ragged) -> Ragged:
    """Each model's columns, without its aliased levels."""
    widths, columns = problem.model_space.widths, problem.model_space.space.columns
    if not problem.model_space.shared:
        return models.through(Ragged(widths, columns))
    # A model's factors with aliased levels stand as one further candidate, of full rank.
    which, bases = _bases(problem, models)
    sharing = np.isin(models.items, [*problem.model_space.shared])
    items = np.where(sharing, len(widths) + which[models.owners], models.items)
    widths = np.r_[widths, np.array([len(basis) for basis in bases], np.int64)]
    return Ragged(models.sizes, items).through(Ragged(widths, np.concatenate([columns, *bases])))


def on_own_levels(problem: Problem, trace: Trace) -> Trace:
    """A change of basis for each draw's slopes, which keeps its fitted values."""
    gram, shared = problem.gram, problem.model_space.shared
    if not shared:
        return trace
    which, bases = _bases(problem, trace.models)
    columns, slopes = trace.columns.items.copy(), trace.slopes.copy()
    places = np.flatnonzero(np.isin(columns, np.concatenate([*shared.values()])))
    owners = trace.columns.owners[places]
    places = places[np.lexsort((columns[places], owners, which[owners]))]
    ends = np.cumsum(np.bincount(which[owners], minlength=len(bases)))
    for basis, own in zip(bases, np.split(places, ends[:-1]), strict=True):
        if len(basis):
            at = own.reshape(-1, len(basis))
            squares = gram.block(basis, basis), gram.block(basis, columns[at[0]])
            to_own = interruptible(partial(np.linalg.solve, *squares))
            columns[at], slopes[at] = basis, slopes[at] @ to_own.T
    return replace(trace, columns=Ragged(trace.columns.sizes, columns), slopes=slopes)


def _bases(problem: Problem, models: Ragged) -> tuple[Ints, list[Ints]]:
    """Which set of factors with aliased levels each model has, and the levels that each keeps."""
    model_space = problem.model_space
    shared = {at: frozenset(columns.tolist()) for at, columns in model_space.shared.items()}

    @cache
    def kept(factor: int, held: frozenset[int]) -> list[int]:
        columns = np.array([*sorted(held), *model_space.own_columns(factor)])
        return [*problem.gram.independent(columns)[len(held) :]]

    def basis(factors: Ints) -> Ints:
        held, columns = set[int](), []
        for factor in factors.tolist():
            columns += kept(factor, shared[factor] & held)
            held |= shared[factor]
        return np.array(columns, np.int64)

    sharing = np.isin(models.items, [*shared])
    sizes = np.bincount(models.owners[sharing], minlength=len(models))
    sets = Ragged(sizes, models.items[sharing]).sorted()
    first, which = sets.distinct()
    return which, [basis(factors) for factors in sets.take(first)]
