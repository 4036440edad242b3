"""The options that several commands share, each declared once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from cyclopts import Group, Parameter, Token, validators

_READING = Group("Rows and columns", sort_key=1)
_OUTPUT = Group("Output", sort_key=2)
_SOURCE = Group("Source", sort_key=3)
_TEXT = Group("Text files and workbooks, where their form is not recognised", sort_key=4)


def _as_typed(kind: object, tokens: Sequence[Token]) -> list[str]:
    """Cyclopts would read a word such as `null` as no value."""
    return [token.value for token in tokens]


def _word_as_typed(kind: object, tokens: Sequence[Token]) -> str:
    return tokens[0].value


def _count_or_share(kind: object, tokens: Sequence[Token]) -> float:
    text = tokens[0].value
    if text.endswith("%"):
        return float(text[:-1]) / 100
    return int(text) if text.isdecimal() else float(text)


Words = Annotated[list[str] | None, Parameter(consume_multiple=1, converter=_as_typed)]
Word = Annotated[str | None, Parameter(converter=_word_as_typed)]
Paths = Annotated[
    list[str] | None,
    Parameter(
        help="A file, folder, glob, database URL or saved summary; or several files, whose rows "
        "are stacked. - is standard input.",
    ),
]
Response = Annotated[str, Parameter(name=["-y", "--y"], help="The response column.")]
Always = Annotated[Words, Parameter(help="Covariates that every model includes.")]
Components = Annotated[float | None, Parameter(converter=_count_or_share)]
Folds = Annotated[
    int | None, Parameter(help="Split the rows into this many folds, for cross-validation.")
]
Seed = Annotated[int, Parameter(help="The same seed gives the same result.")]
Where = Annotated[
    Word, Parameter(help="A SQL condition on rows, such as \"age > 60 AND sex = 'F'\".")
]
Threads = Annotated[int | None, Parameter(help="How many to use. One for each core by default.")]
Json = Annotated[bool, Parameter(help="Print one JSON object.", show_default=False)]


@Parameter(name="*", group=_READING)
@dataclass(frozen=True, kw_only=True)
class Read:
    columns: Words = None
    """Names or patterns such as 'mean_*'. All numeric columns by default."""
    exclude: Words = None
    """Columns to leave out."""
    factors: Words = None
    """Text or coded columns to use by their levels."""
    where: Where = None
    by: Words = None
    """Give a result for each value of these columns."""
    weights: Word = None
    """The column that says how many times each row counts."""
    missing: Literal["auto", "drop", "mean"] | None = None
    """Drop incomplete rows, or impute the mean. auto drops, unless over half would go."""
    threads: Threads = None


@Parameter(name="*", group=_SOURCE)
@dataclass(frozen=True, kw_only=True)
class Open:
    join: Words = None
    """Files of further columns, whose rows are matched by id."""
    table: Word = None
    """The table of a database."""
    query: Word = None
    """A SELECT to read, in place of a table."""
    id: Word = None
    """The column of row labels."""
    transposed: Annotated[bool, Parameter(show_default=False)] = False
    """The variables are in rows."""
    long: Words = None
    """The sample, variable and value columns of a table with one cell to a row."""
    method: str = "auto"
    """How a database is summarised: auto, sql, stream or aggregate."""


@Parameter(name="*", group=_TEXT)
@dataclass(frozen=True, kw_only=True)
class Text:
    separator: Word = None
    """What stands between cells."""
    decimal: Word = None
    """The decimal mark."""
    thousands: Word = None
    """The thousands separator."""
    encoding: Word = None
    """Such as utf-8 or cp1252."""
    header: Annotated[bool | None, Parameter(negative="--no-header")] = None
    """Whether the first row holds the names."""
    skip: int | None = None
    """The number of lines before the table."""
    skip_after_header: int | None = None
    """The number of rows below the header that are not data."""
    skip_footer: int | None = None
    """The number of last lines that are not data, apart from blank ones."""
    row_names: Annotated[bool | None, Parameter(negative="--no-row-names")] = None
    """Whether a header that is one field short lacks the first name, or else the last."""
    quotes: Annotated[bool | None, Parameter(negative="--no-quotes")] = None
    """Whether quotes enclose cells."""
    comments: Annotated[bool | None, Parameter(negative="--no-comments")] = None
    """Whether lines that start with # are comments."""
    na: Words = None
    """Cells that are missing values."""
    zero: Words = None
    """Cells that stand for 0, such as a dash."""
    sheet: Word = None
    """The sheet of a workbook."""


@Parameter(name="*", group=_OUTPUT)
@dataclass(frozen=True, kw_only=True)
class Output:
    output: Annotated[Word, Parameter(alias="-o")] = None
    """Save the result. A name ending in .csv, .tsv or .parquet gets its main table instead."""
    export: Words = None
    """Write any table whole, as TABLE=FILE with a .csv, .tsv or .parquet file."""
    report: Word = None
    """Write a page for others to read, with the finding and plots, to this .html file."""
    show: Words = None
    """The tables to print, or 'all'."""
    top: Annotated[int | None, Parameter(validator=validators.Number(gte=1))] = None
    """How many rows of each table to print."""
    json: Json = False


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Shared:
    """What every command that summarises or fits takes."""

    read: Read = Read()
    output: Output = Output()
    open: Open = Open()
    text: Text = Text()
