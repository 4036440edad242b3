"""One selection, from candidates to everything that its result holds."""

from dataclasses import dataclass, replace

import numpy as np

from onescan.core.archive import stored
from onescan.core.arrays import Floats
from onescan.core.errors import ColumnError
from onescan.core.threads import single_threaded_blas
from onescan.models.candidates import Candidates
from onescan.models.selection import averaging, exact, posterior, verdict
from onescan.models.selection.coefficients import Coefficients, Units
from onescan.models.selection.design import Design, design_of_moments, design_of_rows
from onescan.models.selection.outcomes import Outcome, latent_design, latent_parameters, with_latent
from onescan.models.selection.posterior import Posterior
from onescan.models.selection.problem import Problem, check_response, problem_of
from onescan.models.selection.sampler import Run, sample
from onescan.models.selection.settings import Settings
from onescan.models.selection.space import search_of
from onescan.summary.sample import Sample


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


def design_for(
    candidates: Candidates, question: Question
) -> tuple[Design, Question, Floats | None]:
    """The design, the question with its counts, and the bounds of a latent response."""
    data = candidates.data
    if not isinstance(data, Sample):
        return design_of_moments(data.layout, data.moments, question.always), question, None
    if question.outcome.family == "gaussian":
        return design_of_rows(data.rows, question.always), question, None
    design, outcome, bounds = latent_design(data.rows, question.outcome, question.always)
    return design, replace(question, outcome=outcome), bounds


def fit_selection(
    design: Design,
    candidates: Candidates,
    question: Question,
    settings: Settings,
    bounds: Floats | None = None,
) -> SelectionFit:
    y = question.outcome.y
    if not candidates.chosen:
        raise ColumnError(f"There is no numeric column besides {y!r} and `always` to choose from.")
    check_response(design, y)
    with single_threaded_blas():
        search = search_of(design, candidates, settings.model_prior, settings.max_size)
        problem = problem_of(design, search, y, settings.prior)
        if bounds is not None:
            problem = with_latent(problem, question.outcome, bounds, settings.prior)
        units = Units(problem, candidates, question.always, question.imputes)
        if settings.sampler == "exact" or (settings.sampler == "auto" and exact.is_quick(problem)):
            run, (found, coefficients, visited) = None, _enumerated(problem, units, settings)
        else:
            run = sample(problem, settings)
            found = posterior.of_run(problem, run)
            coefficients, visited = (
                _averaged(problem, units, run, found, settings),
                len(found.models.members),
            )
        remarks = verdict.remarks(problem, found, question.always)
    method = _method(problem, settings, run, visited)
    doubts = verdict.doubts(problem, found, run)
    return SelectionFit(
        question.outcome, question.always, design.n, method, found, coefficients, doubts, remarks
    )


def _enumerated(
    problem: Problem, units: Units, settings: Settings
) -> tuple[Posterior, Coefficients, int]:
    found = exact.enumerate_models(problem, settings.threads)
    columns, (mean, square) = (
        problem.search.space.columns,
        np.zeros((2, problem.design.layout.width)),
    )
    mean[columns], square[columns] = found.mean, found.products.diagonal()
    mapping = units.from_slopes[:, columns]
    mapped_square = ((mapping @ found.products) * mapping).sum(axis=1)
    averages = averaging.Averages(mean, square, mapped_square, found.variance)
    result = posterior.of_enumeration(problem, found)
    return (
        result,
        units.of_averages(averages, _parameters(problem, result, settings)),
        found.visited,
    )


def _averaged(
    problem: Problem, units: Units, run: Run, found: Posterior, settings: Settings
) -> Coefficients:
    if problem.latent is not None:
        draws = latent_parameters(problem, run)
        count = min(len(draws.sigma), _draws_for_prediction(problem))
        return units.of_draws(draws, averaging.evenly(np.ones(len(draws.sigma)), count))
    averages = averaging.average(
        problem, found.models.members, found.models.weights, units.from_slopes
    )
    return units.of_averages(averages, _parameters(problem, found, settings))


def _parameters(problem: Problem, found: Posterior, settings: Settings) -> averaging.Parameters:
    rng, models = np.random.default_rng(settings.seed), found.models
    return averaging.draw_parameters(
        problem, models.members, models.weights, _draws_for_prediction(problem), rng
    )


def _draws_for_prediction(problem: Problem) -> int:
    """The more rows, the less the parameters add to a prediction's doubt, and the fewer are needed."""
    return int(np.clip(5e5 / problem.design.n, 200, 4000))


def _method(problem: Problem, settings: Settings, run: Run | None, visited: int) -> Method:
    search = problem.search
    chains = (settings.chains, run.sweeps, run.burn) if run else (0, 0, 0)
    return Method(
        str(settings.prior),
        str(search.model_prior),
        search.count,
        search.space.max_size,
        "exact" if run is None else "gibbs" if settings.sampler == "gibbs" else "swap",
        visited,
        *chains,
        settings.seed,
        run is not None and run.interrupted,
    )
