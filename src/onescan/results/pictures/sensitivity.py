"""A selection's sensitivity to its priors, in pictures and in words."""

from typing import TYPE_CHECKING

import pandas as pd

from onescan.core.words import counted
from onescan.output.plots.canvas import Canvas
from onescan.output.plots.estimates import paths
from onescan.output.plots.labels import cut_note
from onescan.results.pictures.account import Account, Measure, Picture, Verdict, in_words, percent
from onescan.results.sensitivity import Sensitivity

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def path(found: Sensitivity, canvas: Canvas, *, top: int = 8) -> "Axes":
    table = found.inclusion
    shown = table.loc[table.max(axis="columns").nlargest(top).index]
    note = cut_note(len(shown), len(table), "likeliest")
    return paths(canvas, shown, _runs(found.settings), f"Priors{note}")


def _runs(settings: pd.DataFrame) -> list[int]:
    """Where a new run of settings starts. Along a run, one prior moves and the other stays."""
    changed = (settings != settings.shift())[["prior", "model_prior"]].to_numpy()
    starts, moving = [0], None
    for at, step in enumerate(map(tuple, changed[1:]), 1):
        if all(step) or settings.index[at - 1] == "default" or moving not in (None, step):
            starts.append(at)
        moving = None if starts[-1] == at else step
    return starts


def _finding(found: Sensitivity) -> list[str]:
    table, sizes = found.inclusion, found.settings["mean_size"]
    low, high = table.min(axis="columns"), table.max(axis="columns")

    def ranges(names: "pd.Index[str]") -> str:
        return in_words(
            [f"{name} ({percent(low[name])} to {percent(high[name])})" for name in names]
        )

    steady, moved = table.index[low > 0.5], table.index[(low <= 0.5) & (high > 0.5)]
    under = f"under all {counted(table.shape[1], 'setting')} of the priors"
    told = [
        f"In the model {under}: {ranges(steady)}."
        if len(steady)
        else f"No variable is in the model {under}."
    ]
    if len(moved):
        told.append(f"The answer depends on the priors for {ranges(moved)}.")
    return [
        *told,
        f"The average number of variables runs from {sizes.min():.1f} to {sizes.max():.1f}. "
        "A variable counts as in the model where its probability is over 50%.",
    ]


def _verdict(found: Sensitivity) -> Verdict:
    settings = found.settings
    if doubtful := list(settings.index[~settings["converged"]]):
        return Verdict(
            False, f"Not converged: do not rely on the results for {in_words(doubtful)}."
        )
    if not (error := settings["mcse"].max()):
        return Verdict(True, "No setting leaves any Monte Carlo error.")
    detail = f"The largest Monte Carlo error of any probability is {error:.2g}."
    return Verdict(True, "Every setting converged.", detail)


ACCOUNT = Account(
    title=lambda found: f"Do the priors change the answer for {found.y}?",
    finding=_finding,
    verdict=_verdict,
    pictures={
        "path": Picture(
            path,
            "The probability that each variable belongs in the model, under each setting of the "
            "priors. A finding is robust if it stays above the dashed line.",
        )
    },
    key="mcse is the largest Monte Carlo error of any probability under that setting.",
    measure=Measure(
        lambda found: found.inclusion.min(axis="columns"), "Least inclusion probability", (0, 1)
    ),
)
