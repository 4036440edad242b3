"""Record validation: each field has its type and agrees with the others, so what loads works.

A rule sees a record whose fields have their types, and whose inner records have passed theirs.
"""

import math
from collections.abc import Callable, Mapping, Sized
from typing import Any

import numpy as np

from onescan.core.arrays import Ints
from onescan.core.fields import LARGEST_COUNT, conformed
from onescan.core.records import FIELDS, Record

_RESULTS = ("summary", "pca", "regression", "generalized-regression", "selection", "sensitivity")
_OF_LOG_TIME = {"weibull", "lognormal"}
# Every other array has one axis.
_MATRICES = {
    ("absorbed-factor", "values"),
    ("components", "directions"),
    ("correlations", "factor"),
    ("correlations", "matrix"),
    ("held-out-scores", "values"),
    ("inference", "covariance"),
    ("likelihood-fit", "covariance"),
    ("linear-fit", "whitener"),
    ("linear-map", "weights"),
    ("moments", "scatter"),
    ("outcome", "baseline"),
}


def validated(tag: str, fields: dict[str, Any]) -> Record:
    """Raises TypeError or ValueError if a field is absent, of another type or inconsistent."""
    types = FIELDS[tag]
    record = Record(tag, **{name: conformed(fields[name], types[name]) for name in fields})
    for name, value in record.fields.items():
        if isinstance(value, np.ndarray) and value.ndim != 1 + ((tag, name) in _MATRICES):
            raise ValueError(f"the wrong number of axes in {tag}.{name}")
    if tag in _RULES and not _RULES[tag](record):
        raise ValueError(f"fields of {tag} that do not agree")
    return record


def _width(layout: Record) -> int:
    return len(layout.numbers) + sum(map(len, layout.levels.values()))


def _alike(*parts: Sized) -> bool:
    return len(set(map(len, parts))) == 1


def _within(places: Ints, count: int) -> bool:
    return not places.size or bool(places.min() >= 0 and places.max() < count)


def _distinct(items: Any) -> bool:
    return len(set(items)) == len(items)


def _positive(*numbers: float) -> bool:
    return all(0 < number < math.inf for number in numbers)


def _probabilities(*arrays: np.ndarray) -> bool:
    return all(((array > -1e-6) & (array < 1 + 1e-6)).all() for array in arrays)


def _tally(it: Record) -> bool:
    return (
        it.weight_kind in ((None,) if it.weights is None else ("counts", "relative"))
        and all(0 <= total < LARGEST_COUNT for total in (it.weight_sum, it.squared_weights))
        and (it.weight_kind != "relative" or it.used >= 0)
    )


def _summary(it: Record) -> bool:
    layout = it.sums.layout
    counted_folds = it.folds if it.tally.weight_kind == "relative" else ()
    if not _alike(it.fold_rows, counted_folds):
        return False
    if counted_folds and (min(it.fold_rows) < 0 or sum(it.fold_rows) != it.tally.used):
        return False
    return all(
        (fold.layout.numbers, *fold.layout.levels) == (layout.numbers, *layout.levels)
        for fold in it.folds
    )


def _groups(it: Record) -> bool:
    keys = (*it.results, *it.failed) if len(it.by) > 1 else ()
    kinds = {one.tag if isinstance(one, Record) else type(one) for one in it.results.values()}
    return (
        len(it.by) > 0
        and all(isinstance(key, tuple) and len(key) == len(it.by) for key in keys)
        and len(kinds) == 1
        and all(kind in _RESULTS or getattr(kind, "__name__", "") == "DataFrame" for kind in kinds)
    )


def _slopes(it: Record) -> bool:
    return (
        _alike(it.slopes, it.columns.mean)
        and _within(it.kept, len(it.slopes))
        and _distinct(it.kept)
        and (it.relations is None or _alike(it.relations.centre, it.slopes))
        and all(it.columns.layout.levels.values())
    )


