"""Bayesian variable selection on a table or a summary."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Unpack

import numpy as np

from onescan.api.groups import fit_each
from onescan.api.recording import recorded
from onescan.core.arrays import Ints
from onescan.core.threads import thread_count
from onescan.core.words import counted
from onescan.models.candidates import Candidates, candidates
from onescan.models.families.base import Family, family_of
from onescan.models.selection import priors
from onescan.models.selection.cross_validation import Validator
from onescan.models.selection.fit import fit_selection, problems
from onescan.models.selection.prior_names import check_prior_names
from onescan.models.selection.settings import Settings
from onescan.results.selection import Selection
from onescan.scan.dataset import Dataset
from onescan.scan.open import one_response, open_dataset
from onescan.scan.options import Columns, ReadOptions
from onescan.summary.row_counts import whole_if_possible


@recorded
def select(
    data: object,
    y: str,
    columns: Columns = None,
    *,
    prior: str | priors.MarinRobert | None = None,
    model_prior: str | priors.Bernoulli | None = None,
    always: Columns = (),
    max_size: int | None = None,
    screen: int | None = None,
    screen_rounds: int = 1,
    interactions: bool = False,
    family: str = "gaussian",
    event: str | None = None,
    positive: object = None,
    sampler: str = "auto",
    sweeps: int | None = None,
    burn: int | None = None,
    chains: int = 4,
    seed: int = 0,
    folds: int | None = None,
    **options: Unpack[ReadOptions],
) -> Any:
    """Which columns matter for `y`, and how sure that is: a `Selection`, or one for each group.

    `prior` is "zellner-siow" unless given, and "g:n" for probit. `always` names covariates that
    every model has. `event` makes `y` a survival time, and `positive` says which value of the
    event, or of a probit response, counts as 1. Without `sweeps`, which counts per chain and
    includes `burn`, the chains run until they are accurate. `folds` adds cross-validation.
    """
    asked = family_of(one_response(y), family, event, positive, folds)
    both_priors = asked.prior(prior), priors.model_prior(model_prior)
    threads = thread_count(options.get("threads"))
    settings = Settings(*both_priors, max_size, sampler, sweeps, burn, chains, seed, threads)
    dataset = open_dataset(
        data,
        columns,
        options,
        responses=asked.responses,
        labelled=asked.labelled,
        always=always,
        folds=folds,
        seed=settings.seed,
    )
    for one in both_priors:
        check_prior_names(dataset, one, interactions)
    dataset, found = asked.coded(dataset, positive)
    chosen = candidates(dataset, screen, screen_rounds, interactions, found.holds_rows)
    groups = found.completed(dataset, chosen)
    width = data.shape[1] if isinstance(data, np.ndarray) and data.ndim == 2 else 0
    return fit_each(dataset, groups, partial(_selection, dataset, found, settings, width))


def _selection(
    dataset: Dataset, family: Family, settings: Settings, array_width: int, group: Candidates
) -> Selection:
    notes, validation = group.notes, None
    if dataset.plan.folds:  # First, because the main fit imputes missing values in place.
        validator = Validator(group, family, settings)
        validation = validator.run()
        if count := validator.unconverged:
            notes += (f"In cross-validation, {counted(count, 'fold')} did not converge.",)
    (problem,) = problems(group, family, [settings], settings.threads)
    posterior, average = fit_selection(problem, group, settings)
    if posterior.chains == 1:
        notes += ("One chain cannot show a mode that it has missed. Use more `chains` to check.",)
    return Selection(
        problem.family,
        group.always,
        whole_if_possible(problem.gram.n),
        posterior,
        average,
        group.data.row_counts,
        notes,
        _files(dataset, group),
        validation,
        array_width,
    )


def _files(dataset: Dataset, group: Candidates) -> Mapping[str, Ints]:
    origins = dataset.origins
    places: dict[str, list[int]] = {}
    for at, name in enumerate(group.chosen if origins else ()):
        if name in origins:
            places.setdefault(origins[name], []).append(at)
    return {file: np.array(own, np.int32) for file, own in places.items()}
