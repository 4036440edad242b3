"""The SQL of a table stored long. Its cells have our own names: s, v and x."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa
from sqlglot import exp

from onescan.sources.sql.relation import Relation
from onescan.sources.sql.session import Column, Session, cast
from onescan.sources.sql.statements import double
from onescan.sources.where import Condition


@dataclass(frozen=True, eq=False)
class Cells:
    table: Relation
    sample: Column
    variable: Column
    value: Column
    # For each variable's name, the engine's spelling of it, which is what `v` holds.
    variables: Mapping[str, str] = field(default_factory=dict)

    @property
    def s(self) -> Column:
        return replace(self.sample, name="s", via=None)

    def all(self, session: Session) -> exp.Subquery:
        outputs = (
            session.cell(self.sample).as_("s"),
            session.text(self.variable).as_("v"),
            session.number(self.value).as_("x"),
        )
        return exp.select(*outputs).from_(self.table.source).subquery("c")

    def among(self, names: Collection[str]) -> exp.Expr:
        """Whether a cell is of these variables, by the shorter list."""
        if 2 * len(names) > len(self.variables):
            return self.among(set(self.variables).difference(names)).not_(copy=False)
        listed = [exp.Literal.string(self.variables[name]) for name in sorted(names)]
        return exp.In(this=exp.column("v"), expressions=listed) if names else exp.false()

    def of(
        self, session: Session, names: Collection[str], needed: Collection[str] = ()
    ) -> exp.Subquery:
        """These variables' cells, and for every sample a cell of no variable.

        That one keeps a sample with none of the others. It is 0 if none of `needed` is a missing
        value.
        """
        complete = cast(exp.null(), "DOUBLE")
        if needed:
            present = exp.Count(this=exp.case().when(self.among(needed), "x"))
            complete = exp.case().when(present.eq(len(needed)), double(0))
        wanted = exp.select("s", "v", "x").from_(self.all(session)).where(self.among(names))
        everyone = exp.select("s", exp.null(), complete).from_(self.all(session)).group_by("s")
        return exp.union(wanted, everyone, distinct=False, copy=False).subquery("t", copy=False)

    def pivot(
        self,
        session: Session,
        names: Sequence[str],
        conditions: Sequence[Condition],
        needed: Collection[str] = (),
    ) -> Relation:
        """A row for each sample that meets the conditions. Its source also has `complete`."""
        used = dict.fromkeys([*names, *(name for one in conditions for name in one.columns)])
        used.pop(self.sample.name, None)
        columns = {name: Column(f"v{place}", pa.float64()) for place, name in enumerate(used)}

        def picked(test: exp.Expr, alias: str) -> exp.Expr:
            return exp.Max(this=exp.case().when(test, "x")).as_(alias)

        variable = exp.column("v")
        outputs = [
            picked(variable.eq(exp.convert(self.variables[name])), one.name)
            for name, one in columns.items()
        ]
        outputs.append(picked(variable.is_(exp.null()), "complete"))
        rows = exp.select("s", *outputs).from_(self.of(session, used, needed)).group_by("s")
        columns[self.sample.name] = self.s
        return Relation(self.table.title, rows.subquery("t"), columns).meeting(conditions, session)
