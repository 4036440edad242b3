"""A model's Bayes factor against the empty model, under every prior on the coefficients.

It depends on the data through two numbers: k, the model's columns, and its misfit, 1 − R².
Enumeration and the samplers both call `log_bayes_factor`.
"""

import math
from typing import NamedTuple

import numpy as np

from onescan.core.arrays import Floats, Ints
from onescan.models.selection.kernels.jit import inlined, inner, kernel, reproducible
from onescan.models.selection.kernels.pointers import by_address, fence

FIXED, BIC, EMPIRICAL, ZELLNER_SIOW, HYPER_G, ROBUST = range(6)

# A smaller misfit is rounding error, so all such fits count as equally perfect.
PERFECT_FIT = 1e-12

_NODES_PER_UNIT = 64
_REMAINDER, _MEAN_SLACK, _MEAN_SQUARED_SLACK = range(3)
_NEGLIGIBLE = 36.0


class GPrior(NamedTuple):
    """FIXED and BIC: log BF = −k · penalty − dof/2 · log((offset + misfit) / (offset + 1)).

    The others draw g from a density with parameters `shape` and `scale`. Their log BF is
    −dof/2 · log(misfit) plus a remainder, smooth in x = log(1 + dof · R²/misfit). `table` holds
    that remainder, and the moments of eˣ/(1 + g), by k and x. Zero marks a node not yet computed.

    With absorbed factors, callers count and fit only the other columns. The whole model has
    `absorbed_columns` more, and the misfit `rss_shift` + `rss_scale` · theirs.
    """

    kind: int
    dof: float
    n: float
    # The intercept and the `always` columns.
    fixed_columns: float
    g: float
    penalty: float
    offset: float
    # σ²'s posterior scale is `spread` · (offset + misfit), for a fixed g.
    spread: float
    shape: float
    scale: float
    table: Floats
    absorbed_columns: int = 0
    rss_scale: float = 1.0
    rss_shift: float = 0.0


def empty_table(most_columns: int, dof: float) -> Floats:
    nodes = int(math.log1p(dof / PERFECT_FIT) * _NODES_PER_UNIT) + 4
    return np.zeros((3, most_columns + 2, nodes))


@inlined
def log_bayes_factor(prior: GPrior, k: int, misfit: float) -> float:
    k, misfit = _whole_model(prior, k, misfit)
    if prior.kind <= BIC:
        ratio = (prior.offset + misfit) / (prior.offset + 1)
        return -k * prior.penalty - prior.dof / 2 * math.log(ratio)
    if k == 0:
        return 0.0
    misfit = min(misfit, 1.0)
    excess = (1 - misfit) / misfit
    if prior.kind == EMPIRICAL:
        remainder = _remainder_at(prior, k, excess, _empirical_g(prior, k, excess))
    else:
        remainder = _remainder(prior, k, excess)
    return remainder - prior.dof / 2 * math.log(misfit)


@inlined
def shrinkage(prior: GPrior, k: int, misfit: float) -> tuple[float, float, float, float]:
    """The posterior means of s, s², s·σ² and σ², where s = g/(1 + g).

    Given s and σ², the coefficients have mean s·β̂ and covariance s·σ²·(XᵀX)⁻¹.
    """
    k, misfit = _whole_model(prior, k, misfit)
    if prior.kind <= EMPIRICAL or k == 0:
        share, scale, dof = _given_g(prior, k, misfit, _only_g(prior, k, misfit))
        return share, share * share, share * scale / (dof - 2), scale / (dof - 2)
    misfit = min(misfit, 1.0)
    excess = (1 - misfit) / misfit
    first, t = _nodes_around(prior, k, excess)
    fence()
    unit = 1 / (1 + prior.dof * excess)
    slack = _interpolated(prior.table[_MEAN_SLACK, k, first:], t) * unit
    squared = _interpolated(prior.table[_MEAN_SQUARED_SLACK, k, first:], t) * unit**2
    share, share_squared = 1 - slack, 1 - 2 * slack + squared
    divisor = (prior.dof - 2) * prior.rss_scale
    noise = (slack - squared + share_squared * misfit) / divisor
    return share, share_squared, noise, (slack + share * misfit) / divisor


@inner
def draw_shrinkage(
    prior: GPrior, k: int, misfit: float, uniform: float
) -> tuple[float, float, float]:
    """A posterior draw of s, with the scale and degrees of freedom of σ² = scale / χ²."""
    k, misfit = _whole_model(prior, k, misfit)
    if prior.kind <= EMPIRICAL or k == 0:
        return _given_g(prior, k, misfit, _only_g(prior, k, misfit))
    misfit = min(misfit, 1.0)
    excess = (1 - misfit) / misfit
    first, last, step, top = _window(prior, k, excess)
    left = uniform * math.exp(_remainder(prior, k, excess) - top) / step
    g = 0.0
    for node in range(first, last):
        g, height = _integrand(prior, k, excess, node * step)
        left -= math.exp(height - top)
        if left <= 0:
            break
    return _given_g(prior, k, misfit, g)


@inlined
def _whole_model(prior: GPrior, k: int, misfit: float) -> tuple[int, float]:
    return k + prior.absorbed_columns, max(prior.rss_shift + prior.rss_scale * misfit, PERFECT_FIT)


@inlined
def _given_g(prior: GPrior, k: int, misfit: float, g: float) -> tuple[float, float, float]:
    if prior.kind == BIC:
        # Least squares, with its usual estimate of σ².
        return 1.0, misfit / prior.rss_scale, prior.dof - prior.fixed_columns - k + 2
    share = g / (1 + g)
    if prior.kind == FIXED:
        return share, prior.spread * (prior.offset + misfit) / prior.rss_scale, prior.dof
    return share, (1 / (1 + g) + share * misfit) / prior.rss_scale, prior.dof


