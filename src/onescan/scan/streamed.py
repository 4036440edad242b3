"""Data that a search goes over several times by reading its source again."""

import operator
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial, reduce
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from onescan.core import memory
from onescan.core.arrays import Floats
from onescan.core.errors import DataError
from onescan.core.threads import in_flight
from onescan.scan.clean import clean, request_for, split
from onescan.scan.hold import as_pieces, rows_of_folds
from onescan.scan.marginals import scanned_marginals
from onescan.scan.passes import Job, RowPasses, TrainingSet, Value, training_sets
from onescan.scan.run import Group
from onescan.scan.summarize import summaries
from onescan.sources.base import Block, Source
from onescan.summary.accumulate import sums_of
from onescan.summary.design import Design
from onescan.summary.marginals import MarginalMoments, marginals_of
from onescan.summary.moments import check_squares
from onescan.summary.plan import Key, Plan
from onescan.summary.row_counts import RowCounts
from onescan.summary.rows import Rows
from onescan.summary.sample import Sample
from onescan.summary.summary import Summary
from onescan.summary.sums import Sums, require_room
from onescan.summary.terms import Terms

Label = TypeVar("Label", bound=Hashable)

_BLOCK_CELLS = 2**23
_TOTAL = "response total"
# An ordinary summary, which an engine can make in place, is worth this many unwanted columns.
_SPARE_COLUMNS = 200


