"""What one scan is to summarise."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Missing = Literal["auto", "drop", "mean"]


class Key(NamedTuple):
    """A row's values in the `by` columns, and its fold."""

    group: tuple[Hashable, ...] = ()
    fold: int = 0


@dataclass(frozen=True, eq=False)
class Plan:
    """Exact column names, and the rules for rows.

    A row is dropped for a gap in a number, a factor or its weight. With `missing="mean"`, numbers
    other than the `responses` are imputed instead. A gap in a `by` column is the group None.
    """

    numbers: tuple[str, ...]
    factors: tuple[str, ...] = ()
    responses: tuple[str, ...] = ()
    weights: str | None = None
    by: tuple[str, ...] = ()
    missing: Missing = "auto"
    folds: int = 0
    seed: int = 0
    threads: int = 1
    left_out: Mapping[str, str] = field(default_factory=dict)

    @property
    def variables(self) -> tuple[str, ...]:
        return self.numbers + self.factors
