"""Which pictures each kind of result has, and what its report says of it."""

import inspect
from collections.abc import Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any

from onescan.core.errors import Error
from onescan.core.words import listed
from onescan.output.plots.canvas import on_screen
from onescan.results.groups import Groups
from onescan.results.pictures.account import Picture, account_of
from onescan.results.pictures.groups import COMPARISON

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ROWS = 200


def plot(result: object, kind: str | None, ax: "Axes | None", options: Mapping[str, Any]) -> "Axes":
    grouped = isinstance(result, Groups)
    pictures = {"comparison": COMPARISON} if grouped else account_of(type(result)).pictures
    kind = next(iter(pictures)) if kind is None else kind
    if not isinstance(kind, str) or kind not in pictures:
        asked = repr(kind) if isinstance(kind, str) else f"named by a {type(kind).__name__}"
        hint = " For the others, pick one group: groups[key].plot()." * grouped
        raise Error(f"There is no picture {asked}. `kind` is one of {listed(pictures, 10)}.{hint}")
    _check_options(kind, pictures[kind], options)
    return pictures[kind].draw(result, on_screen(ax), **options)


def _check_options(kind: str, picture: Picture, options: Mapping[str, Any]) -> None:
    parameters = inspect.signature(picture.draw).parameters
    known = [name for name, one in parameters.items() if one.kind is one.KEYWORD_ONLY]
    if unknown := [name for name in options if name not in known]:
        takes = f"It takes {listed(known)}." if known else "It takes none."
        raise Error(f"The picture {kind!r} has no option {listed(unknown)}. {takes}")
    if "data" in known and options.get("data") is None:
        raise Error(f"The picture {kind!r} shows rows, which a result lacks. Give them as `data`.")
    for name in options.keys() & {"top", "models"}:
        if not (isinstance(count := options[name], Integral) and 1 <= int(count) <= _MOST_ROWS):
            raise Error(f"`{name}` must be a whole number from 1 to {_MOST_ROWS}, not {count!r}.")
