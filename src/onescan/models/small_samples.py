"""Degrees of freedom and wider errors, where a sandwich rests on few rows or clusters.

An estimate's sides are what it compares: a level and its baseline, or a 0/1 column's two values.
"""

from collections.abc import Sequence

import numpy as np

from onescan.core.arrays import Bools, Floats, Ints
from onescan.core.words import listed
from onescan.models.columns import FittedColumns, is_zero_one, seen_shares
from onescan.models.inference import Inference

# With fewer rows or clusters than this, a level's own variance is too rough for the usual t.
FEW = 20
# Past this kurtosis, a robust variance that is so many times below the classical one is doubted.
_HEAVY, UNDERSTATED = 6.0, 2.0


def has_fallen(two_way: float | Floats, one_way: float | Floats) -> Bools:
    """With few clusters, the subtraction leaves a variance near 0 or below it by chance."""
    has: Bools = np.less(UNDERSTATED * two_way, one_way)
    return has


def contrast_rules(
    inference: Inference, columns: FittedColumns, kept: Ints, row: Floats, classical: float
) -> tuple[float, float]:
    """The `df` of a contrast with these weights and this classical variance, and its test's error.

    They follow the levels that it compares, so they do not depend on which is the baseline.
    """
    terms, df, fewest = columns.terms, float(inference.df[0]), np.inf
    rows, weights = sides_of([columns])[:, 0], np.zeros(terms.width)
    units = sides_of([columns], [inference.spans])[:, 0] if inference.spans else rows
    weights[kept] = row[1:]
    for place in np.unique(np.searchsorted(terms.starts, np.flatnonzero(weights), "right") - 1):
        own = np.arange(terms.starts[place], terms.starts[place + 1])
        # The baseline, or a 0/1 column's zeros, has the intercept's weight less the others'.
        shares = np.r_[row[0] - weights[own].sum(), weights[own]]
        used = abs(shares) > 1e-12 * abs(shares).max()
        in_rows, sizes = (np.r_[it[1, own[0]], it[0, own]][used] for it in (rows, units))
        if (fewest := min(fewest, in_rows.min())) < np.inf and sizes.min() < FEW:
            arguments = inference.errors == "robust", inference.df[0]
            df = min(df, float(_welch(shares[used] / abs(shares).max(), sizes, *arguments)))
    robust = max(float(row @ inference.covariance[: len(row), : len(row)] @ row), 0)
    ratio = np.array(classical / max(robust, 1e-300))
    is_doubted = widening_of(np.array(fewest), ratio, np.array(df), inference.kurtosis) > 1
    error = np.sqrt(classical if is_doubted else robust)
    if len(places := np.flatnonzero(row)) == 1:
        return df, float(max(error, np.sqrt(robust) * inference.widening[places[0]]))
    if inference.one_way:
        ways = [way[np.ix_(places, places)] for way in inference.one_way]
        larger = max(row[places] @ way @ row[places] for way in ways)
        # A variance that was replaced no longer goes with its covariances.
        are_replaced = inference.covariance[places, places] == np.maximum(*ways).diagonal()
        if has_fallen(robust, larger) or are_replaced.any():
            error = np.sqrt(max(larger, classical * is_doubted))
    return df, float(error)


def sides_of(fits: Sequence[FittedColumns], spans: Sequence[tuple[Ints, ...]] = ()) -> Floats:
    """2 × fits × columns: the rows, or with `spans` the clusters, of a level and of its baseline.

    A 0/1 column has its two values' rows, which bound their clusters. Any other has infinity.
    """
    terms, n = fits[0].terms, np.array([it.weight for it in fits], float)[:, None]
    means, squares = np.array([it.mean for it in fits]), np.array([it.squares for it in fits])
    counts, others, count = n * means, n * (1 - means), len(terms.numbers)
    seen = n.repeat(count, axis=1)
    for at in (at for at, it in enumerate(fits) if it.row_counts.imputed):
        seen[at] *= seen_shares(terms, fits[at].row_counts)
    is_other = ~is_zero_one(means[:, :count], squares[:, :count], seen)
    counts[:, :count][is_other] = others[:, :count][is_other] = np.inf
    if spans:
        counts[:, count:] = np.min(spans, axis=1)
    for name in terms.levels:
        others[:, terms.columns_of(name)] = counts[:, terms.columns_of(name)[:1]]
    sides: Floats = np.round([counts, others]).clip(1)
    return sides


def df_of(sizes: Floats, has_leverages: bool, whole: Floats) -> Floats:
    """For each column, `whole`, or Welch's degrees of freedom if it compares few with others."""
    few = sizes.min(axis=0) < FEW
    df: Floats = whole.repeat(sizes.shape[-1], axis=1)
    df[few] = _welch(np.ones(1), sizes[:, few], has_leverages, df[few])
    return df


def _welch(weights: Floats, sizes: Floats, has_leverages: bool, whole: float | Floats) -> Floats:
    """Welch and Satterthwaite's df, for Σ weight · mean of groups whose `sizes` are on axis 0."""
    # In HC3 a lone row has the pooled variance. Otherwise it has none.
    each, shares = np.where((sizes == 1) & has_leverages, whole, sizes - 1), weights**2 / sizes
    with np.errstate(divide="ignore"):
        df: Floats = np.minimum(shares.sum(axis=0) ** 2 / (shares**2 / each).sum(axis=0), whole)
    return df


def widening_of(fewest: Floats, ratios: Floats, df: Floats, kurtosis: float | Floats) -> Floats:
    """For estimates with `fewest` rows on a side, and these `ratios` of classical variance."""
    # Rare large values carry the variance, and a small side may hold none of them.
    is_rough = 2 * fewest < FEW * (kurtosis - 1) * (kurtosis > _HEAVY)
    return np.sqrt(
        np.where(is_rough & (ratios > UNDERSTATED) & (df > 0), ratios.clip(max=1e300), 1)
    )


def df_notes(labels: np.ndarray, df: Floats, whole: float, unit: str) -> list[str]:
    notes = []
    if len(fewer := labels[(df > 0) & (df < whole)]):
        notes.append(
            f"With under {FEW} {unit}s on one side, the tests and intervals of {listed(fewer)} "
            "have fewer degrees of freedom."
        )
    if len(none := labels[df == 0]):
        notes.append(
            f"One side of {listed(none)} is a single {unit}, so its standard error is too small, "
            "and it has no test or interval."
        )
    return notes
