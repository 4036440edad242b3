"""The variable selection that users hold."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from numbers import Real
from operator import attrgetter
from typing import Any, Generic, TypeVar, Unpack, cast

import numpy as np
import pandas as pd

from onescan.core.archive import stored
from onescan.core.arrays import Ints
from onescan.core.errors import ColumnError, Error
from onescan.core.words import counted, listed
from onescan.models.cross_validation import CrossValidation
from onescan.models.linear_map import LinearMap, Scorer
from onescan.models.selection.fit import SelectionFit
from onescan.models.selection.posterior import predictive
from onescan.models.selection.posterior.credible_sets import CredibleSet, credible_sets, none_exists
from onescan.models.selection.posterior.predictive import DrawScorer
from onescan.output.text import Excerpt
from onescan.results import selection_tables as tables
from onescan.results.base import Table
from onescan.results.draws import Draws
from onescan.results.scoring import Predictor, ScoreOptions, checked_level, score
from onescan.results.selection_headline import headline_of
from onescan.results.validation import VALIDATION_TABLE, validation_table
from onescan.summary.row_counts import RowCounts, whole_if_possible

_SET_LEVEL, _SET_CORRELATION = 0.95, 0.5
_NO_SET = (
    "No credible set: no variable, and no group of correlated ones, "
    f"has a chance of {_SET_LEVEL} of holding one that matters."
)
_NO_SET_FOUND = (
    f"No variable has a PIP of {_SET_LEVEL}, and a greedy search{{among}} found no credible set of "
    "correlated ones. The search is not exhaustive, so one may exist."
)
_PREDICTIONS = {
    "gaussian": predictive.mean_between,
    "survival": predictive.median_time,
    "probit": predictive.chance_of_one,
}

Value = TypeVar("Value")


class _Member(Generic[Value]):
    """A read-only member that is held deeper in the result."""

    def __init__(self, path: str) -> None:
        self._read = attrgetter(path)

    def __get__(self, result: object, owner: type | None = None) -> Value:
        return cast(Value, self if result is None else self._read(result))


@stored("selection", tally="row_counts")
@dataclass(frozen=True, eq=False, repr=False)
class Selection(Predictor):
    """The posterior over which variables matter, and the average of the models under it."""

    fit: SelectionFit
    row_counts: RowCounts
    # How the candidates were chosen, and what to know of the cross-validation.
    method_notes: tuple[str, ...] = ()
    # For a join, the candidates of each file, as places in the posterior's names.
    files: Mapping[str, Ints] = field(default_factory=dict)
    validation: CrossValidation | None = None
    # If it was fitted to an array, the columns that that had.
    array_width: int = 0

    SCALARS = (
        *("y", "n", "dropped", "family", "event", "positive", "events", "always", "converged"),
        *("interrupted", "prior", "model_prior", "candidates", "max_size", "sampler", "chains"),
        *("sweeps", "burn", "seed", "sigma", "median_model"),
    )
    TABLES = (
        Table("inclusion", "Inclusion probabilities", top=15),
        Table("credible_sets", "Credible sets: at least one of each set matters", top=10),
        Table("models", "Most probable models", top=10),
        Table("coefficients", "Coefficients, averaged over models", shown=False),
        Table("time_ratios", "Time ratios for one unit more, if the variable is in", top=5),
        Table("sizes", "Model sizes", shown=False),
        Table("pairs", "Variables chosen together, or instead of each other", shown=False),
        VALIDATION_TABLE,
    )

    y = _Member[str]("fit.family.y")
    family = _Member[str]("fit.family.name")
    event = _Member[str | None]("fit.family.event")
    positive = _Member[str | None]("fit.family.positive")
    always = _Member[tuple[str, ...]]("fit.always")
    dropped = _Member[int]("row_counts.dropped")
    prior = _Member[str]("fit.method.prior")
    model_prior = _Member[str]("fit.method.model_prior")
    candidates = _Member[int]("fit.method.candidates")
    max_size = _Member[int]("fit.method.max_size")
    sampler = _Member[str]("fit.method.sampler")
    chains = _Member[int]("fit.method.chains")
    sweeps = _Member[int]("fit.method.sweeps")
    burn = _Member[int]("fit.method.burn")
    seed = _Member[int]("fit.method.seed")
    interrupted = _Member[bool]("fit.method.interrupted")
    sigma = _Member[float]("fit.coefficients.sigma")

    @property
    def n(self) -> int | float:
        return whole_if_possible(self.fit.n)

    @property
    def events(self) -> int | None:
        """For survival and probit, the rows that have the `positive` value."""
        return None if self.family == "gaussian" else self.fit.family.positives

    @property
    def converged(self) -> bool:
        """If not, the first of `notes` says why."""
        return not self.fit.doubts

    @property
    def inclusion(self) -> pd.DataFrame:
        """Each variable's posterior inclusion probability, its Monte Carlo error and R-hat."""
        return tables.inclusion_table(self.fit.posterior, self.files, len(self.fit.posterior.names))

    @property
    def coefficients(self) -> pd.DataFrame:
        """Posterior means and SDs, counting a coefficient as 0 in the models that lack it."""
        averaged = self.fit.coefficients
        return pd.DataFrame({"mean": averaged.mean, "sd": averaged.sd}, list(averaged.labels))

    @property
    def time_ratios(self) -> pd.DataFrame | None:
        """For survival, exp(coefficient) given that its variable is in, with a 95% interval."""
        return tables.time_ratios_table(self.fit) if self.family == "survival" else None

    @property
    def models(self) -> pd.DataFrame:
        return tables.models_table(self.fit.posterior, self.fit.posterior.models.listed)

    @property
    def sizes(self) -> pd.DataFrame:
        """For each number of variables, its probability and the best R² seen."""
        return tables.sizes_table(self.fit.posterior.size_probability, self.fit.posterior.size_r2)

    @property
    def credible_sets(self) -> pd.DataFrame:
        return tables.sets_table(self.fit.posterior, self._sets)

    def credible_sets_at(
        self, level: float = _SET_LEVEL, min_correlation: float = _SET_CORRELATION
    ) -> pd.DataFrame:
        """Sets of correlated variables, each holding one that matters with chance `level`."""
        if not (isinstance(min_correlation, Real) and 0 <= min_correlation <= 1):
            raise Error(f"`min_correlation` must be from 0 to 1, not {min_correlation!r}.")
        posterior, level = self.fit.posterior, checked_level(level, "level")
        return tables.sets_table(posterior, credible_sets(posterior, level, min_correlation))

    @property
    def pairs(self) -> pd.DataFrame:
        """A positive `association` means chosen together, and a negative one as stand-ins."""
        return tables.pairs_table(self.fit.posterior)

    @property
    def median_model(self) -> tuple[str, ...]:
        """The variables that are more likely in than out."""
        posterior = self.fit.posterior
        likely = tables.best_first(posterior, int(np.sum(posterior.estimate.pip > 0.5)))
        return tuple(tables.names_at(posterior, likely))

    def discoveries(self, fdr: float = 0.05) -> pd.DataFrame:
        """The longest list of variables whose expected share of false ones is at most `fdr`."""
        table = self.inclusion
        table["fdr"] = (1 - table["pip"]).cumsum() / np.arange(1, len(table) + 1)
        return table[table["fdr"] <= checked_level(fdr, "fdr")]

    @property
    def draws(self) -> Draws:
        return Draws(self.fit.posterior)

    @property
    def cross_validation(self) -> pd.DataFrame | None:
        """The held-out error of each fold and of `all`, if `folds` was given."""
        return validation_table(self.validation)

    @property
    def linear_map(self) -> LinearMap:
        linear = self.fit.coefficients.predictive.linear
        if self.family == "gaussian":
            return linear
        return replace(linear, outputs=("linear_predictor",))

    @property
    def binary(self) -> tuple[str, ...]:
        return self.fit.coefficients.binary

    def scorer(self, interval: float | None = None) -> Scorer:
        if interval is None and self.family != "gaussian":
            return self._scorer(("prediction",), _PREDICTIONS[self.family], chances=())
        return super().scorer(interval)

    def interval_scorer(self, level: float) -> Scorer:
        chances = ((1 - level) / 2, (1 + level) / 2)
        outputs = ("prediction", "lower", "upper")
        return self._scorer(outputs, _PREDICTIONS[self.family], chances=chances)

    def with_names(self, data: object) -> object:
        """The model may use few of its candidates, so those cannot tell what an array holds."""
        if not isinstance(data, np.ndarray) or data.ndim != 2:
            return data
        names, width = self.fit.posterior.names, data.shape[1]
        if self.array_width:
            every = [f"x{column}" for column in range(self.array_width)]
            outcome = () if width == self.array_width else (self.y, self.event)
            names = tuple(name for name in every if name not in outcome)
        elif self.always or len(names) != self.candidates:
            raise ColumnError("An array does not say which column is which. Give a DataFrame.")
        if width != len(names):
            raise ColumnError(
                f"The array has {counted(width, 'column')}, and the model needs "
                f"{len(names):,}, in this order: {listed(names)}."
            )
        return pd.DataFrame(data, columns=list(names), copy=False)

    def survival(
        self, data: object, times: Iterable[float], **options: Unpack[ScoreOptions]
    ) -> Any:
        """Each row's survival curve: a column `S(t)` with its chance of outliving each time."""
        return score(self.survival_scorer(times), self.with_names(data), [self.y], **options)

    def survival_scorer(self, times: Iterable[float]) -> Scorer:
        if self.family != "survival":
            raise Error("Survival curves need a model of survival times, fitted with `event`.")
        asked = tuple(dict.fromkeys(np.atleast_1d(np.asarray(times, dtype=object)).tolist()))
        if not asked or not all(
            isinstance(time, Real) and 0 <= float(time) < np.inf for time in asked
        ):
            raise Error(f"`times` must be numbers of 0 or more, such as [365, 730], not {times!r}.")
        outputs = tuple(f"S({time:.15g})" for time in asked)
        return self._scorer(outputs, predictive.survival_at, times=asked)

    def excerpt(self, name: str, top: int) -> Excerpt | None:
        if name == "inclusion":
            first = tables.inclusion_table(self.fit.posterior, self.files, top)
            return Excerpt(first, len(self.fit.posterior.names), first.shape[1])
        if name == "credible_sets":
            return tables.abridged(self.credible_sets, top)
        if name == "models":
            listed = self.fit.posterior.models.listed
            first = tables.models_table(self.fit.posterior, min(top, listed))
            return Excerpt(first, listed, first.shape[1])
        if name == "coefficients":
            return tables.clearest(self.coefficients, top)
        return tables.likeliest(self.sizes, top) if name == "sizes" else super().excerpt(name, top)

    @property
    def headline(self) -> str:
        return headline_of(self.fit)

    @property
    def notes(self) -> tuple[str, ...]:
        notes = (*self.fit.doubts, *self.row_counts.notes(), *self.method_notes, *self.fit.remarks)
        # A variable that is a set by itself spares the search.
        if self.fit.posterior.estimate.pip.max() >= _SET_LEVEL or self._sets:
            return notes
        return (*notes, self._no_set_note)

    @cached_property
    def _sets(self) -> list[CredibleSet]:
        return credible_sets(self.fit.posterior, _SET_LEVEL, _SET_CORRELATION)

    @cached_property
    def _no_set_note(self) -> str:
        kept = self.fit.posterior.correlations
        if none_exists(self.fit.posterior, _SET_LEVEL, _SET_CORRELATION):
            return _NO_SET
        among = f" of the {len(kept.candidates):,} whose correlations this result holds"
        return _NO_SET_FOUND.format(among=among if kept.omitted > 1 - _SET_LEVEL else "")

    def _scorer(self, outputs: tuple[str, ...], function: Any, **arguments: object) -> Scorer:
        return DrawScorer(self.fit.coefficients.predictive, outputs, partial(function, **arguments))
