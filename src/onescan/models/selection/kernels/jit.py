"""How kernels are compiled, cached and announced."""

import contextvars
import hashlib
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core import event
from numba.extending import register_jitable

from onescan.core import progress
from onescan.core.threads import interruptible
from onescan.models.selection.kernels.linking import LinkOnly, QuickCache

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    # Sums may be reordered to vectorise. Infinities keep their meaning.
    "fastmath": {"contract", "reassoc", "nsz"},
    # Without reference counts, passing a tuple of arrays costs no atomic operations.
    "_nrt": False,
    "no_cfunc_wrapper": True,
    # Said outright, since a function otherwise inherits it from an inlined caller.
    "forceinline": False,
}


def inner(function: Function) -> Function:
    """A function that only other kernels call."""
    return cast(Function, register_jitable(**_OPTIONS, pipeline_class=LinkOnly)(function))


def inlined(function: Function) -> Function:
    """An inner function of a hot loop."""
    register = register_jitable(**{**_OPTIONS, "forceinline": True}, pipeline_class=LinkOnly)
    return cast(Function, register(function))


def reproducible(function: Function) -> Function:
    """An inner function that gives the same bits wherever it is called from."""
    register = register_jitable(**{**_OPTIONS, "fastmath": False}, pipeline_class=LinkOnly)
    return cast(Function, register(function))


def kernel(function: Function) -> Function:
    """A function that Python calls, compiled once and kept on disk."""
    compiled = numba.njit(**_OPTIONS)(function)
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(_cache_folder())
    try:
        compiled._cache = QuickCache(function)
    except RuntimeError:
        pass  # No folder is writable, so each process compiles for itself.
    finally:
        numba.config.CACHE_DIR = usual
    return cast(Function, compiled)


def prepare(compiled: Function, *arguments: object) -> Function:
    """Load or compile a kernel for these arguments, saying so if that will take time.

    Returns its code for just these types. A call of that skips working the types out, which for a
    chain takes longer than most steps of a search.
    """
    dispatcher: Any = compiled
    signature = tuple(map(numba.typeof, arguments))
    if signature not in dispatcher.overloads:
        with event.install_listener("numba:compile", _Announcer()):
            interruptible(lambda: dispatcher.compile(signature))
    return cast(Function, dispatcher.get_overload(signature))


class _Announcer(event.Listener):  # type: ignore[misc]
    announced = False

    def __init__(self) -> None:
        self._context = contextvars.copy_context()  # Compiling has a thread of its own.

    def on_start(self, _: object) -> None:
        if not _Announcer.announced:
            _Announcer.announced = True
            note = "Compiling for this machine. That takes some seconds, and happens once."
            self._context.run(progress.note, note)

    def on_end(self, _: object) -> None:
        pass


@cache
def _cache_folder() -> Path:
    # Numba would miss a change to a callee in another file, so the folder is named by them all.
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("onescan")
    return Path(root, hashlib.sha256(sources).hexdigest()[:16])
