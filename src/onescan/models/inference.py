"""A fit's robust or clustered covariance, with what its tests need."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

from onescan.core.archive import stored
from onescan.core.arrays import Floats, Ints
from onescan.core.records import FIELDS, Record


class JointTests(NamedTuple):
    """F and its p-value, for all the slopes and for each factor."""

    model: tuple[float, float]
    factors: Mapping[str, tuple[float, float]]
    notes: tuple[str, ...] = ()


@stored("inference")
@dataclass(frozen=True, eq=False)
class Inference:
    """The arrays are for the intercept and then the kept columns."""

    # robust, hc1 or cluster.
    errors: str
    # The number of clusters in each column that names them.
    clusters: Mapping[str, int]
    covariance: Floats
    # Each t statistic's degrees of freedom. With 0 there is no test.
    df: Floats
    # A test or an interval takes the standard error times this.
    widening: Floats
    coefficient_notes: tuple[str, ...]
    # For the same rules in later tests: the meat's `spans`, and the residuals' kurtosis.
    spans: tuple[Ints, ...]
    kurtosis: float
    # With two ways of clustering, the covariance by each alone.
    one_way: tuple[Floats, ...]
    # The joint tests, or how to make them when they are wanted: they cost more than all the rest.
    tests: JointTests | Callable[["Inference"], JointTests]

    @cached_property
    def _joint(self) -> JointTests:
        return self.tests if isinstance(self.tests, JointTests) else self.tests(self)

    @property
    def model_test(self) -> tuple[float, float]:
        return self._joint.model

    @property
    def factor_tests(self) -> Mapping[str, tuple[float, float]]:
        return self._joint.factors

    @property
    def notes(self) -> tuple[str, ...]:
        return self.coefficient_notes + self._joint.notes

    def to_record(self) -> Record:
        return Record("inference", **{name: getattr(self, name) for name in FIELDS["inference"]})

    @classmethod
    def from_record(cls, record: Record) -> Self:
        fields = dict(record.fields)
        tests = JointTests(fields.pop("model_test"), fields.pop("factor_tests"))
        return cls(coefficient_notes=fields.pop("notes"), tests=tests, **fields)
