"""Pairs of highly correlated columns that explain a residual only together.

With unit columns of correlation ρ and products c with the residual, a pair lowers the RSS by
(cᵢ² + cⱼ² − 2ρcᵢcⱼ)/(1 − ρ²). Where XᵀX is not stored, the correlated pairs are found by
locality-sensitive hashing: the signs of random projections (Charikar, 2002).
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from onescan.core.arrays import Floats, Ints
from onescan.core.threads import ordered_map
from onescan.models.selection.design import Design
from onescan.models.selection.kernels.state import SINGULAR
from onescan.summary.rows import stripes

# Below this correlation, one of the two shows at least half of the pair's z on its own.
_LEAST_CORRELATION = 0.5
_BITS, _SORTS, _NEIGHBOURS, _KEY_BYTES = 256, 48, 2, 4
_EACH_BIT = (1 << np.arange(8, dtype=np.uint8))[:, None]
_MOST_OF_64, _MOST_VERIFIED = 17, 4000
# Besides the hashing, every pair of this many leading columns is scored.
_MOST_CROSSED = 1024


class PairSearch:
    def __init__(self, design: Design, columns: Ints, rng: np.random.Generator) -> None:
        self._design, self._rng = design, rng
        usable = np.zeros(design.layout.width, bool)
        usable[columns] = True
        lengths = np.sqrt(np.maximum(design.diagonal, SINGULAR))
        self._scale = (usable & (design.diagonal >= SINGULAR)) / lengths

    def best(self, products: Floats, least_gain: float, count: int) -> Ints:
        """pairs × 2 columns, by what each gains beyond its better column, if over `least_gain`."""
        scores = products * self._scale
        found = [*self._crossed(scores, least_gain)]
        if self._design.unstored:
            found.append(self._hashed(scores, least_gain))
        pairs, gains = map(np.concatenate, zip(*found, strict=True))
        pairs = pairs[np.argsort(-gains, stable=True)[: 2 * count]]
        distinct = dict.fromkeys(map(tuple, np.sort(pairs).tolist()))
        return np.array([*distinct][:count], np.int64).reshape(-1, 2)

    def _crossed(self, scores: Floats, least_gain: float) -> Iterator[tuple[Ints, Floats]]:
        design, columns = self._design, np.arange(len(scores))
        gram = design.gram
        if design.unstored:
            columns = np.sort(np.argsort(-np.abs(scores))[:_MOST_CROSSED])
            gram = design.block(columns, columns)
        scale = self._scale[columns]
        for part in stripes(len(columns), 16 * len(columns)):
            correlations = gram[part, part.start :] * scale[part.start :]
            correlations *= scale[part, None]
            close = np.flatnonzero(np.abs(correlations) > _LEAST_CORRELATION)
            pairs = columns[np.column_stack(np.divmod(close, correlations.shape[1])) + part.start]
            yield _promising(pairs, scores, correlations.ravel()[close], least_gain)

    def _hashed(self, scores: Floats, least_gain: float) -> tuple[Ints, Floats]:
        signatures, table = self._signatures, self._design.rows
        assert table is not None
        index_bits = np.uint64(len(scores).bit_length())
        words, rough = signatures.T.copy().view(np.uint64), scores.astype(np.float32)
        # Copies to within a bit are taken as a third of a bit apart.
        cosines = np.cos(np.arange(_BITS + 1).clip(0.3, _BITS - 0.3) * np.pi / _BITS)
        cosines[np.abs(cosines) < _LEAST_CORRELATION] = 1
        cosines = cosines.astype(np.float32)
        first_word = words[:, 0].copy()

        def neighbours(chosen: Ints) -> tuple[Ints, Floats]:
            keys = np.zeros(len(scores), np.uint64)
            for key_byte, rows in zip(
                keys.view(np.uint8).reshape(-1, 8).T[::-1], chosen, strict=False
            ):
                key_byte[:] = np.bitwise_or.reduce(signatures[rows] & _EACH_BIT)
            # A column and its negative get the same key.
            keys ^= (keys.view(np.int64) >> 63).view(np.uint64) << np.uint64(64 - 8 * _KEY_BYTES)
            keys |= np.arange(len(scores), dtype=np.uint64)
            keys.sort()
            order = (keys & ((np.uint64(1) << index_bits) - np.uint64(1))).view(np.int64)
            ordered, found = first_word.take(order), []
            for step in range(1, _NEIGHBOURS + 1):
                # The first word alone rules out nearly all.
                distances = np.bitwise_count(ordered[step:] ^ ordered[:-step])
                close = np.flatnonzero((distances <= _MOST_OF_64) | (distances >= 64 - _MOST_OF_64))
                pairs = np.column_stack([order[close], order[close + step]])
                distances = np.bitwise_count(words[pairs[:, 0]] ^ words[pairs[:, 1]]).sum(axis=1)
                found.append(_promising(pairs, rough, cosines[distances], least_gain / 3))
            return _leading(found)

        # Each bit of a key's byte is that bit of one of the signature's bytes.
        shuffled = self._rng.random((_SORTS, _BITS // 8, 8)).argsort(axis=1)
        keys = shuffled[:, :_KEY_BYTES]
        pairs, _ = _leading([*ordered_map(neighbours, keys, table.threads)])
        squares = [
            self._design.blocks(pairs[part])[:, 0, 1] for part in stripes(len(pairs), len(table))
        ]
        correlations = np.concatenate([np.empty(0), *squares]) * self._scale[pairs].prod(axis=1)
        return _promising(pairs, scores, correlations, least_gain)

    @cached_property
    def _signatures(self) -> np.ndarray:
        """bytes × columns. Two columns differ in each bit with probability (their angle)/π."""
        table = self._design.rows
        assert table is not None
        directions = table.projected(self._rng.standard_normal((_BITS, len(table))))

        def signs(part: slice) -> np.ndarray:
            bits = (table.products(directions, part) > 0).reshape(_BITS // 8, 8, -1)
            packed: np.ndarray = np.bitwise_or.reduce(bits * _EACH_BIT, axis=1)
            return packed

        return np.hstack(table.each_stripe(signs))


def _promising(
    pairs: Ints, scores: np.ndarray, correlations: np.ndarray, least_gain: float
) -> tuple[Ints, Floats]:
    first, second = scores[pairs].T
    left = 1 - correlations**2
    gains = (first - correlations * second) ** 2 / np.maximum(left, SINGULAR)
    gains -= np.maximum(first**2 - second**2, 0)
    kept = np.flatnonzero((gains > least_gain) & (left >= SINGULAR))
    return pairs[kept], gains[kept]


def _leading(parts: list[tuple[Ints, Floats]]) -> tuple[Ints, Floats]:
    pairs, gains = map(np.concatenate, zip(*parts, strict=True))
    _, distinct = np.unique(np.sort(pairs) @ [2**31, 1], return_index=True)
    kept = distinct[np.argsort(-gains[distinct], stable=True)[:_MOST_VERIFIED]]
    return pairs[kept], gains[kept]
