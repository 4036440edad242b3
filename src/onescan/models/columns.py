"""What a fitted model keeps of its columns, so that it treats new rows as it did the old."""

from dataclasses import dataclass

import numpy as np

from onescan.core.archive import stored
from onescan.core.arrays import Floats
from onescan.summary.row_counts import RowCounts
from onescan.summary.terms import Terms


@stored("fitted-columns", layout="terms", tally="row_counts")
@dataclass(frozen=True, eq=False)
class FittedColumns:
    """The mean and centred sum of squares of each of the terms' columns, over `weight` rows."""

    terms: Terms
    weight: float
    mean: Floats
    squares: Floats
    row_counts: RowCounts
    imputes: bool

    def fills(self) -> dict[str, float]:
        """Imputed values: the means of all numbers, even those with no missing value in fitting."""
        if not (self.imputes or self.row_counts.imputed):
            return {}
        return dict(zip(self.terms.numbers, self.mean.tolist(), strict=False))

    def binary(self) -> tuple[str, ...]:
        """The numeric variables whose variance is that of zeros and ones."""
        names = self.terms.numbers
        mean, squares = self.mean[: len(names)], self.squares[: len(names)]
        seen = 1 - np.array([self.row_counts.imputed.get(name, 0) for name in names]) / max(
            self.row_counts.used, 1
        )
        share = np.clip(mean, 0, 1)
        expected = share * (1 - share) * self.weight * seen
        alike = (share == mean) & np.isclose(squares, expected, rtol=1e-6, atol=0)
        return tuple(names[at] for at in np.flatnonzero(alike))
