"""A PCA in pictures and in words."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from onescan.core.errors import DataError, Error
from onescan.core.words import counted
from onescan.output.plots import components as draw
from onescan.output.plots.canvas import Canvas, NothingToDrawError
from onescan.output.plots.grid import heat_map
from onescan.output.plots.labels import cut_note
from onescan.results.pca import PCA
from onescan.results.pictures.account import Account, Measure, Picture, Verdict, in_words, percent
from onescan.results.scoring import ScoringJob

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ROWS = 100_000
_COMPONENTS_SHOWN, _COMPONENTS_TOLD = 6, 3
_MOST_OF_IT = 0.9


def scree(pca: PCA, canvas: Canvas, *, top: int = 30) -> "Axes":
    return draw.scree(canvas, pca.explained, top)


def loadings(
    pca: PCA, canvas: Canvas, *, top: int = 20, components: int | Iterable[int] | None = None
) -> "Axes":
    first = range(1, min(_COMPONENTS_SHOWN, len(pca.variances)) + 1)
    table = _loadings(pca, _places(pca, first if components is None else components))
    # Each component in turn names its largest, so that the first do not crowd out the rest.
    ranked = np.argsort(-table.abs().to_numpy(), axis=0, kind="stable")[:top]
    rows = np.sort(pd.unique(ranked.ravel())[:top])
    ax = heat_map(canvas, table.iloc[rows], "Loading")
    ax.set_xlabel(cut_note(len(rows), len(table), "largest").strip())
    return ax


def scores(
    pca: PCA,
    canvas: Canvas,
    *,
    data: object = None,
    components: Iterable[int] = (1, 2),
    color: str | None = None,
    where: str | None = None,
) -> "Axes":
    places, whole = _pair(pca, components), pca.linear_map
    titles = tuple(f"PC{at + 1} ({pca.explained.iloc[at]:.1%})" for at in places)
    two = replace(whole, weights=whole.weights[:, places], intercept=np.zeros(2), outputs=titles)
    job = ScoringJob.of({(): two}, (), data, {"where": where})
    if color is not None:
        copies = {"color": job.source.names.one(color)}
        job = replace(job, scoring=replace(job.scoring, copies=copies), measures=[*copies.values()])
    sample, rows = _sample(job, titles)
    classes = None if color is None else sample["color"].rename(color)
    return draw.scores(canvas, sample[list(titles)], rows, classes)


def biplot(
    pca: PCA,
    canvas: Canvas,
    *,
    data: object = None,
    components: Iterable[int] = (1, 2),
    color: str | None = None,
    where: str | None = None,
    top: int = 10,
) -> "Axes":
    places = _pair(pca, components)
    numbers = [at + 1 for at in places]
    ax = scores(pca, canvas, data=data, components=numbers, color=color, where=where)
    draw.arrows(ax, _loadings(pca, places), top)
    return ax


def _loadings(pca: PCA, places: list[int]) -> pd.DataFrame:
    labels = list(pca.fit.columns.terms.labels)
    return pd.DataFrame(pca.fit.directions[:, places], labels, pca.variances.index[places])


def _places(pca: PCA, components: int | Iterable[int]) -> list[int]:
    count = len(pca.variances)
    numbers = list(components) if isinstance(components, Iterable) else [components]
    if not numbers or not all(isinstance(one, Integral) and 1 <= one <= count for one in numbers):
        raise Error(f"`components` must be numbers from 1 to {count:,}, not {components!r}.")
    return [int(number) - 1 for number in numbers]


def _pair(pca: PCA, components: Iterable[int]) -> list[int]:
    if len(pca.variances) < 2:
        raise NothingToDrawError("This picture needs two components, and the PCA has one.")
    if len(places := _places(pca, components)) != 2 or places[0] == places[1]:
        raise Error(f"`components` must be two, such as (1, 2), not {components!r}.")
    return places


def _sample(job: ScoringJob, outputs: Sequence[str]) -> tuple[pd.DataFrame, int]:
    """An even sample of the complete rows, in random order, and how many there were."""
    rng, held, size, rows, cutoff = np.random.default_rng(0), [], 0, 0, 1.0
    with closing(job.batches()) as batches:
        for batch in batches:
            complete = batch.to_pandas().dropna(subset=outputs)
            lots = rng.random(len(complete))
            held.append(complete.set_axis(lots)[lots < cutoff])
            rows, size = rows + len(complete), size + len(held[-1])
            if size > 2 * _MOST_ROWS or len(held) > 100:
                held = [pd.concat(held).sort_index().iloc[:_MOST_ROWS]]
                size = len(held[0])
                cutoff = held[0].index[-1] if size == _MOST_ROWS else cutoff
    if not rows:
        raise DataError("`data` has no row with a value in every column of the PCA.")
    return pd.concat(held).sort_index().iloc[:_MOST_ROWS], rows


def _finding(pca: PCA) -> list[str]:
    shares, width = pca.explained.to_numpy(), len(pca.fit.directions)
    enough = min(int(np.searchsorted(shares.cumsum(), _MOST_OF_IT)) + 1, len(shares))
    told = [
        f"{counted(enough, 'component')} {'holds' if enough == 1 else 'hold'} "
        f"{percent(shares[:enough].sum())} of the variation in {counted(width, 'column')}."
    ]
    for at, (name, weights) in enumerate(
        _loadings(pca, [*range(enough)][:_COMPONENTS_TOLD]).items()
    ):
        largest = weights.abs().nlargest(4)
        named = [
            f"{label} ({weights[label]:+#.2g})"
            for label in largest.index[largest >= largest.max() / 3]
        ]
        told.append(f"{name} holds {percent(shares[at])}, and draws most on {in_words(named)}.")
    if pca.scale:
        return [*told, "Each column was scaled to the same spread, so units do not matter."]
    return [*told, "The columns were not scaled, so those with the widest spread count for most."]


ACCOUNT = Account(
    title=lambda pca: "Principal components",
    finding=_finding,
    verdict=lambda pca: Verdict(True, "There was nothing to converge: the components are exact."),
    pictures={
        "scree": Picture(scree, "How much of the variation each component holds."),
        "loadings": Picture(
            loadings,
            "What each component is made of. Variables of one colour rise and fall together along "
            "it, and those of the other colour go the other way.",
        ),
        "scores": Picture(scores),
        "biplot": Picture(biplot),
    },
    key="A loading is a variable's weight in a component. Each column of loadings has length 1.",
    measure=Measure(lambda pca: _loadings(pca, [0]).iloc[:, 0], "Loading on PC1"),
)