class Streamed(RowPasses):
    """The first pass reads every column. Later ones read those wanted, and those whose gaps
    dropped a row, so that the same rows are dropped again.
    """

    def __init__(self, source: Source, plan: Plan) -> None:
        self.plan, self._source = plan, source
        self._row_counts: dict[Group, RowCounts] = {}
        self._response_totals: dict[Key, float] = {}

    def marginals(
        self, given: tuple[str, ...], more: Mapping[TrainingSet, tuple[str, ...]]
    ) -> Iterator[tuple[TrainingSet, MarginalMoments]]:
        given = tuple(dict.fromkeys(chain(given, *more.values())))
        for group, (folds, row_counts) in scanned_marginals(self._source, self.plan, given).items():
            self._row_counts[group] = row_counts
            for fold, part in folds.items():
                self._response_totals[Key(group, fold)] = float(part.seen[-1] * part.mean[-1])
            for case in training_sets(group, self.plan):
                parts = [part for fold, part in folds.items() if fold != case.without]
                yield case, reduce(operator.add, parts or [self._no_marginals(given)])

    def row_counts(self, group: Group) -> RowCounts:
        return self._row_counts[group]

    def gather(self, jobs: Mapping[TrainingSet, Job[Value]]) -> Mapping[TrainingSet, Value]:
        def keys_of(case: TrainingSet) -> list[Key]:
            return [key for key in self._keys(case.group) if key.fold != case.without]

        return self._run(jobs, keys_of)

    def sums(self, designs: Mapping[TrainingSet, Design]) -> Mapping[TrainingSet, Sums]:
        if self.plan.folds:
            return super().sums(designs)
        made = self._summaries({case.group: design for case, design in designs.items()})
        return {TrainingSet(group): summary.sums for group, summary in made.items()}

    def narrowed(self, designs: Mapping[Group, Design]) -> Mapping[Group, Summary | Sample]:
        widths = sum(design.width**2 for design in designs.values())
        as_rows = self.cells(designs) < widths and not self._source.keeps_rows
        return self.samples(designs) if as_rows else self._summaries(designs)

    def cells(self, designs: Mapping[Group, Design]) -> int:
        return sum(self.row_counts(group).used * design.width for group, design in designs.items())

    def samples(self, designs: Mapping[Group, Design]) -> Mapping[Group, Sample]:
        job = "Holding the rows of the chosen columns"
        memory.require(16.0 * self.cells(designs), job, "Keep fewer columns with `screen`.")
        made = {}
        for group, folds in self._by_fold(designs, as_pieces).items():
            rows = rows_of_folds(dict(enumerate(folds)), self.plan)
            if not self.plan.folds:
                rows.impute()
            made[group] = Sample(rows, self.row_counts_of(group, designs[group]))
        return made

    def _summaries(self, designs: Mapping[Group, Design]) -> Mapping[Group, Summary]:
        plan = self._plan_for(designs.values())
        widest = max(design.width for design in designs.values())
        plain = not plan.folds and not any(design.products for design in designs.values())
        if plain and len(plan.variables) <= widest + _SPARE_COLUMNS:
            made = summaries(self._source, plan).items()
            return {at: whole.keep(designs[at].variables) for at, whole in made if at in designs}
        copies = (in_flight(plan.threads) + plan.threads + len(designs)) * max(plan.folds, 1)
        require_room(Terms(()), copies, widest)
        found = self._by_fold(designs, partial(sums_of, impute=plan.missing == "mean"))
        return {group: self._summary(group, designs[group], found[group]) for group in designs}

    def _summary(self, group: Group, design: Design, folds: list[Sums]) -> Summary:
        total = reduce(operator.add, folds)
        check_squares(total.terms.numbers, total.moments.scatter.diagonal())
        return Summary(
            total, self.row_counts_of(group, design), tuple(folds) if self.plan.folds else ()
        )

    def _by_fold(
        self, designs: Mapping[Group, Design], of_rows: Callable[[Rows], Value]
    ) -> dict[Group, list[Value]]:
        jobs = {key: Job(designs[group], of_rows) for group in designs for key in self._keys(group)}
        found = self._run(jobs, lambda key: [key])
        return {group: [found[key] for key in self._keys(group)] for group in designs}

    def _run(
        self, jobs: Mapping[Label, Job[Value]], keys_of: Callable[[Label], list[Key]]
    ) -> dict[Label, Value]:
        """One scan, in which each job is given the rows of its groups and folds."""
        plan = self._plan_for(job.design for job in jobs.values())
        takers = defaultdict(list)
        for label, job in jobs.items():
            for key in keys_of(label):
                takers[key].append((label, job))
        request = request_for(plan)
        most_rows = max(8, _BLOCK_CELLS // max(1, *(job.design.width for job in jobs.values())))
        request = replace(request, block_rows=min(request.block_rows, most_rows))
        found = self._source.reduce(request, partial(_digest, plan, dict(takers)), _merged)
        if plan.folds:
            self._check_same_folds(found)
        nothing = _no_rows(plan)
        return {label: found[label] if label in found else jobs[label](nothing) for label in jobs}

    def _check_same_folds(self, found: Mapping[Any, Any]) -> None:
        """A row that changed folds would help to choose the columns that it is then a test of."""
        for key, before in self._response_totals.items():
            total, size = found.get((_TOTAL, key), (before, 0))
            if abs(total - before) > 1e-11 * size:
                raise DataError(
                    f"The rows of {self._source.title} changed, or came in another order, between "
                    "two passes, which mixes the folds. Give a query with ORDER BY, or a copy."
                )

    def _keys(self, group: Group) -> list[Key]:
        return [Key(group, fold) for fold in range(max(self.plan.folds, 1))]

    def _plan_for(self, designs: Iterable[Design]) -> Plan:
        gapped = (row_counts.gaps for row_counts in self._row_counts.values())
        variables = (design.variables for design in designs)
        wanted = set(chain(self.plan.responses, *variables, *gapped))
        numbers = tuple(name for name in self.plan.numbers if name in wanted)
        factors = tuple(name for name in self.plan.factors if name in wanted)
        return replace(self.plan, numbers=numbers, factors=factors)

    def _no_marginals(self, given: tuple[str, ...]) -> MarginalMoments:
        nothing = _no_rows(self.plan)
        return marginals_of(nothing.values, nothing.keep(given))


def _no_rows(plan: Plan) -> Rows:
    terms = Terms(plan.numbers, dict.fromkeys(plan.factors, ()))
    codes = {name: np.zeros(0, dtype=int) for name in plan.factors}
    return Rows(terms, np.zeros((len(plan.numbers), 0)), codes)


def _digest(
    plan: Plan, takers: Mapping[Key, list[tuple[Label, Job[Value]]]], blocks: Iterator[Block]
) -> dict[Any, Any]:
    total: dict[Any, Any] = {}
    for block in blocks:
        for key, piece in split(block, plan):
            if key in takers:
                rows, _ = clean(piece, plan)
                _merged(total, {label: job(rows) for label, job in takers[key]})
                _merged(total, {(_TOTAL, key): _response_total(rows)})
    return total


def _response_total(rows: Rows) -> Floats:
    """The weighted sum of the last number, a response, and that of its absolute value."""
    weighted = rows.values[-1] * (1 if rows.weights is None else rows.weights)
    return np.array([weighted.sum(), np.abs(weighted).sum()])


def _merged(total: dict[Label, Any], more: dict[Label, Any]) -> dict[Label, Any]:
    for label, value in more.items():
        if label in total:
            total[label] += value
        else:
            total[label] = value
    return total
