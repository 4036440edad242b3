"""What a kind of result must supply to be drawn and reported."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from onescan.core.errors import Error

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Each has a module here, of its name in lower case, with an `ACCOUNT`.
_KINDS = ("PCA", "Regression", "Selection", "Sensitivity")


class Picture(NamedTuple):
    """`draw` takes the result, a canvas and its options. A report shows those with a caption."""

    draw: "Callable[..., Axes]"
    caption: str | None = None


class Verdict(NamedTuple):
    """Whether the computation can be trusted. `reasons` are those of the notes that say why not."""

    sound: bool
    brief: str
    detail: str = ""
    reasons: Sequence[str] = ()

    @property
    def text(self) -> str:
        return f"{self.brief} {self.detail}".strip()


class Measure(NamedTuple):
    """A number for each variable, by which groups can be compared."""

    of: "Callable[[Any], pd.Series[float]]"
    name: str
    limits: tuple[float, float] | None = None


@dataclass(frozen=True)
class Account:
    title: Callable[[Any], str]
    # Paragraphs in plain words, the main point first.
    finding: Callable[[Any], Sequence[str]]
    verdict: Callable[[Any], Verdict]
    # The first is the default.
    pictures: Mapping[str, Picture]
    # What the tables' column names mean.
    key: str
    measure: Measure
    # How not to read the finding.
    caveat: str = ""


def account_of(kind: type) -> Account:
    if kind.__name__ not in _KINDS:
        raise Error("Pictures and reports are of fitted models. Use pca, regress or select.")
    account: Account = import_module(f"{__package__}.{kind.__name__.lower()}").ACCOUNT
    return account


def in_words(items: Sequence[str], most: int = 8) -> str:
    """`a, b and c`, or `a, b and 7 more`."""
    shown = [*items[:most], *[f"{len(items) - most:,} more"] * (len(items) > most)]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def percent(share: float) -> str:
    """Rounding must not claim all or nothing."""
    return "over 99%" if share > 0.99 else "under 1%" if share < 0.01 else f"{share:.0%}"


def held_out(validation: pd.DataFrame | None) -> list[str]:
    if validation is None:
        return []
    rmse, r2 = validation[["rmse", "r2"]].iloc[-1]
    gain = f"explains {percent(r2)} of the variance" if r2 > 0 else "does no better than the mean"
    return [f"On rows held out from the fit, it {gain}, with a typical error of {rmse:,.4g}."]
