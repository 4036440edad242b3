"""Groups at a glance, with a row for each."""

from itertools import islice
from typing import Any

import pandas as pd

from onescan.core.markup import for_notebook, paragraphs
from onescan.output.html import table_html
from onescan.output.text import Excerpt
from onescan.results.base import TOP_ROWS
from onescan.results.groups import Groups
from onescan.results.views import by_group, group_title, view_of

# Of a result's `SCALARS`, those worth comparing.
_COMPARED = ("n", "dropped", "events", "total_variance", "r2", "sigma", "converged", "median_model")


def overview(groups: Groups[Any], top: int) -> Excerpt:
    by, results = by_group(groups)
    views = {group: view_of(one) for group, one in islice(results.items(), top)}
    rows = [
        {name: view.member(name) for name in _COMPARED if name in view.SCALARS}
        for view in views.values()
    ]
    frame = pd.DataFrame(rows, [group_title(by, group) for group in views])
    frame = frame.dropna(axis="columns", how="all")
    return Excerpt(frame, len(groups), frame.shape[1])


def failures(groups: Groups[Any]) -> list[str]:
    told = [
        f"No result for {group_title(groups.by, key if isinstance(key, tuple) else (key,))}: {why}"
        for key, why in islice(groups.failed.items(), TOP_ROWS)
    ]
    more = len(groups.failed) - len(told)
    return told + [f"No result for {more:,} more."] * bool(more)


def groups_html(groups: Groups[Any]) -> str:
    table = table_html(repr(groups), overview(groups, TOP_ROWS))
    return for_notebook(table, paragraphs(failures(groups)))
