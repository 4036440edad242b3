"""A variable's substitutes: correlated candidates, with their odds of taking its place in a model.

Only a candidate of one column has any, or is one.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from onescan.core.arrays import Floats, Ints
from onescan.models.cholesky import SINGULAR, forward_solve
from onescan.models.selection.problem import Problem

_MIN_CORRELATION, _MIN_ODDS = 0.8, 1e-3
_SCANNED_AT_ONCE = 64


class Group(NamedTuple):
    """A variable and its substitutes in order, each with its posterior odds against it."""

    candidates: Ints
    odds: Floats


def correlated_with(problem: Problem, variables: Sequence[int]) -> Iterator[tuple[int, Ints]]:
    """Each variable with its possible substitutes. It may take a pass over the table for many."""
    gram, space, widths = problem.gram, problem.model_space.space, problem.model_space.widths
    singles = [at for at in variables if widths[at] == 1]
    for start in range(0, len(singles), _SCANNED_AT_ONCE):
        part = singles[start : start + _SCANNED_AT_ONCE]
        own = space.columns[space.starts[part]]
        least = _MIN_CORRELATION**2 * np.maximum(gram.diagonal, SINGULAR)
        for at, row, square in zip(part, gram.rough_rows(own), gram.diagonal[own], strict=True):
            owners = problem.owners[np.flatnonzero(row * row > least * square)]
            yield at, np.sort(owners[(owners >= 0) & (widths[owners] == 1)])


def group_of(problem: Problem, variable: int, substitutes: Ints, columns: Ints) -> Group:
    """Weigh the substitutes for a variable of the model with these columns, by RSS^(−n/2)."""
    if not len(substitutes):
        return Group(np.array([variable]), np.ones(1))
    gram, space, targets = problem.gram, problem.model_space.space, problem.targets[0]
    candidates = np.sort(np.append(substitutes, variable))
    own = space.columns[space.starts[candidates]]
    rest = columns[columns != space.columns[space.starts[variable]]]
    square = gram.block(rest, rest) + SINGULAR * np.eye(len(rest))
    lower = np.linalg.cholesky(square).astype(float, copy=False)
    z = forward_solve(lower, targets[rest, None])[:, 0]
    w = forward_solve(lower, gram.block(rest, own))
    left = gram.diagonal[own] - (w**2).sum(axis=0)
    gains = (targets[own] - z @ w) ** 2 / np.where(left > 10 * SINGULAR, left, np.inf)
    log_odds = -gram.n / 2 * np.log(np.maximum(1 - z @ z - gains, SINGULAR))
    log_odds += space.log_odds[candidates]
    odds = np.exp(np.minimum(log_odds - log_odds[candidates == variable], 5))
    return Group(candidates[odds >= _MIN_ODDS], odds[odds >= _MIN_ODDS])
