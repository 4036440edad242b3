"""Mistakes, in the type that scikit-learn's users catch."""

from collections.abc import Iterator
from contextlib import contextmanager

from onescan.core.errors import Error


class FitError(Error, ValueError):
    """A setting or data that an estimator cannot be fitted with."""


@contextmanager
def as_fit_errors() -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise FitError(str(error)) from None
