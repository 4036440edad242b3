"""Running under a cap on address space, as `ulimit -v` and batch schedulers set."""

import errno
import os
import sys

from onescan.core.messages import option

OUT_OF_MEMORY = (
    f"Out of memory. Name fewer columns, use fewer {option('threads')}, or raise any limit "
    "(ulimit -v)."
)
_M_ARENA_MAX = -8
_CAP_PER_BLAS_THREAD = 2**29


def spare_address_space() -> None:
    """Keep allocators from reserving what they do not use, and leaving no room for a thread.

    Arrow's own reserves 1 GB, and glibc's 64 MB for each thread. OpenBLAS starts a thread with a
    buffer for each core. Call this before importing them.
    """
    if (cap := _cap()) is None:
        return
    import ctypes

    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if "OMP_NUM_THREADS" not in os.environ:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", str(max(1, cap // _CAP_PER_BLAS_THREAD)))
    if mallopt := getattr(ctypes.pythonapi, "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)


def _cap() -> int | None:
    if sys.platform != "linux":
        return None
    import resource

    cap = resource.getrlimit(resource.RLIMIT_AS)[0]
    return None if cap == resource.RLIM_INFINITY else cap


def is_out_of_memory(error: BaseException | None) -> bool:
    """Whether this error, or one that led to it, is an allocation's or a library's mapping's."""
    return error is not None and (
        isinstance(error, MemoryError)
        or getattr(error, "errno", None) == errno.ENOMEM
        or (isinstance(error, ImportError | OSError) and "failed to map segment" in str(error))
        # Native code that fails to allocate does not always say so.
        or (isinstance(error, SystemError) and _cap() is not None)
        or is_out_of_memory(error.__context__)
    )
