"""A file, compressed or not, as text."""

import bz2
import gzip
import io
import json
import lzma
import shutil
import sys
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import IO, Any, TextIO

import pyarrow as pa

from onescan.core.errors import DataError, Error
from onescan.core.words import listed
from onescan.sources.files import STANDARD_INPUT

_HEAD_BYTES = 2**23
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


class TextFile:
    """Text that can be read any number of times, with every line end as a newline."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        self.title = "standard input" if path == STANDARD_INPUT else str(path)
        self._stated_encoding = encoding
        self.path = path
        if path == STANDARD_INPUT or path.is_fifo():
            self._copy = _copy_of(path, self.title)
            self.path = self._copy.path

    @property
    def size(self) -> float:
        """Roughly how many characters there are."""
        return self._encoding_and_size[1]

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        encoding = self._encoding_and_size[0]
        with self._bytes() as (_, content):
            try:
                text = io.TextIOWrapper(content, encoding)
            except LookupError:
                raise Error(f"There is no encoding {encoding!r}. Try 'cp1252'.") from None
            try:
                yield text
            except UnicodeError as error:
                raise DataError(
                    f"{self.title} is not {encoding.removesuffix('-sig')} text. Give its "
                    "`encoding`, such as 'cp1252' for Western Windows, or save it as UTF-8."
                ) from error

    @cached_property
    def _encoding_and_size(self) -> tuple[str, float]:
        with self._bytes() as (raw, content):
            head = content.read(_HEAD_BYTES)
            share = raw.tell() / self.path.stat().st_size if len(head) == _HEAD_BYTES else 1
        # UTF-8, unless the first bytes mark UTF-16 or UTF-32. A code page could only be guessed.
        encoding = self._stated_encoding or json.detect_encoding(head)
        return encoding, (len(head) - head.count(0)) / share

    @contextmanager
    def _bytes(self) -> Iterator[tuple[IO[bytes], Any]]:
        try:
            with self.path.open("rb") as raw, self._decompressed(raw) as content:
                yield raw, content
        except _DAMAGE as error:
            if cause := getattr(error, "strerror", None):
                raise DataError(f"Cannot read {self.title}: {cause}.") from error
            raise DataError(
                f"{self.title} is truncated or damaged ({error}). Copy or download it again."
            ) from error

    def _decompressed(self, raw: io.BufferedReader) -> Any:
        start = raw.peek(10)
        if start.startswith(b"\x1f\x8b"):
            return gzip.open(raw)
        if start.startswith(b"BZh") and start[4:10] in (b"1AY&SY", b"\x17rE8P\x90"):
            return bz2.open(raw)
        if start.startswith(b"\xfd7zXZ"):
            return lzma.open(raw)
        if start.startswith(b"\x28\xb5\x2f\xfd"):
            return pa.CompressedInputStream(raw, "zstd")
        return self._only_member(zipfile.ZipFile(raw)) if start.startswith(b"PK\3\4") else raw

    def _only_member(self, archive: zipfile.ZipFile) -> IO[bytes]:
        names = [
            name
            for name in archive.namelist()
            if not (name.endswith("/") or Path(name).name.startswith("."))
        ]
        if len(names) != 1:
            raise DataError(f"{self.title} holds {listed(names)}. Unzip it, and name the files.")
        try:
            return archive.open(names[0])
        except RuntimeError as error:
            raise DataError(
                f"{self.title} is encrypted, or compressed in a rare way. Unzip it first."
            ) from error


class _Copy:
    """A private copy of what can be read only once. It is deleted with this object."""

    def __init__(self, stream: IO[bytes]) -> None:
        folder = tempfile.mkdtemp(prefix="onescan-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self.path = Path(folder, "input")
        with self.path.open("wb") as file:
            shutil.copyfileobj(stream, file)


# A source may be opened again in another way, after its stream has been drained.
_copies: weakref.WeakValueDictionary[object, _Copy] = weakref.WeakValueDictionary()


def _copy_of(path: Path, title: str) -> _Copy:
    def identity() -> object:
        return sys.stdin if path == STANDARD_INPUT else (path, path.stat().st_mtime_ns)

    try:
        if (copy := _copies.get(identity())) is None:
            with (
                nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else path.open("rb") as pipe
            ):
                copy = _Copy(pipe)
            _copies[identity()] = copy
    except OSError as error:
        raise DataError(
            f"Cannot keep a copy of {title}: {error.strerror}. Save it to a file first."
        ) from error
    return copy
