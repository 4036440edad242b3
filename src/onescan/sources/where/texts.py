"""Functions of text, which heed no collation and no locale."""

import re
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from onescan.sources.where.convert import convert
from onescan.sources.where.terms import Engine, Mismatch, Sql, Term, Type

# No letter above this has another case.
_LAST_CASED = 0x1E943


def function(engine: Engine, name: str, *terms: Term) -> Term:
    texts = [convert(engine, term, Type.TEXT).sql for term in terms]
    if name in ("lower", "upper") and engine.dialect == "postgres":
        texts += map(engine.quoted, _letters(name))
    sql = engine(name, *texts)
    return engine.whole(sql) if name == "length" else Term(Type.TEXT, sql)


def substring(engine: Engine, term: Term, start: int, length: int) -> Term:
    return Term(Type.TEXT, engine("substring", convert(engine, term, Type.TEXT).sql, start, length))


def like(engine: Engine, term: Term, pattern: str, escape: str = "", any_case: bool = False) -> Sql:
    if len(escape) > 1:
        raise Mismatch("ESCAPE takes one character")
    pieces = re.findall(f"{re.escape(escape)}.|." if escape else ".", pattern, re.DOTALL)
    if any_case:
        term = function(engine, "lower", term)
    as_like, as_glob = "", ""
    for piece in pieces:
        letter = pc.utf8_lower(piece[-1]).as_py() if any_case else piece[-1]
        if piece in ("%", "_"):
            as_like, as_glob = as_like + piece, as_glob + {"%": "*", "_": "?"}[piece]
        else:
            as_like += literally(letter)
            as_glob += f"[{letter}]" if letter in "*?[" else letter
    text = convert(engine, term, Type.TEXT).sql
    return engine("like", text, engine.quoted(as_like), engine.quoted(as_glob))


def literally(text: str) -> str:
    """A pattern for this text alone, with ! as its escape."""
    return re.sub("[%_!]", r"!\g<0>", text)


@cache
def _letters(case: str) -> tuple[str, str]:
    """The letters that change when put in this case, and what each becomes."""
    codes = [*range(1, 0xD800), *range(0xE000, _LAST_CASED + 1)]
    before = pa.array(map(chr, codes), pa.string())
    after = pc.call_function(f"utf8_{case}", [before])
    changed = pc.not_equal(before, after)
    return "".join(before.filter(changed).to_pylist()), "".join(after.filter(changed).to_pylist())
