"""How long jobs tell of their progress. The command line draws bars; the library draws none."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar

from onescan.core.messages import Message

Advance = Callable[[float], None]


class Reporter:
    """The library's reporter: notes go to standard error, and progress nowhere."""

    def note(self, text: str) -> None:
        print(text, file=sys.stderr)

    @contextlib.contextmanager
    def task(self, title: str, total: float | None) -> Iterator[Advance]:
        yield lambda amount: None

    def status(self, text: str, share: float | None = None) -> None:
        pass


_reporter: ContextVar[Reporter] = ContextVar("reporter")


def note(text: str) -> None:
    """Tell the user something that cannot wait for the result."""
    _reporter.get(Reporter()).note(Message(text))


def task(title: str, total: float | None = None) -> contextlib.AbstractContextManager[Advance]:
    """A stretch of work. Any thread may call the function given with each amount done."""
    return _reporter.get(Reporter()).task(title, total)


def status(text: str, share: float | None = None) -> None:
    """Show `text` beside the innermost task that this thread opened.

    `share` is the part of it that is complete, from 0 to 1. Once one is given, amounts no longer
    move the bar.
    """
    _reporter.get(Reporter()).status(text, share)


@contextlib.contextmanager
def reporting(reporter: Reporter) -> Iterator[None]:
    """Send notes and progress to `reporter` within this block."""
    token = _reporter.set(reporter)
    try:
        yield
    finally:
        _reporter.reset(token)
