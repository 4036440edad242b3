"""The command line: options in, tables out, and no statistics.

Nothing heavy is imported until a command runs, so that `--help` is quick.
"""

import gc
import io
import os
import signal
import socket
import sys
import threading
from collections.abc import Sequence
from types import FrameType

INTERRUPTED = 130
_BROKEN_PIPE = 141
_SECONDS_TO_HEAR = 0.6


class _CtrlC:
    """Raises KeyboardInterrupt, or ends the process if native code keeps Python from doing so."""

    def __init__(self) -> None:
        self.heard = threading.Event()
        self._signals, self._wakeup = socket.socketpair()
        self._wakeup.setblocking(False)
        signal.set_wakeup_fd(self._wakeup.fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGINT, self._interrupt)
        self.watcher = threading.Thread(target=self._watch, daemon=True)
        self.watcher.start()

    def _interrupt(self, number: int, frame: FrameType | None) -> None:
        self.heard.set()
        raise KeyboardInterrupt

    def _watch(self) -> None:
        while signal.SIGINT not in self._signals.recv(1):
            pass
        if not self.heard.wait(_SECONDS_TO_HEAR):
            # A progress bar would have hidden the cursor.
            os.write(2, b"\x1b[?25h\n" * os.isatty(2) + b"Interrupted.\n")
            os._exit(INTERRUPTED)


def main() -> None:
    ctrl_c = _CtrlC()
    # Imports make a great many objects and no garbage. Looking for it is a tenth of a short run.
    gc.set_threshold(200_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = run(sys.argv[1:])
    except BrokenPipeError:
        status = _BROKEN_PIPE
    except BaseException:
        # Native code and imports may turn Ctrl-C into an error of their own.
        if not ctrl_c.heard.is_set():
            raise
        print("Interrupted.", file=sys.stderr, flush=True)
        status = INTERRUPTED
    busy = set(threading.enumerate()) - {threading.main_thread(), ctrl_c.watcher}
    if status == INTERRUPTED and busy:
        os._exit(status)  # A usual exit would wait for a thread that is still inside LAPACK.
    if status:  # Python would otherwise try again to flush what could not be written.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    gc.freeze()
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    """Run one command and return its exit status."""
    from cyclopts import CycloptsError

    from onescan.cli.app import app
    from onescan.cli.terminal import reporter
    from onescan.core import progress
    from onescan.core.errors import Error, JoinedInputError
    from onescan.core.passwords import may_hold_password, without_passwords

    terminal = reporter()
    try:
        with progress.reporting(terminal):
            command, bound, _ = app.parse_args(arguments, print_error=False, exit_on_error=False)
            outcome = command(*bound.args, **bound.kwargs)
        sys.stdout.flush()
    except CycloptsError as error:
        status, message = 2, f"{str(error).strip()}\nAdd --help to see the options."
    except JoinedInputError as error:
        from onescan.cli.joining import about_a_joined_file

        status, message = 1, str(about_a_joined_file(error))
    except Error as error:
        status, message = 1, str(error)
    except MemoryError:
        status, message = 1, "Out of memory. Name fewer columns, or use fewer threads."
    except BrokenPipeError:
        raise
    except OSError as error:
        status, message = 1, f"{error}."
    else:
        return outcome if isinstance(outcome, int) else 0
    if any(map(may_hold_password, arguments)):  # A misplaced URL comes back in the complaint.
        message = without_passwords(message)
    terminal.note(f"Error: {message}")
    return status
