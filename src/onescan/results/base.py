"""What every fitted model declares once, for its `repr`, the command line's tables and JSON."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import pandas as pd

from onescan.core.archive import Saveable
from onescan.output.printable import printable_lines
from onescan.output.text import Excerpt, table_text

TOP_ROWS = 20
_REPR_WIDTH = 100


class Table(NamedTuple):
    """A member that builds a DataFrame on each access, or gives None where it does not apply."""

    name: str
    title: str
    shown: bool = True
    # The rows shown unless the user asks for another number.
    top: int = TOP_ROWS


class Result(Saveable, ABC):
    """The base of a `@stored(tag) @dataclass(frozen=True, eq=False, repr=False)` of plain arrays.

    `SCALARS` names the members that hold a number, a text, or tuples and mappings of those.
    """

    SCALARS: ClassVar[tuple[str, ...]]
    TABLES: ClassVar[tuple[Table, ...]]
    # The table to write when only a file is named, if not the first.
    MAIN_TABLE: ClassVar[str | None] = None

    @property
    @abstractmethod
    def headline(self) -> str:
        """What was fitted and how well, in a line or two."""

    @property
    @abstractmethod
    def notes(self) -> tuple[str, ...]:
        """What was left out, and what to beware of."""

    def member(self, name: str) -> Any:
        """The value of one of `SCALARS` or `TABLES`."""
        return getattr(self, name)

    def excerpt(self, name: str, top: int) -> Excerpt | None:
        """The part of a table to show. A result may pick better rows than the first."""
        frame: pd.DataFrame | None = self.member(name)
        return None if frame is None else Excerpt.of(frame, top)

    def text(
        self, tables: tuple[str, ...] = (), top: int | None = None, width: int = _REPR_WIDTH
    ) -> str:
        """The headline and the tables named, or else those shown by default."""
        parts = [printable_lines(self.headline)]
        for table in self.TABLES:
            if table.name in tables if tables else table.shown:
                excerpt = self.excerpt(table.name, table.top if top is None else top)
                if excerpt is not None and (tables or excerpt.rows):
                    parts.append(f"{table.title}\n{table_text(excerpt, width)}")
        return "\n\n".join(parts)

    def __repr__(self) -> str:
        return "\n\n".join(filter(None, [self.text(), printable_lines("\n".join(self.notes))]))
