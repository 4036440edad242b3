"""One selection, from candidates to everything that its result holds."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from onescan.core.archive import stored
from onescan.core.errors import ColumnError, DataError
from onescan.core.threads import single_threaded_blas
from onescan.models.candidates import Candidates
from onescan.models.selection import aliasing, averaging, exact, posterior, verdict, wide_factors
from onescan.models.selection.absorption import Conditional
from onescan.models.selection.coefficients import Coefficients, Units
from onescan.models.selection.design import Design, design_of_moments, design_of_rows
from onescan.models.selection.exact import Enumeration
from onescan.models.selection.lists import joined
from onescan.models.selection.outcomes import Hidden, Outcome, latent_design, with_latent
from onescan.models.selection.posterior import Posterior
from onescan.models.selection.problem import Problem, check_response, problem_of
from onescan.models.selection.sampler import Run, sample
from onescan.models.selection.settings import Settings
from onescan.models.selection.settling import latent_draws
from onescan.models.selection.space import search_of
from onescan.summary.sample import Sample

_FEWEST_PREDICTIVE_DRAWS, _MOST_PREDICTIVE_DRAWS = 200, 4000
_PILOT_SWEEPS = 40


@dataclass(frozen=True)
class Question:
    """What is asked of the data, as against how the answer is computed."""

    outcome: Outcome
    always: tuple[str, ...] = ()
    imputes: bool = False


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


@stored("selection-fit")
@dataclass(frozen=True, eq=False)
class SelectionFit:
    outcome: Outcome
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

    design: Design
    candidates: Candidates
    question: Question
    hidden: Hidden | None = None


@dataclass(frozen=True, eq=False)
class _Found:
    """The posterior over a problem's models, and the enumeration or run that found it."""

    problem: Problem
    posterior: Posterior
    origin: Enumeration | Run

    @property
    def run(self) -> Run | None:
        return self.origin if isinstance(self.origin, Run) else None


@dataclass(frozen=True, eq=False)
class Solution:
    """`searched` is for the problem that was left, `given` any wide factors that were decided."""

    problem: Problem
    posterior: Posterior
    searched: _Found
    given: Conditional | None
    method: Method
    doubts: tuple[str, ...]


def prepared(candidates: Candidates, question: Question, threads: int) -> Prepared:
    data, always = candidates.data, question.always
    if not data.n:
        raise DataError("There are no rows to use: each has a gap, or a weight of 0.")
    if question.outcome.family != "gaussian":
        design, outcome, hidden = latent_design(candidates, question.outcome, always, threads)
        return Prepared(design, candidates, replace(question, outcome=outcome), hidden)
    if isinstance(data, Sample):
        return Prepared(design_of_rows(data.rows, always, threads), candidates, question)
    return Prepared(design_of_moments(data.layout, data.moments, always), candidates, question)


@single_threaded_blas()
def fit_selection(data: Prepared, settings: Settings) -> SelectionFit:
    solution, question = solve(data, settings), data.question
    units = Units(solution.searched.problem, data.candidates, question.always, question.imputes)
    return SelectionFit(
        question.outcome,
        question.always,
        data.design.n,
        solution.method,
        solution.posterior,
        _coefficients(solution, units),
        solution.doubts,
        verdict.remarks(solution.problem, solution.posterior, question.always)
        + (wide_factors.notes(solution.given) if solution.given else ()),
    )


@single_threaded_blas()
def solve(data: Prepared, settings: Settings) -> Solution:
    problem = _problem(data, settings)
    given, found = _given_wide_factors(problem, settings) or (None, _search(problem, settings))
    whole = _posterior(problem, given.lifted(found.origin)) if given else found.posterior
    doubts = verdict.doubts(found.problem, found.posterior, found.run)
    return Solution(problem, whole, found, given, _method(problem, settings, found), doubts)


def _search(problem: Problem, settings: Settings) -> _Found:
    origin: Enumeration | Run
    if not (quick := _is_quick(problem, settings)):
        wide_factors.warn_if_slow(problem)
    if quick or settings.sampler == "exact" or not problem.search.names:
        origin = exact.enumerate_models(problem, settings.threads)
    else:
        search = problem.search.for_sampling(problem.design)
        origin = sample(replace(problem, search=search), settings)
    return _Found(problem, _posterior(problem, origin), origin)


