"""Reading a survival or yes/no outcome: a first look at its columns, and then their coding."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from onescan.core.arrays import Floats
from onescan.core.errors import DataError
from onescan.scan import classes
from onescan.scan.classes import Classes, Found
from onescan.scan.clean import missing_in
from onescan.sources.base import Block, Part, Request, Schema, Source, Value

_MOST_TIMES_KEPT = 200_000


@dataclass(frozen=True, eq=False)
class Survey:
    """What the outcome's columns hold. `times` has the first so many, by the class of their row."""

    classes: Classes
    negative: Found = Found("", 0, ())  # noqa: RUF009
    zeros: int = 0
    shortest: float = np.inf
    times: tuple[tuple[str, Floats], ...] = ()

    def __add__(self, other: "Survey") -> "Survey":
        room = sum(len(times) for _, times in self.times) < _MOST_TIMES_KEPT
        return Survey(
            classes.merged(self.classes, other.classes),
            self.negative + other.negative,
            self.zeros + other.zeros,
            min(self.shortest, other.shortest),
            self.times + other.times * room,
        )

    def times_split_by(self, key: str) -> tuple[Floats, Floats]:
        """The times kept of that class, and of the other."""
        inside = [times for own, times in self.times if own == key]
        outside = [times for own, times in self.times if own != key]
        return np.concatenate([[], *inside]), np.concatenate([[], *outside])


def survey(source: Source, labelled: str, time: str | None, threads: int) -> Survey:
    request = Request(() if time is None else (time,), (labelled,), threads=threads)
    found = source.reduce(request, partial(_survey, labelled, time), Survey.__add__)
    if not found.classes:
        raise DataError(f"No row of {source.title} has a value in {labelled!r}.")
    classes.check_two(found.classes, labelled)
    if found.negative.count:
        raise DataError(
            f"The time {time!r} is negative, such as {found.negative.label}, in {found.negative}. "
            "Correct those rows, or leave them out with `where`."
        )
    return found


def _survey(labelled: str, time: str | None, blocks: Iterator[Block]) -> Survey:
    total = Survey({})
    for block in blocks:
        found = Survey(classes.classes_in(block, labelled))
        if time is not None:
            missing_in(block, (time,))  # Refuses an infinite time.
            found = _with_times(found.classes, block, labelled)
        total += found
    return total


def _with_times(found: Classes, block: Block, labelled: str) -> Survey:
    by_class = {key: classes.zero_one(block, labelled, key) == 1 for key in found}
    times = np.where(np.any([*by_class.values()], axis=0), block.values[0], np.nan)
    return Survey(
        found,
        Found.among(block, f"{np.nanmin(times, initial=0):g}", times < 0),
        int((times == 0).sum()),
        float(times[times > 0].min(initial=np.inf)),
        tuple((key, times[rows & (times >= 0)]) for key, rows in by_class.items()),
    )


@dataclass(frozen=True)
class Coding:
    """Turns the outcome's columns into numbers, as `models.selection.outcomes.Outcome` describes.

    A time of zero becomes `zero_time`. `beyond` gives, for censored log times, the expected rest.
    """

    labelled: str
    positive: str
    time: str | None = None
    zero_time: float = 0
    beyond: Callable[[Floats], Floats] | None = None

    def wider(self, request: Request) -> Request:
        numbers = [name for name in request.numbers if name not in (self.labelled, self.time)]
        numbers += [] if self.time is None else [self.time]
        cells = dict.fromkeys((*request.cells, self.labelled))
        return replace(request, numbers=tuple(numbers), cells=tuple(cells))

    def coded(self, request: Request, blocks: Iterable[Block]) -> Iterator[Block]:
        own = {
            name: request.numbers.index(name)
            for name in (self.labelled, self.time)
            if name in request.numbers
        }
        others = np.delete(np.arange(len(request.numbers)), [*own.values()])
        for block in blocks:
            values = np.empty((len(request.numbers), len(block)))
            values[others] = block.values[: len(others)]
            for name, column in self._columns(block).items():
                if name in own:
                    values[own[name]] = column
            yield replace(
                block, values=values, cells={name: block.cells[name] for name in request.cells}
            )

    def _columns(self, block: Block) -> dict[str, Floats]:
        is_positive = classes.zero_one(block, self.labelled, self.positive)
        if self.time is None or self.beyond is None:
            return {self.labelled: is_positive}
        log_time = np.log(np.maximum(block.values[-1], self.zero_time))
        beyond = np.nan_to_num(self.beyond(log_time)) * (1 - is_positive)
        return {self.time: log_time + np.nan_to_num(beyond), self.labelled: beyond}


class Coded(Source):
    """A table whose outcome is read through a `Coding`."""

    def __init__(self, table: Source, coding: Coding, remarks: tuple[str, ...]) -> None:
        self._table, self._coding, self._remarks = table, coding, remarks
        self.title, self.names, self.opened_from = table.title, table.names, table.opened_from
        kinds = {name: kind for name, kind in table.schema.kinds.items() if name != coding.labelled}
        self._schema = replace(table.schema, kinds=kinds)

    @property
    def schema(self) -> Schema:
        return self._schema

    def estimated_rows(self) -> int | None:
        return self._table.estimated_rows()

    def remarks(self) -> tuple[str, ...]:
        return self._table.remarks() + self._remarks

    def parts(self, request: Request) -> Iterator[Part]:
        def coded(part: Part) -> Iterator[Block]:
            return self._coding.coded(request, part())

        return (partial(coded, part) for part in self._table.parts(self._coding.wider(request)))

    def reduce(
        self,
        request: Request,
        digest: Callable[[Iterator[Block]], Value],
        merge: Callable[[Value, Value], Value],
    ) -> Value:
        of_coded = partial(_digested, self._coding, request, digest)
        return self._table.reduce(self._coding.wider(request), of_coded, merge)


def _digested(
    coding: Coding,
    request: Request,
    digest: Callable[[Iterator[Block]], Value],
    blocks: Iterator[Block],
) -> Value:
    return digest(coding.coded(request, blocks))
