"""A table in a SQL engine as a source, and the choice of how to read it."""

import contextlib
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self
from weakref import WeakValueDictionary

import numpy as np
import pyarrow as pa
from sqlglot import exp

from onescan.core import progress
from onescan.core.errors import Error
from onescan.core.messages import option
from onescan.core.words import listed
from onescan.sources.arrow import kind_of, plain, schema_of
from onescan.sources.base import (
    Block,
    Kind,
    Likelihoods,
    Part,
    Request,
    Schema,
    Source,
    Value,
    numbered,
)
from onescan.sources.derived.sql import DIALECTS
from onescan.sources.numerals import level_names
from onescan.sources.sql.database import Database, EngineError
from onescan.sources.sql.derived import (
    check_domains,
    order_statistics,
    spelt_otherwise,
    with_definitions,
)
from onescan.sources.sql.level_sums import level_sums_in_engine
from onescan.sources.sql.likelihoods import derivatives_in_engine
from onescan.sources.sql.meats import meats_in_engine
from onescan.sources.sql.pilot import pilot_pass
from onescan.sources.sql.relation import Relation
from onescan.sources.sql.session import Batches, Session
from onescan.sources.sql.statements import Statements
from onescan.sources.sql.sums import marginals_in_engine, sums_in_engine
from onescan.sources.where import Condition, parse_condition
from onescan.summary.groups import Group
from onescan.summary.level_sums import Absorbing
from onescan.summary.likelihood import Derivatives, LikelihoodPass
from onescan.summary.marginals import MarginalMoments
from onescan.summary.plan import Key, Plan
from onescan.summary.row_counts import RowCounts
from onescan.summary.sandwich import Meat, Sandwich
from onescan.summary.statistic import CrossProducts, Marginals, Statistic
from onescan.summary.summary import Summary

_METHODS = ("auto", "sql", "aggregate", "stream")
_OUT_OF_RANGE = "22003"


def check_method(method: str) -> None:
    if method not in _METHODS:
        raise Error(f"method must be one of {listed(_METHODS)}, not {method!r}.")


