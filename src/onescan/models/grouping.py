"""Signs that rows come in groups which were not declared, and the column that names those groups.

Residuals are tested for correlation along the rows, and within each predictor's tied values.
"""

import contextlib
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy import special

from onescan.core.arrays import Bools, Floats, Ints
from onescan.core.errors import Error
from onescan.core.messages import Message, option
from onescan.scan.dataset import Dataset, TrainingSet
from onescan.summary.design import design_of, known_rows
from onescan.summary.groups import Group
from onescan.summary.residuals import NUMBERS, RESIDUAL, ROW, RUN, ResidualPass
from onescan.summary.rows import Rows, concatenate
from onescan.summary.runs import Runs
from onescan.summary.statistic import KeptRows

# Each of the two tests has at most this chance of a false alarm.
_LEVEL = 1e-3
# Less than these would hardly change an interval.
_LEAST_CORRELATION, _LEAST_DESIGN_EFFECT = 0.1, 1.5
_FEWEST_GROUPS = 10
# No one pair of groups counts for more, so a step in the response is not taken for groups.
_MOST_CONTRAST = 12.0
_ROWS_SEARCHED, _COLUMNS_SEARCHED = 100_000, 100


class Sign(NamedTuple):
    """The evidence against a fit in words, and the predictor whose ties show it, if any."""

    fit: ResidualPass
    evidence: str
    tied: str | None = None


def grouping_notes(dataset: Dataset, signs: Mapping[Group, Sign]) -> dict[Group, str]:
    """A warning for each of these groups of the dataset."""
    columns, notes = _cluster_columns(dataset, signs), dict[Group, str]()
    for group, (_, evidence, tied) in signs.items():
        column = columns.get(group) or tied
        remedy = (
            f"Give {option('cluster')} the column that names the groups, or for a time series a "
            "period such as the month."
            if column is None
            else f"Allow for that with {option('cluster', column)}."
        )
        if tied is not None and column == tied:
            remedy += f" If its own effect is curved instead, name it in {option('factors')}."
        notes[group] = Message(
            f"The rows seem to come in groups: {evidence}. This fit takes them to be independent, "
            f"so it overstates the evidence. {remedy}"
        )
    return notes


def ties_in(sample: Floats, runs: Runs, response: int) -> dict[int, Bools]:
    """For each predictor with ties, which of its values equal the one before, once `_in_order`."""
    columns = np.delete(np.arange(len(sample) - NUMBERS), response)
    ordered = _in_order(sample[NUMBERS + columns], runs)
    is_tied = ordered[:, 1:] == ordered[:, :-1]
    return {
        columns[at]: np.append(False, is_tied[at]) for at in np.flatnonzero(is_tied.any(axis=1))
    }


@np.errstate(divide="ignore", invalid="ignore")
def signs_of(
    fits: Sequence[ResidualPass], rows: Ints, sample: Floats, runs: Runs, ties: Mapping[int, Bools]
) -> dict[int, Sign]:
    """By their places, the fits whose rows do not look independent. Each has a run of `sample`."""
    if not (is_tested := runs.lengths >= 2 * _FEWEST_GROUPS).any():
        return {}
    names, response = fits[0].terms.numbers, fits[0].response
    ordered = _in_order(sample[[RESIDUAL, NUMBERS + response]], runs)
    residuals = _tamed(sample[RESIDUAL], ordered, runs)
    variances, unsampled = runs.means(residuals**2), rows / runs.lengths
    is_tested &= variances > 1e-6 * np.array([fit.variance for fit in fits])
    # Whether each row has one before it in its run.
    follows = runs.ranks() > 0
    correlations = _clear_correlations(sample, response, residuals, runs, follows, unsampled)
    signs = {
        at: Sign(
            fits[at],
            f"the residuals of neighbouring rows have a correlation of {correlations[at]:.2f}",
        )
        for at in np.flatnonzero(is_tested & (correlations > _LEAST_CORRELATION)).tolist()
    }
    tests = np.ones((len(names), len(fits)))
    for column, is_tied in ties.items():
        repeats = is_tied & follows
        tests[column] = _tied_tests(sample[NUMBERS + column], repeats, residuals, runs, unsampled)
    is_clear = tests.min(axis=0) < _LEVEL / max(len(names) - 1, 1)
    for at in np.flatnonzero(is_tested & is_clear).tolist():
        tied = names[tests[:, at].argmin()]
        evidence = f"those that share a value of {tied!r} have similar residuals"
        signs[at] = Sign(fits[at], evidence, tied)
    return signs


