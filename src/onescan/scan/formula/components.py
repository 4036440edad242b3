"""One part of a term, such as log(x) or C(arm), from its syntax tree to an expression."""

import ast
import difflib
import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from onescan.core.errors import DataError, Error
from onescan.scan.formula.parse import Parser, Term, refusal
from onescan.sources.base import Block, Kind
from onescan.sources.derived.faults import A_DATE
from onescan.sources.derived.values import Evaluator
from onescan.summary.expression import (
    CLOCK,
    DATE_PARTS,
    DAY,
    FUNCTIONS,
    MOST_DEPTH,
    Expression,
    constant,
    is_label,
    is_valid,
    leaves,
)
from onescan.summary.levels import level_name

_SIGNS: dict[type, str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "^"},
    **{ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="},
}
# R's names too.
_FACTORS, _SPLINES = ("C", "factor", "as_factor"), ("spline", "ns")
_KNOWN = (*FUNCTIONS, "I", "C", "spline", "days", "date", *DATE_PARTS)
_DEFAULT_DF, _MOST_DF = 4, 100
_ONE_ROW = Block(np.empty((0, 1)), {}, "the formula", np.ones(1, np.int64))


@dataclass(frozen=True)
class Component:
    """A number, a factor or a spline. `name` is also its column's, if that is the table's own."""

    name: str
    expression: Expression
    is_factor: bool = False
    # A factor's first levels, and whether they are declared, so have columns with or without rows.
    order: tuple[str, ...] = ()
    is_declared: bool = False
    # A spline has its knots, or else a number of columns.
    knots: tuple[float, ...] = ()
    df: int = 0

    @property
    def is_column(self) -> bool:
        return self.expression[1:] == (self.name,) and not self.is_spline

    @property
    def is_spline(self) -> bool:
        return bool(self.knots or self.df)


