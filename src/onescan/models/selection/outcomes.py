"""Censored and yes/no outcomes: which rows have a latent response, and within what bounds."""

import math
from dataclasses import dataclass, replace

import numpy as np

from onescan.core import memory
from onescan.core.archive import stored
from onescan.core.arrays import Floats, Ints
from onescan.core.errors import DataError, Error
from onescan.core.words import counted
from onescan.models.candidates import Candidates
from onescan.models.gram import Gram, gram_of_moments, gram_of_rows
from onescan.models.selection.kernels.latent import Latent
from onescan.models.selection.priors import CoefficientPrior, MarinRobert
from onescan.models.selection.problem import Problem, g_prior_of
from onescan.summary.moments import is_constant
from onescan.summary.rows import Rows, stripes
from onescan.summary.sample import Sample
from onescan.summary.terms import Terms

# The `always` coefficients have a g-prior with this many times n. Under a flat one, a covariate
# that separates the outcomes would leave no posterior at all.
_ALWAYS_G = 25
# Besides its columns, a latent row has bounds, and two numbers in each chain.
_EXTRA_CELLS = 16


@stored("outcome")
@dataclass(frozen=True)
class Outcome:
    """`family` is gaussian, survival or probit. `positive` is the value of `event`, or of a probit
    response, that counts as 1, and `positives` the number of rows that have it.

    In the rows, a probit response is 0 or 1. A survival response is the log time, and for a
    censored row a guess at it; the `event` column holds how far that guess is past the censoring.
    """

    y: str
    family: str = "gaussian"
    event: str | None = None
    positive: str | None = None
    positives: int = 0


@dataclass(frozen=True, eq=False)
class Hidden:
    """The rows whose response is known only to satisfy side · (response − bound) > 0.

    `data` is the design's X and `basis` its constant and Q, both as columns × these rows.
    """

    data: Floats
    basis: Floats
    bound: Floats
    side: Floats


def check_latent_prior(prior: CoefficientPrior) -> None:
    if isinstance(prior, MarinRobert) or prior.name in ("bic", "eb-local"):
        raise Error(
            f"The prior {prior} is for fully observed responses. For survival and probit use "
            "zellner-siow, g:n, another fixed g, bric, hyper-g, hyper-g/n or robust."
        )


def require_latent_room(rows: float, columns: int, copies: int = 1) -> None:
    job = f"Holding {counted(rows, 'row')} of {columns:,} columns, to redraw their responses,"
    way_out = "Keep fewer columns with `screen`, or fewer rows with `where`."
    memory.require(8.0 * rows * (copies * columns + _EXTRA_CELLS), job, way_out)


def latent_design(
    candidates: Candidates, outcome: Outcome, always: tuple[str, ...], threads: int
) -> tuple[Gram, Outcome, Hidden | None]:
    """The design, the outcome with its count, and the hidden rows if there are any."""
    data = candidates.data
    rows = data.rows if isinstance(data, Sample) else candidates.censored
    assert rows is not None
    places, bound, side, positives = _bounds(rows, outcome, data.n)
    matrix = _matrix(rows, places, data.terms)
    design = (
        gram_of_rows(data.rows, always, threads)
        if isinstance(data, Sample)
        else gram_of_moments(data.terms, data.moments, always)
    )
    hidden = Hidden(matrix, _to_design_terms(matrix, design), bound, side) if len(side) else None
    return design, replace(outcome, positives=positives), hidden


def with_latent(
    problem: Problem, outcome: Outcome, hidden: Hidden, prior: CoefficientPrior
) -> Problem:
    assert not isinstance(prior, MarinRobert)
    design, probit = problem.gram, outcome.event is None
    if probit:
        problem = replace(problem, centre=0.0, scale=1.0)
    # Probit's σ is a working parameter, and takes the intercept's scale with it: one more degree.
    g_prior = g_prior_of(prior, design, problem.model_space, design.n - (not probit))
    return replace(problem, g_prior=g_prior, latent=_latent(problem, outcome, hidden))


def _latent(problem: Problem, outcome: Outcome, hidden: Hidden) -> Latent:
    design, probit = problem.gram, outcome.event is None
    if probit:
        # On ±1 the first pass sees each variable's score test, and so takes in the clear ones.
        response, squares = hidden.side, 0.0
        products, projection = np.zeros(len(hidden.data)), np.zeros(len(hidden.basis))
    else:
        # The problem's sums are over all rows, with the guesses for the censored ones.
        left = hidden.data[design.terms.position[outcome.y]] / math.sqrt(problem.unexplained)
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
        unit_variance=probit,
        iwls_probability=_leap_chance(outcome.positives / design.n, probit),
        response=response,
    )


def _leap_chance(positive_share: float, probit: bool) -> float:
    """A leap costs several redraws, and repays that the more, the less the outcomes say."""
    if not probit and positive_share > 0.3:
        return 0.0
    return min(0.5, 0.03 / min(positive_share, 1 - positive_share))


def _bounds(rows: Rows, outcome: Outcome, n: float) -> tuple[Ints, Floats, Floats, int]:
    """The hidden rows' places, bounds and sides, and how many rows have the positive value."""
    response = rows.values[rows.terms.position[outcome.y]]
    if outcome.event is None:
        places = _repeated(rows, np.arange(len(rows)))
        positives = int(response[places].sum())
        if positives in (0, len(places)):
            raise DataError(f"{outcome.y!r} has only one of its two values in the rows used.")
        return places, np.zeros(len(places)), 2 * response[places] - 1, positives
    beyond = rows.values[rows.terms.position[outcome.event]]
    places = _repeated(rows, np.flatnonzero(beyond > 0))
    positives = round(n) - len(places)
    if not _differ(response[beyond == 0]):
        raise DataError(
            "Survival needs events at two different times or more, and the rows used have "
            f"{counted(positives, 'event')} ({outcome.event!r} is {outcome.positive!r})."
        )
    return places, (response - beyond)[places], np.ones(len(places)), positives


def _differ(log_times: Floats) -> bool:
    """A log has its time's relative error as an absolute one, and then its own rounding."""
    if not len(log_times):
        return False
    size, variance = 1 + abs(log_times[:1]), np.var(log_times - log_times[0], keepdims=True)
    return not is_constant(size, variance, 1).all()


def _repeated(rows: Rows, places: Ints) -> Ints:
    """Each copy of a row has a latent response of its own."""
    if rows.weights is None:
        return places
    weights = rows.weights[places]
    if (fractions := weights[weights % 1 != 0]).size:
        raise DataError(
            "A censored or yes/no row's weight must be a whole number of rows, "
            f"not {fractions[0]:g}. Round the weights, or leave them out."
        )
    require_latent_room(float(weights.sum()), rows.terms.width)
    return np.repeat(places, weights.astype(np.int64))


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
