"""Numbers, dates and times as they are spelt in text. Every engine reads these patterns alike."""

import re
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

FINITE = " *[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]+)? *"
NUMERAL = f"{FINITE}|[+-]?(inf|Inf|INF|infinity|Infinity)"
WHOLE = " *[+-]?[0-9]{1,38}([.]0*)? *"
PLAIN_WHOLE = re.compile("0|-?[1-9][0-9]*")
TIME = "[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:[.][0-9]{1,6})?)?"
_DAY = "[0-9]{4}[-/][0-9]{1,2}[-/][0-9]{1,2}"
WALL_CLOCK = f"^{_DAY}(?:[T ]{TIME})?"
OFFSET = "[+-][0-9]{2}(?::?[0-9]{2})?$"
ISO_DATE = f"{_DAY}(?:[T ]{TIME}[0-9]* ?(?:Z|UTC|{OFFSET[:-1]})?)?"
# The year comes last, so the order of the day and the month is unknown.
OTHER_DATE = (
    "([0-9]{1,2}[-/]([0-9]{1,2}|[A-Za-z]{3})[-/][0-9]{2}([0-9]{2})?"
    "|[0-9]{1,2}[.][0-9]{1,2}[.][0-9]{4})([T ].*)?"
)
# Text that stands for a missing number or date.
BLANKS = ("", "NA", "NaN", "nan")

MICROSECOND = timedelta(microseconds=1)
DAY = timedelta(days=1) // MICROSECOND
# Doubles hold every whole number below this.
EXACT_BELOW = 2**53


def read_number(text: str) -> Decimal | None:
    return Decimal(text.strip()) if re.fullmatch(NUMERAL, text) else None


def read_time(text: str) -> timedelta | None:
    if not re.fullmatch(TIME, text):
        return None
    hours, minutes, seconds = map(float, f"{text}:0".split(":")[:3])
    return timedelta(hours=hours, minutes=minutes, seconds=seconds)


def read_date(text: str) -> datetime | None:
    """It has a zone only if the text gives one."""
    if not re.fullmatch(ISO_DATE, text):
        return None
    (wall,) = re.findall(WALL_CLOCK, text)
    day, _, time = wall.replace("T", " ").partition(" ")
    year, month, date = map(int, re.split("[-/]", day))
    zone = UTC if text.endswith(("Z", "UTC")) else None
    try:
        for offset in re.findall(OFFSET, text[len(wall) :]):
            minutes = 60 * int(offset[1:3]) + int(offset[3:].lstrip(":") or 0)
            zone = timezone(timedelta(minutes=-minutes if offset[0] == "-" else minutes))
        return datetime(year, month, date, tzinfo=zone) + (read_time(time) or timedelta())
    except (ValueError, OverflowError):
        return None


def utc_text(moment: datetime) -> str:
    """The date and time at a fixed width, in UTC if it has a zone."""
    naive = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    return naive.isoformat(" ", "microseconds")
