"""Each page's Python and shell examples run as written, in order, and its links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```(python|sh|console)\n(.*?)^```", re.DOTALL | re.MULTILINE)
MISSING_EXTRA = re.compile(r"which is not installed|No module named '(pyspark|tiledb|arviz)")


def commands_in(code):
    """A transcript's commands start with $. Any other block is all commands."""
    return "\n".join(re.findall(r"^\$ ((?:.*\\\n)*.*)", code, re.MULTILINE)) or code


def script_of(page):
    steps = [
        f"exec({code!r})" if kind == "python" else f"shell({commands_in(code)!r})"
        for kind, code in EXAMPLE.findall(page.read_text())
    ]
    shell = (
        "import subprocess\nshell = lambda code: subprocess.run(['sh', '-ec', code], check=True)"
    )
    return "\n".join([shell, *steps]) if steps else None


@pytest.mark.parametrize("page", [*filter(script_of, PAGES)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, request):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "docs" / "images").mkdir(parents=True)
    if "$ onescan" in page.read_text():
        shutil.copytree(request.getfixturevalue("real_data") / "gbm", tmp_path, dirs_exist_ok=True)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    settings = {"PATH": path, "MPLBACKEND": "agg", "SPARK_LOCAL_IP": "127.0.0.1"}
    run = subprocess.run(
        [sys.executable, "-c", script_of(page)],
        cwd=tmp_path,
        env=os.environ | settings,
        capture_output=True,
        text=True,
    )
    if MISSING_EXTRA.search(run.stderr) and not os.environ.get("CI"):
        pytest.skip("an extra is not installed")
    assert run.returncode == 0, run.stderr[-3000:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]
