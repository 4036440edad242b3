"""The saved format: an uncompressed ZIP of one JSON manifest and plain NumPy arrays.

`records.py` defines what the manifest holds. `stored` ties a class to one of its records.
"""

import datetime
import importlib
import io
import json
import math
import os
import zipfile
from collections.abc import Callable, Mapping
from functools import lru_cache
from tokenize import TokenError
from typing import IO, Any, TypeVar

import numpy as np
from numpy.lib import format as npy

from onescan.core import memory
from onescan.core.atomic import PathLike, expanded, file_to_write, replacing
from onescan.core.errors import DataError, Error
from onescan.core.fields import conformed
from onescan.core.inputs import check_output, inputs_of
from onescan.core.migration import migrated
from onescan.core.record_validation import validated
from onescan.core.records import FIELDS, VERSION, Record

_MANIFEST = "onescan.json"
START_BYTES = 30 + len(_MANIFEST)
_READ_BYTES = 2**18
_TIMES: dict[str, Any] = {"datetime": datetime.datetime, "date": datetime.date}
# Where each result is defined. Only the one being loaded is imported, as some are slow to.
_HOMES = {
    "summary": "onescan.summary.summary",
    "groups": "onescan.results.groups",
    "pca": "onescan.results.pca",
    "regression": "onescan.results.regression",
    "generalized-regression": "onescan.results.generalized",
    "selection": "onescan.results.selection",
    "sensitivity": "onescan.results.sensitivity",
}
_TABLE = tuple[
    str | None,
    tuple[int | str, ...],
    Mapping[str, tuple[float | str | None, ...]],
    tuple[str, ...],
]
_DAMAGE = (
    zipfile.BadZipFile,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    SyntaxError,
    TokenError,
    TypeError,
    ValueError,
)

Class = TypeVar("Class", bound=type)
_tags: dict[type, str] = {}
_writers: dict[str, Callable[[Any], Record]] = {}
_readers: dict[str, Callable[[Record], object]] = {}


def stored(tag: str, **attributes: str) -> Callable[[Class], Class]:
    """Save a class as the record `tag`.

    Each field is the attribute of that name, unless `attributes` names another. A class with
    another structure defines `to_record(self)` and the class method `from_record(record)`. Inner
    records reach it as objects if they have a class of their own, and otherwise as records.
    """
    names = {field: attributes.get(field, field) for field in FIELDS[tag]}

    def register(cls: Class) -> Class:
        def write(value: object) -> Record:
            return Record(tag, **{field: getattr(value, name) for field, name in names.items()})

        def read(record: Record) -> object:
            return cls(**{name: record.fields[field] for field, name in names.items()})

        _tags[cls] = tag
        _writers[tag] = getattr(cls, "to_record", write)
        _readers[tag] = getattr(cls, "from_record", read)
        return cls

    return register


class Saveable:
    """Gives a stored class its `save` method."""

    def save(self, path: PathLike) -> None:
        """Write a file that `onescan.load` reads.

        Args:
            path: The file, usually ending in `.onescan`. A failed write leaves an earlier one
                whole.
        """
        check_output(inputs_of(self), path)
        check_replaceable(path)
        with replacing(path) as file:
            write_to(file, self)


