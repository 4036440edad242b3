"""Functions that only DuckDB has. It is given arguments that are the same from every source."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace

import pyarrow as pa
from sqlglot import exp

from onescan.sources.base import Kind
from onescan.sources.where.condition import function_name
from onescan.sources.where.convert import convert
from onescan.sources.where.terms import Check, Engine, Mismatch, Operand, Sql, Term, Type, fill

# Gives the type of an expression, or raises DuckDB's error.
TypeOf = Callable[[str], pa.DataType]

# These are syntax within a call, and have no value of their own.
_WRAPPERS = (exp.Any, exp.All, exp.Kwarg, exp.PropertyEQ, exp.Slice)
# These take any type, and would tell 7 from 7.0 and from '7'.
_OF_TEXT = ("concat", "concat_ws", "hash")
_MOST_TYPINGS = 64


def native_term(
    engine: Engine, node: exp.Expr, visit: Callable[[exp.Expr], Term], type_of: TypeOf
) -> tuple[Term, list[Check]]:
    """The call, with the first types for its arguments that DuckDB takes, and their checks."""
    import duckdb

    call, as_text = node.copy(), function_name(node) in _OF_TEXT
    typings = [[*_typings(engine, visit(one), as_text)] for one in _arguments(node)]
    slots = [one.replace(exp.Var(this="")) for one in list(_arguments(call))]
    errors = []
    for arguments in itertools.islice(itertools.product(*typings), _MOST_TYPINGS):
        for slot, argument in zip(slots, arguments, strict=True):
            slot.set("this", f"({argument.text})")
        sql = f"({call.sql('duckdb', comments=False)})"
        try:
            type_ = type_of(sql)
        except duckdb.Error as error:
            errors.append(error)
            continue
        kind = Kind.OTHER if isinstance(node, exp.Cast | exp.TimeToStr) else Kind.TEXT
        checks = [check for argument in arguments for check in argument.checks]
        return engine.column(Operand(sql, type_, kind)), checks
    raise Mismatch(errors[0])


def _arguments(node: exp.Expr) -> Iterator[exp.Expr]:
    """Those that are plain constants are left as they were typed."""
    for child in node.iter_expressions():
        if isinstance(child, exp.Lambda):
            yield from child.find_all(exp.Column)
        elif isinstance(child, _WRAPPERS) or isinstance(node, exp.Escape):
            yield from _arguments(child)
        elif child.find(exp.Column, exp.Cast):
            yield child


def _typings(engine: Engine, term: Term, as_text: bool) -> Iterator[Sql]:
    if as_text:
        with contextlib.suppress(Mismatch):
            term = replace(convert(engine, term, Type.TEXT), kind=Kind.OTHER)
    types = [term.type]
    if term.type is Type.TEXT and term.constant is None and term.kind is not Kind.OTHER:
        is_numeral = term.kind is Kind.NUMBER
        types = [Type.NUMBER, Type.TEXT] if is_numeral else [Type.TEXT, Type.DATE, Type.NUMBER]
    for typed in (convert(engine, term, type_) for type_ in types):
        if typed.type is Type.DURATION:
            microseconds = fill("to_microseconds(CAST({} AS BIGINT))", typed.sql)
            yield engine.value(typed.column) if typed.column else microseconds
            continue
        if typed.whole and typed.is_whole:
            yield fill("CAST({} AS BIGINT)", typed.whole)
        yield engine("bytes", typed.sql) if typed.type is Type.TEXT else typed.sql
        if typed.type is Type.NUMBER and not typed.is_whole:
            whole = "CASE WHEN {0} <> trunc({0}) THEN error({0} || ' is not whole') ELSE {1} END"
            yield fill(whole, typed.sql, fill("CAST({} AS BIGINT)", typed.whole or typed.sql))
