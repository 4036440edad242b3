"""A SQL condition on rows, with one meaning on every source.

`condition` parses the text. `translate` turns its tree into typed `expression`s, through `compare`,
`functions` and `convert`, and writes them from the operations that `dialects` lists for an engine.
`sieve` applies the condition in DuckDB, for sources that have no engine.
"""

from onescan.sources.where.condition import Condition, parse_condition
from onescan.sources.where.expression import Check, Operand
from onescan.sources.where.native import filter_relation, type_in
from onescan.sources.where.sieve import Filtered, filter_rows, possible_rows
from onescan.sources.where.translate import Untranslatable, translate

__all__ = [
    "Check",
    "Condition",
    "Filtered",
    "Operand",
    "Untranslatable",
    "filter_relation",
    "filter_rows",
    "parse_condition",
    "possible_rows",
    "translate",
    "type_in",
]
