"""Applying a fitted model to a table of any size."""

from collections.abc import Collection, Generator, Hashable, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from onescan.core import archive, memory, progress
from onescan.core.arrays import Floats, Ints, density_of
from onescan.core.atomic import PathLike
from onescan.core.errors import ColumnError, DataError, Error
from onescan.core.messages import marked, option
from onescan.core.threads import thread_count
from onescan.core.words import counted, listed
from onescan.models.linear_map import Scorer, effects_of
from onescan.models.outputs import outputs_of
from onescan.output import files
from onescan.results.options import ScoreOptions
from onescan.results.packed_scoring import without_variants
from onescan.results.scoring_blocks import Scoring, ScoringNotes, responses_of
from onescan.results.scoring_columns import numeric_columns, reader_in_memory
from onescan.scan.formula.bind import zone_of
from onescan.scan.options import Columns
from onescan.sources.base import Block, Kind, Request, Source
from onescan.sources.derived.source import Derived
from onescan.sources.genetics.edited import CountingOtherAlleles
from onescan.sources.locate import source
from onescan.sources.numerals import FORMS, MEASURE, Form, forms_holding, typed
from onescan.summary.expression import Definitions, Expression, leaves, renamed
from onescan.summary.groups import Group
from onescan.summary.terms import Terms
from onescan.summary.variants import stacked_variants, swap_note, swapped_variants

if TYPE_CHECKING:
    from pyspark.sql import DataFrame as SparkDataFrame

Scorers = Mapping[tuple[Hashable, ...], Scorer]

_HINT = f"Stream them to a file, with {option('output', 'scores.parquet')}."
_BYTES_BETWEEN_MEMORY_CHECKS = 2**26
_UNNAMED_LABELS = ("", "Unnamed: 0", "__index_level_0__")


def score(
    model: object,
    scorer: Scorer,
    data: object,
    options: ScoreOptions,
    measures: Collection[str] = (),
) -> "pd.DataFrame | SparkDataFrame | None":
    if (outputs := _in_memory(scorer, data, options)) is not None:
        return pd.DataFrame(outputs.T, _index_of(data), list(scorer.outputs), copy=False)
    return ScoringJob.of({(): scorer}, (), data, options, measures).run(model, options)


def predictions(
    model: object, scorer: Scorer, data: object, options: ScoreOptions, y: str
) -> "pd.Series[float] | pd.DataFrame | SparkDataFrame | None":
    """The same, with a lone column as a Series. Its frame would take longer than a row's score."""
    if len(scorer.outputs) > 1:
        return score(model, scorer, data, options, [y])
    if (outputs := _in_memory(scorer, data, options)) is not None:
        return pd.Series(outputs[0], _index_of(data), name=scorer.outputs[0], copy=False)
    scores = ScoringJob.of({(): scorer}, (), data, options, [y]).run(model, options)
    if isinstance(scores, pd.DataFrame) and scores.shape[1] == 1:
        return scores.iloc[:, 0]
    return scores


def _in_memory(scorer: Scorer, data: Any, options: ScoreOptions) -> Floats | None:
    """Outputs × rows, or None if there is more to do than that, or anything to say of a row."""
    if any(options.get(name) is not None for name in ("where", "keep", "output")):
        return None
    if effects_of(scorer) is not None or (read := reader_in_memory(scorer.terms, data)) is None:
        return None
    count, threads = data.shape[0], options.get("threads")
    _require_room(count, 8.0 * len(scorer.outputs))
    if not count:
        return None
    return outputs_of(scorer, read, count, threads, allow_missing=True, density=density_of(data))


def _index_of(data: object) -> "pd.Index[Any] | None":
    return data.index.copy() if isinstance(data, pd.DataFrame) else None


def _require_room(rows: int, bytes_each: float) -> None:
    memory.require(rows * bytes_each, f"Holding the scores of {counted(rows, 'row')}", _HINT)


