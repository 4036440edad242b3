"""A 2-D TileDB array as a table, read a tile at a time."""

from onescan.sources.tiledb.source import open_array

__all__ = ["open_array"]
