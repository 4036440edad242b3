"""Cutting an enumeration into tasks of bounded size, and running one."""

import math
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from onescan.core import memory
from onescan.core.arrays import Floats, Ints
from onescan.models.selection.kernels.enumeration import Subtree, enumerate_subtree
from onescan.models.selection.kernels.jit import prepare
from onescan.models.selection.problem import Problem
from onescan.models.selection.space import ModelSpace

# Small enough to stay in the processor's cache, and to end at once on Ctrl-C.
_TASK_CELLS = 2**19


class Task(NamedTuple):
    """The models whose candidates before `first_free` are the bits of `prefix`."""

    prefix: int
    first_free: int


class Visited(NamedTuple):
    """A task's models. `masks`, `scores` and `unexplained` last until its thread's next task.

    `sums` are the moments, (E[σ²], E[s·σ²]), inclusions and sizes, weighted by exp(score − best).
    """

    masks: Ints
    scores: Floats
    unexplained: Floats
    best: float
    sums: list[Floats]
    least_unexplained: Floats


@dataclass(frozen=True)
class _Shape:
    """Where a task's entries go, for the upper triangle of [X, targets, 1]."""

    offsets: Ints
    strides: Ints
    states: int
    cells: int


@cache
def model_count(candidates: int, most: int) -> int:
    return sum(math.comb(candidates, size) for size in range(most + 1))


def _earlier_sharers(search: ModelSpace) -> Ints:
    """For each of the search's union columns, a mask of the earlier candidates that have it."""
    sharers, holders = np.zeros(len(search.space.columns), np.int64), dict[int, int]()
    for candidate, basis in sorted(search.shared.items()):
        for at, column in enumerate(basis.tolist(), search.space.starts[candidate]):
            sharers[at] = holders.get(column, 0)
            holders[column] = sharers[at] | 1 << candidate
    return sharers


class Walker:
    def __init__(self, problem: Problem) -> None:
        self._problem, self._space = problem, problem.model_space.space
        self._count = len(problem.model_space.names)
        self._shapes: dict[tuple[int, int], _Shape] = {}
        self._per_thread = threading.local()
        self._stop = np.zeros(1, np.int64)

    def stop(self) -> None:
        """End the tasks under way. With a wide factor, even one model takes long."""
        self._stop.fill(1)

    def cells(self) -> float:
        """The work of the whole enumeration, in entries eliminated."""
        rows = len(self._space.columns) + len(self._problem.targets) + 1
        later = rows - self._space.starts
        earlier = [model_count(before, self._space.max_size - 1) for before in range(self._count)]
        return float(np.array(earlier, float) @ -np.diff((later - 0.5) ** 3)) / 6

    def prepare(self, threads: int) -> None:
        rows = len(self._space.columns) + len(self._problem.targets) + 1
        job, way_out = f"Enumerating with {rows:,} columns", 'Use sampler="swap".'
        memory.require(16.0 * rows**2 * (threads + 5), job, way_out)
        columns, self._triangle = self._space.columns, np.triu_indices(rows)
        gram = np.zeros((rows, rows))
        gram[: len(columns), : len(columns)] = self._problem.gram.block(columns, columns)
        gram[: len(columns), len(columns) : -1] = self._problem.targets[:, columns].T
        gram[len(columns), len(columns)] = 1
        self._gram, self._sharers = (
            gram[self._triangle],
            _earlier_sharers(self._problem.model_space),
        )
        out = self._walk_for(self._shape(Task(0, self._count)))
        prepare(enumerate_subtree, self._space, self._problem.g_prior, 0, 0, out)

    def tasks(self, task: Task = Task(0, 0)) -> Iterator[Task]:  # noqa: B008
        shape, (prefix, first_free) = self._shape(task), task
        if shape.cells <= _TASK_CELLS or shape.states == 1:
            yield task
        else:
            yield from self.tasks(Task(prefix, first_free + 1))
            yield from self.tasks(Task(prefix | 1 << first_free, first_free + 1))

    def visit(self, task: Task) -> Visited:
        shape, (rows, columns) = self._shape(task), self._triangle
        out, first_state = (
            self._walk_for(shape),
            shape.offsets[rows] + (columns - rows) * shape.strides[rows],
        )
        out.grams[first_state] = self._gram
        states, best, variance = enumerate_subtree(self._space, self._problem.g_prior, *task, out)
        variances = np.array([variance, out.noise[0]])
        sums = [out.moments[first_state], variances, out.inclusion, out.size_weights]
        unexplained = out.grams[shape.offsets[len(self._space.columns)] :][:states]
        return Visited(
            out.masks[:states], out.scores[:states], unexplained, best, sums, out.least_unexplained
        )

    def square(self, moments: Floats) -> Floats:
        """The symmetric matrix that the first of a task's sums stands for."""
        square = np.zeros((self._triangle[0][-1] + 1,) * 2)
        square[self._triangle] = square.T[self._triangle] = moments
        return square

    def _shape(self, task: Task) -> _Shape:
        key = task.first_free, self._space.max_size - task.prefix.bit_count()
        if key not in self._shapes:
            first_free, most = key
            # The states that exist as each candidate comes up, and then at the end.
            states = np.array(
                [model_count(max(at - first_free, 0), most) for at in range(self._count + 1)], float
            )
            widths = self._problem.model_space.widths
            strides = np.repeat(np.where(widths > 1, states[1:], states[:-1]), widths)
            strides = np.r_[strides, np.full(len(self._problem.targets) + 1, states[-1])]
            # Strides that are powers of two would crowd into a few sets of the cache.
            strides = np.minimum(strides + 8 * (strides > 64), 2**40).astype(np.int64)
            ends = np.cumsum(strides * np.arange(len(strides), 0, -1))
            self._shapes[key] = _Shape(np.r_[0, ends[:-1]], strides, int(states[-1]), int(ends[-1]))
        return self._shapes[key]

    def _walk_for(self, shape: _Shape) -> Subtree:
        # Each thread keeps its large arrays, since fresh memory costs more than the work in it.
        size = 2 * shape.cells + 11 * (states := shape.states) + 4 * self._count
        if len(getattr(self._per_thread, "memory", ())) < size:
            self._per_thread.memory = np.empty(size)
        ends = np.r_[shape.cells, 2 * shape.cells + states * np.arange(8), size]
        grams, moments, *by_state, steps, _ = np.split(self._per_thread.memory, ends)
        masks, sizes, columns, scores, misfits, inverse, noise = by_state
        return Subtree(
            shape.offsets,
            shape.strides,
            grams,
            moments,
            masks.view(np.int64),
            sizes.view(np.int64),
            columns.view(np.int64),
            scores,
            misfits,
            inverse,
            noise,
            steps=steps.view(np.int64).reshape(-1, 4),
            sharers=self._sharers,
            second_share=self._problem.second_share,
            inclusion=np.zeros(self._count),
            size_weights=np.zeros(self._space.max_size + 1),
            least_unexplained=np.full(self._space.max_size + 1, np.inf),
            stop=self._stop,
        )
