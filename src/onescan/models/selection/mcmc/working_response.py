"""A Gaussian approximation to a problem with a latent response, near a fitted model."""

from dataclasses import replace

import numpy as np

from onescan.core.arrays import Ints
from onescan.models.selection.kernels.latent import Latent
from onescan.models.selection.problem import Problem


def working_problem(problem: Problem, latent: Latent, columns: Ints) -> tuple[Problem, float]:
    """IWLS's working response, η + score/w, with the rows' weights w replaced by their mean.

    Adding a column then gains what its score test says. η is from `latent.parameters`, for a model
    of these columns. Also returns the mean weight: the share that the outcomes hold of the latent
    response's Fisher information.
    """
    from scipy.special import erfcx

    gram, sigma, coefficients = problem.gram, latent.parameters[0], latent.parameters[1:]
    fixed, slopes = np.split(coefficients[: len(latent.basis) + len(columns)], [len(latent.basis)])
    means = (fixed @ latent.basis + slopes @ latent.x[columns]) / sigma
    margins = latent.side * (means - latent.bound / sigma)
    mills = np.sqrt(2 / np.pi) / erfcx(-margins / np.sqrt(2))
    weight = max(1 - (1 - mills * (mills + margins)).sum() / gram.n, 1 / gram.n)
    all_slopes = np.zeros(gram.terms.width)
    all_slopes[columns] = slopes / sigma
    fitted = gram.products_with(all_slopes)
    # The observed rows' part is that of all rows less that of the latent ones.
    score = latent.known_products / sigma - fitted + latent.x @ (means + latent.side * mills)
    targets = fitted + score / weight
    explained = targets[columns] @ np.linalg.solve(gram.block(columns, columns), targets[columns])
    targets /= np.sqrt(explained + gram.n / weight)
    return replace(problem, targets=targets[None], latent=None), float(weight)
