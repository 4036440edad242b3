"""The saved format, and writes that fail."""

import io
import json
import signal
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from contract import table

import onescan
from onescan.core.atomic import replacing


@pytest.fixture
def saved(tmp_path):
    onescan.summarize(table()).save(tmp_path / "s.onescan")
    return tmp_path / "s.onescan"


def rewrite(path, member, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members[member] = change(members[member])
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def test_everything_comes_back(tmp_path):
    frame = table().assign(day=pd.to_datetime(["2024-01-01", None, "2024-01-02"] * 100), w=2, t="é")
    frame.loc[::9, "a"] = frame.loc[::8, "k"] = np.nan
    groups = onescan.summarize(
        frame, by="day", factors="k", weights="w", weight_kind="counts", missing="mean", folds=3
    )
    groups.save(tmp_path / "g")
    loaded = onescan.load(tmp_path / "g")
    assert list(loaded) == list(groups)
    for day, summary in groups.items():
        assert loaded[day].cov().equals(summary.cov())
        assert repr(loaded[day]) == repr(summary)
        assert (loaded[day] + summary).folds[1].moments.weight == 2 * summary.folds[
            1
        ].moments.weight


def test_the_same_summary_gives_the_same_bytes(saved, tmp_path):
    onescan.summarize(saved).save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == saved.read_bytes()


def test_any_cut_is_noticed(saved):
    content = saved.read_bytes()
    for size in range(0, len(content), 37):
        saved.write_bytes(content[:size])
        with pytest.raises(onescan.DataError, match="damaged, cut short"):
            onescan.load(saved)


def test_a_changed_byte_is_noticed_or_changes_nothing(saved):
    content, expected = saved.read_bytes(), onescan.load(saved)
    refused = 0
    for place in range(0, len(content), 3):
        saved.write_bytes(content[:place] + bytes([content[place] ^ 0x41]) + content[place + 1 :])
        try:
            loaded = onescan.load(saved)
        except onescan.DataError:
            refused += 1
            continue
        assert loaded.names == expected.names
        np.testing.assert_array_equal(loaded.moments.scatter, expected.moments.scatter)
        np.testing.assert_array_equal(loaded.moments.mean, expected.moments.mean)
    assert refused > len(content) / 6


def test_a_newer_file_asks_for_an_upgrade(saved):
    rewrite(saved, "onescan.json", lambda text: json.dumps({**json.loads(text), "version": 99}))
    with pytest.raises(onescan.DataError, match=r"format 99.*Upgrade"):
        onescan.load(saved)


@pytest.mark.parametrize(
    ("member", "change"),
    [
        ("onescan.json", lambda text: text.replace(b'"a", ', b"")),
        ("onescan.json", lambda text: text.replace(b'"moments"', b'"moment"')),
        ("onescan.json", lambda text: b"[" * 100_000),
        ("2.npy", lambda data: data.replace(b"(4, 4), }      ", b"(4, 4444444), }")),
        ("2.npy", lambda data: data.replace(b"(4, 4), }  ", b"(-4, -4), }")),
        ("2.npy", lambda data: data.replace(b"NUMPY\x01", b"NUMPY\x02")),
        ("2.npy", lambda data: data[:9]),
    ],
)
def test_parts_that_do_not_fit_together(saved, member, change):
    rewrite(saved, member, change)
    with pytest.raises(onescan.DataError, match="damaged"):
        onescan.load(saved)


@pytest.mark.parametrize("form", [np.asfortranarray, lambda array: array.astype(">f8")])
def test_an_array_is_read_as_numpy_wrote_it(tmp_path, form):
    fit = onescan.pca(np.random.default_rng(0).normal(size=(300, 250)), components=200)
    np.save(written := io.BytesIO(), form(fit.fit.directions))
    fit.save(path := tmp_path / "pca.onescan")
    with zipfile.ZipFile(path) as archive:
        largest = max(archive.infolist(), key=lambda member: member.file_size).filename
    rewrite(path, largest, lambda _: written.getvalue())
    np.testing.assert_array_equal(onescan.load(path).fit.directions, fit.fit.directions)


def test_a_failed_write_leaves_the_earlier_file_and_no_draft(saved):
    before = saved.read_bytes()
    with pytest.raises(onescan.Error, match="No space"), replacing(saved) as file:
        file.write(b"half")
        raise OSError(28, "No space left on device")
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_a_killed_write_leaves_the_earlier_file(saved):
    before = saved.read_bytes()
    code = """
import os, signal, sys
from onescan.core.atomic import replacing
with replacing(sys.argv[1]) as file:
    file.write(b"half")
    file.flush()
    os.kill(os.getpid(), signal.SIGKILL)
"""
    assert subprocess.run([sys.executable, "-c", code, saved]).returncode == -signal.SIGKILL
    assert saved.read_bytes() == before


def test_paths_that_cannot_be_used(saved):
    with pytest.raises(onescan.Error, match="Cannot write"):
        onescan.load(saved).save(saved.parent / "nowhere" / "s")
    with pytest.raises(onescan.DataError, match="Cannot read"):
        onescan.load(saved.parent / "nothing")
