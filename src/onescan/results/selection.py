"""The variable selection that users hold."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Real
from typing import Any, Unpack

import numpy as np
import pandas as pd

from onescan.core.archive import stored
from onescan.core.arrays import Ints
from onescan.core.errors import Error
from onescan.core.words import counted
from onescan.models.linear_map import LinearMap, Scorer
from onescan.models.selection import joint, predictive
from onescan.models.selection.fit import SelectionFit
from onescan.models.selection.predictive import DrawScorer
from onescan.models.validation import CrossValidation
from onescan.output.text import Excerpt
from onescan.results.base import Table
from onescan.results.draws import Draws
from onescan.results.scoring import Predictor, ScoreOptions, checked_level, score
from onescan.results.validation import VALIDATION_TABLE, validation_table
from onescan.summary.summary import whole_if_possible
from onescan.summary.tally import Tally

_FEWEST_DRAWS_FOR_A_RATIO = 40
_PREDICTIONS = {
    "gaussian": predictive.mean_between,
    "survival": predictive.median_time,
    "probit": predictive.chance_of_one,
}


@stored("selection")
@dataclass(frozen=True, eq=False, repr=False)
class Selection(Predictor):
    """The posterior over which variables matter, and the average of the models under it."""

    fit: SelectionFit
    tally: Tally
    # How the candidates were chosen, and what to know of the cross-validation.
    method_notes: tuple[str, ...] = ()
    # For a join, the candidates of each file, as places in the posterior's names.
    files: Mapping[str, Ints] = field(default_factory=dict)
    validation: CrossValidation | None = None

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

    y = property(lambda self: self.fit.outcome.y)
    family = property(lambda self: self.fit.outcome.family)
    event = property(lambda self: self.fit.outcome.event)
    positive = property(lambda self: self.fit.outcome.positive)
    always = property(lambda self: self.fit.always)
    dropped = property(lambda self: self.tally.dropped)
    prior = property(lambda self: self.fit.method.prior)
    model_prior = property(lambda self: self.fit.method.model_prior)
    candidates = property(lambda self: self.fit.method.candidates)
    max_size = property(lambda self: self.fit.method.max_size)
    sampler = property(lambda self: self.fit.method.sampler)
    chains = property(lambda self: self.fit.method.chains)
    sweeps = property(lambda self: self.fit.method.sweeps)
    burn = property(lambda self: self.fit.method.burn)
    seed = property(lambda self: self.fit.method.seed)
    interrupted = property(lambda self: self.fit.method.interrupted)
    sigma = property(lambda self: self.fit.coefficients.sigma)

    @property
    def n(self) -> int | float:
        return whole_if_possible(self.fit.n)

    @property
    def events(self) -> int | None:
        """For survival and probit, the rows that have the `positive` value."""
        return None if self.family == "gaussian" else self.fit.outcome.positives

    @property
    def converged(self) -> bool:
        """If not, the first of `notes` says why."""
        return not self.fit.doubts

    @property
    def inclusion(self) -> pd.DataFrame:
        """Each variable's posterior inclusion probability, its Monte Carlo error and R-hat."""
        found, order = self.fit.posterior.estimate, self._best_first()
        columns = {"pip": found.pip[order], "mcse": found.mcse[order], "rhat": found.rhat[order]}
        table = pd.DataFrame(columns, self._names(order))
        if self.files:
            files = np.full(len(order), None)
            for file, places in self.files.items():
                files[places] = file
            table["file"] = files[order]
        return table

    @property
    def coefficients(self) -> pd.DataFrame:
        """Posterior means and SDs, counting a coefficient as 0 in the models that lack it."""
        averaged = self.fit.coefficients
        return pd.DataFrame({"mean": averaged.mean, "sd": averaged.sd}, list(averaged.labels))

    @property
    def time_ratios(self) -> pd.DataFrame | None:
        """For survival, exp(coefficient) given that its variable is in, with a 95% interval."""
        if self.family != "survival":
            return None
        pip = dict(zip(self.fit.posterior.names, self.fit.posterior.estimate.pip, strict=True))
        with np.errstate(over="ignore"):
            rows = {
                label: (pip.get(variable, 1.0), *np.exp(np.quantile(slopes, [0.5, 0.025, 0.975])))
                for label, variable, slopes in self.fit.coefficients.given_inclusion()
                if len(slopes) >= _FEWEST_DRAWS_FOR_A_RATIO
            }
        table = pd.DataFrame([*rows.values()], list(rows), ["pip", "ratio", "lower", "upper"])
        return table.sort_values("pip", ascending=False, kind="stable")

    @property
    def models(self) -> pd.DataFrame:
        return self._models(self.fit.posterior.models.listed)

    @property
    def sizes(self) -> pd.DataFrame:
        """For each number of variables, its probability and the best R² seen."""
        posterior = self.fit.posterior
        seen = np.flatnonzero(~np.isnan(posterior.size_r2))
        columns = {
            "probability": posterior.size_probability[seen],
            "max_r2": posterior.size_r2[seen],
        }
        return pd.DataFrame(columns, seen)

    @property
    def credible_sets(self) -> pd.DataFrame:
        return self.credible_sets_at()

    def credible_sets_at(self, level: float = 0.95, min_correlation: float = 0.5) -> pd.DataFrame:
        """Sets of mutually correlated variables, each holding one that matters with chance `level`."""
        if not (isinstance(min_correlation, Real) and 0 <= min_correlation <= 1):
            raise Error(f"`min_correlation` must be from 0 to 1, not {min_correlation!r}.")
        sets = joint.credible_sets(
            self.fit.posterior, checked_level(level, "level"), min_correlation
        )
        rows = [(tuple(self._names(members)), *rest) for members, *rest in sets]
        return _ranked(pd.DataFrame(rows, columns=["variables", "coverage", "min_correlation"]))

    @property
    def pairs(self) -> pd.DataFrame:
        """A positive `association` means chosen together, and a negative one instead of each other."""
        first, second, both, apart, association = joint.pairs(self.fit.posterior)
        names = {"first": self._names(first), "second": self._names(second)}
        chances = {"together": both, "if_independent": apart, "association": association}
        return _ranked(pd.DataFrame(names | chances))

    @property
    def median_model(self) -> tuple[str, ...]:
        """The variables that are more likely in than out."""
        order = self._best_first()
        return tuple(self._names(order[self.fit.posterior.estimate.pip[order] > 0.5]))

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
        return (
            linear if self.family == "gaussian" else replace(linear, outputs=("linear_predictor",))
        )

    @property
    def binary(self) -> tuple[str, ...]:
        return self.fit.coefficients.binary

    def scorer(self, interval: float | None = None) -> Scorer:
        if interval is None and self.family != "gaussian":
            return self._scorer(("prediction",), _PREDICTIONS[self.family], chances=())
        return super().scorer(interval)

    def interval_scorer(self, level: float) -> Scorer:
        chances = ((1 - level) / 2, (1 + level) / 2)
        return self._scorer(
            ("prediction", "lower", "upper"), _PREDICTIONS[self.family], chances=chances
        )

    def survival(
        self, data: object, times: Iterable[float], **options: Unpack[ScoreOptions]
    ) -> Any:
        """Each row's survival curve: a column `S(t)` with its chance of outliving each time."""
        return score(self.survival_scorer(times), data, **options)

    def survival_scorer(self, times: Iterable[float]) -> Scorer:
        if self.family != "survival":
            raise Error("Survival curves need a model of survival times, fitted with `event`.")
        asked = tuple(dict.fromkeys(np.atleast_1d(np.asarray(times, dtype=object)).tolist()))
        if not asked or not all(isinstance(time, Real) and 0 <= time < np.inf for time in asked):
            raise Error(f"`times` must be numbers of 0 or more, such as [365, 730], not {times!r}.")
        return self._scorer(
            tuple(f"S({time:.15g})" for time in asked), predictive.survival_at, times=asked
        )

    def excerpt(self, name: str, top: int) -> Excerpt | None:
        if name == "models":
            listed = self.fit.posterior.models.listed
            return Excerpt(self._models(min(top, listed)), listed, 4)
        if name == "coefficients" and len(table := self.coefficients) > top:
            strength = (table["mean"] / table["sd"]).abs().fillna(0).to_numpy()
            rows = np.sort(np.argsort(-np.r_[np.inf, strength[1:]], kind="stable")[:top])
            return Excerpt(table.iloc[rows], *table.shape, which="clearest")
        if name == "sizes" and len(table := self.sizes) > top:
            return Excerpt(
                table.nlargest(top, "probability").sort_index(), *table.shape, "likeliest"
            )
        return super().excerpt(name, top)

    @property
    def headline(self) -> str:
        method, outcome = self.fit.method, self.fit.outcome
        rows = counted(self.n, "row")
        if self.family == "survival":
            rows += f" with {counted(outcome.positives, 'event')} ({outcome.event} = {outcome.positive})"
        elif self.family == "probit":
            rows += f", {outcome.positives:,} with {self.y} = {outcome.positive}"
        what = {
            "gaussian": "Selection",
            "survival": "Log-normal survival selection",
            "probit": "Probit selection",
        }
        how = f"Exact, over {counted(method.models_visited, 'model')}"
        if method.sampler != "exact":
            how = f"Sampler {method.sampler}, {counted(method.chains, 'chain')} of {counted(method.sweeps, 'sweep')}"
        verdict = "NOT CONVERGED" if self.fit.doubts else "converged" * (method.sampler != "exact")
        return "\n".join(
            [
                f"{what[self.family]} for {self.y!r}: {rows}, {counted(method.candidates, 'candidate')}",
                f"Prior {method.prior}, model prior {method.model_prior}"
                + (f", always {', '.join(self.always)}" if self.always else ""),
                f"{how}: {verdict}" if verdict else how,
            ]
        )

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.fit.doubts, *self.tally.notes(), *self.method_notes, *self.fit.remarks)

    def _scorer(self, outputs: tuple[str, ...], function: Any, **arguments: object) -> Scorer:
        return DrawScorer(self.fit.coefficients.predictive, outputs, partial(function, **arguments))

    def _best_first(self) -> Ints:
        return np.argsort(-self.fit.posterior.estimate.pip, kind="stable")

    def _names(self, places: Ints) -> list[str]:
        return [self.fit.posterior.names[at] for at in places.tolist()]

    def _models(self, count: int) -> pd.DataFrame:
        models = self.fit.posterior.models
        members = models.members.take(np.arange(count))
        columns = {
            "variables": [tuple(self._names(own)) for own in members],
            "size": members.sizes.astype(np.int64),
            "probability": models.probability[:count],
            "r2": models.r2[:count],
        }
        return _ranked(pd.DataFrame(columns))


def _ranked(table: pd.DataFrame) -> pd.DataFrame:
    return table.set_axis(pd.RangeIndex(1, len(table) + 1))
