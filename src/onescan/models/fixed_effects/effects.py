"""A fitted model's fixed effects, as its predictions and its saved file hold them."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from onescan.core.archive import stored
from onescan.core.arrays import Floats, Ints
from onescan.core.records import Record
from onescan.scan.labels import spelt
from onescan.summary.level_codes import LevelCodes
from onescan.summary.levels import LevelIndex
from onescan.summary.terms import Terms

# The rows of `values`. A table's row takes the sum of each over its levels.
EFFECT, NULL_VECTOR, RELATIONS = range(3)
# A combination of levels is estimable if its sum of the null vector is within this of 0.
ESTIMABLE = 1e-6


@stored("absorbed-factor")
@dataclass(frozen=True, eq=False)
class AbsorbedFactor:
    """`values` has a column for each level. From `RELATIONS` on, each row adds to a relation."""

    # As they were read, or as text from a saved file.
    labels: pa.Array
    # Each level's rows, or the sum of their weights.
    n: Floats
    values: Floats
    # Each level's connected set, numbered from 0 by falling size.
    sets: Ints
    # The levels that were left out as singletons. Without them, 01 would be taken for a level 1.
    lone: pa.Array

    def to_record(self) -> Record:
        arrays = {"n": self.n, "values": self.values, "sets": self.sets}
        return Record("absorbed-factor", levels=self.levels, lone=spelt(self.lone), **arrays)

    @classmethod
    def from_record(cls, record: Record) -> Self:
        labels, lone = (pa.array(names, pa.string()) for names in (record.levels, record.lone))
        return cls(labels, record.n, record.values, record.sets, lone)

    @cached_property
    def levels(self) -> tuple[str, ...]:
        return spelt(self.labels)

    @cached_property
    def index(self) -> LevelIndex:
        """The levels, and then the `lone` ones."""
        return LevelIndex((*self.levels, *spelt(self.lone)))

    @cached_property
    def integers(self) -> LevelCodes | None:
        """If every level is a plain integer, a far quicker index for cells that are too."""
        if not (pa.types.is_integer(self.labels.type) or self.labels.type == pa.string()):
            return None
        labels = pa.concat_arrays([self.labels, self.lone])
        with suppress(pa.ArrowInvalid):
            integers, codes = labels.cast(pa.int64()), LevelCodes()
            if integers.cast(labels.type).equals(labels):
                codes.add(integers)
                codes.finish()
                return codes
        return None


@stored("fixed-effects", layout="terms")
@dataclass(frozen=True, eq=False)
class FixedEffects:
    # The factors without their levels, and how a formula computed any of them.
    terms: Terms
    factors: Mapping[str, AbsorbedFactor]
    singletons: int
    # The degrees of freedom that the model counts for them and the intercept, and their rank.
    df: int
    rank: int
    # The response's centred sum of squares before they were absorbed.
    y_squares: float

    @property
    def restricts(self) -> bool:
        """Whether some combinations of levels are not estimable."""
        return any(own.values[NULL_VECTOR].any() for own in self.factors.values())

    @property
    def sets(self) -> int:
        return 1 + int(np.max([own.sets.max() for own in self.factors.values()]))
