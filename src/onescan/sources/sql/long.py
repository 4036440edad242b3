"""A wide matrix stored long, as (sample, variable, value) rows. An absent cell is a gap."""

import contextlib
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa
from sqlglot import exp

from onescan.core.errors import ColumnError, DataError, Error
from onescan.core.names import Names
from onescan.sources.arrow import check_unique, kind_of
from onescan.sources.base import Kind, Request, Schema
from onescan.sources.options import Opening
from onescan.sources.sql.database import Database
from onescan.sources.sql.long_crosses import long_crosses
from onescan.sources.sql.pivot import Cells
from onescan.sources.sql.relation import Relation
from onescan.sources.sql.session import Batches, Column, Session
from onescan.sources.sql.source import DatabaseSource
from onescan.sources.sql.statements import count
from onescan.summary.crosses import Crosses
from onescan.summary.layout import level_order
from onescan.summary.plan import Key, Plan
from onescan.summary.tally import Tally

_CELLS_AT_ONCE = 2**16
# A pivot compares each cell with every variable asked for.
_WIDEST_QUICK_PIVOT = 32
_WIDEST_PIVOT = 1000


def open_long(
    database: Database, session: Session, table: Relation, opening: Opening
) -> "LongSource":
    names = Names(tuple(table.columns), table.title)
    sample, variable, value = (table.columns[names.one(name)] for name in opening.long or ())
    if len({sample, variable, value}) < 3:
        raise ColumnError("`long` names three different columns: the sample, variable and value.")
    if kind_of(value.type) is not Kind.NUMBER:
        raise ColumnError(f"`long` names {value.name!r} as the values, but it holds no numbers.")
    if opening.id is not None and names.one(opening.id) != sample.name:
        raise Error(f"The id of a long table is its sample column, {sample.name!r}. Omit `id`.")
    cells = Cells(table, sample, variable, value)
    variables = _variables(session, cells)
    check_unique([sample.name, *variables], table.title)
    return LongSource(database, replace(cells, variables=variables), opening.method)


def _variables(session: Session, cells: Cells) -> tuple[str, ...]:
    """Every variable, each known to have at most one cell for a sample."""
    samples = exp.Count(this=exp.Distinct(expressions=[exp.column("s")]))
    found = session.rows(
        exp.select("v", count(), "COUNT(s)", samples).from_(cells.all(session)).group_by("v")
    )
    title = cells.table.title
    if not found:
        raise DataError(f"There are no rows in {title}.")
    for name, rows, with_sample, distinct in found:
        if name is None or with_sample < rows:
            lacking = cells.variable if name is None else cells.sample
            raise DataError(
                f"Rows of {title} lack a {lacking.name!r}. Leave them out with `query`."
            )
        if distinct < rows:
            own = (
                exp.select("s")
                .from_(cells.all(session))
                .where(exp.column("v").eq(exp.convert(name)))
            )
            ((sample,),) = session.rows(own.group_by("s").having("COUNT(*) > 1").limit(1))
            raise DataError(
                f"Sample {sample!r} has more than one value of {name!r} in {title}. "
                "Pick one, or take their mean, with `query`."
            )
    return tuple(sorted((row[0] for row in found), key=level_order))


class LongSource(DatabaseSource):
    def __init__(self, database: Database, cells: Cells, method: str) -> None:
        super().__init__(database, cells.table.title, method)
        self._cells = cells

    @cached_property
    def schema(self) -> Schema:
        sample = self._cells.sample.name
        return Schema((sample, *self._cells.variables), {sample: Kind.LABEL})

    def _row_count(self) -> int:
        return self._sample_count

    @cached_property
    def _sample_count(self) -> int:
        with self._database.session() as session:
            samples = exp.select("COUNT(DISTINCT s)").from_(self._cells.all(session))
            return int(session.rows(samples)[0][0])

    def _relation(self, session: Session, names: tuple[str, ...]) -> Relation:
        return self._cells.pivot(session, names, self._conditions)

    def _obstacle(self, plan: Plan) -> str | None:
        if len(plan.variables) > _WIDEST_PIVOT:
            return (
                f"it summarises at most {_WIDEST_PIVOT:,} variables of a long table: screen first"
            )
        return None

    def _chosen(self, session: Session, plan: Plan) -> str:
        slow = self._method == "auto" and len(plan.numbers) > _WIDEST_QUICK_PIVOT
        return "stream" if slow else super()._chosen(session, plan)

    def _screens_faster(self, session: Session, given: tuple[str, ...]) -> bool:
        return False

    def _crosses(
        self, session: Session, plan: Plan, given: tuple[str, ...]
    ) -> dict[Key, tuple[Crosses, Tally]]:
        return long_crosses(session, self._cells, self._conditions, plan, given)

    def _batches(self, session: Session, request: Request) -> Batches:
        sample = self._cells.sample.name
        names = dict.fromkeys(name for name in request.numbers + request.cells if name != sample)
        place_of = {name: place for place, name in enumerate(names)}
        numbers = np.array([place_of[name] for name in request.numbers], dtype=int)
        with contextlib.closing(self._ordered_cells(session, names)) as cells:
            for values, (samples,) in _pivoted(cells, place_of, request.block_rows):
                found = [
                    samples if name == sample else pa.array(values[place_of[name]])
                    for name in request.cells
                ]
                yield values[numbers], found

    def _ordered_cells(self, session: Session, names: Collection[str]) -> Batches:
        rows = exp.Select().from_(self._cells.of(session, names))
        if self._conditions:
            chosen = exp.select("t.s").from_(self._relation(session, ()).source)
            rows = rows.where(exp.column("s", table="t").isin(query=chosen))
        labels = [Column("s", pa.string()), Column("v", pa.string())]
        value = Column("x", pa.float64())
        return session.batches(rows.order_by("t.s"), [value], labels, _CELLS_AT_ONCE)


def _pivoted(cells: Batches, place_of: Mapping[str, int], size: int) -> Batches:
    """Cells in order of sample, as variables × samples. A spare last row takes unwanted cells."""
    samples: list[str] = []
    values = np.full((len(place_of) + 1, size), np.nan, order="F")
    for (numbers,), (sample_ids, variables) in cells:
        places = np.array([place_of.get(name, -1) for name in variables.to_pylist()])
        ids = sample_ids.to_numpy(zero_copy_only=False)
        for start, end in pairwise([0, *np.flatnonzero(ids[1:] != ids[:-1]) + 1, len(ids)]):
            if samples[-1:] != [ids[start]]:
                if len(samples) == size:
                    yield values, [pa.array(samples)]
                    samples, values = [], np.full_like(values, np.nan)
                samples.append(ids[start])
            values[places[start:end], len(samples) - 1] = numbers[start:end]
    if samples:
        yield values[:, : len(samples)], [pa.array(samples)]
