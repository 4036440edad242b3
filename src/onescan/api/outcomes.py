"""Opening data whose response is a survival time or has two values."""

import os
from dataclasses import replace

import numpy as np

from onescan.api.reading import Reading
from onescan.core import archive
from onescan.core.errors import ColumnError, DataError, Error
from onescan.core.names import as_names
from onescan.core.threads import thread_count
from onescan.core.words import counted, listed
from onescan.models.censoring import fit_remaining
from onescan.models.selection.outcomes import Outcome
from onescan.scan import classes
from onescan.scan.options import Columns, ReadOptions, check_options, make_plan, not_numeric
from onescan.scan.outcomes import Coded, Coding, Survey, survey
from onescan.sources.base import Kind, Source
from onescan.sources.locate import source
from onescan.summary.layout import level_order


def family_of(family: str, event: str | None, positive: object) -> str:
    """gaussian, survival or probit."""
    name = str(family).lower()
    if name not in ("gaussian", "probit", "survival"):
        raise Error(
            f"There is no family {family!r}. Use 'gaussian', or 'probit' for a yes/no response."
        )
    if event is not None and name == "probit":
        raise Error("`event` makes the response a survival time, so it cannot be probit too.")
    if event is None and name == "survival":
        raise Error("Survival needs `event`: the column that says whether each event was seen.")
    if event is None and name == "gaussian" and positive is not None:
        raise Error('`positive` names a value of `event`, or of the response with family="probit".')
    return name if event is None else "survival"


def read_latent(
    data: object,
    columns: Columns,
    options: ReadOptions,
    outcome: Outcome,
    positive: object,
    always: Columns,
) -> tuple[Reading, Outcome]:
    """The outcome's columns are read once to check and code them, before the others."""
    check_options(options)
    if isinstance(data, archive.Saveable) or (
        isinstance(data, str | os.PathLike) and archive.is_saved(data)
    ):
        raise Error(
            f"A {outcome.family} model redraws each row's unseen response, so it needs the rows, "
            "which a summary lacks. Give the table itself."
        )
    table, threads = source(data, where=options.get("where")), thread_count(options.get("threads"))
    y = table.names.one(outcome.y)
    event = None if outcome.event is None else table.names.one(str(outcome.event))
    if y == event:
        raise ColumnError(f"{y!r} cannot be both the time and the event.")
    if event is not None and table.schema.kind(y) is not Kind.NUMBER:
        raise not_numeric(table, y, "A survival time must be a number, such as days.")
    found = survey(table, event or y, event and y, threads)
    key = _positive(found, y, event, positive)
    coded = _coded_times(table, found, y, event, key) if event else Coded(table, Coding(y, key), ())
    responses = (y, *as_names(event))
    kept = tuple(name for name in table.names.all(always) if name not in responses)
    plan = make_plan(coded, columns, options, responses=responses, always=kept)
    outcome = replace(outcome, y=y, event=event, positive=found.classes[key].label)
    return Reading(coded, plan, kept), outcome


def _positive(found: Survey, y: str, event: str | None, positive: object) -> str:
    column, values = event or y, found.classes
    labels = listed([each.label for each in values.values()])
    if positive is not None:
        key: str | None = classes.named_positive(values, column, positive)
    else:
        key = classes.evident_positive(values)
    if event is None and len(values) < 2:
        raise DataError(f"The response {y!r} is {labels} in every row. Probit needs two values.")
    if key is None and event is None:
        return max(values, key=level_order)
    if key is None:
        raise DataError(
            f"Say which value of {column!r} is the event, with `positive`. It has {labels}."
        )
    if key not in values:
        (rows,) = values.values()
        raise DataError(
            f"There are no events: {column!r} is {labels} in every row ({rows}). "
            "If that value is the event, name it as `positive`."
        )
    return key


def _coded_times(table: Source, found: Survey, time: str, event: str, key: str) -> Coded:
    if found.shortest == np.inf:
        raise DataError(f"No row has a time above zero in {time!r}.")
    zero_time = found.shortest / 2
    events, censored = (
        np.log(
            np.concatenate(
                [[], *(times for own, times in found.times if (own == key) == seen)]
            ).clip(zero_time)
        )
        for seen in (True, False)
    )
    remark = f"Took {counted(found.zeros, 'time')} of 0 as {zero_time:g}, half the shortest other."
    coding = Coding(event, key, time, zero_time, fit_remaining(events, censored))
    return Coded(table, coding, (remark,) * bool(found.zeros))
