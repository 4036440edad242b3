"""A variable that the data favour but no chain has found, as can happen with a rare outcome.

A response drawn without a variable mostly argues against it. Where nearly all that is known of
the response comes from such draws, the chains can agree for a long time in leaving one out.
"""

from dataclasses import dataclass

import numpy as np

from onescan.core.arrays import Floats
from onescan.models.selection.kernels.evidence import FIXED
from onescan.models.selection.kernels.hidden import Latent
from onescan.models.selection.kernels.state import SINGULAR
from onescan.models.selection.problem import Problem

# Above this share of the information that seen responses would hold, the chains need no help.
_AMPLE_INFORMATION = 0.25
_LEAST_PIP, _SHORTFALL, _MOST_CHECKED = 0.1, 10, 3


@dataclass(frozen=True, eq=False)
class Point:
    """The coefficients of the basis and of all the columns, σ, and a number of variables."""

    fixed: Floats
    slopes: Floats
    sigma: float
    size: int


def overlooked(problem: Problem, latent: Latent, point: Point, pip: Floats) -> int | None:
    """A candidate whose addition at `point` has a chance far above its `pip`."""
    space = problem.search.space
    lines = _Lines(problem, latent, point)
    if point.size >= space.max_size or lines.information > _AMPLE_INFORMATION:
        return None
    columns = space.columns[space.starts[:-1]]
    score, curvature, slack = (values[columns] for values in lines.derivatives())
    # The gain in log likelihood at which the odds would be those chances.
    chances = np.maximum(_LEAST_PIP, _SHORTFALL * pip).clip(max=1 - 1e-9)
    prior = space.size_prior[point.size + 1] - space.size_prior[point.size] + space.log_odds
    needed = np.log(chances / (1 - chances)) - prior + np.log1p(curvature / slack) / 2
    steps = score / (curvature + slack)
    lone = (problem.search.widths == 1) & (_SHORTFALL * pip < 1)
    excess = np.where(lone, score * steps / 2 - needed, 0)
    for at in np.argsort(-excess)[:_MOST_CHECKED]:
        # The score test flatters a variable that few rows have, so the likelihood decides.
        if excess[at] > 0 and lines.best_gain(columns[at], steps[at]) > needed[at]:
            return int(at)
    return None


class _Lines:
    """The log posterior as one column's coefficient/σ moves from a point."""

    def __init__(self, problem: Problem, latent: Latent, point: Point) -> None:
        from scipy.special import erfcx

        design, self._latent = problem.design, latent
        means = point.fixed @ latent.basis + point.slopes @ latent.design
        self._margins = latent.side * (means - latent.bound) / point.sigma
        self._ratios = np.sqrt(2 / np.pi) / erfcx(-self._margins / np.sqrt(2))
        self._weights = self._ratios * (self._ratios + self._margins)
        self.information = 1 - (1 - self._weights).sum() / design.n
        fitted = design.products_with(point.slopes) - latent.design @ means
        self._known_score = (latent.known_products - fitted) / point.sigma
        hidden_squares = np.einsum("ij,ij->i", latent.design, latent.design)
        self._known_squares = np.maximum(design.diagonal - hidden_squares, 0)
        g = problem.evidence.g if problem.evidence.kind == FIXED else design.n
        self._slack = np.maximum(design.diagonal, SINGULAR) / g

    def derivatives(self) -> tuple[Floats, Floats, Floats]:
        """By column: the likelihood's slope and curvature, and the prior's curvature."""
        data = self._latent.design
        score = self._known_score + data @ (self._latent.side * self._ratios)
        curvature = self._known_squares + np.einsum("ij,ij,j->i", data, data, self._weights)
        return score, curvature, self._slack

    def best_gain(self, column: int, newton_step: float) -> float:
        from scipy.special import log_ndtr

        along = self._latent.side * self._latent.design[column]
        curvature = self._known_squares[column] + self._slack[column]
        heights = [
            log_ndtr(self._margins + step * along).sum()
            + step * (self._known_score[column] - step * curvature / 2)
            for step in newton_step * np.r_[0, np.geomspace(0.02, 1.5, 20)]
        ]
        return float(max(heights) - heights[0])
