"""What the first pass over a table found, which every later one must agree with."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain

from onescan.core.arrays import Floats
from onescan.core.errors import DataError
from onescan.core.messages import option
from onescan.core.words import listed
from onescan.scan.weights import with_weight_kind
from onescan.sources.base import Source
from onescan.summary.groups import Group
from onescan.summary.plan import Key, Plan
from onescan.summary.row_counts import RowCounts
from onescan.summary.terms import Terms

# A live table may gain a few rows between the passes, which hardly changes a fit.
_MOST_CHANGE = 0.01


@dataclass(frozen=True, eq=False)
class FirstPass:
    """Empty until that pass is made."""

    row_counts: dict[Group, RowCounts] = field(default_factory=dict)
    # The rows used in each fold.
    used: Mapping[Key, int] = field(default_factory=dict)
    checksums: Mapping[Key, Floats] = field(default_factory=dict)
    # What the source said of itself then.
    source_remarks: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        by_key: Mapping[Key, RowCounts],
        checksums: Mapping[Key, Floats],
        plan: Plan,
        source: Source,
        remarks: tuple[str, ...],
    ) -> "FirstPass":
        own = source.remarks()
        start = RowCounts(left_out=plan.left_out, weights=plan.weights, remarks=own + remarks)
        groups: dict[Group, RowCounts] = {}
        for key, counts in by_key.items():
            groups[key.group] = groups.get(key.group, start) + counts
        used = {key: counts.used for key, counts in by_key.items()}
        return cls(with_weight_kind(groups, plan), used, checksums, own)

    def narrowed(self, plan: Plan, wanted: Iterable[Terms]) -> Plan:
        """The plan with only the wanted columns, and those whose missing values dropped a row."""
        if not self.row_counts:
            return plan
        dropping = (counts.missing for counts in self.row_counts.values())
        names = set(chain(plan.responses, *(terms.variables for terms in wanted), *dropping))
        numbers = tuple(name for name in plan.numbers if name in names)
        factors = tuple(name for name in plan.factors if name in names)
        return replace(plan, numbers=numbers, factors=factors)

    def restated(self, counts: RowCounts, source: Source) -> RowCounts:
        changed = dict(zip(self.source_remarks, source.remarks(), strict=True))
        return replace(counts, remarks=tuple(changed.get(old, old) for old in counts.remarks))

    def check_same_folds(self, checksums: Mapping[Key, Floats], title: str) -> None:
        """A row that changed folds would help to choose the columns that it is then a test of."""
        for key, (total, size) in checksums.items():
            if key in self.checksums and abs(total - self.checksums[key][0]) > 1e-11 * size:
                raise DataError(
                    f"The rows of {title} changed, or came in another order, between two "
                    "passes, which mixes the folds. Give a query with ORDER BY, or a copy."
                )


def change_text(first: float, second: float) -> str:
    return f"The first pass had {first:,.0f} rows, and the second pass found {second:,.0f}"


def check_unchanged(first: float, second: float, other_remedy: str = "") -> None:
    """From the rows that two passes counted."""
    if abs(second - first) > _MOST_CHANGE * first:
        remedies = filter(None, ["Give a table that does not change", other_remedy])
        raise DataError(f"{change_text(first, second)}. {', or '.join(remedies)}.")


def check_rows(row_counts: RowCounts, title: str, plan: Plan, complete: frozenset[str]) -> None:
    """Refuse too few rows, or a missing value in a column that must be `complete`."""
    if lacking := complete.intersection(row_counts.missing):
        raise DataError(f"There are missing values in {listed(lacking)}.")
    total = row_counts.used + row_counts.dropped
    if not total:
        weighted = "" if plan.weights is None else f" with {plan.weights!r} above zero"
        raise DataError(f"There are no rows{weighted} in {title}.")
    if not row_counts.used or (plan.missing == "auto" and row_counts.dropped > total / 2):
        remedies = ["Exclude those columns"]
        if plan.missing != "mean" and not row_counts.missing.keys() <= {*plan.identifiers}:
            remedies += [f"impute with {option('missing', 'mean')}"]
        remedies += (
            [f"go on without the rows with {option('missing', 'drop')}"] if row_counts.used else []
        )
        raise DataError(
            f"{row_counts.dropped:,} of {total:,} rows would be dropped, for missing values in "
            f"{row_counts.most_missing()}. {', or '.join(remedies)}."
        )
