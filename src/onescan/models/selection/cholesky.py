"""The rank-revealing Cholesky factorisation, which keeps the columns' order."""

import numpy as np

from onescan.core.arrays import Floats, Ints
from onescan.models.selection.kernels.state import SINGULAR


def independent(gram: Floats) -> tuple[Ints, Floats]:
    """The columns that earlier ones do not explain, and their Cholesky factor."""
    kept: list[int] = []
    upper = np.zeros_like(gram)
    for column in range(len(gram)):
        k = len(kept)
        left = gram[column] - upper[:k, column] @ upper[:k]
        if left[column] >= SINGULAR:
            upper[k] = left / np.sqrt(left[column])
            kept.append(column)
    return np.array(kept, dtype=np.int64), np.triu(upper[: len(kept), kept]).T