@inlined
def _only_g(prior: GPrior, k: int, misfit: float) -> float:
    if prior.kind == EMPIRICAL and k > 0:
        return _empirical_g(prior, k, (1 - misfit) / misfit)
    return prior.g


@inlined
def _empirical_g(prior: GPrior, k: int, excess: float) -> float:
    return max(excess * (prior.dof - k) / k - 1, 0.0)


@reproducible
def _remainder_at(prior: GPrior, k: int, excess: float, g: float) -> float:
    return -k / 2 * math.log1p(g) - prior.dof / 2 * math.log1p(excess / (1 + g))


@inlined
def _remainder(prior: GPrior, k: int, excess: float) -> float:
    first, t = _nodes_around(prior, k, excess)
    return _interpolated(prior.table[_REMAINDER, k, first:], t)


@inlined
def _nodes_around(prior: GPrior, k: int, excess: float) -> tuple[int, float]:
    """The first of four nodes, now computed, and how far past it the model is."""
    x = math.log(1 + prior.dof * excess) * _NODES_PER_UNIT
    first = max(int(x) - 1, 0)
    nodes = prior.table[_REMAINDER, k, first:]
    if nodes[0] * nodes[1] * nodes[2] * nodes[3] == 0:
        _fill_nodes(prior, k, first)
    return first, x - first


@inlined
def _interpolated(nodes: Floats, t: float) -> float:
    low = (t - 2) * (t - 3) * (3 * t * nodes[1] - (t - 1) * nodes[0])
    high = t * (t - 1) * ((t - 2) * nodes[3] - 3 * (t - 3) * nodes[2])
    return float(low + high) * (1 / 6)


@reproducible
def _fill_nodes(prior: GPrior, k: int, first_node: int) -> None:
    """The trapezoid rule in log g, which converges geometrically for these integrands.

    Threads that race to fill a node write the same bits, and its remainder last.
    """
    for node in range(first_node, first_node + 4):
        if prior.table[_REMAINDER, k, node] != 0:
            continue
        growth = math.exp(node / _NODES_PER_UNIT)
        excess = (growth - 1) / prior.dof
        first, last, step, top = _window(prior, k, excess)
        total = slack = squared = 0.0
        for point in range(first, last):
            g, height = _integrand(prior, k, excess, point * step)
            weight = math.exp(height - top)
            total += weight
            slack += weight * growth / (1 + g)
            squared += weight * (growth / (1 + g)) ** 2
        prior.table[_MEAN_SLACK, k, node] = slack / total
        prior.table[_MEAN_SQUARED_SLACK, k, node] = squared / total
        fence()
        prior.table[_REMAINDER, k, node] = top + math.log(total * step)


@reproducible
def _window(prior: GPrior, k: int, excess: float) -> tuple[int, int, float, float]:
    """The range of multiples of a step that holds the integrand's mass, and about its peak."""
    step = min(0.35, 1.2 / math.sqrt(k + prior.shape + 4))
    # Any peak lies near the likelihood's or the prior's. Walk outwards from between the two.
    likely, expected = math.log(max(excess * prior.dof, 1.0) / k), math.log(prior.scale / k)
    first, last = int(min(likely, expected) / step), int(max(likely, expected) / step)
    top = -math.inf
    for point, direction, far in ((first, 4, last), (first, -4, first)):
        height = math.inf
        while (far - point) * direction > 0 or height > top - _NEGLIGIBLE:
            point += direction
            height = _integrand(prior, k, excess, point * step)[1]
            top = max(top, height)
        first, last = min(first, point), max(last, point)
    return first, last, step, top


@reproducible
def _integrand(prior: GPrior, k: int, excess: float, log_g: float) -> tuple[float, float]:
    """g, and the log of (remainder's exponential × prior density) per unit of `log_g`."""
    g, density = prior_of_g(prior, k, log_g)
    return g, _remainder_at(prior, k, excess, g) + density


@reproducible
def prior_of_g(prior: GPrior, k: int, log_g: float) -> tuple[float, float]:
    """g, and its log prior density per unit of `log_g`, the log of g's excess over its least."""
    g = math.exp(log_g)
    if prior.kind == ZELLNER_SIOW:
        density = 0.5 * math.log(prior.n / (2 * math.pi)) - 1.5 * log_g - prior.n / (2 * g)
    elif prior.kind == HYPER_G:
        density = math.log((prior.shape - 2) / (2 * prior.scale))
        density -= prior.shape / 2 * math.log1p(g / prior.scale)
    else:
        least = (prior.n + 1) / (k + prior.fixed_columns)
        g += least - 1
        density = 0.5 * math.log(least / 4) - 1.5 * math.log1p(g)
    return g, density + log_g


@kernel
def evaluate_models(prior: GPrior, ks: Ints, rss: Floats, uniforms: Floats, out: Floats) -> None:
    """Each model's `log_bayes_factor`, then its `shrinkage` or, given uniforms, a draw of it."""
    shared = by_address(prior)
    for at in range(len(ks)):
        row, k, misfit = out[at], ks[at], rss[at]
        row[0] = log_bayes_factor(shared, k, misfit)
        if len(uniforms):
            row[1], row[2], row[3] = draw_shrinkage(shared, k, misfit, uniforms[at])
        else:
            row[1], row[2], row[3], row[4] = shrinkage(shared, k, misfit)
