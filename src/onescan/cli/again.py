"""The command that would give a result again."""

import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence

from onescan.api.recording import that_matter
from onescan.cli.options import Open, Shared
from onescan.core.passwords import without_passwords

_LONGEST_LINE = 86


def command_of(
    function: Callable[..., object],
    data: Sequence[str],
    shared: Shared,
    given: Mapping[str, object],
) -> str:
    """Quoted for a POSIX shell, with no password and no output option, so it replaces no file."""
    source = that_matter(Open, vars(shared.open) | vars(shared.text))
    paths = [f"./{path}" if path.startswith("-") and path != "-" else path for path in data]
    lines = [f"onescan {function.__name__} {' '.join(map(_quoted, paths))}"]
    for name, value in (source | that_matter(function, given)).items():
        for option in _options(name, value):
            if len(lines[-1]) + len(option) < _LONGEST_LINE:
                lines[-1] += f" {option}"
            else:
                lines.append(f"  {option}")
    return " \\\n".join(lines)


def _options(name: str, value: object) -> Iterator[str]:
    flag = f"--{name.replace('_', '-')}"
    if isinstance(value, bool):
        yield flag if value else f"--no-{flag[2:]}"
        return
    words = [str(word) for word in (value if isinstance(value, list | tuple) else [value])]
    if any(word.startswith("-") for word in words):
        yield from (f"{flag}={_quoted(word)}" for word in words)
    elif words:
        yield f"{'-y' if name == 'y' else flag} {_quoted(words[0])}"
        yield from map(_quoted, words[1:])


def _quoted(word: str) -> str:
    return shlex.quote(without_passwords(word, runnable=True))
