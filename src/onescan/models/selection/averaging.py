"""The coefficients' posterior, averaged over models, in the design's terms."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from onescan.core.arrays import Floats, Ints
from onescan.models.selection.kernels.jit import prepare
from onescan.models.selection.kernels.shrinkages import describe
from onescan.models.selection.lists import Lists
from onescan.models.selection.problem import Problem
from onescan.summary.rows import stripes

_MOST_AVERAGED, _FEWEST_AVERAGED = 20_000, 200
_AVERAGING_WORK = 1e10
# Keeps a model that the chain found just short of singular from failing in another order.
_JITTER = 1e-14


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


def average(problem: Problem, models: Lists, weights: Floats, mapping: Floats) -> Averages:
    """Each model's exact moments, weighted. Very many models are first thinned evenly."""
    columns = _columns_of(problem, models)
    cost = float(weights @ (columns.sizes + 10.0) ** 2 * max(problem.design.data.shape[0], 50))
    most = int(np.clip(_AVERAGING_WORK / cost, _FEWEST_AVERAGED, _MOST_AVERAGED))
    if len(models) > most:
        kept, counts = np.unique(evenly(weights, most), return_counts=True)
        columns, weights = columns.take(kept), counts / most
    width = problem.design.layout.width
    mean, square, mapped_square, variance = (
        np.zeros(width),
        np.zeros(width),
        np.zeros(len(mapping)),
        0.0,
    )
    for solved in _solved(problem, columns):
        weight, fits = weights[solved.models], solved.fits
        _, share, squared, noise, sigma_squared = _described(problem, solved, np.empty(0)).T
        if len(problem.targets) > 1:
            share = squared = np.ones(len(fits))
        squares = squared[:, None] * fits**2 + noise[:, None] * (solved.root**2).sum(axis=2)
        np.add.at(mean, solved.columns, (weight * share)[:, None] * fits)
        np.add.at(square, solved.columns, weight[:, None] * squares)
        own = mapping[:, solved.columns].transpose(1, 0, 2)
        mapped_square += (weight * squared) @ (own @ fits[:, :, None])[:, :, 0] ** 2
        mapped_square += (weight * noise) @ ((own @ solved.root) ** 2).sum(axis=2)
        variance += float(weight @ sigma_squared)
    return Averages(mean, square, mapped_square, variance)


def draw_parameters(
    problem: Problem, models: Lists, weights: Floats, count: int, rng: np.random.Generator
) -> Parameters:
    columns = _columns_of(problem, models.take(evenly(weights, count)))
    sigma, slopes = np.empty(count), np.empty(len(columns.items))
    for solved in _solved(problem, columns):
        _, share, scale, dof, _ = _described(problem, solved, rng.random(len(solved.models))).T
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
    return np.searchsorted(total, (np.arange(count) + 0.5) / count * total[-1])


def _columns_of(problem: Problem, models: Lists) -> Lists:
    return models.through(Lists(problem.search.widths, problem.search.space.columns))


def _solved(problem: Problem, columns: Lists) -> Iterator[_Solved]:
    design = problem.design
    for k in np.unique(columns.sizes).tolist():
        alike = np.flatnonzero(columns.sizes == k)
        for stripe in stripes(len(alike), k * (k + len(design.data))):
            own = columns.take(alike[stripe]).items.reshape(len(alike[stripe]), k)
            lower = np.linalg.cholesky(design.blocks(own) + _JITTER * np.eye(k))
            root = np.linalg.inv(lower).transpose(0, 2, 1)
            z = problem.targets[:, own].transpose(1, 0, 2) @ root
            signs = np.array([1, -1])[: len(problem.targets)]
            shares = np.array([1, -problem.second_share])[: len(problem.targets)]
            fits = (root @ (shares @ z)[:, :, None])[:, :, 0]
            yield _Solved(alike[stripe], own, fits, root, 1 - (z**2).sum(axis=2) @ signs)


def _described(problem: Problem, solved: _Solved, uniforms: Floats) -> Floats:
    count, k = solved.columns.shape
    out = np.empty((count, 5))
    arguments = (problem.evidence, np.full(count, k), solved.misfit, uniforms, out)
    prepare(describe, *arguments)
    describe(*arguments)
    return out
