"""Where a command's result goes: the screen, JSON, a saved file and exported tables."""

import shutil
import sys
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from onescan.cli import INTERRUPTED
from onescan.cli.options import Output
from onescan.cli.views import view_class, view_of
from onescan.core import archive, progress
from onescan.core.errors import Error
from onescan.core.words import listed
from onescan.output import files
from onescan.output.json import labelled, write_json
from onescan.output.printable import printable
from onescan.results.base import TOP_ROWS, Result
from onescan.results.groups import Groups

# Without `by`, the one group is `()`.
Views = Mapping[tuple[Hashable, ...], Result]


def kind_of(result: object) -> type:
    return type(next(iter(result.values())) if isinstance(result, Groups) else result)


def by_group(result: Any) -> tuple[tuple[str, ...], dict[Any, Any]]:
    """The `by` columns, and the result for each tuple of their values."""
    if not isinstance(result, Groups):
        return (), {(): result}
    return result.by, {(key,) if len(result.by) == 1 else key: one for key, one in result.items()}


@dataclass(frozen=True)
class Delivery:
    """Output options that are known to work, so that no scan is wasted."""

    options: Output
    shown: tuple[str, ...]
    saved_as: str | None
    # Each file, with the table that goes in it.
    exports: Mapping[str, str]

    @classmethod
    def checked(cls, options: Output, kind: type, inputs: Sequence[str]) -> "Delivery":
        view = view_class(kind)
        tables = [table.name for table in view.TABLES]
        shown = [name for word in options.show or () for name in word.split(",")]
        shown = tables if shown == ["all"] else shown
        asked, saved_as = [*(options.export or ())], options.output
        exports = [word.split("=", 1) if "=" in word else [None, word] for word in asked]
        if saved_as is not None and (kind is pd.DataFrame or _names_a_table(saved_as)):
            exports, saved_as = [*exports, [None, saved_as]], None
        pairs = [(str(path), table or view.MAIN_TABLE or tables[0]) for table, path in exports]
        if unknown := [name for name in (*shown, *dict(pairs).values()) if name not in tables]:
            raise Error(f"There is no table {unknown[0]!r}. The tables are {listed(tables, 20)}.")
        _check_paths([path for path, _ in pairs], saved_as, inputs)
        return cls(options, tuple(shown), saved_as, dict(pairs))

    def deliver(self, result: Any) -> int:
        """Files come first, so that a closed pipe loses nothing. Returns the exit status."""
        by, results = by_group(result)
        views = {group: view_of(one) for group, one in results.items()}
        if self.saved_as is not None:
            result.save(self.saved_as)
        written = self._export(by, views)
        if self.options.json:
            write_json(self._record(result, by, views), sys.stdout)
        else:
            self._print(by, views)
        sys.stdout.flush()
        for note in (*self._notes(by, views), *self._receipts(written)):
            progress.note(note)
        if absent := [table for path, table in self.exports.items() if path not in written]:
            raise Error(f"This result has no table {listed(absent)} to write.")
        return INTERRUPTED * any(getattr(view, "interrupted", False) for view in views.values())

    def _export(self, by: tuple[str, ...], views: Views) -> dict[str, str]:
        """Write the tables that this result has. Some exist only with an option such as `folds`."""
        written = {}
        for path, table in self.exports.items():
            frames = {group: view.member(table) for group, view in views.items()}
            if all(frame is not None for frame in frames.values()):
                files.write_frame(_stacked(by, frames), path)
                written[path] = table
        return written

    def _print(self, by: tuple[str, ...], views: Views) -> None:
        width = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
        for group, view in islice(views.items(), self._most_groups):
            text = view.text(self.shown, self.options.top, width)
            print(f"== {printable(_title(by, group))} ==\n{text}\n" if by else text)
        if len(views) > self._most_groups:
            print(f"(Showing the first {self._most_groups} of {len(views):,} groups.)")
        if sys.stdout.isatty() and not by:
            print()

    @property
    def _most_groups(self) -> int:
        return max(self.options.top or 0, TOP_ROWS)

    def _record(self, result: Any, by: tuple[str, ...], views: Views) -> dict[str, object]:
        if not by:
            return self._members(views[()])
        members = map(self._members, views.values())
        return {
            "by": by,
            "groups": ({"group": key, **one} for key, one in zip(result, members, strict=True)),
            "failed": [{"group": key, "reason": why} for key, why in result.failed.items()],
        }

    def _members(self, view: Result) -> dict[str, object]:
        members = {name: view.member(name) for name in view.SCALARS}
        for name in self.shown or [table.name for table in view.TABLES]:
            if self.options.top is None:
                members[name] = view.member(name)
            else:
                members[name] = (part := view.excerpt(name, self.options.top)) and part.frame
        return members | {"notes": view.notes}

    def _notes(self, by: tuple[str, ...], views: Views) -> list[str]:
        """Those that every group has are given once."""
        notes = {group: view.notes for group, view in islice(views.items(), self._most_groups)}
        counts = Counter(note for own in notes.values() for note in set(own))
        told = (
            note if counts[note] == len(notes) else f"{_title(by, group)}: {note}"
            for group, own in notes.items()
            for note in own
        )
        return list(dict.fromkeys(told))

    def _receipts(self, written: Mapping[str, str]) -> list[str]:
        tables = [f"Wrote the table {table!r} to {path}." for path, table in written.items()]
        return tables if self.saved_as is None else [f"Saved {self.saved_as}.", *tables]


def _names_a_table(path: str) -> bool:
    return Path(path).suffix.lower() in files.TABLE_SUFFIXES


def _check_paths(exports: list[str], saved_as: str | None, inputs: Sequence[str]) -> None:
    paths = exports if saved_as is None else [*exports, saved_as]
    if len({Path(path).resolve() for path in paths}) < len(paths):
        raise Error("Two outputs have the same file. Give each its own.")
    for path in paths:
        files.check_writable(path)
        files.check_not_input(path, inputs)
    for path in exports:
        files.table_suffix(path)
    if saved_as is None or archive.is_saved(saved_as):
        return
    # It could be data that only a URL names, such as a SQLite file.
    target = Path(saved_as).expanduser()
    if target.suffix != ".onescan" and target.exists() and target.stat().st_size:
        raise Error(f"{saved_as} exists and is not a saved result. Remove it or name another file.")


def _title(by: tuple[str, ...], group: tuple[Hashable, ...]) -> str:
    values = ("(missing)" if value is None else value for value in group)
    return ", ".join(f"{name} = {value}" for name, value in zip(by, values, strict=True))


def _stacked(
    by: tuple[str, ...], frames: Mapping[tuple[Hashable, ...], pd.DataFrame]
) -> pd.DataFrame:
    """Each group's table under the last, with the `by` columns first."""
    stacked = pd.concat(map(labelled, frames.values()), ignore_index=True)
    for place, name in enumerate(by):
        values = pd.Series([group[place] for group in frames], dtype=object)
        cells = values.repeat([len(frame) for frame in frames.values()]).to_numpy()
        stacked.insert(place, f"by_{name}" if name in stacked else name, cells)
    return stacked
