"""From a source's block to a fitted model's outputs, row for row."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from onescan.core.arrays import Floats, Ints
from onescan.core.errors import DataError
from onescan.core.words import listed
from onescan.models.linear_map import Scorer
from onescan.scan.clean import gaps_in
from onescan.scan.labels import coded, grouped
from onescan.sources.base import BLOCK_ROWS, Block, Request
from onescan.summary.rows import Rows, stripes

_BLOCK_CELLS = 2**22
# The widths that stripes are cut for. A narrow scorer may build many terms of its own, and a very
# wide one would spend its time fetching weights if it took a row or two at once.
_STRIPE_WIDTHS = (256, 2**17)


@dataclass(frozen=True, eq=False)
class Scoring:
    """Scores each row by its group's model. It may be sent to other machines.

    `numbers`, `factors` and `copies` give the data's column for each variable and copied output.
    Without `by`, the one group is `()`.
    """

    scorers: Mapping[tuple[Hashable, ...], Scorer]
    by: tuple[str, ...]
    numbers: Mapping[str, str]
    factors: Mapping[str, str]
    copies: Mapping[str, str]
    outputs: tuple[str, ...]

    def request(self, threads: int) -> Request:
        cells = dict.fromkeys((*self.copies.values(), *self.factors.values(), *self.by))
        rows = _BLOCK_CELLS // (len(self.numbers) + len(self.outputs))
        return Request(
            tuple(self.numbers.values()), tuple(cells), min(max(rows, 16), BLOCK_ROWS), threads
        )

    def __call__(self, block: Block) -> pa.RecordBatch:
        gaps_in(block, tuple(self.numbers.values()))
        scores = np.full((len(self.outputs), len(block)), np.nan)
        for scorer, rows, piece in self._pieces(block):
            scores[: len(scorer.outputs), rows] = self._scores(scorer, piece)
        copied = [block.cells[name] for name in self.copies.values()]
        scored = [pa.array(output, from_pandas=True) for output in scores]
        return pa.record_batch([*copied, *scored], names=[*self.copies, *self.outputs])

    def _pieces(self, block: Block) -> Iterator[tuple[Scorer, Ints | slice, Block]]:
        if not self.by:
            yield self.scorers[()], slice(None), block
        elif len(block):
            for group, rows in grouped(block.cells[name] for name in self.by):
                if group not in self.scorers:
                    raise DataError(
                        f"There is no model for the group {listed(group)}, which is in "
                        f"{block.place(rows[0])}. Leave its rows out with `where`."
                    )
                yield self.scorers[group], rows, block.take(rows)

    def _scores(self, scorer: Scorer, block: Block) -> Floats:
        layout = scorer.layout
        values = self._filled(scorer, block.values)
        codes = {name: self._codes(block, name, found) for name, found in layout.levels.items()}
        whole = np.all([~np.isnan(values).any(axis=0), *(c >= 0 for c in codes.values())], axis=0)
        rows = Rows(layout, values, codes)
        scores = np.full((len(scorer.outputs), len(block)), np.nan)
        for stripe in stripes(len(block), int(np.clip(layout.width, *_STRIPE_WIDTHS))):
            kept = stripe if whole[stripe].all() else stripe.start + np.flatnonzero(whole[stripe])
            if whole[stripe].any():
                scores[:, kept] = scorer(rows.take(kept).matrix())
        return scores

    def _filled(self, scorer: Scorer, values: Floats) -> Floats:
        names = scorer.layout.numbers
        if names != tuple(self.numbers):
            place = {name: at for at, name in enumerate(self.numbers)}
            values = values[[place[name] for name in names]]
        if scorer.fills:
            for at in np.flatnonzero(np.isnan(values).any(axis=1)):
                values[at, np.isnan(values[at])] = scorer.fills.get(names[at], np.nan)
        return values

    def _codes(self, block: Block, name: str, levels: tuple[str, ...]) -> Ints:
        """Each row's place among the model's levels. A gap's is −1."""
        found, codes = coded(block.cells[self.factors[name]])
        code_of = {level: code for code, level in enumerate(levels)}
        recoded: Ints = np.array([*(code_of.get(level, -2) for level in found), -1])[codes]
        if (unseen := recoded == -2).any():
            row = int(unseen.argmax())
            raise DataError(
                f"Column {name!r} holds {found[codes[row]]!r} in {block.place(row)}, a level that "
                f"the model has not seen. It knows {listed(levels)}. "
                "Leave such rows out with `where`, or fit again with them."
            )
        return recoded
