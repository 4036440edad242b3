"""The coefficients' posterior, averaged over models, in the design's terms."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from onescan.core.arrays import Floats, Ints
from onescan.core.ragged import Ragged
from onescan.core.threads import interruptible
from onescan.models.cholesky import inverse_of
from onescan.models.selection.enumeration import Enumeration
from onescan.models.selection.kernels.bayes_factor import evaluate_models
from onescan.models.selection.kernels.jit import prepare
from onescan.models.selection.posterior.inclusion import Posterior
from onescan.models.selection.problem import Problem
from onescan.summary.rows import stripes

_MOST_AVERAGED, _FEWEST_AVERAGED = 20_000, 500
_AVERAGING_WORK = 7e8
# Keeps a model that the chain found just short of singular from failing in another order.
_JITTER = 1e-14
_NEAR_COPY = 0.99


class Contrasts(NamedTuple):
    """The functions f = β·slopes + s·shift, of the coefficients and the shrinkage.

    `slopes` is design columns × functions.
    """

    slopes: Floats
    shift: Floats


@dataclass(frozen=True, eq=False)
class Averages:
    """E[β] and E[β²] by design column, E[f²] for some `Contrasts`, E[s], E[s·σ²] and E[σ²]."""

    mean: Floats
    square: Floats
    contrast_square: Floats
    shrinkage: float
    noise: float
    variance: float


@dataclass(frozen=True, eq=False)
class Parameters:
    """Draws of the problem's σ, a and β. `slopes` holds each draw's β beside its `columns`."""

    sigma: Floats
    fixed: Floats
    columns: Ragged
    slopes: Floats

    def take(self, draws: Ints) -> "Parameters":
        slopes = self.slopes[self.columns.positions(draws)]
        return Parameters(self.sigma[draws], self.fixed[draws], self.columns.take(draws), slopes)

    def mapped(self, slopes: Floats) -> Floats:
        """draws × functions: each draw's β·slopes."""
        owners, count = self.columns.owners, len(self.sigma)
        sums = [
            np.bincount(owners, row[self.columns.items] * self.slopes, count) for row in slopes.T
        ]
        return np.array(sums, dtype=float).T


class _Solved(NamedTuple):
    """Some models of one size: their least-squares β, and a root with root·rootᵀ = (XᵀX)⁻¹."""

    models: Ints
    columns: Ints
    fits: Floats
    root: Floats
    misfit: Floats


def of_enumeration(problem: Problem, found: Enumeration, contrasts: Contrasts) -> Averages:
    columns, width = problem.model_space.space.columns, problem.gram.terms.width
    mean, square = np.zeros((2, width))
    mean[columns], square[columns] = found.mean[:-1], found.products.diagonal()[:-1]
    own = np.vstack([contrasts.slopes[columns], -contrasts.shift])
    contrast_square = (interruptible(lambda: found.products @ own) * own).sum(axis=0)
    return Averages(mean, square, contrast_square, -found.mean[-1], found.noise, found.variance)


def of_draws(problem: Problem, posterior: Posterior, contrasts: Contrasts) -> Averages:
    """Each drawn model's exact moments, weighted by how often it was drawn."""
    drawn = _columns_of(problem, posterior.models.members)
    columns, weights = _thinned(problem, drawn, posterior.models.weights)
    mean, square = np.zeros((2, problem.gram.terms.width))
    contrast_square, totals = np.zeros(len(contrasts.shift)), np.zeros(4)
    for solved in _solved(problem, columns, len(contrast_square)):
        weight, fits = weights[solved.models], solved.fits
        share, squared, noise, _ = described = _described(problem, fits.shape[1], solved.misfit)
        squares = squared[:, None] * fits**2 + noise[:, None] * (solved.root**2).sum(axis=2)
        np.add.at(mean, solved.columns, (weight * share)[:, None] * fits)
        np.add.at(square, solved.columns, weight[:, None] * squares)
        own = contrasts.slopes[solved.columns]
        contrast_square += (weight * squared) @ ((fits[:, None] @ own)[:, 0] + contrasts.shift) ** 2
        contrast_square += (weight * noise) @ ((solved.root.mT @ own) ** 2).sum(axis=1)
        totals += described @ weight
    _fill_undrawn(problem, square, posterior.estimate.pip, drawn.take(np.zeros(1, int)))
    return Averages(mean, square, contrast_square, *totals[[0, 2, 3]].tolist())


def _thinned(problem: Problem, columns: Ragged, weights: Floats) -> tuple[Ragged, Floats]:
    cost = float(weights @ (columns.sizes + 10.0) ** 2 * max(problem.gram.dot_length, 50))
    most = int(np.clip(_AVERAGING_WORK / cost, _FEWEST_AVERAGED, _MOST_AVERAGED))
    if len(columns) <= most:
        return columns, weights
    kept, counts = np.unique(evenly(weights, most), return_counts=True)
    return columns.take(kept), counts / most


