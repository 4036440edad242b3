"""From a source's block to a fitted model's outputs, row for row."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from onescan.core.arrays import Bools, Floats, Ints
from onescan.core.errors import DataError
from onescan.core.messages import option
from onescan.core.words import counted, listed
from onescan.models.fixed_effects.effects import (
    EFFECT,
    ESTIMABLE,
    NULL_VECTOR,
    RELATIONS,
    AbsorbedFactor,
    FixedEffects,
)
from onescan.models.linear_map import Scorer, effects_of, linear_part
from onescan.scan.clean import missing_in
from onescan.scan.labels import as_labels, coded, grouped, spelt
from onescan.sources.base import BLOCK_ROWS, Block, Request
from onescan.sources.derived.values import paired
from onescan.summary.groups import Group, GroupIndex
from onescan.summary.levels import LevelIndex, level_index
from onescan.summary.rows import Rows, stripes

_BLOCK_CELLS = 2**22
# Each level or group of a block has a cost of its own.
_LABELLED_BLOCK_ROWS = 2**16
# Bounds on the width from which the rows in a stripe are worked out. A narrow scorer may add many
# terms of its own, and a very wide one is slow if it reloads its weights for every few rows.
_STRIPE_WIDTHS = (256, 2**17)
_UNSEEN = -2
_MOST_REASONS = 5


@dataclass(eq=False)
class ScoringNotes:
    """What to tell the user: chiefly that `missing` of `rows` have no score, and the `reasons`."""

    rows: int = 0
    missing: int = 0
    reasons: Counter[str] = field(default_factory=Counter)
    # The first row that each reason applies to.
    examples: dict[str, str] = field(default_factory=dict)
    # For each factor, the first label that was matched by its value and not its spelling.
    respelt: dict[str, str] = field(default_factory=dict)

    def add(self, reason: str, count: int, example: str) -> None:
        self.reasons[reason] += count
        self.examples.setdefault(reason, example)

    def update(self, later: "ScoringNotes") -> None:
        self.rows += later.rows
        self.missing += later.missing
        self.respelt = later.respelt | self.respelt
        for reason, count in later.reasons.items():
            self.add(reason, count, later.examples[reason])

    def texts(self) -> list[str]:
        return [*self.respelt.values(), *([self._on_missing()] if self.missing else ())]

    def _on_missing(self) -> str:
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


@dataclass(frozen=True, eq=False)
class Scoring:
    """Scores each row by its group's model. It may be sent to other machines.

    `numbers`, `factors` and `copies` give the data's column for each variable and copied output.
    Without `by`, the one group is `()`. A group may also start with a response, and each of those
    has an equal share of the `outputs`.
    """

    scorers: Mapping[tuple[Hashable, ...], Scorer]
    by: tuple[str, ...]
    numbers: Mapping[str, str]
    factors: Mapping[str, str]
    copies: Mapping[str, str]
    outputs: tuple[str, ...]
    # Groups with no model. Without them, 01 would be taken for a group 1.
    failed: Collection[Group]
    # Whether a text file's copied cells keep their notation, such as 1,5 or NA.
    verbatim: bool = False
    # What packed variants add to the outputs. The scorer is then that of the other terms.
    packed: Callable[[Block], Floats] | None = None

    def request(self, threads: int) -> Request:
        cells = dict.fromkeys((*self.copies.values(), *self.factors.values(), *self.by))
        rows = _BLOCK_CELLS // (len(self.numbers) + len(self.outputs))
        most = _LABELLED_BLOCK_ROWS if self.factors or self.by else BLOCK_ROWS
        return Request(
            tuple(self.numbers.values()),
            tuple(cells),
            max(rows, 16) if self.packed else min(max(rows, 16), most),
            threads,
            blank_rows=True,
            verbatim=frozenset(cells if self.verbatim else ()) - {*self.factors.values(), *self.by},
        )

    def __call__(self, block: Block) -> pa.RecordBatch:
        return self.scored(block)[0]

    def scored(self, block: Block) -> tuple[pa.RecordBatch, ScoringNotes]:
        missing_in(block, tuple(self.numbers.values()))
        scores = np.full((len(self.outputs), len(block)), np.nan)
        notes = ScoringNotes(len(block))
        responses: list[Group] = [(name,) for name in responses_of(self.scorers, self.by)] or [()]
        each = scores.reshape(len(responses), -1, len(block)) if len(block) else ()
        for group, rows, piece in self._pieces(block):
            for response, own in zip(responses, each, strict=False):
                if scorer := self.scorers.get((*response, *group)):
                    own[: len(scorer.outputs), rows] = self._scores(scorer, piece, notes)
        if responses[1:] and notes.missing:  # A row was counted for each response.
            notes.missing = min(notes.missing, int(np.isnan(scores).any(axis=0).sum()))
        if self.packed is not None:
            scores += self.packed(block)
        copied = [block.cells[name] for name in self.copies.values()]
        scored = [pa.array(output, from_pandas=True) for output in scores]
        return pa.record_batch([*copied, *scored], names=[*self.copies, *self.outputs]), notes

    def _pieces(self, block: Block) -> Iterator[tuple[Group, Ints | slice, Block]]:
        if not self.by:
            yield (), slice(None), block
        elif len(block):
            columns = zip(self.by, self._groups.indexes, strict=True)
            labels = (_joined(block, name, block.cells[name], index) for name, index in columns)
            for group, rows in grouped(labels):
                if len(fits := self._groups.fitting(group)) == 1 and fits[0] in self._fitted:
                    yield fits[0], rows, block.take(rows)
                    continue
                held = f"{listed(group)} in {block.place(rows[0])}"
                if fits[1:]:
                    names = [", ".join(map(str, fit)) for fit in fits]
                    raise _ambiguous(f"The group is {held}", names)
                raise DataError(
                    f"There is no model for the group {held}. Leave its rows out with "
                    f"{option('where')}."
                )

    @cached_property
    def _fitted(self) -> Collection[Group]:
        return dict.fromkeys(group[-len(self.by) :] for group in self.scorers)

    @cached_property
    def _groups(self) -> GroupIndex:
        return GroupIndex(self.by, [*self._fitted, *self.failed])

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.numbers)}

    def _scores(self, scorer: Scorer, block: Block, notes: ScoringNotes) -> Floats:
        terms = scorer.terms.inputs
        values = self._imputed(scorer, block.values)
        codes = {
            name: self._codes(block, name, found, notes) for name, found in terms.levels.items()
        }
        whole = np.all([~np.isnan(values).any(axis=0), *(c >= 0 for c in codes.values())], axis=0)
        effects, offsets = effects_of(scorer), None
        if effects is not None:
            offsets = self._offsets(effects, block, whole, notes)
            whole &= ~np.isnan(offsets[EFFECT])
        rows = Rows(terms, values, codes)
        scores = np.full((len(scorer.outputs), len(block)), np.nan)
        linear, link = linear_part(scorer)
        width = scorer.terms.width if linear is None else len(scorer.terms.numbers)
        for stripe in stripes(len(block), int(np.clip(width, *_STRIPE_WIDTHS))):
            kept = stripe if whole[stripe].all() else stripe.start + np.flatnonzero(whole[stripe])
            if not whole[stripe].any():
                continue
            some = rows.take(kept)
            some = some.as_terms(scorer.terms) if scorer.terms.products else some
            if linear is not None:
                sums = linear.of_rows(some)
                scores[:, kept] = sums if link is None else link(sums)
                continue
            scores[:, kept] = scorer(matrix := some.matrix())
            own = None if offsets is None else offsets[RELATIONS:, kept]
            scores[:, _inestimable_rows(scorer, matrix, own, block, kept, notes)] = np.nan
        return scores if offsets is None else scores + offsets[EFFECT]

    def _offsets(
        self, effects: FixedEffects, block: Block, whole: Bools, notes: ScoringNotes
    ) -> Floats:
        """The sums of the absorbed levels' values. The effect is NaN where there is none."""
        offsets: Any = 0
        faults, known = {}, whole.copy()
        for name, factor in effects.factors.items():
            codes = _absorbed_codes(block, name, block.cells[self.factors[name]], factor)
            offsets = offsets + factor.values[:, codes.clip(0)]
            faults[f"{name!r} has a level that the fit lacked"] = whole & (codes == _UNSEEN)
            known &= codes >= 0
        apart = known & (abs(offsets[NULL_VECTOR]) > ESTIMABLE)
        faults[f"no rows of the fit connect the levels of {listed(effects.factors)}"] = apart
        for reason, rows in faults.items():
            if rows.any():
                notes.add(reason, int(rows.sum()), block.place(int(rows.argmax())))
        notes.missing += int(np.any([*faults.values()], axis=0).sum())
        offsets[EFFECT, ~known | apart] = np.nan
        return np.asarray(offsets)

    def _imputed(self, scorer: Scorer, values: Floats) -> Floats:
        names = scorer.terms.inputs.numbers
        if len(self.scorers) > 1 or names != tuple(self.numbers):
            values = values[[self._places[name] for name in names]]
        if scorer.imputations:
            for at in np.flatnonzero(np.isnan(values).any(axis=1)):
                values[at, np.isnan(values[at])] = scorer.imputations.get(names[at], np.nan)
        return values

    def _codes(self, block: Block, name: str, levels: tuple[str, ...], notes: ScoringNotes) -> Ints:
        """Each row's place among the model's levels, or −1 for a missing value."""
        cells = block.cells[self.factors[name]]
        (found, codes), index = coded(cells), level_index(levels)
        fits = [index.fitting(label, cells.type == pa.string()) for label in found]
        places = [index.places[fit[0]] if len(fit) == 1 else _UNSEEN for fit in fits]
        recoded: Ints = np.array([*places, -1])[codes]
        if (unseen := recoded == _UNSEEN).any():
            row = int(unseen.argmax())
            held = f"Column {name!r} holds {found[codes[row]]!r} in {block.place(row)}"
            if several := fits[codes[row]]:
                raise _ambiguous(held, several)
            raise DataError(
                f"{held}, a level that the model has not seen. It knows {listed(levels)}. Leave "
                f"such rows out with {option('where')}, or fit again with them."
            )
        for label, (level,) in zip(found, fits, strict=True) if cells.type == pa.string() else ():
            if label != level:
                notes.respelt.setdefault(
                    name, f"Took {label!r} in {name!r} to be the level {level!r}."
                )
        return recoded


