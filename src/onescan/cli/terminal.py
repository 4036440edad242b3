"""Notes and progress bars, on standard error."""

import contextlib
import sys
from collections.abc import Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING

from onescan.cli.wording import for_the_shell
from onescan.core import progress
from onescan.core.printable import printable, printable_lines
from onescan.core.progress import Advance

if TYPE_CHECKING:
    from rich.progress import Progress


class Notes(progress.Reporter):
    def note(self, text: str) -> None:
        print(printable_lines(for_the_shell(text)), file=sys.stderr, flush=True)


class Bars(Notes):
    """Draws while any task runs, and leaves nothing behind."""

    @cached_property
    def _display(self) -> "Progress":
        from rich import progress as bars
        from rich.console import Console

        return bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.TaskProgressColumn(),
            bars.TimeElapsedColumn(),
            console=Console(file=sys.stderr),
            transient=True,
            redirect_stdout=False,
        )

    @contextlib.contextmanager
    def task(self, title: str, total: float | None) -> Iterator[Advance]:
        display = self._display
        task = display.add_task(printable(title), total=total)
        try:
            display.start()
            yield partial(display.advance, task)
        finally:
            display.remove_task(task)
            if not display.tasks:
                display.stop()


def reporter() -> Notes:
    return Bars() if sys.stderr.isatty() else Notes()
