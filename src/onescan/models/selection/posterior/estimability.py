"""Which relations the new rows of an averaged model must keep.

Each model has full rank, so collinear candidates are weighed as rivals, and a row that parts them
gets a wide interval. Only `always` columns and overlapping factors are aliased within a model.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from onescan.core.arrays import Floats, Ints
from onescan.core.threads import interruptible
from onescan.models.cholesky import independent
from onescan.models.gram import Gram, columns_of
from onescan.models.selection.posterior.inclusion import Posterior


class Aliasing(NamedTuple):
    """The design's columns, and each aliased one's standardised slopes on the kept, and 1 − R²."""

    aliased: Ints
    kept: Ints
    slopes: Floats
    unexplained: Floats


def aliasing_of(design: Gram, always: tuple[str, ...], posterior: Posterior) -> Aliasing | None:
    """Among the `always` columns and the factors of the median model."""
    likely = (posterior.names[at] for at in np.flatnonzero(posterior.estimate.pip > 0.5))
    factors = tuple(name for name in likely if name in design.terms.levels)
    if not always and len(factors) < 2:
        return None
    levels = columns_of(design.terms, factors)
    kept = np.r_[design.fixed, levels[independent(design.block(levels, levels))[0]]]
    aliased = np.setdiff1d(np.r_[columns_of(design.terms, always), levels], kept)
    if not len(aliased):
        return None

    def correlations(columns: Ints) -> Floats:
        return design.block(kept, columns) + design.shared[:, kept].T @ design.shared[:, columns]

    across = correlations(aliased)
    slopes = interruptible(partial(np.linalg.solve, correlations(kept), across))
    return Aliasing(aliased, kept, slopes.T, 1 - np.vecdot(slopes.T, across.T))
