"""The posterior over models, as enumeration or the chains leave it."""

from dataclasses import dataclass

import numpy as np

from onescan.core.archive import stored
from onescan.core.arrays import Floats, Ints
from onescan.core.ragged import Ragged, smallest
from onescan.models.selection.enumeration import LISTED_MODELS, Enumeration
from onescan.models.selection.mcmc.diagnostics import PipEstimate
from onescan.models.selection.mcmc.sampler import Run
from onescan.models.selection.posterior.correlations import Correlations
from onescan.models.selection.posterior.neighbours import kept_correlations
from onescan.models.selection.problem import Problem


@stored("models")
@dataclass(frozen=True, eq=False)
class Models:
    """The first `listed` are the most probable, in order. With `weights`, all of them stand for
    the whole posterior.
    """

    members: Ragged
    listed: int
    probability: Floats
    weights: Floats
    r2: Floats


@stored("posterior")
@dataclass(frozen=True, eq=False)
class Posterior:
    """`draws` indexes `models`, a chain after another, with `chain_lengths` from each.

    `correlations` are those of the candidates that could share a credible set.
    """

    names: tuple[str, ...]
    estimate: PipEstimate
    models: Models
    size_probability: Floats
    size_r2: Floats
    draws: Ints
    chain_lengths: Ints
    correlations: Correlations


def of_enumeration(problem: Problem, found: Enumeration) -> Posterior:
    estimate = PipEstimate(found.pip, np.zeros(len(found.pip)), np.ones(len(found.pip)))
    r2 = _r2(problem, found.unexplained)
    models = Models(found.models.compact(), found.listed, found.probability, found.weights, r2)
    possible = np.isfinite(found.least_unexplained)
    size_r2 = np.where(possible, _r2(problem, found.least_unexplained), np.nan)
    none = np.empty(0, np.int8)
    names, correlations = problem.model_space.names, kept_correlations(problem, estimate)
    return Posterior(names, estimate, models, found.sizes, size_r2, none, none, correlations)


def of_run(problem: Problem, run: Run) -> Posterior:
    search = problem.model_space
    drawn = run.trace.models.with_parents(search.parents, len(search.names))
    first, which = drawn.distinct()
    counts = np.bincount(which)
    # With a latent response, a model's fit differs from draw to draw.
    unexplained = np.bincount(which, run.trace.unexplained) / counts
    order = np.lexsort((unexplained, -counts))
    members, r2 = drawn.take(first[order]).sorted().compact(), _r2(problem, unexplained[order])
    probability = counts[order] / len(which)
    size_r2 = np.full(members.sizes.max() + 1, np.nan)
    np.fmax.at(size_r2, members.sizes, r2)
    return Posterior(
        search.names,
        run.estimate,
        Models(members, min(len(members), LISTED_MODELS), probability, probability, r2),
        np.bincount(members.sizes, probability).astype(float),
        size_r2,
        smallest(np.argsort(order)[which]),
        run.draws_per_chain,
        kept_correlations(problem, run.estimate),
    )


def _r2(problem: Problem, unexplained: Floats) -> Floats:
    # Without `always`, the problem's own share is 1 but for rounding.
    shared = problem.latent is None and len(problem.gram.fixed) > 0
    return (1 - (problem.unexplained if shared else 1) * unexplained).clip(0, 1)
