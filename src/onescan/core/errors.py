"""The errors that a user's mistake raises."""


class Error(Exception):
    """A mistake that the user can mend. The message names the cause and the remedy."""


class ColumnError(Error):
    """A column that is absent, ambiguous or of the wrong kind."""


class DataError(Error):
    """Data that cannot be read, or that cannot support the model asked for."""


class JoinedInputError(DataError):
    """A fault met while scanning an input of a join other than the first."""


class TooLargeError(Error):
    """A job that would not fit in memory, or is past a stated limit."""
