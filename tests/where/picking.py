"""The rows that a condition picks, from a table whose column `bit` is 1, 2, 4 and so on."""

from where.cases import expected

import onescan
from onescan.sources.base import Request


def picked(data, where, block_rows=8192):
    parts = onescan.source(data, where=where).map(Request(("bit",), block_rows=block_rows), list)
    bits = [bit for blocks in parts for block in blocks for bit in block.values[0]]
    return sorted(int(bit).bit_length() - 1 for bit in bits)


def assert_picks(data, conditions):
    """Reports every condition that fails, since setting up a source for each would be slow."""
    wrong = []
    for where, test in conditions.items():
        try:
            found = picked(data, where)
        except onescan.Error as error:
            found = str(error)
        if found != expected(test):
            wrong.append(f"{where}: {found}, not {expected(test)}")
    assert not wrong, "\n".join(wrong)
