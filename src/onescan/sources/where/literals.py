"""Numbers, dates and times as they are spelt in text. Every engine reads these patterns alike."""

import contextlib
import itertools
import re
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

FINITE = " *[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]+)? *"
NUMERAL = f"{FINITE}|[+-]?(inf|Inf|INF|infinity|Infinity)"
WHOLE = " *[+-]?[0-9]{1,38}([.]0*)? *"
PLAIN_WHOLE = re.compile("0|-?[1-9][0-9]*")
# Letters and digits, as in V10 or 250.x.
CODE = "[0-9.]*[A-Za-z][A-Za-z0-9._-]*"

# TIME and ISO_DATE match only times and days that exist, since engines differ over the rest.
_MINUTES = ":[0-5][0-9](?::[0-5][0-9](?:[.][0-9]{1,6})?)?"
_HOUR = "(?:[01]?[0-9]|2[0-3])"
TIME = f"{_HOUR}{_MINUTES}|24:00(?::00)?"
_YEAR = "(?:[1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])"
_FOURTH = "(?:0[48]|[2468][048]|[13579][26])"
_REAL_DAY = (
    f"{_YEAR}/(?:(?:0?[1-9]|1[0-2])/(?:0?[1-9]|1[0-9]|2[0-8])"
    "|(?:0?[13-9]|1[0-2])/(?:29|30)|(?:0?[13578]|1[02])/31)"
    f"|(?:[0-9][0-9]{_FOURTH}|{_FOURTH}00)/0?2/29"
)
ISO_DATE = (
    f"(?:{_REAL_DAY.replace('/', '-')}|{_REAL_DAY})"
    f"(?:[T ]{_HOUR}:[0-5][0-9](?::[0-5][0-9](?:[.][0-9]+)?)?"
    " ?(?:Z|UTC|[+-](?:0[0-9]|1[0-5])(?::?[0-5][0-9])?)?)?"
)
_DURATION = f"[0-9][0-9]?{_MINUTES}"
_DAY = "[0-9]{4}[-/][0-9]{1,2}[-/][0-9]{1,2}"
YEAR_FIRST = f"{_DAY}(?:[T ].*)?"
# These two find the pieces of an ISO_DATE.
WALL_CLOCK = f"^{_DAY}(?:[T ]{_DURATION})?"
OFFSET = "[+-][0-9]{2}(?::?[0-9]{2})?$"

_MONTHS = (
    "Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?"
    "|Sep(?:t|tember)?|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?"
)
_MONTH = f"(?:{_MONTHS}|{_MONTHS.upper()}|{_MONTHS.lower()})"
_NTH, _SHORT_YEAR = "[0-9]{1,2}(?:st|nd|rd|th)?", "[0-9]{2}(?:[0-9]{2})?"
_OTHER_DAYS = (
    f"[0-9][0-9]?[-/](?:[0-9][0-9]?|[A-Za-z]{{3}})[-/]{_SHORT_YEAR}",  # 1/31/24
    "[0-9]{1,2}[.][0-9]{1,2}[.][0-9]{4}",  # 31.1.2024
    "(?:0?[1-9]|1[0-2])[-/](?:19|20)[0-9]{2}",  # 1/2024
    f"{_MONTH}[-/., ]+(?:[0-9]{{4}}|{_NTH}(?:[-/., ]+{_SHORT_YEAR})?)",  # Jan 31, 2024
    f"{_NTH}[-/., ]*{_MONTH}(?:[-/., ]*{_SHORT_YEAR})?",  # 31JAN2024
    f"[0-9]{{4}}[-/ ]{_MONTH}(?:[-/ ]{_NTH})?",  # 2024-Jan-31
)
TWELVE_HOUR = "[0-9]{1,2}(?:[:.][0-9]{2}){0,2} ?[AaPp][.]?[Mm][.]?"
# Dates and times that need a format, and whose order as text is not their order in time.
OTHER_DATE = (
    "(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? )?"
    f"(?:{'|'.join(_OTHER_DAYS)})(?:[T ,:]+[0-9].*)?|{TWELVE_HOUR}"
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
    if not re.fullmatch(_DURATION, text):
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
    for offset in re.findall(OFFSET, text[len(wall) :]):
        minutes = 60 * int(offset[1:3]) + int(offset[3:].lstrip(":") or 0)
        zone = timezone(timedelta(minutes=-minutes if offset[0] == "-" else minutes))
    return datetime(year, month, date, tzinfo=zone) + (read_time(time) or timedelta())


def formats_of(text: str) -> list[str]:
    """The formats with which strptime reads `text`, the month before the day first."""
    hour = "%I" if re.search("[AP]M", text, re.IGNORECASE) else "%H"
    if not re.fullmatch(f"{OTHER_DATE}|{YEAR_FIRST}|[0-9]{{8}}", text):
        return []
    shape = text
    for pattern, code in (
        ("[0-9]{1,2}:[0-9]{2}", f"{hour}:%M"),
        ("(?<=%M):[0-9]{2}", ":%S"),
        ("(?<=%S)[.][0-9]+", ".%f"),
        ("^[0-9]{1,2}(?= ?[AaPp][Mm])", hour),
        ("(?<!%)[AaPp][Mm]", "%p"),
        (_MONTH, "%b"),
        ("^[A-Z][a-z]{2}(?=,? )", "%a"),
        ("^[A-Z][a-z]+day", "%A"),
        ("^[0-9]{8}", "%Y%m%d"),
        ("[0-9]{4}", "%Y"),
    ):
        shape = re.sub(pattern, code, shape, count=1)
    pieces = re.split("[0-9]+", shape)
    codes = ["%m"] * ("%b" not in shape) + ["%d"] + ["%y"] * ("%Y" not in shape)
    if len(codes) >= len(pieces):
        codes.remove("%d")
    orders = [codes, [{"%m": "%d", "%d": "%m"}.get(code, code) for code in codes]]
    found = []
    for order, month in itertools.product(orders[: 1 + ("%m%d" in "".join(codes))], ("%b", "%B")):
        pairs = zip(pieces[:-1], order, strict=False)
        format_ = ("".join(itertools.chain(*pairs)) + pieces[-1]).replace("%b", month)
        with contextlib.suppress(ValueError, re.error):
            datetime.strptime(text, format_)
            found.append(format_)
    # One with a word left in it would fit this text alone.
    return [one for one in dict.fromkeys(found) if not re.search("(?<!%)[A-Za-z]{2}", one)]


def utc_text(moment: datetime) -> str:
    """The date and time at a fixed width, in UTC if it has a zone."""
    naive = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    return naive.isoformat(" ", "microseconds")
