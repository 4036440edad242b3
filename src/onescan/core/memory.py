"""The memory that is free, and refusing a job that cannot fit before it starts."""

import contextlib
import ctypes
import platform
from collections.abc import Iterator
from pathlib import Path

import psutil
import pyarrow as pa

from onescan.core.errors import TooLargeError

_ALWAYS_FITS = 32 * 2**20
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def available() -> float:
    """Bytes that this process can still take, within the machine's and its own limits."""
    return max(0, min(_headrooms()))


def _headrooms() -> Iterator[float]:
    yield psutil.virtual_memory().available
    process = psutil.Process()
    used = process.memory_info()
    for limit_file in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            yield int(Path(limit_file).read_text()) - used.rss
    if hasattr(process, "rlimit"):
        for resource, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            limit, _ = process.rlimit(resource)
            if limit != psutil.RLIM_INFINITY:
                yield limit - taken


def require(size: float, job: str, hint: str) -> None:
    """Raise unless `size` more bytes fit. `job` starts the message and `hint` ends it."""
    if size > _ALWAYS_FITS and size > (free := available()):
        raise TooLargeError(
            f"{job} needs about {_amount(size)} of memory, and {_amount(free)} is free. {hint}"
        )


def release() -> None:
    """Give the system the small pieces that a wide table's reader freed, which no array can use."""
    pa.default_memory_pool().release_unused()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _amount(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"
