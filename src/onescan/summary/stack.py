"""The moments of many groups side by side: the algebra of `Moments`, with a leading axis."""

from dataclasses import dataclass

import numpy as np

from onescan.core.arrays import Floats, Ints
from onescan.summary.moments import Moments, chan_update, moved, overflow_is_checked_later


@dataclass(frozen=True, eq=False)
class Stack:
    weights: Floats
    origins: Floats
    offsets: Floats
    scatters: Floats

    @classmethod
    def empty(cls, count: int, width: int) -> "Stack":
        shapes = (count,), (count, width), (count, width), (count, width, width)
        return cls(*map(np.zeros, shapes))

    @classmethod
    @overflow_is_checked_later
    def of_runs(cls, values: Floats, lengths: Ints, weights: Floats | None) -> "Stack":
        """The moments of consecutive runs of columns × rows, which are overwritten."""
        stack, filled = cls.empty(len(lengths), len(values)), np.flatnonzero(lengths)
        if not len(filled):
            return stack
        lengths = lengths[filled]
        starts = lengths.cumsum() - lengths
        totals = lengths if weights is None else np.add.reduceat(weights, starts)
        # Measured from one of its own values, a constant column is exactly zero.
        firsts = values[:, starts]
        values -= firsts.repeat(lengths, axis=1)
        weighted = values if weights is None else values * weights
        means = np.add.reduceat(weighted, starts, axis=1) / totals
        values -= means.repeat(lengths, axis=1)
        if weights is not None:
            values *= np.sqrt(weights)
        for slot, start, length in zip(
            filled.tolist(), starts.tolist(), lengths.tolist(), strict=True
        ):
            if length > 1:
                run = values[:, start : start + length]
                np.matmul(run, run.T, out=stack.scatters[slot])
        stack.weights[filled], stack.origins[filled], stack.offsets[filled] = (
            totals,
            firsts.T,
            means.T,
        )
        return stack

    def first(self, count: int) -> "Stack":
        return Stack(*(array[:count] for array in vars(self).values()))

    def padded(self, count: int) -> "Stack":
        """These groups, and then empty ones up to `count`."""
        larger = Stack.empty(count, self.origins.shape[1])
        for old, new in zip(vars(self).values(), vars(larger).values(), strict=True):
            new[: len(old)] = old
        return larger

    def spread(self, positions: Ints, width: int) -> "Stack":
        """These columns at `positions` among `width`, the others being zero in every row."""
        wider = Stack.empty(len(self.weights), width)
        wider.weights[:] = self.weights
        wider.origins[:, positions], wider.offsets[:, positions] = self.origins, self.offsets
        wider.scatters[:, positions[:, None], positions] = self.scatters
        return wider

    @overflow_is_checked_later
    def reimpute(self, columns: Ints, changes: Floats) -> None:
        """Add groups × columns of `changes` to the imputed values. Their indicators come last."""
        markers, scatters = slice(-len(columns), None), self.scatters
        steps = changes * (self.origins[:, markers] + self.offsets[:, markers])
        means = moved(self.origins[:, columns], self.offsets[:, columns], steps)
        self.origins[:, columns], self.offsets[:, columns] = means
        scatters[:, columns] += changes[:, :, None] * scatters[:, markers]
        scatters[:, :, columns] += changes[:, None, :] * scatters[:, :, markers]
        scatters[:] = (scatters + scatters.transpose(0, 2, 1)) / 2

    @overflow_is_checked_later
    def add(self, slots: Ints, other: "Stack") -> None:
        """Merge each of the other's groups into its own distinct slot here."""
        before = self.weights[slots]
        is_new = (before == 0)[:, None]
        origins = np.where(is_new, other.origins, self.origins[slots])
        offsets = np.where(is_new, other.offsets, self.offsets[slots])
        self.weights[slots] = before + other.weights
        distances = (other.origins - origins) + (other.offsets - offsets)
        steps, scatters = chan_update(before, other.weights, distances)
        scatters += other.scatters
        self.scatters[slots] += scatters
        self.origins[slots], self.offsets[slots] = moved(origins, offsets, steps)

    def moments(self, slot: int) -> Moments:
        weight = float(self.weights[slot])
        return Moments(weight, self.origins[slot], self.offsets[slot], self.scatters[slot])
