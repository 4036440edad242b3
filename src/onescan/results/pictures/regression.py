"""A regression in pictures and in words."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from onescan.core.words import counted
from onescan.models.regression import without_baselines
from onescan.output.plots.canvas import Canvas, NothingToDrawError
from onescan.output.plots.estimates import intervals
from onescan.output.plots.labels import cut_note, short
from onescan.output.text import number_text
from onescan.results.pictures.account import (
    Account,
    Measure,
    Picture,
    Verdict,
    held_out,
    in_words,
    percent,
)
from onescan.results.regression import Regression

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_TOLD = 3


def coefficients(fit: Regression, canvas: Canvas, *, top: int = 20, scale: bool = True) -> "Axes":
    slopes = _slopes(fit)
    if slopes.empty:
        raise NothingToDrawError("The regression has only an intercept.")
    shown = slopes.head(top)
    table = shown[["estimate", "lower", "upper"]].mul(shown["sd"] if scale else 1, axis="index")
    step = "standard deviation" if scale else "unit"
    label = f"Change in {short(fit.y, 20)} for one {step} more"
    return intervals(
        canvas,
        table.assign(clear=shown["clear"]),
        label + cut_note(len(table), len(slopes), "clearest"),
    )


def _slopes(fit: Regression) -> pd.DataFrame:
    """The estimated slopes, clearest first, with their columns' `sd` and which are `clear`."""
    columns = fit.fit.columns
    spread = np.sqrt(columns.squares[without_baselines(columns.terms)] / (fit.n - 1))
    table = fit.coefficients.iloc[1:].assign(sd=spread).dropna(subset="estimate")
    # Not from the interval, which in a perfect fit has no width, even about a rounding error.
    table["clear"] = table["p"] < 1 - fit.level
    return table.sort_values("t", key=np.abs, ascending=False, kind="stable")


def _finding(fit: Regression) -> list[str]:
    slopes, level = _slopes(fit), f"{100 * fit.level:g}%"
    if slopes.empty:
        return [f"No predictor could be estimated, so the model is just the mean of {fit.y}."]
    clear = slopes[slopes["clear"]]
    told = [
        f"A linear model with {counted(len(slopes), 'predictor')} explains {percent(fit.r2)} "
        f"of the variance of {fit.y}. Its typical error is {number_text(fit.sigma)}.",
        *held_out(fit.cross_validation),
    ]
    if clear.empty:
        return [
            *told,
            f"No single predictor has a clear effect: every {level} interval includes 0.",
        ]
    told.append(f"The {level} interval excludes 0 for {in_words(list(clear.index))}.")
    for name, row in clear.head(_MOST_TOLD).iterrows():
        is_number = name in fit.fit.columns.terms.numbers
        step = f"one unit more of {name}" if is_number else f"{name}, against the first level,"
        estimate, lower, upper = map(number_text, row[["estimate", "lower", "upper"]])
        told.append(
            f"With the others held fixed, {step} goes with a change of "
            f"{estimate} in {fit.y} (from {lower} to {upper})."
        )
    return told


def _verdict(fit: Regression) -> Verdict:
    if fit.ill_conditioned:
        reasons = [note for note in fit.notes if note.startswith("Ill-conditioned")]
        return Verdict(False, "Ill-conditioned: do not trust these coefficients.", reasons=reasons)
    return Verdict(True, "There was nothing to converge: least squares is solved exactly.")


ACCOUNT = Account(
    title=lambda fit: f"Regression of {fit.y}",
    finding=_finding,
    verdict=_verdict,
    pictures={
        "coefficients": Picture(
            coefficients,
            "Each predictor's effect with its interval, on a scale that lets them be compared. "
            "A grey interval includes 0. The table below is in the data's own units.",
        )
    },
    caveat="These are associations, and do not show cause.",
    key="se is the standard error of the estimate, and lower and upper are the ends of its "
    "interval. p is the p-value against no effect.",
    measure=Measure(lambda fit: _slopes(fit)["t"], "t statistic"),
)
