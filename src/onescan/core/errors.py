"""The errors that a user's mistake raises."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

from onescan.core.messages import Message

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")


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


def attempted(
    work: Callable[Arguments, Value], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Value | DataError:
    """The value, or else the error: one group's data should not stop the others' fits."""
    try:
        return work(*args, **kwargs)
    except DataError as error:
        return error
