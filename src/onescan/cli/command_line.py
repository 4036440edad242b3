"""Options as typed at a shell: in messages, and in the command line that reproduces a result."""

import shlex
from collections.abc import Iterator, Mapping, Sequence

from onescan.cli.options import flag
from onescan.core.messages import Mention, written
from onescan.core.passwords import without_passwords

_LONGEST_LINE = 86


def command_line(command: str, data: Sequence[str], given: Mapping[str, object]) -> str:
    """Quoted for a POSIX shell, with no password and no output option, so it replaces no file."""
    paths = [f"./{path}" if path.startswith("-") and path != "-" else path for path in data]
    lines = [f"onescan {command} {' '.join(map(_quoted, paths))}"]
    for name, value in given.items():
        for word in _words(name, value) if name != "threads" else ():  # They change no result.
            if len(lines[-1]) + len(word) < _LONGEST_LINE:
                lines[-1] += f" {word}"
            else:
                lines.append(f"  {word}")
    return " \\\n".join(lines)


def for_the_shell(message: object) -> str:
    """A message or an error, with --missing drop where Python has `missing="drop"`."""
    return written(message, _as_typed)


def _as_typed(mention: Mention) -> str:
    name, value, _ = mention
    if value is None or isinstance(value, bool):
        return flag(f"no_{name}" if value is False else name)
    text = str(value)
    if "'" in text and not set(text) & set('"$`\\!'):  # Easier to read than shlex's escapes.
        return f'{flag(name)} "{text}"'
    return f"{flag(name)}{'=' if text.startswith('-') and text != '-' else ' '}{shlex.quote(text)}"


def _words(name: str, value: object) -> Iterator[str]:
    if isinstance(value, bool):
        yield flag(name if value else f"no_{name}")
        return
    words = [str(word) for word in (value if isinstance(value, list) else [value])]
    if any(word.startswith("-") for word in words):
        yield from (f"--{name.replace('_', '-')}={_quoted(word)}" for word in words)
    elif words:
        yield f"{flag(name)} {_quoted(words[0])}"
        yield from map(_quoted, words[1:])


def _quoted(word: str) -> str:
    return shlex.quote(without_passwords(word, runnable=True))
