"""Keeping passwords out of messages, when a URL turns up where a file was expected."""

import os
import re

from onescan.core.errors import Error

# In a URL, even a mistyped one, or in a `key=value` connection string.
_PASSWORDS = re.compile(
    r":(?!//)\S.*(?=@)|(?:(?<=password)|(?<=pwd))\s*=.*", re.IGNORECASE | re.DOTALL
)


def may_hold_password(path: object) -> bool:
    """Whether what was given as a file is more likely a URL, and must not be repeated."""
    text = str(path)
    return bool("://" in text or _PASSWORDS.search(text)) and not os.path.lexists(text)


def without_passwords(message: str) -> str:
    lines = message.split("\n")
    return "\n".join(
        _PASSWORDS.sub(lambda found: f"{found[0].lstrip()[0]}***", line) for line in lines
    )


def check_not_url(output: object) -> None:
    if may_hold_password(output):
        raise Error("The output is a URL. Name a file, or store a result in a database with write.")
