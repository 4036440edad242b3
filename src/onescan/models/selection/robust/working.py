"""The rows under an error model, reduced to moments or to a Gram matrix."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import orth

from onescan.core import memory
from onescan.core.arrays import Floats, Ints
from onescan.core.messages import option
from onescan.models.cholesky import forward_solve, independent, standardise
from onescan.models.covariances import check_clusters
from onescan.models.fixed_effects.absorption import Absorption
from onescan.models.gram import Gram, add_noise, columns_of, gram_of_moments, gram_of_rows
from onescan.models.selection.robust.adjustments import ErrorModel
from onescan.models.selection.robust.damping import damped_gram
from onescan.models.selection.robust.random_effects import Clusters, clusters_of, codes_in
from onescan.scan.passes import Job
from onescan.summary.accumulate import summary_of
from onescan.summary.cluster_sums import ClusterSums
from onescan.summary.design import Scores, design_of, known_rows
from onescan.summary.moments import Moments
from onescan.summary.packed_rows import PackedRows
from onescan.summary.rows import Rows, stripes
from onescan.summary.statistic import Statistic, added
from onescan.summary.terms import Terms

# Takes adjusted rows, and their weights before that. Returns values that merge with `+=`.
Sums = Callable[[Rows, Floats | None], list[Any]]
_LEAST_LEFT = 1e-8


@dataclass(eq=False)
class AdjustedSums(Statistic[list[Any]]):
    terms: Terms = field()
    # The plain means of the terms' columns.
    mean: Floats
    y: str
    weight_scale: float | None
    model: ErrorModel | None
    sums: Sums

    def of(self, rows: Rows) -> list[Any]:
        return self.of_known(known_rows(rows, self.terms, self.weight_scale))

    def of_known(self, rows: Rows) -> list[Any]:
        adjusted = rows if self.model is None else self.model.applied(rows, self.y, self.mean)
        return self.sums(adjusted, rows.weights)

    def merge(self, total: list[Any], more: list[Any]) -> list[Any]:
        return added(total, more)


class Working(NamedTuple):
    """Some terms' moments under an error model, whose weight is the rows that they count for."""

    moments: Moments
    model: ErrorModel
    # 1ᵀV⁻¹1, on the scale of the moments.
    precision: float
    # The adjusted rows' total weight, over that of the moments.
    unit: float = 1.0
    clusters: tuple[int, ...] = ()


class _Read(NamedTuple):
    """Some terms' moments, and their `_centred_sums`, over the rows as a model adjusts them."""

    model: ErrorModel
    terms: Terms
    moments: Moments
    clusters: Clusters
    sums: list[Floats]

    def of(self, terms: Terms) -> tuple[Moments, Clusters, list[Floats]]:
        places = terms.places_in(self.terms)
        sums = [own[:, np.append(0, 1 + places)] for own in self.sums]
        return self.moments.take(places), self.clusters, sums


