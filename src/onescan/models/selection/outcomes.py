"""Censored and yes/no outcomes: which rows have a latent response, and within what bounds."""

import math
from dataclasses import dataclass, replace

import numpy as np

from onescan.core import memory
from onescan.core.archive import stored
from onescan.core.arrays import Floats
from onescan.core.errors import DataError, Error
from onescan.core.words import counted
from onescan.models.selection.averaging import Parameters
from onescan.models.selection.design import Design, design_of_rows
from onescan.models.selection.kernels.latent import Latent
from onescan.models.selection.lists import joined
from onescan.models.selection.priors import CoefficientPrior, MarinRobert
from onescan.models.selection.problem import Problem, evidence_of
from onescan.models.selection.sampler import Run
from onescan.summary.rows import Rows

# The `always` coefficients have a g-prior with this many times n. Under a flat one, a covariate
# that separates the outcomes would leave no posterior at all.
_ALWAYS_G = 25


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


def check_latent_prior(prior: CoefficientPrior) -> None:
    if isinstance(prior, MarinRobert) or prior.name in ("bic", "eb-local"):
        raise Error(
            f"The prior {prior} is for fully observed responses. For survival and probit use "
            "zellner-siow, g:n, another fixed g, bric, hyper-g, hyper-g/n or robust."
        )


def latent_design(
    rows: Rows, outcome: Outcome, always: tuple[str, ...]
) -> tuple[Design, Outcome, Floats | None]:
    """With 2 × rows: each row's bound, and the side of it that its response is on (0 if known)."""
    rows = _repeated(rows)
    response = rows.values[rows.layout.position[outcome.y]].copy()
    if outcome.event is None:
        bounds, positives = np.array([np.zeros(len(rows)), 2 * response - 1]), int(response.sum())
        if positives in (0, len(rows)):
            raise DataError(f"{outcome.y!r} has only one of its two values in the rows used.")
    else:
        beyond = rows.values[rows.layout.position[outcome.event]]
        bounds, positives = np.array([response - beyond, beyond > 0]), int((beyond == 0).sum())
        if len(np.unique(response[beyond == 0])) < 2:
            raise DataError(
                f"Survival needs events at two different times or more, and the rows used have "
                f"{counted(positives, 'event')} ({outcome.event!r} is {outcome.positive!r})."
            )
    design = design_of_rows(rows, always)
    return design, replace(outcome, positives=positives), bounds if bounds[1].any() else None


def with_latent(
    problem: Problem, outcome: Outcome, bounds: Floats, prior: CoefficientPrior
) -> Problem:
    assert not isinstance(prior, MarinRobert)
    design, probit, hidden = problem.design, outcome.event is None, bounds[1] != 0
    basis = np.vstack([np.full(len(hidden), 1 / math.sqrt(design.n)), design.basis])
    left = design.data[:, design.layout.position[outcome.y]] / math.sqrt(problem.unexplained)
    response = problem.fixed_mean @ basis + left
    if probit:
        problem, response = replace(problem, centre=0.0, scale=1.0), bounds[1]
    known = np.where(hidden, 0, response)
    job = f"Holding {counted(int(hidden.sum()), 'latent row')} of {design.layout.width:,} columns"
    memory.require(
        16.0 * hidden.sum() * design.layout.width, job, "Use `screen`, or fewer columns."
    )
    always_share = 1 - 1 / (1 + _ALWAYS_G * design.n)
    latent = Latent(
        design=np.ascontiguousarray((design.data if probit else design.data[hidden]).T),
        basis=np.ascontiguousarray(basis[:, hidden]),
        shares=np.r_[1, np.full(len(design.fixed), always_share)],
        bound=(bounds[0, hidden] - problem.centre) / problem.scale,
        side=bounds[1, hidden],
        known_products=known @ design.data,
        known_projection=basis @ known,
        known_squares=float(known @ known),
        unit_variance=probit,
        response=response[hidden],
        projection=np.empty(0),
        parameters=np.empty(0),
    )
    # Probit's σ is a working parameter, and takes the intercept's scale with it: one more degree.
    evidence = evidence_of(prior, design, problem.search, design.n - (not probit))
    return replace(problem, evidence=evidence, latent=latent)


def latent_parameters(problem: Problem, run: Run) -> Parameters:
    parts = [part for chain in run.drawn for part in chain]
    columns, values = (
        joined([part.columns for part in parts]),
        np.concatenate([part.parameters for part in parts]),
    )
    leading = len(problem.fixed_mean) + 1
    heads = (columns.starts[:-1] + leading * np.arange(len(columns)))[:, None] + np.arange(leading)
    return Parameters(
        values[heads[:, 0]], values[heads[:, 1:]], columns, np.delete(values, heads.ravel())
    )


def _repeated(rows: Rows) -> Rows:
    """Each copy of a row has a latent response of its own."""
    if rows.weights is None:
        return rows
    if (fractions := rows.weights[rows.weights % 1 != 0]).size:
        raise DataError(
            f"For survival and probit a weight must be a whole number of rows, not {fractions[0]:g}."
        )
    job = f"Holding {counted(rows.weight, 'row')}, the sum of the weights,"
    memory.require(8.0 * rows.weight * (rows.layout.width + 1), job, "Use a sample of the rows.")
    return replace(rows, weights=None).take(
        np.repeat(np.arange(len(rows)), rows.weights.astype(int))
    )
