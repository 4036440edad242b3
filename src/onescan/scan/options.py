"""The options of every function that reads data, and the plan that they make."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Literal, TypedDict

from onescan.core.errors import ColumnError, Error
from onescan.core.names import as_names, no_such_option, without
from onescan.core.threads import thread_count
from onescan.core.words import listed
from onescan.sources.base import Kind, Source
from onescan.summary.plan import Plan
from onescan.summary.row_counts import RowCounts

Columns = str | Iterable[str] | None

MOST_FOLDS = 100
_WHY_LEFT_OUT = {
    Kind.NUMBER: "about the rows, and used only where named",
    Kind.TEXT: "text, which `factors` brings in",
    Kind.DATE: "dates or times",
    Kind.LABEL: "row labels",
    Kind.EMPTY: "empty",
    Kind.OTHER: "not numbers",
}


class ReadOptions(TypedDict, total=False):
    """Keyword arguments of every function that reads data."""

    where: str | None
    exclude: Columns
    factors: Columns
    weights: str | None
    missing: Literal["auto", "drop", "mean"] | None
    threads: int | None
    by: Columns


def check_options(options: Mapping[str, object]) -> None:
    for name in options.keys() - ReadOptions.__annotations__.keys():
        raise no_such_option(name, ReadOptions.__annotations__)
    if (missing := options.get("missing")) not in (None, "auto", "drop", "mean"):
        raise Error(f"missing must be 'drop' or 'mean', not {missing!r}.")


def make_plan(
    source: Source,
    columns: Columns,
    options: ReadOptions,
    responses: tuple[str, ...] = (),
    labelled: str | None = None,
    always: tuple[str, ...] = (),
    folds: int | None = None,
    seed: int = 0,
) -> Plan:
    """Decide what to read. `responses` and `always` are exact names, read whatever else is."""
    check_options(options)
    names = source.names
    by = names.all(options.get("by"))
    weights = _weights(source, options.get("weights"))
    columns = None if columns is None else as_names(columns)
    factors = names.all(options.get("factors"))
    excluded = set(names.all(options.get("exclude")))
    check_always(always, exclude=excluded, by=by, weights=as_names(weights))
    _check_roles(source, responses, labelled, weights, by, factors)

    set_aside = excluded.union(by, responses, as_names(weights))
    factors = tuple(name for name in factors if name not in set_aside)
    numbers, left_out = _numbers(source, columns, always, set_aside.union(factors))
    if not (numbers or factors or responses):
        reasons = RowCounts(left_out=left_out).notes()
        raise ColumnError(" ".join([f"{source.title} has no numeric column to use.", *reasons]))
    return Plan(
        numbers + responses,
        factors,
        responses,
        weights,
        by,
        options.get("missing") or "auto",
        _fold_count(folds),
        _checked_seed(seed),
        thread_count(options.get("threads")),
        left_out,
        always,
        labelled,
    )


def _numbers(
    source: Source, columns: tuple[str, ...] | None, always: tuple[str, ...], set_aside: set[str]
) -> tuple[tuple[str, ...], dict[str, str]]:
    """The numeric columns to use, `always` first, and the reason for leaving out each other one."""
    schema, names = source.schema, source.names
    asked = schema.names if columns is None else names.all(columns)
    asked = always + without(asked, always)
    unusable = {name for name, kind in schema.kinds.items() if kind is not Kind.NUMBER}
    if columns is None:
        unusable |= schema.annotations.difference(always)
    if not (unusable := unusable - set_aside):
        return without(asked, set_aside), {}
    named = {names.one(name) for name in columns or () if name in names}.union(always)
    left_out = {}
    for name in filter(unusable.__contains__, asked):
        if name in named:
            raise not_numeric(source, name, "Name it in `factors` to use its levels, or omit it.")
        left_out[name or "(no name)"] = _WHY_LEFT_OUT[schema.kind(name)]
    return without(asked, set_aside | unusable), left_out


def check_always(always: tuple[str, ...], **other_roles: Iterable[str]) -> None:
    for option, names in other_roles.items():
        if clash := set(names).intersection(always):
            raise ColumnError(
                f"{listed(clash)} is in both `always` and `{option}`. Take it out of one."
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
    for name in by + factors:
        if source.schema.kind(name) is Kind.OTHER:
            raise ColumnError(f"Column {name!r} is of a type that cannot give groups or levels.")


def _weights(source: Source, typed: object) -> str | None:
    if isinstance(typed, Iterable) and not isinstance(typed, str):
        raise Error("`weights` is the name of one column. Add the weights to the table first.")
    return None if typed is None else source.names.one(str(typed))


def _checked_seed(seed: int) -> int:
    if not isinstance(seed, Integral) or seed < 0:
        raise Error(f"seed must be a whole number of at least 0, not {seed!r}.")
    return int(seed)


def _fold_count(folds: int | None) -> int:
    if folds is not None and not (isinstance(folds, Integral) and 2 <= folds <= MOST_FOLDS):
        raise Error(f"folds must be a whole number from 2 to {MOST_FOLDS}, not {folds!r}.")
    return int(folds or 0)
