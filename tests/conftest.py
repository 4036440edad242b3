import json
import os
import shlex
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

from onescan.cli import run

ROOT = Path(__file__).parent.parent


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes():
    # ArviZ's first import of a day renames a file, and fails if another worker does so at once.
    with suppress(ImportError):
        import arviz  # noqa: F401


@pytest.fixture(scope="session")
def wpbc_path():
    return ROOT / "examples" / "wpbc.csv"


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets that the project may not ship."""
    folder = os.environ.get("ONESCAN_DATA")
    if not folder:
        pytest.skip("ONESCAN_DATA is not set")
    return Path(folder)


@pytest.fixture
def shell(capsys):
    """Runs a command line, and checks its exit status."""

    def call(line, status=0):
        found = run(shlex.split(line))
        out, err = capsys.readouterr()
        assert found == status, err
        record = json.loads(out, parse_constant=pytest.fail) if "--json" in line and out else None
        return SimpleNamespace(out=out, err=err, json=record)

    return call
