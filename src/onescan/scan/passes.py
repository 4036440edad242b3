"""Data that a search goes over several times: summaries or rows in memory."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from onescan.scan.run import Group
from onescan.summary.accumulate import sums_of
from onescan.summary.design import Design
from onescan.summary.marginals import MarginalMoments, marginals_of
from onescan.summary.plan import Plan
from onescan.summary.row_counts import RowCounts
from onescan.summary.rows import Rows
from onescan.summary.sample import Sample
from onescan.summary.summary import Summary
from onescan.summary.sums import Sums

Value = TypeVar("Value")


class TrainingSet(NamedTuple):
    """The rows that one search may see: a group's, or those outside one of its folds."""

    group: Group
    without: int | None = None


def training_sets(group: Group, plan: Plan) -> list[TrainingSet]:
    return [TrainingSet(group, without) for without in (None, *range(plan.folds))]


@dataclass(frozen=True)
class Job(Generic[Value]):
    """A statistic of a design's rows, which it may overwrite. Its values merge with `+`."""

    design: Design
    of_rows: Callable[[Rows], Value]

    def __call__(self, rows: Rows) -> Value:
        return self.of_rows(self.design.of(rows))


class Passes(ABC):
    """Each method is one pass, which serves every case at once. All see the same rows."""

    plan: Plan

    @abstractmethod
    def marginals(
        self, given: tuple[str, ...], more: Mapping[TrainingSet, tuple[str, ...]]
    ) -> Iterator[tuple[TrainingSet, MarginalMoments]]:
        """Every case's crosses with at least `given` and its own `more`. The first pass."""

    @abstractmethod
    def row_counts(self, group: Group) -> RowCounts: ...

    @abstractmethod
    def sums(self, designs: Mapping[TrainingSet, Design]) -> Mapping[TrainingSet, Sums]: ...

    @abstractmethod
    def narrowed(self, designs: Mapping[Group, Design]) -> Mapping[Group, Summary | Sample]:
        """What a model is fitted to, with its folds."""


class RowPasses(Passes):
    """Passes that can see the rows themselves."""

    @abstractmethod
    def gather(self, jobs: Mapping[TrainingSet, Job[Value]]) -> Mapping[TrainingSet, Value]: ...

    @abstractmethod
    def samples(self, designs: Mapping[Group, Design]) -> Mapping[Group, Sample]: ...

    def sums(self, designs: Mapping[TrainingSet, Design]) -> Mapping[TrainingSet, Sums]:
        of_rows = partial(sums_of, impute=self.plan.missing == "mean")
        return self.gather({case: Job(design, of_rows) for case, design in designs.items()})

    def row_counts_of(self, group: Group, design: Design) -> RowCounts:
        """The group's account, without the gaps filled in columns that were not kept."""
        row_counts = self.row_counts(group)
        imputed = {
            name: row_counts.imputed[name]
            for name in design.variables
            if name in row_counts.imputed
        }
        return replace(row_counts, imputed=imputed)


@dataclass(frozen=True)
class Summarised(Passes):
    plan: Plan
    groups: Mapping[Group, Summary]

    def marginals(
        self, given: tuple[str, ...], more: Mapping[TrainingSet, tuple[str, ...]]
    ) -> Iterator[tuple[TrainingSet, MarginalMoments]]:
        for group, summary in self.groups.items():
            for case in training_sets(group, self.plan):
                yield (
                    case,
                    MarginalMoments.within(_training(summary, case), given + more.get(case, ())),
                )

    def row_counts(self, group: Group) -> RowCounts:
        return self.groups[group].row_counts

    def sums(self, designs: Mapping[TrainingSet, Design]) -> Mapping[TrainingSet, Sums]:
        return {
            case: _training(self.groups[case.group].keep(design.variables), case)
            for case, design in designs.items()
        }

    def narrowed(self, designs: Mapping[Group, Design]) -> Mapping[Group, Summary]:
        return {group: made.keep(designs[group].variables) for group, made in self.groups.items()}


def _training(summary: Summary, case: TrainingSet) -> Sums:
    return summary.sums if case.without is None else summary.sums - summary.folds[case.without]


@dataclass(frozen=True)
class Held(RowPasses):
    plan: Plan
    groups: Mapping[Group, Sample]

    def marginals(
        self, given: tuple[str, ...], more: Mapping[TrainingSet, tuple[str, ...]]
    ) -> Iterator[tuple[TrainingSet, MarginalMoments]]:
        for group, sample in self.groups.items():
            rows = sample.rows
            for case in training_sets(group, self.plan):
                beside = rows.keep(given + more.get(case, ()))
                if case.without is not None:
                    # A weight of zero leaves the fold out with no copy of the whole table.
                    weights = (rows.folds != case.without) * rows.weights_or_ones
                    beside = replace(beside, weights=weights)
                yield case, marginals_of(rows.values, beside, self.plan.threads)

    def row_counts(self, group: Group) -> RowCounts:
        return self.groups[group].row_counts

    def gather(self, jobs: Mapping[TrainingSet, Job[Value]]) -> Mapping[TrainingSet, Value]:
        found = {}
        for case, job in jobs.items():
            rows = job.design.of(self.groups[case.group].rows)
            if case.without is not None:
                rows = rows.take(np.flatnonzero(rows.folds != case.without))
            found[case] = job.of_rows(rows)
        return found

    def samples(self, designs: Mapping[Group, Design]) -> Mapping[Group, Sample]:
        return {
            group: Sample(design.of(self.groups[group].rows), self.row_counts_of(group, design))
            for group, design in designs.items()
        }

    def narrowed(self, designs: Mapping[Group, Design]) -> Mapping[Group, Sample]:
        return self.samples(designs)
