"""Projecting fixed effects out of a dataset, by the Frisch-Waugh-Lovell theorem.

One pass gives the columns' cross-products T and their sums B by level. With the effects A that
solve the normal equations, the cross-products within the levels are T − BᵀA.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from onescan.core.arrays import Bools, Floats, Ints
from onescan.core.errors import DataError, attempted
from onescan.core.messages import option
from onescan.core.threads import single_threaded_blas
from onescan.core.words import listed
from onescan.models.cholesky import cholesky
from onescan.models.columns import FittedColumns
from onescan.models.fixed_effects.graph import Sets, Singletons, connected_sets, rank_of, singletons
from onescan.models.fixed_effects.solver import NormalEquations
from onescan.models.regression import without_baselines
from onescan.models.relations import ALIASED
from onescan.scan.dataset import Dataset, TrainingSet
from onescan.scan.described import described
from onescan.scan.hold import held_rows, is_wide
from onescan.scan.summarize import finished_summary
from onescan.summary.groups import Group
from onescan.summary.level_sums import Absorbing, LevelSums, level_sums_of
from onescan.summary.moments import Moments, check_squares, is_constant
from onescan.summary.plan import Plan
from onescan.summary.row_counts import RowCounts, require_rows
from onescan.summary.rows import Rows, stripes
from onescan.summary.statistic import CrossProducts
from onescan.summary.summary import Summary
from onescan.summary.terms import Terms, require_room
from onescan.summary.within import Within

# Shares of a column's sum of squares that the effects and the earlier columns leave. Below the
# first, the subtraction has too few digits, and the rows are read again. If they cannot be, the
# second is worth a warning, and the third cannot be told from 0.
_FEW_DIGITS, _ROUGH, _NO_DIGITS = 1e-5, 1e-7, 1e-11
# The same for the response, in the transformed rows.
_NOTHING_LEFT = 1e-22


@dataclass(frozen=True, eq=False)
class Absorption:
    """One group's fixed effects, for every column. Weights are on the table's own scale."""

    within: Within
    factors: Terms
    # Of the columns as they were read. Singletons count in their means and variances.
    columns: FittedColumns
    # The weight of the rows that are kept: in all, and in each level of each factor.
    weight: float
    level_weights: list[Floats]
    singletons: int
    # The response's centred sum of squares in those rows.
    y_squares: float
    # The degrees of freedom that the effects take, the intercept's among them.
    rank: int
    sets: Sets
    # With three factors or more, a random solution of D·a = 0.
    null_vector: list[Floats] | None
    equations: NormalEquations | None
    # The transformed rows, or their summary.
    data: Summary | Rows

    @property
    def sizes(self) -> list[int]:
        return [int(kept.sum()) for kept in self.within.kept]

    def hat(self, codes: list[Ints]) -> Floats:
        """D(DᵀWD)⁻Dᵀ among a few rows, from their levels, with W as the model scales it."""
        if self.equations is None:
            hat = np.equal.outer(codes[0], codes[0]) / self.level_weights[0][codes[0]]
        else:
            hat = np.empty((len(codes[0]),) * 2)
            for column, *levels in zip(hat, *codes, strict=True):
                sums = [np.zeros((1, len(own))) for own in self.level_weights]
                for own, level in zip(sums, levels, strict=True):
                    own[0, level] = 1
                self.equations.solve(sums, np.sqrt([self.data.n / self.weight]))
                column[:] = sum(own[0, at] for own, at in zip(sums, codes, strict=True))
        return np.asarray(hat * (self.weight / self.data.n))


@single_threaded_blas()
def absorbed(dataset: Dataset, may_hold: bool = False) -> dict[Group, Absorption | DataError]:
    """Each group's absorption. The dataset's later passes see the transformed rows."""
    plan, holds = dataset.plan, may_hold and is_wide(dataset)
    dataset.needs_rows |= dataset.rereads  # An engine's sums would only add a pass.
    if holds:
        held = held_rows(dataset, "Name fewer columns.")
        found = {group: attempted(_of_rows, plan, held.pop(group)) for group in [*held]}
    else:
        require_room(Terms(plan.numbers), 2 * plan.threads + 4)
        scanned = {group: folds[0] for group, folds in dataset.reduce(Absorbing(plan)).items()}
        summaries = {
            group: finished_summary(dataset, group, {0: summary}, dataset.row_counts(group))
            for group, (_, summary) in scanned.items()
        }
        found = {
            group: attempted(_of_summary, plan, scanned.pop(group)[0], summary)
            for group, summary in described(plan, summaries).items()
        }
    made = _transform(dataset, found)
    if holds:
        dataset.held = {at: own.data for at, own in made.items() if isinstance(own.data, Rows)}
        return found
    precise, rough = _judged(dataset, made)
    if rough and dataset.summed_in_place:  # Its levels are names, which the rows' cells are not.
        dataset.needs_rows, dataset.summed_in_place = True, False
        return absorbed(dataset)
    found |= precise | _reread(dataset, rough)
    _transform(dataset, found)
    return found


def _transform(
    dataset: Dataset, found: Mapping[Group, Absorption | DataError]
) -> dict[Group, Absorption]:
    made = {group: own for group, own in found.items() if isinstance(own, Absorption)}
    dataset.transform({group: (own.within, own.data.row_counts) for group, own in made.items()})
    return made


def _of_summary(plan: Plan, sums: LevelSums, summary: Summary) -> Absorption:
    require_rows(summary.row_counts.used, summary.row_counts)
    terms, moments = summary.terms, summary.imputed(summary.imputations).without_rounding()
    squares = moments.scatter.diagonal()
    columns = FittedColumns(terms, moments.weight, moments.mean, squares, summary.row_counts, False)
    found, explained = _solved(plan, sums, columns, summary)
    assert explained is not None
    scatter = moments.scatter - explained
    within = Moments(found.weight, moments.mean, np.zeros(terms.width), (scatter + scatter.T) / 2)
    return replace(found, data=Summary(terms, within, {}, found.columns.row_counts))


def _of_rows(plan: Plan, rows: Rows) -> Absorption:
    """Held rows have their relative weights scaled, and their missing values imputed."""
    require_rows(rows.row_counts.used, rows.row_counts)
    mean, squares = _marginal_moments(rows)
    check_squares(rows.terms.labels, squares)
    squares[is_constant(mean, squares, rows.weight)] = 0
    columns = FittedColumns(rows.terms, rows.weight, mean, squares, rows.row_counts, False)
    found, _ = _solved(plan, level_sums_of(rows, plan), columns, rows)
    rows = found.within(rows)
    found = _marking_absorbed(plan, found, _marginal_moments(rows)[1])
    for at, column in enumerate(chain(rows.values, *rows.demeaned.values())):
        if found.within.is_absorbed[at]:
            column[:] = mean[at]
    return replace(found, data=rows.counted_as(found.columns.row_counts))


def _marginal_moments(rows: Rows) -> tuple[Floats, Floats]:
    matrix, weights = rows.matrix(), rows.weights_or_ones
    mean, squares = np.empty((2, len(matrix)))
    with np.errstate(over="ignore", invalid="ignore"):
        for at in stripes(*matrix.shape):
            centred = matrix[at] - matrix[at, :1]
            centred -= (offset := centred @ weights / weights.sum())[:, None]
            mean[at], squares[at] = matrix[at, 0] + offset, centred**2 @ weights
    return mean, squares


def _solved(
    plan: Plan, sums: LevelSums, columns: FittedColumns, data: Summary | Rows
) -> tuple[Absorption, Floats | None]:
    """The absorption, with the `data` as it was given, and for a summary BᵀA."""
    sums.finish()
    terms, counts, factors = columns.terms, columns.row_counts, range(len(plan.absorbed))
    response, weights = terms.position[plan.responses[0]], [*map(sums.weights, factors)]
    rows = [*map(sums.rows, factors)]
    effects, (crossed, crossed_rows) = sums.take_centred(terms, columns.mean), sums.take_crossed()
    # A row with a count above 1 stands for several, and so is not alone.
    most = np.inf if counts.is_relative else 1 + 1e-9
    responses = [own[response] for own in effects]
    lone = singletons(rows, weights, responses, crossed_rows, most)
    if lone.rows == counts.used:
        raise DataError(
            f"Each row is alone in a level of {listed(plan.absorbed)}, or is once such rows are "
            f"left out, so nothing varies within the levels. Give {option('absorb')} columns whose "
            "values repeat."
        )
    largest = int(np.argmax([*map(len, weights)]))
    first, explained = effects[largest], None
    if isinstance(data, Summary):
        explained = np.zeros((terms.width,) * 2)
        for at in stripes(first.shape[1], terms.width):
            scaled = first[:, at] / np.sqrt(weights[largest][at])
            explained += scaled @ scaled.T
    sets, null_vector, equations = connected_sets(crossed), None, None
    if not crossed:
        first /= weights[0]
    else:
        equations = NormalEquations(weights, crossed, sets)
        right, solution = equations.solve(effects, np.sqrt(columns.squares))
        explained = None if explained is None else explained + right @ solution.T
        null_vector = _null_vector(equations, weights) if len(weights) > 2 else None
    weight = float(lone.weights[0][lone.kept[0]].sum()) if lone.rows else columns.weight
    counts = _without(counts, lone, weight, columns.weight)
    levels = dict(zip(plan.absorbed, sums.levels, strict=True))
    imputes = plan.imputes
    within = Within(terms, columns.mean, levels, effects, lone.kept, columns.squares == 0, imputes)
    found = Absorption(
        within,
        Terms((), dict.fromkeys(levels, ())).described_by(Terms((), definitions=plan.definitions)),
        replace(columns, row_counts=counts),
        weight,
        lone.weights,
        lone.rows,
        max(columns.squares[response] - lone.squares - lone.total**2 / weight, 0),
        rank_of([*map(len, weights)], sets) - lone.rows,
        sets,
        null_vector,
        equations,
        data,
    )
    return replace(found, rank=min(found.rank, sum(found.sizes) - len(weights) + 1)), explained


def _without(counts: RowCounts, lone: Singletons, left: float, whole: float) -> RowCounts:
    """The weight `left` of the `whole` is on the scale of the singletons' own."""
    counts = replace(counts, used=counts.used - lone.rows)
    if not counts.weight_sum:
        return counts
    logs = lone.log_weights + lone.rows * float(np.log(counts.weight_sum / whole))
    return replace(
        counts,
        weight_sum=counts.weight_sum * (left / whole),
        squared_weights=counts.squared_weights * (left / whole),
        log_weights=counts.log_weights - logs,
    )


