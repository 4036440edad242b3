"""A signal in mid-write, and the mode of a file that is replaced."""

import os
import signal
import subprocess
import sys

import pytest
from stress.saved_files import FOLDER, path_of

from onescan.core import atomic

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's signals")

# Each pauses once a draft holds data.
PAUSED = """
import os, sys, time
def pause(*_):
    print(flush=True)
    for _ in range(6000):  # A signal that came just before a long sleep would not end it.
        time.sleep(0.01)
os.fsync = pause
model, rows = sys.argv[1:]
"""
LIBRARY = "import onescan; onescan.load(model).predict(rows, output='scores.csv')"
NAMED_DRAFTS = "del os.O_TMPFILE\n"
COMMAND = """
import onescan.cli
onescan.cli.signals._SECONDS_TO_HEAR = 600  # On a busy machine, its watcher would not wait.
sys.argv[1:] = ["predict", model, "-", "-o", "scores.csv"]
sys.stdin = open(rows)
onescan.cli.main()
"""
TILEDB = """
import onescan, onescan.output.tiledb.folder as folder
folder._check_free = lambda *_: any(folder.Path().glob(".*/array")) and pause()
onescan.write_array(rows, "array")
"""


def stopped(script, numbers, folder):
    """The status and the errors. Their pipe closes only when any cleaning shell has ended too."""
    line = [sys.executable, "-c", PAUSED + script, path_of("regression"), FOLDER / "rows.csv"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "start_new_session": True}
    settings = os.environ | {"TMPDIR": str(folder)}
    with subprocess.Popen(line, cwd=folder, env=settings, **pipes) as job:
        assert job.stdout.readline() == b"\n", job.stderr.read()
        for number in numbers:
            os.killpg(job.pid, number)
        errors = job.communicate(timeout=60)[1]
    return job.returncode, errors


@pytest.mark.parametrize(
    ("script", "number", "status"),
    [
        (LIBRARY, signal.SIGTERM, -15),
        (NAMED_DRAFTS + LIBRARY, signal.SIGHUP, -1),
        (COMMAND, signal.SIGTERM, 143),
        (NAMED_DRAFTS + COMMAND, signal.SIGHUP, 129),
        (TILEDB, signal.SIGTERM, -15),
    ],
    ids=["library", "library, named", "command", "command, named", "array"],
)
def test_a_signal_leaves_only_the_earlier_file(tmp_path, script, number, status):
    if script == TILEDB:
        pytest.importorskip("tiledb")
    (earlier := tmp_path / "scores.csv").write_text("earlier")
    assert stopped(script, [number], tmp_path) == (status, b"Terminated.\n" * (status > 0))
    assert [*tmp_path.iterdir()] == [earlier]
    assert earlier.read_text() == "earlier"


def test_nohup_is_respected(tmp_path):
    script = "import signal; signal.signal(signal.SIGHUP, signal.SIG_IGN)" + COMMAND
    assert stopped(script, [signal.SIGHUP, signal.SIGTERM], tmp_path)[0] == 143


@pytest.mark.parametrize("is_named", [False, True])
def test_a_new_file_follows_the_umask_and_a_replaced_one_keeps_its_mode(
    tmp_path, monkeypatch, is_named
):
    if is_named:
        monkeypatch.delattr(os, "O_TMPFILE")
    (usual := tmp_path / "usual").touch()
    for mode in (usual.stat().st_mode, 0o100600):
        with atomic.replacing(path := tmp_path / "file") as file:
            file.write(b"new")
        assert (path.read_bytes(), path.stat().st_mode) == (b"new", mode)
        path.chmod(0o600)
    assert sorted(tmp_path.iterdir()) == [path, usual]
