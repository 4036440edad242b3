"""What every fitted model declares once, for its `repr`, tables, JSON, pictures and report."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import pandas as pd

from onescan.core.archive import Saveable
from onescan.core.atomic import PathLike
from onescan.core.inputs import inputs_of
from onescan.core.markup import for_notebook, paragraphs
from onescan.core.printable import printable_lines
from onescan.output.html import table_html
from onescan.output.text import Excerpt, table_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

TOP_ROWS = 20
_REPR_WIDTH = 100


class Table(NamedTuple):
    """A member that builds a DataFrame on each access, or gives None where it does not apply."""

    name: str
    title: str
    shown: bool = True
    # The rows shown unless the user asks for another number.
    top: int = TOP_ROWS


class Pictured:
    """Gives a result, or a result for each group, its pictures and its report."""

    def plot(self, kind: str | None = None, ax: "Axes | None" = None, **options: Any) -> "Axes":
        """Draw a picture on `ax`, or on a new figure, and return its Matplotlib axes.

        A PCA has scree, loadings, scores and biplot. A regression has coefficients. A selection has
        inclusion, models, sizes, trace, pairs and survival. A sensitivity has path, and groups have
        comparison. The first is the default. `top` sets how many variables a picture shows, and
        scores, biplot and survival take `data`.
        """
        from onescan.results.pictures import plot

        return plot(self, kind, ax, options)

    def report(self, path: PathLike) -> None:
        """Write one self-contained HTML page, with the finding, the pictures and the tables."""
        from onescan.results.report import write_report

        inputs_of(self).check_output(path)
        write_report(self, path)


@dataclass(frozen=True, eq=False, repr=False)
class Result(Pictured, Saveable, ABC):
    """The base of a `@stored(tag) @dataclass(frozen=True, eq=False, repr=False)` of plain arrays.

    `SCALARS` names the members that hold a number, a text, or tuples and mappings of those.
    """

    # The command or the Python call that gave this result, with no password in it.
    call: str | None = field(default=None, kw_only=True)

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

    def excerpts(
        self, tables: tuple[str, ...] = (), top: int | None = None
    ) -> Iterator[tuple[str, Excerpt]]:
        """The title and top rows of the tables named, or else of those shown by default."""
        for table in self.TABLES:
            if table.name in tables if tables else table.shown:
                excerpt = self.excerpt(table.name, table.top if top is None else top)
                if excerpt is not None and (tables or excerpt.rows):
                    yield table.title, excerpt

    def text(
        self, tables: tuple[str, ...] = (), top: int | None = None, width: int = _REPR_WIDTH
    ) -> str:
        """The headline and the tables."""
        shown = self.excerpts(tables, top)
        parts = (f"{title}\n{table_text(excerpt, width)}" for title, excerpt in shown)
        return "\n\n".join([printable_lines(self.headline), *parts])

    def __repr__(self) -> str:
        return "\n\n".join(filter(None, [self.text(), printable_lines("\n".join(self.notes))]))

    def _repr_html_(self) -> str:
        tables = (table_html(*titled) for titled in self.excerpts())
        return for_notebook(paragraphs([self.headline]), *tables, paragraphs(self.notes))