@dataclass(frozen=True)
class Reader:
    """`kind` tells what a column holds, and `zone` the time zone of one that holds times."""

    parser: Parser
    kind: Callable[[str], Kind]
    zone: Callable[[str], str]
    factors: frozenset[str]

    def column(self, name: str) -> Component:
        kind = self.kind(name)
        if name in self.factors or kind in (Kind.TEXT, Kind.LABEL):
            return Component(name, ("label", name), True)
        if kind is Kind.DATE:
            return Component(f"days({name})", ("/", self._seconds_of(name), constant(DAY)))
        return Component(name, ("number", name))

    def component(self, tree: ast.expr) -> Component:
        if isinstance(tree, ast.Name) and tree.id in self.parser.names:
            return self.column(self.parser.names[tree.id])
        if sum(1 for _ in ast.walk(tree)) > 50 * MOST_DEPTH:
            raise self._refusal(tree, "It is too long. Compute it in the table.")
        found = self._component(tree)
        if not any(leaves(found.expression)):
            raise self._refusal(tree, "A term needs a column.")
        if not is_valid(found.expression, depth=MOST_DEPTH):
            raise self._refusal(tree, "It is nested too deeply. Compute it in the table.")
        return found

    def labels(self, term: Term) -> Component:
        """One factor, with a level for each combination of the parts' values."""
        parts = [
            self._factor(part) if isinstance(part, ast.Name) else self.component(part)
            for part in term
        ]
        if spline := next((part for part in parts if part.is_spline), None):
            raise refusal(spline.name, "A spline has no levels.")
        if len(parts) == 1:
            return parts[0]
        each = (part.expression for part in parts)
        # Engines spell only whole numbers as we do.
        halves = (one if is_label(one) else ("whole", one) for one in each)
        pair = reduce(lambda a, b: ("pair", a, b), halves)
        return Component("^".join(part.name for part in parts), pair, True)

    def _component(self, tree: ast.expr) -> Component:
        match tree:
            case ast.Call(ast.Name(function), [first, *_]) if function in _FACTORS:
                return self._with_order(self._factor(first), tree)
            case ast.Call(ast.Name(function), [first, *_]) if function in _SPLINES:
                return self._spline(Component(self.parser.text(tree), self._number(first)), tree)
            case ast.Call(ast.Name("date"), [first], []):
                return Component(self.parser.text(tree), ("date", self._seconds(first)), True)
        is_part = isinstance(tree, ast.Call) and getattr(tree.func, "id", "") in DATE_PARTS
        return Component(self.parser.text(tree), self._number(tree), is_part)

    def _factor(self, tree: ast.expr) -> Component:
        if isinstance(tree, ast.Name) and tree.id in self.parser.names:
            return Component(name := self.parser.names[tree.id], ("label", name), True)
        if (inner := self._component(tree)).is_spline:
            raise refusal(inner.name, "A spline has no levels.")
        return inner if inner.is_factor else Component(f"C({inner.name})", inner.expression, True)

    def _with_order(self, factor: Component, call: ast.Call) -> Component:
        given = self._arguments(call, "ref", "levels")
        first, levels = _several(given.get("ref", ())), _several(given.get("levels", ()))
        if len(first) > 1:
            raise self._refusal(call, "ref is one level, the baseline. Give an order as levels.")
        order = tuple(dict.fromkeys(map(level_name, first + levels)))
        return replace(factor, order=order, is_declared=bool(levels))

    def _spline(self, inner: Component, call: ast.Call) -> Component:
        given = self._arguments(call, "df", "knots")
        if "knots" not in given:
            if type(df := given.get("df", _DEFAULT_DF)) is not int or not 2 <= df <= _MOST_DF:
                raise self._refusal(call, f"df is a whole number from 2 to {_MOST_DF}.")
            return replace(inner, df=df)
        if getattr(call.func, "id", "") == "ns":
            raise self._refusal(call, "Write spline(x, knots=...), with the outer knots too.")
        knots = _several(given["knots"])
        are_numbers = all(isinstance(knot, int | float) and abs(knot) < 1e300 for knot in knots)
        if "df" in given or not are_numbers or not 3 <= len({*knots}) == len(knots) <= _MOST_DF:
            raise self._refusal(call, "Give df, or knots: three or more different numbers.")
        return replace(inner, knots=tuple(sorted(map(float, knots))))

    def _arguments(self, call: ast.Call, *names: str) -> dict[str, Any]:
        """The constants after the first argument. Only the first may go without its name."""
        given = {one.arg or "": one.value for one in call.keywords}
        is_plain = len(call.args) == 1 or (len(call.args) == 2 and names[0] not in given)
        if not (is_plain and given.keys() <= {*names}):
            raise self._refusal(call, f"After the column, it takes {' or '.join(names)}.")
        given |= dict(zip(names, call.args[1:], strict=False))
        return {name: self._literal(value) for name, value in given.items()}

    def _literal(self, tree: ast.expr) -> Any:
        match tree:
            case ast.Constant(str() | int() | float() as value):
                return value
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
                return -number
            case ast.List(items) | ast.Tuple(items) | ast.Call(ast.Name("c"), items, []):
                return tuple(map(self._literal, items))
        raise self._refusal(tree, "Write a number, 'text in quotes' or a [list] of those here.")

    def _number(self, tree: ast.expr, depth: int = 0) -> Expression:
        if depth > MOST_DEPTH:
            raise self._refusal(tree, "It is nested too deeply. Compute it in the table.")
        found = self._unfolded(tree, lambda inner: self._number(inner, depth + 1))
        if any(leaves(found)):
            return found
        try:
            return constant(Evaluator(_ONE_ROW, {}, True).numbers("", found)[0])
        except DataError:
            raise self._refusal(tree, "It has no finite value.") from None

    def _unfolded(self, tree: ast.expr, number: Callable[[ast.expr], Expression]) -> Expression:
        match tree:
            case ast.Name(mark) if mark in self.parser.names:
                if self.kind(name := self.parser.names[mark]) is Kind.DATE:
                    return "/", self._seconds_of(name), constant(DAY)
                if self.kind(name) is not Kind.NUMBER:
                    raise refusal(name, "It does not hold numbers. C() uses a column's levels.")
                return "number", name
            case ast.Constant(int() | float() as value):
                return constant(value if abs(value) < 1e308 else math.inf)
            case ast.UnaryOp(ast.USub(), operand):
                return "-", constant(0), number(operand)
            case ast.UnaryOp(ast.UAdd(), operand) | ast.Call(ast.Name("I"), [operand], []):
                return number(operand)
            case ast.Compare(left, [sign], [ast.Constant(str(text))]) if self._is_dated(left, sign):
                return _SIGNS[type(sign)], self._seconds(left), self._date(tree, text)
            case ast.Compare(left, [ast.Eq() | ast.NotEq() as sign], [ast.Constant(str(text))]):
                return _SIGNS[type(sign)], self._is(left, text), constant(1)
            case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]) if (
                type(sign) in _SIGNS
            ):
                return _SIGNS[type(sign)], number(left), number(right)
            case ast.Call(ast.Name(function), [first], []) if function in FUNCTIONS:
                return function, number(first)
            case ast.Call(ast.Name(function), [first], []) if function in DATE_PARTS:
                return function, self._seconds(first)
            case ast.Call(ast.Name("days"), [first], []):
                return "/", self._seconds(first), constant(DAY)
        raise self._refusal(tree, _hint(tree))

    def _is_dated(self, tree: ast.expr, sign: ast.cmpop) -> bool:
        """Whether text that this is compared with is a date. Other text has no order."""
        name = self.parser.names.get(getattr(tree, "id", ""))
        if name is None or type(sign) not in _SIGNS:
            return False
        is_ordered = not isinstance(sign, ast.Eq | ast.NotEq)
        return self.kind(name) is Kind.DATE or (is_ordered and self.kind(name) is not Kind.NUMBER)

    def _date(self, tree: ast.expr, text: str) -> Expression:
        with suppress(ValueError):
            if re.fullmatch(CLOCK, text):
                return constant(np.datetime64(text, "s").astype(float))
        raise self._refusal(tree, f"In such a comparison, {A_DATE}.")

    def _is(self, tree: ast.expr, text: str) -> Expression:
        name = self.parser.names.get(getattr(tree, "id", ""))
        if name is None or self.kind(name) not in (Kind.TEXT, Kind.LABEL):
            raise self._refusal(tree, f"Only a column of text can be compared with {text!r}.")
        return "is", ("label", name), text

    def _seconds(self, tree: ast.expr) -> Expression:
        name = self.parser.names.get(getattr(tree, "id", ""))
        if name is None or self.kind(name) not in (Kind.DATE, Kind.TEXT, Kind.LABEL):
            raise self._refusal(tree, "The parts of a date are taken from a column of dates.")
        return self._seconds_of(name)

    def _seconds_of(self, name: str) -> Expression:
        return "seconds", name, self.zone(name)

    def _refusal(self, tree: ast.expr, why: str) -> Error:
        return refusal(self.parser.text(tree), why)


def _several(value: object) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def _hint(tree: ast.expr) -> str:
    function = getattr(getattr(tree, "func", None), "id", None)
    if function is None:
        return "A term takes columns, numbers, + - * / ^, comparisons and functions."
    if function in (*_FACTORS, *_SPLINES, "date"):
        return "It takes one column, and cannot stand inside another function."
    if function in _KNOWN:
        return f"{function} takes one argument."
    near = difflib.get_close_matches(function.rpartition("_")[2], _KNOWN, n=1, cutoff=0.7)
    if function in ("poly", "bs", "s", "cr"):
        return "For a curve, write spline(x), or x + I(x^2)."
    return f"Did you mean {near[0]}?" if near else f"The functions are {', '.join(_KNOWN)}."
