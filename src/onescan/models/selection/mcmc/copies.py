"""A variable's near copies, and how likely each is to take its place in a model."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from onescan.core.arrays import Floats, Ints
from onescan.models.cholesky import SINGULAR, forward_solve
from onescan.models.selection.problem import Problem

_LEAST_CORRELATION, _LEAST_ODDS = 0.8, 1e-3
_SCANNED_AT_ONCE = 64


class Slot(NamedTuple):
    """Candidates in order, each with its odds against the one that they would replace."""

    candidates: Ints
    odds: Floats


class Copies:
    """Only a candidate of one column has any."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._known = problem, dict[int, Ints]()
        space = problem.model_space.space
        self._columns, self._is_single = (
            space.columns[space.starts[:-1]],
            problem.model_space.widths == 1,
        )

    def find(self, candidates: Iterable[int]) -> None:
        """Look for these candidates' copies together, since it may take a pass over the table."""
        design = self._problem.gram
        new = [
            at for at in dict.fromkeys(candidates) if at not in self._known and self._is_single[at]
        ]
        for start in range(0, len(new), _SCANNED_AT_ONCE):
            own = self._columns[part := new[start : start + _SCANNED_AT_ONCE]]
            least = _LEAST_CORRELATION**2 * np.maximum(design.diagonal, SINGULAR)
            for candidate, row, square in zip(
                part, design.rough_rows(own), design.diagonal[own], strict=True
            ):
                owners = self._problem.owners[np.flatnonzero(row * row > least * square)]
                self._known[candidate] = np.sort(owners[(owners >= 0) & self._is_single[owners]])

    def slot(self, candidate: int, columns: Ints, targets: Floats, taken: set[int]) -> Slot:
        """For a member of the model with these columns, less the copies that are `taken`."""
        known = self._known.get(candidate, np.empty(0, np.int64))
        others = known[~np.isin(known, [candidate, *taken])]
        if not len(others):
            return Slot(np.array([candidate]), np.ones(1))
        design, candidates = self._problem.gram, np.sort(np.append(others, candidate))
        own, rest = self._columns[candidates], columns[columns != self._columns[candidate]]
        gram = design.block(rest, rest) + SINGULAR * np.eye(len(rest))
        lower = np.linalg.cholesky(gram).astype(float, copy=False)
        z = forward_solve(lower, targets[rest, None])[:, 0]
        w = forward_solve(lower, design.block(rest, own))
        left = design.diagonal[own] - (w**2).sum(axis=0)
        gains = (targets[own] - z @ w) ** 2 / np.where(left > 10 * SINGULAR, left, np.inf)
        log_odds = -design.n / 2 * np.log(np.maximum(1 - z @ z - gains, SINGULAR))
        log_odds += self._problem.model_space.space.log_odds[candidates]
        odds = np.exp(np.minimum(log_odds - log_odds[candidates == candidate], 5))
        return Slot(candidates[odds >= _LEAST_ODDS], odds[odds >= _LEAST_ODDS])