def responses_of(scorers: Iterable[Group], by: tuple[str, ...]) -> tuple[Hashable, ...]:
    return tuple(dict.fromkeys(group[0] for group in scorers if len(group) > len(by)))


def _absorbed_codes(block: Block, name: str, cells: pa.Array, factor: AbsorbedFactor) -> Ints:
    """Each row's place among the factor's levels, −1 for a missing value, or `_UNSEEN`."""
    if pa.types.is_struct(cells.type):  # The index of many integers is made only if it is needed.
        cells = _joined(block, name, cells, factor.index)
    encoded = as_labels(cells).dictionary_encode()
    if pa.types.is_signed_integer(encoded.dictionary.type) and factor.integers is not None:
        places = factor.integers.find(encoded.dictionary.cast(pa.int64()))
    else:
        places = _places(block, name, encoded, factor.index)
    places[(places < 0) | (places >= len(factor.labels))] = _UNSEEN
    return np.asarray(np.append(places, -1)[encoded.indices.fill_null(-1).to_numpy()])


def _places(block: Block, name: str, encoded: pa.DictionaryArray, index: LevelIndex) -> Ints:
    """The place of each of the dictionary's labels, or −1."""
    labels, is_text = spelt(encoded.dictionary), encoded.dictionary.type == pa.string()
    places = index.exact_places(labels, is_text)
    for at in np.flatnonzero(places < 0):
        if (fit := index.fitting(labels[at], is_text))[1:]:
            place = block.place(encoded.indices.index(at).as_py())
            raise _ambiguous(f"Column {name!r} holds {labels[at]!r} in {place}", fit)
        places[at] = index.places[fit[0]] if fit else -1
    return places


