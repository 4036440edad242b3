"""The array types in use."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]


def take_rows(values: Floats, rows: Ints) -> Floats:
    """Some rows of columns × rows, copied in the memory order that they have."""
    by_rows = values.strides[0] < values.strides[1]
    return values.T[rows].T if by_rows else values.take(rows, axis=1)
