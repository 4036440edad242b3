"""Some of a table's variables, with products of them as further columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from onescan.core import memory
from onescan.core.arrays import Floats
from onescan.summary.rows import Rows, stripes
from onescan.summary.terms import Terms


@dataclass(frozen=True, eq=False)
class Design:
    """A product is (a − centres[a])(b − centres[b]), for parents among the `variables`.

    The centres are the means, so a gap that is to be filled with the mean makes a product zero.
    """

    variables: tuple[str, ...]
    products: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    centres: Mapping[str, float] = field(default_factory=dict)

    @property
    def width(self) -> int:
        return len(self.variables) + len(self.products)

    def of(self, rows: Rows) -> Rows:
        """A copy of these columns of `rows`."""
        kept = rows.keep(self.variables)
        if not self.products:
            return kept
        count, pairs = len(kept.values), [*self.products.values()]
        job = f"Holding {len(rows):,} rows of {self.width:,} columns and products"
        memory.require(8.0 * len(rows) * self.width, job, "Keep fewer columns with `screen`.")
        values = np.empty((count + len(pairs), len(rows)))
        values[:count] = kept.values
        for stripe in stripes(len(pairs), len(rows)):
            first, second = (self._centred(kept, side) for side in zip(*pairs[stripe], strict=True))
            with np.errstate(over="ignore"):  # The scan's last check names the product.
                values[count:][stripe] = first * second
        terms = Terms((*kept.terms.numbers, *self.products), kept.terms.levels)
        return replace(kept, terms=terms, values=values)

    def _centred(self, rows: Rows, names: tuple[str, ...]) -> Floats:
        values = rows.values[[rows.terms.position[name] for name in names]]
        return centre(values, np.array([self.centres[name] for name in names]))


def centre(values: Floats, means: Floats) -> Floats:
    """Numbers × rows less their means, with zero in the gaps."""
    centred = values - means[:, None]
    centred[np.isnan(centred)] = 0
    return centred
