"""`python -m onescan`."""

from onescan.cli import main

main()
