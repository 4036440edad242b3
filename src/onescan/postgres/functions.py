"""The table functions that PL/Python runs inside PostgreSQL. They see no path and no URL."""

import ctypes
import signal
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from threading import get_ident
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

import onescan
from onescan.api.long_form import loadings_of, pairs_of
from onescan.core.errors import DataError, Error
from onescan.core.messages import Mention, option, written
from onescan.core.threads import single_threaded_blas
from onescan.postgres.options import selection_options
from onescan.scan.aggregated import Fields, fields_of, from_array, from_fields, why_empty
from onescan.summary.summary import Summary

# The columns, and the notes to send as NOTICEs.
Answer = tuple[Sequence[Any], Sequence[str]]
# The arguments `columns` and `exclude`.
Chosen = Mapping[str, Any]
Rows = Iterable[tuple[Any, ...]]
Value = TypeVar("Value")

_SECONDS_BETWEEN_CHECKS = 0.05
_ROWS_AT_ONCE = 4096
_SIGNALS = signal.valid_signals()
# Besides those of selection.
_ARGUMENTS = {"y", "columns", "exclude", "missing", "components", "scale", "level"}
_ARGUMENTS |= {"weights", "weight_kind"}


def call(plpy: Any, function: Callable[..., Answer], arguments: Sequence[Any]) -> Rows:
    """For the summary of arrays, which its names follow."""
    packed, names, *options = arguments

    def fit(summary: Summary) -> Answer:
        return function(summary, {}, *options)

    return _fitted(plpy, lambda: None if packed is None else from_array(packed, names), "drop", fit)


def call_named(
    plpy: Any, function: Callable[..., Answer], arguments: Sequence[Any], responses: int = 0
) -> Rows:
    fields, *y = arguments[: 1 + responses]
    columns, exclude, missing, *options = arguments[1 + responses :]
    if missing not in (None, "auto", "drop"):
        plpy.error(f"missing must be 'auto' or 'drop', not {missing!r}.", sqlstate="22023")

    def fit(summary: Summary) -> Answer:
        # The user sees the table's columns, of which the aggregate has already left some out.
        excluded = [name for name in exclude or () if name not in summary.row_counts.left_out]
        return function(summary, {"columns": columns, "exclude": excluded or None}, *y, *options)

    return _fitted(plpy, lambda: None if fields is None else from_fields(fields), missing, fit)


def subtract(plpy: Any, whole: Fields | None, part: Fields | None) -> Fields | None:
    """NULL is the summary of no rows."""
    if part is None:
        return whole
    if whole is None:
        plpy.error("Cannot subtract from NULL, which is the summary of no rows.", sqlstate="22023")
        return None
    rest = _answer(plpy, lambda: from_fields(whole) - from_fields(part))
    for remark in rest.row_counts.remarks:
        plpy.notice(remark)
    return fields_of(rest)


def _fitted(
    plpy: Any,
    read: Callable[[], Summary | None],
    missing: str | None,
    fit: Callable[[Summary], Answer],
) -> Rows:
    """Each group is a call of its own, so rows that cannot be fitted must not be an error."""

    def attempt() -> Answer | DataError:
        summary = read()
        try:
            return fit(_with_rows(summary, missing))
        except DataError as error:
            return error

    if isinstance(answer := _answer(plpy, attempt), DataError):
        plpy.warning(f"No result. {written(answer, _in_sql)}")
        return []
    columns, notes = answer
    for note in notes:
        plpy.notice(written(note, _in_sql))
    return _rows([*map(np.asarray, columns)])


def _rows(columns: Sequence[np.ndarray]) -> Iterator[tuple[Any, ...]]:
    for start in range(0, len(columns[0]), _ROWS_AT_ONCE):
        cells = (_cells(column[start : start + _ROWS_AT_ONCE]) for column in columns)
        yield from zip(*cells, strict=True)


def _cells(column: Any) -> Any:
    """PL/Python hands numbers over as text. Arrow writes the same digits several times faster."""
    if column.dtype == float:
        texts = pa.array(column, from_pandas=True).cast(pa.string())
        return texts.to_numpy(zero_copy_only=False).tolist()
    cells = column.astype(object)
    cells[pd.isna(column)] = None
    return cells.tolist()


def _columns(table: pd.DataFrame) -> list[Any]:
    return [column for _, column in table.items()]


