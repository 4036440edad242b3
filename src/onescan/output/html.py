"""Tables as HTML, with the cells that a terminal would show."""

from collections.abc import Sequence

import pandas as pd

from onescan.core.markup import as_html, paragraphs
from onescan.output.text import Excerpt, cell_text

_LEFT = ' style="text-align:left"'
_LONGEST_UNWRAPPED = 30


def table_html(title: str, excerpt: Excerpt, most_columns: int | None = None) -> str:
    """Past `most_columns`, the table is folded into panels that each repeat the labels."""
    frame = excerpt.frame
    labels = _cells([cell_text(str(one)) for one in (frame.index.name or "", *frame.index)], _LEFT)
    columns = [
        _cells(texts, "" if pd.api.types.is_numeric_dtype(kind) else _LEFT)
        for texts, kind in zip(excerpt.columns_as_text(), frame.dtypes, strict=True)
    ]
    step = most_columns or max(len(columns), 1)
    panels = (_panel([labels, *columns[at : at + step]]) for at in range(0, len(columns), step))
    caption = paragraphs(filter(None, [excerpt.caption()]))
    return f"<h4>{as_html(title)}</h4>\n{''.join(panels)}{caption}"


def _cells(texts: Sequence[str], side: str) -> list[str]:
    """A column, under its name."""
    name, *rest = texts
    return [_cell("th", side, name), *(_cell("td", side, text) for text in rest)]


def _cell(tag: str, side: str, text: str) -> str:
    wraps = ' class="long"' * (len(text) > _LONGEST_UNWRAPPED)
    return f"<{tag}{side}{wraps}>{as_html(text)}</{tag}>"


def _panel(columns: Sequence[Sequence[str]]) -> str:
    header, *rows = (f"<tr>{''.join(row)}</tr>\n" for row in zip(*columns, strict=True))
    return f"<table><thead>{header}</thead><tbody>{''.join(rows)}</tbody></table>"
