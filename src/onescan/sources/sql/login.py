"""A server's URL, with the password taken out before any driver or message sees the rest."""

import re
from dataclasses import dataclass, field
from urllib.parse import unquote

from onescan.core.errors import Error

_SECRET_OPTIONS = ("password", "sslpassword", "scram_client_key", "scram_server_key")
_OPTIONS_START = re.compile(r"\?(?=\w+=)")
_HOST = r"(?:\[[\w:.%]+\]|[\w.%-]*)(?::\d*)?"
_PLACE = re.compile(rf"(?P<hosts>{_HOST}(?:,{_HOST})*)(?:/(?P<database>[^?/]*))?\??")


@dataclass(frozen=True)
class Login:
    scheme: str
    user: str
    # As typed: one or more of host[:port], with commas between.
    hosts: str
    database: str
    options: dict[str, str] = field(repr=False)
    secrets: dict[str, str] = field(repr=False)

    @property
    def title(self) -> str:
        user = f"{self.user}@" if self.user else ""
        return f"{self.scheme}://{user}{self.hosts}/{self.database}"


def parse_login(url: str) -> Login:
    """Unlike a strict parser, this takes a password with a bare @, /, # or % as it was meant."""
    scheme, _, rest = url.strip().partition("://")
    front, *query = _OPTIONS_START.split(rest, maxsplit=1)
    person, _, place = front.rpartition("@")
    user, _, password = person.partition(":")
    pairs = [option.partition("=") for option in "".join(query).split("&") if option]
    found = _PLACE.fullmatch(place)
    # With no user before it, an @ among the options may be the end of a password that has a ?.
    unclear = not person and ":" in place and "/" not in place and "@" in "".join(query)
    if found is None or unclear or not all(equals for _, equals, _ in pairs):
        raise Error(
            "The URL is not of the form scheme://user:password@host:port/database. "
            "In a password, write ? as %3F and & as %26."
        )
    options = {unquote(name): unquote(value) for name, _, value in pairs}
    secrets = {"password": unquote(password)} if password else {}
    secrets |= {
        name.lower(): options.pop(name) for name in [*options] if name.lower() in _SECRET_OPTIONS
    }
    scheme = scheme.partition("+")[0].lower()
    database = unquote(found["database"] or "")
    return Login(scheme, unquote(user), found["hosts"], database, options, secrets)


def check_options(login: Login, known: set[str]) -> None:
    # Nothing is repeated: a password with a bare ? or & may have spilled into any part.
    if login.options.keys() - known:
        raise Error(
            "The URL has an option that its driver lacks. In a password, write ? as %3F and & as "
            f"%26. The options are {', '.join(sorted(known))}."
        )
