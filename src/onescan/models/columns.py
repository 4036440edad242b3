"""What a fitted model keeps of its columns, so that it treats new rows as it did the old."""

from dataclasses import dataclass

import numpy as np

from onescan.core.archive import stored
from onescan.core.arrays import Floats
from onescan.summary.layout import Layout
from onescan.summary.tally import Tally


@stored("fitted-columns")
@dataclass(frozen=True, eq=False)
class FittedColumns:
    """The mean and centred sum of squares of each of the layout's columns, over `weight` rows."""

    layout: Layout
    weight: float
    mean: Floats
    squares: Floats
    tally: Tally
    imputes: bool

    def fills(self) -> dict[str, float]:
        """A model that imputes does so in every column, whether or not it met a gap there."""
        if not (self.imputes or self.tally.imputed):
            return {}
        return dict(zip(self.layout.numbers, self.mean.tolist(), strict=False))

    def binary(self) -> tuple[str, ...]:
        """The numeric variables whose variance is that of zeros and ones."""
        names = self.layout.numbers
        mean, squares = self.mean[: len(names)], self.squares[: len(names)]
        seen = 1 - np.array([self.tally.imputed.get(name, 0) for name in names]) / max(
            self.tally.used, 1
        )
        share = np.clip(mean, 0, 1)
        expected = share * (1 - share) * self.weight * seen
        alike = (share == mean) & np.isclose(squares, expected, rtol=1e-6, atol=0)
        return tuple(names[at] for at in np.flatnonzero(alike))
