"""A pilot pass over a two-valued column, such as an event, and over the times beside it."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from onescan.core.arrays import Floats
from onescan.core.errors import DataError
from onescan.core.messages import option
from onescan.scan import classes
from onescan.scan.classes import Classes, Found
from onescan.scan.clean import missing_in
from onescan.scan.dataset import Dataset
from onescan.sources.base import Block

_MOST_TIMES_KEPT = 200_000


@dataclass(eq=False)
class OutcomeValues:
    """What the outcome's columns hold. `times` has the first so many, by the class of their row."""

    labelled: str
    time: str | None
    classes: Classes = field(default_factory=dict)
    negative: Found = Found("", 0, ())  # noqa: RUF009
    zeros: int = 0
    shortest: float = np.inf
    times: tuple[tuple[str, Floats], ...] = ()

    def add(self, block: Block) -> None:
        found = OutcomeValues(self.labelled, self.time, classes.classes_in(block, self.labelled))
        if self.time is not None:
            missing_in(block, (self.time,))  # Refuses an infinite time.
            cells = block.cells[self.labelled]
            by_class = {key: classes.zero_one(cells, key) == 1 for key in found.classes}
            times = np.where(np.any([*by_class.values()], axis=0), block.values[0], np.nan)
            found.negative = Found.among(block, f"{np.nanmin(times, initial=0):g}", times < 0)
            found.zeros = int((times == 0).sum())
            found.shortest = float(times[times > 0].min(initial=np.inf))
            found.times = tuple((key, times[rows & (times >= 0)]) for key, rows in by_class.items())
        self.merge(found)

    def merge(self, other: "OutcomeValues") -> "OutcomeValues":
        self.classes = classes.merged(self.classes, other.classes)
        self.negative += other.negative
        self.zeros += other.zeros
        self.shortest = min(self.shortest, other.shortest)
        if sum(len(times) for _, times in self.times) < _MOST_TIMES_KEPT:
            self.times += other.times
        return self

    def times_split_by(self, key: str) -> tuple[Floats, Floats]:
        """The times kept of that class, and of the other."""
        inside = [times for own, times in self.times if own == key]
        outside = [times for own, times in self.times if own != key]
        return np.concatenate([[], *inside]), np.concatenate([[], *outside])


def outcome_values(dataset: Dataset, time: str | None = None) -> OutcomeValues:
    labelled = dataset.plan.labelled
    assert labelled is not None
    empty = partial(OutcomeValues, labelled, time)
    found = dataset.reduce_cells(() if time is None else (time,), (labelled,), empty)
    if not found.classes:
        raise DataError(f"No row of {dataset.table.title} has a value in {labelled!r}.")
    classes.check_two(found.classes, labelled)
    if found.negative.count:
        raise DataError(
            f"The time {time!r} is negative, such as {found.negative.label}, in {found.negative}. "
            f"Correct those rows, or leave them out with {option('where')}."
        )
    return found
