"""Whether a run can be trusted, and what a reader should know about it."""

from itertools import islice

import numpy as np

from onescan.core.arrays import Bools, Ints
from onescan.core.words import counted, listed
from onescan.models.cholesky import SINGULAR, independent
from onescan.models.gram import columns_of
from onescan.models.selection.aliased_factors import aliased_factors
from onescan.models.selection.kernels.bayes_factor import PERFECT_FIT
from onescan.models.selection.mcmc.diagnostics import ACCURACY, LARGEST_RHAT
from onescan.models.selection.mcmc.jumps import Jump
from onescan.models.selection.mcmc.latent_draws import LARGEST_ERROR, coefficient_error
from onescan.models.selection.mcmc.sampler import Run
from onescan.models.selection.posterior.inclusion import Posterior
from onescan.models.selection.posterior.neighbours import MOST_LEADERS
from onescan.models.selection.problem import Problem

# With 30 rows, the default model prior itself has over 1% at the cap.
_PRESSING = 0.05
_MOST_CHECKED_FOR_COLLINEARITY = 500
_MOST_CLASHES = 5


def diagnose(problem: Problem, posterior: Posterior, run: Run | None) -> tuple[str, ...]:
    """Why the result is not converged. With no reason, it is."""
    reasons = []
    if run is not None and run.interrupted:
        sweeps = counted(run.sweeps, "sweep")
        reasons.append(f"Interrupted after {sweeps}: these are the draws so far.")
    if reason := _pressure(problem, posterior) or (run and _inaccuracy(problem, posterior, run)):
        reasons.append(reason)
    for factors in islice(aliased_factors(problem, posterior.pip), _MOST_CLASHES):
        reasons.append(
            f"The factors {listed([posterior.names[at] for at in factors])} are never all in one "
            "model, so their PIPs may be too low: some of their levels, or sums of levels, mark "
            "the same rows. "
            "Merge those levels, leave out their rows with `where`, or put a factor in `always`."
        )
    return tuple(reasons)


def _inaccuracy(problem: Problem, posterior: Posterior, run: Run) -> str | None:
    rhat, mcse, names = posterior.rhat, posterior.mcse, posterior.names
    if rhat.max() > LARGEST_RHAT:
        return (
            f"The chains disagree, most on {names[rhat.argmax()]!r} (R-hat {rhat.max():.3g}), so "
            "the posterior has modes that they rarely cross. Raise `sweeps` or `chains`, or use a "
            "sparser `model_prior`."
        )
    if run.missed_mode:
        return _missed_mode(run.missed_mode, names)
    if mcse.max() > ACCURACY:
        return (
            f"The Monte Carlo error of {names[mcse.argmax()]!r} is {mcse.max():.2g}, above "
            f"{ACCURACY}. Run more `sweeps` than these {run.sweeps:,}."
        )
    if problem.latent and coefficient_error(run.trace, len(run.draws_per_chain)) > LARGEST_ERROR:
        return (
            "The coefficients have not settled, as happens when one outcome is rare, or the two "
            "are separated under a mixture over g. Run more `sweeps`, or use a fixed g."
        )
    return None


def _missed_mode(jump: Jump, names: tuple[str, ...]) -> str:
    first, second = (listed([names[at] for at in side]) for side in (jump.first, jump.second))
    both = f"with {first} against those with {second}"
    models = both if jump.first and jump.second else f"with and without {first or second}"
    return (
        f"A search shows that the chains gave the wrong weight to the models {models}. "
        "Leave `sampler` and `sweeps` at their defaults, or run more `sweeps`."
    )


def _pressure(problem: Problem, posterior: Posterior) -> str | None:
    cap = problem.model_space.default_cap
    if cap is None or (share := posterior.size_probability[cap:].sum()) <= _PRESSING:
        return None
    cap += problem.model_space.absorbed
    return (
        f"{share:.0%} of the posterior is at the size cap of {cap:,} variables. With so many "
        f"candidates for {counted(problem.gram.n, 'row')}, large models fit anything, and the "
        f"model prior {problem.model_space.model_prior} does not hold them back. Use a sparser "
        "`model_prior`, or set `max_size` if you mean this cap."
    )


