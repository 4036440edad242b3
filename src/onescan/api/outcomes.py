"""Opening data whose response is a survival time or has two values."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from onescan.api.reading import Reading
from onescan.core import archive
from onescan.core.errors import ColumnError, DataError, Error
from onescan.core.names import as_names
from onescan.core.threads import thread_count
from onescan.core.words import counted, listed
from onescan.models.candidates import Candidates
from onescan.models.censoring import fit_remaining
from onescan.models.selection.outcomes import Outcome, require_latent_room
from onescan.scan import classes
from onescan.scan.censored import censored_rows
from onescan.scan.options import Columns, ReadOptions, check_options, make_plan, not_numeric
from onescan.scan.outcomes import Coded, Coding, Survey, survey
from onescan.scan.run import Group
from onescan.sources.base import Kind, Source
from onescan.sources.locate import source
from onescan.summary.design import Design
from onescan.summary.levels import level_order
from onescan.summary.summary import Summary

# In a column so named, 1 may well mean that the event was not seen.
_AMBIGUOUS_EVENT = re.compile(r"cens|alive|living|survived", re.IGNORECASE)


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
    _refuse_summary(data, outcome.family)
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
    ones = found.classes[key]
    return Reading(coded, plan, kept), Outcome(y, outcome.family, event, ones.label, ones.count)


def with_censored_rows(
    reading: Reading, groups: Mapping[Group, Candidates], outcome: Outcome
) -> Mapping[Group, Candidates]:
    """One more pass, for the groups that were summarised and not held as rows."""
    designs = {
        group: Design(
            tuple(name for name in own.data.terms.variables if name not in own.products),
            own.products,
            own.centres,
        )
        for group, own in groups.items()
        if isinstance(own.data, Summary)
    }
    if not designs:
        return groups
    at_least = sum(groups[group].data.row_counts.used for group in designs) - outcome.positives
    require_latent_room(at_least, min(design.width for design in designs.values()), copies=2)
    rows = censored_rows(reading.rows_for("Survival"), reading.plan, designs)
    return {group: replace(own, censored=rows.get(group)) for group, own in groups.items()}


def _refuse_summary(data: object, family: str) -> None:
    if archive.is_saved(data):
        raise Error(
            f"A {family} model redraws each row's unseen response, so it needs the rows, "
            "which a summary lacks. Give the table itself."
        )


def _positive(found: Survey, y: str, event: str | None, positive: object) -> str:
    column, values = event or y, found.classes
    labels = listed([each.label for each in values.values()])
    if positive is not None:
        key: str | None = classes.named_positive(values, column, positive)
    elif event is not None and _AMBIGUOUS_EVENT.search(event) and classes.are_codes(values):
        key = None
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
    events, censored = (np.log(times.clip(zero_time)) for times in found.times_split_by(key))
    remark = f"Took {counted(found.zeros, 'time')} of 0 as {zero_time:g}, half the shortest other."
    coding = Coding(event, key, time, zero_time, fit_remaining(events, censored))
    return Coded(table, coding, (remark,) * bool(found.zeros))
