"""A selection problem in the form that enumeration and the samplers take."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from onescan.core.arrays import Floats, Ints
from onescan.core.errors import DataError
from onescan.core.names import Names
from onescan.core.words import counted
from onescan.models.cholesky import SINGULAR
from onescan.models.gram import Gram
from onescan.models.selection.kernels import bayes_factor as kinds
from onescan.models.selection.kernels.bayes_factor import GPrior
from onescan.models.selection.kernels.latent import Latent
from onescan.models.selection.priors import CoefficientPrior, MarinRobert, NamedPrior
from onescan.models.selection.space import ModelSpace
from onescan.summary.terms import INTERCEPT

# Past this, rounding in R² alone decides between models.
_MOST_ROWS = 1e14


@dataclass(frozen=True, eq=False)
class Problem:
    """response = centre + scale · ([1/√n, Q]·a + X·β + noise), in the design's terms.

    Whatever the model, a has mean `fixed_mean` and variance `fixed_share` · σ². β's mean is its
    shrunk fit to `targets[0]` or, with a prior mean, that fit less `second_share` times the fit
    to `targets[1]`.

    Q ends with the basis of any absorbed factors. Those are under the prior, so given the
    shrinkage s, their part of a has mean s · `absorbed` and variance s · σ².
    """

    gram: Gram
    model_space: ModelSpace
    g_prior: GPrior
    targets: Floats
    centre: float
    scale: float
    # The share of the response's variance that the `always` columns leave.
    unexplained: float
    fixed_mean: Floats
    fixed_share: float = 1.0
    second_share: float = 0.0
    latent: Latent | None = None
    absorbed: Floats = field(default_factory=lambda: np.empty(0))

    @property
    def target_weights(self) -> tuple[Floats, Floats]:
        """What each target's fit counts for in a model's misfit, and in its coefficients."""
        count = len(self.targets)
        return np.array([1.0, -1.0])[:count], np.array([1.0, -self.second_share])[:count]

    @cached_property
    def owners(self) -> Ints:
        """For each of the design's columns, the candidate that it stands for, or −1."""
        space, owners = self.model_space.space, np.full(self.gram.terms.width, -1)
        candidates = np.arange(len(self.model_space.names))
        owners[space.columns] = np.repeat(candidates, self.model_space.widths)
        owners[space.columns[space.starts[1:] - 1]] = candidates  # Not a product of it.
        return owners


def check_response(design: Gram, y: str) -> None:
    column, needed = design.terms.variables.index(y), len(design.fixed) + 4
    if design.n < needed:
        rows = counted(design.n, "row")
        raise DataError(
            f"Selection needs at least {needed} rows here, and the data has {rows}. "
            "With `weights`, each row counts as many times as its weight."
        )
    if design.n > _MOST_ROWS:
        raise DataError(
            f"The weights add up to {design.n:.3g} rows, and selection takes up to "
            f"{_MOST_ROWS:.0e}. A weight counts its row that many times."
        )
    if not design.lengths[column]:
        raise DataError(
            f"The response {y!r} is constant: {design.mean[column]:g} in every row used. "
            "Choose a response that varies."
        )
    if design.diagonal[column] < SINGULAR:
        raise DataError(
            f"The `always` columns fit {y!r} perfectly, which leaves nothing to select."
        )


def problem_of(design: Gram, search: ModelSpace, y: str, prior: CoefficientPrior) -> Problem:
    column = design.terms.variables.index(y)
    unexplained = float(design.diagonal[column])
    response = np.zeros(design.terms.width)
    response[column] = 1 / math.sqrt(unexplained)
    dof = design.n - 1 - len(design.fixed)
    named = NamedPrior("g", (prior.c,)) if isinstance(prior, MarinRobert) else prior
    problem = Problem(
        design,
        search,
        g_prior_of(named, design, search, dof),
        design.products_with(response)[None],
        float(design.mean[column]),
        float(design.lengths[column] / response[column]),
        unexplained,
        np.r_[0, design.shared @ response],
    )
    if isinstance(prior, MarinRobert):
        return _under_marin_robert(problem, response, prior)
    return problem


def g_prior_of(prior: NamedPrior, design: Gram, search: ModelSpace, dof: float) -> GPrior:
    n, fixed = float(design.n), 1.0 + len(design.fixed)
    plain = GPrior(
        kinds.FIXED, float(dof), n, fixed, 1.0, 0.0, 0.0, 1.0, 0.0, n, np.zeros((0, 0, 0))
    )
    if prior.name in ("g", "g:n", "bric"):
        g = float(
            {"g:n": n, "bric": max(n, search.count**2)}.get(prior.name) or prior.parameters[0]
        )
        return plain._replace(g=g, penalty=math.log1p(g) / 2, offset=1 / g, spread=g / (1 + g))
    if prior.name == "bic":
        return plain._replace(kind=kinds.BIC, dof=n, penalty=math.log(n) / 2)
    if prior.name == "eb-local":
        return plain._replace(kind=kinds.EMPIRICAL)
    mixture = plain._replace(table=kinds.empty_table(search.capacity, dof))
    if prior.name.startswith("hyper-g"):
        scale = n if prior.name == "hyper-g/n" else 1.0
        return mixture._replace(kind=kinds.HYPER_G, shape=float(prior.parameters[0]), scale=scale)
    return mixture._replace(kind=kinds.ROBUST if prior.name == "robust" else kinds.ZELLNER_SIOW)


def _under_marin_robert(problem: Problem, response: Floats, prior: MarinRobert) -> Problem:
    """With w = y − the prior's regression, the bracket is RSS(y) + ‖fit of w‖²/(c + 1)."""
    design, slack = problem.gram, 1 / (1 + prior.c)
    guess = _prior_coefficients(problem, response, prior)
    w = response - guess[:-1] * design.lengths / problem.scale
    level = (problem.centre - guess[-1] - guess[:-1] @ design.mean) / problem.scale
    fixed_fit = np.r_[math.sqrt(design.n) * level, design.shared @ w]
    g_prior = problem.g_prior._replace(dof=float(design.n))
    problem = replace(
        problem, fixed_mean=problem.fixed_mean - slack * fixed_fit, fixed_share=1 - slack
    )
    if not guess[:-1].any():  # Then X fits w just as it fits y, and one target serves.
        offset = float(1 + fixed_fit @ fixed_fit) / prior.c
        return replace(problem, g_prior=g_prior._replace(offset=offset))
    return replace(
        problem,
        g_prior=g_prior._replace(offset=float(slack * fixed_fit @ fixed_fit), spread=1.0),
        targets=np.vstack([problem.targets, math.sqrt(slack) * design.products_with(w)]),
        second_share=math.sqrt(slack),
    )


def _prior_coefficients(problem: Problem, response: Floats, prior: MarinRobert) -> Floats:
    """The prior mean for each of the design's columns, and last for the intercept."""
    labels, search = (*problem.gram.terms.labels, INTERCEPT), problem.model_space
    guess = np.zeros(len(labels))
    if prior.mean:
        place = {name: at for at, name in enumerate(labels)}
        del place[labels[response.argmax()]]
        screened = len(search.names) < search.count
        known = Names([*place], "what screening kept" if screened else "the predictors")
        guess[[place[known.one(name)] for name in prior.mean]] = [*prior.mean.values()]
    return guess