def _is_quick(problem: Problem, settings: Settings) -> bool:
    return settings.sampler in ("auto", "exact") and exact.is_quick(problem)


def _posterior(problem: Problem, origin: Enumeration | Run) -> Posterior:
    if isinstance(origin, Enumeration):
        return posterior.of_enumeration(problem, origin)
    return posterior.of_run(problem, origin)


def _given_wide_factors(problem: Problem, settings: Settings) -> tuple[Conditional, _Found] | None:
    """Decide the wide factors by short runs, or by full ones if those prove to have missed much."""
    wide = wide_factors.wide_factors(problem)
    if not len(wide) or problem.latent is not None or _is_quick(problem, settings):
        return None
    sampler = "exact" if settings.sampler == "exact" else "auto"
    pilot = replace(settings, sampler=sampler, sweeps=_PILOT_SWEEPS, burn=None, chains=2)
    for trial in (pilot, settings):
        given, best = wide_factors.decided(problem, wide, partial(_uninterrupted, trial))
        found = _search(given.problem, settings)
        gain = wide_factors.log_posterior_of_mode(found.problem, found.posterior) - best
        if gain < wide_factors.MARGIN / 2 or (found.run and found.run.interrupted):
            break
    return given, found


def _uninterrupted(settings: Settings, problem: Problem) -> Posterior:
    found = _search(problem, settings)
    if found.run and found.run.interrupted:
        raise KeyboardInterrupt
    return found.posterior


def _problem(data: Prepared, settings: Settings) -> Problem:
    outcome = data.question.outcome
    check_response(data.design, outcome.y)
    if data.candidates.count and not data.candidates.chosen:
        why = "constant, or explained by `always`" if data.question.always else "constant"
        raise DataError(
            f"Screening kept nothing: in the rows used, every candidate is {why}. "
            "Name columns that vary."
        )
    if not data.candidates.chosen:
        raise ColumnError(
            f"There is no numeric column besides {outcome.y!r} and `always` to choose from."
        )
    search = search_of(data.design, data.candidates, settings.model_prior, settings.max_size)
    problem = problem_of(data.design, search, outcome.y, settings.prior)
    if data.hidden is None:
        return problem
    return with_latent(problem, outcome, data.hidden, settings.prior)


def _coefficients(solution: Solution, units: Units) -> Coefficients:
    searched = solution.searched
    problem, origin, found = searched.problem, searched.origin, searched.posterior
    # The more rows, the less the parameters add to a prediction's doubt, so fewer draws serve.
    count = int(np.clip(5e5 / problem.design.n, _FEWEST_PREDICTIVE_DRAWS, _MOST_PREDICTIVE_DRAWS))
    if isinstance(origin, Enumeration):
        averages = averaging.of_enumeration(problem, origin, units.contrasts)
        problem, found = aliasing.with_own_levels(problem, found)
    elif problem.latent is None:
        problem, found = aliasing.with_own_levels(problem, found)
        averages = averaging.of_draws(problem, found, units.contrasts)
    else:
        draws = averaging.Parameters(*latent_draws(problem, origin.drawn))
        members = joined([part.models for chain in origin.drawn for part in chain])
        draws = aliasing.on_own_levels(problem, members, draws)
        # Time ratios and probit's intervals are quantiles of these, whatever the rows.
        drawn, count = len(draws.sigma), max(count, _MOST_PREDICTIVE_DRAWS // 2)
        return units.of_draws(draws, averaging.evenly(np.ones(drawn), min(drawn, count)))
    rng, models = np.random.default_rng(solution.method.seed), found.models
    draws = averaging.draw_parameters(problem, models.members, models.weights, count, rng)
    return units.of_averages(averages, draws)


def _method(problem: Problem, settings: Settings, found: _Found) -> Method:
    search, origin, run = problem.search, found.origin, found.run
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