def _likelihood_fit(it: Record) -> bool:
    family, layout = it.outcome.family, it.columns.layout
    return (
        _slopes(it)
        and family not in ("gaussian", "survival")
        and (_positive(it.sigma) if family in _OF_LOG_TIME else math.isnan(it.sigma))
        and it.rivals.keys() <= _OF_LOG_TIME
        and _positive(it.columns.weight - len(it.kept) - 1)
        and it.covariance.shape == (3 + len(it.kept),) * 2
        and not (it.covariance.diagonal() < 0).any()
        and (it.inference is None or _inference(it, 2, layout.levels | layout.groups))
    )


def _linear_fit(it: Record) -> bool:
    return (
        _slopes(it)
        and it.whitener.shape == (len(it.kept),) * 2
        and _positive(it.columns.weight - len(it.kept) - 1, it.y_squares, it.resolution)
        and it.unexplained >= 0
        and _goes_with_effects(it)
        and (it.effects is None or it.columns.weight > len(it.kept) + it.effects.df)
        and (it.inference is None or _inference(it, 0, it.factor_gains))
    )


def _inference(fit: Record, others: int, factors: Mapping[str, object]) -> bool:
    it, slopes, layout = fit.inference, len(fit.kept), fit.columns.layout
    return (
        it.errors in ("robust", "hc1", "cluster")
        and len(it.df) == len(it.widening) == 1 + slopes
        and it.covariance.shape == (1 + slopes + others,) * 2
        and not (it.covariance.diagonal() < 0).any()
        and [one.shape for one in it.one_way] == [it.covariance.shape] * 2 * (len(it.clusters) > 1)
        and it.factor_tests.keys() == factors.keys()
        and all(one.shape == (_width(layout) - len(layout.numbers),) for one in it.spans)
    )


def _linear_map(it: Record) -> bool:
    width = _width(it.layout)
    return (
        len(it.centre) == width
        and it.weights.shape == (width + len(it.products), len(it.outputs))
        and _alike(it.intercept, it.outputs)
        and all(0 <= place < width for pair in it.products for place in pair)
        and (it.relations is None or _alike(it.relations.centre, it.centre))
        and _goes_with_effects(it)
    )


def _goes_with_effects(it: Record) -> bool:
    rows = 2 + (0 if it.relations is None else len(it.relations.tolerances))
    return it.effects is None or all(len(own.values) == rows for own in it.effects.factors.values())


def _absorbed_factor(it: Record) -> bool:
    return (
        len(it.levels) > 0
        and _distinct((*it.levels, *it.lone))
        and _alike(it.levels, it.n, it.values.T, it.sets)
        and all(np.isfinite(part).all() for part in (it.n, it.values))
        and _within(it.sets, 2**31)
    )


def _relations(it: Record) -> bool:
    return (
        _alike(it.columns, it.weights)
        and len(it.starts) == len(it.tolerances) + 1 > 1
        and (it.starts[0], it.starts[-1]) == (0, len(it.columns))
        and bool((it.starts[:-1] < it.starts[1:]).all())
        and _within(it.columns, len(it.centre))
        and all(np.isfinite(part).all() for part in (it.centre, it.weights, it.tolerances))
    )


def _posterior(it: Record) -> bool:
    return (
        _distinct(it.names)
        and _alike(it.names, it.estimate.pip)
        and _within(it.models.members.items, len(it.names))
        and _alike(it.size_probability, it.size_r2)
        and len(it.size_r2) > 0
        and _probabilities(it.size_probability)
        and _within(it.draws, len(it.models.members.sizes))
        and _within(it.chain_lengths, len(it.draws) + 1)
        and it.chain_lengths.sum() == len(it.draws)
        and len(it.partial_r2) in (0, len(it.names))
        and _within(it.correlations.candidates, len(it.names))
    )


def _correlations(it: Record) -> bool:
    count, columns = len(it.candidates), len(it.factor)
    return (
        _distinct(it.candidates)
        and _alike(it.candidates, it.widths)
        and it.matrix.shape == (0 if columns else count,) * 2
        and (not columns or (_within(it.widths - 1, columns) and it.widths.sum() == columns))
        and _probabilities(it.matrix)
        and _probabilities(abs(it.factor))
        and bool(it.factor.any(axis=1).all())
        and it.omitted >= 0
    )


