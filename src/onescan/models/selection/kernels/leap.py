"""A Metropolis step for a model's parameters, with the latent response integrated out.

Redrawing the response moves them by little where it says far more than the seen outcomes do. This
step proposes from the normal of one Newton iteration instead (Gamerman, 1997). It works on
δ = coefficients/σ and τ = 1/σ, whose log posterior is concave:

    (known rows − 2) · log τ − ½‖τy − Xδ‖² over known rows − ½δᵀδ/g + Σ log Φ(side · (xδ − τ·bound))

Sums over the known rows are those over all rows less those over the hidden ones.
"""

import math

from onescan.core.arrays import Floats
from onescan.models.selection.kernels.hidden import MOST_PARAMETERS, Latent, dot, predict
from onescan.models.selection.kernels.jit import inlined, inner
from onescan.models.selection.kernels.state import COLUMNS, WORK, Chain

# The rows of `Latent.newton` after those of the Hessian.
_CURRENT, _PROPOSED, _GRADIENT = range(MOST_PARAMETERS, MOST_PARAMETERS + 3)
_CLIMBING_STEPS = 12


@inner
def leap(chain: Chain, latent: Latent, share: float, climbing: bool) -> None:
    """Update `latent.parameters`, given g's `share`. The response is left to be redrawn.

    A chain starts by `climbing` to the mode, because a leap from far away is never accepted.
    """
    count = len(latent.basis) + chain.model.counts[COLUMNS]
    if count >= MOST_PARAMETERS:
        return
    size, parameters = count + (not latent.unit_variance), latent.parameters
    current, proposed = latent.newton[_CURRENT], latent.newton[_PROPOSED]
    current[count] = proposed[count] = 1 / parameters[0]
    for a in range(count):
        # Newton's method for probit is safest from zero.
        current[a] = 0 if climbing and latent.unit_variance else parameters[1 + a] / parameters[0]
    for _ in range(_CLIMBING_STEPS if climbing else 1):
        gain, log_ratio = _propose(chain, latent, share, size)
        # A point with τ < 0, or too far out to compute, gives NaN and is refused.
        if gain > 0 if climbing else log_ratio > -chain.rng.standard_exponential():
            for a in range(size):
                current[a] = proposed[a]
        chain.model.counts[WORK] += len(latent.side) * (80 + size * size // 3)
    parameters[0] = 1 / current[count]
    for a in range(count):
        parameters[1 + a] = current[a] / current[count]


@inner
def _propose(chain: Chain, latent: Latent, share: float, size: int) -> tuple[float, float]:
    """Draw a point. Returns its gain in log posterior, and the log of the Metropolis ratio."""
    upper = latent.newton
    current, proposed, gradient = upper[_CURRENT], upper[_PROPOSED], upper[_GRADIENT]
    gain, log_ratio = -_expand(chain, latent, share, current, size), 0.0
    # With the Hessian as upperᵀ·upper, the proposal has upper·step = upper⁻ᵀ·gradient + noise.
    for a in range(size - 1, -1, -1):
        noise = chain.rng.standard_normal()
        left = gradient[a] + noise
        for b in range(a + 1, size):
            left -= upper[a, b] * (proposed[b] - current[b])
        proposed[a] = current[a] + left / upper[a, a]
        log_ratio += noise * noise / 2 - math.log(upper[a, a])
    gain += _expand(chain, latent, share, proposed, size)
    for a in range(size):
        noise = -gradient[a]
        for b in range(a, size):
            noise += upper[a, b] * (current[b] - proposed[b])
        log_ratio -= noise * noise / 2 - math.log(upper[a, a])
    return gain, gain + log_ratio


@inner
def _expand(chain: Chain, latent: Latent, share: float, point: Floats, size: int) -> float:
    """The log posterior at (δ, τ). Leaves the Hessian's factor, and the gradient solved by it."""
    count = len(latent.basis) + chain.model.counts[COLUMNS]
    hessian, gradient = latent.newton, latent.newton[_GRADIENT]
    height = _hidden_terms(chain, latent, point, count)
    for a in range(count):
        known = _known_product(chain, latent, a)
        gradient[a] += point[count] * known
        hessian[a, count] -= known
        gradient[count] += point[a] * known
        height += point[count] * point[a] * known
        for b in range(count):
            precision = _precision(chain, latent, share, a, b)
            gradient[a] -= precision * point[b]
            hessian[a, b] += precision
            height -= precision * point[a] * point[b] / 2
    if not latent.unit_variance:
        power, tau = chain.prior.n - len(latent.side) - 2, point[count]
        gradient[count] += power / tau - tau * latent.known_squares
        hessian[count, count] += power / tau**2 + latent.known_squares
        height += power * math.log(tau) - tau * tau * latent.known_squares / 2
    _factorise(hessian, gradient, size)
    return height


@inner
def _hidden_terms(chain: Chain, latent: Latent, point: Floats, count: int) -> float:
    """Σ log Φ + ½(xδ)² over the hidden rows, with its gradient and its negated Hessian."""
    pulls, weights, bound = latent.response, latent.weights, latent.bound
    hessian, gradient = latent.newton, latent.newton[_GRADIENT]
    predict(chain, latent, point)
    height = pull_on_tau = curvature_of_tau = 0.0
    for row in range(len(pulls)):
        margin = latent.side[row] * (pulls[row] - point[count] * bound[row])
        chance = math.erfc(-margin / math.sqrt(2)) / 2
        ratio = math.exp(-margin * margin / 2) / (chance * math.sqrt(2 * math.pi))
        height += math.log(chance) + pulls[row] ** 2 / 2
        pulls[row] += latent.side[row] * ratio
        weights[row] = ratio * (ratio + margin)
        pull_on_tau -= bound[row] * latent.side[row] * ratio
        curvature_of_tau += bound[row] ** 2 * weights[row]
    gradient[count], hessian[count, count] = pull_on_tau, curvature_of_tau
    fixed, columns = len(latent.basis), chain.model.columns
    for a in range(count):
        first = latent.basis[a] if a < fixed else latent.design[columns[a - fixed]]
        gradient[a] = dot(first, pulls)
        hessian[a, count] = -_weighted_dot(first, bound, weights, 0.0)
        for b in range(a, count):
            second = latent.basis[b] if b < fixed else latent.design[columns[b - fixed]]
            hessian[a, b] = _weighted_dot(first, second, weights, 1.0)
    return height


@inner
def _precision(chain: Chain, latent: Latent, share: float, a: int, b: int) -> float:
    """An entry of δ's precision if every response were seen: XᵀX, and the prior's part."""
    fixed, upper = len(latent.basis), chain.model.upper
    if min(a, b) < fixed:
        return 1 / float(latent.shares[a]) if a == b else 0.0
    total = 0.0
    for row in range(min(a, b) - fixed + 1):
        total += upper[row, a - fixed] * upper[row, b - fixed]
    return total / share


@inner
def _factorise(matrix: Floats, vector: Floats, size: int) -> None:
    """The upper triangle becomes its Cholesky factor, and the vector is solved by its transpose."""
    for a in range(size):
        for earlier in range(a):
            vector[a] -= matrix[earlier, a] * vector[earlier]
            for b in range(a, size):
                matrix[a, b] -= matrix[earlier, a] * matrix[earlier, b]
        pivot = math.sqrt(matrix[a, a])
        vector[a] /= pivot
        for b in range(a, size):
            matrix[a, b] /= pivot


@inlined
def _known_product(chain: Chain, latent: Latent, at: int) -> float:
    fixed = len(latent.basis)
    if at < fixed:
        return float(latent.known_projection[at])
    return float(latent.known_products[chain.model.columns[at - fixed]])


@inlined
def _weighted_dot(first: Floats, second: Floats, weights: Floats, less: float) -> float:
    total = 0.0
    for row in range(len(first)):
        total += first[row] * second[row] * (weights[row] - less)
    return total
