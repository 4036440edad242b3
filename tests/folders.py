"""Where the small files that several tests read are kept."""

from pathlib import Path

CASES = Path(__file__).parent / "data" / "cases"
STUDIES = CASES / "studies"
