"""One selection, step by step: the problem, the posterior over models, and the model average."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from onescan.core.threads import single_threaded_blas, thread_count
from onescan.models.candidates import Candidates
from onescan.models.families.base import Family
from onescan.models.gram import Gram, gram_of_moments, gram_of_rows
from onescan.models.kernels.kinds import NORMAL
from onescan.models.selection.alternatives import favoured
from onescan.models.selection.likelihood import checked_family, with_log_times
from onescan.models.selection.mcmc.sampler import Run
from onescan.models.selection.mixture import mixture_of, needs_mixture
from onescan.models.selection.notes import model_notes
from onescan.models.selection.posterior.averaging import average
from onescan.models.selection.posterior.inclusion import Posterior
from onescan.models.selection.posterior.inputs import for_prediction
from onescan.models.selection.posterior.neighbours import with_correlations
from onescan.models.selection.posterior.predictive import AveragedModel
from onescan.models.selection.priors import label_of
from onescan.models.selection.problem import Problem, problem_of
from onescan.models.selection.settings import SelectOptions
from onescan.models.selection.solver import diagnosed_posterior, explore
from onescan.summary.row_counts import require_rows
from onescan.summary.rows import Rows
from onescan.summary.summary import Summary

_FEWEST_PREDICTIVE_DRAWS, _MOST_PREDICTIVE_DRAWS = 200, 4000


def gram_of(candidates: Candidates, settings: SelectOptions) -> Gram:
    if candidates.gram is not None:
        return candidates.gram
    data = candidates.data
    require_rows(data.n, data.row_counts)
    if isinstance(data, Rows):
        gram = gram_of_rows(data, candidates.always, thread_count(settings["threads"]))
    else:
        gram = gram_of_moments(data.terms, data.moments, candidates.always)
    found = candidates.absorption
    return gram if found is None else replace(gram, absorbed=found.rank - 1)


def problems(
    gram: Gram, candidates: Candidates, family: Family, grid: Iterable[SelectOptions]
) -> Iterator[Problem]:
    """The problem under each of these settings. The first decides between any alternatives."""
    if family.is_linear:
        yield from (problem_of(gram, candidates, family, settings) for settings in grid)
        return
    rows, (first, *others) = candidates.data, grid
    assert isinstance(rows, Rows)
    chosen = favoured(problem_of(gram, candidates, checked_family(family, rows), first), rows)
    if chosen.family.likelihood == NORMAL and chosen.family.positives == gram.n:
        # With no censoring, this is the Gaussian model of the log times.
        gram = gram_of_rows(
            with_log_times(family, rows), gram.always, thread_count(first["threads"])
        )
        for settings in (first, *others):
            yield replace(problem_of(gram, candidates, chosen.family, settings), notes=chosen.notes)
        return
    yield chosen
    for settings in others:
        own = problem_of(gram, candidates, family, settings)
        yield replace(chosen, model_space=own.model_space, g_prior=own.g_prior)


def fitted_family(family: Family, data: Summary | Rows, model: AveragedModel) -> Family:
    """With what its predictions need beside the model, such as a baseline hazard."""
    if family.is_linear or not isinstance(data, Rows):
        return family
    return family.fitted(data, model(data.as_terms(model.terms).matrix())[0])


class Solution(NamedTuple):
    """The posterior over models, and a function for the Bayesian model average under it.

    If the sampler has only paused, `resume` gives the final one.
    """

    posterior: Posterior
    average: Callable[[], AveragedModel]
    resume: "Callable[[], Solution] | None"


@single_threaded_blas()
def solved(
    problem: Problem,
    candidates: Candidates,
    settings: SelectOptions,
    plain: Gram,
    *,
    pauses: bool = False,
    resume: Callable[[], Run] | None = None,
) -> Solution:
    """`plain` is the Gram matrix of the rows as they were read, which the problem's may not be."""
    # The more rows, the less the parameters add to the predictive variance, so fewer draws serve.
    count = int(np.clip(5e5 / problem.gram.n, _FEWEST_PREDICTIVE_DRAWS, _MOST_PREDICTIVE_DRAWS))
    if needs_mixture(problem, settings):
        mixture = mixture_of(problem, settings)
        posterior = mixture.posterior()
        averaged = partial(mixture.average)
    else:
        found = resume() if resume else explore(problem, settings, pauses)
        resume = found.resume if isinstance(found, Run) else None
        posterior = diagnosed_posterior(problem, found)
        averaged = partial(average, problem, posterior, found)
    posterior = with_correlations(posterior, problem)
    notes = problem.notes + model_notes(problem, posterior, candidates.always) + posterior.notes
    posterior = replace(_with_settings(posterior, problem, settings), notes=notes)

    def model() -> AveragedModel:
        whole = averaged(count, np.random.default_rng(settings["seed"]))
        return for_prediction(whole, problem.gram, plain, posterior, candidates)

    again = partial(solved, problem, candidates, settings, plain, resume=resume)
    return Solution(posterior, model, again if resume else None)


@single_threaded_blas()
def fit_posterior(problem: Problem, settings: SelectOptions) -> Posterior:
    """The posterior over models alone."""
    if needs_mixture(problem, settings):
        posterior = mixture_of(problem, settings).posterior()
    else:
        posterior = diagnosed_posterior(problem, explore(problem, settings))
    return _with_settings(posterior, problem, settings)


def _with_settings(posterior: Posterior, problem: Problem, settings: SelectOptions) -> Posterior:
    sampler = "gibbs" if settings["sampler"] == "gibbs" else "swap"
    return replace(
        posterior,
        prior=label_of(settings["prior"]),
        model_prior=label_of(problem.model_space.model_prior),
        candidates=problem.model_space.count,
        max_size=problem.model_space.space.max_size,
        sampler=sampler if posterior.chains else "exact",
        seed=settings["seed"],
    )
