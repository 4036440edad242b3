"""A selection whose findings are checked against the rows, and refitted until they hold."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from onescan.core.archive import stored
from onescan.core.threads import thread_count
from onescan.models.candidates import Candidates
from onescan.models.families.base import Family
from onescan.models.fixed_effects.clusters import absorbed_between
from onescan.models.gram import Gram
from onescan.models.residuals import pass_arguments
from onescan.models.selection.fit import solved
from onescan.models.selection.posterior.inclusion import Posterior
from onescan.models.selection.posterior.predictive import AveragedModel
from onescan.models.selection.problem import Problem, problem_of
from onescan.models.selection.robust.adjustments import ErrorModel, Leverage
from onescan.models.selection.robust.check import (
    FAR_ROWS,
    FEW_ROWS,
    IMPUTATION,
    LONE_ROWS,
    MANY_ROWS,
    VARIANCE,
    WEIGHTS,
    Verdict,
    check,
)
from onescan.models.selection.robust.estimation import huber_fit, imputation_fit
from onescan.models.selection.robust.findings import Findings, findings_of
from onescan.models.selection.robust.working import AdjustedSums, Sample
from onescan.models.selection.settings import SelectOptions
from onescan.scan.dataset import Dataset, TrainingSet
from onescan.scan.passes import Job
from onescan.summary.groups import Group
from onescan.summary.residuals import (
    FITTED,
    RESIDUAL,
    ResidualPass,
    Residuals,
    ResidualSample,
    influential_rows,
    relative_squares,
    sampled_rows,
)
from onescan.summary.rows import Rows

_MOST_FITS = 6
# A variance ratio that moves by less than this share is not worth another fit.
_SETTLED = 0.1
_SEVERAL, _INFLATION = 2, 3.0
# Past this many, what seemed a few variables' own trouble is taken to be every variable's.
_MOST_SLOPES = 5
_SWAMPED = 2 / 3


@stored("row-check")
@dataclass(frozen=True, eq=False)
class RowCheck:
    """What the check of a selection's findings showed, and what the fit allows for."""

    # The plain model's findings that failed, and any of the final model's.
    failed: tuple[str, ...] = ()
    failing: tuple[str, ...] = ()
    # What the model allows for, in the words of `_adjustments`.
    adjustments: tuple[str, ...] = ()
    design_effect: float = 1.0
    # For each column that names clusters, their number and their share of the residual variance.
    clusters: Mapping[str, tuple[int, float]] = field(default_factory=dict)
    # A warning that the rows do not look independent.
    grouping: str | None = None
    # Rows give people away, so these are never saved.
    sample: ResidualSample | None = None


class Fitted(NamedTuple):
    problem: Problem
    posterior: Posterior
    average: Callable[[], AveragedModel]
    check: RowCheck | None = None
    # The pass over the least-squares residuals of the findings.
    residuals: tuple[ResidualPass, Residuals] | None = None