def _in_order(values: Floats, runs: Runs) -> Floats:
    """Sorts each run of each column, in place."""
    for run in runs.slices:
        values[:, run].sort()
    return values


def _tamed(residuals: Floats, ordered: Floats, runs: Runs) -> Floats:
    """Centred, with the outer hundredths drawn in, so that a few rows can hide nothing.

    `ordered` has the residuals and the response, each `_in_order`.
    """
    ends = runs.starts + runs.lengths // 100, runs.ends - 1 - runs.lengths // 100
    low, high = (ordered.take(end, axis=1, mode="clip") for end in ends)
    # If only those rows have another response, nothing but the fit would be left.
    is_rare = low[1] == high[1]
    bounds = np.where(is_rare, -np.inf, low[0]), np.where(is_rare, np.inf, high[0])
    tamed: Floats = residuals.clip(*map(runs.spread, bounds))
    tamed -= runs.spread(runs.means(tamed))
    return tamed


def _clear_correlations(
    sample: Floats, response: int, residuals: Floats, runs: Runs, follows: Bools, unsampled: Floats
) -> Floats:
    """The correlation of neighbouring rows' residuals, or 0 where it may be chance."""
    together = follows
    if (unsampled > 1).any():
        in_one_run = np.diff(sample[ROW].astype(np.int64) // RUN, prepend=0) == 0
        together = follows & (in_one_run | runs.spread(unsampled <= 1))
    products = residuals * np.roll(residuals, 1) * together
    totals = runs.sums(products)
    is_clear = totals > -special.ndtri(_LEVEL) * np.sqrt(runs.sums(products**2))
    if not is_clear.any():
        return np.zeros(len(totals))
    # In a table that is sorted by its response, neighbours are alike by that alone.
    steps = np.diff(sample[NUMBERS + response], prepend=0) * follows
    falls, rises = runs.sums(steps < 0), runs.sums(steps > 0)
    is_clear &= np.minimum(falls, rises) >= 0.05 * (falls + rises)
    return np.where(is_clear, totals / runs.sums(together) / runs.means(residuals**2), 0)


def _tied_tests(
    values: Floats, repeats: Bools, residuals: Floats, runs: Runs, unsampled: Floats
) -> Floats:
    """The p-values for rows with the same value having a mean residual of their own.

    With the values in order, `repeats` has those that equal the one before. Each group is compared
    with the next only, so that a smooth curve is not taken for groups. Over permutations of the two
    groups' rows, their contrast has a mean of exactly 1.
    """
    shared = Runs(runs.sums(repeats & ~np.roll(repeats, 1)))
    if shared.lengths.max() < _FEWEST_GROUPS:
        return np.ones(len(unsampled))
    order = np.concatenate([values[run].argsort() for run in runs.slices])
    residuals, starts = residuals[order + runs.spread(runs.starts)], np.flatnonzero(~repeats)
    sizes, paired = np.diff(starts, append=len(values)), Runs(shared.lengths // 2)
    has_pair = shared.ranks() < shared.spread(2 * paired.lengths)
    pairs = np.flatnonzero(sizes > 1)[has_pair].reshape(-1, 2).T
    sums, squares = (np.add.reduceat(own, starts)[pairs] for own in (residuals, residuals**2))
    sizes, rows = sizes[pairs], sizes[pairs].sum(axis=0)
    between = np.subtract(*(sums / sizes)) ** 2 * sizes.prod(axis=0) / rows
    total = squares.sum(axis=0) - sums.sum(axis=0) ** 2 / rows
    varies = total > 1e-9 * squares.sum(axis=0)
    contrasts = np.minimum((between * (rows - 1))[varies] / total[varies], _MOST_CONTRAST)
    rows, used = rows[varies], Runs(paired.sums(varies))
    # A sample has fewer of each group's rows than the table has.
    matters = 1 + (used.means(contrasts) - 1) * unsampled >= _LEAST_DESIGN_EFFECT
    scale = used.means((rows - 2) / (rows + 1))
    p = special.chdtrc(used.lengths / scale, used.sums(contrasts) / scale)
    return np.where(matters & (used.lengths >= _FEWEST_GROUPS / 2), p, 1.0)


def _cluster_columns(dataset: Dataset, signs: Mapping[Group, Sign]) -> dict[Group, str | None]:
    """For each fit, the column that best names the groups in the table's first rows."""
    if not signs or not dataset.can_reread:
        return {}
    kept = {
        TrainingSet(at): KeptRows("Name fewer columns.", it.fit.terms) for at, it in signs.items()
    }
    width = max(it.fit.terms.width for it in signs.values()) + _COLUMNS_SEARCHED
    rows = min(_ROWS_SEARCHED, 2**24 // width)
    found: dict[Group, str | None] = {}
    with contextlib.suppress(Error):  # A column that the fit did not need may be unreadable.
        heads = dataset.reduce_each(
            kept, first_rows=rows, carried=dataset.likely_ids(_COLUMNS_SEARCHED)
        )
        for (group, _), pieces in heads.items():
            found[group] = _best_column(concatenate(pieces), signs[group].fit, signs[group].tied)
    return found


def _best_column(rows: Rows, fit: ResidualPass, tied: str | None) -> str | None:
    """By the between-group score statistic, among columns whose groups match the evidence."""
    if rows.row_numbers is None or not len(rows):
        return None
    rows = known_rows(rows.take(np.argsort(rows.row_numbers)), fit.terms)
    design = design_of(rows, fit.mean)
    residuals = design.times(fit.multipliers)
    ordered = np.sort([residuals, design.dense[1 + fit.response]])
    residuals = _tamed(residuals, ordered, Runs([len(rows)])) if len(rows) else residuals
    values = None if tied is None else design.dense[1 + fit.terms.position[tied]]
    best, least = None, -special.ndtri(_LEVEL)
    for name, cells in rows.labels.items():
        codes = _codes(cells)
        sizes = np.bincount(codes)
        if np.count_nonzero(sizes > 1) < _FEWEST_GROUPS or not _matches(codes, values):
            continue
        products = np.sum(np.bincount(codes, residuals) ** 2) - residuals @ residuals
        score = products / np.sqrt(2 * sizes @ (sizes - 1.0)) / (np.var(residuals) + 1e-300)
        # A measurement that is the same throughout a group is not its id.
        if _has_fractions(cells):
            score /= 2
        if score > least:
            best, least = name, 1.01 * score
    return best


def _has_fractions(cells: pa.Array) -> bool:
    return any(re.fullmatch(r"-?\d*\.\d*[1-9]\d*(e.*)?", str(cell)) for cell in cells[:100])


def _codes(cells: pa.Array) -> Ints:
    codes: Ints = cells.dictionary_encode(null_encoding="encode").indices.to_numpy()
    return codes


def _matches(codes: Ints, tied: Floats | None) -> bool:
    """Whether the tied values are constant in these groups, or else the groups lie in runs."""
    if tied is None:
        return bool(np.mean(codes[1:] == codes[:-1]) > 0.4)
    one_each = np.empty(codes.max() + 1)
    one_each[codes] = tied
    return bool(np.mean(one_each[codes] == tied) > 0.95)
