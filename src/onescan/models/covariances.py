"""Sandwich covariances of a regression's coefficients.

V = A·M·A, for A = (XᵀX)⁻¹ and the meat M, times the small-sample factor of HC1 or CR1.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from onescan.core.arrays import Bools, Floats, Ints
from onescan.core.errors import DataError
from onescan.core.messages import option
from onescan.core.words import listed
from onescan.models.columns import FittedColumns
from onescan.models.f_tests import joint_tests, unless_small
from onescan.models.inference import Inference
from onescan.models.relations import Relations
from onescan.models.small_samples import (
    FEW,
    UNDERSTATED,
    df_notes,
    df_of,
    has_fallen,
    sides_of,
    widening_of,
)
from onescan.summary.runs import stack
from onescan.summary.sandwich import Meat
from onescan.summary.terms import INTERCEPT


class Solution(NamedTuple):
    """A fit's kept `slopes`, whose classical covariance is `variance` · `inverse`, and its meat.

    The `kurtosis` is the residuals'.
    """

    columns: FittedColumns
    slopes: Floats
    inverse: Floats
    variance: float
    relations: Relations | None
    meat: Meat
    kurtosis: float = 3.0


def inferences_of(
    solutions: Sequence[Solution],
    kept: Ints,
    squares: Sequence[Floats],
    clusters: tuple[str, ...],
    breads: Floats | None = None,
    has_intercept: bool = True,
) -> list[Inference]:
    """For fits with the same terms and `kept` columns, which lie along each array's first axis.

    `squares` are the meats', for the constant and the kept columns, centred. A likelihood has a
    bread of its own, from the meat's columns to the intercept, the slopes and further estimates.
    """
    columns, _, each_inverse, variances, _, meats, kurtoses = zip(*solutions, strict=True)
    n, inverses = np.array([it.weight for it in columns], float), stack(each_inverse)
    is_linear, count = breads is None, len(kept)
    if breads is None:
        means, breads = np.array([it.mean for it in columns]), np.zeros(squares[0].shape)
        breads[:, 0, 0], breads[:, 1:, 1:] = 1 / n, inverses
        breads[:, :1, 1:] = -means[:, None, kept] @ inverses
    whole = n - 1 - count - [meat.absorbed for meat in meats]
    if clusters:
        units = np.array([min(meat.clusters) for meat in meats], float)
        factors, whole = units / (units - 1) * (n - 1) / whole, units - 1
    else:
        factors = np.ones(len(n)) if meats[0].has_leverages else n / whole

    def covariances_from(middles: Floats) -> Floats:
        scaled = middles * factors[:, None, None]
        found: Floats = unless_small(lambda: breads @ scaled @ breads.mT, scaled[0])
        return found

    covariances = covariances_from(
        squares[0] + squares[1] - squares[2] if squares[1:] else squares[0]
    )
    notes: list[list[str]] = [[] for _ in solutions]
    robust = np.einsum("gii->gi", covariances)  # A view, which writes to the diagonals.
    labels = np.array(columns[0].terms.labels, object)[kept]
    to_one_way = np.ones((len(n), 1 + count))
    each_way = [covariances_from(square) for square in squares[:2] if squares[1:]]
    if each_way:
        one_way = np.maximum(*(way.diagonal(0, 1, 2) for way in each_way))
        is_low = has_fallen(robust, one_way)
        np.copyto(robust, one_way, where=is_low & ((robust <= 0) | (not is_linear)))
        to_one_way = np.sqrt(np.where(is_low, one_way / robust.clip(1e-300), 1))[:, : 1 + count]
        names = np.r_[[INTERCEPT], labels]
        for at in _having(shown := is_low[:, : 1 + count] & ((names != INTERCEPT) | has_intercept)):
            notes[at].append(
                f"The two-way variance of {listed(names[shown[at]])} is under half of a one-way "
                "one, as happens by chance with few clusters. Tests and intervals use the larger."
            )
    robust[:] = robust.clip(0)
    sides, has_leverages = sides_of(columns), meats[0].has_leverages
    spanned = sides_of(columns, [meat.spans for meat in meats]) if meats[0].spans else sides
    own_df = df_of(spanned[..., kept], has_leverages, whole[:, None])
    fewest, usual = sides.min(axis=0)[:, kept], inverses.diagonal(0, 1, 2)
    ratios = np.array(variances)[:, None] * usual / robust[:, 1 : 1 + count].clip(1e-300)
    # A likelihood fits a few rows so closely that their scores show none of their variance.
    for at in _having(are_few := (fewest < FEW) & (ratios > UNDERSTATED) & (not is_linear)):
        few, ample = np.flatnonzero(are_few[at]), ratios[at, fewest[at] >= FEW]
        robust[at, 1 + few] = max(1 / np.median(ample) if len(ample) else 1, 1) * usual[at, few]
        notes[at].append(
            f"With too few rows on one side for a robust error, {listed(labels[few])} "
            f"{'has' if len(few) == 1 else 'have'} the model's own."
        )
    for at in _having((own_df < whole[:, None]) | (own_df == 0)):
        notes[at] += df_notes(labels, own_df[at], whole[at], "cluster" if clusters else "row")
    widening = widening_of(fewest, ratios, own_df, np.array(kurtoses)[:, None])
    for at in _having(widening > 1):
        notes[at].append(
            "The response has rare large values, and one side of "
            f"{listed(labels[widening[at] > 1])} has too few rows to show them. Those tests and "
            "intervals use the classical error, which is larger."
        )
    errors = "cluster" if clusters else "robust" if has_leverages else "hc1"
    df, widening = np.column_stack([whole, own_df]), np.column_stack([np.ones(len(n)), widening])
    return [
        Inference(
            errors,
            dict(zip(clusters, one.meat.clusters, strict=True)),
            covariances[at],
            df[at],
            np.maximum(widening[at], to_one_way[at]),
            (*notes[at],),
            one.meat.spans,
            one.kurtosis,
            tuple(way[at] for way in each_way),
            partial(joint_tests, *one[:5], kept, is_linear),
        )
        for at, one in enumerate(solutions)
    ]


def _having(marks: Bools) -> Ints:
    """The fits that have any column marked."""
    return np.flatnonzero(marks.any(axis=1))


def check_clusters(counts: Mapping[str, int]) -> None:
    for name in (name for name, count in counts.items() if count < 2):
        raise DataError(
            f"All the rows used have the same {name!r}, so it makes one cluster. Give "
            f"{option('cluster')} a column with many values, or leave it out."
        )