def _predictive(it: Record) -> bool:
    return (
        _alike(it.intercepts, it.terms.sizes, it.sigma)
        and len(it.sigma) > 0
        and _alike(it.slopes, it.terms.items)
        and _within(it.terms.items, len(it.linear.weights))
    )


def _coefficients(it: Record) -> bool:
    linear = it.predictive.linear
    return (
        _alike(it.labels, it.mean, it.sd)
        and _alike(it.product_names, linear.products)
        and len(it.term_sds) in (0, len(linear.weights))
        and len(linear.outputs) == 1
    )


def _selection(it: Record) -> bool:
    names, layout = it.fit.posterior.names, it.fit.coefficients.predictive.linear.layout
    curves = [curve for curve, _, _ in it.curves.values()]
    columns = (column for curve in curves for column in layout.groups.get(curve, ()))
    return (
        all(places.ndim == 1 and _within(places, len(names)) for places in it.files.values())
        and (it.variants is None or {*it.variants.names} <= {*names})
        and (it.variants is None or _distinct(it.fit.coefficients.labels))
        and (not curves or {*it.curves, *curves} <= {*names})
        and all(_positive(high - low) for _, low, high in it.curves.values())
        and all(layout.definitions.get(column, ())[:1] == ("spline",) for column in columns)
    )


_RULES: dict[str, Callable[[Record], bool]] = {
    "layout": lambda it: (
        _distinct((*it.numbers, *it.levels)) and all(map(_distinct, it.levels.values()))
    ),
    "variants": lambda it: (
        _distinct(it.names)
        and len(it.codes) == 3 * len(it.names) == 3 * len(it.positions) > 0
        and _within(it.codes, len(it.words))
    ),
    "moments": lambda it: (
        0 <= it.weight < LARGEST_COUNT
        and _alike(it.origin, it.offset)
        and it.scatter.shape == (len(it.origin),) * 2
    ),
    "sums": lambda it: (
        len(it.moments.origin) == _width(it.layout) + len(it.fills)
        and (not it.fills or it.fills.keys() <= set(it.layout.numbers))
    ),
    "tally": _tally,
    "summary": _summary,
    "groups": _groups,
    "fitted-columns": lambda it: (
        _positive(it.weight) and len(it.mean) == len(it.squares) == _width(it.layout)
    ),
    "cross-validation": lambda it: _alike(it.n, it.weights, it.errors, it.null_errors),
    "held-out-scores": lambda it: (
        it.values.shape == (len(it.n) + 1, len(it.names)) and _distinct(it.names)
    ),
    "components": lambda it: (
        it.directions.shape == (_width(it.columns.layout), len(it.variances))
        and it.directions.size > 0
        and _positive(it.total)
    ),
    "pca": lambda it: it.asked is None or _positive(it.asked),
    "linear-fit": _linear_fit,
    "regression": lambda it: 0 < it.level < 1,
    "likelihood-fit": _likelihood_fit,
    "generalized-regression": lambda it: 0 < it.level < 1,
    "outcome": lambda it: len(it.baseline) == 2,
    "linear-map": _linear_map,
    "relations": _relations,
    "fixed-effects": lambda it: (
        _positive(len(it.factors), it.df, it.rank, it.y_squares)
        and it.singletons >= 0
        and it.layout.levels.keys() == it.factors.keys()
    ),
    "absorbed-factor": _absorbed_factor,
    "lists": lambda it: _within(it.sizes, len(it.items) + 1) and it.sizes.sum() == len(it.items),
    "inclusion": lambda it: _alike(it.pip, it.mcse, it.rhat),
    "models": lambda it: (
        _alike(it.members.sizes, it.weights, it.r2, it.probability)
        and 0 < it.listed <= len(it.members.sizes)
    ),
    "correlations": _correlations,
    "posterior": _posterior,
    "predictive": _predictive,
    "averaged-coefficients": _coefficients,
    "selection-fit": lambda it: _positive(it.n),
    "selection": _selection,
    "sensitivity-point": lambda it: _alike(it.size_probability, it.size_r2) and len(it.size_r2) > 0,
    "sensitivity": lambda it: (
        _positive(it.n, len(it.points)) and _alike(it.names, *(one.pip for one in it.points))
    ),
}
