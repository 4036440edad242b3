"""A problem conditional on some factors being in the model, and others out.

Those that are in are absorbed, by the Frisch-Waugh-Lovell theorem: they are regressed out of the
other columns and the response, as `always` is. Unlike `always`, they stay under the priors.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from onescan.core import memory
from onescan.core.arrays import Floats, Ints
from onescan.core.ragged import Ragged
from onescan.models.cholesky import forward_solve, independent
from onescan.models.gram import Gram
from onescan.models.selection.enumeration import Enumeration
from onescan.models.selection.kernels.bayes_factor import PERFECT_FIT
from onescan.models.selection.mcmc.sampler import Run
from onescan.models.selection.problem import Problem
from onescan.summary.rows import stripes


@dataclass(frozen=True, eq=False)
class Conditional:
    """`problem` has the `kept` candidates of `whole`. Of the others, just `included` are in.

    None is kept if the included ones reach a cap.
    """

    whole: Problem
    problem: Problem
    kept: Ints
    included: Ints

    def lifted_enumeration(self, found: Enumeration) -> Enumeration:
        """The same models and probabilities among the whole problem's candidates."""
        scale, sizes = (
            self.problem.g_prior.rss_scale,
            len(self.included) + np.arange(len(found.sizes)),
        )
        probability = np.zeros(self.whole.model_space.space.max_size + 1)
        least = np.full(len(probability), np.inf)
        probability[sizes], least[sizes] = found.sizes, scale * found.least_unexplained
        return replace(
            found,
            pip=self._pip(found.pip),
            sizes=probability,
            least_unexplained=least,
            models=self._models(found.models),
            unexplained=scale * found.unexplained,
        )

    def lifted_run(self, run: Run) -> Run:
        scale = self.problem.g_prior.rss_scale
        found = run.estimate
        mcse, rhat = self._filled(found.mcse, 0), self._filled(found.rhat, 1)
        trace = replace(
            run.trace,
            models=self._models(run.trace.models),
            unexplained=scale * run.trace.unexplained,
        )
        estimate = replace(found, pip=self._pip(found.pip), mcse=mcse, rhat=rhat)
        return replace(run, estimate=estimate, trace=trace)

    def _pip(self, own: Floats) -> Floats:
        pip = self._filled(own, 0)
        pip[self.included] = 1
        return pip

    def _filled(self, own: Floats, others: float) -> Floats:
        values = np.full(len(self.whole.model_space.names), others, own.dtype)
        values[self.kept] = own
        return values

    def _models(self, own: Ragged) -> Ragged:
        size = len(self.included)
        places, added = np.repeat(own.starts[:-1], size), np.tile(self.included, len(own))
        return Ragged(own.sizes + size, np.insert(self.kept[own.items], places, added)).sorted()


def conditional(whole: Problem, included: Ints, excluded: Ints) -> Conditional | None:
    """None if no model has all of `included`: some explain another, or they pass a cap."""
    search, design = whole.model_space, whole.gram
    if len(included) > search.space.max_size:
        return None
    levels = Ragged(search.widths, search.space.columns).take(included)
    gram = design.block(levels.items, levels.items)
    rank, lower = independent(gram)
    if len(rank) > search.space.max_columns or _has_nested(gram, levels, len(rank)):
        return None
    settled, problem = np.r_[included, excluded], whole
    if len(included):
        removed = [design.terms.columns_of(search.names[at]) for at in settled]
        rest = np.delete(np.arange(design.terms.width), np.concatenate([design.fixed, *removed]))
        problem = _absorbed(whole, levels.items[rank], lower, rest)
    full = len(included) == search.space.max_size or len(rank) == search.space.max_columns
    kept = np.empty(0, np.int64) if full else np.delete(np.arange(len(search.names)), settled)
    problem = replace(problem, model_space=search.restricted(problem.gram, kept, included))
    return Conditional(whole, problem, kept, included)


def _has_nested(gram: Floats, levels: Ragged, rank: int) -> bool:
    """Whether any of these factors adds nothing to the others' rank."""
    suspects = np.flatnonzero(levels.sizes <= len(gram) - rank)
    others = (np.flatnonzero(levels.owners != factor) for factor in suspects)
    return any(len(independent(gram[np.ix_(own, own)])[0]) == rank for own in others)


def _absorbed(problem: Problem, columns: Ints, lower: Floats, rest: Ints) -> Problem:
    """What `columns` leave of the response is rescaled to unit length, as the kernels expect."""
    design = _regressed_out(problem.gram, columns, lower, rest)
    z = forward_solve(lower, problem.targets[:, columns].T).T
    left = max(1 - float(z[0] @ z[0]), PERFECT_FIT)
    length, targets = math.sqrt(left), np.zeros_like(problem.targets)
    targets[:, rest] = (problem.targets - z @ design.shared[-len(columns) :])[:, rest] / length
    g_prior = problem.g_prior._replace(
        absorbed_columns=len(columns), rss_scale=left, rss_shift=float((z[1:] ** 2).sum())
    )
    return replace(
        problem,
        gram=design,
        g_prior=g_prior,
        targets=targets,
        scale=problem.scale * length,
        unexplained=problem.unexplained * left,
        fixed_mean=problem.fixed_mean / length,
        absorbed=problem.target_weights[1] @ z / length,
    )


def _regressed_out(design: Gram, columns: Ints, lower: Floats, rest: Ints) -> Gram:
    """The Schur complement of `columns`, whose Cholesky factor is `lower`, for `rest` alone."""
    count, width, table = len(columns), design.terms.width, design.unstored
    size = 8.0 * (len(design.fixed) + count) * (width + design.dot_length) + design.stored.nbytes
    memory.require(size, f"Absorbing {count:,} levels", "Use `screen`, or merge some levels.")
    shared = np.zeros((len(design.fixed) + count, width))
    shared[:-count], added = design.shared, shared[-count:]
    added[:, columns], diagonal = lower.T, np.zeros(width)
    for own in (rest[stripe] for stripe in stripes(len(rest), count + design.dot_length)):
        added[:, own] = fits = forward_solve(lower, design.block(columns, own))
        diagonal[own] = design.diagonal[own] - (fits**2).sum(axis=0)
    reduced = replace(design, fixed=np.r_[design.fixed, columns], shared=shared, diagonal=diagonal)
    if table:
        basis = np.vstack([table.basis, forward_solve(lower, table.columns(columns).T)])
        return replace(reduced, rows=replace(table, basis=basis, shared=shared))
    gram, fits = np.zeros(design.stored.shape), added[:, rest]
    for stripe in stripes(len(rest), max(len(rest), count)):
        left = design.block(rest[stripe], rest) - fits[:, stripe].T @ fits
        gram[np.ix_(rest[stripe], rest)] = left
    return replace(reduced, stored=gram, diagonal=gram.diagonal().copy(), rows=None)
