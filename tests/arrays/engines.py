"""Optional engines, and TileDB arrays made without onescan."""

import importlib
import os

import numpy as np
import pytest


def engine(name):
    """A missing engine fails the tests in CI, and skips them elsewhere."""
    if os.environ.get("CI") == "true":
        return importlib.import_module(name)
    return pytest.importorskip(name)


def create(path, shape, tiles, starts=(0, 0), attrs=None, **schema):
    """An empty array with the integer dimensions `i` and `j`, open for writing."""
    tiledb = engine("tiledb")
    dims = [
        tiledb.Dim(name, (start, start + size - 1), tile=min(tile, size), dtype=np.int32)
        for name, start, size, tile in zip("ij", starts, shape, tiles, strict=True)
    ]
    attrs = attrs or [tiledb.Attr("v", dtype=float)]
    tiledb.Array.create(str(path), tiledb.ArraySchema(tiledb.Domain(*dims), attrs, **schema))
    return tiledb.open(str(path), "w")


def store(path, values, tiles=(7, 3), starts=(0, 0), meta=(), sparse=False, **schema):
    with create(path, values.shape, tiles, starts, sparse=sparse, **schema) as array:
        if sparse:
            i, j = np.nonzero(values)
            array[i + starts[0], j + starts[1]] = values[i, j]
        else:
            array[:, :] = np.ascontiguousarray(values)
        array.meta.update(meta)
    return path
