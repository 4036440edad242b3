"""The coefficients' posterior, averaged over models, in the design's terms."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from onescan.core.arrays import Floats, Ints
from onescan.models.selection.exact import Enumeration
from onescan.models.selection.kernels.jit import prepare
from onescan.models.selection.kernels.shrinkages import describe
from onescan.models.selection.lists import Lists
from onescan.models.selection.posterior import Posterior
from onescan.models.selection.problem import Problem
from onescan.summary.rows import stripes

_MOST_AVERAGED, _FEWEST_AVERAGED = 20_000, 500
_AVERAGING_WORK = 7e8
# Keeps a model that the chain found just short of singular from failing in another order.
_JITTER = 1e-14
_NEAR_COPY = 0.99


@dataclass(frozen=True, eq=False)
class Averages:
    """E[β] and E[β²] by design column, E[(Fβ)²] for each row of some F, and E[σ²]."""

    mean: Floats
    square: Floats
    mapped_square: Floats
    variance: float


@dataclass(frozen=True, eq=False)
class Parameters:
    """Draws of the problem's σ, a and β. `slopes` holds each draw's β beside its `columns`."""

    sigma: Floats
    fixed: Floats
    columns: Lists
    slopes: Floats

    def take(self, draws: Ints) -> "Parameters":
        slopes = self.slopes[self.columns.positions(draws)]
        return Parameters(self.sigma[draws], self.fixed[draws], self.columns.take(draws), slopes)

    def mapped(self, mapping: Floats) -> Floats:
        """draws × rows of F: each draw's Fβ."""
        owners, count = self.columns.owners, len(self.sigma)
        sums = [
            np.bincount(owners, row[self.columns.items] * self.slopes, count) for row in mapping
        ]
        return np.array(sums, dtype=float).T


class _Solved(NamedTuple):
    """Some models of one size: their least-squares β, and a root with root·rootᵀ = (XᵀX)⁻¹."""

    models: Ints
    columns: Ints
    fits: Floats
    root: Floats
    misfit: Floats


def of_enumeration(problem: Problem, found: Enumeration, mapping: Floats) -> Averages:
    columns, width = problem.search.space.columns, problem.design.layout.width
    mean, square = np.zeros((2, width))
    mean[columns], square[columns] = found.mean, found.products.diagonal()
    own = mapping[:, columns]
    return Averages(mean, square, ((own @ found.products) * own).sum(axis=1), found.variance)


def of_draws(problem: Problem, posterior: Posterior, mapping: Floats) -> Averages:
    """Each drawn model's exact moments, weighted by how often it was drawn."""
    drawn = _columns_of(problem, posterior.models.members)
    columns, weights = _thinned(problem, drawn, posterior.models.weights)
    mean, square = np.zeros((2, problem.design.layout.width))
    mapped_square, variance = np.zeros(len(mapping)), 0.0
    for solved in _solved(problem, columns):
        weight, fits = weights[solved.models], solved.fits
        share, squared, noise, sigma_squared = _described(problem, fits.shape[1], solved.misfit)
        squares = squared[:, None] * fits**2 + noise[:, None] * (solved.root**2).sum(axis=2)
        np.add.at(mean, solved.columns, (weight * share)[:, None] * fits)
        np.add.at(square, solved.columns, weight[:, None] * squares)
        own = mapping[:, solved.columns].transpose(1, 0, 2)
        mapped_square += (weight * squared) @ (own @ fits[:, :, None])[:, :, 0] ** 2
        mapped_square += (weight * noise) @ ((own @ solved.root) ** 2).sum(axis=2)
        variance += float(weight @ sigma_squared)
    _fill_undrawn(problem, square, posterior.estimate.pip, drawn.take(np.zeros(1, int)))
    return Averages(mean, square, mapped_square, variance)


def _thinned(problem: Problem, columns: Lists, weights: Floats) -> tuple[Lists, Floats]:
    cost = float(weights @ (columns.sizes + 10.0) ** 2 * max(problem.design.dot_length, 50))
    most = int(np.clip(_AVERAGING_WORK / cost, _FEWEST_AVERAGED, _MOST_AVERAGED))
    if len(columns) <= most:
        return columns, weights
    kept, counts = np.unique(evenly(weights, most), return_counts=True)
    return columns.take(kept), counts / most


