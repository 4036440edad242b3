"""Where pieces of tiles wait until their block of rows is whole."""

import os
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from functools import cached_property
from typing import IO

import numpy as np

MEMORY_BYTES = 2**27


class SpillBuffer(ExitStack):
    """Arrays by block number. Past a budget they go to a temporary file, so no tile is re-read."""

    def __init__(self) -> None:
        super().__init__()
        self._pieces: dict[int, list[np.ndarray | int]] = defaultdict(list)
        self._bytes = 0

    @cached_property
    def _file(self) -> IO[bytes]:
        return self.enter_context(tempfile.TemporaryFile())

    def put(self, block: int, piece: np.ndarray) -> None:
        self._bytes += piece.nbytes
        if self._bytes <= MEMORY_BYTES:
            self._pieces[block].append(piece)
        else:
            self._pieces[block].append(self._file.seek(0, os.SEEK_END))
            np.save(self._file, piece if piece.flags.forc else piece.copy(order="K"))

    def take(self, block: int) -> list[np.ndarray]:
        pieces = self._pieces.pop(block, [])
        return [self._load(piece) if isinstance(piece, int) else piece for piece in pieces]

    def _load(self, offset: int) -> np.ndarray:
        self._file.seek(offset)
        piece: np.ndarray = np.load(self._file)
        return piece
