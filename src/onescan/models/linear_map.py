"""What a fitted model does to new rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from onescan.core.archive import stored
from onescan.core.arrays import Floats
from onescan.models.relations import Relations
from onescan.summary.terms import Terms


class Scorer(Protocol):
    """Turns the layout's columns × rows into outputs × rows.

    `fills` stand in for missing values. A row that breaks one of the `relations` has no outputs.
    """

    @property
    def terms(self) -> Terms: ...

    @property
    def fills(self) -> Mapping[str, float]: ...

    @property
    def outputs(self) -> tuple[str, ...]: ...

    @property
    def relations(self) -> Relations | None: ...

    def __call__(self, matrix: Floats) -> Floats: ...


@stored("linear-map", layout="terms")
@dataclass(frozen=True, eq=False)
class LinearMap:
    """outputs = intercept + weightsᵀ · terms, where `weights` is terms × outputs.

    The terms are the layout's columns less `centre`, which keeps the digits of columns with huge
    means, and then the product of each pair of those in `products`.
    """

    terms: Terms
    centre: Floats
    weights: Floats
    intercept: Floats
    outputs: tuple[str, ...]
    fills: Mapping[str, float] = field(default_factory=dict)
    products: tuple[tuple[int, int], ...] = ()
    relations: Relations | None = None

    def centred_terms(self, matrix: Floats) -> Floats:
        centred = matrix - self.centre[:, None]
        if not self.products:
            return centred
        left, right = np.array(self.products).T
        return np.vstack([centred, centred[left] * centred[right]])

    def __call__(self, matrix: Floats) -> Floats:
        return self.weights.T @ self.centred_terms(matrix) + self.intercept[:, None]
