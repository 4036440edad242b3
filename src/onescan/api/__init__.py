"""The public functions: open the source, scan, fit."""

from onescan.api.summaries import load, summarize
from onescan.results.groups import Groups
from onescan.sources.locate import source
from onescan.summary.summary import Summary

__all__ = ["Groups", "Summary", "load", "source", "summarize"]
