"""A table held as rows, for models that a summary cannot serve or would make too large."""

from dataclasses import dataclass

from onescan.summary.layout import Layout
from onescan.summary.rows import Rows
from onescan.summary.summary import whole_if_possible
from onescan.summary.tally import Tally


@dataclass(frozen=True, eq=False)
class Sample:
    """Clean rows with their gaps filled. The one model fitted to them may overwrite them,
    unless it asked for them read-only.

    Rows with folds keep their gaps, since each fit must fill them from its own rows alone.
    """

    rows: Rows
    tally: Tally

    @property
    def layout(self) -> Layout:
        return self.rows.layout

    @property
    def n(self) -> int | float:
        return whole_if_possible(self.rows.weight)
