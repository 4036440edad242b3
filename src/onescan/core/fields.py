"""Checking the type of a record's field."""

import types
import typing
from collections.abc import Hashable, Mapping
from functools import cache
from typing import Any

import numpy as np

from onescan.core.arrays import Floats, Ints
from onescan.core.records import Record

# Past this, adding counts together could overflow a float.
LARGEST_COUNT = 1e300


def conformed(value: Any, annotation: Any) -> Any:
    """`value` as the annotated type, as when 2 stands for 2.0. Raises TypeError if it is none."""
    kind, parts = _parsed(annotation)
    if kind in (types.UnionType, typing.Union):
        return _as_one_of(value, parts)
    if kind is Hashable:
        return value
    if kind is typing.Literal:
        if not (isinstance(value, Record) and value.tag in parts):
            raise TypeError(f"{type(value).__name__} in place of a record of {parts[0]}")
        return value
    if kind in (bool, int, float) and isinstance(value, int | float):
        return _number(value, kind)
    if not isinstance(value, kind):
        raise TypeError(f"{type(value).__name__} in place of {annotation}")
    if kind is np.ndarray:
        return _array(value, whole=annotation == Ints)
    if kind is Mapping:
        return {conformed(key, parts[0]): conformed(item, parts[1]) for key, item in value.items()}
    if kind is tuple and parts == (str, ...) and set(map(type, value)) <= {str}:
        return value  # There may be a million names.
    if kind is tuple:
        each = parts[:1] * len(value) if parts[-1] is ... else parts
        return tuple(conformed(*pair) for pair in zip(value, each, strict=True))
    return value


@cache
def _parsed(annotation: Any) -> tuple[Any, tuple[Any, ...]]:
    if annotation in (Floats, Ints):
        return np.ndarray, ()
    return typing.get_origin(annotation) or annotation, typing.get_args(annotation)


def _as_one_of(value: Any, annotations: tuple[Any, ...]) -> Any:
    for annotation in annotations[:-1]:
        try:
            return conformed(value, annotation)
        except TypeError:
            continue
    return conformed(value, annotations[-1])


def _number(value: float, kind: type) -> Any:
    if kind is float:
        return value if abs(value) < 2**53 and not isinstance(value, bool) else float(value)
    if not abs(value) < LARGEST_COUNT or kind(value) != value:
        raise TypeError(f"{value} in place of {kind.__name__}")
    return kind(value)


def _array(array: np.ndarray, *, whole: bool) -> np.ndarray:
    if whole and array.size and array.dtype.kind not in "iu":
        raise TypeError(f"{array.dtype} in place of integers")
    usual = (np.int8, np.int16, np.int32, np.int64) if whole else (np.float32, np.float64)
    return array if array.dtype in usual else array.astype(usual[-1])
