"""What a pass over the rows computes: a value for each block, and a way to merge two."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from operator import iadd
from typing import Any, Generic, TypeVar

from onescan.core import memory
from onescan.core.arrays import Floats, dense
from onescan.core.messages import Message, marked
from onescan.summary.accumulate import summary_of
from onescan.summary.marginals import MarginalMoments, marginals_of
from onescan.summary.plan import Plan
from onescan.summary.rows import Rows
from onescan.summary.summary import Summary
from onescan.summary.terms import Terms

Value = TypeVar("Value")


class Statistic(ABC, Generic[Value]):
    """A mergeable statistic. It may be sent to other machines, so it holds no source."""

    # The columns that `of` is given. None stands for all the plan's variables.
    terms: Terms | None = None
    # The size of one value, where many groups could fill the memory with them.
    bytes_each: float = 0
    # Whether `of` can take rows whose `values` are a sparse matrix.
    takes_sparse: bool = False

    @abstractmethod
    def of(self, rows: Rows) -> Value:
        """The value for some rows, which it may overwrite."""

    def of_summed(self, rows: Rows, sums: Floats) -> Value:
        """The same for rows with no weights or missing values, given each number's sum."""
        return self.of(rows)

    def merge(self, total: Value, more: Value) -> Value:
        """The value for both sets of rows. It may overwrite `total`."""
        merged: Any = total
        merged += more
        return merged  # type: ignore[no-any-return]


@dataclass(eq=False)
class Additive(Statistic[Value]):
    """Any function of rows whose values merge with `+`."""

    function: Callable[[Rows], Value]
    terms: Terms | None = None

    def of(self, rows: Rows) -> Value:
        return self.function(rows)


def added(total: list[Any], more: list[Any]) -> list[Any]:
    """Each value plus its counterpart. It may overwrite `total`."""
    return [*map(iadd, total, more)]


class CrossProducts(Statistic[Summary]):
    """The count, means and centred cross-products. A database can compute them in place."""

    takes_sparse = True

    def __init__(self, plan: Plan, terms: Terms | None = None) -> None:
        self.terms, self._impute = terms, plan.imputes
        self.bytes_each = 8.0 * len(plan.numbers if terms is None else terms.numbers) ** 2

    def of(self, rows: Rows) -> Summary:
        return summary_of(rows, impute=self._impute)

    def of_summed(self, rows: Rows, sums: Floats) -> Summary:
        return summary_of(rows, sums=sums)

    def merge(self, total: Summary, more: Summary) -> Summary:
        return total.merged(more)


class Marginals(Statistic[MarginalMoments]):
    """Every number's cross-products with the `given` variables only. So can a database."""

    takes_sparse = True

    def __init__(self, plan: Plan, given: tuple[str, ...]) -> None:
        self.given, self.bytes_each = given, 16.0 * len(plan.numbers) * (len(given) + 2)
        self._numbers = tuple(name for name in given if name not in plan.factors)
        self._factors = tuple(name for name in given if name in plan.factors)
        # Found once, as a block of a very wide table has too few rows to pay for looking up names.
        self._places = Terms(plan.numbers).positions(self._numbers)

    def of(self, rows: Rows) -> MarginalMoments:
        terms = Terms(self._numbers, {name: rows.terms.levels[name] for name in self._factors})
        codes = {name: rows.codes[name] for name in self._factors}
        given = Rows(terms, dense(rows.values[self._places]), codes, rows.weights)
        return marginals_of(rows.values, given)


@dataclass(eq=False)
class KeptRows(Statistic[list[Rows]]):
    """The rows themselves, or those that `pick` keeps. `hint` says what to do if they won't fit."""

    hint: str
    terms: Terms | None = None
    pick: Callable[[Rows], Rows] | None = None
    takes_sparse: bool = False

    def __post_init__(self) -> None:
        self.hint = Message(self.hint)  # Only this process could read its markers.

    def of(self, rows: Rows) -> list[Rows]:
        return [rows if self.pick is None else self.pick(rows)]

    def merge(self, total: list[Rows], more: list[Rows]) -> list[Rows]:
        # The number of rows may be unknown, so each block checks that a few more would fit.
        size = 8 * max(8 * rows.values.size for rows in more)
        memory.require(min(size, 2**30), "Holding the next rows of this table", marked(self.hint))
        return super().merge(total, more)
