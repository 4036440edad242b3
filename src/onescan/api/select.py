"""Bayesian variable selection on a table or a summary."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Unpack

import numpy as np

from onescan.api.outcomes import family_of
from onescan.api.reading import Reading
from onescan.api.recording import recorded
from onescan.api.study import Study, one_response, prior_for
from onescan.core.arrays import Ints
from onescan.core.threads import thread_count
from onescan.core.words import counted
from onescan.models.candidates import Candidates
from onescan.models.selection import priors
from onescan.models.selection.cross_validation import Validator
from onescan.models.selection.fit import fit_selection, prepared
from onescan.models.selection.outcomes import Outcome
from onescan.models.selection.settings import Settings
from onescan.results.selection import Selection
from onescan.scan.options import Columns, ReadOptions
from onescan.sources.base import Source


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
    asked = Outcome(one_response(y), family_of(family, event, positive), event)
    both_priors = prior_for(asked.family, prior), priors.model_prior(model_prior)
    threads = thread_count(options.get("threads"))
    settings = Settings(*both_priors, max_size, sampler, sweeps, burn, chains, seed, threads)
    study = Study.of(
        data,
        columns,
        options,
        asked,
        positive=positive,
        always=always,
        folds=folds,
        seed=settings.seed,
    )
    study.check_names(both_priors, interactions)
    width = data.shape[1] if isinstance(data, np.ndarray) and data.ndim == 2 else 0
    groups = study.scanned(screen, screen_rounds, interactions)
    return study.fit_each(groups, partial(_selection, study, settings, width))


def _selection(study: Study, settings: Settings, array_width: int, group: Candidates) -> Selection:
    notes, validation = group.notes, None
    if study.reading.plan.folds:  # First, because the main fit imputes missing values in place.
        validator = Validator(group, study.question, settings)
        validation = validator.run()
        if count := validator.unconverged:
            notes += (f"In cross-validation, {counted(count, 'fold')} did not converge.",)
    fitted = fit_selection(prepared(group, study.question, settings.threads), settings)
    if fitted.method.chains == 1:
        notes += ("One chain cannot show a mode that it has missed. Use more `chains` to check.",)
    files = _files(study.reading, group)
    return Selection(fitted, group.data.row_counts, notes, files, validation, array_width)


def _files(reading: Reading, group: Candidates) -> Mapping[str, Ints]:
    origins = reading.data.schema.origins if isinstance(reading.data, Source) else {}
    places: dict[str, list[int]] = {}
    for at, name in enumerate(group.chosen if origins else ()):
        if name in origins:
            places.setdefault(origins[name], []).append(at)
    return {file: np.array(own, np.int32) for file, own in places.items()}
