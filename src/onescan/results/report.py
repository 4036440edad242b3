"""A result, or one for each group, as a page that a collaborator can read."""

import contextlib
import re
from collections.abc import Iterable
from functools import partial
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Any

from onescan.core import progress
from onescan.core.atomic import PathLike
from onescan.core.errors import Error
from onescan.core.extras import import_extra
from onescan.core.words import listed
from onescan.output import files
from onescan.output.plots.canvas import NothingToDrawError, as_svg
from onescan.output.report import Page
from onescan.results.base import Result
from onescan.results.groups import Groups
from onescan.results.overview import failures, overview
from onescan.results.pictures.account import Account, Picture, account_of, in_words
from onescan.results.pictures.groups import COMPARISON
from onescan.results.views import by_group, group_title, kind_of

_MOST_GROUPS_LISTED, _MOST_GROUPS_TOLD = 100, 12
# An argument with no short form, such as a DataFrame, is recorded as its own name.
_STAND_IN = re.compile(r"[(,]\s*(?:(data)|(\w+)=\2)(?=[,)])")


def check_reportable(kind: type, path: PathLike) -> None:
    """Refuse now what would fail only after the work is done."""
    account_of(kind)
    files.check_writable(path)
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise Error(f"A report is a web page, so end its name in .html, unlike {path}.")
    import_extra("matplotlib", "plot")


def write_report(result: Any, path: PathLike) -> None:
    check_reportable(kind_of(result), path)
    account = account_of(kind_of(result))
    first = next(iter(by_group(result)[1].values()))
    with progress.task("Writing the report"):
        page = _of_groups(result, account) if isinstance(result, Groups) else _of(result, account)
        _add_call(page, first.call)
        page.write(path, footer=f"Made by onescan {version('onescan')}.")


def _of(result: Result, account: Account) -> Page:
    page, verdict = Page(account.title(result), result.headline), account.verdict(result)
    page.heading("The finding")
    if not verdict.sound:
        page.verdict(verdict.brief, sound=False)
    page.lead(filter(None, [*account.finding(result), account.caveat]))
    page.heading("Did it converge?")
    page.verdict(verdict.text, sound=verdict.sound)
    page.bullets(verdict.reasons)
    page.heading("What was left out, and other notes")
    notes = [note for note in result.notes if note not in verdict.reasons]
    page.bullets(notes or ["No row was left out for a gap, and every column asked for was read."])
    page.heading("Pictures")
    _add_figures(page, result, account.pictures.values())
    page.heading("Tables")
    page.text(account.key)
    for title, excerpt in result.excerpts(tuple(table.name for table in result.TABLES)):
        if excerpt.rows:
            page.table(title, excerpt)
    return page


def _of_groups(groups: Groups[Any], account: Account) -> Page:
    by, results = by_group(groups)
    titled = {group_title(by, group): result for group, result in results.items()}
    page = Page(account.title(next(iter(results.values()))), f"Separately, for {groups!r}")
    page.heading("The groups compared")
    _add_figures(page, groups, [COMPARISON])
    page.table("Groups", overview(groups, _MOST_GROUPS_LISTED))
    page.bullets(failures(groups))
    page.text(f"{account.caveat} {account.key}".strip())
    page.heading("Did it converge?")
    verdicts = {title: account.verdict(result) for title, result in titled.items()}
    if unsound := [title for title, verdict in verdicts.items() if not verdict.sound]:
        page.verdict(f"Do not rely on the results for {listed(unsound, 10)}.", sound=False)
    else:
        page.verdict(" ".join(dict.fromkeys(one.brief for one in verdicts.values())), sound=True)
    for title, result in islice(titled.items(), _MOST_GROUPS_TOLD):
        page.heading(title)
        page.aside(result.headline)
        if not verdicts[title].sound:
            page.verdict(verdicts[title].text, sound=False)
        page.lead(account.finding(result))
        page.bullets(result.notes)
        _add_figures(page, result, islice(account.pictures.values(), 1))
        for shown in result.excerpts():
            page.table(*shown)
    if len(titled) > _MOST_GROUPS_TOLD:
        page.text(f"(Showing the first {_MOST_GROUPS_TOLD} of {len(titled):,} groups in full.)")
    return page


def _add_figures(page: Page, result: object, pictures: Iterable[Picture]) -> None:
    for picture in pictures:
        if picture.caption is not None:
            with contextlib.suppress(NothingToDrawError):
                page.figure(as_svg(partial(picture.draw, result)), picture.caption)


def _add_call(page: Page, call: str | None) -> None:
    page.heading("How to run it again")
    if call is None:
        page.text("This result has no record of its call. Its settings are at the top of the page.")
        return
    in_shell = call.startswith("onescan ")
    page.text("In a shell:" if in_shell else "In Python:")
    page.code(call if in_shell else f"import onescan\n\nresult = {call}")
    hints = ["The same data and settings give the same result."]
    stand_ins = [] if in_shell else [a or b for a, b in _STAND_IN.findall(call)]
    if stand_ins:
        hints.append(f"First set {in_words(stand_ins)} to what was given, which this page lacks.")
    if "://" in call or "***" in call:
        hints.append("Any password has been left out.")
    page.text(" ".join(hints))
