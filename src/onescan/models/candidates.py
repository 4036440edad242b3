"""What reaches the sampler: the variables that it may choose from, and their data."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from onescan.summary.rows import Rows
from onescan.summary.sample import Sample
from onescan.summary.summary import Summary


@dataclass(frozen=True, eq=False)
class Candidates:
    """One group's candidates, after any screening and any search for second-order terms."""

    # The response, the `always` variables, and all that is chosen with or without any fold.
    data: Summary | Sample
    # Candidate variables, products included. A product's parents are here or in `always`.
    chosen: tuple[str, ...]
    # For each fold, what the other folds' rows alone choose.
    chosen_without_fold: tuple[tuple[str, ...], ...]
    # First-order candidates before screening. A factor is one.
    count: int
    # Each product in `data` is (a − centres[a])(b − centres[b]) for its parents (a, b).
    products: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    centres: Mapping[str, float] = field(default_factory=dict)
    # All possible products and squares, searched or not.
    product_count: int = 0
    # How the candidates were chosen. The notes on rows and columns are in `data.row_counts`.
    notes: tuple[str, ...] = ()
    # For survival, what a summary lacks: see `scan.censored.censored_rows`.
    censored: Rows | None = None