def _fill_undrawn(problem: Problem, square: Floats, pip: Floats, best: Ragged) -> None:
    """A column that no draw had gets its PIP times the E[β²] of joining the best model.

    Its mean stays 0, which is off by a share √PIP of that SD at most.
    """
    design, search, (model,) = problem.gram, problem.model_space, _solved(problem, best)
    held, root, (signs, shares) = model.columns[0], model.root[0], problem.target_weights
    chance = np.zeros(len(square))
    np.maximum.at(chance, search.space.columns, np.repeat(pip, search.widths))
    undrawn = np.flatnonzero((square == 0) & (chance > 0))
    crossed = design.rough_rows(held) if len(undrawn) else np.empty(0)
    for stripe in stripes(len(undrawn), 8 * (len(held) + 1)):
        own = undrawn[stripe]
        w = root.T @ crossed[:, own]
        # A near copy of a member would take that member's place, and not join it.
        w[:, (w**2).sum(axis=0) > _NEAR_COPY * design.diagonal[own]] = 0
        left = design.diagonal[own] - (w**2).sum(axis=0)
        z = (problem.targets[:, own] - problem.targets[:, held] @ root @ w) / np.sqrt(left)
        _, squared, noise, _ = _described(problem, len(held) + 1, model.misfit - signs @ z**2)
        square[own] = chance[own] * (squared * (shares @ z) ** 2 + noise) / left


def draw_parameters(
    problem: Problem, models: Ragged, weights: Floats, count: int, rng: np.random.Generator
) -> Parameters:
    chosen, which = np.unique(evenly(weights, count), return_inverse=True)
    distinct = _columns_of(problem, models.take(chosen))
    columns = distinct.take(which)
    (sigma, shrinkage), slopes = np.empty((2, count)), np.empty(len(columns.items))
    for solved in _solved(problem, distinct):
        alike, k = np.flatnonzero(np.isin(which, solved.models)), solved.fits.shape[1]
        for draws in (alike[stripe] for stripe in stripes(len(alike), k * k)):
            own = np.searchsorted(solved.models, which[draws])
            share, scale, dof, _ = _described(problem, k, solved.misfit[own], rng.random(len(own)))
            sigma[draws], shrinkage[draws] = np.sqrt(scale / rng.chisquare(dof)), share
            noise = (solved.root[own] @ rng.standard_normal((len(own), k, 1)))[:, :, 0]
            drawn = _shrunk(problem, solved.fits[own], noise, sigma[draws], share)
            slopes[columns.positions(draws)] = drawn.ravel()
    noise = sigma[:, None] * rng.standard_normal((count, len(problem.fixed_mean)))
    fixed = problem.fixed_mean + np.sqrt(problem.fixed_share) * noise
    noise = rng.standard_normal((count, len(problem.absorbed)))
    absorbed = _shrunk(problem, problem.absorbed, noise, sigma, shrinkage)
    return Parameters(sigma, np.hstack([fixed, absorbed]), columns, slopes)


def _shrunk(problem: Problem, fits: Floats, noise: Floats, sigma: Floats, share: Floats) -> Floats:
    """draws × coefficients: s·fits + √s·σ·noise. With a prior mean, the fits are already shrunk."""
    means = fits if len(problem.targets) > 1 else share[:, None] * fits
    drawn: Floats = means + (sigma * np.sqrt(share))[:, None] * noise
    return drawn


def evenly(weights: Floats, count: int) -> Ints:
    """`count` indices, each as often as its weight asks, give or take one."""
    total = np.cumsum(weights)
    marks: Floats = (np.arange(count) + 0.5) / count * total[-1]
    return np.searchsorted(total, marks)


def _columns_of(problem: Problem, models: Ragged) -> Ragged:
    return models.through(Ragged(problem.model_space.widths, problem.model_space.space.columns))


def _solved(problem: Problem, columns: Ragged, contrasts: int = 0) -> Iterator[_Solved]:
    design, (signs, shares) = problem.gram, problem.target_weights
    for k in np.unique(columns.sizes).tolist():
        alike = np.flatnonzero(columns.sizes == k)
        for stripe in stripes(len(alike), k * (k + design.dot_length + contrasts)):
            own = columns.take(alike[stripe]).items.reshape(len(alike[stripe]), k)
            squares = design.blocks(own) + _JITTER * np.eye(k)
            root = inverse_of(interruptible(partial(np.linalg.cholesky, squares))).mT
            z = problem.targets[:, own].transpose(1, 0, 2) @ root
            fits = (root @ (shares @ z)[:, :, None])[:, :, 0]
            yield _Solved(alike[stripe], own, fits, root, 1 - (z**2).sum(axis=2) @ signs)


def log_bayes_factors(problem: Problem, ks: Ints, misfits: Floats) -> Floats:
    """The kernels' `log_bayes_factor` of each model."""
    return _evaluated(problem, ks, misfits, np.empty(0))[:, 0]


def _evaluated(problem: Problem, ks: Ints, misfits: Floats, uniforms: Floats) -> Floats:
    out = np.empty((len(misfits), 5))
    arguments = (problem.g_prior, ks, misfits, uniforms, out)
    if not evaluate_models.overloads:  # type: ignore[attr-defined]
        prepare(evaluate_models, *arguments)
    evaluate_models(*arguments)
    return out


def _described(problem: Problem, k: int, misfits: Floats, uniforms: Floats | None = None) -> Floats:
    """4 × models: the kernels' `shrinkage` of each or, given uniforms, their `draw_shrinkage`."""
    uniforms = np.empty(0) if uniforms is None else uniforms
    out = _evaluated(problem, np.full(len(misfits), k), misfits, uniforms)
    if len(problem.targets) > 1 and not len(uniforms):
        out[:, 1:3] = 1  # With a prior mean, the fits are already shrunk.
    return out.T[1:]
