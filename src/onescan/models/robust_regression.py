"""Each group's regression, with the second pass that gives robust errors and checks the rows."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from onescan.core import progress
from onescan.core.errors import DataError, attempted
from onescan.core.messages import option
from onescan.core.threads import single_threaded_blas
from onescan.models.columns import is_zero_one
from onescan.models.covariances import Solution, check_clusters, inferences_of
from onescan.models.regression import LinearFit, fit_regression
from onescan.models.residuals import Review, pass_arguments, reviews_of
from onescan.models.stacked_regression import stacked_fits
from onescan.scan.dataset import Dataset, TrainingSet
from onescan.scan.first_pass import change_text, check_unchanged
from onescan.scan.responses import by_response, own_counts
from onescan.scan.summarize import summaries
from onescan.summary.design import centred_square
from onescan.summary.groups import Group
from onescan.summary.residuals import Residuals
from onescan.summary.runs import batches, stack
from onescan.summary.sandwich import Meat, Sandwich
from onescan.summary.summary import Summary

# An engine keeps its rows, so only its first ones are read out for the plots and checks.
_FIRST_ROWS = 50_000


def regressions(
    dataset: Dataset, errors: str, *, insists: bool, imputes: bool
) -> dict[Group, LinearFit | DataError]:
    """Each group's fit, or why it has none. Unless it `insists`, HC1 may stand in for HC3."""
    dataset = replace(dataset, rereads=errors != "classical")
    fits: dict[Group, LinearFit | DataError] = {}
    for some in by_response(dataset.plan, summaries(dataset)):
        made = {group: _own_summary(dataset, group, whole) for group, whole in some.items()}
        fits |= _regressions(dataset, made, errors, insists, imputes)
    return fits


def _own_summary(dataset: Dataset, group: Group, whole: Summary) -> Summary:
    if not dataset.plan.windows:
        return whole
    own = whole.keep(dataset.plan_of(group).variables)
    return replace(own, row_counts=own_counts(dataset, group, own.row_counts))


def _regressions(
    dataset: Dataset, made: Mapping[Group, Summary], errors: str, insists: bool, imputes: bool
) -> dict[Group, LinearFit | DataError]:
    fit_of = partial(fit_regression, imputes=imputes, validate=bool(dataset.plan.folds))
    with progress.task("Fitting"):
        plain = {} if dataset.plan.folds else stacked_fits(made, dataset.y_of, imputes)
        fits = {
            group: plain.get(group) or attempted(fit_of, own, dataset.y_of(group))
            for group, own in made.items()
        }
    fitted = {group: fit for group, fit in fits.items() if isinstance(fit, LinearFit)}
    if errors == "classical" or not fitted:
        return fits
    arguments = sandwich_arguments(dataset, made, fitted, errors == "robust", insists)
    sandwiches = {group: Sandwich(**own) for group, own in arguments.items()}
    return fits | with_robust_errors(dataset, made, fitted, sandwiches)


def sandwich_arguments(
    dataset: Dataset,
    made: Mapping[Group, Summary],
    fitted: Mapping[Group, LinearFit],
    hc3: bool,
    insists: bool,
) -> dict[Group, dict[str, Any]]:
    """The fields of each fit's `Sandwich`."""
    shared = {"clusters": dataset.plan.clusters, "uses_leverages": hc3, "insists": insists}
    arguments: dict[Group, Any] = dict.fromkeys(fitted)
    for groups in _alike(made, fitted):
        terms, fits = made[groups[0]].terms, [fitted[group] for group in groups]
        places, slopes = fits[0].columns.terms.places_in(terms), np.zeros((len(fits), terms.width))
        slopes[:, places] = [fit.slopes for fit in fits]
        whiteners = stack([fit.whitener for fit in fits])
        variances = [(fit.relative_rss or fit.resolution) * fit.y_squares / fit.df for fit in fits]
        solved = slopes, places[fits[0].kept], whiteners.mT @ whiteners, variances
        scales = [
            dataset.weight_scale(at) if made[at].row_counts.is_relative else None for at in groups
        ]
        each_terms, moments = [made[at].terms for at in groups], [made[at].moments for at in groups]
        found = pass_arguments(dataset, groups, scales, each_terms, moments, *solved)
        arguments.update(zip(groups, (own | shared for own in found), strict=True))
    return arguments


def _alike(
    made: Mapping[Group, Summary],
    fitted: Mapping[Group, LinearFit],
    kind: Callable[[Group], Hashable] = lambda _: None,
) -> Iterator[list[Group]]:
    """Batches of the groups of one `kind` whose fits have the same predictors and keep the same."""

    def key(group: Group) -> Hashable:
        terms, fit = made[group].terms, fitted[group]
        return terms.key_beside(terms.position[fit.y]), fit.kept.tobytes(), kind(group)

    return batches(fitted, key, lambda group: len(fitted[group].slopes) ** 2)


