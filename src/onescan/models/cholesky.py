"""The rank-revealing Cholesky factorisation, which keeps the columns' order, and its solves.

Work goes a panel at a time, which is nearly as fast as LAPACK and lets Ctrl-C in.
"""

import numpy as np

from onescan.core.arrays import Floats, Ints
from onescan.models.selection.kernels.state import SINGULAR

PANEL = 128


def independent(gram: Floats) -> tuple[Ints, Floats]:
    """The columns that earlier ones do not explain, and their lower Cholesky factor."""
    if len(gram) <= PANEL:
        return _unblocked(gram)
    kept, lower = np.empty(0, np.int64), np.zeros(gram.shape)
    for start in range(0, len(gram), PANEL):
        end, rank = start + PANEL, len(kept)
        left = gram[start:, start:end] - lower[start:, :rank] @ lower[start:end, :rank].T
        own, square = _unblocked(left[:PANEL])
        kept = np.r_[kept, start + own]
        lower[start + own, rank : len(kept)] = square
        lower[end:, rank : len(kept)] = np.linalg.solve(square, left[PANEL:, own].T).T
    return kept, lower if len(kept) == len(gram) else lower[kept, : len(kept)]


def _unblocked(gram: Floats) -> tuple[Ints, Floats]:
    kept: list[int] = []
    upper = np.zeros_like(gram)
    for column in range(len(gram)):
        k = len(kept)
        left = gram[column] - upper[:k, column] @ upper[:k]
        if left[column] >= SINGULAR:
            upper[k] = left / np.sqrt(left[column])
            kept.append(column)
    return np.array(kept, dtype=np.int64), np.triu(upper[: len(kept), kept]).T


def forward_solve(lower: Floats, right: Floats) -> Floats:
    """lower⁻¹ · right, for a matrix `right`."""
    solved = np.empty(right.shape)
    for start in range(0, len(lower), PANEL):
        rows = slice(start, start + PANEL)
        left = right[rows] - lower[rows, :start] @ solved[:start]
        solved[rows] = np.linalg.solve(lower[rows, rows], left)
    return solved


def inverse_of(lower: Floats) -> Floats:
    """The inverse of a lower triangle, or of each in a stack."""
    inverse = np.zeros(lower.shape)
    for start in range(0, lower.shape[-1], PANEL):
        rows = slice(start, start + PANEL)
        inverse[..., rows, rows] = square = _unblocked_inverse(lower[..., rows, rows])
        earlier = lower[..., rows, :start] @ inverse[..., :start, :start]
        inverse[..., rows, :start] = -square @ earlier
    return inverse


def _unblocked_inverse(lower: Floats) -> Floats:
    """NumPy would invert each as a full matrix, at several times the cost."""
    inverse = np.zeros_like(lower)
    for a in range(lower.shape[-1]):
        inverse[..., a, a] = pivots = 1 / lower[..., a, a]
        earlier = lower[..., a, None, :a] @ inverse[..., :a, :a]
        inverse[..., a, :a] = earlier[..., 0, :] * -pivots[..., None]
    return inverse
