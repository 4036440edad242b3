"""The response's families. A new one is a subclass of `Family` in a file here, imported below."""

from onescan.models.families import gaussian as gaussian
from onescan.models.families import lognormal as lognormal
from onescan.models.families import probit as probit
