"""Censored and yes/no outcomes: which rows have a latent response, and within what bounds."""

import math
from dataclasses import dataclass, replace

import numpy as np

from onescan.core.arrays import Floats, Ints
from onescan.models.candidates import Candidates
from onescan.models.families.latent import LatentFamily, require_latent_room
from onescan.models.gram import Gram, gram_of_moments, gram_of_rows
from onescan.models.selection.kernels.latent import Latent
from onescan.models.selection.priors import CoefficientPrior, MarinRobert
from onescan.models.selection.problem import Problem, g_prior_of
from onescan.summary.rows import Rows, stripes
from onescan.summary.terms import Terms

# The `always` coefficients have a g-prior with this many times n. Under a flat one, a covariate
# that separates the outcomes would leave no posterior at all.
_ALWAYS_G = 25


@dataclass(frozen=True, eq=False)
class Hidden:
    """The rows whose response is known only to satisfy side · (response − bound) > 0.

    `data` is the design's X and `basis` its constant and Q, both as columns × these rows.
    """

    data: Floats
    basis: Floats
    bound: Floats
    side: Floats


def latent_design(
    candidates: Candidates, family: LatentFamily, threads: int
) -> tuple[Gram, LatentFamily, Hidden | None]:
    """The design, the outcome with its count, and the hidden rows if there are any."""
    data, always = candidates.data, candidates.always
    rows = data if isinstance(data, Rows) else candidates.latent_rows
    assert rows is not None
    places, bound, side, positives = family.bounds(rows, data.n)
    matrix = _matrix(rows, places, data.terms)
    design = (
        gram_of_rows(data, always, threads)
        if isinstance(data, Rows)
        else gram_of_moments(data.terms, data.moments, always)
    )
    hidden = Hidden(matrix, _to_design_terms(matrix, design), bound, side) if len(side) else None
    return design, replace(family, positives=positives), hidden


def with_latent(
    problem: Problem, family: LatentFamily, hidden: Hidden, prior: CoefficientPrior
) -> Problem:
    assert not isinstance(prior, MarinRobert)
    design, unit_variance = problem.gram, family.unit_variance
    if unit_variance:
        problem = replace(problem, centre=0.0, scale=1.0)
    # Probit's σ is a working parameter, and takes the intercept's scale with it: one more degree.
    g_prior = g_prior_of(prior, design, problem.model_space, design.n - (not unit_variance))
    return replace(problem, g_prior=g_prior, latent=_latent(problem, family, hidden))


def _latent(problem: Problem, family: LatentFamily, hidden: Hidden) -> Latent:
    design, unit_variance = problem.gram, family.unit_variance
    if unit_variance:
        # On ±1 the first pass sees each variable's score test, and so takes in the clear ones.
        response, squares = hidden.side, 0.0
        products, projection = np.zeros(len(hidden.data)), np.zeros(len(hidden.basis))
    else:
        # The problem's sums are over all rows, with the guesses for the censored ones.
        left = hidden.data[design.terms.position[family.y]] / math.sqrt(problem.unexplained)
        response = problem.fixed_mean @ hidden.basis + left
        products = problem.targets[0] - hidden.data @ response
        projection = problem.fixed_mean - hidden.basis @ response
        squares = float(1 / problem.unexplained - response @ response)
    return Latent(
        x=hidden.data,
        basis=hidden.basis,
        shrinkage=np.r_[1, np.full(len(design.fixed), 1 - 1 / (1 + _ALWAYS_G * design.n))],
        bound=(hidden.bound - problem.centre) / problem.scale,
        side=hidden.side,
        known_products=products,
        known_projection=projection,
        known_squares=squares,
        unit_variance=unit_variance,
        iwls_probability=family.iwls_probability(family.positives / design.n),
        response=response,
    )


def _matrix(rows: Rows, places: Ints, terms: Terms) -> Floats:
    """The layout's columns × those rows, which may lack some of its levels."""
    require_latent_room(len(places), terms.width)
    rows = rows.keep(terms.variables) if rows.terms.variables != terms.variables else rows
    codes = {
        name: _places_among(rows.terms.levels[name], levels)[rows.codes[name]]
        for name, levels in terms.levels.items()
    }
    rows, matrix = Rows(terms, rows.values, codes), np.empty((terms.width, len(places)))
    for stripe in stripes(len(places), terms.width):
        matrix[:, stripe] = rows.take(places[stripe]).matrix()
    return matrix


def _places_among(some: tuple[str, ...], levels: tuple[str, ...]) -> Ints:
    # A level that is not among them is one that no row kept has.
    place = {level: at for at, level in enumerate(levels)}
    return np.array([place.get(level, 0) for level in some], np.int64)


def _to_design_terms(matrix: Floats, design: Gram) -> Floats:
    """Turn the rows into the design's X, in place, and return their basis."""
    matrix -= design.mean[:, None]
    matrix /= np.where(design.lengths > 0, design.lengths, np.inf)[:, None]
    matrix[np.isnan(matrix)] = 0  # A gap holds the mean.
    basis = np.linalg.solve(design.shared[:, design.fixed].T, matrix[design.fixed])
    for stripe in stripes(len(matrix) if len(basis) else 0, matrix.shape[1]):
        matrix[stripe] -= design.shared[:, stripe].T @ basis
    return np.vstack([np.full(matrix.shape[1], 1 / math.sqrt(design.n)), basis])
