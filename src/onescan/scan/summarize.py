"""A scan into summaries."""

import operator
from functools import partial, reduce

from onescan.core.threads import in_flight
from onescan.scan.run import Group, Reducer, by_group, scan
from onescan.scan.stacked import can_stack, stacked_sums
from onescan.sources.base import Source
from onescan.summary.accumulate import sums_of
from onescan.summary.levels import lookalike_notes
from onescan.summary.moments import Moments, check_squares
from onescan.summary.plan import Plan
from onescan.summary.row_counts import RowCounts
from onescan.summary.summary import Summary
from onescan.summary.sums import Sums, require_room
from onescan.summary.terms import Terms


def sums_reducer(plan: Plan) -> Reducer[Sums]:
    of_rows = partial(sums_of, impute=plan.missing == "mean")
    return Reducer(plan, of_rows, operator.add, 8.0 * len(plan.numbers) ** 2)


def summaries(source: Source, plan: Plan) -> dict[Group, Summary]:
    """A summary for each group. Without `by`, the one group is `()`."""
    copies = (plan.threads + in_flight(plan.threads) + 2) * max(plan.folds, 1)
    require_room(Terms(plan.numbers), copies)
    sums = source.sums_in_place(plan)
    if sums is None:
        sums = (stacked_sums if can_stack(plan) else scan)(source, sums_reducer(plan))
    groups = by_group(sums, source, plan)
    return {
        group: _summary(folds, row_counts, plan) for group, (folds, row_counts) in groups.items()
    }


def _summary(folds: dict[int, Sums], row_counts: RowCounts, plan: Plan) -> Summary:
    total = reduce(operator.add, folds.values())
    check_squares(plan.numbers, total.moments.scatter.diagonal())
    row_counts = row_counts.remarking(lookalike_notes(total.terms.levels))
    if not plan.folds:
        return Summary(total, row_counts)
    empty = Sums(total.terms, Moments.empty(total.terms.width))
    return Summary(total, row_counts, tuple(folds.get(fold, empty) for fold in range(plan.folds)))