@dataclass(frozen=True, eq=False)
class ScoringJob:
    """A pass that scores a table's rows, with every column name resolved."""

    data: object
    source: Source
    scoring: Scoring
    threads: int
    # The copied column that labels the rows, if any.
    label: str | None
    # Columns besides the predictors that are known to be measurements, not identifiers.
    measures: Collection[str] = ()

    @classmethod
    def of(
        cls,
        scorers: Scorers,
        by: tuple[str, ...],
        data: object,
        options: ScoreOptions,
        measures: Collection[str] = (),
        defined: Definitions | None = None,
        failed: Collection[Group] = (),
    ) -> "ScoringJob":
        """Those of the `by` columns that are `defined` are computed, unless the table has them."""
        if archive.is_saved(data):
            raise Error("Scoring needs rows, which a summary or model lacks. Give a table.")
        all_terms = [scorer.terms.inputs for scorer in scorers.values()]
        all_terms += [own.terms for own in map(effects_of, scorers.values()) if own is not None]
        opened = source(_on_scale_of(all_terms, source(data)), where=options.get("where"))
        outputs = max((scorer.outputs for scorer in scorers.values()), key=len)
        if responses := responses_of(scorers, by):
            ends = ["" if name == "prediction" else f"_{name}" for name in outputs]
            outputs = tuple(f"{name}{end}" for name in responses for end in ends)
        label, copies = _copies(opened, options.get("keep"), outputs)
        swapped, threads = _swapped(opened, all_terms), thread_count(options.get("threads"))
        packed = None
        if () in scorers and (split := without_variants(scorers[()], opened, swapped, threads)):
            scorers, all_terms, packed = {(): split[0]}, [split[0].terms], split[1]
        opened = CountingOtherAlleles(opened, swapped) if swapped else opened
        known = {name: one for name, one in (defined or {}).items() if name not in opened.schema}
        known |= {name: one for terms in all_terms for name, one in terms.definitions.items()}
        opened = _with_terms(opened, known)
        numbers = tuple(dict.fromkeys(name for terms in all_terms for name in terms.numbers))
        factors = {name: opened.schema.one(name) for terms in all_terms for name in terms.levels}
        by_position = isinstance(data, np.ndarray) and not factors
        columns = numeric_columns(opened, numbers, by_position)
        by = tuple(_group_column(opened, name) for name in by)
        opened.schema.check_labels([*factors.values(), *by])
        scoring = Scoring(scorers, by, columns, factors, copies, outputs, failed, packed=packed)
        return cls(data, opened, scoring, threads, label, measures)

    def run(self, model: object, options: ScoreOptions) -> "pd.DataFrame | SparkDataFrame | None":
        """The outputs; the engine's own table if it scores in place; None if they are written."""
        if (output := options.get("output")) is not None:
            files.check_not_input(output, [model])
            self.write(output)
            return None
        in_place = self.source.mapped_in_place(self.scoring.request(1), self.scoring)
        if in_place is None:
            return self.frame()
        # The engine scores later, so the rows cannot be counted.
        scorers = self.scoring.scorers.values()
        breaches = (one.relations.breaches(one.terms) for one in scorers if one.relations)
        for breach in dict.fromkeys(breaches):
            progress.note(f"Results are null for any row where {breach}.")
        if any(effects_of(one) is not None for one in scorers):
            progress.note("Results are null for any row whose absorbed levels cannot be estimated.")
        return in_place

    def fields(self) -> pa.Schema:
        """The result's columns. A copied one has the null type here, and its own in the rows."""
        copied = [(name, pa.null()) for name in self.scoring.copies]
        return pa.schema([*copied, *((name, pa.float64()) for name in self.scoring.outputs)])

    def batches(self, as_written: bool = False) -> Generator[pa.RecordBatch, None, None]:
        """The scored rows in order, as at least one batch.

        Unless `as_written`, a pass over a text file's copied columns first finds their types.
        """
        job = replace(self, scoring=replace(self.scoring, verbatim=as_written))
        with closing(job._numbered_batches()) as numbered:
            first, _ = next(numbered)
            if as_written or not (forms := self._forms(first.schema)):
                yield first
                yield from (batch for batch, _ in numbered)
                return
        forms = self._forms_of_every_row(forms)
        with closing(self._numbered_batches()) as numbered:
            for batch, _ in numbered:
                for name in filter(forms.get, forms):
                    at = batch.schema.get_field_index(name)
                    batch = batch.set_column(at, name, batch[name].cast(forms[name][0][0]))
                yield batch

    def _forms(self, fields: pa.Schema) -> dict[str, list[Form]]:
        """The types to try for each copied column of numbers or dates that came as text."""
        measures = {*self.measures, *self.scoring.numbers.values()}
        return {
            name: FORMS[kind] + [MEASURE] * (kind is Kind.NUMBER and column in measures)
            for name, column in self.scoring.copies.items()
            if (kind := self.source.schema.kind(column)) in FORMS
            and fields.field(name).type == pa.string()
        }

    def _forms_of_every_row(self, forms: dict[str, list[Form]]) -> dict[str, list[Form]]:
        copies = self.scoring.copies
        request = Request((), tuple(copies[name] for name in forms), 2**17, self.threads)
        with closing(self.source.map(request, list)) as parts:
            for block in chain.from_iterable(parts):
                cells = {name: block.cells[copies[name]].cast(pa.string()) for name in forms}
                forms = {name: forms_holding(cells[name], forms[name]) for name in forms}
                if not any(forms.values()):
                    break
        return forms

    def labelled_frames(self) -> Generator[pd.DataFrame, None, None]:
        """The scored rows as DataFrames. Rows with no label are named by their number."""
        named = self.label is not None or isinstance(self.data, pd.DataFrame)
        with closing(self._numbered_batches()) as numbered:
            for batch, numbers in numbered:
                frame = self._labelled(_as_frame(batch), [numbers])
                yield frame if named else frame.set_axis([f"Row {one}" for one in numbers])

    def write(self, output: PathLike) -> None:
        files.check_not_input(output, [self.source])
        as_written = files.table_suffix(output) != ".parquet"
        with closing(self.batches(as_written)) as batches:
            files.write_batches(batches, output)

    def frame(self) -> pd.DataFrame:
        _require_room(self.source.rows_to_reserve(), 16.0 * (len(self.fields()) + 1))
        batches, numbers, held, checked = [], [], 0, 0
        with closing(self._numbered_batches()) as numbered:
            for batch, row_numbers in numbered:
                batches.append(batch)
                numbers.append(row_numbers)
                if (held := held + batch.nbytes) > checked + _BYTES_BETWEEN_MEMORY_CHECKS:
                    checked = held
                    memory.require(1.5 * held, "Holding the rest of the scores", _HINT)
        table = pa.Table.from_batches(batches)
        for name, forms in self._forms(table.schema).items():
            at = table.schema.get_field_index(name)
            table = table.set_column(at, name, typed(table[name], forms))
        return self._labelled(_as_frame(table), numbers)

    def _labelled(self, frame: pd.DataFrame, numbers: list[Ints]) -> pd.DataFrame:
        if self.label is not None:
            frame = frame.set_index(self.label)
        if isinstance(self.data, pd.DataFrame) and (
            self.label is None or self.source.schema.label not in self.data.columns
        ):
            frame.index = self.data.index[np.concatenate(numbers) - 1]
        return frame

    def _numbered_batches(self) -> Generator[tuple[pa.RecordBatch, Ints], None, None]:
        def digest(blocks: Iterator[Block]) -> list[tuple[pa.RecordBatch, ScoringNotes, Ints]]:
            return [(*self.scoring.scored(one), one.row_numbers) for one in blocks if len(one)]

        schema, total = None, ScoringNotes()
        with closing(self.source.map(self.scoring.request(self.threads), digest)) as parts:
            for part in parts:
                for batch, notes, row_numbers in part:
                    total.update(notes)
                    schema = schema or batch.schema
                    yield _in_types_of(schema, batch), row_numbers
        for remark in self.source.remarks():
            if remark.startswith("Left out"):  # Such lines have no row in the result.
                progress.note(remark)
        for note in total.texts():
            progress.note(note)
        if schema is None:
            yield pa.RecordBatch.from_pylist([], self.fields()), np.empty(0, dtype=int)


