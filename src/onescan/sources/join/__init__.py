"""Tables side by side, with their rows matched by id."""

from collections.abc import Sequence

from onescan.sources.base import Source
from onescan.sources.join.joined import JoinedSource
from onescan.sources.join.keys import find_keys


def open_join(sources: Sequence[Source], ids: Sequence[str | None]) -> Source:
    """`ids` names each source's id column, or is None where it must be found."""
    return JoinedSource(find_keys(sources, ids))
