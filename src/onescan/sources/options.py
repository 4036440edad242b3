"""How to open a location."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypedDict


class TextOptions(TypedDict, total=False):
    """What settles a text file or workbook whose form cannot be told from its content."""

    separator: str | None
    decimal: str | None
    thousands: str | None
    encoding: str | None
    header: bool | None
    skip: int | None
    na: str | Iterable[str] | None
    sheet: str | None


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
