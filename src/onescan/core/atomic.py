"""Writing a file so that a failed or killed write leaves the earlier one whole."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from onescan.core.errors import Error
from onescan.core.passwords import check_not_url

PathLike = str | os.PathLike[str]


def expanded(path: PathLike) -> Path:
    """The path with `~` as the home folder. A name that only starts with one stays as it is."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path's own raises for such a name)


def file_to_write(path: PathLike) -> Path:
    """The file that `path` resolves to. Refuses a URL, a folder and a device."""
    check_not_url(path)
    target = expanded(path).resolve()
    if target.exists() and not target.is_file():
        raise Error(f"Cannot write {path}: it is a folder or a device. Name a file.")
    return target


def draft_beside(target: Path) -> Path:
    """A hidden name on the same disk, so that moving it into place is one step."""
    return target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.partial")


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` only if the block ends without an error."""
    target = file_to_write(path)
    draft = draft_beside(target)
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise Error(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
