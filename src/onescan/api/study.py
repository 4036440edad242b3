"""What `select` and `sensitivity` share: from their arguments to each group's candidates."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, TypeVar

from onescan.api.candidates import candidates, first_order
from onescan.api.outcomes import read_latent, with_censored_rows
from onescan.api.reading import Reading, read
from onescan.core.errors import ColumnError, Error
from onescan.core.names import Names, as_names, without
from onescan.models.candidates import Candidates
from onescan.models.products import check_term_name
from onescan.models.selection import priors
from onescan.models.selection.fit import Question
from onescan.models.selection.outcomes import Outcome, check_latent_prior
from onescan.results.groups import Groups
from onescan.scan.options import Columns, ReadOptions
from onescan.scan.run import Group
from onescan.summary.terms import INTERCEPT, Terms


class _Interruptible(Protocol):
    @property
    def interrupted(self) -> bool: ...


Result = TypeVar("Result", bound=_Interruptible)


def prior_for(family: str, given: object) -> priors.CoefficientPrior:
    default = "g:n" if family == "probit" else "zellner-siow"
    prior = priors.coefficient_prior(default if given is None else given)
    if family != "gaussian":
        check_latent_prior(prior)
    return prior


@dataclass(frozen=True)
class Study:
    """An opened table, and what is asked of it."""

    reading: Reading
    question: Question

    @classmethod
    def of(
        cls,
        data: object,
        columns: Columns,
        options: ReadOptions,
        asked: Outcome,
        *,
        positive: object,
        always: Columns,
        folds: int | None = None,
        seed: int = 0,
    ) -> "Study":
        if asked.family == "gaussian":
            reading = read(data, columns, options, y=asked.y, always=always, folds=folds, seed=seed)
            outcome = Outcome(reading.y)
        elif folds is None:
            reading, outcome = read_latent(data, columns, options, asked, positive, always)
        else:
            raise Error("Cross-validation scores squared error, so `folds` needs a Gaussian `y`.")
        return cls(reading, Question(outcome, reading.always, options.get("missing") == "mean"))

    def check_names(self, all_priors: Iterable[object], interactions: bool) -> None:
        """Later, a mistyped name could not be told from one that was screened out, nor a predictor
        from an unused column of a view.
        """
        plan = self.reading.plan
        for prior in all_priors:
            if isinstance(prior, priors.MarinRobert) and not (interactions or plan.factors):
                self._check_predictors(prior.mean)
            if isinstance(prior, priors.Bernoulli) and prior.probabilities:
                known = Names(first_order(self.reading), "the candidates")
                for name in prior.probabilities:
                    if name in known or not (interactions and (":" in name or "^" in name)):
                        known.one(name)
                    else:
                        check_term_name(name, self._parents)

    def _check_predictors(self, names: Collection[str]) -> None:
        if names:
            plan = self.reading.plan
            labels = Terms(without(plan.numbers, plan.responses)).labels
            known = Names((*labels, INTERCEPT), "the predictors")
            for name in names:
                known.one(name)

    @cached_property
    def _parents(self) -> dict[str, int]:
        plan = self.reading.plan
        return {name: at for at, name in enumerate(plan.numbers) if name not in plan.responses}

    def scanned(
        self, screen: int | None, rounds: int, interactions: bool
    ) -> Mapping[Group, Candidates]:
        reading, outcome = self.reading, self.question.outcome
        hold = outcome.family == "probit"
        groups = candidates(
            reading, screen=screen, rounds=rounds, interactions=interactions, hold=hold
        )
        if outcome.family == "survival":
            return with_censored_rows(reading, groups, outcome)
        return groups

    def fit_each(
        self, groups: Mapping[Group, Candidates], fit: Callable[[Candidates], Result]
    ) -> Result | Groups[Result]:
        interrupted = False

        def unless_interrupted(group: Candidates) -> Result:
            nonlocal interrupted
            if interrupted:  # Draws so far are returned only where they are the whole answer.
                raise KeyboardInterrupt
            result = fit(group)
            interrupted = result.interrupted
            return result

        return self.reading.fit_each(groups, unless_interrupted)


def one_response(y: str) -> str:
    if len(names := as_names(y)) != 1:
        raise ColumnError("Name one response, as `y`.")
    return names[0]
