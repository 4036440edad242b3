"""How to open a location."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypedDict

from onescan.core.errors import Error


class TextOptions(TypedDict, total=False):
    """What settles a text file or workbook whose form cannot be told from its content."""

    separator: str | None
    decimal: str | None
    thousands: str | None
    encoding: str | None
    header: bool | None
    skip: int | None
    skip_after_header: int | None
    skip_footer: int | None
    row_names: bool | None
    quotes: bool | None
    comments: bool | None
    na: str | Iterable[str] | None
    zero: str | Iterable[str] | None
    sheet: str | None


COUNTS = ("skip", "skip_after_header", "skip_footer")
SWITCHES = ("header", "row_names", "quotes", "comments")


@dataclass(frozen=True)
class Opening:
    """The arguments of `onescan.source`, for the module that knows the location's kind."""

    text: TextOptions
    table: str | None = None
    query: str | None = None
    id: str | None = None
    transposed: bool = False
    method: str = "auto"
    # The sample, variable and value columns of a wide matrix stored one cell to a row.
    long: tuple[str, str, str] | None = None
    # Applied by `open_location`, so a source's own module never sees it.
    where: str | None = None

    def given(self) -> dict[str, object]:
        """The options that are not at their defaults, by the names that users type."""
        plain = Opening({})
        own = {name: value for name, value in vars(self).items() if value != getattr(plain, name)}
        own.pop("text", None)
        return {**own, **self.text}

    def allow_only(self, place: str, *options: str) -> None:
        """Refuse every other option, which `place` would otherwise ignore."""
        for name in self.given():
            if name not in options:
                raise Error(f"`{name}` does not apply to {place}. Leave it out.")
