"""A damaged file of any kind is refused at load, or else works."""

import contextlib
import copy
import io
import json
import os
import random
import re
import zipfile

import numpy as np
import pytest
from stress.saved_files import KINDS, KINDS_2, path_of, use

import onescan
from onescan.core.records import VERSION

# Set ONESCAN_FUZZ to a larger number for a longer search.
TRIALS = int(os.environ.get("ONESCAN_FUZZ", "40"))
STRAYS = (-1, 0, 1, 7, 0.5, 10**12, 10**400, 1e308, np.nan, np.inf)
STRAYS += (None, True, "", "x", "\ud800", [], [[]])
ARRAY_CHANGES = (
    lambda array: array[:-1],
    lambda array: array[:0],
    lambda array: np.concatenate([array, array]),
    lambda array: array[None],
    lambda array: array[..., :1],
    lambda array: array.sum(),
    lambda array: array[::-1],
    lambda array: array * 0,
    lambda array: -1 - array,
    lambda array: array.astype(np.int64) + 10**12,
    lambda array: array * np.nan,
    lambda array: array + np.inf,
    lambda array: array.astype(bool),
    lambda array: array.astype(np.uint64),
    lambda array: array.astype(np.float16),
    lambda array: array.astype(array.dtype.newbyteorder()),
    lambda array: array.astype(str),
)
# Nonsense of the right shape gives nonsense, and NumPy may say so.
pytestmark = [
    pytest.mark.filterwarnings("ignore"),
    pytest.mark.parametrize("kind", KINDS + KINDS_2),
]


def members_of(kind):
    with zipfile.ZipFile(path_of(kind)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def places_in(node, trail=()):
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key, (*trail, key)
            yield from places_in(node[key], (*trail, key))


def with_a_changed_field(members, chance):
    manifest = json.loads(members["onescan.json"])
    places = list(places_in(manifest))
    node, key, trail = chance.choice(places)
    other, other_key, _ = chance.choice(places)
    doubled = node[key] * 2 if isinstance(node[key], list) else [node[key]]
    stray = chance.choice([*STRAYS, *[doubled, other[other_key], ...] * 3])
    if stray is ...:
        del node[key]
    else:
        node[key] = copy.deepcopy(stray)
    return zipped({**members, "onescan.json": json.dumps(manifest)}), f"{trail} = {stray!a}"[:300]


def with_a_changed_array(members, chance):
    name, way = chance.choice([*members][1:]), chance.randrange(len(ARRAY_CHANGES))
    buffer = io.BytesIO()
    np.save(buffer, ARRAY_CHANGES[way](np.load(io.BytesIO(members[name]))))
    return zipped({**members, name: buffer.getvalue()}), f"{name}, change {way}"


def with_a_changed_header(members, chance):
    name = chance.choice([*members])
    content, at = bytearray(members[name]), chance.randrange(128)
    content[at] = chance.choice(b"\0\n\xff(){}'\",-9")
    return zipped({**members, name: bytes(content)}), f"{name}, byte {at}"


def is_refused(path):
    try:
        result = onescan.load(path)
    except onescan.DataError as error:
        assert len(str(error)) < len(str(path)) + 120
        return True
    with contextlib.suppress(onescan.Error):  # Such as for a column that now has another name.
        use(result)
    return False


def test_changed_parts_with_the_right_checksums(kind, tmp_path):
    members, chance, refused = members_of(kind), random.Random(kind), 0
    ways = [with_a_changed_field] * 3 + [with_a_changed_header]
    ways += [with_a_changed_array] * 2 * (len(members) > 1)
    for _ in range(TRIALS):
        content, change = chance.choice(ways)(members, chance)
        (tmp_path / "f").write_bytes(content)
        print(change)
        refused += is_refused(tmp_path / "f")
    assert refused > TRIALS / 3


def test_changed_bytes_are_noticed_or_change_nothing(kind, tmp_path):
    whole, chance, path = path_of(kind).read_bytes(), random.Random(kind), tmp_path / "f"
    onescan.load(path_of(kind)).save(tmp_path / "whole")
    for _ in range(TRIALS):
        content = bytearray(whole)
        content[chance.randrange(len(whole))] ^= chance.randrange(1, 256)
        path.write_bytes(content)
        with contextlib.suppress(onescan.DataError):
            onescan.load(path).save(path)
            assert path.read_bytes() == (tmp_path / "whole").read_bytes()


def test_a_cut_is_noticed(kind, tmp_path):
    whole = path_of(kind).read_bytes()
    for size in np.linspace(0, len(whole) - 1, TRIALS, dtype=int):
        (tmp_path / "f").write_bytes(whole[:size])
        with pytest.raises(onescan.DataError, match="cut short"):
            onescan.load(tmp_path / "f")


def test_a_newer_file_asks_for_an_upgrade(kind, tmp_path):
    members = members_of(kind)
    manifest = re.sub(rb'"version": \d+', b'"version": %d' % (VERSION + 1), members["onescan.json"])
    newer = {**members, "onescan.json": manifest.replace(b'"fields"', b'"parts"')}
    (tmp_path / "f").write_bytes(zipped(newer))
    with pytest.raises(onescan.DataError, match=rf"format {VERSION + 1}.*Upgrade"):
        onescan.load(tmp_path / "f")
