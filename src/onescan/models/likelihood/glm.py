"""Logistic, probit and Poisson regression, in repeated passes that all groups and folds share."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from onescan.core.arrays import Floats
from onescan.core.errors import DataError
from onescan.core.messages import marked, option
from onescan.core.words import counted
from onescan.models.families.base import Family
from onescan.models.kernels import kinds
from onescan.models.likelihood.estimation import Estimation, Maximum, Settings, plain_maximum
from onescan.models.likelihood.fit import LikelihoodFit
from onescan.models.likelihood.newton import Newton, Point, Sample, improved, longest_share
from onescan.models.likelihood.space import Solved
from onescan.models.regression import LinearFit
from onescan.models.scoring import HeldOutScores, PredictedRows, Predictions, held_out_scores
from onescan.models.stacked_regression import stacked_fits
from onescan.scan.dataset import Dataset, TrainingSet
from onescan.scan.first_pass import check_unchanged
from onescan.scan.passes import Job, run_jobs, sparing_passes
from onescan.scan.summarize import summaries
from onescan.summary.groups import Group
from onescan.summary.leverages import are_mostly_small
from onescan.summary.likelihood import Derivatives, LikelihoodPass, Outcomes
from onescan.summary.plan import Key
from onescan.summary.risks import Risks
from onescan.summary.row_counts import require_rows
from onescan.summary.rows import concatenate
from onescan.summary.sandwich import meat_of
from onescan.summary.statistic import KeptRows
from onescan.summary.summary import Summary

_LINKS: Mapping[int | None, Callable[[float], float]] = {
    kinds.LOGISTIC: special.logit,
    kinds.PROBIT: special.ndtri,
    kinds.POISSON: np.log,
}
# A sample is of use if it is a small share of the rows, and has many for each coefficient.
_SAMPLED_CELLS, _MOST_SHARE, _FEWEST_SAMPLED_EACH = 2**22, 0.5, 50


class _Fitted(NamedTuple):
    """`scoring` is the pass that scores other rows. A fold's training set has no `fit`."""

    scoring: LikelihoodPass
    mean: float
    fit: LikelihoodFit | None = None


