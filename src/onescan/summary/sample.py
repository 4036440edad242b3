"""A table held as rows, for models that a summary cannot serve or would make too large."""

from dataclasses import dataclass

from onescan.summary.row_counts import RowCounts
from onescan.summary.rows import Rows
from onescan.summary.summary import whole_if_possible
from onescan.summary.terms import Terms


@dataclass(frozen=True, eq=False)
class Sample:
    """Clean rows with their gaps filled. The one model fitted to them may overwrite them,
    unless it asked for them read-only.

    Rows with folds keep their gaps, since each fit must fill them from its own rows alone.
    """

    rows: Rows
    row_counts: RowCounts

    @property
    def terms(self) -> Terms:
        return self.rows.terms

    @property
    def n(self) -> int | float:
        return whole_if_possible(self.rows.weight)