def _with_rows(summary: Summary | None, missing: str | None) -> Summary:
    if summary is None or not summary.n:
        raise DataError(why_empty(summary))
    counts = summary.row_counts
    if missing != "drop" and counts.dropped > counts.used:
        raise DataError(
            f"{counts.dropped:,} of {counts.dropped + counts.used:,} rows were dropped, for "
            f"missing values in {counts.most_missing()}. Summarise without those columns, or go "
            f"on without the rows with {option('missing', 'drop')}."
        )
    return summary


def _answer(plpy: Any, work: Callable[[], Value]) -> Value:
    try:
        with single_threaded_blas():  # A query takes one of the server's cores unless told.
            return _cancellable(plpy, work)
    except Error as error:
        plpy.error(written(error, _in_sql), sqlstate="22023")
        raise


def _in_sql(mention: Mention) -> str:
    if mention.name not in _ARGUMENTS and mention.name not in selection_options():
        return f"Python's {mention.python}"
    return mention.python if mention.value is None else f"{mention.name} => {mention.value!r}"


def covariance(summary: Summary, chosen: Chosen) -> Answer:
    kept: Any = onescan.summarize(summary, **chosen)
    return _columns(pairs_of(kept)), kept.notes


def pca(summary: Summary, chosen: Chosen, components: float | None, scale: bool | None) -> Answer:
    if components is not None and components.is_integer():
        components = int(components)
    result: Any = onescan.pca(summary, components=components, scale=bool(scale), **chosen)
    table, loadings = result.components, loadings_of(result)
    place = np.arange(len(table)).repeat(len(loadings) // max(len(table), 1))
    shares = (table[name].to_numpy()[place] for name in ("variance", "explained"))
    return [place + 1, *shares, loadings["variable"], loadings["loading"]], result.notes


def regress(summary: Summary, chosen: Chosen, y: str, level: float) -> Answer:
    result: Any = onescan.regress(summary, y, level=level, **chosen)
    table = result.coefficients
    return [table.index, *table.to_numpy().T], (*result.headline.splitlines(), *result.notes)


def inclusion(summary: Summary, chosen: Chosen, y: str, *options: Any) -> Answer:
    result = _selection(summary, chosen, y, options)
    terms, coefficients = summary.terms, result.coefficients[["mean", "sd"]]

    def labels(name: str) -> list[str]:
        """A factor has a row for each level's coefficient."""
        columns = terms.columns_of(name) if name in terms.levels else ()
        return [terms.labels[at] for at in columns if terms.labels[at] in coefficients.index] or [
            name
        ]

    rows = result.inclusion[["pip", "mcse", "rhat"]]
    rows = rows.assign(label=[*map(labels, rows.index)]).explode("label").set_index("label")
    rows = rows.join(coefficients).reset_index().assign(converged=result.converged)
    return _columns(rows), result.notes


def models(summary: Summary, chosen: Chosen, y: str, *options: Any) -> Answer:
    result = _selection(summary, chosen, y, options)
    rows = result.models[["variables", "size", "probability", "r2"]]
    lists = rows["variables"].map(list)
    return _columns(rows.assign(variables=lists, converged=result.converged)), result.notes


def _selection(summary: Summary, chosen: Chosen, y: str, values: Sequence[Any]) -> Any:
    # A function that an earlier release installed passes fewer.
    given = zip(selection_options(), values, strict=False)
    options = {name: one for name, one in given if one is not None}
    return onescan.select(summary, y, **chosen, **options)


def _cancellable(plpy: Any, work: Callable[[], Value]) -> Value:
    """Work on a thread that takes no signal, and is stopped before the server acts on one.

    The server cannot interrupt Python, and must not exit while other threads are computing.
    """
    server = ctypes.CDLL(None)
    flags = [ctypes.c_int.in_dll(server, name) for name in ("QueryCancelPending", "ProcDiePending")]
    with ThreadPoolExecutor(1) as pool:
        before = signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
        try:
            worker = ctypes.c_ulong(pool.submit(get_ident).result())
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
        outcome = pool.submit(work)
        while wait([outcome], _SECONDS_BETWEEN_CHECKS).not_done:
            if any(flag.value for flag in flags):
                stop = ctypes.py_object(KeyboardInterrupt)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(worker, stop)
                break
    plpy.execute("SELECT 1")  # Raises if the statement was cancelled.
    return outcome.result()
