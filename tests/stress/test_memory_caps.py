"""A memory cap that leaves no room for a thread, an array or a mapped file."""

import errno
import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import pytest
from plink.filesets import calls, imputed, write_bed
from stress.saved_files import FOLDER, ROWS

import onescan

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits")

# Large stacks stand for many threads, and leave room for everything else.
CAPPED = """
import resource, sys, threading
import psutil, onescan
rows = sys.argv[1]
summary = onescan.summarize(rows, ["y", "a", "b", "c"])
jobs = [lambda: onescan.summarize(rows), lambda: onescan.select(summary, "y", prior="g:n")]
for job in jobs:
    job()
_, hard = resource.getrlimit(resource.RLIMIT_AS)
for stack, room in [(2**30, 2**28), (2**23, 2**23 + 2**13)]:
    for job in jobs:
        threading.stack_size(stack)
        resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + room, hard))
        try:
            job()
        except onescan.TooLargeError as error:
            print(error)
        resource.setrlimit(resource.RLIMIT_AS, (hard, hard))
        threading.stack_size(0)  # A large stack could outlast its thread, and serve the next job.
        job()
"""


def test_a_cap_that_stops_a_thread_is_a_plain_error_and_lifting_it_helps():
    line = [sys.executable, "-c", CAPPED, FOLDER / "rows.csv"]
    done = subprocess.run(line, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr[-2000:]
    assert done.stdout.count("Cannot start a thread") == done.stdout.count("ulimit -v") == 4


@pytest.mark.parametrize("error", [MemoryError(), OSError(errno.ENOMEM, "Cannot allocate memory")])
def test_a_failed_allocation_is_a_plain_error(monkeypatch, error):
    monkeypatch.setattr("onescan.scan.hold.concatenate", Mock(side_effect=error))
    monkeypatch.setattr("onescan.summary.design.Scores.square", Mock(side_effect=error))
    with pytest.raises(onescan.TooLargeError, match=r"Out of memory.*pick rows with `where`"):
        onescan.regress(ROWS.assign(days=np.exp(ROWS.b)), "days", "a", event="won")
    with pytest.raises(onescan.TooLargeError, match=r"Out of memory.*fewer `threads`"):
        onescan.regress(ROWS, "b", "a", factors="kind")


def test_a_bed_that_is_too_large_to_map_is_read(tmp_path, monkeypatch):
    pytest.importorskip("pgenlib")
    table = calls(61, 1200)
    monkeypatch.setattr(np, "memmap", Mock(side_effect=OSError(errno.ENOMEM, "No room")))
    found = onescan.pca(write_bed(tmp_path / "g", table), components=2, scale=False)
    singular = np.linalg.svdvals(imputed(table) - table.mean())
    np.testing.assert_allclose(found.fit.variances, singular[:2] ** 2 / 60)
    assert np.memmap.called
