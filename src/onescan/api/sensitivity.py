"""Selection under several priors, from one scan."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeVar, Unpack

from onescan.api.outcomes import family_of
from onescan.api.recording import recorded
from onescan.api.study import Study, one_response, prior_for
from onescan.core.errors import Error
from onescan.core.threads import thread_count
from onescan.models.candidates import Candidates
from onescan.models.selection.fit import prepared
from onescan.models.selection.outcomes import Outcome
from onescan.models.selection.priors import Bernoulli, MarinRobert, model_prior
from onescan.models.selection.sensitivity import Grid, points
from onescan.models.selection.settings import Settings
from onescan.results.sensitivity import Sensitivity
from onescan.scan.options import Columns, ReadOptions
from onescan.summary.summary import whole_if_possible

Prior = TypeVar("Prior")


@recorded
def sensitivity(
    data: object,
    y: str,
    columns: Columns = None,
    *,
    priors: str | Iterable[str | MarinRobert | None] | None = None,
    model_priors: str | Iterable[str | Bernoulli | None] | None = None,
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
    **options: Unpack[ReadOptions],
) -> Any:
    """How `select`'s answer moves with its priors: a `Sensitivity`, or one for each group.

    By default g and then the model prior move about their defaults. Given one list, the other
    prior stays at its default, and given both, every pair is tried. In a list, "default" is
    `select`'s default. The other arguments are those of `select`.
    """
    asked = Outcome(one_response(y), family_of(family, event, positive), event)
    grid = Grid(
        _parsed(priors, "priors", partial(prior_for, asked.family)),
        _parsed(model_priors, "model_priors", model_prior),
    )
    default, threads = prior_for(asked.family, None), thread_count(options.get("threads"))
    base = Settings(default, None, max_size, sampler, sweeps, burn, chains, seed, threads)
    study = Study.of(data, columns, options, asked, positive=positive, always=always)
    study.check_names([*(grid.priors or ()), *(grid.model_priors or ())], interactions)
    groups = study.scanned(screen, screen_rounds, interactions)
    return study.fit_each(groups, partial(_sensitivity, study, base, grid))


def _parsed(given: object, option: str, parse: Callable[[object], Prior]) -> list[Prior] | None:
    if given is None:
        return None
    several = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if parsed := [parse(None if one == "default" else one) for one in several]:
        return parsed
    raise Error(f"`{option}` is empty. Name at least one, or leave it out.")


def _sensitivity(study: Study, base: Settings, grid: Grid, group: Candidates) -> Sensitivity:
    data = prepared(group, study.question, base.threads)
    y, n = study.question.outcome.y, whole_if_possible(data.design.n)
    found = tuple(points(data, base, grid))
    return Sensitivity(y, n, group.chosen, found, group.data.row_counts, group.notes)
