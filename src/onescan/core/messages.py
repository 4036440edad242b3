"""Messages that carry the options they name as data, so that each interface writes them its way.

An author writes `f"Go on with {option('missing', 'drop')}."`. That text holds a marker, and must
end up in a `Message` before anyone sees it. `Error` and `progress.note` make one; a result's note
is made one where it is written.
"""

import json
import os
from collections.abc import Callable
from typing import NamedTuple, Self

# Drawn anew in each process and never shown, so that no name, cell or path can contain it.
_MARK = os.urandom(16).hex()

REPR = "{}={!r}"


class Mention(NamedTuple):
    """An option in a message. `python` is how it reads there, such as `missing="drop"`."""

    name: str
    value: str | float | bool | None
    python: str


def option(name: str, value: str | float | None = None, form: str | None = None) -> str:
    """An option, or an option with a value, to put in the text of a message.

    `form` is a format string for how Python shows the two, where the usual way will not do.
    """
    if form is None:
        is_word = isinstance(value, str) and '"' not in value
        form = "`{}`" if value is None else '{}="{}"' if is_word else REPR
    return _marker(Mention(name, value, form.format(name, value)))


def backticked(name: str, value: str | float) -> str:
    """An option with a value, which Python shows as code."""
    return option(name, value, f"`{REPR}`")


class Message(str):
    """Text as Python shows it. It is saved as a plain string, which every interface shows as is."""

    parts: tuple[str | Mention, ...]

    def __new__(cls, text: str) -> Self:
        pieces = enumerate(marked(text).split(_MARK))
        parts = tuple(Mention(*json.loads(piece)) if at % 2 else piece for at, piece in pieces)
        message = super().__new__(cls, _joined(parts, lambda mention: mention.python))
        message.parts = parts
        return message


def written(text: object, write: Callable[[Mention], str]) -> str:
    """A message or an error, with each of its options as `write` gives it."""
    if isinstance(text, Exception) and len(text.args) == 1 and isinstance(text.args[0], Message):
        text = text.args[0]
    return _joined(text.parts, write) if isinstance(text, Message) else str(text)


def marked(text: object) -> str:
    """A message or an error, to put in the text of another without losing its options."""
    return written(text, _marker)


def _marker(mention: Mention) -> str:
    return f"{_MARK}{json.dumps(mention, separators=(',', ':'), default=str)}{_MARK}"


def _joined(parts: tuple[str | Mention, ...], write: Callable[[Mention], str]) -> str:
    return "".join(write(part) if isinstance(part, Mention) else part for part in parts)
