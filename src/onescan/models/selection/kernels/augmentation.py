"""Censored and yes/no outcomes, as a Gaussian regression on a response that is partly redrawn."""

import math

import numpy as np

from onescan.models.selection.kernels.bayes_factor import draw_shrinkage
from onescan.models.selection.kernels.factor import misfit_of, solve_targets
from onescan.models.selection.kernels.gram import add_rows
from onescan.models.selection.kernels.jit import inlined, inner
from onescan.models.selection.kernels.latent import Latent, dot, predict, update_target
from onescan.models.selection.kernels.state import COLUMNS, WORK, Chain, Panel


@inner
def draw_parameters(chain: Chain, latent: Latent) -> float:
    """Draw g, σ and the coefficients given the model and response. Returns g/(1 + g)."""
    model, rng, fixed = chain.model, chain.rng, len(latent.basis)
    k, length = model.counts[COLUMNS], latent.projection[fixed]
    share, scale, dof = draw_shrinkage(chain.prior, k, misfit_of(model), rng.random())
    sigma = length * math.sqrt(scale / rng.chisquare(dof))
    parameters = latent.parameters[: 1 + fixed + k]
    parameters[0], slopes = sigma, parameters[1 + fixed :]
    for at in range(fixed):
        noise = sigma * math.sqrt(latent.shrinkage[at]) * rng.standard_normal()
        parameters[1 + at] = latent.shrinkage[at] * latent.projection[at] + noise
    for a in range(k - 1, -1, -1):
        left = share * length * model.z[0, a] + sigma * math.sqrt(share) * rng.standard_normal()
        for b in range(a + 1, k):
            left -= model.upper[a, b] * slopes[b]
        slopes[a] = left / model.upper[a, a]
    if latent.unit_variance:
        for at in range(len(parameters)):
            parameters[at] /= sigma
    return share


@inner
def draw_response(chain: Chain, latent: Latent) -> None:
    response, sigma = latent.response, latent.parameters[0]
    predict(chain, latent, latent.parameters[1:])
    for row in range(len(response)):
        scale = latent.side[row] * sigma
        response[row] += scale * _normal_above(
            chain.rng, (latent.bound[row] - response[row]) / scale
        )
    chain.model.counts[WORK] += len(response) * (20 + chain.model.counts[COLUMNS] // 3)


@inner
def update_targets(chain: Chain, latent: Latent, panel: Panel, panel_is_current: bool) -> None:
    """Bring Xᵀy up to date for the model's columns and the panel's scope."""
    model, response, fixed = chain.model, latent.response, len(latent.basis)
    squares = latent.known_squares + dot(response, response)
    for at in range(fixed):
        latent.projection[at] = latent.known_projection[at] + dot(latent.basis[at], response)
        squares -= latent.shrinkage[at] * latent.projection[at] ** 2
    latent.projection[fixed] = math.sqrt(squares)
    k, columns, targets = model.counts[COLUMNS], panel.scope.columns, model.targets[0]
    for at in range(k + len(columns)):
        update_target(
            chain, latent, model.columns[at] if at < k else int(np.int64(columns[at - k]))
        )
    solve_targets(model)
    if panel_is_current:
        products = panel.r[0, : len(columns)]
        for at in range(len(columns)):
            products[at] = targets[columns[at]]
        add_rows(products, panel.w, 0, model.z[0], k, -1.0)


@inlined
def _normal_above(rng: np.random.Generator, least: float) -> float:
    """A standard normal given that it exceeds `least`; in the tail, by Robert's (1995) method."""
    while least < 0:
        draw = rng.standard_normal()
        if draw > least:
            return draw
    rate = (least + math.sqrt(least * least + 4)) / 2
    while True:
        draw = least + rng.standard_exponential() / rate
        if not (draw - rate) ** 2 > 2 * rng.standard_exponential():
            return draw
