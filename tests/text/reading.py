"""Reading a text file, and the advice that its refusal gives."""

import ast
import re

import pytest

import onescan


def summary_of(data, **options):
    return onescan.summarize(onescan.source(data, **options))


def advice(data, **options):
    """The options that the refusal of a file offers, in order."""
    with pytest.raises(onescan.DataError) as error:
        summary_of(data, **options)
    found = re.findall(r"`(\w+)=([^`]+)`", str(error.value))
    return [{name: ast.literal_eval(value)} for name, value in found]