@dataclass(frozen=True, eq=False)
class Sample:
    """One fit's rows: their plain Gram matrix, and how to read them again."""

    plain: Gram
    y: str
    clusters: tuple[str, ...]
    # The factor that gives relative weights a mean of 1, or None if a weight counts rows.
    weight_scale: float | None
    # The numbers that had missing values.
    imputed: frozenset[str]
    threads: int
    absorption: Absorption | None = None
    # The degrees of freedom that absorbed effects take from between the clusters.
    absorbed_between: int = 0
    # Whether `gram` takes a pass over all the candidates, as it does unless their rows are held.
    is_summarised: bool = False
    _last: list[_Read] = field(default_factory=list, init=False)

    def terms(self, variables: Iterable[str]) -> Terms:
        """Of these, any parents, `always` and the response."""
        whole, names = self.plain.terms, {*variables, *self.plain.always, self.y}
        names.update(*(whole.parents[name] for name in names & whole.parents.keys()))
        return whole.keep(sorted(names, key=whole.position.__getitem__))

    def mean(self, terms: Terms) -> Floats:
        return self.plain.mean if terms is self.plain.terms else self.plain.mean[self.places(terms)]

    def places(self, terms: Terms) -> Ints:
        return terms.places_in(self.plain.terms)

    def predictors(self, terms: Terms, variables: Iterable[str]) -> Ints:
        """The columns of `always`, and then of these variables."""
        names = dict.fromkeys((*self.plain.always, *variables))
        return columns_of(terms, tuple(names))

    def statistic(self, terms: Terms, model: ErrorModel | None, sums: Sums) -> AdjustedSums:
        """`sums` gets these terms at least. With no model, their missing values are NaN."""
        if model is not None and not all(name in terms.position for name in model.variables):
            terms = self.terms(terms.variables + model.variables)
        return AdjustedSums(terms, self.mean(terms), self.y, self.weight_scale, model, sums)

    def plain_moments(self, terms: Terms) -> Moments:
        gram, places = self.plain, self.places(terms)
        shared, lengths = gram.shared[:, places], gram.lengths[places]
        scatter = (gram.block(places, places) + shared.T @ shared) * np.outer(lengths, lengths)
        return Moments(gram.n, gram.mean[places], np.zeros(len(places)), scatter)

    def working(
        self, terms: Terms, model: ErrorModel, fitted: tuple[str, ...] | None = None
    ) -> Job[Working]:
        """With `fitted` variables, the clusters' variance ratios are estimated anew beside them."""
        if model.is_plain and not self.clusters:
            return Working(self.plain_moments(terms), model, self.plain.n)
        # The ratios are for a Gram matrix, so one pass can serve both.
        is_for_gram = fitted is not None and bool(self.clusters) and self.is_summarised
        read = yield from self._read(terms, model, self.plain.terms if is_for_gram else terms)
        moments, clusters, sums = read.of(terms)
        precision, counts = moments.weight, tuple[int, ...]()
        if self.clusters:
            counts = tuple(map(len, sums))
            check_clusters(dict(zip(self.clusters, counts, strict=True)))
            if fitted is not None:
                model = self._with_ratios(model, clusters, moments, sums, terms, fitted)
            moments, precision, _ = clusters.gls(model.ratios, moments, sums)
        unit = read.moments.weight / self._counted(model)
        moments = replace(moments, weight=self._counted(model), scatter=moments.scatter / unit)
        response = terms.position[self.y]
        moments.scatter[response, response] += model.noise * moments.weight
        return Working(moments, model, precision / unit, unit, counts)

    def _read(self, terms: Terms, model: ErrorModel, wanted: Terms) -> Job[_Read]:
        """The last pass if it had these terms and the same rows, or else a new one for `wanted`."""
        for last in self._last:
            has_terms = all(name in last.terms.position for name in terms.variables)
            if has_terms and model.has_rows_of(last.model):
                return last
        self._last.clear()
        centre = self.mean(wanted)
        raw, *by_cluster = yield self.statistic(
            wanted, model, partial(_moments, wanted, centre, self.clusters)
        )
        moments = raw.without_rounding()
        sums = (
            _centred_sums(wanted, centre, moments, by_cluster) if by_cluster else (Clusters([]), [])
        )
        self._last.append(_Read(model, wanted, moments, *sums))
        return self._last[0]

    def gram(self, model: ErrorModel, rows: Rows | None) -> Job[Gram]:
        """Of all the candidates. `rows` are theirs, if they are held."""
        plain = self.plain
        if model.is_plain:
            return plain
        absorbed = plain.absorbed * self._counted(model) / plain.n
        if rows is None:
            found = yield from self.working(plain.terms, model)
            scatter = found.moments.scatter.copy()
            for columns, left in self._random_slopes(model):
                kept, lower = independent(standardise(scatter[np.ix_(columns, columns)]))
                lengths = np.sqrt(scatter.diagonal()[columns[kept], None])
                along = forward_solve(lower, scatter[columns[kept]] / lengths)
                scatter -= (1 - left) * along.T @ along
            moments = replace(found.moments, scatter=scatter)
            gram = gram_of_moments(plain.terms, moments, plain.always)
            return replace(gram, precision=found.precision, absorbed=absorbed)
        gram = replace(self._gram_of_rows(model, rows), absorbed=absorbed)
        if model.noise:
            add_noise(gram, plain.terms.position[self.y], model.noise * gram.n)
        return gram

    def _gram_of_rows(self, model: ErrorModel, rows: Rows) -> Gram:
        plain = self.plain
        job = f"Adjusting {len(rows):,} rows of {plain.terms.width:,} columns"
        hint = f"Keep fewer columns with {option('screen')}."
        stays_packed = isinstance(rows, PackedRows) and not any(model.ratios)
        copies = 0 if stays_packed else 1 + 2 * len(model.ratios)
        memory.require(8.0 * len(rows) * plain.terms.width * copies, job, hint)
        rows = model.applied(rows.as_read(rows.terms), self.y, plain.mean)
        weights, n = rows.weights_or_ones, self._counted(model)
        if stays_packed or not (any(model.ratios) or model.random_slopes):
            rows = replace(rows, weights=weights * (n / weights.sum()), folds=None)
            if slopes := [*self._random_slopes(model)]:
                return damped_gram(rows, plain.always, slopes, self.threads)
            return gram_of_rows(rows, plain.always, self.threads)
        codes, centred = [codes_in(rows.labels[name]) for name in self.clusters], rows.matrix()
        centred -= plain.mean[:, None]
        centred[plain.lengths == 0] = 0
        clusters = clusters_of(codes, weights)
        matrix, precision = clusters.whitened(model.ratios, codes, weights, centred)
        for columns, left in self._random_slopes(model):
            basis = orth((matrix[columns] - matrix[columns].mean(axis=1, keepdims=True)).T)
            for stripe in stripes(*matrix.shape):
                matrix[stripe] -= (1 - np.sqrt(left)) * (matrix[stripe] @ basis) @ basis.T
        matrix += plain.mean[:, None]
        # The levels' columns are no longer 0/1, so they pass as numbers.
        each = n / matrix.shape[1]
        rows = Rows(plain.terms, matrix, weights=np.full(matrix.shape[1], each))
        return replace(gram_of_rows(rows, plain.always, self.threads), precision=precision * each)

    def _random_slopes(self, model: ErrorModel) -> Iterator[tuple[Ints, float]]:
        """Each one's columns, and the share of the information along them that is left."""
        for name, ratio in model.random_slopes.items():
            yield columns_of(self.plain.terms, (name,)), max(1 / (1 + ratio), _LEAST_LEFT)

    def _counted(self, model: ErrorModel) -> float:
        plain = self.plain
        fewest = min(plain.n, (len(plain.fixed) + 5) / (1 - plain.absorbed / plain.n))
        return max(plain.n / model.design_effect / model.repeats, fewest)

    def _with_ratios(
        self,
        model: ErrorModel,
        clusters: Clusters,
        moments: Moments,
        sums: list[Floats],
        terms: Terms,
        fitted: tuple[str, ...],
    ) -> ErrorModel:
        predictors, response = self.predictors(terms, fitted), terms.position[self.y]
        n, absorbed = self.plain.n - self.plain.absorbed, self.absorbed_between
        if ratios := clusters.reml(moments, sums, predictors, response, n, absorbed):
            return replace(model, ratios=ratios, repeats=1.0)
        # Nothing varies within a cluster, so its rows are repeats of one.
        fewest = min(own.sum() ** 2 / (own @ own) for own in clusters.sizes)
        return replace(model, ratios=(0.0,) * len(sums), repeats=max(self.plain.n / fewest, 1))


