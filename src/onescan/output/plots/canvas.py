"""The axes that a plot is drawn on."""

import io
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

from onescan.core.errors import Error
from onescan.core.extras import import_extra

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Takes a height in inches, and returns the user's axes or those of a new figure that high.
Canvas: TypeAlias = "Callable[[float], Axes]"

WIDTH, HEIGHT = 8.0, 3.6
BLUE, ORANGE, GREY, INK = "#2b6ca3", "#d9730d", "#8a93a0", "#1c2430"
# Okabe and Ito's colours, which colour-blind readers can tell apart.
PALETTE = (BLUE, ORANGE, "#009e73", "#cc79a7", "#56b4e9", "#e69f00", "#6b4c9a", "#555555")
# Text stays text, for searching and for scripts that Matplotlib's font lacks.
_SVG_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "onescan"}
# Inches, with room for a browser whose font is a little wider.
_MARGIN = {"figure.constrained_layout.w_pad": 0.08}


class NothingToDrawError(Error):
    """The result has nothing for this plot, which a report then leaves out."""


def height_of(rows: int) -> float:
    return 1.0 + 0.25 * max(rows, 3)


def on_screen(ax: "Axes | None") -> Canvas:
    """The user's axes, or else a new figure that pyplot and notebooks will show."""
    import_extra("matplotlib", "plot")
    from matplotlib.axes import Axes

    if ax is not None and not isinstance(ax, Axes):
        raise Error(f"`ax` must be one Matplotlib Axes, not a {type(ax).__name__}.")

    def canvas(height: float) -> Axes:
        if ax is not None:
            return ax
        from matplotlib import pyplot

        return _despined(pyplot.figure(figsize=(WIDTH, height), layout="constrained").subplots())

    return canvas


def as_svg(draw: Callable[[Canvas], object]) -> str:
    """The plot as an element of a page, the same whatever the user's style and backend."""
    from matplotlib import style
    from matplotlib.figure import Figure

    with style.context(["default", _SVG_STYLE, _MARGIN]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure, svg = Figure(layout="constrained"), io.StringIO()

        def canvas(height: float) -> "Axes":
            figure.set_size_inches(WIDTH, height)
            return _despined(figure.subplots())

        draw(canvas)
        figure.savefig(
            svg, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
        )
    text = svg.getvalue()
    return text[text.index("<svg") :]


def _despined(ax: "Axes") -> "Axes":
    ax.spines[["top", "right"]].set_visible(False)
    return ax
