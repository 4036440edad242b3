"""Write docs/reference.md from the public docstrings and from `--help`."""

import inspect
import io
import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from docstring_parser import Docstring, parse
from rich.console import Console

import onescan
import onescan.sklearn
from onescan.cli.app import app
from onescan.results.draws import Draws

PAGE = Path(__file__).parent.parent / "docs" / "reference.md"
INTRODUCTION = """# Reference

Look up a [function](#functions), a [class](#classes), an [error](#errors) or a
[command](#commands). `make docs` writes this page from the docstrings and `--help`."""

# Members that serve other modules, not users.
INTERNAL = {
    "headline",
    "imputations",
    "keep",
    "linear_map",
    "moments",
    "respelt",
    "text",
    "with_names",
}

# A name and its meaning.
Row = tuple[str, str]


def page() -> str:
    public = {name: getattr(onescan, name) for name in sorted(onescan.__all__)}
    public |= {f"sklearn.{n}": getattr(onescan.sklearn, n) for n in onescan.sklearn.__all__}
    classes = {name: thing for name, thing in public.items() if inspect.isclass(thing)}
    classes["Draws"] = Draws  # Not exported, but what `Selection.draws` is.
    errors = {name: kind for name, kind in classes.items() if issubclass(kind, Exception)}
    parts = [INTRODUCTION, "## Functions"]
    listed: dict[Row, str] = {}
    for name in (name for name in public if name not in classes):
        parts += _function(name, public[name], listed)
    parts.append("## Classes")
    listed = {}
    for name in (name for name in classes if name not in errors):
        parts += _class(name, classes[name], listed)
    meanings = [(name, _prose(_docstring(kind))) for name, kind in errors.items()]
    parts += ["## Errors", *_table("Error", meanings, "", {}), "## Commands", *_commands([], {})]
    return "\n\n".join(filter(None, parts)) + "\n"


def _function(name: str, function: object, listed: dict[Row, str]) -> Iterator[str]:
    docstring, title = _docstring(function), f"onescan.{name}"
    yield from (f"### {title}", f"`{name}{_signature(function)}`", _prose(docstring))
    yield from _table("Parameter", _parameters(docstring), title, listed)
    if docstring.returns:
        yield f"Returns: {docstring.returns.description}"
    for error in docstring.raises:
        yield f"Raises `{error.type_name}`: {error.description}"


def _class(name: str, kind: type, listed: dict[Row, str]) -> Iterator[str]:
    docstring, title = _docstring(kind), f"The {name} class"
    rows = dict(_parameters(docstring))
    for member, value in sorted(_documented_members(kind).items()):
        if member in rows:
            continue
        about = _docstring(value)
        arguments = (f"`{argument}`: {meaning}" for argument, meaning in _parameters(about))
        returns = [f"Returns: {about.returns.description}"] if about.returns else []
        label = member + (_signature(value) if inspect.isfunction(value) else "")
        rows[label] = "<br>".join([_prose(about), *arguments, *returns])
    yield from (f"### {title}", _prose(docstring))
    yield from _table("Member", [*rows.items()], title, listed)


def _documented_members(kind: type) -> dict[str, object]:
    """Public methods and properties. One with no docstring takes that of its base class."""
    return {
        name: value
        for base in reversed(kind.__mro__)
        if base.__module__.startswith("onescan")
        for name, value in vars(base).items()
        if not name.startswith("_") and name not in INTERNAL
        if value.__doc__ not in (None, type(value).__doc__)
    }


def _commands(words: list[str], listed: dict[Row, str]) -> Iterator[str]:
    """A command's help, or that of each command below it."""
    console = Console(file=io.StringIO(), width=2000, color_system=None, legacy_windows=False)
    app.help_print(words, console=console)
    head, *panels = console.file.getvalue().split("╭")
    rows = {panel.split("─")[1].strip(): _panel_rows(panel) for panel in panels}
    if "Commands" in rows:
        for command, _ in rows["Commands"]:
            if not command.startswith("-"):
                yield from _commands([*words, command], listed)
        return
    usage, _, about = re.sub(r" +\n", "\n", head).strip().partition("\n")
    title = " ".join(["onescan", *words])
    yield from (f"### {title}", f"`{usage.removeprefix('Usage: ')}`\n{about.strip()}")
    yield from _table("Option", [row for own in rows.values() for row in own], title, listed)


def _panel_rows(panel: str) -> list[Row]:
    """A row starts with its names and placeholder. Lines indented further continue it."""
    rows: list[Row] = []
    for line in re.findall(r"^│ (.*?) *│$", panel, re.MULTILINE):
        names = r"(?:-[-\w]+ +)+[A-Z_]{3,}(?:\.\.\.)?(?= |$)|-[-\w]+(?: +-[-\w]+)*|\S+"
        if start := re.match(rf"(?:\*| ) {{0,2}}(?=\S)({names})|({names})", line):
            rows.append((" ".join((start[1] or start[2]).split()), line[start.end() :].strip()))
        else:
            rows[-1] = rows[-1][0], f"{rows[-1][1]} {line.strip()}"
    return rows


def _table(heading: str, rows: list[Row], title: str, listed: dict[Row, str]) -> Iterator[str]:
    """Rows that an earlier section has are only named. `listed` gives each row's section."""
    lines, repeated = [], {}
    for row in rows:
        if (section := listed.setdefault(row, title)) == title:
            cells = (" ".join(cell.split()).replace("|", r"\|") for cell in (f"`{row[0]}`", row[1]))
            lines.append(f"| {' | '.join(cells)} |")
        else:
            repeated.setdefault(section, []).append(row)
    if lines:
        yield "\n".join([f"| {heading} | Meaning |", "|---|---|", *lines])
    yield " ".join(
        f"As for [{section.replace('The', 'the')}](#{anchor(section)}): {_names(own, [*listed])}."
        for section, own in repeated.items()
    )


def _names(rows: list[Row], order: list[Row]) -> str:
    """The rows' names. A long run of neighbours in `order` is given by its ends."""
    parts, places = [], sorted(map(order.index, rows))
    for _, run in groupby(enumerate(places), lambda pair: pair[1] - pair[0]):
        names = [f"`{re.split('[ (]', order[place][0])[0]}`" for _, place in run]
        parts += [f"all from {names[0]} to {names[-1]}"] if len(names) > 6 else names
    return ", ".join(parts)


def anchor(title: str) -> str:
    """The name that GitHub gives a heading."""
    return re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")


def _docstring(thing: object) -> Docstring:
    return parse(inspect.getdoc(thing) or "")


def _prose(docstring: Docstring) -> str:
    return (docstring.description or "").strip()


def _parameters(docstring: Docstring) -> list[Row]:
    return [(parameter.arg_name, parameter.description or "") for parameter in docstring.params]


def _signature(function: object) -> str:
    """Names and defaults. Annotations print differently in each version of Python."""
    parameters = inspect.signature(function).parameters.values()
    plain = [one.replace(annotation=one.empty) for one in parameters if one.name != "self"]
    return str(inspect.Signature(plain))


if __name__ == "__main__":
    PAGE.write_text(page())