def _joined(block: Block, name: str, cells: pa.Array, index: LevelIndex) -> pa.Array:
    """The sides of a^b as one label, each spelt as the index has it. Other cells as they are."""
    if not pa.types.is_struct(cells.type):
        return cells

    def side(own: pa.Array, known: LevelIndex) -> pa.Array:
        if pa.types.is_struct(own.type):
            return _joined(block, name, own, known)
        encoded = as_labels(own).dictionary_encode()
        places = _places(block, name, encoded, known)
        matched = known.labels.take(pa.array(places, mask=places < 0))
        labels = matched.fill_null(pa.array(spelt(encoded.dictionary), pa.string()))
        return labels.take(encoded.indices)

    return paired(map(side, cells.flatten(), index.halves))


def _inestimable_rows(
    scorer: Scorer,
    matrix: Floats,
    offsets: Floats | None,
    block: Block,
    rows: Ints | slice,
    notes: ScoringNotes,
) -> Ints:
    """Count and return those of the block's `rows` that violate an aliasing relation."""
    if scorer.relations is None:
        return np.empty(0, int)
    places = np.arange(len(block))[rows]
    broken = scorer.relations.broken(scorer.terms, matrix, 0 if offsets is None else offsets)
    for relation in np.flatnonzero(broken.any(axis=1)).tolist():
        own = places[broken[relation]]
        reason = scorer.relations.breach(scorer.terms, relation, offsets is not None)
        notes.add(reason, len(own), block.place(own[0]))
    violating: Ints = places[broken.any(axis=0)]
    notes.missing += len(violating)
    return violating


def _ambiguous(held: str, levels: Sequence[str]) -> DataError:
    return DataError(
        f"{held}, which could be any of the model's {listed(levels)}. "
        "Give the column as text, spelt as it was in fitting."
    )
