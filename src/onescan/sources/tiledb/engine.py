"""What reading and writing arrays share: the library, its errors and our marks on an array."""

import contextlib
from collections.abc import Iterator
from typing import Any

from onescan.core.errors import DataError
from onescan.core.extras import import_extra

# The metadata key that names the column of row labels.
LABEL_KEY = "onescan.id"
# A stored result's exact form, in its array's folder. Γ alone loses digits to large means.
RESULT_FILE = "result.onescan"


@contextlib.contextmanager
def engine(failure: str) -> Iterator[Any]:
    """The `tiledb` module. Its errors in this block, and the disk's, follow `failure`."""
    tiledb = import_extra("tiledb", "tiledb")
    try:
        yield tiledb
    except (tiledb.TileDBError, OSError) as error:
        reason = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0]
        raise DataError(f"{failure}: {reason.rstrip('.')}.") from error
