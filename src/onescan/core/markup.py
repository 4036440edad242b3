"""Users' text made safe for a page or a notebook."""

from collections.abc import Iterable
from html import escape

from onescan.core.printable import printable_lines


def as_html(text: str) -> str:
    return escape(printable_lines(text))


def paragraphs(texts: Iterable[str]) -> str:
    return "".join(f"<p>{as_html(text)}</p>".replace("\n", "<br>") for text in texts)


def for_notebook(*parts: str) -> str:
    """Without these classes, Jupyter would typeset whatever stands between two dollar signs."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
