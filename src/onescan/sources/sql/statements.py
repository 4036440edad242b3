"""A plan's rows as SQL, in layers that every statement of a scan shares.

Past the first layer, names are our own: x0… for the numbers, w for the weight, k0… for the groups,
f0… for the factors, c0… for the identifiers, and u0… for the terms that are summed.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
from sqlglot import exp

from onescan.core import memory
from onescan.core.errors import DataError, TooLargeError
from onescan.core.messages import option
from onescan.sources.numerals import level_names, python_cells
from onescan.sources.sql.relation import Relation
from onescan.sources.sql.session import Column, Row, Session, cast
from onescan.summary.levels import group_value
from onescan.summary.plan import Key, Plan

USED, DROPPED, WEIGHTLESS = range(3)
_MOST_CLASSES = 1000
_PRIME = 2**31 - 1
_BYTES_OF_BOOKKEEPING = 2000
_BYTES_OF_A_FETCHED_VALUE = 80


@dataclass(frozen=True)
class Summands:
    """Each number less its shift, then a 0/1 missing indicator for each of `incomplete`.

    A missing value is 0 once shifted, so the shift is its fill. A number in `local` is shifted by
    its own group's mean instead, which costs the engine a sort.
    """

    shifts: Sequence[float]
    incomplete: Sequence[int] = ()
    local: frozenset[int] = field(default_factory=frozenset)

    def __len__(self) -> int:
        return len(self.shifts) + len(self.incomplete)


def number(place: int) -> exp.Expr:
    return exp.var(f"x{place}")


def term(place: int) -> exp.Expr:
    return exp.var(f"u{place}")


def shift(place: int) -> exp.Expr:
    """The shift that a group's rows really got: SQLite may misread a literal's last digit."""
    return exp.Max(this=exp.column(f"s{place}"))


def factor(place: int) -> exp.Expr:
    return exp.column(f"f{place}")


def cluster(place: int) -> exp.Expr:
    return exp.column(f"c{place}")


def double(value: float) -> exp.Expr:
    return cast(exp.Literal.number(f"{value:.17e}"), "DOUBLE")


def product(left: exp.Expr, right: exp.Expr) -> exp.Expr:
    """Of columns or other products. SQLGlot's operator would copy both, which is slow."""
    return exp.Mul(this=left, expression=right)


def count() -> exp.Expr:
    return exp.Count(this=exp.Star())