def write_to(file: IO[bytes], content: Saveable) -> None:
    arrays: list[np.ndarray] = []
    manifest = {"version": VERSION, "content": _encode(content, arrays)}
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest))
        for number, array in enumerate(arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                npy.write_array(member, array, version=(1, 0), allow_pickle=False)


def check_replaceable(path: PathLike) -> None:
    """Any other file could be the data, read in a way that left no trace of it."""
    target = file_to_write(path)
    if target.suffix == ".onescan" or is_saved(target):
        return
    if target.exists() and target.stat().st_size:
        raise Error(f"{path} exists and is not a saved result. Remove it or name another file.")


def is_saved(data: object) -> bool:
    """Whether `data` is a summary or result, or a file that starts as a saved one does."""
    if not isinstance(data, str | os.PathLike):
        return isinstance(data, Saveable)
    path = expanded(data)
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return starts_as_saved(file.read(START_BYTES))
    except OSError:
        return False


def starts_as_saved(start: bytes) -> bool:
    """From a file's first `START_BYTES`."""
    return start.startswith(b"PK") and start.endswith(_MANIFEST.encode())


def loaded(data: object) -> object:
    """What is saved at `data`, if it names a saved file. Anything else is returned as it is."""
    return read(data) if isinstance(data, str | os.PathLike) and is_saved(data) else data


def read(path: PathLike) -> Saveable:
    """The object saved at `path`."""
    try:
        file = expanded(path).open("rb")
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error
    with file:
        return read_from(file, path)


def read_from(file: IO[bytes], path: PathLike) -> Saveable:
    """The object in an open file, which messages call `path`."""
    try:
        with zipfile.ZipFile(file) as archive:
            _check_sizes(archive, file.seek(0, os.SEEK_END), path)
            manifest = json.loads(archive.read(_MANIFEST))
            if (version := conformed(manifest["version"], int)) > VERSION:
                raise DataError(
                    f"{path} is in format {manifest['version']}, and this onescan reads up to "
                    f"{VERSION}. Upgrade onescan."
                )
            content = _built(_decode(manifest["content"], archive, version, set()))
            if not isinstance(content, Saveable):
                raise TypeError("not a result")
            return content
    except _DAMAGE as error:
        raise DataError(
            f"{path} is damaged, cut short or not a file that onescan saved. Copy or make it again."
        ) from error


def _check_sizes(archive: zipfile.ZipFile, file_size: int, path: PathLike) -> None:
    members = archive.infolist()
    size = sum(member.file_size for member in members)
    if size > file_size or any(m.compress_type for m in members):
        raise ValueError("members larger than the file")
    memory.require(size, f"Loading {path}", "Load it on a larger machine.")


def _encode(value: Any, arrays: list[np.ndarray]) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, tuple):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if tag := next(filter(None, map(_tags.get, type(value).__mro__)), None):
        value = _writers[tag](value)
    if isinstance(value, Record):
        fields = {name: _encode(item, arrays) for name, item in value.fields.items()}
        return {"type": value.tag, "fields": fields}
    if isinstance(value, Mapping):
        return {"pairs": _encode(tuple(value.items()), arrays)}
    for tag, kind in _TIMES.items():
        if isinstance(value, kind):
            return {tag: value.isoformat()}
    return {"table": _encode(_table_parts(value), arrays)}


def _table_parts(table: object) -> tuple[object, ...]:
    import pandas as pd

    if not isinstance(table, pd.DataFrame):
        raise Error(f"A {type(table).__name__} cannot be saved. Save a summary or a result.")
    columns = {
        name: tuple(None if one is pd.NA else one for one in cells) for name, cells in table.items()
    }
    return table.index.name, tuple(table.index), columns, table.attrs.get("notes", ())


def _table(parts: object) -> object:
    import pandas as pd

    name, labels, columns, notes = conformed(parts, _TABLE)
    table = pd.DataFrame(columns, pd.Index(labels, name=name))
    table.attrs["notes"] = notes
    return table


def _built(value: Any) -> Any:
    """The value with each record that has a class as its object."""
    if isinstance(value, dict):
        return {key: _built(item) for key, item in value.items()}
    if isinstance(value, tuple) and value and isinstance(value[0], Record):
        return tuple(map(_built, value))
    if not isinstance(value, Record):
        return value
    if value.tag in _HOMES:
        importlib.import_module(_HOMES[value.tag])
    record = Record(value.tag, **_built(value.fields))
    return _readers[value.tag](record) if value.tag in _readers else record


def _decode(value: Any, archive: zipfile.ZipFile, version: int, seen: set[int]) -> Any:
    if isinstance(value, list):
        return tuple(_decode(item, archive, version, seen) for item in value)
    if isinstance(value, str) and not value.isascii():
        return value.encode(errors="backslashreplace").decode()  # pandas refuses half a letter.
    if not isinstance(value, dict):
        return value
    if "array" in value:
        if type(value["array"]) is not int or value["array"] in seen:
            raise ValueError("an array used twice")
        seen.add(value["array"])
        return _read_array(archive, f"{value['array']}.npy")
    if "type" in value:
        fields = {
            name: _decode(item, archive, version, seen) for name, item in value["fields"].items()
        }
        return validated(value["type"], migrated(value["type"], fields, version))
    if "table" in value:
        return _table(_decode(value["table"], archive, version, seen))
    if "pairs" in value:
        return dict(_decode(value["pairs"], archive, version, seen))
    ((tag, text),) = value.items()
    return _TIMES[tag].fromisoformat(text)


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as member:
        header = member.read(npy.MAGIC_LEN + 2)
        header += member.read(int.from_bytes(header[npy.MAGIC_LEN :], "little"))
        shape, is_fortran, dtype = _parsed_header(header)
        size = math.prod(shape) * dtype.itemsize
        if dtype.kind not in "biuf" or len(header) + size != archive.getinfo(name).file_size:
            raise ValueError("an array's header does not match its size")
        cells = np.empty(size, np.uint8)
        for start in range(0, size, _READ_BYTES):
            cells.data[start : start + _READ_BYTES] = member.read(_READ_BYTES)
    return cells.view(dtype).reshape(shape, order="F" if is_fortran else "C")


@lru_cache(64)
def _parsed_header(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype]:
    """This takes longer than reading a small array, and groups have the same few headers."""
    if npy.read_magic(file := io.BytesIO(header)) != (1, 0):
        raise ValueError("an array in another format")
    return npy.read_array_header_1_0(file)
