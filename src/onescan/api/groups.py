"""One result for a dataset, or with `by` one for each group."""

from collections.abc import Callable, Hashable, Mapping
from typing import TypeVar

from onescan.core import progress
from onescan.core.errors import DataError
from onescan.core.inputs import with_inputs
from onescan.core.messages import Message, marked
from onescan.core.names import unused_name
from onescan.core.words import counted, listed
from onescan.results.group_tables import RESPONSE
from onescan.results.groups import Groups
from onescan.scan.dataset import Dataset
from onescan.scan.labels import typed_groups
from onescan.summary.groups import Group

Input = TypeVar("Input")
Result = TypeVar("Result")


def fit_each(
    dataset: Dataset,
    inputs: Mapping[Group, Input | DataError],
    fit: Callable[[Input], Result],
    *,
    by_response: bool = False,
) -> Result | Groups[Result]:
    """A group that cannot be fitted does not stop the rest.

    `by_response`, each group starts with its response, and is only that if it failed as a whole.
    """
    by, read_from = dataset.plan.by, dataset.inputs
    if not (by or by_response):
        return with_inputs(fit(raised(inputs[()])), read_from)
    results: dict[Hashable, Result] = {}
    failed: dict[Hashable, str] = {}
    groups, interrupted = (
        [*dict.fromkeys(at[by_response:] for at in inputs if at[by_response:])],
        False,
    )
    typed = dict(zip(groups, groups, strict=True))
    if dataset.source is not None and groups:
        kinds = map(dataset.source.schema.kind, by)
        typed = dict(zip(groups, typed_groups(groups, kinds), strict=True))
    for at, value in inputs.items():
        if interrupted:  # Draws so far are returned only where they are the whole answer.
            raise KeyboardInterrupt
        group = at[:by_response] + typed.get(at[by_response:], (None,) * len(by))
        key = group[0] if len(group) == 1 else group
        try:
            results[key] = with_inputs(fit(raised(value)), read_from)
            interrupted = getattr(results[key], "interrupted", False) is True
        except DataError as error:
            failed[key] = Message(marked(error))
    if failed:
        noun, (key, reason) = "group" if by else RESPONSE, next(iter(failed.items()))
        if not results:
            raise DataError(f"No {noun} could be fitted. In {key!r}: {marked(reason)}")
        count = counted(len(failed), noun)
        progress.note(f"No result for {count}: {listed(failed)}. In {key!r}: {marked(reason)}")
    known = {} if dataset.source is None else dataset.source.schema.definitions
    defined = {name: known[name] for name in by if name in known}
    by = (unused_name(RESPONSE, by), *by) if by_response else by
    return with_inputs(Groups(by, results, failed, defined), read_from)


def raised(value: Input | DataError) -> Input:
    if isinstance(value, DataError):
        raise value
    return value
