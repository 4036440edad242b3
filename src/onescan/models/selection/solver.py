"""From a problem to its posterior: by enumeration or sampling, around any wide factors."""

from dataclasses import dataclass, replace
from functools import partial

from onescan.core import progress
from onescan.core.words import listed
from onescan.models.selection import enumeration as exact
from onescan.models.selection import wide_factors
from onescan.models.selection.enumeration import Enumeration
from onescan.models.selection.mcmc.sampler import Run, sample
from onescan.models.selection.posterior import inclusion as posterior
from onescan.models.selection.posterior.inclusion import Posterior
from onescan.models.selection.problem import Problem
from onescan.models.selection.settings import Settings
from onescan.models.selection.space import ModelSpace
from onescan.models.selection.wide_factors import Comparison

_PILOT_SWEEPS, _PILOT_CHAINS = 40, 2
_SLOW_COLUMNS = 500


@dataclass(frozen=True, eq=False)
class Found:
    """The posterior over a problem's models, and the enumeration or run that found it."""

    problem: Problem
    posterior: Posterior
    origin: Enumeration | Run

    @property
    def run(self) -> Run | None:
        return self.origin if isinstance(self.origin, Run) else None


@dataclass(frozen=True, eq=False)
class Mixture:
    """`whole` is the mixture of `parts`: the problems that were searched, by their probability."""

    whole: Found
    parts: list[tuple[float, Found]]
    notes: tuple[str, ...] = ()


def solved(problem: Problem, settings: Settings) -> Mixture:
    wide = wide_factors.wide_factors(problem)
    if not len(wide) or problem.latent is not None or _is_quick(problem, settings):
        found = _search(problem, settings)
        return Mixture(found, [(1.0, found)])
    sampler = "exact" if settings.sampler == "exact" else "auto"
    pilot = replace(
        settings, sampler=sampler, sweeps=_PILOT_SWEEPS, burn=None, chains=_PILOT_CHAINS
    )
    # Short runs compare the strata, unless the full run shows that they missed a far better model.
    for trial in (pilot, settings):
        compared = wide_factors.compare(problem, wide, partial(_uninterrupted, trial))
        mixture = _of_strata(compared, settings) or _of_undecided(compared, settings)
        _, found = mixture.parts[0]
        gain = wide_factors.log_posterior_of_mode(found.problem, found.posterior) - compared.best
        if gain < wide_factors.MARGIN / 2 or (found.run and found.run.interrupted):
            break
    return mixture


def _of_strata(compared: Comparison, settings: Settings) -> Mixture | None:
    """Enumerate each contending stratum, if all allow it, which also gives their probabilities."""
    lifted, parts = [], []
    for given in compared.strata():
        if not _enumerates(given.problem, settings):
            return None
        origin = exact.enumerate_models(given.problem, settings.threads)
        lifted.append(given.lifted_enumeration(origin))
        parts.append(_found(given.problem, origin))
    whole, probabilities = exact.pooled(lifted)
    weighted = [*zip(probabilities.tolist(), parts, strict=True)]
    return Mixture(_found(compared.problem, whole), weighted, compared.notes())


def _of_undecided(compared: Comparison, settings: Settings) -> Mixture:
    """Sample, with any factors that the contending strata differ in among the candidates."""
    given = compared.given_the_decided()
    run = _sampled(given.problem, settings)
    whole = _found(compared.problem, given.lifted_run(run))
    return Mixture(whole, [(1.0, _found(given.problem, run))], compared.notes())


def _uninterrupted(settings: Settings, problem: Problem) -> Posterior:
    found = _search(problem, settings)
    if found.run and found.run.interrupted:
        raise KeyboardInterrupt
    return found.posterior


def _search(problem: Problem, settings: Settings) -> Found:
    if _enumerates(problem, settings):
        return _found(problem, exact.enumerate_models(problem, settings.threads))
    return _found(problem, _sampled(problem, settings))


def _sampled(problem: Problem, settings: Settings) -> Run:
    _warn_if_slow(problem.model_space)
    return sample(
        replace(problem, model_space=problem.model_space.for_sampling(problem.gram)), settings
    )


def _found(problem: Problem, origin: Enumeration | Run) -> Found:
    if isinstance(origin, Enumeration):
        return Found(problem, posterior.of_enumeration(problem, origin), origin)
    return Found(problem, posterior.of_run(problem, origin), origin)


def _enumerates(problem: Problem, settings: Settings) -> bool:
    return (
        settings.sampler == "exact" or not problem.model_space.names or _is_quick(problem, settings)
    )


def _is_quick(problem: Problem, settings: Settings) -> bool:
    return settings.sampler in ("auto", "exact") and exact.is_quick(problem)


def _warn_if_slow(search: ModelSpace) -> None:
    slow = (search.widths > _SLOW_COLUMNS) & (search.widths <= search.space.max_columns)
    if slow.any():
        names = listed([search.names[at] for at in slow.nonzero()[0]])
        progress.note(
            f"Sampling factors with so many levels is slow: {names}. "
            "It is quick if they are in `always`, or left out."
        )
