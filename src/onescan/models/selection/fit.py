"""One selection, from candidates to everything that its result holds."""

from dataclasses import dataclass

import numpy as np

from onescan.core.archive import stored
from onescan.core.errors import ColumnError, DataError
from onescan.core.threads import single_threaded_blas
from onescan.models.candidates import Candidates
from onescan.models.families.base import Family
from onescan.models.families.latent import LatentFamily
from onescan.models.gram import Gram, gram_of_moments, gram_of_rows
from onescan.models.selection import convergence
from onescan.models.selection.enumeration import Enumeration
from onescan.models.selection.outcomes import Hidden, latent_design, with_latent
from onescan.models.selection.posterior import averaging
from onescan.models.selection.posterior import own_levels as aliasing
from onescan.models.selection.posterior.coefficients import (
    Coefficients,
    Estimates,
    Units,
    coefficients_of,
    mixed,
)
from onescan.models.selection.posterior.inclusion import Posterior
from onescan.models.selection.problem import Problem, check_response, problem_of
from onescan.models.selection.settings import Settings
from onescan.models.selection.solver import Found, Mixture, solved
from onescan.models.selection.space import search_of
from onescan.summary.rows import Rows

_FEWEST_PREDICTIVE_DRAWS, _MOST_PREDICTIVE_DRAWS = 200, 4000
# The probability from which a part of the posterior is checked. The likeliest has at least 1/32.
_LEAST_CHECKED = 0.03


@stored("selection-method")
@dataclass(frozen=True)
class Method:
    """How the answer was computed. `sweeps` and `burn` count per chain, and are 0 if exact."""

    prior: str
    model_prior: str
    candidates: int
    max_size: int
    sampler: str
    models_visited: int
    chains: int
    sweeps: int
    burn: int
    seed: int
    interrupted: bool


@stored("selection-fit", outcome="family")
@dataclass(frozen=True, eq=False)
class SelectionFit:
    family: Family
    always: tuple[str, ...]
    n: float
    method: Method
    posterior: Posterior
    coefficients: Coefficients
    doubts: tuple[str, ...]
    remarks: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Prepared:
    """All that a selection needs of the data, whatever its priors and sampler."""

    design: Gram
    candidates: Candidates
    family: Family
    hidden: Hidden | None = None


@dataclass(frozen=True, eq=False)
class Solution:
    """The posterior over models, and the searches that found it."""

    posterior: Posterior
    mixture: Mixture
    method: Method
    doubts: tuple[str, ...]


def prepared(candidates: Candidates, family: Family, threads: int) -> Prepared:
    data, always = candidates.data, candidates.always
    if not data.n:
        raise DataError("There are no rows to use: each has a gap, or a weight of 0.")
    if isinstance(family, LatentFamily):
        design, family, hidden = latent_design(candidates, family, threads)
        return Prepared(design, candidates, family, hidden)
    if isinstance(data, Rows):
        return Prepared(gram_of_rows(data, always, threads), candidates, family)
    return Prepared(gram_of_moments(data.terms, data.moments, always), candidates, family)


@single_threaded_blas()
def fit_selection(data: Prepared, settings: Settings) -> SelectionFit:
    solution = solve(data, settings)
    estimates, problem = _estimates(solution), solution.mixture.whole.problem
    return SelectionFit(
        data.family,
        data.candidates.always,
        data.design.n,
        solution.method,
        solution.posterior,
        coefficients_of(
            estimates,
            solution.posterior,
            data.design,
            data.candidates,
            data.candidates.always,
            data.candidates.imputes,
        ),
        solution.doubts,
        convergence.model_notes(problem, solution.posterior, data.candidates.always)
        + solution.mixture.notes,
    )


@single_threaded_blas()
def solve(data: Prepared, settings: Settings) -> Solution:
    mixture = solved(_problem(data, settings), settings)
    doubts = dict.fromkeys(
        reason
        for probability, found in mixture.parts
        if probability >= _LEAST_CHECKED
        for reason in convergence.diagnose(found.problem, found.posterior, found.run)
    )
    return Solution(mixture.whole.posterior, mixture, _method(mixture.whole, settings), (*doubts,))


def _problem(data: Prepared, settings: Settings) -> Problem:
    family = data.family
    check_response(data.design, family.y)
    if data.candidates.count and not data.candidates.chosen:
        why = "constant, or explained by `always`" if data.candidates.always else "constant"
        raise DataError(
            f"Screening kept nothing: in the rows used, every candidate is {why}. "
            "Name columns that vary."
        )
    if not data.candidates.chosen:
        raise ColumnError(
            f"There is no numeric column besides {family.y!r} and `always` to choose from."
        )
    search = search_of(data.design, data.candidates, settings.model_prior, settings.max_size)
    problem = problem_of(data.design, search, family.y, settings.prior)
    if data.hidden is None or not isinstance(family, LatentFamily):
        return problem
    return with_latent(problem, family, data.hidden, settings.prior)


def _estimates(solution: Solution) -> Estimates:
    shares, parts = zip(*solution.mixture.parts, strict=True)
    weights, n = np.array(shares), parts[0].problem.gram.n
    # The more rows, the less the parameters add to a prediction's doubt, so fewer draws serve.
    count = int(np.clip(5e5 / n, _FEWEST_PREDICTIVE_DRAWS, _MOST_PREDICTIVE_DRAWS))
    counts = np.bincount(averaging.evenly(weights, count), minlength=len(parts)).tolist()
    rng = np.random.default_rng(solution.method.seed)
    return mixed([_averaged(*part, rng) for part in zip(parts, counts, strict=True)], weights)


def _averaged(part: Found, count: int, rng: np.random.Generator) -> Estimates:
    problem, origin, found, units = part.problem, part.origin, part.posterior, Units(part.problem)
    if isinstance(origin, Enumeration):
        averages = averaging.of_enumeration(problem, origin, units.contrasts)
        problem, found = aliasing.with_own_levels(problem, found)
    elif problem.latent is None:
        problem, found = aliasing.with_own_levels(problem, found)
        averages = averaging.of_draws(problem, found, units.contrasts)
    else:
        trace = origin.trace
        draws = averaging.Parameters(trace.sigma, trace.fixed, trace.columns, trace.slopes)
        draws = aliasing.on_own_levels(problem, trace.models, draws)
        # Time ratios and probit's intervals are quantiles of these, whatever the rows.
        drawn, count = len(draws.sigma), max(count, _MOST_PREDICTIVE_DRAWS // 2)
        return units.of_draws(draws, averaging.evenly(np.ones(drawn), min(drawn, count)))
    models = found.models
    draws = averaging.draw_parameters(problem, models.members, models.weights, count, rng)
    return units.of_averages(averages, draws)


def _method(found: Found, settings: Settings) -> Method:
    search, origin, run = found.problem.model_space, found.origin, found.run
    visited = origin.visited if isinstance(origin, Enumeration) else len(found.posterior.models.r2)
    chains = (settings.chains, run.sweeps, run.burn) if run else (0, 0, 0)
    sampler = "gibbs" if settings.sampler == "gibbs" else "swap"
    return Method(
        str(settings.prior),
        str(search.model_prior),
        search.count,
        search.space.max_size,
        "exact" if run is None else sampler,
        visited,
        *chains,
        settings.seed,
        run is not None and run.interrupted,
    )