def _as_frame(table: pa.Table | pa.RecordBatch) -> pd.DataFrame:
    frame: pd.DataFrame = table.to_pandas()
    for at, column in enumerate(table.columns):
        if pa.types.is_integer(column.type) and column.null_count:  # pandas would make it floats.
            exact = pd.Series(pd.arrays.ArrowExtensionArray(column))
            frame.isetitem(
                at, exact.astype("UInt64" if column.type == pa.uint64() else "Int64").array
            )
    return frame


def _in_types_of(schema: pa.Schema, batch: pa.RecordBatch) -> pa.RecordBatch:
    try:
        return batch if batch.schema == schema else batch.cast(schema)
    except pa.ArrowException as error:
        raise DataError(
            f"A column in {option('keep')} changes type from file to file ({error}). Score them "
            "one by one."
        ) from error


def _copies(
    opened: Source, keep: Columns, outputs: tuple[str, ...]
) -> tuple[str | None, dict[str, str]]:
    """The label's name in the result, and the data's column for each one copied."""
    column = opened.schema.label
    label = "name" if column in _UNNAMED_LABELS else column
    kept = {name: name for name in opened.schema.all(keep) if name != column}
    while label in kept or label in outputs:
        label = f"{label}_"
    if clash := kept.keys() & outputs:
        raise ColumnError(
            f"{listed(clash)} in {option('keep')} is also the name of a score. Rename it."
        )
    return label, kept if label is None or column is None else {label: column, **kept}


