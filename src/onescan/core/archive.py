"""The saved format: an uncompressed ZIP of one JSON manifest and plain NumPy arrays.

A stored class's tag and field names are part of the format. Renaming either takes a new VERSION
and a migration.
"""

import dataclasses
import datetime
import importlib
import json
import math
import zipfile
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.lib import format as npy

from onescan.core import memory
from onescan.core.atomic import PathLike, expanded, replacing
from onescan.core.errors import DataError

VERSION = 1
_MANIFEST = "onescan.json"
_TIMES: dict[str, Any] = {"datetime": datetime.datetime, "date": datetime.date}
# Where each result is defined. Only the one being loaded is imported, as some are slow to.
_HOMES = {
    "summary": "onescan.summary.summary",
    "groups": "onescan.results.groups",
    "pca": "onescan.results.pca",
    "regression": "onescan.results.regression",
    "selection": "onescan.results.selection",
    "sensitivity": "onescan.results.sensitivity",
}
_DAMAGE = (
    zipfile.BadZipFile,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)

Class = TypeVar("Class", bound=type)
_classes: dict[str, type] = {}
_tags: dict[type, str] = {}


def stored(tag: str) -> Callable[[Class], Class]:
    """Let a dataclass be saved under `tag`. Its `__post_init__` may reject a damaged file."""

    def register(cls: Class) -> Class:
        _classes[tag], _tags[cls] = cls, tag
        return cls

    return register


class Saveable:
    """Gives a stored class its `save` method."""

    def save(self, path: PathLike) -> None:
        """Write to `path`, for `onescan.load`. A failed write leaves an earlier file whole."""
        arrays: list[np.ndarray] = []
        manifest = {"version": VERSION, "content": _encode(self, arrays)}
        with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
            archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest))
            for number, array in enumerate(arrays):
                with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                    npy.write_array(member, array, version=(1, 0), allow_pickle=False)


def is_saved(path: PathLike) -> bool:
    """Whether `path` starts as a saved file does, whatever its name and even if cut short."""
    path = expanded(path)
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            start = file.read(30 + len(_MANIFEST))
    except OSError:
        return False
    return start.startswith(b"PK") and start.endswith(_MANIFEST.encode())


def read(path: PathLike) -> Saveable:
    """The object saved at `path`."""
    try:
        file = expanded(path).open("rb")
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error
    try:
        with file, zipfile.ZipFile(file) as archive:
            _check_sizes(archive, path)
            manifest = json.loads(archive.read(_MANIFEST))
            if manifest["version"] > VERSION:
                raise DataError(
                    f"{path} is in format {manifest['version']}, and this onescan reads up to "
                    f"{VERSION}. Upgrade onescan."
                )
            content = _decode(manifest["content"], archive, set())
            if not isinstance(content, Saveable):
                raise TypeError("not a result")
            return content
    except _DAMAGE as error:
        raise DataError(
            f"{path} is damaged, cut short or not a file that onescan saved. Copy or make it again."
        ) from error


def _check_sizes(archive: zipfile.ZipFile, path: PathLike) -> None:
    members = archive.infolist()
    size = sum(member.file_size for member in members)
    if size > expanded(path).stat().st_size or any(m.compress_type for m in members):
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
    if type(value) in _tags:
        names = [field.name for field in dataclasses.fields(value)]
        fields = {name: _encode(getattr(value, name), arrays) for name in names}
        return {"type": _tags[type(value)], "fields": fields}
    if isinstance(value, Mapping):
        return {"pairs": _encode(tuple(value.items()), arrays)}
    for tag, kind in _TIMES.items():
        if isinstance(value, kind):
            return {tag: value.isoformat()}
    raise TypeError(f"{type(value).__name__} has no saved form")


def _decode(value: Any, archive: zipfile.ZipFile, seen: set[int]) -> Any:
    if isinstance(value, list):
        return tuple(_decode(item, archive, seen) for item in value)
    if not isinstance(value, dict):
        return value
    if "array" in value:
        if value["array"] in seen:
            raise ValueError("an array used twice")
        seen.add(value["array"])
        return _read_array(archive, f"{value['array']}.npy")
    if "type" in value:
        if value["type"] in _HOMES:
            importlib.import_module(_HOMES[value["type"]])
        fields = {name: _decode(item, archive, seen) for name, item in value["fields"].items()}
        return _classes[value["type"]](**fields)
    if "pairs" in value:
        return dict(_decode(value["pairs"], archive, seen))
    ((tag, text),) = value.items()
    return _TIMES[tag].fromisoformat(text)


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as member:
        npy.read_magic(member)
        shape, _, dtype = npy.read_array_header_1_0(member)
        # NumPy allocates what the header claims before it reads.
        claimed = member.tell() + math.prod(shape) * dtype.itemsize
        if dtype.kind not in "biuf" or claimed != archive.getinfo(name).file_size:
            raise ValueError("an array's header does not match its size")
        member.seek(0)
        return npy.read_array(member, allow_pickle=False)
