"""What the progress bars show."""

import io
from concurrent.futures import ThreadPoolExecutor

import pytest
from rich.console import Console

from onescan.cli.terminal import Bars
from onescan.core import progress


@pytest.fixture
def drawn():
    def lines():
        console = Console(file=io.StringIO(), width=120)
        console.print(bars._display.get_renderable())
        return console.file.getvalue().splitlines()

    with progress.reporting(bars := Bars()):
        yield lines


def test_a_status_goes_to_the_innermost_task(drawn):
    progress.status("no task is running", 0.5)
    with progress.task("Trying priors", 4) as advance:
        advance(1)
        with progress.task("Sampling"):
            progress.status("error 0.032, aim [0.01]", 0.4)
            outer, inner = drawn()
            assert "25%" in outer
            assert "error" not in outer
            assert "40%" in inner
            assert "error 0.032, aim [0.01]" in inner
        progress.status("second prior")
        advance(1)
        (outer,) = drawn()
        assert "50%" in outer
        assert "second prior" in outer


@pytest.mark.parametrize("total", [None, 1000])
def test_a_share_takes_over_from_the_amounts(drawn, total):
    with progress.task("Sampling", total) as advance:
        for share, shown in ((7, "99%"), (0.3, "30%"), (None, "30%"), (float("nan"), " 0%")):
            progress.status("error", share)
            advance(500)
            assert shown in drawn()[0]


def test_a_status_leaves_the_tasks_of_other_threads():
    bars = Bars()
    with bars.task("Sampling", None), ThreadPoolExecutor(1) as pool:
        pool.submit(bars.status, "elsewhere", 0.5).result()
        assert bars._display.tasks[0].fields["status"] == ""


def test_the_library_shows_no_status(capsys):
    with progress.task("Sampling"):
        progress.status("error 0.032, aim 0.01", 0.4)
    assert capsys.readouterr() == ("", "")