def _swapped(opened: Source, all_terms: Iterable[Terms]) -> tuple[str, ...]:
    """The variants for which the table counts another allele than the model did."""
    theirs = opened.variants()
    if theirs is None or (ours := stacked_variants(one.variants for one in all_terms)) is None:
        return ()
    ours = ours[~ours.index.duplicated()]
    ours.index = pd.Index([*map(opened.schema.one, ours.index)], dtype=object)
    if swapped := swapped_variants(ours, theirs, opened.title):
        progress.note(swap_note(swapped, opened.title))
    return swapped


def _on_scale_of(all_terms: Iterable[Terms], opened: Source) -> Source:
    """The table with its counts as log counts per million, if the model's were."""
    if not (fitted := dict(chain(*(terms.log_cpm_inputs().items() for terms in all_terms)))):
        return opened
    if opened.schema.markers and not opened.schema.log_cpm:
        opened = source(opened, log_cpm=True)
        progress.note("Took the counts as log counts per million, as in fitting.")
    for name, genes in fitted.items():
        if (found := opened.schema.log_cpm.get(opened.schema.one(name))) is None:
            raise DataError(
                f"The model takes {name!r} as log counts per million. Open the raw counts with "
                f"{option('log_cpm', True)}."
            )
        if found != genes:
            raise DataError(
                f"The model's library sizes were sums of {genes:,} genes, and those of "
                f"{opened.title} would be of {found:,}. Give the same genes as in fitting."
            )
    return opened


def _group_column(opened: Source, name: str) -> str:
    try:
        return opened.schema.one(name)
    except ColumnError as error:
        hint = "Each row's model is chosen by it, so add it, even if it was a formula's term."
        raise ColumnError(f"{marked(error)} {hint}") from None


def _with_terms(opened: Source, known: Definitions) -> Source:
    """The table with the columns that a formula defined."""

    def column(leaf: Expression) -> str:
        if leaf[0] != "number":
            return opened.schema.one(leaf[1])
        return numeric_columns(opened, leaf[1:], by_position=False)[leaf[1]]

    if not known:
        return opened
    _note_zones(opened, known.values())
    schema = opened.schema.with_columns({name: renamed(known[name], column) for name in known}, {})
    return Derived(opened, schema, is_new=True)


def _note_zones(opened: Source, expressions: Iterable[Expression]) -> None:
    """Times with no zone count as UTC in fitting, though they may have been on a local clock."""
    if opened.is_one_shot:
        return
    read = (leaf for one in expressions for leaf in leaves(one))
    for name in sorted({leaf[1] for leaf in read if leaf[2:] == ("UTC",)}):
        if (zone := zone_of(opened, opened.schema.one(name))) not in ("UTC", "+00:00", "Etc/UTC"):
            progress.note(
                f"Converted {name!r} from {zone} to UTC. If the model was fitted to local times, "
                "drop the column's zone first."
            )
