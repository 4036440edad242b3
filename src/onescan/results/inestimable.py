"""A count of the rows that a model cannot score, and the note that says why."""

from collections import Counter
from dataclasses import dataclass, field

from onescan.core.words import counted

_MOST_REASONS = 5


@dataclass(eq=False)
class Inestimable:
    """`missing` of `rows` have no scores. A row may count under several `reasons`."""

    rows: int = 0
    missing: int = 0
    reasons: Counter[str] = field(default_factory=Counter)
    # The first row that each reason applies to.
    examples: dict[str, str] = field(default_factory=dict)

    def add(self, reason: str, count: int, example: str) -> None:
        self.reasons[reason] += count
        self.examples.setdefault(reason, example)

    def update(self, later: "Inestimable") -> None:
        self.rows += later.rows
        self.missing += later.missing
        for reason, count in later.reasons.items():
            self.add(reason, count, later.examples[reason])

    def note(self) -> str:
        lines = [
            f"The model cannot estimate {self.missing:,} of {counted(self.rows, 'row')}, "
            "so their results are missing:",
            *(
                f"  {counted(count, 'row')} where {reason}, such as {self.examples[reason]}"
                for reason, count in self.reasons.most_common(_MOST_REASONS)
            ),
        ]
        if (more := len(self.reasons) - _MOST_REASONS) > 0:
            lines.append(f"  and {counted(more, 'other reason')}")
        return "\n".join([*lines, "Fit again with such rows, or without those columns."])
