"""Spending most passes on the candidates that matter. Any list leaves the posterior as it is."""

from typing import NamedTuple

import numpy as np

from onescan.core.arrays import Floats, Ints
from onescan.models.selection.kernels.state import Scope
from onescan.models.selection.problem import Problem
from onescan.models.selection.workspace import scope_of

_SHARE, _FEWEST_COLUMNS, _MOST_COLUMNS = 1 / 16, 256, 1024
# A sweep's passes over the shortlist visit this many times as many columns as its full pass.
_VISITS = 2
_MOST_PASSES = 200
_LEAST_EFFORT = 0.1
# Up to this share of a list is for stand-ins: candidates so correlated with one of the leaders.
_STAND_IN_SHARE, _LEAST_CORRELATION = 1 / 4, 0.8
_MOST_LEADERS, _LEAST_LEADING_PIP = 32, 0.005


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
    order = _by_claim(problem, pip, room)
    listed = np.sort(order[: np.searchsorted(np.cumsum(widths[order]), room) + 1])
    # A variable that is always in has no stand-in, so swaps seldom try it.
    effort = np.clip(20 * (1 - pip[listed]), _LEAST_EFFORT, 1)
    scope = scope_of(problem, listed, with_rows=True)._replace(effort=effort)
    passes = min(_MOST_PASSES, round(_VISITS * widths.sum() / len(scope.columns)))
    return Shortlist(scope, int(passes))


def _by_claim(problem: Problem, pip: Floats, room: float) -> Ints:
    """The likeliest candidates, then stand-ins for the leaders, then the rest by their PIPs.

    Beside a leader its near copy has no chance. Off the list it is swapped in so seldom that its
    PIP would stay near 0, with an error that claims as much.
    """
    space, order = problem.search.space, np.argsort(-pip, kind="stable")
    leaders = order[: min(_MOST_LEADERS, np.count_nonzero(pip >= _LEAST_LEADING_PIP))]
    own = space.columns[space.starts[1:] - 1]
    likeness = problem.design.closest_correlation(own[leaders])[own]
    likeness[likeness < _LEAST_CORRELATION] = 0
    sure = np.searchsorted(np.cumsum(problem.search.widths[order]), (1 - _STAND_IN_SHARE) * room)
    rest = order[sure + 1 :]
    rest[:] = rest[np.argsort(-likeness[rest], kind="stable")]
    return order
