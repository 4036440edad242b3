"""What the benchmarks share: timing, peak memory and the table that each prints."""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence

# BLAS threads spin for a while after a call, which would slow the next job.
_SETTLING = 0.15
_PEAK = """
import json as _json, re as _re, pathlib as _pathlib
_status = _pathlib.Path("/proc/self/status").read_text()
print(_json.dumps({**result, "peak_mb": int(_re.search(r"VmHWM:\\s*(\\d+)", _status)[1]) / 1000}))
"""


def is_quick(description: str | None) -> bool:
    """Whether `--quick` was given: tiny sizes, which only show that the benchmark runs."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="tiny sizes; the figures mean nothing")
    return parser.parse_args().quick


def best_times(*jobs: Callable[[], object], repeats: int = 3) -> list[float]:
    """Each job's shortest time. They take turns, so that a busy spell slows them alike."""
    best = [float("inf")] * len(jobs)
    for _ in range(repeats):
        for place, job in enumerate(jobs):
            if jobs[1:]:
                time.sleep(_SETTLING)
            start = time.perf_counter()
            job()
            best[place] = min(best[place], time.perf_counter() - start)
    return best


def in_new_process(code: str, limit: float | None = None) -> dict:
    """Run `code` alone. Returns the dict that it leaves in `result`, with `peak_mb` added."""
    script = f"result = {{}}\n{code}\n{_PEAK}"
    run = subprocess.run(
        [sys.executable, "-c", script], check=True, stdout=subprocess.PIPE, timeout=limit
    )
    return json.loads(run.stdout.splitlines()[-1])


def timed_process(code: str, limit: float | None = None) -> dict:
    """As `in_new_process`, with the `seconds` of the whole process added."""
    start = time.perf_counter()
    return in_new_process(code, limit) | {"seconds": time.perf_counter() - start}


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A Markdown table, as the docs show it."""
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
