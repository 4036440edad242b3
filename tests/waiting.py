"""Waiting for a state, and never for a time, so that a busy machine changes no test's outcome."""

import time

import psutil


def wait_until(happened):
    """The first true value that the function gives."""
    deadline = time.monotonic() + 120
    while not (found := happened()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def has_worked(pid=None, seconds=0.5):
    """A function that tells whether the process has computed for that long since now."""
    process = psutil.Process(pid)
    before = process.cpu_times().user
    return lambda: process.cpu_times().user > before + seconds
