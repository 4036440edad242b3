"""Run the docs' examples, and write what they print into the `output` blocks below them.

A page's `python` and `sh` blocks run in order, in one process and an empty folder. A block of
`output sampled` holds Monte Carlo estimates. A block of `sh gbm` needs that folder of ONESCAN_DATA,
and is left out without it.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from decimal import Decimal
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(
    r"^```(?P<language>python|sh)(?: (?P<data>\w+))?\n(?P<code>.*?)^```\n"
    r"(?:\n```output(?P<sampled> sampled)?\n(?P<output>.*?)^```\n)?",
    re.DOTALL | re.MULTILINE,
)
NUMBER = r"-?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?"
# Trailing spaces, and the notice of a first run.
INCIDENTAL = re.compile(r" +$|^Compiling .*\n", re.MULTILINE)
END = "--- end of example ---\n"
SHELL = """import subprocess
def shell(code):
    subprocess.run(["sh", "-ec", code], check=True, stderr=subprocess.STDOUT)
"""


def examples_in(text: str) -> list[re.Match]:
    has_data = bool(os.environ.get("ONESCAN_DATA"))
    return [example for example in EXAMPLE.finditer(text) if has_data or not example["data"]]


def run(examples: list[re.Match]) -> list[str]:
    """What each example prints. A command's notes count, but not Python's standard error."""
    script = SHELL
    for example in examples:
        runner = "exec" if example["language"] == "python" else "shell"
        script += f"{runner}({example['code']!r})\nprint(end={END!r}, flush=True)\n"
    settings = {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "COLUMNS": "100",
        "MPLBACKEND": "agg",
        "SPARK_LOCAL_IP": "127.0.0.1",
    }
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(ROOT / "examples", Path(folder, "examples"))
        for data in {example["data"] for example in examples} - {None}:
            shutil.copytree(Path(os.environ["ONESCAN_DATA"], data), folder, dirs_exist_ok=True)
        command, environment = [sys.executable, "-c", script], os.environ | settings
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    *outputs, unfinished = done.stdout.split(END)
    if done.returncode:
        raise RuntimeError(f"An example failed.\n{unfinished[-2000:]}\n{done.stderr[-3000:]}")
    return [INCIDENTAL.sub("", output) for output in outputs]


def agrees(shown: str, printed: str, sampled: bool = False) -> bool:
    """Whether two outputs have the same words and numbers, however they are laid out."""
    ours, theirs = (_tokens(text, sampled) for text in (shown, printed))
    return len(ours) == len(theirs) and all(
        one == other or _is_close(one, other, sampled)
        for one, other in zip(ours, theirs, strict=True)
    )


def _tokens(text: str, sampled: bool) -> list[str]:
    if sampled:  # A run's length depends on its draws.
        text = re.sub(r"[\d,]+(?=\s+sweeps)", "", text)
    return re.findall(rf"{NUMBER}|[^\W\d]\w*(?:-\w+)*", text)


def _is_close(shown: str, printed: str, sampled: bool) -> bool:
    """Counts are exact. Other numbers may differ in the last digit, or by Monte Carlo error."""
    if not (re.fullmatch(NUMBER, shown) and re.fullmatch(NUMBER, printed)):
        return False
    one, other = (Decimal(text.replace(",", "")) for text in (shown, printed))
    places = min(one.as_tuple().exponent, other.as_tuple().exponent)
    if not places:
        return one == other
    noise = max(0.04, 0.05 * float(abs(one))) if sampled else 1e-9 * float(abs(one))
    return abs(one - other) <= max(Decimal(10) ** places, noise)


def renew(page: Path) -> None:
    text = page.read_text()
    examples = examples_in(text)
    for example, printed in reversed([*zip(examples, run(examples), strict=True)]):
        if example["output"] is not None:
            start, end = example.span("output")
            text = text[:start] + printed + text[end:]
    page.write_text(text)


if __name__ == "__main__":
    for page in [*map(Path, sys.argv[1:])] or PAGES:
        renew(page)
