"""A SQL condition on rows, with one meaning on every source.

`condition` checks the text. `translate` types its tree from the columns, and writes it for an
engine from the operations in `dialects`. `sieve` applies it to sources that have no engine.
"""

from onescan.sources.where.condition import Condition, parse_condition
from onescan.sources.where.local import type_in
from onescan.sources.where.sieve import Filtered, filter_rows, possible_rows
from onescan.sources.where.terms import Operand
from onescan.sources.where.translate import Untranslatable, translate

__all__ = [
    "Condition",
    "Filtered",
    "Operand",
    "Untranslatable",
    "filter_rows",
    "parse_condition",
    "possible_rows",
    "translate",
    "type_in",
]