def checked(
    dataset: Dataset,
    part: TrainingSet,
    candidates: Candidates,
    plain: Gram,
    family: Family,
    settings: SelectOptions,
) -> Job[Fitted]:
    """`plain` is the Gram matrix of the rows that this job's passes are over."""
    data, group, scale = candidates.data, part.group, 1.0
    rows = data if isinstance(data, Rows) else None
    if not isinstance(data, Rows):
        held_out = 0 if part.without is None else data.folds[part.without].sums.weight
        scale = plain.n / (data.sums.weight - held_out)
    sample = Sample(
        plain,
        family.y,
        dataset.plan.clusters,
        scale if data.row_counts.is_relative else None,
        # Absorption leaves no missing values to impute in another way.
        frozenset(() if candidates.absorption else data.row_counts.imputed),
        thread_count(settings["threads"]),
        candidates.absorption,
        is_summarised=rows is None,
    )
    problem, model = problem_of(plain, candidates, family, settings), ErrorModel()
    if sample.clusters and candidates.absorption is not None:
        between = yield from absorbed_between(candidates.absorption, sample.clusters, family.y)
        sample = replace(sample, absorbed_between=between)
    if sample.clusters:
        model = (yield from sample.working(sample.terms(()), model, ())).model
    passes: list[tuple[ResidualPass, Residuals]] = []
    earlier: list[tuple[Findings, ErrorModel, list[Any]]] = []
    first_pass = partial(_with_residuals, dataset, group, passes, earlier)
    failed: tuple[str, ...] = ()
    fitted: tuple[str, ...] = ()
    uneven: list[str] = []

    def revision(verdict: Verdict) -> Job[ErrorModel | None]:
        clips = not _is_mostly_one_value(passes[0][1])
        revised = yield from _revised(sample, model, verdict, fitted, clips)
        could_clip = clips and not (model.huber or model.leverage)
        if revised is None and could_clip and _is_swamped(passes[0][1], plain.n):
            huber = yield from huber_fit(sample, model, verdict.passed, (), clips)
            revised = replace(model, huber=huber)
        return revised

    for fits in range(1, _MOST_FITS + 1):
        if not model.is_plain:
            if problem.gram.rows is not None:
                problem.gram.rows.forget_rows()
            problem = problem_of(
                (yield from sample.gram(model, rows)), candidates, family, settings
            )
        # A long run is checked early too, since a model that fails is not worth finishing.
        posterior, average, resume = solved(
            problem, candidates, settings, plain, pauses=fits < _MOST_FITS
        )
        while True:
            if posterior.interrupted:
                return Fitted(problem, posterior, average)
            places = findings_of(problem, posterior)
            verdict = yield from check(sample, problem, places, model, uneven, first_pass)
            revised = (yield from revision(verdict)) if fits < _MOST_FITS else None
            if revised is not None or resume is None:
                break
            if fits == 1:  # The residuals that are kept must be those of the final findings.
                passes.clear()
                earlier.clear()
            posterior, average, resume = resume()
        if revised is None:
            break
        failed, model, fitted = failed or tuple(verdict.failed), revised, verdict.passed
        binned = () if model.huber is None else model.huber.suspects
        uneven = [
            it for it, kept in verdict.failed.items() if kept[VARIANCE] < 1 and it not in binned
        ]
    if not model.is_plain:
        terms = sample.terms(places)
        fit = Findings(sample, terms, sample.plain_moments(terms), tuple(places))
        passes[0] = (statistic := _residual_pass(dataset, group, fit)), (yield statistic)
    shares = (
        ratio / (1 + sum(model.ratios)) if model.repeats == 1 else 1.0 for ratio in model.ratios
    )
    each = zip(verdict.working.clusters, shares, strict=True)
    clusters = dict(zip(sample.clusters, each, strict=True))
    found = RowCheck(
        failed,
        (*verdict.failed,),
        _adjustments(model),
        model.design_effect * model.inflation,
        clusters,
    )
    if not model.is_plain:
        average = partial(_on_the_rows, average, sample, model)
    return Fitted(problem, posterior, average, found, passes[0])


def _revised(
    sample: Sample, model: ErrorModel, verdict: Verdict, fitted: tuple[str, ...], clips: bool
) -> Job[ErrorModel | None]:
    """The error model to try next, or None if this one holds."""
    old = () if model.huber is None else tuple(model.huber.suspects)
    suspects, effects, is_robust, imputing, inflates = old, [1.0], bool(model.huber), False, False
    # Until Huber's fit has every real effect, its scales are too large to judge it by.
    is_stale = not set(verdict.passed) <= set(fitted)
    slopes = {**model.random_slopes}
    slopes |= {name: it for name, it in verdict.random_slopes.items() if name not in verdict.failed}
    leverage, is_many = model.leverage, len(model.random_slopes) >= _MOST_SLOPES
    # Far rows distort every other test, so they are dealt with first and alone.
    # No weight undoes what one has done to its absorbed levels' means.
    if sample.absorption is None and any(it[FAR_ROWS] < 1 for it in verdict.failed.values()):
        bounds = {**(leverage.bounds if leverage else {}), **verdict.bounds}
        if leverage is None or bounds.keys() != leverage.bounds.keys():
            return replace(model, leverage=Leverage(sample.terms(bounds), bounds))
    for name, kept in verdict.failed.items():
        cause = kept.argmin()
        is_own = cause == LONE_ROWS and (model.huber or not model.random_slopes)
        is_own = is_own or (cause == FAR_ROWS and sample.absorption is not None)
        # A random slope, or errors that drift within a cluster, yield to no weights on the rows.
        if cause == VARIANCE and (model.huber or kept[FEW_ROWS] == 1):
            is_own = bool(sample.clusters) or (name in old and not is_stale)
        if cause == IMPUTATION:
            imputing = True
        elif cause == WEIGHTS or (kept[WEIGHTS] < 1 and model.design_effect == 1):
            effects.append(1 / kept[WEIGHTS])
        elif is_own and cause == VARIANCE and is_many:
            effects.append(1 / kept[VARIANCE])
        elif is_own and name in verdict.random_slopes:
            slopes[name] = verdict.random_slopes[name]
        # Clipping is tried alone first, since under skew the variances carry part of an effect.
        elif clips and model.huber is None and kept[[FEW_ROWS, LONE_ROWS]].min() < 1:
            is_robust = True
        else:
            is_robust = True
            inflates |= (name in old and not is_stale) or (not clips and len(suspects) >= _SEVERAL)
            suspects = tuple(dict.fromkeys((*suspects, name)))
    new = replace(
        model,
        random_slopes=slopes,
        design_effect=model.design_effect * max(effects),
        inflation=model.inflation * (_INFLATION if inflates else 1),
    )
    if imputing:
        earlier = () if model.imputation is None else model.imputation.terms.variables
        variables = (*verdict.passed, *verdict.failed, *earlier)
        new = replace(new, imputation=(yield from imputation_fit(sample, variables)))
    if is_robust and (verdict.failed or is_stale):
        new = replace(
            new, huber=(yield from huber_fit(sample, new, verdict.passed, suspects, clips))
        )
    if sample.clusters:
        new = (yield from sample.working(sample.terms(verdict.passed), new, verdict.passed)).model
    sizes = sample.plain.n / np.array(verdict.working.clusters)
    moved = (1 + sizes * new.ratios) * new.repeats / (1 + sizes * model.ratios) / model.repeats
    has_moved = (abs(np.log(moved)) > _SETTLED).any()
    is_new = new.huber is not model.huber or slopes != model.random_slopes
    return new if verdict.failed or is_new or has_moved else None


