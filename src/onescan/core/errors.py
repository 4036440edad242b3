"""The errors that a user's mistake raises."""

from onescan.core.messages import Message


class Error(Exception):
    """A mistake that the user can mend. The message names the cause and the remedy."""

    def __init__(self, message: str) -> None:
        super().__init__(Message(message))


class ColumnError(Error):
    """A column that is absent, ambiguous or of the wrong kind."""


class DataError(Error):
    """Data that cannot be read, or that cannot support the model asked for."""


class JoinedInputError(DataError):
    """A fault met while scanning an input of a join other than the first."""


class TooLargeError(Error):
    """A job that would not fit in memory, or is past a stated limit."""