def glm_fits(
    dataset: Dataset, family: Family, settings: Settings
) -> dict[Group, LikelihoodFit | DataError]:
    """Each group's fit, or why it has none."""
    copies = max(dataset.plan.folds, 1)
    dataset = replace(dataset, needs_rows=copies > 1, sampled_cells=_SAMPLED_CELLS // copies)
    made = summaries(dataset)
    parts = [part for group in made for part in dataset.training_sets(group)]
    rows, samples = dataset.rows_used * copies, _samples(dataset, made)
    plain = stacked_fits(made, lambda _: family.y, settings.imputes)
    starts = {TrainingSet(group): fit for group, fit in plain.items()}
    jobs = {
        part: _fitted(
            family, made[part.group], part.without, settings, samples.get(part), starts.get(part)
        )
        for part in parts
    }
    if not (dataset.summed_in_place or dataset.table.is_distributed):
        jobs = {part: sparing_passes(job, None, rows) for part, job in jobs.items()}
    with dataset.likelihood_passes() as reduce:
        fitted = run_jobs(dataset, jobs, reduce)
    held_out = {
        Key(part.group, part.without): one.scoring
        for part, one in fitted.items()
        if part.without is not None and isinstance(one, _Fitted)
    }
    scored = dataset.reduce_each(held_out) if held_out else {}
    return {group: _completed(dataset, group, fitted, scored) for group in made}


def _samples(dataset: Dataset, made: Mapping[Group, Summary]) -> dict[TrainingSet, Sample]:
    share = dataset.sampled_share * (dataset.sampled_share < _MOST_SHARE)
    asked = {
        part: KeptRows("Name fewer columns.", summary.terms)
        for group, summary in made.items()
        if share * summary.row_counts.used >= _FEWEST_SAMPLED_EACH * summary.terms.width
        for part in dataset.training_sets(group)
    }
    found = dataset.reduce_each(asked, of_sample=True) if asked else {}
    return {part: Sample(concatenate(own), share) for part, own in found.items() if any(own)}


def _fitted(
    family: Family,
    whole: Summary,
    without: int | None,
    settings: Settings,
    sample: Sample | None,
    linear: LinearFit | None,
) -> Job[_Fitted]:
    """`linear` is the least-squares fit, if that is known."""
    summary = whole.without_fold(without)
    require_rows(summary.n, summary.row_counts)
    _check_response(family, summary)
    estimation = (
        Estimation(family, summary, linear, settings)
        if linear
        else Estimation.of(family, summary, settings)
    )
    has_leverages = settings.errors == "robust" and not settings.clusters
    likelihood = estimation.likelihood(LikelihoodPass, uses_leverages=has_leverages)
    newton, point, outcomes = yield from _started(estimation, likelihood, sample)
    if without is None and family.likelihood != kinds.PROBIT:
        newton = replace(newton, as_last=partial(_as_last, estimation, newton))
    top = plain_maximum(newton.space, (yield from newton.maximum(point)))
    scoring = _with_risks(estimation, newton, replace(likelihood, multipliers=top.linear))
    fitted = _Fitted(replace(scoring, wants_outcomes=True), outcomes.total / outcomes.weight)
    if without is not None:
        return fitted

    # The errors use the expected information, as R's do. Leverages need it from an earlier pass.
    last = replace(
        likelihood, multipliers=top.linear, is_expected=family.likelihood == kinds.PROBIT
    )
    if last.is_expected and has_leverages:
        top = plain_maximum(newton.space, (yield from newton.evaluate(last)))
    if not _is_last(newton, top):
        point = yield from newton.evaluate(_as_last(estimation, newton, last, top.solved))
        top = plain_maximum(newton.space, point)
    found, meat = top.point.found, None
    if settings.errors != "classical":
        arguments = found.rows, found.sums, summary.terms, settings.clusters, has_leverages
        meat = found.meat or meat_of(*arguments)
    fit = yield from estimation.fit(newton, top, meat)
    fit = replace(
        fit,
        family=family if family.labelled is None else estimation.counted(outcomes),
        log_likelihood=fit.log_likelihood - outcomes.log_factorials,
        null_log_likelihood=_null(likelihood, outcomes, fitted.mean) - outcomes.log_factorials,
        saturated_log_likelihood=outcomes.saturated - outcomes.log_factorials,
    )
    if found.risks is not None:
        fit = replace(fit, predicted=PredictedRows([_predictions(family, found.risks)], False))
    return fitted._replace(fit=fit)


def _check_response(family: Family, summary: Summary) -> None:
    if family.labelled is not None:
        mean = summary.moments.mean[summary.terms.position[family.y]]
        family.check_outcomes(np.array([mean > 1e-14, mean > 1 - 1e-14], float), None)


def _started(
    estimation: Estimation, likelihood: LikelihoodPass, sample: Sample | None
) -> Job[tuple[Newton, Point, Outcomes]]:
    """Newton's first step from the null model is least squares, so the summary gives it."""
    y, mean, n = estimation.family.y, estimation.linear.y_mean, estimation.summary.moments.weight
    if mean <= 0:
        raise _negative(y, "some rows")
    eta, terms = _LINKS[estimation.family.likelihood](mean), np.empty((3, 2))
    likelihood.row_terms(np.full(2, eta), np.array([0.0, 1.0]), np.ones(2), terms)
    (no, yes), information = terms[0], float(terms[1] @ [1 - mean, mean])
    space = estimation.space([0], n * information)
    origin, step = eta * np.eye(1, len(space.gram))[0], np.zeros(len(space.gram))
    step[estimation.places] = estimation.linear.slopes * (yes - no) / information
    step[0] = -step @ estimation.shares
    square, rows = space.gram * space.information, estimation.summary.row_counts.used
    null = Derivatives(rows, np.nan, square @ step, square, square.diagonal())
    newton = Newton(likelihood, space, rows, sample)
    at_null = Point(replace(likelihood, multipliers=origin), null)
    if (refined := newton.refined(at_null, space.solve(null))) is None:
        refined = step * longest_share(space, 0 * origin, step)

    first = replace(likelihood, multipliers=origin + refined, wants_outcomes=True)
    found: Derivatives = yield first
    if found.outcomes.negative:
        raise _negative(y, counted(round(found.outcomes.negative), "row"))
    check_unchanged(n, found.outcomes.weight)
    newton, point = replace(newton, rows=found.rows), Point(first, found)
    null.log_likelihood = _null(likelihood, found.outcomes, mean)
    if improved(space, null, found) is None:
        point = yield from newton.at(origin)
    return newton, point, found.outcomes


def _negative(y: str, rows: str) -> DataError:
    return DataError(
        f"A Poisson response cannot be negative, and {y!r} is in {rows}. Correct them, or leave "
        f"them out with {option('where')}."
    )


def _null(likelihood: LikelihoodPass, outcomes: Outcomes, mean: float) -> float:
    """The log likelihood of predicting `mean` for every row, without Poisson's factorials."""
    positive = special.xlogy(outcomes.total, mean)
    if likelihood.family == "poisson":
        return float(positive - outcomes.weight * mean)
    return float(positive + special.xlog1py(outcomes.weight - outcomes.total, -mean))


def _with_risks(estimation: Estimation, newton: Newton, asked: LikelihoodPass) -> LikelihoodPass:
    if estimation.family.labelled is None:
        return asked
    centre = float(estimation.shares @ asked.multipliers)
    variance = float(asked.multipliers @ newton.space.gram @ asked.multipliers) - centre**2
    return replace(asked, risk_scale=(centre, float(np.sqrt(np.clip(variance, 1e-12, 1)))))


def _as_last(
    estimation: Estimation, newton: Newton, asked: LikelihoodPass, before: Solved
) -> LikelihoodPass:
    squares = newton.space.information * newton.space.gram.diagonal()
    asked = replace(
        asked,
        wants_meat=estimation.settings.errors != "classical",
        inverse=before.inverse,
        is_long=bool(are_mostly_small(before.inverse.diagonal(), squares, newton.rows)),
    )
    return _with_risks(estimation, newton, asked)


def _is_last(newton: Newton, top: Maximum) -> bool:
    """Whether Newton's last pass gave the errors too, and nearly enough those at the maximum."""
    (asked, found), pivots = top.point, top.solved.pivots
    if not (asked.inverse.size and asked.uses_leverages):
        return bool(asked.inverse.size)
    # Its leverages came from the information of the step before.
    drift = asked.inverse.diagonal()[pivots] / top.solved.inverse.diagonal()[pivots] - 1
    error = abs(drift).max(initial=np.sqrt(max(top.solved.decrement, 0)))
    return bool(found.leverage * error < newton.tolerance)


def _predictions(family: Family, risks: Risks) -> Predictions:
    eta, weights = risks.table[0], risks.table[1:].ravel()
    columns = np.tile(family.risks(eta), 2), np.repeat([0.0, 1.0], len(eta)), weights
    return Predictions(*(column[weights > 0] for column in columns))


def _completed(
    dataset: Dataset,
    group: Group,
    fitted: Mapping[TrainingSet, _Fitted | DataError],
    scored: Mapping[Key, Derivatives],
) -> LikelihoodFit | DataError:
    """The group's fit, with any held-out scores."""
    trained = []
    for part in dataset.training_sets(group):
        if isinstance(one := fitted[part], DataError):
            return one if part.without is None else fold_error(part.without, one)
        trained.append(one)
    whole, *folds = trained
    assert whole.fit is not None
    counts = dataset.restated(whole.fit.columns.row_counts)
    fit = replace(whole.fit, columns=replace(whole.fit.columns, row_counts=counts))
    if not (found := [scored[Key(group, fold)] for fold in range(len(folds))]):
        return fit
    n = [one.rows if counts.is_relative else one.outcomes.weight for one in found]
    if fit.family.labelled is None:
        return replace(fit, validation=_deviances(folds, found, n))
    parts = [_predictions(fit.family, one.risks) for one in found if one.risks is not None]
    return replace(fit, validation=held_out_scores(parts, n), predicted=PredictedRows(parts, True))


def fold_error(fold: int, error: DataError) -> DataError:
    return DataError(
        f"Without fold {fold + 1}: {marked(error)} Or ask for other {option('folds')}, or none."
    )


def _deviances(folds: list[_Fitted], found: list[Derivatives], n: list[float]) -> HeldOutScores:
    """The mean deviance, and the share of it explained, against the training rows' mean."""
    sums: Floats = np.array(
        [
            [
                at.outcomes.weight,
                2 * (at.outcomes.saturated - at.log_likelihood),
                2 * (at.outcomes.saturated - _null(one.scoring, at.outcomes, one.mean)),
            ]
            for one, at in zip(folds, found, strict=True)
        ]
    )
    weights, deviances, nulls = np.vstack([sums, sums.sum(axis=0)]).T
    with np.errstate(divide="ignore", invalid="ignore"):
        values = np.column_stack([deviances / weights, 1 - deviances / nulls])
    return HeldOutScores(np.array(n, float), ("deviance", "explained"), values)
