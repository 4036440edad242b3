"""Stepwise selection from given starts, and the log posterior of single models."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from onescan.core.arrays import Ints
from onescan.models.selection.kernels.bayes_factor import evaluate_models
from onescan.models.selection.kernels.climb import climb
from onescan.models.selection.kernels.jit import prepare
from onescan.models.selection.kernels.laplace import laplace_log_posterior
from onescan.models.selection.kernels.state import COLUMNS, MEMBERS, WORK, Panel, Scope
from onescan.models.selection.mcmc import scores
from onescan.models.selection.mcmc.scores import Model
from onescan.models.selection.mcmc.working_response import working_problem
from onescan.models.selection.mcmc.workspace import new_chain, new_latent, new_panel, scope_of
from onescan.models.selection.problem import Problem

_PATIENCE, _MOST_PASSES = 4, 6
_POOL_COLUMNS = 1024
_NEAR_COPY = 0.9
_PAST_THE_CAP, _MOST_SCORED_COLUMNS = 8, 600


class Start(NamedTuple):
    members: Model
    barred: Model = ()
    # With none, a start is there to be pruned, and no pass looks for additions to it.
    patience: int = _PATIENCE


class Stepwise:
    """Steps are taken in `working`: the problem itself, or a Gaussian stand-in for it."""

    def __init__(
        self, problem: Problem, everything: Scope, rng: np.random.Generator, stop: Ints
    ) -> None:
        self._problem = self.working = problem
        self._roomy, self._cap = _past_the_cap(problem), problem.model_space.space.max_size
        self._chain, self._latent = new_chain(self._roomy, rng, stop), new_latent(self._roomy)
        self._everything = self._pool = new_panel(
            self._roomy, everything, int(problem.model_space.widths.max())
        )
        if not problem.gram.unstored:
            self._pool = new_panel(self._roomy, everything, len(everything.columns))
        # The share of a fully seen response's information that the outcomes hold.
        self.information = 1.0
        none, marks, panel = np.empty(0, np.int64), np.empty(0, bool), self._everything
        self._climb = prepare(climb, self._chain, panel, panel, none, marks, marks, 0, 0)
        prepare(
            evaluate_models, self._chain.prior, none, np.empty(0), np.empty(0), np.empty((0, 5))
        )
        if self._latent is not None:
            self._laplace = prepare(laplace_log_posterior, self._chain, self._latent, panel, none)

    @property
    def work(self) -> int:
        return int(self._chain.model.counts[WORK])

    def fitted(self, members: Model) -> tuple[Model, float]:
        """As much of a model as is not singular, and its log posterior."""
        model, found = self._from(Start(members, (), -1))
        if self._latent is None or found == -np.inf:
            return model, found
        found = self._laplace(self._chain, self._latent, self._everything, _distinct(members))
        return self._members(), -np.inf if np.isnan(found) else found

    def working_problems(self, best: Model) -> Iterator[Problem]:
        """Sets `working` to each in turn: for a latent response, at the empty and the best models.

        Where the best model separates the outcomes, its own stand-in says little.
        """
        if self._latent is None:
            yield self._problem
            return
        model = self._chain.model
        for members in dict.fromkeys([(), best]):
            self.fitted(members)
            self.working, self.information = working_problem(
                self._problem, self._latent, model.columns[: model.counts[COLUMNS]]
            )
            model.targets[:] = self.working.targets
            yield self.working

    def climbed(
        self, starts: Sequence[Start], centre: Model = (), last_work: float = np.inf
    ) -> list[Model]:
        """Where XᵀX is not stored, each pass picks a pool for the searches that are still growing.

        The `centre`'s variables are the last to be pruned, so that a rival differs from it no more
        than it must. Past `last_work`, starts are left as they are.
        """
        starts, growing = [*starts], [*range(len(starts))]
        for _ in range(_MOST_PASSES if self._problem.gram.unstored else 1):
            if not growing or self.work > last_work:
                break
            if self._problem.gram.unstored:
                self._pool = self._pool_for([starts[at] for at in growing], centre)
            before = {at: set(starts[at].members) for at in growing}
            for at in growing:
                if self.work <= last_work:
                    starts[at] = starts[at]._replace(members=self._from(starts[at], centre)[0])
            growing = [
                at for at in growing if starts[at].patience and {*starts[at].members} - before[at]
            ]
        return [start.members for start in starts]

    def near_copies(self, model: Model) -> list[int]:
        """The candidates of the last pool that are much like any of these."""
        design, own = self._problem.gram, columns_in(self._problem, model)
        pool = self._pool.scope.columns.astype(np.int64)
        bound = _NEAR_COPY**2 * np.outer(design.diagonal[own], design.diagonal[pool])
        close = (design.block(own, pool) ** 2 > bound).any(axis=0)
        return [*map(int, self._problem.owners[pool[close]])]

    def _from(self, start: Start, favoured: Model = ()) -> tuple[Model, float]:
        barred, spared = np.zeros((2, len(self._problem.model_space.names)), bool)
        barred[[*start.barred]] = spared[[*favoured]] = True
        members, panels = _distinct(start.members), (self._everything, self._pool)
        found = self._climb(
            self._chain, *panels, members, barred, spared, start.patience, self._cap
        )
        return self._members(), found

    def _members(self) -> Model:
        model = self._chain.model
        return tuple(sorted(model.members[: model.counts[MEMBERS]].tolist()))

    def _pool_for(self, starts: list[Start], centre: Model) -> Panel:
        search, growing = self._problem.model_space, [start for start in starts if start.patience]
        # Those that lack one member of the centre are scored far more cheaply together.
        others = [start for start in growing if not _lacks_one(start.members, centre)]
        most = max(_MOST_SCORED_COLUMNS // (len(centre) + 1), 4)
        plain = [self._from(start._replace(patience=-1))[0] for start in others[:most]]
        scored = scores.projections(self.working, [centre, *plain], len(others) < len(growing))
        leaders = scores.leaders(self.working, scored, max(_POOL_COLUMNS // len(scored.signs), 8))
        rows, columns = scored.directions.shape
        cells = (columns + 50) * (self._problem.gram.dot_length + rows) + 2 * scored.signs.size
        self._chain.model.counts[WORK] += cells * len(search.names) // 40
        # One level says little of a factor, so a few factors are always in the pool.
        factors = np.flatnonzero(search.space.extra_columns)
        factors = factors[: len(factors) * (search.widths[factors].sum() <= _POOL_COLUMNS)]
        members = _distinct(tuple(chain.from_iterable(start.members for start in starts)))
        pool = np.unique(np.r_[self._problem.owners[np.concatenate(leaders)], factors, members])
        scope = scope_of(self._problem, pool, with_rows=True)
        return new_panel(self._roomy, scope, len(scope.columns))


def _past_the_cap(problem: Problem) -> Problem:
    """The same with room for a few more variables, so that a search can add before it drops."""
    search, space, table = problem.model_space, problem.model_space.space, problem.g_prior.table
    more = max(min(_PAST_THE_CAP, min(len(search.names), space.max_columns) - space.max_size), 0)
    beyond = space.size_prior[-1] + np.diff(space.size_prior)[-1] * np.arange(1, more + 1)
    space = space._replace(
        max_size=space.max_size + more, size_prior=np.r_[space.size_prior, beyond]
    )
    search = replace(search, space=space)
    if table.size and more:
        rows = table.shape[1] + search.capacity - problem.model_space.capacity
        table = np.zeros((len(table), rows, table.shape[2]))
    return replace(problem, model_space=search, g_prior=problem.g_prior._replace(table=table))


def columns_in(problem: Problem, model: Model) -> Ints:
    own = map(problem.model_space.own_columns, model)
    return np.unique(np.concatenate([np.empty(0, np.int64), *own]))


def _distinct(members: Model) -> Ints:
    return np.array([*dict.fromkeys(members)], np.int64)


def _lacks_one(model: Model, whole: Model) -> bool:
    return len(model) == len(whole) - 1 and set(model) < set(whole)
