"""The library's messages, as someone at a shell should read them."""

import ast
import dataclasses
import inspect
import re
import shlex
from functools import cache

from onescan.cli import commands, options

_QUOTED = r"""(?:'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*")"""
# Quoted text comes first, so that a user's own names and values pass untouched.
_PYTHON = re.compile(
    rf"(?<!\w){_QUOTED}(?!\w)"
    r"|`(?P<alone>[a-z_]+)`"
    rf"|(?P<tick>`?)(?<![\w/.-])(?P<name>[a-z_]+)=(?P<value>{_QUOTED}|True|False|\d+(?:\.\d+)?|N\b)"
    r"(?P=tick)"
)


def for_the_shell(message: str) -> str:
    """`missing="drop"` becomes --missing drop, and `factors` becomes --factors."""
    return _PYTHON.sub(_as_option, message).replace("summary[columns]", "summarize --columns")


def _as_option(found: re.Match[str]) -> str:
    name = found["alone"] or found["name"]
    if name not in _option_names():
        return found[0]
    flag = "-y" if name == "y" else f"--{name.replace('_', '-')}"
    value = found["value"]
    if value in (None, "True"):
        return flag
    if value == "False":
        return f"--no-{flag[2:]}"
    try:
        typed = str(ast.literal_eval(value))
    except (SyntaxError, ValueError):
        typed = value
    if "'" in typed and not re.search(r'["$`\\!]', typed):
        return f'{flag} "{typed}"'
    return f"{flag} {shlex.quote(typed)}"


@cache
def _option_names() -> frozenset[str]:
    own = (inspect.signature(command).parameters.values() for command in commands.ALL)
    return frozenset(
        [field.name for field in dataclasses.fields(options.Output)]
        + [option.name for some in own for option in some if option.kind is option.KEYWORD_ONLY]
    )
