"""A linear map as one SELECT, so that rows are scored where they are stored."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from sqlglot import Dialect, exp

from onescan.core.arrays import Floats, Ints
from onescan.core.errors import Error
from onescan.core.messages import option
from onescan.core.names import as_names
from onescan.models.fixed_effects.effects import EFFECT, ESTIMABLE, NULL_VECTOR, RELATIONS
from onescan.models.linear_map import LinearMap
from onescan.models.relations import NEW_ROUNDING
from onescan.sources.derived.sql import SqlWriter
from onescan.summary.expression import Expression
from onescan.summary.level_sql import by_level
from onescan.summary.levels import LevelIndex
from onescan.summary.lookup_sql import float_literal

_ALIASES = {"postgresql": "postgres", "mariadb": "mysql"}
# SQLite reads a quoted name that it cannot find as text, unless the name has a table before it.
_ROW = "t"
_DIALECTS_WITH_NAN = ("duckdb", "postgres")
_TERMS_IN_A_GROUP = 32


def scoring_sql(
    linear_map: LinearMap,
    dialect: str,
    table: str,
    keep: str | Iterable[str] | None = None,
    binary: Collection[str] = (),
) -> str:
    """A row's outputs are NULL where `predict` would leave them missing."""
    dialect = _known(dialect)
    if not np.isfinite(linear_map.weights).all():
        raise Error("This model has no finite coefficients to write as SQL.")
    if linear_map.terms.log_cpm_inputs():
        raise Error(
            "This model takes log counts per million, whose library sizes SQL does not compute. "
            "Score the table with onescan."
        )
    writer = _Writer(linear_map, dialect, frozenset(binary))
    outputs = [
        exp.Alias(
            this=_sum(list(writer.summands(place))), alias=exp.to_identifier(name, quoted=True)
        )
        for place, name in enumerate(linear_map.outputs)
    ]
    select = exp.Select(expressions=[*map(_column, as_names(keep)), *outputs])
    return select.from_(_table(table), copy=False).sql(dialect, copy=False)


