"""Run the benchmarks, and write their tables into docs/benchmarks.md."""

import argparse
import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs" / "benchmarks.md"
# The page marks each benchmark's place, and so says which there are and in what order.
PLACE = re.compile(r"(<!-- (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def main() -> None:
    known = [match[2] for match in PLACE.finditer(PAGE.read_text())]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"by default, all of: {' '.join(known)}")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, and nothing is written")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(known):
        parser.error(f"there is no benchmark {unknown.pop()}")
    for name in arguments.names or known:
        command = [sys.executable, HERE / f"{name}.py", *["--quick"] * arguments.quick]
        tables = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
        print(tables, flush=True)
        if not arguments.quick:
            write(name, tables.strip())


def write(name: str, tables: str) -> None:
    def filled(place: re.Match) -> str:
        return f"{place[1]}{tables}\n\n{place[3]}" if place[2] == name else place[0]

    PAGE.write_text(PLACE.sub(filled, PAGE.read_text()))


if __name__ == "__main__":
    main()
