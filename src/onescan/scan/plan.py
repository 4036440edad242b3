"""From a source and the reading options to the plan of a scan."""

from collections.abc import Iterable, Mapping, Set

import numpy as np

from onescan.core.errors import ColumnError
from onescan.core.messages import Message, option
from onescan.core.names import Names, as_names, without
from onescan.core.threads import thread_count
from onescan.core.words import listed
from onescan.scan.options import Columns, ReadOptions
from onescan.sources.base import Kind, Source
from onescan.summary.levels import level_name
from onescan.summary.plan import Plan
from onescan.summary.row_counts import RowCounts

_WHY_LEFT_OUT = {
    Kind.NUMBER: "about the rows, and used only where named",
    Kind.TEXT: Message(f"text, which {option('factors')} brings in"),
    Kind.DATE: "dates or times",
    Kind.LABEL: "row labels",
    Kind.EMPTY: "empty",
    Kind.OTHER: "not numbers",
}


def make_plan(
    source: Source,
    columns: Columns,
    options: ReadOptions,
    responses: tuple[str, ...] = (),
    labelled: str | None = None,
    always: tuple[str, ...] = (),
    folds: int | None = None,
    seed: int = 0,
    cluster: Columns = None,
    absorb: Columns = None,
) -> Plan:
    """Decide what to read. `responses` and `always` are exact names, read whatever else is."""
    names = source.schema
    by = names.all(options.get("by"))
    weights = None if (typed := options.get("weights")) is None else names.one(typed)
    columns = None if columns is None else as_names(columns)
    factors = names.all(options.get("factors"))
    excluded = set(names.all(options.get("exclude")))
    check_always(always, exclude=excluded, by=by, weights=as_names(weights))
    _check_roles(source, responses, labelled, weights, by, factors)
    clusters = _clusters(source, cluster, responses)
    absorbed = _identifiers(source, absorb, responses, f"in {option('absorb')}")

    set_aside = excluded.union(by, responses, as_names(weights), absorbed)
    factors = tuple(name for name in factors if name not in set_aside)
    always = without(always, absorbed)
    named = {names.one(name) for name in columns or () if clusters and name in names}
    # A cluster's id is a predictor only where it is named as one.
    set_aside |= set(clusters).difference(named, always)
    numbers, left_out = _numbers(source, columns, always, set_aside.union(factors))
    if not (numbers or factors or responses):
        reasons = RowCounts(left_out=left_out, remarks=source.remarks()).notes()
        raise ColumnError(" ".join([f"{source.title} has no numeric column to use.", *reasons]))
    return Plan(
        numbers + responses,
        factors,
        responses,
        weights,
        by,
        options.get("missing") or "auto",
        folds or 0,
        seed,
        thread_count(options.get("threads")),
        left_out,
        always,
        labelled,
        weight_kind=options.get("weight_kind"),
        clusters=clusters,
        definitions=names.definitions,
        groups=names.groups,
        log_cpm=names.log_cpm,
        orders=level_orders(names, options.get("factors")),
        absorbed=absorbed,
        variants=source.variants(),
    )


def level_orders(names: Names, factors: object) -> dict[str, tuple[str, ...]]:
    """Each factor's first levels, where `factors` is a mapping that gives any."""
    orders: dict[str, tuple[str, ...]] = {}
    for typed, levels in factors.items() if isinstance(factors, Mapping) else ():
        if isinstance(levels, Set):
            raise ColumnError(
                f"The levels of {typed!r} are a set, which has no order. Give a list."
            )
        is_several = isinstance(levels, Iterable) and not isinstance(levels, str)
        cells = levels if is_several else [] if levels is None else [levels]
        order = tuple(
            level_name(one.item() if isinstance(one, np.generic) else one) for one in cells
        )
        if len(set(order)) < len(order):
            raise ColumnError(
                f"{option('factors')} lists a level of {typed!r} twice. List it once."
            )
        orders |= dict.fromkeys(names.matching(str(typed)) if order else (), order)
    return orders


def _clusters(source: Source, cluster: Columns, responses: tuple[str, ...]) -> tuple[str, ...]:
    clusters = _identifiers(source, cluster, responses, f"a {option('cluster')}")
    if len(clusters) > 2:
        raise ColumnError(
            f"{option('cluster')} takes one or two columns, not {listed(clusters)}. If it takes "
            "several to name a cluster, join them into one column first."
        )
    return clusters


def _identifiers(
    source: Source, columns: Columns, responses: tuple[str, ...], role: str
) -> tuple[str, ...]:
    names = source.schema.all(columns)
    for name in names:
        if name in responses or source.schema.kind(name) is Kind.OTHER:
            why = "is the response" if name in responses else "is of a type that has no labels"
            raise ColumnError(f"Column {name!r} {why}, so it cannot be {role}.")
    return names


def _numbers(
    source: Source, columns: tuple[str, ...] | None, always: tuple[str, ...], set_aside: set[str]
) -> tuple[tuple[str, ...], dict[str, str]]:
    """The numeric columns to use, `always` first, and the reason for leaving out each other one."""
    schema = source.schema
    asked = schema.names if columns is None else schema.all(columns)
    asked = always + without(asked, always)
    unusable = {name for name, kind in schema.kinds.items() if kind is not Kind.NUMBER}
    if columns is None:
        unusable |= schema.annotations.difference(always)
    if not (unusable := unusable - set_aside):
        return without(asked, set_aside), {}
    named = {schema.one(name) for name in columns or () if name in schema}.union(always)
    left_out = {}
    for name in filter(unusable.__contains__, asked):
        if name in named:
            raise not_numeric(
                source, name, f"Name it in {option('factors')} to use its levels, or omit it."
            )
        left_out[name or "(no name)"] = _WHY_LEFT_OUT[schema.kind(name)]
    return without(asked, set_aside | unusable), left_out


def check_always(always: tuple[str, ...], **other_roles: Iterable[str]) -> None:
    for name, names in other_roles.items():
        if clash := set(names).intersection(always):
            raise ColumnError(
                f"{listed(clash)} is in both {option('always')} and {option(name)}. Take it out "
                "of one."
            )


def not_numeric(source: Source, name: str, remedy: str) -> ColumnError:
    kind = source.schema.kind(name)
    holds = {
        Kind.LABEL: "holds row labels",
        Kind.TEXT: "holds text",
        Kind.DATE: "holds dates or times",
        Kind.EMPTY: "is empty",
    }.get(kind, "is of a type that has no numbers")
    return ColumnError(f"Column {name!r} of {source.title} {holds}. {remedy}")


def _check_roles(
    source: Source,
    responses: tuple[str, ...],
    labelled: str | None,
    weights: str | None,
    by: tuple[str, ...],
    factors: tuple[str, ...],
) -> None:
    for name in (*responses, *as_names(weights)):
        role = "weights" if name == weights else "response"
        if source.schema.kind(name) is not Kind.NUMBER and name != labelled:
            is_time = labelled is not None and name != weights
            hint = "A survival time must be a number, such as days." if is_time else None
            raise not_numeric(source, name, hint or f"The {role} must be numeric.")
        if name in by or (name == weights and name in responses):
            raise ColumnError(f"Column {name!r} cannot be the {role} and have another role too.")
    source.schema.check_labels(by + factors)
