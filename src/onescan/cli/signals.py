"""Ctrl-C, SIGTERM and SIGHUP as exceptions, so that queries are cancelled and drafts removed."""

import contextlib
import os
import signal
import socket
import threading
import time
from types import FrameType

INTERRUPTED = 128 + signal.SIGINT
_SECONDS_TO_HEAR, _SECONDS_TO_CLEAN_UP = 0.6, 5
_ENDINGS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


class Terminated(BaseException):
    """Not a KeyboardInterrupt, which a sampler answers by returning its draws."""


class Signals:
    """Raises in the main thread, or ends the process if native code keeps Python from doing so."""

    def __init__(self) -> None:
        self.heard: int | None = None
        self._signals, self._wakeup = socket.socketpair()
        self._wakeup.setblocking(False)
        signal.set_wakeup_fd(self._wakeup.fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGINT, self._raise)
        for number in _ENDINGS:
            if signal.getsignal(number) is not signal.SIG_IGN:  # As under nohup.
                signal.signal(number, self._raise)
        self.watcher = threading.Thread(target=self._watch, daemon=True)
        self.watcher.start()

    def _raise(self, number: int, frame: FrameType | None) -> None:
        # A closing terminal sends SIGHUP twice, and the second must not cut the cleaning short.
        if self.heard not in _ENDINGS:
            self.heard = number
            raise KeyboardInterrupt if number == signal.SIGINT else Terminated

    def _watch(self) -> None:
        while True:
            (number,) = self._signals.recv(1)
            if number in (signal.SIGINT, *_ENDINGS):
                time.sleep(_SECONDS_TO_HEAR)
                if self.heard in _ENDINGS:
                    time.sleep(_SECONDS_TO_CLEAN_UP)
                elif self.heard == number:
                    continue
                os._exit(announce(number, show_cursor=True))


def announce(number: int, show_cursor: bool = False) -> int:
    """Say why the command ends, and return the status that shells give to that signal."""
    # A progress bar would have hidden the cursor.
    cursor = b"\x1b[?25h\n" * (show_cursor and os.isatty(2))
    with contextlib.suppress(OSError):  # The terminal may be gone.
        os.write(2, cursor + (b"Interrupted.\n" if number == signal.SIGINT else b"Terminated.\n"))
    return 128 + number
