"""Where the chains spend their effort: the working set, and the spares' probabilities.

Any choice leaves the posterior as it is, and it changes only between rounds.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from onescan.core.arrays import Floats, Ints
from onescan.models.selection.kernels.spares import MOST_STEPS, NONE, Spares
from onescan.models.selection.kernels.state import Scope
from onescan.models.selection.mcmc import scores
from onescan.models.selection.mcmc.scores import Model
from onescan.models.selection.mcmc.workspace import scope_of
from onescan.models.selection.problem import Problem

_FEWEST_COLUMNS = 256
_LEAST_EFFORT = 0.1
# A sweep visits about this many times as many columns as there are, up to the most passes.
_VISITS, _MOST_PASSES = 2, 48
# Passes over the working set are the cheaper, so steps with spares follow only some of them.
_INTERVAL, _FEWEST_STEPS = 4, 32
# No spare's weight is above this, where that of none is 1.
_LARGEST_WEIGHT = 0.02
# Shares of the spares drawn uniformly, and by the root of their weights. They keep a variable that
# is likely in a few models only from sticking in those.
_UNIFORM_SHARE, _FLATTENED_SHARE = 0.15, 0.3
_SHORTEST_TABLE = 2**16
# An effect this sure is seldom out, so its stand-ins show only when its column is left out.
_SURE_LOG_ODDS = 3.0
_MOST_LEFT_OUT = 32


class Proposals(NamedTuple):
    """A sweep is `passes` over the `working_set`, with steps of the `spares` after some."""

    working_set: Scope
    passes: int
    spares: Spares


def has_tail(problem: Problem, pip: Floats) -> bool:
    """Whether a working set would be under half of the candidates."""
    return bool(problem.model_space.widths.sum() >= 2 * _room(problem, pip))


def approximate_pips(problem: Problem, draws: Sequence[Model]) -> Floats:
    """Each candidate's mean probability of joining these draws, or of replacing a sure member."""
    repeats = int(np.clip(_MOST_LEFT_OUT / (1 + len(draws[0])), 1, len(draws)))
    models, count = scores.projections(problem, draws, repeats), len(draws)
    by_column = np.zeros(problem.gram.terms.width)

    def reduce(part: slice, log_odds: np.ndarray) -> tuple[Ints, Ints, np.ndarray]:
        odds = np.exp(np.minimum(log_odds[:count], 30))
        by_column[part] = (odds / (1 + odds)).mean(axis=0)
        without, places = np.nonzero(log_odds[count:] > _SURE_LOG_ODDS - 10)
        return without, places + part.start, log_odds[count + without, places]

    parts = scores.over_log_odds(problem, models, reduce)
    without, columns, log_odds = map(np.concatenate, zip(*parts, strict=True))
    top = np.full(len(models.signs), -np.inf)
    np.maximum.at(top, without, log_odds)
    odds = np.exp(log_odds - top[without])
    totals = np.bincount(without, odds)[without]
    sure = np.log(totals) + top[without] > _SURE_LOG_ODDS
    by_column += np.bincount(columns, sure * odds / totals / repeats, len(by_column))
    pips = np.zeros(len(problem.model_space.names) + 1)
    np.maximum.at(pips, problem.owners, by_column)
    return pips[:-1].clip(max=1)


def proposals_for(problem: Problem, everything: Scope, pip: Floats, claims: Floats) -> Proposals:
    """`claims` are the PIPs, raised for the candidates that might deserve more."""
    widths, lone = problem.model_space.widths, lone_candidates(problem)
    table, counts = _table(claims)
    if not has_tail(problem, pip):
        scope = everything
        if problem.gram.unstored:
            scope = scope_of(problem, everything.candidates, with_rows=True)
        return Proposals(scope, 1, Spares(table, counts, lone, 1, 0, 0))
    listed = _working_set(widths, claims, _room(problem, pip))
    # A variable that is always in has no stand-in, so swaps seldom try it.
    effort = np.clip(20 * (1 - pip[listed]), _LEAST_EFFORT, 1)
    scope = scope_of(problem, listed, with_rows=True)._replace(effort=effort)
    wanted = min(_MOST_PASSES, _VISITS * widths.sum() / len(scope.columns))
    passes = _INTERVAL * math.ceil(wanted / _INTERVAL)
    others = counts[:-1].copy()
    others[listed] = others[lone[lone != NONE]] = 0
    # A larger model makes the passes dearer, and has more members that come and go.
    steps = int(min(max(math.sqrt(len(claims)) / 8, _FEWEST_STEPS + pip.sum() / 3), MOST_STEPS))
    other_steps = math.ceil(steps * others.sum() / len(table))
    return Proposals(scope, passes, Spares(table, counts, lone, _INTERVAL, steps, other_steps))


def lone_candidates(problem: Problem) -> Ints:
    space, width = problem.model_space.space, problem.gram.terms.width
    first = space.columns[space.starts[:-1]]
    unshared = np.bincount(space.columns, minlength=width)[first] == 1
    lone = np.flatnonzero(unshared & (problem.model_space.widths == 1))
    by_column = np.full(width, NONE, np.int32)
    by_column[first[lone]] = lone
    return by_column


def _room(problem: Problem, pip: Floats) -> float:
    return max(_FEWEST_COLUMNS, 4 * float(pip @ problem.model_space.widths))


def _working_set(widths: Ints, claims: Floats, room: float) -> Ints:
    count = int(room)
    leading = (
        np.argpartition(-claims, count)[:count] if count < len(claims) else np.arange(len(claims))
    )
    leading = leading[np.argsort(-claims[leading], stable=True)]
    return np.sort(leading[: np.searchsorted(np.cumsum(widths[leading]), room) + 1])


def _table(claims: Floats) -> tuple[Ints, Ints]:
    """Whole numbers of entries make the probabilities exact, and a draw one look-up."""
    weights = np.minimum(claims, _LARGEST_WEIGHT) + 1e-30
    roots, mass = np.sqrt(weights), weights.sum()
    weights += (roots * (mass / roots.sum()) - weights) * _FLATTENED_SHARE
    weights = np.append(weights, min(mass, 1))
    least = math.ceil(_SHORTEST_TABLE * _UNIFORM_SHARE / len(claims))
    weights *= least * len(claims) * (1 / _UNIFORM_SHARE - 1) / weights.sum()
    counts = (weights + (least + 0.5)).astype(np.int32)
    entries = np.arange(len(counts), dtype=np.int32)
    entries[-1] = NONE
    return np.repeat(entries, counts), counts