class DatabaseSource(Source):
    """What tables stored wide and stored long share."""

    def __init__(self, database: Database, title: str, method: str) -> None:
        self.title, self._database, self._method = title, database, method
        self.keeps_rows = method in ("sql", "aggregate")
        self._conditions: tuple[Condition, ...] = ()
        # For the remarks: how the first pass was made, and whether any pass read rows out.
        self._first_method: str | None = None
        self._rows_left = False
        self._streams: WeakValueDictionary[Request, Generator[Part, None, None]]
        self._streams = WeakValueDictionary()

    @abstractmethod
    def _relation(self, session: Session, names: tuple[str, ...]) -> Relation:
        """The rows that meet the conditions, with these columns at least."""

    @abstractmethod
    def _batches(self, session: Session, request: Request) -> Batches: ...

    @abstractmethod
    def _row_count(self) -> int | None: ...

    def estimated_rows(self) -> int | None:
        # A table known to be short and wide would be read into memory.
        return None if self.keeps_rows else self._row_count()

    def _obstacle(self, plan: Plan) -> str | None:
        """Why the engine cannot sum this plan, if it cannot."""
        return None if plan.cluster_hashes is None else "it cannot deal whole clusters to folds"

    def afresh(self) -> Self:
        fresh = copy(self)
        fresh._first_method, fresh._rows_left = None, False
        return fresh

    def remarks(self) -> tuple[str, ...]:
        picked = (condition.remark for condition in self._conditions)
        return (*([self._method_remark()] if self._first_method else []), *picked)

    def _method_remark(self) -> str:
        if self._first_method == "stream":
            return "Method stream: the rows were read from the database and summed here."
        left = "a later step, such as a check, read rows out" if self._rows_left else "none left it"
        return f"Method {self._first_method}: the database summed the rows, and {left}."

    def _note_pass(self, method: str) -> None:
        self._first_method = self._first_method or method
        self._rows_left |= method == "stream"

    def filtered(self, condition: str) -> Self:
        parsed, narrower = parse_condition(condition, self.schema), copy(self)
        narrower.title = parsed.title_of(self.title)
        narrower._conditions = (*self._conditions, parsed)
        return narrower

    def compute(
        self, plan: Plan, statistic: Statistic[Value]
    ) -> Mapping[Key, tuple[Any, RowCounts]] | None:
        # A yes/no response can be coded by its labels alone, unlike a time and its event.
        if isinstance(statistic, CrossProducts) and not (plan.coding and plan.responses[1:]):
            return self._cross_products(plan)
        if isinstance(statistic, Absorbing):
            return self._level_sums(plan)
        # An engine deals rows to folds in its own way, which a later pass could not repeat.
        if isinstance(statistic, Marginals) and not (plan.folds or plan.coding):
            return self._screened(plan, statistic.given)
        return None

    def _cross_products(self, plan: Plan) -> dict[Key, tuple[Summary, RowCounts]] | None:
        if self._must_stream(self._obstacle(plan)):
            return None
        try:
            with self._database.session() as session:
                return self._sums(session, plan)
        except EngineError as error:
            if error.state != _OUT_OF_RANGE:
                raise
            failure = error
        # The aggregate knows no names. A pilot pass finds the column and the value that it refused.
        with self._database.session() as session:
            pilot_pass(self._statements(session, plan))
        raise failure

    def _level_sums(self, plan: Plan) -> dict[Key, tuple[list[Any], RowCounts]] | None:
        if self._must_stream(self._obstacle(plan)):
            return None
        with self._database.session() as session:
            # Several factors may have as many combinations as there are rows.
            is_quick = len(plan.numbers) <= session.widest_for_sums and len(plan.absorbed) == 1
            if not (is_quick or self.keeps_rows):
                return None
            self._note_pass("sql")
            return level_sums_in_engine(self._statements(session, plan))

    def _sums(self, session: Session, plan: Plan) -> dict[Key, tuple[Summary, RowCounts]] | None:
        self._note_pass(method := self._chosen(session, plan))
        if method == "stream":
            return None
        statements = self._statements(session, plan)
        if method == "sql":
            return sums_in_engine(statements)
        from onescan.sources.sql.through_aggregate import aggregated_sums

        with progress.task(f"Summing {self.title}"):
            return aggregated_sums(statements)

    def compute_meats(
        self, plan: Plan, sandwiches: Mapping[Group, Sandwich]
    ) -> Mapping[Group, Meat] | None:
        with self._database.session() as session, progress.task(f"Summing {self.title} again"):
            statements = self._statements(session, replace(plan, folds=0))
            meats = meats_in_engine(statements, sandwiches, self._first_method == "aggregate")
        if meats is None:
            self._must_stream(
                "robust errors for so many columns or factors would not fit in a statement. "
                f"{option('errors', 'classical')} needs no second pass"
            )
        return meats

    def count_classes(self, plan: Plan) -> Mapping[str, int] | None:
        if self._method == "stream" or self._obstacle(plan):
            return None
        with self._database.session() as session:
            if self._chosen(session, plan) == "stream":
                return None
            cells, found = self._statements(session, plan).classes
        counts = Counter[str]()
        for name, (_, count) in zip(level_names(cells), found, strict=True):
            counts[name] += count
        return counts

    @contextlib.contextmanager
    def computing_likelihoods(self, plan: Plan) -> Iterator[Likelihoods]:
        with self._database.session() as session:
            statements = self._statements(session, plan)
            session.add_logarithms()

            def compute(passes: Mapping[Group, LikelihoodPass]) -> dict[Group, Derivatives] | None:
                aggregates = self._first_method == "aggregate"
                with progress.task(f"Summing {self.title} again"):
                    found = derivatives_in_engine(statements, passes, aggregates)
                if found is None:
                    self._must_stream("so many columns or factors would not fit in a statement")
                return found

            yield compute

    def _chosen(self, session: Session, plan: Plan) -> str:
        if self._method != "sql" and session.has_aggregate(weighted=plan.weights is not None):
            if self._method == "auto" and self._has_costly_factors(session, plan):
                return "stream"
            return "aggregate" if plan.numbers else "sql"
        if self._method == "aggregate" and session.has_aggregate():
            raise Error(
                f"The onescan aggregate in {self._database.title} is too old for weights. Upgrade "
                f"it with `onescan postgres install URL`, or use {option('method', 'sql')}."
            )
        if self._method == "aggregate":
            raise Error(
                f"{self._database.title} has no onescan aggregate. On PostgreSQL, add it with "
                f"`onescan postgres install URL`. {option('method', 'sql')} needs nothing "
                "installed."
            )
        width = len(plan.numbers) + session.width_of_factor * len(plan.factors)
        return "sql" if width <= session.widest_for_sums or self._method == "sql" else "stream"

    def _has_costly_factors(self, session: Session, plan: Plan) -> bool:
        """Whether the aggregate would need a pass for each factor, which streaming beats."""
        from onescan.sources.sql.through_aggregate import takes_one_pass

        # The method decides each row's fold, which must not change with the planner's statistics.
        if plan.folds or not plan.factors:
            return False
        return not takes_one_pass(self._statements(session, plan))

    def _screened(
        self, plan: Plan, given: tuple[str, ...]
    ) -> dict[Key, tuple[MarginalMoments, RowCounts]] | None:
        if self._method == "stream":
            return None
        with self._database.session() as session:
            if self._method == "auto" and not self._screens_faster(session, given):
                return None
            self._note_pass("sql")
            return self._marginals(session, plan, given)

    def _screens_faster(self, session: Session, given: tuple[str, ...]) -> bool:
        """Whether sums beat streaming. A column needs as many as in a summary twice as wide."""
        return session.screens_quickly and 2 * len(given) <= session.widest_for_sums

    def _marginals(
        self, session: Session, plan: Plan, given: tuple[str, ...]
    ) -> dict[Key, tuple[MarginalMoments, RowCounts]]:
        return marginals_in_engine(self._statements(session, plan), given)

    def _statements(self, session: Session, plan: Plan) -> Statements:
        return Statements(session, self._relation(session, plan.inputs + plan.by), plan)

    def _must_stream(self, obstacle: str | None) -> bool:
        if obstacle and self.keeps_rows:
            raise Error(
                f"{option('method', self._method)} keeps the rows in the database, but "
                f"{obstacle}. If they may be read out, use {option('method', 'stream')}."
            )
        return obstacle is not None or self._method == "stream"

    def reduce(
        self,
        request: Request,
        digest: Callable[[Iterator[Block]], Value],
        merge: Callable[[Value, Value], Value],
    ) -> Value:
        self._must_stream("this model needs them one by one")
        return super().reduce(request, digest, merge)

    def map(
        self, request: Request, digest: Callable[[Iterator[Block]], Value]
    ) -> Generator[Value, None, None]:
        try:
            yield from super().map(request, digest)
        finally:
            # A traceback may keep the stream alive, and with it a transaction.
            if stream := self._streams.get(request):
                stream.close()

    def parts(self, request: Request) -> Iterator[Part]:
        if self.keeps_rows:
            progress.note(f"This reads the rows out of {self.title}: it needs each of them.")
        self._note_pass("stream")
        if request.first_rows is not None:  # The query ends by itself, and needs no cancelling.
            return iter([*self._stream(request)])
        stream = self._streams[request] = self._stream(request)
        return stream

    def _stream(self, request: Request) -> Generator[Part, None, None]:
        rows_before = 0
        with (
            self._database.session() as session,
            contextlib.closing(self._batches(session, request)) as batches,
        ):
            for values, cells in batches:
                named = dict(zip(request.cells, map(plain, cells), strict=True))
                block = Block(values, named, self.title, numbered(rows_before, values.shape[1]))
                # A long table's limit is on its cells, so its last sample may lack some.
                if request.first_rows and rows_before + len(block) > request.first_rows:
                    block = block.take(np.arange(max(request.first_rows - rows_before, 0)))
                rows_before += values.shape[1]
                yield partial(list, [block])


