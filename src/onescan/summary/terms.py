"""A model's terms: which column of a matrix stands for what."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np
import pandas as pd

from onescan.core import memory
from onescan.core.archive import stored
from onescan.core.arrays import Ints
from onescan.core.messages import option
from onescan.core.names import runs_among, without
from onescan.core.records import FIELDS, Record
from onescan.summary.expression import Definitions, indicators, is_label, is_valid, leaves
from onescan.summary.levels import in_order
from onescan.summary.variants import variants_among, variants_from_record, variants_record

INTERCEPT = "(Intercept)"
# With more variables, making the table of their places is slow enough to avoid.
_WIDE = 10_000


def _made_distinct(labels: tuple[str, ...]) -> tuple[str, ...]:
    plain, distinct = set(labels), {INTERCEPT: None}
    for label in labels:
        new = label
        while new in distinct or (new != label and new in plain):
            new += "'"
        distinct[new] = None
    return tuple(distinct)[1:]


@stored("layout")
@dataclass(frozen=True, eq=False)
class Terms:
    """The numeric variables, then a 0/1 column for every level of each factor.

    Some of the last numbers may be `products`, each (a − centres[a])(b − centres[b]) for its
    parents (a, b). The centres are the means, so an imputed parent makes a product zero.

    A variable with one of the `definitions` is computed from the table's columns. Each of the
    `groups` is a term with several numbers in a row, such as a spline, and can be named as a
    variable can. A factor's levels start with those in its entry of `orders`. The groups that are
    `curves` each bend a number, which is their parent.

    `annotated` has the annotations of the variables that are variants, and perhaps of others.
    `log_cpm` has the columns that were counts and are log counts per million, and perhaps others,
    each with the number of genes in its library size.
    """

    numbers: tuple[str, ...]
    levels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    products: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    centres: Mapping[str, float] = field(default_factory=dict)
    definitions: Definitions = field(default_factory=dict)
    groups: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    orders: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    curves: Mapping[str, str] = field(default_factory=dict)
    annotated: pd.DataFrame | None = None
    log_cpm: Mapping[str, int] = field(default_factory=dict)

    def to_record(self) -> Record:
        fields = {name: getattr(self, name) for name in FIELDS["layout"]}
        fields["log_cpm"] = self.log_cpm_inputs()
        return Record("layout", **fields | {"variants": variants_record(self.variants)})

    @classmethod
    def from_record(cls, record: Record) -> Self:
        fields = dict(record.fields)
        terms = cls(annotated=variants_from_record(fields.pop("variants")), **fields)
        for name, expression in terms.definitions.items():
            if not is_valid(expression) or (is_label(expression) and name not in terms.levels):
                raise ValueError("a definition that is no expression")
        kept = terms._with_only(terms.numbers, terms.levels)
        if (kept.definitions, kept.groups) != (terms.definitions, terms.groups):
            raise ValueError("a definition or group of other variables")
        return terms

    def __eq__(self, other: object) -> bool:
        """The same columns in the same order, which comparing two mappings would not check."""
        if not isinstance(other, Terms):
            return NotImplemented
        return self.key == other.key

    @property
    def key(self) -> Hashable:
        """Equal for equal terms, which cannot be hashed themselves."""
        return self.numbers, *self.levels.items()

    def key_beside(self, response: int) -> Hashable:
        """The same, whatever the name of the number at that place."""
        return self.numbers[:response], self.numbers[response + 1 :], *self.levels.items()

    @property
    def width(self) -> int:
        return len(self.numbers) + sum(map(len, self.levels.values()))

    @cached_property
    def variables(self) -> tuple[str, ...]:
        return self.numbers + tuple(self.levels) if self.levels else self.numbers

    def log_cpm_inputs(self) -> dict[str, int]:
        """The part of `log_cpm` that these terms read."""
        defined = (leaf[1] for one in self.definitions.values() for leaf in leaves(one))
        read = chain(self.variables, defined) if self.log_cpm else ()
        return {name: self.log_cpm[name] for name in read if name in self.log_cpm}

    @property
    def variants(self) -> pd.DataFrame | None:
        """The annotations of the variables, and of the columns that a formula reads."""
        return variants_among(
            self.annotated, (*dict.fromkeys(self.variables + self.read_by_formula),)
        )

    @property
    def read_by_formula(self) -> tuple[str, ...]:
        return tuple(leaf[1] for one in self.definitions.values() for leaf in leaves(one))

    @cached_property
    def inputs(self) -> "Terms":
        """The terms that a source gives, from which the products are computed."""
        return self.keep(without(self.variables, self.products)) if self.products else self

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """A name for each column: a level's is `factor[level]`. Primes make a taken one new."""
        of_levels = (f"{name}[{level}]" for name, found in self.levels.items() for level in found)
        labels = self.numbers + tuple(of_levels)
        if INTERCEPT in labels or (self.levels and len(set(labels)) < len(labels)):
            return _made_distinct(labels)
        return labels

    @cached_property
    def starts(self) -> Ints:
        """Variable i has the columns `starts[i]` up to `starts[i + 1]`."""
        widths = np.ones(len(self.variables) + 1, dtype=np.int64)
        widths[0] = 0
        widths[len(self.numbers) + 1 :] = [len(found) for found in self.levels.values()]
        return np.cumsum(widths)

    @cached_property
    def position(self) -> dict[str, int]:
        """Each variable's place in `variables`. A group has that of its first."""
        places = dict(zip(self.variables, range(len(self.variables)), strict=True))
        places.update({name: places[members[0]] for name, members in self.groups.items()})
        return places

    @cached_property
    def parents(self) -> dict[str, tuple[str, ...]]:
        """What each product or curve brings into a model with it."""
        return {**self.products, **{name: (parent,) for name, parent in self.curves.items()}}

    @property
    def tested(self) -> tuple[str, ...]:
        """The terms that have a joint test of their columns."""
        return (*self.levels, *self.groups)

    @cached_property
    def group_of(self) -> dict[str, str]:
        return {member: name for name, members in self.groups.items() for member in members}

    def other_baselines(self) -> Iterator[tuple[str, str, list[int]]]:
        """Each factor whose first level is not the one that an interaction was coded against.

        With it come that other level, and the interaction's columns at the factor's first.
        """
        factors = {self.definitions.get(name, ("label", name)): name for name in self.levels}
        for members in self.groups.values():
            found: dict[tuple[str, str], dict[str, list[int]]] = {}
            for member in members:
                for factor, levels, at in indicators(self.definitions.get(member, ())):
                    if factor in factors:
                        by_level = found.setdefault((factors[factor], levels[0]), {})
                        by_level.setdefault(levels[at], []).append(self.position[member])
            for (name, coded), by_level in found.items():
                if coded not in by_level and (first := self.levels[name][0]) in by_level:
                    yield name, coded, by_level[first]

    def expanded(self, names: Iterable[str]) -> tuple[str, ...]:
        """With each group as its variables."""
        if not self.groups:
            return tuple(names)
        return tuple(dict.fromkeys(one for name in names for one in self.groups.get(name, (name,))))

    def collapsed(self, variables: tuple[str, ...]) -> tuple[str, ...]:
        """With the variables of a group as that group."""
        if not self.groups:
            return variables
        return tuple(dict.fromkeys(self.group_of.get(name, name) for name in variables))

    def positions(self, variables: Sequence[str]) -> Ints:
        """The same for many variables."""
        count = len(variables)
        if variables[-1:] == self.variables[count - 1 : count] and (
            variables == self.variables[:count]  # Far quicker than looking each one up.
        ):
            return np.arange(count)
        is_wide = len(self.variables) > _WIDE and "position" not in vars(self)
        if is_wide and (runs := runs_among(tuple(variables), self.variables)):
            return np.concatenate([np.arange(run.start, run.stop) for run in runs])
        return np.fromiter(map(self.position.__getitem__, variables), np.int64, len(variables))

    def columns_of(self, name: str) -> range:
        place = self.position[name]
        return range(self.starts[place], self.starts[place + (len(self.groups.get(name, ())) or 1)])

    def keep(self, variables: Iterable[str]) -> "Terms":
        names = self.expanded(variables)
        levels = {name: self.levels[name] for name in filter(self.levels.__contains__, names)}
        products = (
            {name: self.products[name] for name in names if name in self.products}
            if self.products
            else {}
        )
        return self._with_only(without(names, levels), levels, products, self.centres)

    def _with_only(
        self,
        numbers: tuple[str, ...],
        levels: Mapping[str, tuple[str, ...]],
        products: Mapping[str, tuple[str, str]] | None = None,
        centres: Mapping[str, float] | None = None,
    ) -> "Terms":
        """Other variables, with what these terms say of them."""
        terms = Terms(
            numbers,
            levels,
            products or {},
            centres or {},
            annotated=self.annotated,
            log_cpm=self.log_cpm,
        )
        if not (self.definitions or self.groups or self.orders):
            return terms
        place = terms.position
        groups = {
            name: members
            for name, members in self.groups.items()
            if name not in place and members and members[0] in place
            if numbers[place[members[0]] : place[members[0]] + len(members)] == members
        }
        definitions = {name: one for name, one in self.definitions.items() if name in place}
        orders = {name: order for name, order in self.orders.items() if name in levels}
        curves = {name: parent for name, parent in self.curves.items() if name in groups}
        return replace(terms, definitions=definitions, groups=groups, orders=orders, curves=curves)

    def described_by(self, other: "Terms") -> "Terms":
        """These columns, with the other's definitions and groups too, and its orders of levels."""
        known = replace(
            self,
            definitions={**self.definitions, **other.definitions},
            groups={**self.groups, **other.groups},
            orders={**self.orders, **other.orders},
            curves={**self.curves, **other.curves},
            annotated=self.annotated if other.annotated is None else other.annotated,
            log_cpm=other.log_cpm or self.log_cpm,
        )
        levels = {name: known.in_order(name, found) for name, found in self.levels.items()}
        return known._with_only(self.numbers, levels, self.products, self.centres)

    def in_order(self, factor: str, levels: Iterable[str]) -> tuple[str, ...]:
        return in_order(levels, self.orders.get(factor, ()))

    def with_products(
        self, products: Mapping[str, tuple[str, str]], centres: Mapping[str, float]
    ) -> "Terms":
        """These terms, which have the parents, and their products."""
        own = {name: centres[name] for pair in products.values() for name in pair}
        return replace(self, numbers=(*self.numbers, *products), products=products, centres=own)

    def with_levels_of(self, other: "Terms") -> "Terms":
        """These terms, with any further levels that `other` has seen."""
        if self.levels == other.levels:
            return self
        levels = {
            name: self.in_order(name, {*found, *other.levels[name]})
            for name, found in self.levels.items()
        }
        return replace(self, levels=levels)

    def places_in(self, wider: "Terms") -> Ints:
        """Where each of these columns stands in `wider`."""
        places = [wider.position[name] for name in self.numbers]
        for name, found in self.levels.items():
            column_of = dict(zip(wider.levels[name], wider.columns_of(name), strict=True))
            places += [column_of[level] for level in found]
        return np.array(places, dtype=np.int64)


def require_room(terms: Terms, copies: float, extra_columns: int = 0) -> None:
    """Refuse unless `copies` cross-product matrices of these terms fit in memory."""
    width = terms.width + extra_columns
    hint = "Name fewer columns, or use fewer threads. Or give the rows themselves to select, or to "
    hint += f"pca with a count of {option('components')}."
    if terms.width > 2 * len(terms.variables):
        name = max(terms.levels, key=lambda factor: len(terms.levels[factor]))
        hint = f"The factor {name!r} has {len(terms.levels[name]):,} levels or more. "
        hint += f"Omit it, or in regress and select move it to {option('absorb', name)}."
    memory.require(8.0 * copies * width**2, f"A summary of {width:,} columns", hint)
