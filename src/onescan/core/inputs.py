"""What a source or result was read from, so that no output takes its place.

This is known only within a process. A saved file holds no paths.
"""

import contextlib
import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import reduce
from operator import or_
from pathlib import Path
from typing import IO, TypeVar

from onescan.core.atomic import PathLike, expanded
from onescan.core.errors import Error

Thing = TypeVar("Thing")


@dataclass(frozen=True)
class Inputs:
    # Absolute paths of files and arrays, and descriptors such as that of standard input.
    files: frozenset[str | int] = frozenset()
    # Each folder that was searched, with the parts of a glob below it, if any.
    searches: frozenset[tuple[str, tuple[str, ...]]] = frozenset()
    # The `fingerprint` of what came through a pipe, which names no file.
    piped: frozenset[tuple[int, bytes]] = frozenset()
    # Each `table` or `query` that was read from a database.
    relations: frozenset[str] = frozenset()

    def __or__(self, other: "Inputs") -> "Inputs":
        return Inputs(
            self.files | other.files,
            self.searches | other.searches,
            self.piped | other.piped,
            self.relations | other.relations,
        )

    def check_output(self, path: PathLike) -> None:
        """Refuse a path that is an input, or that the next run would take for one."""
        named = expanded(path)
        target = Path(os.path.realpath(named))
        if self.includes(target) or self._was_piped(target) or self._has_file_below(target):
            raise Error(f"Writing {path} would destroy the input. Name another file.")
        for place in (target, Path(os.path.realpath(named.parent), named.name)):
            for folder, pattern in self.searches:
                root = os.path.realpath(folder)
                if place.is_relative_to(root) and _finds(pattern, place.relative_to(root).parts):
                    raise Error(
                        f"{path} would become part of the input {Path(folder, *pattern)}. "
                        "Write it somewhere else."
                    )

    def includes(self, file: PathLike | int) -> bool:
        """Whether this is one of the files, under any name or link."""
        identity = _identity(file)
        return identity is not None and identity in map(_identity, self.files)

    def _was_piped(self, path: Path) -> bool:
        if not (self.piped and path.is_file() and os.access(path, os.R_OK)):
            return False
        with path.open("rb") as file:
            return fingerprint(file) in self.piped

    def _has_file_below(self, folder: Path) -> bool:
        paths = (Path(file).resolve() for file in self.files if isinstance(file, str))
        return folder.is_dir() and any(path.is_relative_to(folder) for path in paths)


def inputs_of(*things: object) -> Inputs:
    """All that these were read from."""
    each = (getattr(thing, "__dict__", {}).get("_inputs") for thing in things)
    known = list(filter(None, each))
    return reduce(or_, known) if known else Inputs()


def with_inputs(thing: Thing, inputs: Inputs) -> Thing:
    """Note what a source, result or DataFrame was read from, outside its fields."""
    vars(thing)["_inputs"] = inputs
    return thing


def fingerprint(file: IO[bytes]) -> tuple[int, bytes]:
    """The size, and a digest of the first megabyte."""
    digest = hashlib.sha256(file.read(2**20)).digest()
    return file.seek(0, os.SEEK_END), digest


def is_hidden(name: str) -> bool:
    """Whether a search passes over this name, as it does `_SUCCESS`."""
    return name.startswith((".", "_")) and "=" not in name


def _identity(file: PathLike | int) -> tuple[int, int] | None:
    with contextlib.suppress(OSError):
        status = os.stat(file)  # noqa: PTH116 (it takes a descriptor too)
        return status.st_dev, status.st_ino
    return None


def _finds(pattern: Sequence[str], parts: Sequence[str]) -> bool:
    """Whether a glob matches this path or a folder above it, which is then read whole."""
    if not parts or not pattern:
        return not pattern and not any(map(is_hidden, parts))
    if is_hidden(parts[0]) and not is_hidden(pattern[0]):
        return False
    if pattern[0] == "**":
        return _finds(pattern[1:], parts) or _finds(pattern, parts[1:])
    return fnmatchcase(parts[0], pattern[0]) and _finds(pattern[1:], parts[1:])