@dataclass(frozen=True)
class _Writer:
    model: LinearMap
    dialect: str
    binary: frozenset[str]

    def summands(self, output: int) -> Iterator[exp.Expr]:
        terms, weights = self.model.terms, self.model.weights[:, output]
        yield _double(_number(self.model.intercept[output]))
        for column in range(len(terms.numbers)):
            yield exp.Mul(this=_number(weights[column]), expression=self._centred(column))
        for name in terms.levels:
            columns = terms.columns_of(name)
            yield self._by_level(
                name, weights[columns] - weights[columns] @ self.model.centre[columns]
            )
        yield from self._absorbed(EFFECT)
        if self.model.effects is not None and self.model.effects.restricts:
            apart = exp.Abs(this=_sum([*self._absorbed(NULL_VECTOR)]))
            yield exp.case().when(exp.LTE(this=apart, expression=_number(ESTIMABLE)), _number(0))
        if relations := self.model.relations:
            for at, relation in enumerate(relations):
                yield exp.case().when(self._satisfies(at, relations.centre, *relation), _number(0))

    def _absorbed(self, row: int) -> Iterator[exp.Expr]:
        """One row of the absorbed levels' values, for each factor."""
        for name, own in self.model.effects.factors.items() if self.model.effects else ():
            yield self._by_level(name, own.values[row], own.index)

    def _satisfies(
        self, relation: int, centre: Floats, columns: Ints, weights: Floats, tolerance: float
    ) -> exp.Expr:
        """Whether a row satisfies an aliasing relation, tested as in `Relations.broken`."""
        terms, dense = self.model.terms, np.zeros(self.model.terms.width)
        dense[columns] = weights
        summands: list[exp.Expr] = [
            exp.Mul(
                this=_number(dense[at]), expression=self._shifted(terms.numbers[at], centre[at])
            )
            for at in columns[columns < len(terms.numbers)]
        ]
        allowed = [
            exp.Mul(this=_number(NEW_ROUNDING), expression=exp.Abs(this=term.copy()))
            for term in summands
        ]
        for name in terms.levels:
            if dense[own := terms.columns_of(name)].any():
                summands.append(self._by_level(name, dense[own] - dense[own] @ centre[own]))
        summands += self._absorbed(RELATIONS + relation)
        return exp.LTE(
            this=exp.Abs(this=_sum(summands)), expression=_sum([_number(tolerance), *allowed])
        )

    def _centred(self, column: int) -> exp.Expr:
        terms = self.model.terms
        if (name := terms.numbers[column]) not in terms.products:
            return self._shifted(name, self.model.centre[column])
        left, right = (self._shifted(one, terms.centres[one]) for one in terms.products[name])
        return exp.Mul(this=left, expression=right)

    def _shifted(self, name: str, centre: float) -> exp.Expr:
        shifted = exp.Sub if centre >= 0 else exp.Add
        return exp.Paren(this=shifted(this=self._value(name), expression=_number(abs(centre))))

    def _value(self, name: str) -> exp.Expr:
        imputed = self.model.imputations.get(name)
        if expression := self.model.terms.definitions.get(name):
            return self._computed(
                expression if imputed is None else ("impute", expression, imputed)
            )
        value = self._number_in(name, name in self.binary)
        if imputed is None:
            return value
        return exp.Coalesce(this=self._without_nan(value), expressions=[_number(imputed)])

    def _computed(self, expression: Expression) -> exp.Expr:
        return exp.var(self._of_terms().sql(expression))

    def _of_terms(self) -> SqlWriter:
        def number(name: str) -> str:
            may_be_boolean = name in self.binary or name not in self.model.terms.position
            return self._without_nan(self._number_in(name, may_be_boolean)).sql(self.dialect)

        return SqlWriter(self.dialect, number, lambda name: _column(name).sql(self.dialect))

    def _number_in(self, name: str, may_be_boolean: bool) -> exp.Expr:
        value = _double(_column(name))
        if self.dialect == "sqlite":
            # A column may hold '' or 'NA' among its numbers, which a bare cast would make 0.
            as_number = exp.Cast(this=_column(name), to=exp.var("NUMERIC"))
            value = exp.case().when(_column(name).eq(as_number), value)
        if may_be_boolean and self.dialect == "postgres":
            # PostgreSQL has no cast from boolean to float, and the column may be either.
            digits = exp.case(_text(name)).when("'false'", "'0'").when("'true'", "'1'")
            value = _double(digits.else_(_text(name)))
        return value

    def _without_nan(self, value: exp.Expr) -> exp.Expr:
        if self.dialect not in _DIALECTS_WITH_NAN:
            return value
        return exp.Nullif(this=value, expression=_double(exp.Literal.string("NaN")))

    def _by_level(self, name: str, values: Floats, index: LevelIndex | None = None) -> exp.Expr:
        index = index or LevelIndex(self.model.terms.levels[name])
        # Levels that were left out come last, and have no value.
        outcomes = dict(zip(index.places, values.tolist(), strict=False))
        absorbed = self.model.effects.terms.definitions if self.model.effects else {}
        expression = self.model.terms.definitions.get(name) or absorbed.get(name)
        if expression is not None and expression[0] == "pair":
            return _double(self._of_terms().by_pair(expression, outcomes, index))
        label = _column(name) if expression is None else self._computed(expression)
        return _double(by_level(label, outcomes, self.dialect, index))


def _known(dialect: str) -> str:
    name = _ALIASES.get(str(dialect).lower(), str(dialect).lower())
    if not name or Dialect.get(name) is None:
        raise Error(
            f"There is no SQL dialect {dialect!r}. "
            "Name 'duckdb', 'postgres', 'mysql', 'sqlite' or another of SQLGlot's."
        )
    return name


def _table(name: str) -> exp.Table:
    parts = name.split(".")
    if len(parts) > 3 or not all(parts):
        raise Error(f"{option('table')} must be a name, or schema.name, not {name!r}.")
    return exp.table_(*reversed(parts), quoted=True, alias=_ROW)  # type: ignore[misc, arg-type]


def _sum(summands: list[exp.Expr]) -> exp.Expr:
    """A sum in nested groups, since engines limit the depth of an expression."""
    if len(summands) > _TERMS_IN_A_GROUP:
        starts = range(0, len(summands), _TERMS_IN_A_GROUP)
        return _sum([exp.Paren(this=_sum(summands[at : at + _TERMS_IN_A_GROUP])) for at in starts])
    total, *rest = summands
    for term in rest:
        total = exp.Add(this=total, expression=term)
    return total


def _number(value: float) -> exp.Expr:
    return exp.Literal(this=float_literal(value), is_string=False)


def _column(name: str) -> exp.Expr:
    return exp.column(name, _ROW, quoted=True)


def _double(value: exp.Expr) -> exp.Expr:
    return exp.Cast(this=value, to=exp.DataType(this=exp.DataType.Type.DOUBLE))


def _text(name: str) -> exp.Expr:
    return exp.Cast(this=_column(name), to=exp.DataType(this=exp.DataType.Type.TEXT))
