"""Spending most passes on the candidates that matter. Any list leaves the posterior as it is."""

from typing import NamedTuple

import numpy as np

from onescan.core.arrays import Floats
from onescan.models.selection.kernels.state import Scope
from onescan.models.selection.problem import Problem
from onescan.models.selection.workspace import scope_of

_SHARE, _FEWEST_COLUMNS, _MOST_COLUMNS = 1 / 16, 256, 1024
# A sweep's passes over the shortlist visit this many times as many columns as its full pass.
_VISITS = 2
_MOST_PASSES = 200
_LEAST_EFFORT = 0.1


class Shortlist(NamedTuple):
    """`passes` go over `scope` in each sweep."""

    scope: Scope
    passes: int


def shortlist_of(problem: Problem, pip: Floats) -> Shortlist | None:
    """None where it would be most of the candidates."""
    widths = problem.search.widths
    usual = np.clip(_SHARE * widths.sum(), _FEWEST_COLUMNS, _MOST_COLUMNS)
    room = max(usual, 4 * float(pip @ widths))
    if widths.sum() < 2 * room:
        return None
    order = np.argsort(-pip, kind="stable")
    listed = np.sort(order[: np.searchsorted(np.cumsum(widths[order]), room) + 1])
    # A variable that is always in has no stand-in, so swaps seldom try it.
    effort = np.clip(20 * (1 - pip[listed]), _LEAST_EFFORT, 1)
    scope = scope_of(problem, listed, with_rows=True)._replace(effort=effort)
    passes = min(_MOST_PASSES, round(_VISITS * widths.sum() / len(scope.columns)))
    return Shortlist(scope, int(passes))
