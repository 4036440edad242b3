"""Bayesian variable selection on a table or a summary."""

from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np

from onescan.api.candidates import candidates
from onescan.api.outcomes import family_of, read_latent
from onescan.api.reading import Reading, read
from onescan.core.arrays import Ints
from onescan.core.errors import ColumnError, Error
from onescan.core.names import as_names
from onescan.core.threads import thread_count
from onescan.core.words import counted
from onescan.models.candidates import Candidates
from onescan.models.selection import priors
from onescan.models.selection.fit import Question, design_for, fit_selection
from onescan.models.selection.outcomes import Outcome, check_latent_prior
from onescan.models.selection.settings import Settings
from onescan.models.selection.validation import Validator
from onescan.results.selection import Selection
from onescan.scan.options import Columns, ReadOptions
from onescan.sources.base import Source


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
    family = family_of(family, event, positive)
    if prior is None:
        prior = "g:n" if family == "probit" else "zellner-siow"
    both_priors = priors.coefficient_prior(prior), priors.model_prior(model_prior)
    threads = thread_count(options.get("threads"))
    settings = Settings(*both_priors, max_size, sampler, sweeps, burn, chains, seed, threads)
    if family != "gaussian":
        check_latent_prior(settings.prior)
        if folds is not None:
            raise Error(
                "Cross-validation scores squared error, so `folds` needs a Gaussian response."
            )
    if len(as_names(y)) != 1:
        raise ColumnError("Name one response, as `y`.")
    if family == "gaussian":
        reading = read(data, columns, options, y=y, always=always, folds=folds, seed=settings.seed)
        outcome = Outcome(reading.y)
    else:
        asked = Outcome(as_names(y)[0], family, event)
        reading, outcome = read_latent(data, columns, options, asked, positive, always)
    question = Question(outcome, reading.always, options.get("missing") == "mean")
    hold = family != "gaussian"
    groups = candidates(
        reading, screen=screen, rounds=screen_rounds, interactions=interactions, hold=hold
    )
    interrupted = False

    def fit(group: Candidates) -> Selection:
        nonlocal interrupted
        if interrupted:  # Draws so far are returned only where they are the whole answer.
            raise KeyboardInterrupt
        result = _selection(reading, group, question, settings)
        interrupted = result.interrupted
        return result

    return reading.fit_each(groups, fit)


def _selection(
    reading: Reading, group: Candidates, question: Question, settings: Settings
) -> Selection:
    notes, validation = group.notes, None
    if reading.plan.folds:  # First, because the main fit overwrites held rows.
        validator = Validator(group, question, settings)
        validation = validator.run()
        if validator.unconverged:
            notes += (
                f"In cross-validation, {counted(validator.unconverged, 'fold')} did not converge.",
            )
    design, question, bounds = design_for(group, question)
    fitted = fit_selection(design, group, question, settings, bounds)
    return Selection(fitted, group.data.tally, notes, _files(reading, group), validation)


def _files(reading: Reading, group: Candidates) -> Mapping[str, Ints]:
    origins = reading.data.schema.origins if isinstance(reading.data, Source) else {}
    places: dict[str, list[int]] = {}
    for at, name in enumerate(group.chosen if origins else ()):
        if name in origins:
            places.setdefault(origins[name], []).append(at)
    return {file: np.array(own, np.int32) for file, own in places.items()}
