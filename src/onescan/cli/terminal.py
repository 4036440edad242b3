"""Notes and progress bars, on standard error."""

import contextlib
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from onescan.cli.command_line import for_the_shell
from onescan.core import progress
from onescan.core.printable import printable, printable_lines
from onescan.core.progress import Advance

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

# A bar that reaches its end stops its clock, and an estimated share may fall again.
_LARGEST_SHARE = 0.99


class Notes(progress.Reporter):
    def note(self, text: str) -> None:
        print(printable_lines(for_the_shell(text)), file=sys.stderr, flush=True)


@dataclass
class _Bar:
    display: "Progress"
    task: "TaskID"
    has_share: bool = False

    def advance(self, amount: float) -> None:
        if not self.has_share:
            self.display.advance(self.task, amount)

    def show(self, text: str, share: float | None) -> None:
        self.display.update(self.task, status=printable(text))
        if share is not None:
            self.has_share = True
            self.display.update(self.task, total=1, completed=max(0, min(share, _LARGEST_SHARE)))


class _OpenBars(threading.local):
    def __init__(self) -> None:
        self.stack: list[_Bar] = []


class Bars(Notes):
    """Draws while any task runs, and leaves nothing behind."""

    def __init__(self) -> None:
        self._open = _OpenBars()

    @cached_property
    def _display(self) -> "Progress":
        from rich import progress as bars
        from rich.console import Console

        return bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.TaskProgressColumn(),
            bars.TimeElapsedColumn(),
            bars.TextColumn("{task.fields[status]}", markup=False),
            console=Console(file=sys.stderr),
            transient=True,
            redirect_stdout=False,
        )

    @contextlib.contextmanager
    def task(self, title: str, total: float | None) -> Iterator[Advance]:
        display = self._display
        bar = _Bar(display, display.add_task(printable(title), total=total, status=""))
        stack = self._open.stack
        stack.append(bar)
        try:
            display.start()
            yield bar.advance
        finally:
            stack.remove(bar)
            display.remove_task(bar.task)
            if not display.tasks:
                display.stop()

    def status(self, text: str, share: float | None = None) -> None:
        if stack := self._open.stack:
            stack[-1].show(text, share)


def reporter() -> Notes:
    return Bars() if sys.stderr.isatty() else Notes()
