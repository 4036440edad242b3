"""Importing what only an extra installs."""

from importlib import import_module
from typing import Any

from onescan.core.errors import Error


def import_extra(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise Error(
            f"This needs {module.partition('.')[0]}, which is not installed. "
            f'In your clone of onescan, run: pip install ".[{extra}]"'
        ) from error
