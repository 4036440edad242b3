"""What an averaged model asks of new rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain, compress

import numpy as np

from onescan.core.arrays import Bools, Floats, Ints
from onescan.models.candidates import Candidates
from onescan.models.columns import FittedColumns
from onescan.models.linear_map import LinearMap
from onescan.models.relations import Relations, relations_of
from onescan.models.selection.design import Design
from onescan.models.selection.estimability import Aliasing

# With more variables, those that no draw used are not asked for.
_MOST_IDLE_VARIABLES = 1000


@dataclass(frozen=True, eq=False)
class Inputs:
    """The terms are `columns` less `centre`, and then `products` of those."""

    columns: FittedColumns
    centre: Floats
    products: Mapping[str, tuple[str, str]]
    # For each term, its column in the design, and that column less its mean where the term is 0.
    terms: Ints
    shift: Floats

    def relations(self, aliasing: Aliasing) -> Relations | None:
        order = np.argsort(self.terms)
        aliased, kept = (
            order[np.searchsorted(self.terms, of, sorter=order)] for of in aliasing[:2]
        )
        return relations_of(self.columns, aliased, kept, aliasing.slopes, aliasing.unexplained)

    def linear_map(
        self, at_the_means: Floats, slopes: Floats, aliasing: Aliasing | None
    ) -> LinearMap:
        """`slopes` has an entry for each of the design's columns."""
        layout, own = self.columns.layout, slopes[self.terms]
        pairs = tuple((layout.position[a], layout.position[b]) for a, b in self.products.values())
        intercept, fills = at_the_means + self.shift @ own, self.columns.fills()
        relations = None if aliasing is None else self.relations(aliasing)
        return LinearMap(
            layout, self.centre, own[:, None], intercept, ("prediction",), fills, pairs, relations
        )


def inputs_of(
    design: Design, candidates: Candidates, variables: tuple[str, ...], used: Bools, imputes: bool
) -> Inputs:
    """`used` marks the design's columns that have any effect on a prediction."""
    layout = design.layout
    if len(variables) > _MOST_IDLE_VARIABLES or candidates.products:
        needed = np.logical_or.reduceat(used, layout.starts[:-1])
        variables = tuple(compress(variables, needed[layout.positions(variables)].tolist()))
    products = {
        name: candidates.products[name] for name in variables if name in candidates.products
    }
    parents = dict.fromkeys(chain.from_iterable(products.values()))
    kept = layout.keep(dict.fromkeys(name for name in variables if name not in products) | parents)
    own = kept.places_in(layout)
    squares, tally = design.lengths[own] ** 2, candidates.data.tally
    columns = FittedColumns(kept, design.n, design.mean[own], squares, tally, imputes)
    centre = columns.mean.copy()
    for parent in parents:
        centre[kept.position[parent]] = candidates.centres[parent]
    terms = np.r_[own, [layout.position[name] for name in products]].astype(np.int64)
    shift = np.r_[centre, np.zeros(len(products))] - design.mean[terms]
    return Inputs(columns, centre, products, terms, shift)
