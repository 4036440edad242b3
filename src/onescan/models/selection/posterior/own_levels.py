"""From the columns that overlapping factors share back to their own levels.

In a model with several of them, a level that earlier columns explain has the coefficient 0, as it
has in a regression. Enumeration works that way by itself, and a sampler's draws are restated here.
"""

from dataclasses import replace
from functools import cache, partial

import numpy as np

from onescan.core.arrays import Ints
from onescan.core.ragged import Ragged
from onescan.core.threads import interruptible
from onescan.models.cholesky import independent
from onescan.models.selection.posterior.averaging import Parameters
from onescan.models.selection.posterior.inclusion import Posterior
from onescan.models.selection.problem import Problem


def with_own_levels(problem: Problem, posterior: Posterior) -> tuple[Problem, Posterior]:
    """For averaging: each model's overlapping factors become one candidate of full rank."""
    search, members = problem.model_space, posterior.models.members
    if not search.shared:
        return problem, posterior
    which, bases = _bases(problem, members)
    overlapping = np.isin(members.items, [*search.shared])
    items = np.where(overlapping, len(search.names) + which[members.owners], members.items)
    widths = np.r_[search.widths, [len(basis) for basis in bases]]
    space = search.space._replace(
        starts=np.r_[0, np.cumsum(widths)], columns=np.concatenate([search.space.columns, *bases])
    )
    # Else a level that every draw left at 0 would be taken for one that no draw had.
    pip = np.r_[posterior.estimate.pip, np.zeros(len(bases))]
    pip[members.items[overlapping]] = 0
    return replace(problem, model_space=replace(search, space=space)), replace(
        posterior,
        names=(*posterior.names, *[""] * len(bases)),
        estimate=replace(posterior.estimate, pip=pip),
        models=replace(posterior.models, members=Ragged(members.sizes, items).sorted()),
    )


def on_own_levels(problem: Problem, models: Ragged, draws: Parameters) -> Parameters:
    """The same fitted values from each draw, whose candidates are in `models`."""
    design, shared = problem.gram, problem.model_space.shared
    if not shared:
        return draws
    which, bases = _bases(problem, models)
    columns, slopes = draws.columns.items.copy(), draws.slopes.copy()
    places = np.flatnonzero(np.isin(columns, np.concatenate([*shared.values()])))
    owners = draws.columns.owners[places]
    places = places[np.lexsort((columns[places], owners, which[owners]))]
    ends = np.cumsum(np.bincount(which[owners], minlength=len(bases)))
    for basis, own in zip(bases, np.split(places, ends[:-1]), strict=True):
        if len(basis):
            at = own.reshape(-1, len(basis))
            squares = design.block(basis, basis), design.block(basis, columns[at[0]])
            to_own = interruptible(partial(np.linalg.solve, *squares))
            columns[at], slopes[at] = basis, slopes[at] @ to_own.T
    return replace(draws, columns=Ragged(draws.columns.sizes, columns), slopes=slopes)


def _bases(problem: Problem, models: Ragged) -> tuple[Ints, list[Ints]]:
    """Which set of overlapping factors each model has, and the levels that each set keeps."""
    design, search = problem.gram, problem.model_space
    shared = {at: frozenset(columns.tolist()) for at, columns in search.shared.items()}

    @cache
    def kept(factor: int, held: frozenset[int]) -> list[int]:
        columns = np.array([*sorted(held), *search.own_columns(factor)])
        return [*columns[independent(design.block(columns, columns))[0][len(held) :]]]

    def basis(factors: Ints) -> Ints:
        held, columns = set[int](), []
        for factor in factors.tolist():
            columns += kept(factor, shared[factor] & held)
            held |= shared[factor]
        return np.array(columns, np.int64)

    overlapping = np.isin(models.items, [*shared])
    sizes = np.bincount(models.owners[overlapping], minlength=len(models))
    sets = Ragged(sizes, models.items[overlapping]).sorted()
    first, which = sets.distinct()
    return which, [basis(factors) for factors in sets.take(first)]
