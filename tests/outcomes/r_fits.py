"""Numbers from R, with its survival package."""

import subprocess

from programs import program


def from_r(script, table=None):
    """What the script prints. It has the table as `rows`."""
    reading, rows = (
        ("", "") if table is None else ('rows <- read.csv(file("stdin"));', table.to_csv())
    )
    command = [program("Rscript"), "-e", f"library(survival); {reading} {script}"]
    return subprocess.run(command, input=rows, text=True, capture_output=True, check=True).stdout
