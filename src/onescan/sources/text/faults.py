"""How a fault in a file is reported."""

from onescan.core.messages import backticked


class ParseError(Exception):
    """A fault in a chunk's row. Its message is finished once the row's number is known."""

    def __init__(self, row: int, before: str, after: str) -> None:
        self.row, self.before, self.after = row, before, after

    def message(self, rows_before: int, title: str) -> str:
        return f"{self.before} row {rows_before + self.row + 1:,} of {title}. {self.after}"


class WordError(ParseError):
    """A word among numbers. Near an end of the table, its row may not be data at all."""


def advice(name: str, meanings: dict[str | float, str]) -> str:
    """Offers each value of an option, with the case in which it is right."""
    offers = (f"{backticked(name, value)} if {case}" for value, case in meanings.items())
    return f"Give {', or '.join(offers)}."


def shortened(text: str) -> str:
    return text if len(text) <= 60 else text[:60] + "…"
