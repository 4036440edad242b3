"""A response that is observed, with normal errors."""

from onescan.models.families.base import Family


class Gaussian(Family):
    name = "gaussian"