class TableSource(DatabaseSource):
    def __init__(self, database: Database, whole: Relation, method: str, id: str | None) -> None:
        super().__init__(database, whole.title, method)
        self._whole, self._id, self._is_checked = whole, id, False

    @cached_property
    def schema(self) -> Schema:
        fields = pa.schema((name, column.type) for name, column in self._whole.columns.items())
        return schema_of(fields, self.title, self._id)

    def _row_count(self) -> int | None:
        with self._database.session() as session:
            rows = self._whole.meeting(self._conditions, session, checked=False)
            return session.estimated_rows(rows.source)

    def _relation(self, session: Session, names: tuple[str, ...]) -> Relation:
        rows = self._whole.meeting(self._conditions, session)
        if not (definitions := self.schema.definitions):
            return rows
        if not self._is_checked:
            check_domains(rows, definitions, session)
            self._is_checked = True
        return with_definitions(rows, definitions, session)

    def deriving(self, schema: Schema) -> Self | None:
        with self._database.session() as session:
            if self._method == "stream" or session.dialect not in DIALECTS:
                return None
            for column in spelt_otherwise(self._whole, schema.definitions, session):
                # Where the rows must stay, numbers are paired if they are whole.
                if not (self.keeps_rows and kind_of(column.type) is Kind.NUMBER):
                    self._must_stream(f"it cannot pair {column.name!r}, for its type")
                    return None
        wider = copy(self)
        wider.schema, wider._is_checked = schema, False
        return wider

    def order_statistics(
        self, shares: Mapping[str, Sequence[float]]
    ) -> dict[str, tuple[int, dict[int, float]]]:
        with self._database.session() as session, progress.task(f"Sorting {self.title}"):
            rows = self._relation(session, ())
            return {name: order_statistics(rows, name, shares[name], session) for name in shares}

    def _batches(self, session: Session, request: Request) -> Batches:
        relation = self._relation(session, ())
        columns, source = relation.columns, relation.source
        numbers = [columns[name] for name in request.numbers]
        cells = [session.as_label(columns[name], source) for name in request.cells]
        rows = exp.Select().from_(source)
        rows = rows if request.first_rows is None else rows.limit(request.first_rows)
        return session.batches(rows, numbers, cells, request.block_rows)