@dataclass(frozen=True, eq=False)
class Statements:
    session: Session
    relation: Relation
    plan: Plan

    @cached_property
    def keys(self) -> list[exp.Expr]:
        groups = [exp.column(f"k{place}") for place in range(len(self.plan.by))]
        return [*groups, exp.column("fold")] if self.plan.folds else [*groups]

    @cached_property
    def _labels(self) -> dict[str, Column]:
        relation, names = self.relation, self.plan.by + self.plan.factors + self.plan.identifiers
        return {
            name: self.session.as_label(relation.columns[name], relation.source) for name in names
        }

    @property
    def weight(self) -> exp.Expr | None:
        return None if self.plan.weights is None else exp.column("w")

    @property
    def needed_labels(self) -> list[exp.Expr]:
        """The factors and then the identifiers: a row that lacks one is dropped."""
        factors, clusters = range(len(self.plan.factors)), range(len(self.plan.identifiers))
        return [*map(factor, factors), *map(cluster, clusters)]

    @property
    def room(self) -> int:
        """How many outputs a statement may have beside its keys and totals."""
        return self.session.most_outputs - len(self.keys) - 4

    def imputes(self, name: str) -> bool:
        return self.plan.missing == "mean" and name not in self.plan.responses

    def total(self, value: exp.Expr | None = None) -> exp.Expr:
        """The weighted sum of a value, or of the rows."""
        if value is None:
            return count() if self.weight is None else exp.Sum(this=self.weight)
        return exp.Sum(this=value if self.weight is None else product(self.weight, value))

    def read(self, raw: bool = False, spelt: bool = False) -> exp.Subquery:
        """The plan's columns under our names. If `raw`, a missing value may be NaN and not NULL.

        If `spelt`, ks0… and fs0… are the groups and levels as text. No group's is NULL.
        """
        session, plan, columns = self.session, self.plan, self.relation.columns
        as_number = session.raw_number if raw else session.number
        cells = {name: session.cell(column) for name, column in self._labels.items()}
        outputs = {
            f"x{at}": self._coded() if name == plan.labelled else as_number(columns[name])
            for at, name in enumerate(plan.numbers)
        }
        outputs |= {f"k{at}": cells[name] for at, name in enumerate(plan.by)}
        outputs |= {f"f{at}": cells[name].copy() for at, name in enumerate(plan.factors)}
        outputs |= {f"c{at}": cells[name].copy() for at, name in enumerate(plan.identifiers)}
        for at, name in enumerate(plan.by if spelt else ()):
            marked = exp.DPipe(this=exp.convert("="), expression=session.text(self._labels[name]))
            outputs[f"ks{at}"] = exp.Coalesce(this=marked, expressions=[exp.convert("")])
        for at, name in enumerate(plan.factors if spelt else ()):
            outputs[f"fs{at}"] = session.text(self._labels[name])
        if plan.weights is not None:
            outputs["w"] = as_number(columns[plan.weights])
        if plan.folds:
            outputs["n"] = session.row_number()
        rows = _select(outputs).from_(self.relation.source.copy(), copy=False)
        rows = rows if raw else session.fenced(rows)
        if plan.folds:
            rows = exp.select("r.*", self._fold().as_("fold")).from_(rows.subquery("r"), copy=False)
        return rows.subquery("r", copy=False)

    @cached_property
    def _labelled(self) -> Column:
        assert self.plan.labelled is not None
        return self.session.as_label(
            self.relation.columns[self.plan.labelled], self.relation.source
        )

    @cached_property
    def classes(self) -> tuple[pa.Array, list[Row]]:
        """The labelled response's values, commonest first, with each one's spelling and count."""
        session, column = self.session, self._labelled
        cells = _select({"k": session.cell(column), "ks": session.text(column)})
        rows = cells.from_(self.relation.source.copy()).subquery("r")
        select = exp.select("k", "ks", count()).from_(rows).where("ks IS NOT NULL")
        select = select.group_by("k", "ks").order_by(exp.var("3 DESC, 2")).limit(_MOST_CLASSES + 1)
        (values,), found = session.labelled_rows(session.sql(select), [column])
        if len(found) > _MOST_CLASSES:
            raise DataError(
                f"Column {column.name!r} has over {_MOST_CLASSES:,} values, so it is no yes/no "
                f"response. Make one with {option('query')}."
            )
        return values, found

    def _coded(self) -> exp.Expr:
        """The number for each label. One that was not there before is missing."""
        assert self.plan.coding is not None
        (values, found), session = self.classes, self.session
        self.plan.coding(values, numbers := np.empty((1, len(found))))
        cases = (
            f"WHEN {session.text_literal(spelling)} THEN {code:e}"
            for (spelling, _), code in zip(found, numbers[0].tolist(), strict=True)
            if not np.isnan(code)
        )
        text = session.sql(session.text(self._labelled))
        return cast(exp.var(f"CASE {text} {' '.join(cases)} END"), "DOUBLE")

    def _fold(self) -> exp.Expr:
        """Each run of `folds` rows is dealt from a random start, in 64-bit signed arithmetic."""
        row, folds = exp.column("n") - 1, self.plan.folds
        mixed = (row - row % folds + (self.plan.seed + 1) * 0x632BE5AB % _PRIME) % _PRIME
        mixed = mixed * 0x4F1BBCDD % _PRIME
        return (row + mixed * mixed % _PRIME) % folds

    @cached_property
    def judged(self) -> exp.Subquery:
        """Every row, with its `status`."""
        plan = self.plan
        needed = [number(at) for at, name in enumerate(plan.numbers) if not self.imputes(name)]
        needed += self.needed_labels
        tests: list[tuple[exp.Expr, int]] = [(value.is_(exp.null()), DROPPED) for value in needed]
        if self.weight is not None:
            tests += [(self.weight.is_(exp.null()), DROPPED), (self.weight.eq(0), WEIGHTLESS)]
        # A CASE is flat, where a chain of ORs would nest too deeply for SQLite.
        cases = [exp.If(this=test, true=exp.convert(status)) for test, status in tests]
        status = exp.Case(ifs=cases, default=exp.convert(USED)) if cases else exp.convert(USED)
        rows = exp.select("r.*", status.as_("status")).from_(self.read(), copy=False)
        return self.session.rendered(rows, "j")

    def shifted(
        self, summands: Summands, places: Iterable[int], shifts: Iterable[int] = ()
    ) -> exp.Subquery:
        """The rows in use, with the terms at `places` and the shifts of the numbers at `shifts`."""
        outputs = {key.name: key.copy() for key in self.keys}
        outputs |= {f"f{at}": factor(at) for at in range(len(self.plan.factors))}
        outputs |= {} if self.weight is None else {"w": self.weight}
        outputs |= {f"u{place}": self._term(summands, place) for place in places}
        outputs |= {f"s{place}": self._shift(summands, place) for place in shifts}
        rows = _select(outputs).from_(self.judged.copy(), copy=False)
        rows = rows.where(exp.column("status").eq(USED), copy=False)
        return self.session.rendered(self.session.fenced(rows), "u")

    def _term(self, summands: Summands, place: int) -> exp.Expr:
        if place >= len(summands.shifts):
            absent = number(summands.incomplete[place - len(summands.shifts)]).is_(exp.null())
            return exp.case().when(absent, double(1)).else_(double(0))
        value = number(place) - self._shift(summands, place)
        return exp.Coalesce(this=value, expressions=[double(0)]) if summands.incomplete else value

    def _shift(self, summands: Summands, place: int) -> exp.Expr:
        if place not in summands.local:
            return double(summands.shifts[place])

        def in_group(value: exp.Expr) -> exp.Expr:
            keys = [key.copy() for key in self.keys]
            return exp.Window(this=self.total(value), partition_by=keys, over="OVER")

        seen = exp.case().when(number(place).is_(exp.null()).not_(), double(1))
        mean = exp.Div(this=in_group(number(place)), expression=in_group(seen), typed=True)
        return exp.Coalesce(this=mean, expressions=[double(0)])

    def grouped(
        self,
        outputs: Sequence[exp.Expr],
        rows: exp.Expr,
        within: Sequence[exp.Expr] = (),
        factors: Sequence[str] = (),
        summarised: bool = False,
    ) -> list[tuple[Key, Row]]:
        """Rows by key: the levels of `factors`, the values of `within`, and the outputs.

        If `summarised`, each row of the result holds a whole summary.
        """
        plan, folded = self.plan, self.plan.folds > 0
        levels = [factor(plan.factors.index(name)) for name in factors]
        groups, fold = self.keys[: len(plan.by)], self.keys[len(plan.by) :]
        keys = [key.copy() for key in (*groups, *levels, *fold, *within)]
        select = exp.Select(expressions=[*keys, *outputs]).from_(rows.copy(), copy=False)
        most = self.most_groups(len(outputs), summarised or not (within or factors))
        if keys:
            select = select.group_by(*keys, copy=False).limit(most + 1, copy=False)
        cells, found = self.session.labelled_rows(
            select.sql(self.session.dialect, copy=False),
            [self._labels[name] for name in (*plan.by, *factors)],
        )
        if len(found) > most:
            raise TooLargeError(
                f"There are over {most:,} groups or levels, which would not fit in memory. "
                "Use a column with fewer values, or name fewer columns."
            )
        values = [[*map(group_value, python_cells(column))] for column in cells[: len(groups)]]
        names = [level_names(column) for column in cells[len(groups) :]]
        return [
            (
                Key(tuple(column[at] for column in values), int(row[0]) if folded else 0),
                (*(column[at] for column in names), *row[folded:]),
            )
            for at, row in enumerate(found)
        ]

    def most_groups(self, outputs: int, summarised: bool) -> int:
        width = len(self.plan.numbers) if summarised else 0
        each = _BYTES_OF_BOOKKEEPING + _BYTES_OF_A_FETCHED_VALUE * outputs + 32 * width**2
        return max(int(memory.available() // each), 4)

    def changed(self) -> DataError:
        return DataError(
            f"The rows of {self.relation.title} changed from one statement to the next. Copy them "
            f"to a table first, or read them once with {option('method', 'stream')}."
        )


def _select(outputs: Mapping[str, exp.Expr]) -> exp.Select:
    return exp.Select(
        expressions=[exp.Alias(this=value, alias=exp.var(name)) for name, value in outputs.items()]
    )
