"""From whatever a user gives as data to its source."""

import numpy as np
import pyarrow as pa

from onescan.sources.base import Source
from onescan.sources.memory import ArraySource, TableSource


def source(
    location: object,
    *,
    table: str | None = None,
    query: str | None = None,
    where: str | None = None,
    id: str | None = None,
    transposed: bool = False,
    method: str = "auto",
) -> Source:
    """A table where it lives, for any function that reads data."""
    if isinstance(location, Source):
        return location
    if isinstance(location, np.ndarray):
        return ArraySource(location)
    return TableSource(pa.table(location), id)