def _with_residuals(
    dataset: Dataset,
    group: Group,
    passes: list[tuple[ResidualPass, Residuals]],
    earlier: list[tuple[Findings, ErrorModel, list[Any]]],
    fit: Findings,
    sums: AdjustedSums,
) -> Job[list[Any]]:
    """The check's sums. The first time, the same pass samples the residuals."""
    model = sums.model or ErrorModel()
    found: list[Any]
    # Random slopes change neither the rows nor the findings' own fit.
    for last, last_model, found in earlier:
        if model.has_rows_of(last_model) and fit.is_same_as(last):
            return found
    earlier.clear()
    if passes:
        found = yield sums
    else:
        statistic = replace(_residual_pass(dataset, group, fit), also=sums.of_known)
        passes.append((statistic, (yield statistic)))
        found = passes[0][1].sums
    earlier.append((fit, model, found))
    return found


def _residual_pass(dataset: Dataset, group: Group, fit: Findings) -> ResidualPass:
    kept, scale = fit.solved.kept, fit.sample.weight_scale
    variance = fit.rss / max(fit.free_rows - 1 - len(kept), 1)
    solution = [fit.moments], fit.solved.slopes[None], kept, fit.inverse[None], [variance]
    return ResidualPass(**pass_arguments(dataset, [group], [scale], [fit.terms], *solution)[0])


def _is_mostly_one_value(found: Residuals) -> bool:
    """Huber's scale would then be 0, and would clip every other value away."""
    sample, _ = sampled_rows([found])
    response = sample[FITTED] + sample[RESIDUAL]
    distance = abs(response - np.median(response))
    return bool(np.mean(distance <= 1e-12 * abs(sample[FITTED]).max()) > 0.5)


def _is_swamped(found: Residuals, n: float) -> bool:
    """Whether three rows hold most of the residual sum of squares, and so could hide any effect."""
    squares = np.sort(relative_squares(influential_rows([found])[0]))
    return bool(n > MANY_ROWS and squares[-3:].sum() > _SWAMPED * n)


def _adjustments(model: ErrorModel) -> tuple[str, ...]:
    made = {
        "outliers": model.huber is not None and model.huber.threshold < np.inf,
        "leverage": model.leverage is not None,
        "uncertain slopes": bool(model.random_slopes),
        "unequal variances": model.huber is not None and bool(model.huber.suspects),
        "a design effect": model.design_effect * model.inflation > 1,
        "imputed values": model.imputation is not None,
    }
    return tuple(name for name, is_made in made.items() if is_made)


def _on_the_rows(
    average: Callable[[], AveragedModel], sample: Sample, model: ErrorModel
) -> AveragedModel:
    """With the spread of the real residuals and, after clipping, their mean, for predictions."""
    found, plain = average(), sample.plain
    places, response = sample.places(found.terms), plain.terms.position[sample.y]
    residual = np.zeros(plain.terms.width)
    residual[places], residual[response] = -found.weights[:, 0], 1
    residual *= plain.lengths
    squares = residual @ plain.products_with(residual) + np.sum((plain.shared @ residual) ** 2)
    df = max(plain.n - 1 - plain.absorbed - found.nonzero.sizes.mean(), 1)
    factor = float(np.sqrt(abs(squares) / df)) / found.sigma
    shift = plain.mean[response] - found(plain.mean[places, None]).item() if model.huber else 0
    return replace(
        found,
        sigma=found.sigma * factor,
        sigmas=found.sigmas * factor,
        intercept=found.intercept + shift,
        intercepts=found.intercepts + shift,
        mean=np.r_[found.mean[0] + shift, found.mean[1:]],
    )
