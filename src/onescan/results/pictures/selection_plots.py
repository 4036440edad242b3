"""A selection in pictures."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from onescan.core.arrays import Floats
from onescan.core.errors import DataError
from onescan.models.linear_map import Scorer
from onescan.models.relations import Relations
from onescan.output.plots import estimates, posterior
from onescan.output.plots.canvas import Canvas, NothingToDrawError
from onescan.output.plots.grid import heat_map
from onescan.output.plots.labels import cut_note, short
from onescan.results.scoring import ScoringJob
from onescan.results.selection import Selection
from onescan.sources.base import Block, Kind, Request
from onescan.sources.locate import source
from onescan.summary.terms import Terms

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CURVE_POINTS = 60
# The fewest and the most, unless `top` is given.
_BARS = 10, 20


def inclusion(fit: Selection, canvas: Canvas, *, top: int | None = None) -> "Axes":
    table = fit.inclusion
    visible = int(np.clip((table["pip"] >= 0.01).sum(), *_BARS))
    return estimates.inclusion(canvas, table.head(top or visible), fit.candidates)


def models(fit: Selection, canvas: Canvas, *, top: int = 20, models: int = 30) -> "Axes":
    excerpt = fit.excerpt("models", models)
    assert excerpt is not None
    used = {name for names in excerpt.frame["variables"] for name in names}
    if not used:
        raise NothingToDrawError("The best models have no variable in them.")
    ranked = fit.inclusion.index
    variables = list(ranked[ranked.isin(used)][:top])
    note = cut_note(len(variables), len(used), "likeliest", "variables in them")
    return posterior.model_map(canvas, excerpt.frame, variables, note)


def sizes(fit: Selection, canvas: Canvas) -> "Axes":
    return posterior.sizes(canvas, fit.sizes)


def trace(fit: Selection, canvas: Canvas, *, variable: str | None = None) -> "Axes":
    draws = fit.draws
    if not len(draws):
        raise NothingToDrawError('This selection is exact, with no chain. Ask for sampler="swap".')
    if variable is None:
        values, label = draws.sizes.astype(float), "Variables in the model"
    else:
        values = draws.indicators(variable).any(axis="columns").to_numpy(float)
        label = f"Share with {short(variable, 20)}"
    chains = np.split(values, np.flatnonzero(np.diff(draws.chain)) + 1)
    return posterior.traces(canvas, chains, label)


def pairs(fit: Selection, canvas: Canvas, *, top: int = 12) -> "Axes":
    table = fit.pairs
    if table.empty:
        raise NothingToDrawError("Fewer than two variables are in doubt, so there are no pairs.")
    # The strongest pairs come first, and so lie side by side.
    names = pd.unique(table[["first", "second"]].to_numpy().ravel())
    shown = list(names[: max(top, 2)])
    half = table.pivot(index="first", columns="second", values="association")
    half = half.reindex(index=shown, columns=shown)
    ax = heat_map(canvas, half.fillna(half.T), "Association")
    ax.set_xlabel(cut_note(len(shown), len(names), "most linked", "variables in doubt").strip())
    return ax


def survival(
    fit: Selection,
    canvas: Canvas,
    *,
    data: object = None,
    top: int = 8,
    times: Iterable[float] | None = None,
    where: str | None = None,
) -> "Axes":
    if fit.family != "survival":
        raise NothingToDrawError("Survival curves need survival times, fitted with `event`.")
    if times is None:
        times = np.linspace(0, _horizon(fit, data, where, top), _CURVE_POINTS)
    asked = pd.unique(np.asarray([*times], dtype=object))
    curves = _first_rows(fit.survival_scorer(asked), data, where, top + 1)
    curves = curves.set_axis(asked.astype(float), axis="columns").sort_index(axis="columns")
    note = f"\n(the first {top} complete rows)" * (len(curves) > top)
    return estimates.survival(canvas, curves.head(top), short(fit.y, 50) + note)


def _horizon(fit: Selection, data: object, where: str | None, top: int) -> float:
    """The longest time in the data, or if they have none, well past the longest prediction."""
    table, longest = source(data), 0.0
    if fit.y in table.schema.names and table.schema.kind(fit.y) is Kind.NUMBER:

        def digest(blocks: Iterator[Block]) -> float:
            return max((np.nanmax(block.values, initial=0) for block in blocks), default=0.0)

        longest = table.reduce(Request((fit.y,)), digest, max)
    return float(longest or 2 * _first_rows(fit.scorer(), table, where, top).to_numpy().max())


@dataclass(frozen=True)
class _FirstOfBlock:
    """Scores only a block's first rows, since each curve averages over thousands of draws."""

    scorer: Scorer
    count: int
    terms: Terms
    fills: Mapping[str, float]
    outputs: tuple[str, ...]
    relations: Relations | None

    def __call__(self, matrix: Floats) -> Floats:
        usable = np.isfinite(matrix).all(axis=0)
        if self.relations is not None:
            usable &= ~self.relations.broken(self.terms, matrix).any(axis=0)
        first = np.flatnonzero(usable)[: self.count]
        scores = np.full((len(self.outputs), matrix.shape[1]), np.nan)
        scores[:, first] = self.scorer(matrix[:, first])
        return scores


def _first_rows(scorer: Scorer, data: object, where: str | None, count: int) -> pd.DataFrame:
    few = _FirstOfBlock(scorer, count, scorer.terms, scorer.fills, scorer.outputs, scorer.relations)
    job, found, seen = ScoringJob.of({(): few}, (), data, {"where": where}), [], 0
    with closing(job.labelled_frames()) as frames:
        for frame in frames:
            found.append(frame.dropna())
            if (seen := seen + len(found[-1])) >= count:
                break
    if not seen:
        raise DataError("`data` has no row that the model can predict.")
    return pd.concat(found).head(count)