def moments_in(terms: Terms, rows: Rows) -> Moments:
    return summary_of(rows.keep(terms.variables)).as_in(terms, {}).sums


def _moments(
    terms: Terms, centre: Floats, clusters: tuple[str, ...], rows: Rows, _: Floats | None
) -> list[Any]:
    """The moments, the sums of each way's clusters, and for two ways each pair's weight."""
    found: list[Any] = [moments_in(terms, rows)]
    if clusters:
        weights = rows.weights_or_ones
        scores = design_of(rows.keep(terms.variables), centre).scaled(weights)
        labels = rows.labels_of(clusters)
        found += [ClusterSums([own], scores) for own in labels]
        found += [ClusterSums(labels, Scores(weights[:, None]))] if clusters[1:] else []
    return found


def _centred_sums(
    terms: Terms, centre: Floats, moments: Moments, found: list[ClusterSums]
) -> tuple[Clusters, list[Floats]]:
    """The clusters, and their sums of the constant and of each column less its mean."""
    ways = [next(own.totals()) for own in found[:2]]
    hint = f"Name fewer columns, or keep fewer with {option('screen')}."
    cells = sum(len(way.labels[0]) for way in ways) * terms.width
    memory.require(32.0 * cells, "Selection with these clusters", hint)
    shift = moments.mean
    count = len(terms.numbers)
    shift[:count] = (moments.origin - centre + moments.offset)[:count]
    sums = [way.scores.whole() for way in ways]
    sums = [own - np.outer(np.r_[0, shift], own[:, 0]).T for own in sums]
    if len(ways) == 1:
        return Clusters([sums[0][:, 0]]), sums
    pairs = [*found[2].totals()]
    codes = [
        np.concatenate([codes_in(part.labels[at], way.labels[0]) for part in pairs])
        for at, way in enumerate(ways)
    ]
    return clusters_of(codes, np.concatenate([part.scores.dense[:, 0] for part in pairs])), sums
