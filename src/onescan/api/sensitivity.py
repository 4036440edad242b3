"""Selection under several priors, from one scan."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeVar, Unpack

from onescan.api.groups import fit_each
from onescan.api.recording import recorded
from onescan.core.errors import Error
from onescan.core.threads import thread_count
from onescan.models.candidates import Candidates, candidates
from onescan.models.families.base import Family, family_of
from onescan.models.selection.prior_names import check_prior_names
from onescan.models.selection.priors import Bernoulli, MarinRobert, model_prior
from onescan.models.selection.sensitivity import Grid, points
from onescan.models.selection.settings import Settings
from onescan.results.sensitivity import Sensitivity
from onescan.scan.open import one_response, open_dataset
from onescan.scan.options import Columns, ReadOptions
from onescan.summary.row_counts import whole_if_possible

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
    asked = family_of(one_response(y), family, event, positive, None)
    grid = Grid(
        _parsed(priors, "priors", asked.prior),
        _parsed(model_priors, "model_priors", model_prior),
    )
    default, threads = asked.prior(None), thread_count(options.get("threads"))
    base = Settings(default, None, max_size, sampler, sweeps, burn, chains, seed, threads)
    dataset = open_dataset(
        data, columns, options, responses=asked.responses, labelled=asked.labelled, always=always
    )
    for one in (*(grid.priors or ()), *(grid.model_priors or ())):
        check_prior_names(dataset, one, interactions)
    dataset, found = asked.coded(dataset, positive)
    chosen = candidates(dataset, screen, screen_rounds, interactions, found.holds_rows)
    groups = found.completed(dataset, chosen)
    return fit_each(dataset, groups, partial(_sensitivity, found, base, grid))


def _parsed(given: object, option: str, parse: Callable[[object], Prior]) -> list[Prior] | None:
    if given is None:
        return None
    several = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if parsed := [parse(None if one == "default" else one) for one in several]:
        return parsed
    raise Error(f"`{option}` is empty. Name at least one, or leave it out.")


def _sensitivity(family: Family, base: Settings, grid: Grid, group: Candidates) -> Sensitivity:
    y, n = family.y, whole_if_possible(group.data.n)
    found = tuple(points(group, family, base, grid))
    return Sensitivity(y, n, group.chosen, found, group.data.row_counts, group.notes)
