import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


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