def _null_vector(equations: NormalEquations, weights: list[Floats]) -> list[Floats]:
    """Random effects, less the solution that has the same fitted values."""
    rng = np.random.default_rng(0)
    drawn = [rng.normal(size=len(own)) for own in weights]
    fitted = [own[None] for own in equations.times(drawn)]
    length = np.sqrt(sum(own[0] @ effects for own, effects in zip(fitted, drawn, strict=True)))
    equations.solve(fitted, np.array([length]))
    return [effects - own[0] for own, effects in zip(fitted, drawn, strict=True)]


def _judged(
    dataset: Dataset, made: Mapping[Group, Absorption]
) -> tuple[dict[Group, Absorption | DataError], dict[Group, Absorption]]:
    """The groups that are finished, and those whose subtraction lost too many digits."""
    plan, can_reread = dataset.plan, dataset.can_reread and not dataset.keeps_rows
    found, again = {}, {}
    for group, own in made.items():
        assert isinstance(own.data, Summary)
        least = ALIASED if can_reread else _NO_DIGITS
        scatter, places, shares = _rank_revealed(plan, own.columns, own.data.sums.scatter, least)
        # The response comes last, and is not aliased however little of it is left.
        is_rough = (shares < _FEW_DIGITS) & ((shares > least) | (places == places[-1]))
        if can_reread and is_rough.any():
            again[group] = own
            continue
        summary = replace(own.data, sums=replace(own.data.sums, scatter=scatter))
        if len(rough := places[is_rough & (shares < _ROUGH)]):
            summary = summary.remarking(
                f"The effects and the other columns leave so little of "
                f"{listed([own.columns.terms.labels[at] for at in rough])} that one pass gives the "
                "results few correct digits. A table that can be read again has no such limit."
            )
        found[group] = attempted(_summarised, plan, own, summary)
    return found, again


