"""One self-contained page: no scripts, and nothing to fetch."""

from collections.abc import Iterable

from onescan.core.atomic import PathLike, replacing
from onescan.core.markup import as_html, paragraphs
from onescan.output.html import table_html
from onescan.output.text import Excerpt

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_MOST_COLUMNS = 6
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff;
  max-width: 50rem; margin: 2.5rem auto; padding: 0 1rem; overflow-wrap: break-word; }
h1 { font-size: 1.8rem; line-height: 1.25; margin-bottom: .4rem; }
h2 { font-size: 1.25rem; margin-top: 2.2rem; border-bottom: 1px solid #d9dee5; break-after: avoid; }
h4 { margin: 1.6rem 0 .4rem; position: sticky; left: 0; }
header p, aside, figcaption, footer, .table p { color: #56606e; font-size: .9rem; }
.lead p:first-child { font-size: 1.15rem; }
.sound, .unsound { padding: .6rem .9rem; border-left: 4px solid #2e7d4f; background: #eef7f1; }
.unsound { border-color: #b3261e; background: #fdeeed; font-weight: 600; }
figure { margin: 1.5rem 0 2.2rem; break-inside: avoid; }
figure svg { display: block; width: 100%; height: auto; text-rendering: geometricPrecision; }
.table { overflow-x: auto; }
table { border-collapse: collapse; font-size: .875rem; font-variant-numeric: tabular-nums; }
table + table { margin-top: 1rem; }
th, td { padding: .2rem .55rem; text-align: right; vertical-align: top; white-space: nowrap; }
th { border-bottom: 1px solid #56606e; white-space: normal; vertical-align: bottom; }
td.long { white-space: normal; overflow-wrap: anywhere; min-width: 14rem; }
tbody tr:nth-child(even) { background: #f4f6f8; }
pre { background: #f4f6f8; padding: .9rem; font-size: .85rem; white-space: pre-wrap; }
footer { margin-top: 2.5rem; }
"""


class Page:
    """Built from top to bottom. Every method takes plain text, except for a figure's SVG."""

    def __init__(self, title: str, subtitle: str) -> None:
        self._title = as_html(title)
        self._parts = [f"<header><h1>{self._title}</h1>{paragraphs([subtitle])}</header>"]

    def heading(self, text: str) -> None:
        self._parts.append(f"<h2>{as_html(text)}</h2>")

    def text(self, text: str) -> None:
        self._parts.append(paragraphs([text]))

    def aside(self, text: str) -> None:
        self._parts.append(f"<aside>{paragraphs([text])}</aside>")

    def lead(self, texts: Iterable[str]) -> None:
        self._parts.append(f'<div class="lead">{paragraphs(texts)}</div>')

    def verdict(self, text: str, *, sound: bool) -> None:
        self._parts.append(f'<p class="{"sound" if sound else "unsound"}">{as_html(text)}</p>')

    def bullets(self, texts: Iterable[str]) -> None:
        if items := "".join(f"<li>{as_html(text)}</li>" for text in texts):
            self._parts.append(f"<ul>{items}</ul>")

    def figure(self, svg: str, caption: str) -> None:
        self._parts.append(f"<figure>{svg}<figcaption>{as_html(caption)}</figcaption></figure>")

    def table(self, title: str, excerpt: Excerpt) -> None:
        """A wide one is folded, since a scroll bar is easily missed and does not print."""
        self._parts.append(f'<div class="table">{table_html(title, excerpt, _MOST_COLUMNS)}</div>')

    def code(self, text: str) -> None:
        kept = "\t".join(map(as_html, text.split("\t")))  # A tab in a query must stay one.
        self._parts.append(f"<pre>{kept}</pre>")

    def write(self, path: PathLike, footer: str) -> None:
        lines = [
            '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{self._title}</title>\n<style>{_STYLE}</style>\n</head>\n<body>",
            *self._parts,
            f"<footer>{as_html(footer)}</footer>\n</body>\n</html>\n",
        ]
        with replacing(path) as file:
            file.write("\n".join(lines).encode())