def with_robust_errors(
    dataset: Dataset,
    made: Mapping[Group, Summary],
    fitted: Mapping[Group, LinearFit],
    sandwiches: Mapping[Group, Sandwich],
) -> dict[Group, LinearFit | DataError]:
    meats, found, is_first = _second_pass(dataset, sandwiches)
    reviews = reviews_of(dataset, {at: (sandwiches[at], found[at]) for at in found}, is_first)
    used = {group: made[group].row_counts.used for group in fitted}
    fits = {
        at: attempted(_checked, fit, used[at], meats[at], dataset) for at, fit in fitted.items()
    }
    sound = {group: fit for group, fit in fits.items() if isinstance(fit, LinearFit)}
    # An engine may find leverages for only some of the responses.
    for groups in _alike(made, sound, lambda group: meats[group].has_leverages):
        parts = [
            (sound[at], sandwiches[at], meats[at], reviews.get(at, Review()), used[at])
            for at in groups
        ]
        fits.update(zip(groups, _with_inference(parts), strict=True))
    return fits


def _second_pass(
    dataset: Dataset, sandwiches: Mapping[Group, Sandwich]
) -> tuple[Mapping[Group, Meat], dict[Group, Residuals], bool]:
    """The meats, the residuals, and whether those are only of the table's first rows."""
    parts = {TrainingSet(group): sandwich for group, sandwich in sandwiches.items()}
    if (meats := dataset.meats_in_place(sandwiches)) is None:
        found = {part.group: own for part, own in dataset.reduce_each(parts).items()}
        with single_threaded_blas():  # Once, and not for each group.
            return {at: sandwiches[at].meat(own) for at, own in found.items()}, found, False
    if dataset.keeps_rows:
        return meats, {}, False
    parts = {part: replace(one, share=1, clusters=()) for part, one in parts.items()}
    first = dataset.reduce_each(parts, first_rows=_FIRST_ROWS)
    return meats, {part.group: own for part, own in first.items()}, dataset.rows_used > _FIRST_ROWS


def _checked(fit: LinearFit, used: int, meat: Meat, dataset: Dataset) -> LinearFit:
    """The fit, with what the source says after the second pass, if that pass can give it errors."""
    check_unchanged(used, meat.rows, f"read it once with {option('errors', 'classical')}")
    if meat.clusters:
        check_clusters(dict(zip(dataset.plan.clusters, meat.clusters, strict=True)))
    if (counts := dataset.restated(fit.columns.row_counts)) is fit.columns.row_counts:
        return fit
    return replace(fit, columns=replace(fit.columns, row_counts=counts))


def _with_inference(
    parts: Sequence[tuple[LinearFit, Sandwich, Meat, Review, int]],
) -> Iterator[LinearFit]:
    """Each of these alike fits comes with what its second pass found, and the rows of its first."""
    fits, sandwiches, meats, reviews, _ = zip(*parts, strict=True)
    terms, kept, means = sandwiches[0].terms, fits[0].kept, stack([it.mean for it in sandwiches])
    own = np.append(0, 1 + fits[0].columns.terms.places_in(terms)[kept])
    squares = [
        centred_square(terms, means, stack(way))[:, own[:, None], own]
        for way in zip(*(meat.squares for meat in meats), strict=True)
    ]
    inverses = stack([it.inverse for it in sandwiches])[:, own[1:, None], own[1:]]
    slopes, kurtoses = stack([fit.slopes for fit in fits])[:, kept], _kurtoses(fits, reviews)
    solutions = [
        Solution(fit.columns, slopes[at], inverses[at], fit.variance, fit.relations, meat, tail)
        for at, (fit, meat, tail) in enumerate(zip(fits, meats, kurtoses, strict=True))
    ]
    clusters, has_intercept = sandwiches[0].clusters, fits[0].effects is None
    inferences = inferences_of(solutions, kept, squares, clusters, has_intercept=has_intercept)
    for (fit, _, meat, review, used), inference in zip(parts, inferences, strict=True):
        if meat.rows != used:
            notes = f"{change_text(used, meat.rows)} for the errors.", *inference.coefficient_notes
            inference = replace(inference, coefficient_notes=notes)
        yield replace(fit, inference=inference, grouping=review.grouping, sample=review.sample)


def _kurtoses(fits: Sequence[LinearFit], reviews: Sequence[Review]) -> list[float]:
    """The residuals', which is known exactly for a 0/1 response."""
    mean, squares, n = np.array([(it.y_mean, it.y_squares, it.columns.weight) for it in fits]).T
    kurtoses, known = np.array([it.kurtosis for it in reviews]), is_zero_one(mean, squares, n)
    kurtoses[known] = 1 / (mean[known] * (1 - mean[known])) - 3
    return [*kurtoses.tolist()]
