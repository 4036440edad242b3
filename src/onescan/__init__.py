"""Exact PCA, linear regression and Bayesian variable selection from one scan of a table."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from onescan.core.errors import ColumnError, DataError, Error, TooLargeError

if TYPE_CHECKING:
    from onescan.api import *  # noqa: F403

__all__ = [  # noqa: F405
    "ColumnError",
    "DataError",
    "Error",
    "Groups",
    "Summary",
    "TooLargeError",
    "load",
    "source",
    "summarize",
]


def __getattr__(name: str) -> Any:
    # Deferred, so that `import onescan` and `onescan --help` load nothing heavy.
    if name in __all__:
        return getattr(import_module("onescan.api"), name)
    raise AttributeError(f"module 'onescan' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