def model_notes(problem: Problem, posterior: Posterior, always: tuple[str, ...]) -> tuple[str, ...]:
    design, notes = problem.gram, []
    if len(idle := np.setdiff1d(columns_of(design.terms, always), design.fixed)):
        labels = listed([design.terms.labels[column] for column in idle])
        notes.append(f"Of `always`, {labels} adds nothing to the others, so its coefficient is 0.")
    usable = np.ones(len(posterior.names), bool)
    for cause, barred in _barred(problem).items():
        if names := [posterior.names[at] for at in np.flatnonzero(barred & usable)]:
            notes.append(f"Never in a model, as {cause}: {listed(names, 10)}.")
        usable &= ~barred
    if len(twins := _twins(problem, posterior)):
        pairs = [f"{posterior.names[one]} = {posterior.names[other]}" for one, other in twins]
        notes.append(f"The same but for scale, and so sharing their probability: {listed(pairs)}.")
        usable[twins[:, 1]] = False
    if overlapping := _overlapping(problem):
        notes.append(
            f"Factors with a level on the same rows as another's: {listed(overlapping, 10)}. In a "
            "model with both, it counts once, and one of their levels has the coefficient 0."
        )
    if dependent := _dependent(problem, usable):
        notes.append(
            "Linear functions of earlier columns, so never in a model with all of those: "
            f"{listed(dependent)}."
        )
    if 1 - posterior.r2[0] <= 2 * PERFECT_FIT:
        notes.append(
            "The best model fits perfectly. Check that no variable is derived from the response."
        )
    if problem.latent is not None:
        beyond = ", beyond what `always` explains" if always else ""
        notes.append(f"r2 is that of the latent response{beyond}, averaged over its draws.")
    return tuple(notes)


def _barred(problem: Problem) -> dict[str, Bools]:
    """The candidates that each cause keeps out of every model."""
    design, space = problem.gram, problem.model_space.space
    own = space.columns[space.starts[1:] - 1]
    return {
        "constant": design.lengths[own] == 0,
        "explained by `always`": design.diagonal[own] < SINGULAR,
        "having too many levels for so few rows": space.extra_columns >= space.max_columns,
    }


def _twins(problem: Problem, posterior: Posterior) -> Ints:
    """pairs × 2: each leading candidate that is perfectly correlated with an earlier one."""
    space, leaders = problem.model_space.space, posterior.correlations.candidates[:MOST_LEADERS]
    places = np.flatnonzero(space.extra_columns[leaders] == 0)
    # Those correlations are rounded, so near copies are among them.
    close = np.count_nonzero(posterior.correlations.between(places, places) >= 1, axis=0) > 1
    if not len(suspects := np.sort(leaders[places[close]])):
        return np.empty((0, 2), np.int64)
    columns = space.columns[space.starts[suspects + 1] - 1]
    gram = problem.gram.block(columns, columns)
    same = np.triu(gram.diagonal() - gram**2 / gram.diagonal()[:, None] < SINGULAR, 1)
    twins: Ints = np.c_[suspects[same.argmax(axis=0)], suspects][same.any(axis=0)]
    return twins


def _overlapping(problem: Problem) -> list[str]:
    search = problem.model_space
    uses = np.bincount(search.union_columns)
    return [search.names[at] for at, basis in search.shared.items() if uses[basis].max() > 1]


def _dependent(problem: Problem, usable: Bools) -> list[str]:
    """Asked only where there are few columns, and more rows, so that dependence is a surprise."""
    design, search = problem.gram, problem.model_space
    columns = np.flatnonzero(np.bincount(search.union_columns[np.repeat(usable, search.widths)]))
    if len(columns) > min(_MOST_CHECKED_FOR_COLLINEARITY, design.n - 2 - len(design.fixed)):
        return []
    kept, _ = independent(design.block(columns, columns))
    return [design.terms.labels[column] for column in np.delete(columns, kept)]
