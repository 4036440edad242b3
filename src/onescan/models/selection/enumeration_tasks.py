"""The tasks of an enumeration, and their working arrays.

A task `(prefix, first_free)` is a subtree of the binary tree of models: those whose candidates
before `first_free` are the bits of `prefix`.
"""

import math
import threading
from collections.abc import Iterator
from functools import cache, lru_cache

import numpy as np

from onescan.core.arrays import Floats, Ints
from onescan.models.selection.kernels.enumeration import Subtree
from onescan.models.selection.problem import Problem
from onescan.models.selection.space import ModelSpace

# Small enough to stay in the processor's cache, and to end at once on Ctrl-C.
_TASK_CELLS = 2**19


@cache
def model_count(candidates: int, max_size: int) -> int:
    return sum(math.comb(candidates, size) for size in range(max_size + 1))


def gram_size(problem: Problem) -> int:
    """The columns of [X, targets, 1]."""
    return len(problem.model_space.space.columns) + len(problem.targets) + 1


def total_cells(problem: Problem) -> float:
    """The work of the whole enumeration, in entries eliminated."""
    space = problem.model_space.space
    later = gram_size(problem) - space.starts
    earlier = [model_count(before, space.max_size - 1) for before in range(len(later) - 1)]
    return float(np.array(earlier, float) @ -np.diff((later - 0.5) ** 3)) / 6


def tasks(problem: Problem, prefix: int = 0, first_free: int = 0) -> Iterator[tuple[int, int]]:
    """Split the tree until each subtree is small, or is one model."""
    offsets, strides = _layout(problem, prefix, first_free)
    if offsets[-1] + strides[-1] <= _TASK_CELLS or strides[-1] == 1:
        yield prefix, first_free
    else:
        yield from tasks(problem, prefix, first_free + 1)
        yield from tasks(problem, prefix | 1 << first_free, first_free + 1)


def augmented_gram(problem: Problem) -> Floats:
    """The Gram matrix of [X, targets, 1] under the empty model. Only the upper triangle is set."""
    columns, gram = problem.model_space.space.columns, np.zeros((gram_size(problem),) * 2)
    gram[: len(columns), : len(columns)] = problem.gram.block(columns, columns)
    gram[: len(columns), len(columns) : -1] = problem.targets[:, columns].T
    gram[len(columns), len(columns)] = 1
    return gram


def earlier_sharers(model_space: ModelSpace) -> Ints:
    """For each of the union columns, a mask of the earlier candidates that have it too."""
    sharers, holders = np.zeros(len(model_space.space.columns), np.int64), dict[int, int]()
    for candidate, basis in sorted(model_space.shared.items()):
        for at, column in enumerate(basis.tolist(), model_space.space.starts[candidate]):
            sharers[at] = holders.get(column, 0)
            holders[column] = sharers[at] | 1 << candidate
    return sharers


def workspace(
    problem: Problem, task: tuple[int, int], sharers: Ints, stop: Ints, per_thread: threading.local
) -> Subtree:
    """A task's arrays. The large ones are reused by the thread's next task, to save page faults."""
    offsets, strides = _layout(problem, *task)
    count, max_size = len(problem.model_space.names), problem.model_space.space.max_size
    cells, states = int(offsets[-1] + strides[-1]), int(strides[-1])
    size = 2 * cells + 11 * states + 4 * count
    if len(getattr(per_thread, "memory", ())) < size:
        per_thread.memory = np.empty(size)
    ends = np.r_[cells, 2 * cells + states * np.arange(8), size]
    grams, moments, *by_state, steps, _ = np.split(per_thread.memory, ends)
    masks, sizes, columns, scores, rss, inverse, noise = by_state
    return Subtree(
        offsets,
        strides,
        grams,
        moments,
        masks.view(np.int64),
        sizes.view(np.int64),
        columns.view(np.int64),
        scores,
        rss,
        inverse,
        noise,
        steps=steps.view(np.int64).reshape(-1, 4),
        sharers=sharers,
        second_share=problem.second_share,
        inclusion=np.zeros(count),
        size_weights=np.zeros(max_size + 1),
        least_unexplained=np.full(max_size + 1, np.inf),
        stop=stop,
    )


def _layout(problem: Problem, prefix: int, first_free: int) -> tuple[Ints, Ints]:
    """`Subtree`'s offsets and strides. The last stride has room for all the task's models."""
    model_space = problem.model_space
    room = min(model_space.space.max_size - prefix.bit_count(), len(model_space.names) - first_free)
    return _cached_layout(
        tuple(model_space.widths.tolist()), len(problem.targets), first_free, room
    )


@lru_cache(256)
def _cached_layout(
    widths: tuple[int, ...], targets: int, first_free: int, room: int
) -> tuple[Ints, Ints]:
    # The states that exist as each candidate comes up, and then at the end.
    counts = [model_count(max(at - first_free, 0), room) for at in range(len(widths) + 1)]
    states, repeats = np.array(counts, float), np.array(widths, np.int64)
    strides = np.repeat(np.where(repeats > 1, states[1:], states[:-1]), repeats)
    strides = np.r_[strides, np.full(targets + 1, states[-1])]
    # Strides that are powers of two would crowd into a few sets of the cache.
    strides = np.minimum(strides + 8 * (strides > 64), 2**40).astype(np.int64)
    return np.r_[0, np.cumsum(strides * np.arange(len(strides), 0, -1))[:-1]], strides
