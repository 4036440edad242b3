"""Setting up a pass over a least-squares fit's residuals, and what a result keeps of it."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from onescan.core.arrays import Floats, Ints
from onescan.models.grouping import Sign, grouping_notes, signs_of, ties_in
from onescan.scan.dataset import Dataset
from onescan.summary.design import on_design, residual_on_design
from onescan.summary.groups import Group
from onescan.summary.leverages import are_mostly_small
from onescan.summary.moments import Moments
from onescan.summary.residuals import (
    INFLUENCE,
    NUMBERS,
    RESIDUAL,
    ResidualPass,
    Residuals,
    ResidualSample,
    influential_rows,
    relative_squares,
    sampled_rows,
)
from onescan.summary.runs import Runs, batches
from onescan.summary.terms import Terms

# The sample is large enough to show small clusters that are scattered through a long table.
_SAMPLED_ROWS, _SAMPLED_CELLS, _FEWEST_SAMPLED = 2**16, 2**21, 500
_MOST_PLOTTED = 3000


class Review(NamedTuple):
    """What a fit's residuals show. `grouping` warns that the rows do not look independent."""

    sample: ResidualSample | None = None
    kurtosis: float = 3.0
    grouping: str | None = None


def pass_arguments(
    dataset: Dataset,
    groups: Sequence[Group],
    weight_scales: Sequence[float | None],
    each_terms: Sequence[Terms],
    moments: Sequence[Moments],
    slopes: Floats,
    kept: Ints,
    inverses: Floats,
    variances: Sequence[float],
) -> list[dict[str, Any]]:
    """The fields of each group's `ResidualPass`. They share their predictors and `kept` columns.

    The `inverses` invert those columns' cross-products.
    """
    terms = each_terms[0]
    response, n = terms.position[dataset.y_of(groups[0])], np.array([it.weight for it in moments])
    means = np.array([it.mean for it in moments])
    squares = np.array([it.scatter.diagonal() for it in moments])
    whole = np.zeros((len(groups), terms.width, terms.width))
    whole[:, kept[:, None], kept] = inverses
    are_long = are_mostly_small(whole.diagonal(0, 1, 2), squares, n).tolist()
    whole = on_design(terms, means, on_design(terms, means, whole).mT)
    whole[:, 0, 0] += 1 / n
    multipliers = residual_on_design(terms, means, slopes, response)
    share = min(_SAMPLED_ROWS, _SAMPLED_CELLS // len(terms.numbers)) / dataset.rows_used
    return [
        {
            "terms": each_terms[at],
            "mean": means[at],
            "response": response,
            "multipliers": multipliers[at],
            "inverse": whole[at],
            "variance": variances[at],
            "is_long": are_long[at] and weight_scales[at] is None,
            "imputes": dataset.plan.imputes,
            "weight_scale": weight_scales[at],
            "share": max(share, _FEWEST_SAMPLED / dataset.row_counts(group).used),
        }
        for at, group in enumerate(groups)
    ]


def reviews_of(
    dataset: Dataset, passes: Mapping[Group, tuple[ResidualPass, Residuals]], is_first: bool = False
) -> dict[Group, Review]:
    """`is_first` if the passes saw only the table's first rows."""
    reviews, signs = dict[Group, Review](), dict[Group, Sign]()
    sorted_last: object = None

    def key(group: Group) -> Hashable:
        return passes[group][0].terms.key_beside(passes[group][0].response)

    for groups in batches(passes, key, lambda at: sum([it.size for it in passes[at][1].sampled])):
        fits, found = zip(*map(passes.__getitem__, groups), strict=True)
        rows, sampled = np.array([one.rows for one in found]), sampled_rows(found)
        influential = influential_rows(found)
        kurtoses = _kurtoses(rows, *sampled, *influential).tolist()
        counts = np.count_nonzero([fit.inverse.diagonal() for fit in fits], axis=1)
        parts = rows.tolist(), _plotted(*sampled, counts), _plotted(*influential, counts), kurtoses
        for group, count, some, most, kurtosis in zip(groups, *parts, strict=True):
            reviews[group] = Review(ResidualSample(count, some, most, is_first), kurtosis)
        if dataset.plan.clusters:
            continue
        # Responses with the same rows and predictors have the same ties, which are slow to find.
        if (predictors := (key(groups[0]), *map(dataset.rows_of, groups))) != sorted_last:
            ties, sorted_last = ties_in(*sampled, fits[0].response), predictors
        signs |= {groups[at]: sign for at, sign in signs_of(fits, rows, *sampled, ties).items()}
    for group, note in grouping_notes(dataset, signs).items():
        reviews[group] = reviews[group]._replace(grouping=note)
    return reviews


def _plotted(table: Floats, runs: Runs, coefficients: Ints) -> list[Floats]:
    """As many of each run's rows as a plot can show, with the influence as Cook's distance."""
    steps = np.maximum(-(-runs.lengths // _MOST_PLOTTED), 1)
    if steps.max() == 1:
        table = table[:NUMBERS].copy()
    else:
        table = table[:NUMBERS, runs.ranks() % runs.spread(steps) == 0]
        runs = Runs(-(-runs.lengths // steps))
    table[INFLUENCE] /= runs.spread(coefficients)
    return [table[:, run] for run in runs.slices]


@np.errstate(divide="ignore", invalid="ignore")
def _kurtoses(rows: Ints, sample: Floats, runs: Runs, influential: Floats, few: Runs) -> Floats:
    """Each sample's, unless the worst rows alone give more."""
    largest = runs.sums(abs(sample[RESIDUAL]), np.maximum)
    squares = (sample[RESIDUAL] / runs.spread(largest)) ** 2
    usual = runs.means(squares**2) / runs.means(squares) ** 2
    least = few.sums(relative_squares(influential) ** 2) / rows
    return np.where(largest > 0, np.fmax(usual, least), 3.0)
