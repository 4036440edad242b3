"""A Spark DataFrame as a table whose rows stay on the executors."""

from onescan.sources.spark.source import open_frame

__all__ = ["open_frame"]
