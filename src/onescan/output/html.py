"""Tables as HTML, with the cells that a terminal would show."""

import pandas as pd

from onescan.core.markup import as_html, paragraphs
from onescan.output.text import Excerpt, cell_text

_LEFT = ' style="text-align:left"'


def table_html(title: str, excerpt: Excerpt) -> str:
    frame = excerpt.frame
    sides = [
        _LEFT,
        *("" if pd.api.types.is_numeric_dtype(kind) else _LEFT for kind in frame.dtypes),
    ]
    labels = [cell_text(str(label)) for label in (frame.index.name or "", *frame.index)]
    header, *rows = zip(labels, *excerpt.columns_as_text(), strict=True)

    def line(cells: tuple[str, ...], tag: str) -> str:
        tagged = (
            f"<{tag}{side}>{as_html(cell)}</{tag}>" for cell, side in zip(cells, sides, strict=True)
        )
        return f"<tr>{''.join(tagged)}</tr>\n"

    return (
        f"<h4>{as_html(title)}</h4>\n"
        f"<table><thead>{line(header, 'th')}</thead>"
        f"<tbody>{''.join(line(row, 'td') for row in rows)}</tbody></table>"
        + paragraphs(filter(None, [excerpt.caption()]))
    )
