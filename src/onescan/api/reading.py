"""What the public functions share: from `data` and options to what a model is fitted to."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import TypeVar

from onescan.core import archive, progress
from onescan.core.errors import ColumnError, DataError, Error
from onescan.core.inputs import Inputs, inputs_of, with_inputs
from onescan.core.names import Names, as_names
from onescan.core.threads import thread_count
from onescan.core.words import counted, listed
from onescan.results.groups import Groups
from onescan.results.views import by_group
from onescan.scan.hold import is_wide, samples
from onescan.scan.labels import typed_groups
from onescan.scan.options import Columns, ReadOptions, check_always, check_options, make_plan
from onescan.scan.run import Group
from onescan.scan.summarize import summaries
from onescan.scan.view import viewed
from onescan.sources.base import Source
from onescan.sources.locate import inputs_named, source
from onescan.summary.plan import Plan
from onescan.summary.sample import Sample
from onescan.summary.summary import Summary

Input = TypeVar("Input")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Reading:
    """A call's data, with its names resolved: a source still to scan, or summaries made before."""

    data: Source | Mapping[Group, Summary]
    plan: Plan
    always: tuple[str, ...] = ()
    read_from: Inputs = field(default_factory=Inputs)

    @property
    def y(self) -> str:
        return self.plan.responses[0]

    def summaries(self) -> Mapping[Group, Summary]:
        if isinstance(self.data, Source):
            return summaries(self.data, self.plan)
        return {group: made.keep(self.plan.variables) for group, made in self.data.items()}

    def smallest_form(
        self, way_out: str, *, read_only: bool = False
    ) -> Mapping[Group, Summary | Sample]:
        """Summaries, or the rows of a table so wide that they take less room.

        With `read_only`, the rows may be a view of the caller's array: see `scan.view.viewed`.
        """
        if isinstance(self.data, Source) and is_wide(self.data, self.plan):
            view = viewed(self.data, self.plan) if read_only else None
            return view or samples(self.data, self.plan, way_out)
        return self.summaries()

    def rows_for(self, purpose: str) -> Source:
        """The source, for work that a summary cannot serve."""
        if not isinstance(self.data, Source):
            raise Error(f"{purpose} needs the rows, which a summary lacks. Give the table itself.")
        return self.data

    def fit_each(
        self, inputs: Mapping[Group, Input], fit: Callable[[Input], Result]
    ) -> Result | Groups[Result]:
        """The result, or with `by` one for each group. One that fails does not stop the rest."""
        if not self.plan.by:
            return with_inputs(fit(inputs[()]), self.read_from)
        results: dict[Hashable, Result] = {}
        failed: dict[Hashable, str] = {}
        groups = list(inputs)
        if isinstance(self.data, Source):
            groups = typed_groups(groups, map(self.data.schema.kind, self.plan.by))
        for group, value in zip(groups, inputs.values(), strict=True):
            key = group[0] if len(group) == 1 else group
            try:
                results[key] = with_inputs(fit(value), self.read_from)
            except DataError as error:
                failed[key] = str(error)
        if failed:
            key, reason = next(iter(failed.items()))
            if not results:
                raise DataError(f"No group could be fitted. In {key!r}: {reason}")
            count = counted(len(failed), "group")
            progress.note(f"No result for {count}: {listed(failed)}. In {key!r}: {reason}")
        return with_inputs(Groups(self.plan.by, results, failed), self.read_from)


def read(
    data: object,
    columns: Columns,
    options: ReadOptions,
    *,
    y: str | None = None,
    always: Columns = None,
    folds: int | None = None,
    seed: int = 0,
) -> Reading:
    check_options(options)
    if isinstance(saved := archive.loaded(data), archive.Saveable):
        read_from = inputs_named([data]) if isinstance(data, str | PathLike) else inputs_of(data)
        reading = _from_summaries(saved, columns, options, y, always, folds)
        return replace(reading, read_from=read_from)
    opened = source(data, where=options.get("where"))
    responses, kept = _roles(opened.names, y, always)
    plan = make_plan(
        opened, columns, options, responses=responses, always=kept, folds=folds, seed=seed
    )
    return Reading(opened, plan, kept, inputs_of(opened))


def _roles(names: Names, y: str | None, always: Columns) -> tuple[tuple[str, ...], tuple[str, ...]]:
    if len(as_names(y)) > 1:
        raise ColumnError(f"Name one response, not {listed(as_names(y))}.")
    responses, kept = tuple(map(names.one, as_names(y))), names.all(always)
    return responses, tuple(name for name in kept if name not in responses)


def _from_summaries(
    saved: archive.Saveable,
    columns: Columns,
    options: ReadOptions,
    y: str | None,
    always: Columns,
    folds: int | None,
) -> Reading:
    by, made = by_group(saved)
    first = next(iter(made.values()))
    if not isinstance(first, Summary):
        raise Error(f"The data is a fitted {type(first).__name__}. Give a table or a summary.")
    names, terms = Names(first.terms.variables, "the summary"), first.terms
    _check_already_applied(first, by, options, names, folds)
    responses, kept = _roles(names, y, always)
    for name in responses:
        if name in terms.levels:
            raise ColumnError(f"{name!r} is a factor. The response must be numeric.")
        if any(name in summary.sums.fills for summary in made.values()):
            raise DataError(
                f"The summary filled the gaps of {name!r} with its mean, which biases a fit to it. "
                f"Summarise again with where='\"{name}\" IS NOT NULL'."
            )
    asked = terms.variables if columns is None else names.all(columns)
    set_aside = {*names.all(options.get("exclude")), *responses}
    check_always(kept, exclude=set_aside)
    used = dict.fromkeys((*kept, *asked, *names.all(options.get("factors"))))
    chosen = terms.keep([*(name for name in used if name not in set_aside), *responses])
    if not chosen.variables:
        raise ColumnError("Every column of the summary is excluded.")
    threads = thread_count(options.get("threads"))
    plan = Plan(chosen.numbers, tuple(chosen.levels), responses, by=by, threads=threads)
    return Reading(made, replace(plan, folds=folds or 0), kept)


def _check_already_applied(
    summary: Summary, by: tuple[str, ...], options: ReadOptions, names: Names, folds: int | None
) -> None:
    """Options that choose or weigh rows can only repeat how the summary was made."""
    applied = {
        "where": options.get("where") is None,
        "weights": options.get("weights") in (None, summary.row_counts.weights),
        "by": as_names(options.get("by")) in ((), by),
        "missing": options.get("missing") != "mean" or not summary.dropped,
        "factors": set(names.all(options.get("factors"))) <= set(summary.terms.levels),
        "folds": folds in (None, len(summary.folds)),
    }
    for option, fine in applied.items():
        if not fine:
            raise Error(
                f"`{option}` needs the rows, which a summary lacks. "
                "Give it when you summarise, or give the table itself."
            )
