"""The docs' examples print what the pages show, and the links and the reference are current."""

import os
import re

import doc_examples
import doc_reference
import pytest
from doc_examples import PAGES, ROOT, agrees, examples_in

import onescan

MISSING_EXTRA = re.compile(r"which is not installed|No module named '(pyspark|tiledb|arviz)")
RENEW = "If the change is intended, run `make docs`."


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples_in(page.read_text())], ids=lambda page: page.name
)
def test_examples_print_what_the_page_shows(page):
    examples = examples_in(page.read_text())
    try:
        outputs = doc_examples.run(examples)
    except RuntimeError as error:
        if MISSING_EXTRA.search(str(error)) and not os.environ.get("CI"):
            pytest.skip("an extra is not installed")
        raise
    for example, printed in zip(examples, outputs, strict=True):
        shown = example["output"]
        if shown is not None and not agrees(shown, printed, bool(example["sampled"])):
            pytest.fail(f"{example[0]}\nnow prints:\n\n{printed}\n{RENEW}", pytrace=False)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_output_follows_an_example(page):
    assert "```output" not in doc_examples.EXAMPLE.sub("", page.read_text())


@pytest.mark.parametrize(
    ("shown", "printed", "sampled", "expected"),
    [
        ("pip   0.7919\n", "│ pip │ 0.7918 │", False, True),
        ("0.7919", "0.7917", False, False),
        ("0.5", "0.5001", False, True),
        ("0.5", "0.5100", False, False),
        ("1.234e-05", "1.235e-05", False, True),
        ("1.234e-05", "1.234e-06", False, False),
        ("-1.5", "1.5", False, False),
        ("1,024 models", "1,025 models", False, False),
        ("0.79 in 496 sweeps", "0.81 in 1,200 sweeps", True, True),
        ("0.79", "0.69", True, False),
        ("218 rows", "219 rows", True, False),
        ("miR-222", "miR-221", True, False),
        ("converged", "not converged", True, False),
    ],
)
def test_outputs_are_compared_by_words_and_numbers(shown, printed, sampled, expected):
    assert agrees(shown, printed, sampled) == expected


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in map(doc_reference.anchor, titles), f"{file}#{anchor}"


def test_the_reference_is_current():
    assert doc_reference.PAGE.read_text() == doc_reference.page(), RENEW


def test_the_reference_has_every_public_name():
    page = doc_reference.page()
    for name in onescan.__all__:
        assert re.search(rf"^(### (onescan\.|The )|\| `){name}\b", page, re.MULTILINE), name
