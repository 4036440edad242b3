"""From every column's fixed effects and a model's slopes to the model's own."""

from dataclasses import replace

import numpy as np

from onescan.core.arrays import Floats, Ints
from onescan.models.columns import FittedColumns
from onescan.models.fixed_effects.absorption import Absorption
from onescan.models.fixed_effects.effects import (
    EFFECT,
    ESTIMABLE,
    NULL_VECTOR,
    RELATIONS,
    AbsorbedFactor,
    FixedEffects,
)
from onescan.models.relations import NEW_ROUNDING, Relations
from onescan.summary.terms import Terms


def columns_as_read(found: Absorption, terms: Terms, imputes: bool) -> FittedColumns:
    """The terms' means and spread before the transformation, for the rows that are kept."""
    whole, places, n = found.columns, terms.places_in(found.columns.terms), found.data.n
    squares = whole.squares[places] * (n / whole.weight)
    return FittedColumns(terms, n, whole.mean[places], squares, found.data.row_counts, imputes)


def fixed_effects(
    found: Absorption, y: str, terms: Terms, slopes: Floats, relations: Relations | None, df: int
) -> tuple[FixedEffects, Relations | None]:
    """The effects of y less the terms times their slopes, and the relations to use beside them."""
    within, places = found.within, terms.places_in(found.within.terms)
    combinations = np.zeros((RELATIONS + len([*(relations or ())]), within.terms.width))
    combinations[EFFECT, places], combinations[EFFECT, within.terms.position[y]] = -slopes, 1
    for own, (columns, multipliers, _) in zip(
        combinations[RELATIONS:], relations or (), strict=False
    ):
        own[places[columns]] = -multipliers
    values = [combinations @ effects for effects in within.effects]
    weights = [own * kept for own, kept in zip(found.level_weights, within.kept, strict=True)]
    _centre_later_factors(found, values, weights)
    for own, null_vector in zip(values, _null_vector(found), strict=True):
        own[NULL_VECTOR] = null_vector
    scale = found.data.n / found.weight
    parts = within.levels.items(), within.kept, weights, values, _ranked_sets(found, weights)
    factors = {
        name: AbsorbedFactor(
            codes.labels.filter(kept),
            n[kept] * scale,
            own[:, kept],
            sets[kept],
            codes.labels.filter(~kept),
        )
        for (name, codes), kept, n, own, sets in zip(*parts, strict=True)
    }
    if relations is not None:  # The transformed columns' spread says nothing of their rounding.
        spread = np.sqrt(found.columns.squares / found.columns.weight)
        slack = NEW_ROUNDING * abs(combinations[RELATIONS:]) @ spread
        relations = replace(relations, tolerances=relations.tolerances + slack)
    effects = FixedEffects(
        found.factors, factors, found.singletons, df, found.rank, found.y_squares * scale
    )
    return effects, relations


def _centre_later_factors(found: Absorption, values: list[Floats], weights: list[Floats]) -> None:
    """Give each a mean effect of 0 in every set that it forms with the first factor."""
    for later in range(1, len(values)):
        first, own = found.sets[0, later]
        totals = np.bincount(own, weights[later]).clip(1e-300)
        means = np.bincount(own, weights[later] * values[later][EFFECT]) / totals
        values[later][EFFECT] -= means[own]
        values[0][EFFECT] += means[first]


def _null_vector(found: Absorption) -> list[Floats]:
    """Effects that give 0 in every row fitted, and almost surely in no inestimable one."""
    kept, rng = found.within.kept, np.random.default_rng(0)
    vector = [np.zeros(len(own)) for own in kept]
    for (first, second), (down, across) in found.sets.items():
        if np.ptp(down[kept[first]]):
            shifts = np.arange(down.max() + 1) * rng.uniform(1, 2)
            vector[first] += shifts[down]
            vector[second] -= shifts[across]
    drawn = found.null_vector or []
    if any(np.ptp(own[keep]) > ESTIMABLE / 10 for own, keep in zip(drawn, kept, strict=False)):
        return [*map(np.add, vector, drawn)]
    return vector


def _ranked_sets(found: Absorption, weights: list[Floats]) -> list[Ints]:
    """Each level's connected set in the graph of all the factors."""
    if not found.sets:
        return [np.zeros(len(weights[0]), np.int64)]
    pairs = [found.sets[0, later] for later in range(1, len(weights))]
    labels = pairs[0][0]
    while True:  # Join sets that a later factor links, until there are none.
        before = labels
        for first, _ in pairs:
            least = np.full(first.max() + 1, len(labels))
            np.minimum.at(least, first, labels)
            labels = least[first]
        if (labels == before).all():
            break
    ranks = np.argsort(np.argsort(-np.bincount(labels, weights[0]), kind="stable"))[labels]
    sets: list[Ints] = [ranks]
    for first, own in pairs:
        of_pair = np.empty(first.max() + 1, np.int64)
        of_pair[first] = ranks
        sets.append(of_pair[own])
    return sets
