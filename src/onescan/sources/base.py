"""What every source provides."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from onescan.core import progress
from onescan.core.arrays import Floats, Ints, take_rows
from onescan.core.errors import ColumnError
from onescan.core.names import Names, without
from onescan.core.threads import ordered_map
from onescan.sources.options import SourceOptions
from onescan.summary.expression import Definitions, is_label, leaves
from onescan.summary.groups import Group
from onescan.summary.likelihood import Derivatives, LikelihoodPass
from onescan.summary.packed import Packed
from onescan.summary.plan import Key, Plan
from onescan.summary.row_counts import RowCounts
from onescan.summary.rows import Rows
from onescan.summary.sandwich import Meat, Sandwich
from onescan.summary.statistic import Statistic

Value = TypeVar("Value")

BLOCK_ROWS = 8192


class Kind(StrEnum):
    """What a column holds. Booleans are numbers."""

    NUMBER = "number"
    TEXT = "text"
    DATE = "date"
    LABEL = "label"
    EMPTY = "empty"
    OTHER = "other"


@dataclass(frozen=True, eq=False)
class Schema(Names):
    """Unique column names, and the kind of each that is not a number.

    At most one column is the LABEL: the rows' ids, never a predictor. `origins` gives the file of
    each column, where a join has several.
    """

    names: tuple[str, ...]
    kinds: Mapping[str, Kind] = field(default_factory=dict)
    origins: Mapping[str, str] = field(default_factory=dict)
    # Columns that describe the rows, such as their ids, and are used only when asked for.
    annotations: frozenset[str] = frozenset()
    # Whether nothing says so but that the label comes first and its values differ.
    label_is_guessed: bool = False
    # A formula's columns, and its terms that have several, as in `Terms`.
    definitions: Definitions = field(default_factory=dict)
    groups: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # Numbers from PLINK's files, where a response may have 1 for a control and 2 for a case.
    phenotypes: frozenset[str] = frozenset()
    # The columns that the layout shows to be markers: a matrix's, or a transposed table's rows.
    markers: tuple[str, ...] = ()
    # As in `Terms`.
    log_cpm: Mapping[str, int] = field(default_factory=dict)

    def with_columns(
        self, definitions: Definitions, groups: Mapping[str, tuple[str, ...]]
    ) -> "Schema":
        read = (leaf for one in definitions.values() for leaf in leaves(one))
        self.check_labels(leaf[1] for leaf in read if leaf[0] == "label")
        kinds = {name: kind for name, kind in self.kinds.items() if name not in definitions}
        kinds |= {name: Kind.TEXT for name, one in definitions.items() if is_label(one)}
        names = (*without(self.names, definitions), *definitions)
        definitions, groups = {**self.definitions, **definitions}, {**self.groups, **groups}
        return replace(self, names=names, kinds=kinds, definitions=definitions, groups=groups)

    def kind(self, name: str) -> Kind:
        return self.kinds.get(name, Kind.NUMBER)

    def check_labels(self, names: Iterable[str]) -> None:
        for name in names:
            if self.kind(name) is Kind.OTHER:
                raise ColumnError(
                    f"Column {name!r} is of a type that cannot give groups or levels."
                )

    @property
    def label(self) -> str | None:
        return next((name for name, kind in self.kinds.items() if kind is Kind.LABEL), None)


@dataclass(frozen=True, eq=False)
class Request:
    """The columns to read: `numbers` as floats, `cells` in their own type. One may be in both.

    No block may have more than `block_rows` rows, unless the source holds them all anyway.
    """

    numbers: tuple[str, ...]
    cells: tuple[str, ...] = ()
    block_rows: int = BLOCK_ROWS
    threads: int = 1
    # Whether a text file's blank rows count, as where each row must give a row of output.
    blank_rows: bool = False
    # Those of `cells` that a text file gives as written, with only blanks missing.
    verbatim: frozenset[str] = frozenset()
    # The reader needs no more than these, so a source may end there.
    first_rows: int | None = None
    # Whether `values` are to be a sparse CSC matrix. Asked only of a source whose `density` is low.
    sparse: bool = False


@dataclass(frozen=True, eq=False)
class Block:
    """Consecutive rows of one file or table, which belong to whoever receives them.

    `values` is the requested numbers × rows, writable, in any memory order, with NaN for a missing
    value. `row_numbers` count data rows from 1 within `origin`, and survive filtering. With the
    rows of earlier files, `rows_before_origin`, they give a row its fold.
    """

    values: Floats
    cells: Mapping[str, pa.Array]
    origin: str
    row_numbers: Ints
    rows_before_origin: int = 0

    def __len__(self) -> int:
        return len(self.row_numbers)

    def take(self, rows: Ints) -> "Block":
        cells = {name: column.take(rows) for name, column in self.cells.items()}
        values = take_rows(self.values, rows)
        return Block(values, cells, self.origin, self.row_numbers[rows], self.rows_before_origin)

    def place(self, row: int) -> str:
        """Where a row is, for a message."""
        return f"row {self.row_numbers[row]:,} of {self.origin}"


def numbered(rows_before: int, count: int) -> Ints:
    return np.arange(rows_before + 1, rows_before + count + 1)


# A share of the reading, run on any one worker thread.
Part = Callable[[], Iterable[Block]]
# One pass of each group's likelihood, or None if the engine cannot make it.
Likelihoods = Callable[[Mapping[Group, LikelihoodPass]], Mapping[Group, Derivatives] | None]


class Source(ABC):
    """A table where it lives."""

    # How messages name it. Never holds a password.
    title: str
    # Whether the user asked that rows never leave the engine.
    keeps_rows: bool = False
    # Whether it gives its rows only once.
    is_one_shot: bool = False
    # Whether `reduce` runs on other machines.
    is_distributed: bool = False
    # The share of cells that are stored, for a source that can give sparse blocks.
    density: float = 1.0
    # What `open_location` was given, so that it can be opened again in another way.
    opened_from: tuple[object, SourceOptions] | None = None
    # For a join, its inputs and its options.
    joined_from: "tuple[list[Source], Mapping[str, object]] | None" = None

    @property
    @abstractmethod
    def schema(self) -> Schema: ...

    @abstractmethod
    def parts(self, request: Request) -> Iterator[Part]:
        """The table in order. How it is cut must not depend on `request.threads`."""

    def estimated_rows(self) -> int | None:
        """Roughly how many rows there are, if that is cheap to know."""
        return None

    def rows_to_reserve(self) -> int:
        """The rows to check memory for before a read: 0 if only reading would tell how many."""
        is_filtered = self.opened_from is not None and self.opened_from[1]["where"] is not None
        return 0 if is_filtered else self.estimated_rows() or 0

    def afresh(self) -> "Source":
        """The source for one call, whose remarks tell of no other call's passes."""
        return self

    def remarks(self) -> tuple[str, ...]:
        """What results should say about how this table was read."""
        return ()

    def variants(self) -> pd.DataFrame | None:
        """The columns that are genotypes, or None.

        Returns:
            A row for each variant, with its `chromosome`, `position`, `effect_allele` and
            `other_allele`.
        """
        return None

    def packed_calls(self, names: Sequence[str], rows: Ints) -> Packed | None:
        """These variants of these rows at two bits a call, or None unless all are stored as calls.

        `rows` are the blocks' `row_numbers` less 1, in any order. With none, it reads nothing.
        """
        return None

    def filtered(self, condition: str) -> "Source | None":
        """The rows that meet a SQL condition, if this source can pick them itself."""
        return None

    def deriving(self, schema: Schema) -> "Source | None":
        """The table with the schema's `definitions`, if this source can compute them itself."""
        return None

    def order_statistics(
        self, shares: Mapping[str, Sequence[float]]
    ) -> dict[str, tuple[int, dict[int, float]]] | None:
        """If the engine can sort: each number's count, and its values around these quantiles."""
        return None

    def rows_in_memory(self, numbers: tuple[str, ...]) -> Rows | None:
        """The array that has all these columns, if there is one: not copied, cast or clean."""
        return None

    def compute(
        self, plan: Plan, statistic: Statistic[Value]
    ) -> Mapping[Key, tuple[Value, RowCounts]] | None:
        """The statistic by group and fold, if the engine can give it without reading rows out."""
        return None

    def compute_meats(
        self, plan: Plan, sandwiches: Mapping[Group, Sandwich]
    ) -> Mapping[Group, Meat] | None:
        """Each group's meat, for an engine that computed the first pass in place."""
        return None

    def count_classes(self, plan: Plan) -> Mapping[str, int] | None:
        """The rows with each value of `plan.labelled`, if the engine is to sum this plan."""
        return None

    def computing_likelihoods(self, plan: Plan) -> AbstractContextManager[Likelihoods]:
        """For an engine that computed the first pass in place. All the passes see one snapshot."""
        return nullcontext(lambda _: None)

    def mapped_in_place(
        self, request: Request, convert: Callable[[Block], pa.RecordBatch]
    ) -> object | None:
        """Every block converted, as the engine's own kind of table, if it can do that itself."""
        return None

    def reduce(
        self,
        request: Request,
        digest: Callable[[Iterator[Block]], Value],
        merge: Callable[[Value, Value], Value],
    ) -> Value:
        """Digest each part on a worker and merge the results in order, for the same bits."""
        total = digest(iter(()))
        with closing(self.map(request, digest)) as digests:
            for value in digests:
                total = merge(total, value)
        return total

    def map(
        self, request: Request, digest: Callable[[Iterator[Block]], Value]
    ) -> Generator[Value, None, None]:
        """Each part's digest, in order."""
        stopped = threading.Event()
        with progress.task(f"Reading {self.title}", self.estimated_rows()) as advance:

            def blocks(part: Part) -> Iterator[Block]:
                for block in part():
                    if stopped.is_set():
                        raise InterruptedError
                    advance(len(block))
                    yield block
                    del block

            yield from ordered_map(
                lambda part: digest(blocks(part)), self.parts(request), request.threads, stopped.set
            )

    def __repr__(self) -> str:
        return f"<onescan source: {self.title}>"
