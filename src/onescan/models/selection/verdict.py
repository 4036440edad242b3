"""Whether a run can be trusted, and what a reader should know about it."""

import numpy as np

from onescan.core.words import counted, listed
from onescan.models.selection.design import independent, own_columns
from onescan.models.selection.diagnostics import ACCURACY, LARGEST_RHAT
from onescan.models.selection.kernels.evidence import PERFECT_FIT
from onescan.models.selection.kernels.state import SINGULAR
from onescan.models.selection.posterior import Posterior
from onescan.models.selection.problem import Problem
from onescan.models.selection.sampler import Run

_PRESSING = 0.01
_MOST_CHECKED_FOR_COLLINEARITY = 500


def doubts(problem: Problem, posterior: Posterior, run: Run | None) -> tuple[str, ...]:
    """Why the result is not converged. None means that it is."""
    found, names, reasons = posterior.estimate, posterior.names, []
    if run is not None and run.interrupted:
        reasons.append(
            f"Interrupted after {counted(run.sweeps, 'sweep')}: these are the draws so far."
        )
    if pressure := _pressure(problem, posterior):
        reasons.append(pressure)
    elif found.rhat.max() > LARGEST_RHAT:
        worst = int(found.rhat.argmax())
        reasons.append(
            f"The chains disagree, most on {names[worst]!r} (R-hat {found.rhat[worst]:.3g}), so the "
            "posterior has modes that they rarely cross. Raise `sweeps` or `chains`, or use a "
            "sparser `model_prior`."
        )
    elif found.mcse.max() > ACCURACY:
        worst = int(found.mcse.argmax())
        reasons.append(
            f"The Monte Carlo error of {names[worst]!r} is {found.mcse[worst]:.2g}, above "
            f"{ACCURACY}. Run more `sweeps`" + (f" than these {run.sweeps:,}." if run else ".")
        )
    return tuple(reasons)


def _pressure(problem: Problem, posterior: Posterior) -> str | None:
    cap = problem.search.default_cap
    if cap is None or (share := posterior.size_probability[cap:].sum()) <= _PRESSING:
        return None
    return (
        f"{share:.0%} of the posterior is at the size cap of {cap:,} variables. With so many "
        f"candidates for {counted(problem.design.n, 'row')}, large models fit anything, and the "
        f"model prior {problem.search.model_prior} does not hold them back. Use a sparser "
        "`model_prior`, or set `max_size` if you mean this cap."
    )


def remarks(problem: Problem, posterior: Posterior, always: tuple[str, ...]) -> tuple[str, ...]:
    design, space, names = problem.design, problem.search.space, posterior.names
    labels, notes = design.layout.labels, []
    wanted = [column for name in always for column in own_columns(design.layout, name)]
    if idle := [labels[column] for column in sorted(set(wanted) - set(design.fixed.tolist()))]:
        notes.append(
            f"Of `always`, {listed(idle)} adds nothing to the others, so its coefficient is 0."
        )
    own = space.columns[space.starts[1:] - 1]
    empty = design.diagonal[own] < SINGULAR
    for cause, which in (
        ("constant", empty & (design.lengths[own] == 0)),
        ("explained by `always`", empty & (design.lengths[own] > 0)),
    ):
        if which.any():
            notes.append(
                f"Never in a model, as {cause}: {listed([names[at] for at in np.flatnonzero(which)], 10)}."
            )
    notes += _collinear(problem, posterior, np.flatnonzero(~empty))
    if 1 - posterior.models.r2[0] <= 2 * PERFECT_FIT:
        notes.append(
            "The best model fits perfectly. Check that no variable is derived from the response."
        )
    return tuple(notes)


def _collinear(problem: Problem, posterior: Posterior, usable: np.ndarray) -> list[str]:
    design, search, names = problem.design, problem.search, posterior.names
    single = search.space.extra_columns[posterior.leaders] == 0
    first, second = np.nonzero(np.triu(posterior.correlation >= 1, 1) & single & single[:, None])
    twins = np.sort(np.column_stack([posterior.leaders[first], posterior.leaders[second]]))
    notes = []
    if len(twins):
        pairs = [f"{names[one]} = {names[other]}" for one, other in twins]
        notes.append(f"The same but for scale, and so sharing their probability: {listed(pairs)}.")
    columns = np.unique(
        search.space.columns[
            np.repeat(
                np.isin(np.arange(len(names)), np.setdiff1d(usable, twins[:, 1])), search.widths
            )
        ]
    )
    if len(columns) <= min(_MOST_CHECKED_FOR_COLLINEARITY, design.n - 2 - len(design.fixed)):
        kept, _ = independent(design.block(columns, columns))
        if rest := [design.layout.labels[column] for column in np.delete(columns, kept)]:
            notes.append(
                f"Linear functions of earlier columns, so never in a model with all of those: {listed(rest)}."
            )
    return notes
