"""Moments with named columns, which merge across differing factor levels and imputed values."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np

from onescan.core import memory
from onescan.core.archive import stored
from onescan.core.arrays import Ints
from onescan.core.errors import DataError
from onescan.summary.levels import level_order
from onescan.summary.moments import Moments, moved, overflow_is_checked_later
from onescan.summary.terms import Terms


def require_room(terms: Terms, copies: float, extra_columns: int = 0) -> None:
    """Refuse unless `copies` cross-product matrices of these terms fit in memory."""
    width = terms.width + extra_columns
    hint = "Name fewer columns, use fewer threads, or give the rows to select or pca directly."
    if terms.width > 2 * len(terms.variables):
        name = max(terms.levels, key=lambda factor: len(terms.levels[factor]))
        hint = f"The factor {name!r} has {len(terms.levels[name]):,} levels or more: omit it."
    memory.require(8.0 * copies * width**2, f"A summary of {width:,} columns", hint)


@stored("sums", layout="terms", fills="imputations")
@dataclass(frozen=True, eq=False)
class Sums:
    """The moments of the terms' columns, then of a 0/1 missing indicator for each of `imputations`.

    A column's missing cells hold its value in `imputations`. Changing that value adds a multiple of
    the marker to the column, so the final mean can replace it after the scan.
    """

    terms: Terms
    moments: Moments
    imputations: Mapping[str, float] = field(default_factory=dict)

    @overflow_is_checked_later
    def __add__(self, other: "Sums") -> "Sums":
        ours, theirs = self._aligned(other)
        return Sums(ours.terms, ours.moments + theirs.moments, ours.imputations)

    def __sub__(self, other: "Sums") -> "Sums":
        ours, theirs = self._aligned(other)
        if ours.terms != self.terms:
            raise DataError("The summary being subtracted has factor levels that the other lacks.")
        return Sums(ours.terms, ours.moments - theirs.moments, ours.imputations)

    def keep(self, variables: Iterable[str]) -> "Sums":
        terms = self.terms.keep(variables)
        imputations = {
            name: value for name, value in self.imputations.items() if name in terms.position
        }
        return Sums(terms, self.moments.take(self._places(terms, imputations)), imputations)

    def respelt(self, spellings: Mapping[str, Mapping[str, str]]) -> "Sums":
        levels = {
            name: tuple(spellings[name].get(level, level) for level in found)
            for name, found in self.terms.levels.items()
        }
        in_order = {name: tuple(sorted(found, key=level_order)) for name, found in levels.items()}
        renamed = Sums(replace(self.terms, levels=levels), self.moments, self.imputations)
        return renamed.as_in(replace(self.terms, levels=in_order), self.imputations)

    def without_spent_columns(self) -> "Sums":
        """Drop the levels and missing indicators that no row has, as after a subtraction."""
        present = (self.moments.scatter.diagonal() > 0) | (self.moments.mean > 0.5)
        levels = {
            name: tuple(compress(found, present[self.terms.columns_of(name)]))
            for name, found in self.terms.levels.items()
        }
        terms = replace(self.terms, levels=levels)
        imputations = dict(compress(self.imputations.items(), present[self.terms.width :]))
        return Sums(terms, self.moments.take(self._places(terms, imputations)), imputations)

    def seen_means(self) -> dict[str, float]:
        """For each column with missing values, the mean of those present, or NaN."""
        imputations, columns = np.array([*self.imputations.values()]), self._imputed_columns()
        seen = 1 - self.moments.mean[self.terms.width :]
        above = (self.moments.origin[columns] - imputations) + self.moments.offset[columns]
        means = imputations + above / np.where(seen > 1e-12, seen, np.nan)
        return dict(zip(self.imputations, means.tolist(), strict=True))

    def imputed(self, means: Mapping[str, float]) -> Moments:
        """The terms' moments, with `means` in the missing cells."""
        if not self.imputations:
            return self.moments
        return self._reimputed(means).take(np.arange(self.terms.width))

    def as_in(self, terms: Terms, imputations: Mapping[str, float]) -> "Sums":
        """The same rows, with the levels of wider terms, and these values imputed."""
        if terms == self.terms and [*imputations.items()] == [*self.imputations.items()]:
            return self
        require_room(terms, 3, len(imputations))
        marker = {name: terms.width + place for place, name in enumerate(imputations)}
        places = [*self.terms.places_in(terms), *(marker[name] for name in self.imputations)]
        width = terms.width + len(imputations)
        return Sums(
            terms, self._reimputed(imputations).spread(np.array(places, int), width), imputations
        )

    def _aligned(self, other: "Sums") -> tuple["Sums", "Sums"]:
        terms, imputations = self.terms.with_levels_of(other.terms), {}
        if self.imputations or other.imputations:
            # A value near the column's mean loses no digits; a column with no value yet has none.
            ours, theirs = self._usable_imputations(), other._usable_imputations()
            names = {**self.imputations, **other.imputations}
            imputations = {name: ours.get(name, theirs.get(name, 0.0)) for name in names}
        return self.as_in(terms, imputations), other.as_in(terms, imputations)

    def _usable_imputations(self) -> dict[str, float]:
        if not self.moments.weight:
            return {}
        imputations = dict(zip(self.terms.numbers, self.moments.mean.tolist(), strict=False))
        imputations.update(self.imputations)
        unseen = {name for name, mean in self.seen_means().items() if np.isnan(mean)}
        return {name: value for name, value in imputations.items() if name not in unseen}

    def _imputed_columns(self) -> Ints:
        return np.array([self.terms.position[name] for name in self.imputations], dtype=np.int64)

    def _places(self, terms: Terms, imputations: Iterable[str]) -> Ints:
        marker = {name: self.terms.width + place for place, name in enumerate(self.imputations)}
        return np.array(
            [*terms.places_in(self.terms), *(marker[name] for name in imputations)], int
        )

    def _reimputed(self, imputations: Mapping[str, float]) -> Moments:
        change = np.array([imputations[name] - value for name, value in self.imputations.items()])
        if not change.any():
            return self.moments
        columns, markers, old = self._imputed_columns(), slice(self.terms.width, None), self.moments
        step, scatter = np.zeros(len(old.origin)), old.scatter.copy()
        step[columns] = change * old.mean[markers]
        scatter[columns] += change[:, None] * scatter[markers]
        scatter[:, columns] += change * scatter[:, markers]
        scatter = (scatter + scatter.T) / 2
        # A column that varied only by what stood in its missing cells is now constant.
        constant = scatter.diagonal() <= 1e-12 * old.scatter.diagonal()
        constant &= np.isfinite(old.scatter.diagonal())
        scatter[constant] = scatter[:, constant] = 0
        return Moments(old.weight, *moved(old.origin, old.offset, step), scatter)
