"""The averaged model, and the draws that give its posterior predictive distribution."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from onescan.core.archive import stored
from onescan.core.arrays import Floats, Ints
from onescan.core.ragged import Ragged
from onescan.core.records import Record
from onescan.models.linear_map import Inputs, LinearMap, SameInputs
from onescan.summary.rows import stripes
from onescan.summary.terms import Terms

_PLAIN_FIELDS = ("labels", "mean", "sd", "sigma", "binary", "term_sds")


@stored("averaged-coefficients")
@dataclass(frozen=True, eq=False, kw_only=True)
class AveragedModel(LinearMap):
    """The coefficients' posterior in the data's units. It maps a row to its mean response."""

    # By coefficient, the intercept first.
    labels: tuple[str, ...]
    mean: Floats
    sd: Floats
    # √E[σ²]
    sigma: float
    # Posterior draws. Each has `slopes` for its own `nonzero` terms.
    intercepts: Floats
    nonzero: Ragged
    slopes: Floats
    sigmas: Floats
    # The 0/1 variables.
    binary: tuple[str, ...] = ()
    # Each term's standard deviation in the rows fitted. A file of format 1 has none.
    term_sds: Floats = field(default_factory=lambda: np.empty(0))

    def to_record(self) -> Record:
        terms, order = self.terms, _saved_order(self.terms)
        plain, places = order[: terms.inputs.width], np.argsort(order)
        linear = Record(
            "linear-map",
            layout=terms.inputs,
            centre=self.centre[plain],
            weights=self.weights[order],
            intercept=self.intercept,
            outputs=self.outputs,
            fills=self.imputations,
            products=tuple(tuple(terms.positions(pair)) for pair in terms.products.values()),
            relations=self.relations and self.relations.moved(places, len(plain)),
            effects=self.effects,
        )
        draws = Record(
            "predictive",
            linear=linear,
            intercepts=self.intercepts,
            terms=Ragged(self.nonzero.sizes, places[self.nonzero.items]).compact(),
            slopes=self.slopes,
            sigma=self.sigmas,
        )
        own = {name: getattr(self, name) for name in _PLAIN_FIELDS}
        return Record(
            "averaged-coefficients", **own, predictive=draws, product_names=tuple(terms.products)
        )

    @classmethod
    def from_record(cls, record: Record) -> Self:
        draws, saved = record.predictive, record.predictive.linear
        names = saved.layout.numbers
        pairs = [(names[a], names[b]) for a, b in saved.products]
        products = dict(zip(record.product_names, pairs, strict=True))
        centres = {names[at]: saved.centre[at] for pair in saved.products for at in pair}
        terms = saved.layout.with_products(products, centres)
        order = _saved_order(terms)
        return cls(
            terms,
            np.pad(saved.centre, (0, len(pairs)))[np.argsort(order)],
            saved.weights[np.argsort(order)],
            saved.intercept,
            saved.outputs,
            saved.fills,
            saved.relations and saved.relations.moved(order, terms.width),
            saved.effects,
            **{name: record.fields[name] for name in _PLAIN_FIELDS},
            intercepts=draws.intercepts,
            nonzero=Ragged(draws.terms.sizes, order[draws.terms.items]).compact(),
            slopes=draws.slopes,
            sigmas=draws.sigma,
        )

    def given_inclusion(self) -> Iterator[tuple[int, Floats, Floats]]:
        """Each term's place, and its slopes and their σ in the draws that have it."""
        order = np.argsort(self.nonzero.items, kind="stable")
        nonzero, starts = np.unique(self.nonzero.items[order], return_index=True)
        sigmas = self.sigmas[self.nonzero.owners]
        for term, own in zip(nonzero.tolist(), np.split(order, starts[1:]), strict=False):
            yield term, self.slopes[own], sigmas[own]

    @cached_property
    def _sparse(self) -> Any:
        from scipy import sparse

        shape = len(self.nonzero), len(self.weights)
        return sparse.csr_array((self.slopes, self.nonzero.items, self.nonzero.starts), shape)

    def drawn_slopes(self, places: Ints) -> Floats:
        """Draws × these terms, with 0 where a draw lacks one."""
        slopes: Floats = self._sparse[:, places].toarray()
        return slopes

    def means(self, matrix: Floats) -> Floats:
        """Each draw's linear predictor, draws × rows, recentred on the exact posterior mean."""
        centred = matrix - self.centre[:, None]
        means: Floats = self._sparse @ centred + self.intercepts[:, None]
        means += self(matrix) - means.mean(axis=0)
        return means


def _saved_order(terms: Terms) -> Ints:
    """The terms as a file holds them: the products come after the levels."""
    plain, count = len(terms.inputs.numbers), len(terms.numbers)
    order: Ints = np.r_[:plain, count : terms.width, plain:count].astype(np.int64)
    return order


@dataclass(frozen=True, eq=False)
class DrawScorer(SameInputs):
    """Scores rows with a picklable function from (draws × rows, their σ) to outputs × rows."""

    model: AveragedModel
    outputs: tuple[str, ...]
    function: Callable[[Floats, Floats], Floats]

    @property
    def _inputs(self) -> Inputs:
        return self.model

    def __call__(self, matrix: Floats) -> Floats:
        scores = np.empty((len(self.outputs), matrix.shape[1]))
        for stripe in stripes(matrix.shape[1], 8 * len(self.model.sigmas)):
            means = self.model.means(matrix[:, stripe])
            scores[:, stripe] = self.function(means, self.model.sigmas)
        return scores
