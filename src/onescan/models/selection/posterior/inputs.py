"""What an averaged model asks of new rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain, compress

import numpy as np

from onescan.core.arrays import Bools, Floats, Ints
from onescan.models.candidates import Candidates
from onescan.models.columns import FittedColumns
from onescan.models.gram import Gram
from onescan.models.linear_map import LinearMap
from onescan.models.relations import Relations, relations_of
from onescan.models.selection.posterior.estimability import Aliasing

# With more variables, those that no draw used are not asked for.
_MOST_IDLE_VARIABLES = 1000


@dataclass(frozen=True, eq=False)
class Inputs:
    """The terms are `columns` less `centre`, and then `products` of those."""

    columns: FittedColumns
    centre: Floats
    products: Mapping[str, tuple[str, str]]
    # For each term, its column in the design, and that column less its mean where the term is 0.
    term_columns: Ints
    shift: Floats

    def relations(self, aliasing: Aliasing) -> Relations | None:
        order = np.argsort(self.term_columns)
        aliased, kept = (
            order[np.searchsorted(self.term_columns, of, sorter=order)] for of in aliasing[:2]
        )
        spread = np.sqrt(self.columns.squares / self.columns.weight)
        return relations_of(
            self.columns.mean, spread, aliased, kept, aliasing.slopes, aliasing.unexplained
        )

    def linear_map(
        self, at_the_means: Floats, slopes: Floats, aliasing: Aliasing | None
    ) -> LinearMap:
        """`slopes` has an entry for each of the design's columns."""
        terms, own = self.columns.terms, slopes[self.term_columns]
        pairs = tuple((terms.position[a], terms.position[b]) for a, b in self.products.values())
        intercept, fills = at_the_means + self.shift @ own, self.columns.fills()
        relations = None if aliasing is None else self.relations(aliasing)
        return LinearMap(
            terms, self.centre, own[:, None], intercept, ("prediction",), fills, pairs, relations
        )


def inputs_of(
    design: Gram, candidates: Candidates, variables: tuple[str, ...], used: Bools, imputes: bool
) -> Inputs:
    """`used` marks the design's columns that have any effect on a prediction."""
    terms = design.terms
    if len(variables) > _MOST_IDLE_VARIABLES or candidates.data.terms.products:
        needed = np.logical_or.reduceat(used, terms.starts[:-1])
        variables = tuple(compress(variables, needed[terms.positions(variables)].tolist()))
    products = {
        name: candidates.data.terms.products[name]
        for name in variables
        if name in candidates.data.terms.products
    }
    parents = dict.fromkeys(chain.from_iterable(products.values()))
    kept = terms.keep(dict.fromkeys(name for name in variables if name not in products) | parents)
    own = kept.places_in(terms)
    squares, row_counts = design.lengths[own] ** 2, candidates.data.row_counts
    columns = FittedColumns(kept, design.n, design.mean[own], squares, row_counts, imputes)
    centre = columns.mean.copy()
    for parent in parents:
        centre[kept.position[parent]] = candidates.data.terms.centres[parent]
    term_columns = np.r_[own, [terms.position[name] for name in products]].astype(np.int64)
    shift = np.r_[centre, np.zeros(len(products))] - design.mean[term_columns]
    return Inputs(columns, centre, products, term_columns, shift)
