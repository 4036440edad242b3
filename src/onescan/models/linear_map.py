"""What a fitted model does to new rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from onescan.core.arrays import Floats
from onescan.models.fixed_effects.effects import FixedEffects
from onescan.models.relations import Relations
from onescan.summary.design import Design, level_columns
from onescan.summary.rows import Rows
from onescan.summary.terms import Terms


class Inputs(Protocol):
    """`imputations` stand in for missing values. A row that breaks a relation has no outputs."""

    @property
    def terms(self) -> Terms: ...

    @property
    def imputations(self) -> Mapping[str, float]: ...

    @property
    def relations(self) -> Relations | None: ...


class Scorer(Inputs, Protocol):
    """Turns terms × rows into outputs × rows."""

    @property
    def outputs(self) -> tuple[str, ...]: ...

    def __call__(self, matrix: Floats) -> Floats: ...


class SameInputs(ABC):
    """For a scorer that takes rows as the model within it does."""

    @property
    @abstractmethod
    def _inputs(self) -> Inputs: ...

    @property
    def terms(self) -> Terms:
        return self._inputs.terms

    @property
    def imputations(self) -> Mapping[str, float]:
        return self._inputs.imputations

    @property
    def relations(self) -> Relations | None:
        return self._inputs.relations


@dataclass(frozen=True, eq=False)
class LinearMap:
    """outputs = intercept + weightsᵀ · (terms − centre), where `weights` is terms × outputs.

    Centring keeps the digits of columns with huge means. A product's centre is 0.
    """

    terms: Terms
    centre: Floats
    weights: Floats
    intercept: Floats
    outputs: tuple[str, ...]
    imputations: Mapping[str, float] = field(default_factory=dict)
    relations: Relations | None = None
    # Whoever scores a row adds those of its levels.
    effects: FixedEffects | None = None

    def __call__(self, matrix: Floats) -> Floats:
        return self.weights.T @ (matrix - self.centre[:, None]) + self.intercept[:, None]

    def of_rows(self, rows: Rows) -> Floats:
        """The same for `rows.matrix()`, with each level's weights looked up and not multiplied."""
        count = len(rows.values)
        intercept = self.intercept - self.centre[count:] @ self.weights[count:]
        centred = rows.values - self.centre[:count, None]
        design = Design(centred, level_columns(rows), self.terms.width)
        return design.times(self.weights) + intercept[:, None]


@dataclass(frozen=True, eq=False)
class Linked(SameInputs):
    """Scores rows with a picklable function of the linear predictor, such as an inverse link."""

    linear: LinearMap
    outputs: tuple[str, ...]
    function: Callable[[Floats], Floats]

    @property
    def _inputs(self) -> Inputs:
        return self.linear

    def __call__(self, matrix: Floats) -> Floats:
        return self.function(self.linear(matrix))


def linear_part(scorer: Scorer) -> tuple[LinearMap | None, Callable[[Floats], Floats] | None]:
    """The map that is all that a scorer takes from a row, and any function that follows it.

    There is no such map if the rows must also be checked against relations.
    """
    if scorer.relations is None and isinstance(scorer, Linked):
        return scorer.linear, scorer.function
    return scorer if scorer.relations is None and isinstance(scorer, LinearMap) else None, None


def effects_of(scorer: Scorer) -> FixedEffects | None:
    return scorer.effects if isinstance(scorer, LinearMap) else None