def _reread(
    dataset: Dataset, rough: Mapping[Group, Absorption]
) -> dict[Group, Absorption | DataError]:
    """With the cross-products of the transformed rows themselves."""
    plan, found = dataset.plan, {}
    asked = {TrainingSet(at): CrossProducts(plan, own.columns.terms) for at, own in rough.items()}
    for (group, _), rows in (dataset.reduce_each(asked) if asked else {}).items():
        own = rough[group]
        moments = Moments(own.weight, own.columns.mean, 0 * own.columns.mean, rows.sums.scatter)
        summary = Summary(own.columns.terms, moments, {}, own.data.row_counts)
        found[group] = attempted(_summarised, plan, own, summary)
    return found


def _rank_revealed(
    plan: Plan, columns: FittedColumns, scatter: Floats, least: float
) -> tuple[Floats, Ints, Floats]:
    """The cross-products, made exactly singular where under the `least` share of a column is left.

    Also the columns in the order of a regression, and the share of each that earlier ones leave.
    """
    terms, lengths = columns.terms, np.sqrt(columns.squares)
    response, tested = terms.position[plan.responses[0]], without_baselines(terms)
    tested = np.r_[tested[tested != response], response]
    order = np.r_[tested, np.setdiff1d(np.arange(terms.width), tested)]
    inverse, shares = 1 / np.where(lengths > 0, lengths, np.inf), np.zeros(terms.width)

    def is_pivot(column: int, rss: float, *_: object) -> bool:
        shares[column] = rss
        return rss > least

    scaled = (scatter * inverse * inverse[:, None])[np.ix_(order, order)]
    kept, lower = cholesky(scaled, is_pivot)
    if len(kept) < len(tested):
        lower[scaled.diagonal() <= least] = 0
        lower = lower[np.argsort(order)] * lengths[:, None]
        scatter = lower @ lower.T
    return scatter, tested, shares[: len(tested)]


def _summarised(plan: Plan, found: Absorption, summary: Summary) -> Absorption:
    scatter = summary.sums.scatter
    found = _marking_absorbed(plan, found, scatter.diagonal())
    scatter[found.within.is_absorbed] = scatter[:, found.within.is_absorbed] = 0
    return replace(found, data=summary)


def _marking_absorbed(plan: Plan, found: Absorption, squares: Floats) -> Absorption:
    """`squares` are what the effects leave of each column."""
    columns, (y,) = found.columns, plan.responses
    response = columns.terms.position[y]
    is_absorbed: Bools = (squares <= ALIASED * columns.squares) | (columns.squares == 0)
    is_absorbed |= (is_rounding := is_constant(columns.mean, squares, found.weight))
    if is_rounding[response] or squares[response] <= _NOTHING_LEFT * columns.squares[response]:
        raise DataError(
            f"The effects of {listed(plan.absorbed)} fit {y!r} perfectly, to within rounding."
            f" Take a column out of {option('absorb')}, or choose another response."
        )
    is_absorbed[response] = False
    return replace(found, within=replace(found.within, is_absorbed=is_absorbed))
