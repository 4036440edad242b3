"""A scan into crosses."""

import operator
from functools import partial

import numpy as np

from onescan.core import memory
from onescan.core.arrays import Ints
from onescan.core.threads import in_flight
from onescan.scan.run import Group, Reducer, by_group, scan
from onescan.sources.base import Source
from onescan.summary.marginals import MarginalMoments, marginals_of
from onescan.summary.plan import Plan
from onescan.summary.row_counts import RowCounts
from onescan.summary.rows import Rows
from onescan.summary.terms import Terms


def marginals_reducer(plan: Plan, given: tuple[str, ...]) -> Reducer[MarginalMoments]:
    numbers = tuple(name for name in given if name not in plan.factors)
    factors = tuple(name for name in given if name in plan.factors)
    # Found once, as a block of a very wide table has too few rows to pay for looking up names.
    position = Terms(plan.numbers).position
    places = np.array([position[name] for name in numbers])
    size = 16.0 * len(plan.numbers) * (len(given) + 2)
    return Reducer(plan, partial(_of_rows, numbers, places, factors), operator.add, size)


def _of_rows(
    numbers: tuple[str, ...], places: Ints, factors: tuple[str, ...], rows: Rows
) -> MarginalMoments:
    terms = Terms(numbers, {name: rows.terms.levels[name] for name in factors})
    codes = {name: rows.codes[name] for name in factors}
    return marginals_of(rows.values, Rows(terms, rows.values[places], codes, rows.weights))


def scanned_marginals(
    source: Source, plan: Plan, given: tuple[str, ...]
) -> dict[Group, tuple[dict[int, MarginalMoments], RowCounts]]:
    """Each group's crosses by fold, with its account."""
    reducer = marginals_reducer(plan, given)
    memory.require(
        reducer.bytes_each * (in_flight(plan.threads) + 2) * max(plan.folds, 1),
        f"Screening {len(plan.numbers):,} columns beside {len(given):,}",
        "Use fewer threads, folds, rounds or `always` variables.",
    )
    # An engine may deal rows to folds in its own way, which a later pass could not repeat.
    found = None if plan.folds else source.marginals_in_place(plan, given)
    return by_group(scan(source, reducer) if found is None else found, source, plan)
