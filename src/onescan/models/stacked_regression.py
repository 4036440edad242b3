"""Many small regressions solved side by side, where one at a time would be all overhead."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from itertools import compress

import numpy as np

from onescan.models.columns import FittedColumns
from onescan.models.least_squares import stacked_least_squares
from onescan.models.regression import LinearFit, predictor_terms, without_baselines
from onescan.summary.groups import Group
from onescan.summary.runs import batches
from onescan.summary.summary import Summary

_FEWEST, _WIDEST = 4, 64


def stacked_fits(
    made: Mapping[Group, Summary], y_of: Callable[[Group], str], imputes: bool
) -> dict[Group, LinearFit]:
    """What `fit_regression` gives, for the groups with nothing to report."""

    def layout(group: Group) -> Hashable:
        """Responses with the same predictors are alike too."""
        terms = made[group].terms
        return terms.key_beside(terms.position[y_of(group)]), id(terms.annotated)

    fits: dict[Group, LinearFit] = {}
    for groups in batches(made, layout, lambda group: made[group].sums.scatter.size):
        terms = made[groups[0]].terms
        width, has_constant = terms.width, any(len(own) < 2 for own in terms.levels.values())
        if width > _WIDEST or has_constant or any(terms.other_baselines()):
            continue
        some = {at: made[at] for at in groups if made[at].n > width and _has_means(made[at])}
        if len(some) >= _FEWEST:
            fits.update(_fits(some, y_of, imputes))
    return fits


def _has_means(summary: Summary) -> bool:
    """Whether each column that is imputed has a value."""
    return not (summary.stand_ins and np.isnan([*summary.seen_means().values()]).any())


def _fits(
    made: Mapping[Group, Summary], y_of: Callable[[Group], str], imputes: bool
) -> Iterator[tuple[Group, LinearFit]]:
    whole, y = made[first := next(iter(made))].terms, y_of(first)
    terms, response = predictor_terms(whole, y), whole.position[y]
    places, kept = terms.places_in(whole), without_baselines(terms)
    moments = [summary.moments for summary in made.values()]
    scatters = np.array([it.scatter for it in moments])
    means, predictors = np.array([it.mean for it in moments]), places[kept]
    is_plain, solved = stacked_least_squares(scatters, predictors, response)
    own_slopes, whiteners, rss, resolution = solved
    slopes, gains = np.zeros((len(rss), terms.width)), {}
    slopes[:, kept] = own_slopes
    for name in terms.tested:
        others = predictors[~np.isin(predictors, whole.columns_of(name))]
        # With fewer columns, each is further still from aliasing.
        _, (_, _, without, _) = stacked_least_squares(scatters[is_plain], others, response, 0)
        gains[name] = len(predictors) - len(others), (without - rss).tolist()
    means, squares = means[is_plain], scatters.diagonal(0, 1, 2)[is_plain]
    of_y = np.column_stack([means[:, response], squares[:, response], rss, resolution]).tolist()
    means, squares = means.take(places, axis=1), squares.take(places, axis=1)
    for at, (group, summary) in enumerate(compress(made.items(), is_plain)):
        columns = FittedColumns(
            terms, summary.n, means[at], squares[at], summary.row_counts, imputes
        )
        y_mean, y_squares, *left = of_y[at]
        own = kept, slopes[at], whiteners[at], left[0], left[1]
        tested = {name: (count, added[at]) for name, (count, added) in gains.items()}
        yield (
            group,
            LinearFit(y_of(group), y_mean, y_squares, columns, *own, {}, tested, None, None),
        )