def _fill_undrawn(problem: Problem, square: Floats, pip: Floats, best: Lists) -> None:
    """A column that no draw had gets its PIP times the E[β²] of joining the best model.

    Its mean stays 0, which is off by a share √PIP of that SD at most.
    """
    design, search, (model,) = problem.design, problem.search, _solved(problem, best)
    held, root, (signs, shares) = model.columns[0], model.root[0], _mixes(problem)
    chance = np.zeros(len(square))
    np.maximum.at(chance, search.space.columns, np.repeat(pip, search.widths))
    undrawn = np.flatnonzero((square == 0) & (chance > 0))
    for stripe in stripes(len(undrawn), len(held) + design.dot_length):
        own = undrawn[stripe]
        w = root.T @ design.block(held, own)
        # A near copy of a member would take that member's place, and not join it.
        w[:, (w**2).sum(axis=0) > _NEAR_COPY * design.diagonal[own]] = 0
        left = design.diagonal[own] - (w**2).sum(axis=0)
        z = (problem.targets[:, own] - problem.targets[:, held] @ root @ w) / np.sqrt(left)
        _, squared, noise, _ = _described(problem, len(held) + 1, model.misfit - signs @ z**2)
        square[own] = chance[own] * (squared * (shares @ z) ** 2 + noise) / left


def draw_parameters(
    problem: Problem, models: Lists, weights: Floats, count: int, rng: np.random.Generator
) -> Parameters:
    columns = _columns_of(problem, models.take(evenly(weights, count)))
    sigma, slopes = np.empty(count), np.empty(len(columns.items))
    for solved in _solved(problem, columns):
        uniforms = rng.random(len(solved.models))
        share, scale, dof, _ = _described(problem, solved.fits.shape[1], solved.misfit, uniforms)
        sigma[solved.models] = own = np.sqrt(scale / rng.chisquare(dof))
        noise = (solved.root @ rng.standard_normal((*solved.fits.shape, 1)))[:, :, 0]
        fits = solved.fits if len(problem.targets) > 1 else share[:, None] * solved.fits
        drawn = fits + (own * np.sqrt(share))[:, None] * noise
        slopes[columns.positions(solved.models)] = drawn.ravel()
    noise = sigma[:, None] * rng.standard_normal((count, len(problem.fixed_mean)))
    return Parameters(
        sigma, problem.fixed_mean + np.sqrt(problem.fixed_share) * noise, columns, slopes
    )


def evenly(weights: Floats, count: int) -> Ints:
    """`count` indices, each as often as its weight asks, give or take one."""
    total = np.cumsum(weights)
    marks: Floats = (np.arange(count) + 0.5) / count * total[-1]
    return np.searchsorted(total, marks)


def _columns_of(problem: Problem, models: Lists) -> Lists:
    return models.through(Lists(problem.search.widths, problem.search.space.columns))


def _mixes(problem: Problem) -> tuple[Floats, Floats]:
    """What each target's fit counts for in a model's misfit, and in its coefficients."""
    count = len(problem.targets)
    return np.array([1.0, -1.0])[:count], np.array([1.0, -problem.second_share])[:count]


def _solved(problem: Problem, columns: Lists) -> Iterator[_Solved]:
    design, (signs, shares) = problem.design, _mixes(problem)
    for k in np.unique(columns.sizes).tolist():
        alike = np.flatnonzero(columns.sizes == k)
        for stripe in stripes(len(alike), k * (k + design.dot_length)):
            own = columns.take(alike[stripe]).items.reshape(len(alike[stripe]), k)
            lower = np.linalg.cholesky(design.blocks(own) + _JITTER * np.eye(k))
            root = _inverse_triangles(lower).transpose(0, 2, 1)
            z = problem.targets[:, own].transpose(1, 0, 2) @ root
            fits = (root @ (shares @ z)[:, :, None])[:, :, 0]
            yield _Solved(alike[stripe], own, fits, root, 1 - (z**2).sum(axis=2) @ signs)


def _inverse_triangles(lower: np.ndarray) -> Floats:
    """NumPy would invert each as a full matrix, at several times the cost."""
    inverse = np.zeros_like(lower)
    for a in range(lower.shape[1]):
        inverse[:, a, a] = pivots = 1 / lower[:, a, a]
        inverse[:, a, :a] = (lower[:, a, None, :a] @ inverse[:, :a, :a])[:, 0] * -pivots[:, None]
    return inverse


def _described(problem: Problem, k: int, misfits: Floats, uniforms: Floats | None = None) -> Floats:
    """4 × models: the kernels' `shrinkage` of each or, given uniforms, their `draw_shrinkage`."""
    out, uniforms = np.empty((len(misfits), 5)), np.empty(0) if uniforms is None else uniforms
    arguments = (problem.evidence, np.full(len(misfits), k), misfits, uniforms, out)
    if not describe.overloads:  # type: ignore[attr-defined]
        prepare(describe, *arguments)
    describe(*arguments)
    if len(problem.targets) > 1 and not len(uniforms):
        out[:, 1:3] = 1  # With a prior mean, the fits are already shrunk.
    return out.T[1:]
