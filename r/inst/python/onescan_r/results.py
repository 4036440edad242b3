"""A result as R holds it: its numbers, tables and text, and the bytes that restore it."""

import io
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import onescan
from onescan.core import archive
from onescan.core.messages import Mention, written
from onescan.results.contents import tables_of
from onescan.results.group_tables import GroupTables
from onescan.results.groups import by_group

from .formula import columns_read
from .wire import Held


def for_r(message: object) -> str:
    """A message or an error. R passes options as Python does, but for TRUE and FALSE."""

    def write(mention: Mention) -> str:
        _, value, python = mention
        return python.replace(str(value), str(value).upper()) if isinstance(value, bool) else python

    return written(message, write)


def described(result: Any) -> dict[str, Any]:
    if isinstance(result, onescan.Groups):
        groups = {_group_name(key): described(each) for key, each in result.items()}
        failed = {_group_name(key): for_r(why) for key, why in result.failed.items()}
        # Each result has its own bytes, so those of the whole need hold only the keys.
        keys = replace(result, results=dict.fromkeys(result, onescan.summarize({"x": [0.0]})))
        whole = {"text": repr(result), "saved": _saved(keys), "held": Held(result)}
        inputs = (name for one in groups.values() for name in one["members"].get("inputs", ()))
        by = result.by[GroupTables(*by_group(result)).by_response :]
        return whole | {"groups": groups, "failed": failed, "inputs": sorted({*by, *inputs})}
    if isinstance(result, onescan.Summary):
        columns = tables_of(onescan.Summary)[0].of(result)
        members = {"n": result.n, "dropped": result.dropped, "columns": columns}
    else:
        names = (*result.SCALARS, *(table.name for table in result.TABLES))
        members = {name: getattr(result, name) for name in names}
    if hasattr(type(result), "linear_map"):
        members["inputs"] = columns_read(result.linear_map)
    if (variants := getattr(result, "variants", None)) is not None:
        members["variants"] = variants
    members["notes"] = tuple(map(for_r, result.notes))
    members |= {"text": repr(result), "saved": _saved(result)}
    kind = type(result).__name__.lower().removeprefix("generalized")
    return {"kind": kind, "members": members, "held": Held(result)}


def _group_name(key: object) -> str:
    parts = key if isinstance(key, tuple) else (key,)
    return ", ".join("<NA>" if part is None else str(part) for part in parts)


def _saved(result: Any) -> bytes:
    archive.write_to(file := io.BytesIO(), result)
    return file.getvalue()


def restored(saved: bytes, members: Sequence[Held] = ()) -> Held:
    """For groups, `members` are their results in order."""
    with tempfile.TemporaryFile() as file:
        file.write(saved)
        file.flush()
        result: Any = archive.read_from(file, "The result")
    if isinstance(result, onescan.Groups):
        if len(members) != len(result):
            raise onescan.Error("Groups were added to this list or removed from it. Use lapply().")
        result = replace(
            result, results={key: one.value for key, one in zip(result, members, strict=True)}
        )
    return Held(result)
