"""Programs that tests need. A missing one fails them in CI, and skips them elsewhere."""

import os
import shutil

import pytest


def lacking(what):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(what))


def program(*names):
    """The path of the first that is installed."""
    found = next(filter(None, map(shutil.which, names)), None)
    return found or lacking(f"{names[0]} is not installed")
