"""AnnData objects and .h5ad files: the matrix X, with the columns of `obs` beside it.

Files are read with h5py, by AnnData's on-disk specification, a block of rows at a time.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from onescan.core import memory
from onescan.core.errors import DataError
from onescan.core.extras import import_extra
from onescan.core.names import unused_name
from onescan.sources.base import Source
from onescan.sources.matrix import MatrixSource, by_rows
from onescan.sources.options import SourceOptions, allow_only


def open_anndata(data: Any, opening: SourceOptions) -> Source:
    if data.isbacked and not data.is_view:
        return _source(_Stored(Path(data.filename)), data.obs, data.var, "the AnnData", opening)
    if data.X is None:
        raise DataError("The AnnData has no matrix X. Put the layer to use there.")
    return _source(data.X, data.obs, data.var, "the AnnData", opening)


def open_h5ad(path: Path, opening: SourceOptions) -> Source:
    allow_only(opening, "an AnnData file", "id", "transposed")
    with _opened(path) as file:
        if "obs" not in file and path.suffix.lower() != ".h5ad":
            raise DataError(
                f"{path} is an HDF5 file, but not AnnData's. Give onescan one of its matrices, as "
                f"h5py.File({str(path)!r})[NAME][:], or pandas.read_hdf's table if pandas wrote it."
            )
        obs, var = _frame(file["obs"]), _frame(file["var"])
    return _source(_Stored(path), obs, var, str(path), opening)


def _source(matrix: Any, obs: Any, var: Any, title: str, opening: SourceOptions) -> Source:
    if isinstance(matrix, _Stored) and (opening["transposed"] or matrix.form == "csc_matrix"):
        matrix = matrix.whole()
    if opening["transposed"]:
        matrix, obs, var = matrix.T, var, obs
    names = [*map(str, var.index)]
    label = unused_name(obs.index.name or "index", set(names))
    return MatrixSource(by_rows(matrix), names, title, obs.rename_axis(label), opening["id"])


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    h5py = import_extra("h5py", "anndata")
    try:
        with h5py.File(path, "r") as file:
            yield file
    except (OSError, KeyError, ValueError, TypeError) as error:
        raise DataError(
            f"{path} is damaged, cut short or not an AnnData file with a matrix X. "
            "Write it again with anndata 0.7 or later."
        ) from error


class _Stored:
    """The matrix X of a file, which is open only while rows are read."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with _opened(path) as file:
            stored = file["X"]
            if hasattr(stored, "shape"):
                self.form, self.shape = "array", stored.shape
            else:
                self.form = _text(stored.attrs["encoding-type"])
                self.shape = tuple(map(int, stored.attrs["shape"]))

    def __getitem__(self, rows: slice) -> Any:
        from scipy import sparse

        with _opened(self._path) as file:
            stored = file["X"]
            if self.form == "array":
                return stored[rows]
            starts = stored["indptr"][rows.start : rows.stop + 1]
            cells = slice(starts[0], starts[-1])
            held = stored["data"][cells], stored["indices"][cells], starts - starts[0]
            by_columns = self.form == "csc_matrix"
            piece = sparse.csr_array(held, (len(starts) - 1, self.shape[not by_columns]))
            piece.check_format()
            return piece

    def whole(self) -> Any:
        """All of it, for reading across the way that it is stored."""
        with _opened(self._path) as file:
            size = file["X"].nbytes if self.form == "array" else 24 * file["X/data"].size
        memory.require(size, f"Loading {self._path}", "Store X with a sample in each row, as CSR.")
        if self.form == "csc_matrix":
            return self[slice(0, self.shape[1])].T
        return self[slice(0, self.shape[0])]


def _frame(group: Any) -> pd.DataFrame:
    key = _text(group.attrs["_index"])
    index = pd.Index(_column(group[key]), name=None if key == "_index" else key)
    names = map(_text, np.atleast_1d(group.attrs["column-order"]))
    return pd.DataFrame({name: _column(group[name]) for name in names}, index)


def _column(stored: Any) -> Any:
    """Told by its structure, since anndata 0.7 marks no column with an `encoding-type`."""
    if hasattr(stored, "dtype"):
        if "categories" in stored.attrs:
            return _categorical(stored, stored.file[stored.attrs["categories"]])
        return stored.asstr("utf-8")[:] if stored.dtype.kind in "OS" else stored[:]
    if "codes" in stored:
        return _categorical(stored["codes"], stored["categories"])
    return pd.array(np.where(stored["mask"][:], None, _column(stored["values"])))


def _categorical(codes: Any, categories: Any) -> Any:
    return pd.Categorical.from_codes(codes[:], _column(categories))


def _text(attribute: Any) -> str:
    """R and Julia may write a string with a fixed length, or as an array of one."""
    text = np.asarray(attribute).item()
    return text.decode() if isinstance(text, bytes) else str(text)
