"""The search for better and rival models, which moves of one or two variables would not reach.

From the best model so far it tries adding correlated pairs, starting from the full model, and
stepwise search with members barred: each in turn, the weaker ones, and all.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from onescan.core.arrays import Floats, Ints
from onescan.models.selection import scores
from onescan.models.selection.kernels.climb import climb
from onescan.models.selection.kernels.jit import prepare
from onescan.models.selection.kernels.laplace import laplace_log_posterior
from onescan.models.selection.kernels.shrinkages import describe
from onescan.models.selection.kernels.state import COLUMNS, MEMBERS, SINGULAR, WORK, Panel, Scope
from onescan.models.selection.pairs import PairSearch
from onescan.models.selection.problem import Problem
from onescan.models.selection.scores import Model
from onescan.models.selection.working_response import working_problem
from onescan.models.selection.workspace import new_chain, new_latent, new_panel, scope_of

# A model this far below the best, in log posterior, may still stand for a mode that matters.
RIVAL_WINDOW = 12.0
_MOST_CENTRES, _MOST_RIVALS_OF_A_MEMBER, _MOST_PASSES = 8, 4, 6
_PATIENCE = 4
_WORK_PER_CENTRE = 3e9
_POOL_COLUMNS = 1024
_MOST_PAIRS, _LEAST_PAIR_Z = 24, 3.5
_MOST_FULL_COLUMNS, _LEAST_FULL_T = 1200, 3.0
# Variance inflation: below the first nothing can replace a member, and above the second a set of
# columns with these partial correlations may.
_IRREPLACEABLE, _COLLINEAR, _LEAST_PARTIAL_CORRELATION, _MOST_PARTNERS = 1.5, 5.0, 0.2, 128
_NEAR_COPY = 0.9
_MOST_NEIGHBOURS = 24


class _Start(NamedTuple):
    members: Model
    barred: Model = ()
    # With none, a start is there to be pruned, and no pass looks for additions to it.
    patience: int = _PATIENCE


class ModeSearch:
    """`found` has each model's log posterior, by Laplace's method for a latent response."""

    def __init__(
        self, problem: Problem, everything: Scope, rng: np.random.Generator, stop: Ints
    ) -> None:
        self._problem, self._chain = problem, new_chain(problem, rng, stop)
        self._latent, self._owners = new_latent(problem), problem.owners
        self._everything = new_panel(problem, everything, int(problem.search.widths.max()))
        self._pool = self._everything
        if not problem.design.unstored:
            self._pool = new_panel(problem, everything, len(everything.columns))
        self._pairs = PairSearch(problem.design, np.flatnonzero(self._owners >= 0), rng)
        self._working, self._centres = problem, set[Model]()
        self._paired_at, self._last_work = -np.inf, 0.0
        self.information = 1.0
        self.found: dict[Model, float] = {}
        none, marks, panel = np.empty(0, np.int64), np.empty(0, bool), self._everything
        self._stepwise = prepare(climb, self._chain, panel, panel, none, marks, marks, 0)
        prepare(describe, self._chain.prior, none, np.empty(0), np.empty(0), np.empty((0, 5)))
        if self._latent is not None:
            self._laplace = prepare(laplace_log_posterior, self._chain, self._latent, panel, none)

    @property
    def best(self) -> Model:
        return max(self.found, key=self.found.__getitem__)

    def explore(self, starts: Iterable[Model]) -> list[Model]:
        """Search from these models, and around each new best one. Returns what they led to."""
        known = set(self.found)
        models = [*dict.fromkeys(map(self.noted, starts))]
        new = [_Start(model) for model in models if model not in known]
        for _ in self._working_problems() if new else ():
            models += self._climbed(new)
        for _ in range(_MOST_CENTRES):
            if (centre := self.best) in self._centres or self._chain.stop[0]:
                break
            self._centres.add(centre)
            self._last_work = self._chain.model.counts[WORK] + _WORK_PER_CENTRE
            for _ in self._working_problems():
                self._search_around(centre)
        return models

    def gaussian_problems(self) -> list[Problem]:
        """The problem, or for a latent response its stand-ins at the empty and the best models.

        Where the best model separates the outcomes, its own stand-in says little.
        """
        if self._latent is None:
            return [self._problem]
        problems, model = [], self._chain.model
        for members in dict.fromkeys([(), self.best]):
            self._fitted(members)
            columns, parameters = model.columns[: model.counts[COLUMNS]], self._latent.parameters
            working, self.information = working_problem(
                self._problem, self._latent, columns, parameters
            )
            problems.append(working)
        return problems

    def _working_problems(self) -> Iterator[None]:
        for working in self.gaussian_problems():
            self._working = working
            if self._latent is not None:
                self._chain.model.targets[:] = self._working.targets
            yield

    def _search_around(self, centre: Model) -> None:
        columns = self._columns_of(centre)
        inverse = np.linalg.inv(_ridged(self._problem.design.block(columns, columns)))
        slopes = inverse @ self._working.targets[0, columns]
        # Models that differ in borderline variables leave much the same residual.
        if self.found[centre] > self._paired_at + RIVAL_WINDOW / 2 or self._latent is not None:
            self._paired_at = self.found[centre]
            for pair in self._best_pairs(columns, slopes):
                self.noted((*centre, *pair))
                self.noted((*self.best, *pair))
        if self._latent is not None:
            self._note_neighbours(centre)
        strong, partners = self._full_model(centre)
        ranked = self._owners[columns[np.argsort(slopes**2 / inverse.diagonal())]].tolist()
        weakest = [at for at in dict.fromkeys(ranked) if at in centre]
        counts = {len(weakest) * quarters // 4 for quarters in (2, 3, 4)} - {0, 1}
        groups = [_without(centre, weakest[:count]) for count in sorted(counts)]
        starts = [_Start(self.best), _Start((*centre, *strong), (), 0), *groups]
        others = set(chain(*self._climbed(starts, centre)[2:])).difference(centre)
        if self._latent is not None or self.found[self.best] < self.found[centre] + RIVAL_WINDOW:
            self._search_for_rivals(centre, partners, others)

    def _search_for_rivals(
        self, centre: Model, partners: dict[int, set[int]], others: set[int]
    ) -> None:
        """Bar each member, and then also what replaced it, for as long as something does."""
        starts = [_without(centre, [member]) for member in partners]
        for start in starts[:]:
            if offered := sorted(others | partners[start.barred[0]]):
                starts.append(_Start((*start.members, *offered), start.barred, 0))
        for _ in range(_MOST_RIVALS_OF_A_MEMBER):
            rivals, again = self._climbed(starts, centre), {}
            for start, rival in zip(starts, rivals, strict=True):
                new = sorted(set(rival).difference(centre))
                if new and self.found[rival] > self.found[centre] - RIVAL_WINDOW:
                    barred = (*start.barred, *new, *self._near_copies(new))
                    again[start.barred[0]] = _without(centre, start.barred[:1])._replace(
                        barred=barred
                    )
            if not (starts := [*again.values()]):
                return

    def _climbed(self, starts: Sequence[_Start], centre: Model = ()) -> list[Model]:
        """Where XᵀX is not stored, a pass picks a pool for the searches that are still moving."""
        starts, moving = [*starts], [*range(len(starts))]
        for _ in range(_MOST_PASSES if self._problem.design.unstored else 1):
            if self._problem.design.unstored and moving:
                self._pool = self._pool_for([starts[at] for at in moving], centre)
            before = {at: starts[at].members for at in moving}
            for at in moving:
                if not centre or self._chain.model.counts[WORK] < self._last_work:
                    self._climb(starts[at], centre)
                    starts[at] = starts[at]._replace(members=self._members())
            grown = (at for at in moving if not set(starts[at].members) <= {*before[at]})
            moving = [at for at in grown if starts[at].patience]
        return [self.noted(start.members) for start in starts]

    def _climb(self, start: _Start, favoured: Model = ()) -> float:
        barred, spared = np.zeros((2, len(self._problem.search.names)), bool)
        barred[[*start.barred]] = spared[[*favoured]] = True
        members, panels = (
            np.array([*dict.fromkeys(start.members)], np.int64),
            (self._everything, self._pool),
        )
        return self._stepwise(self._chain, *panels, members, barred, spared, start.patience)

    def _members(self) -> Model:
        model = self._chain.model
        return tuple(sorted(model.members[: model.counts[MEMBERS]].tolist()))

    def noted(self, members: Model) -> Model:
        """As much of a model as is possible, now in `found`."""
        if (model := tuple(sorted(set(members)))) not in self.found:
            log_posterior = self._fitted(members)
            self.found[model := self._members()] = np.nan_to_num(log_posterior, nan=-np.inf)
        return model

    def log_posterior(self, model: Model) -> float:
        found = self._fitted(model)
        return found if self._members() == model and not np.isnan(found) else -np.inf

    def _fitted(self, members: Model) -> float:
        if self._latent is None:
            return self._climb(_Start(members, (), -1))
        distinct = np.array([*dict.fromkeys(members)], np.int64)
        return self._laplace(self._chain, self._latent, self._everything, distinct)

    def _pool_for(self, starts: list[_Start], centre: Model) -> Panel:
        search, models = self._problem.search, [start.members for start in starts]
        growing = [start.members for start in starts if start.patience]
        plain = [self._possible(model) for model in growing if not _lacks_one(model, centre)]
        scored = scores.projections(self._working, [centre, *plain], len(plain) < len(growing))
        count = max(_POOL_COLUMNS // len(scored.signs), 8)
        leaders = scores.leaders(self._working, scored, count)
        # One level says little of a factor, so a few factors are always in the pool.
        factors = np.flatnonzero(search.space.extra_columns)
        factors = factors[: len(factors) * (search.widths[factors].sum() <= _POOL_COLUMNS)]
        pool = np.unique(np.r_[self._owners[np.concatenate(leaders)], factors, [*chain(*models)]])
        scope = scope_of(self._problem, pool.astype(np.int64), with_rows=True)
        return new_panel(self._problem, scope, len(scope.columns))

    def _possible(self, members: Model) -> Model:
        self._climb(_Start(members, (), -1))
        return self._members()

    def _note_neighbours(self, centre: Model) -> None:
        """A stand-in ranks the models one step away well, but may misjudge their evidence."""
        scored = scores.projections(self._working, [centre], 1)
        count = max(_MOST_NEIGHBOURS // len(scored.signs), 1) + 1
        found = scores.leaders(self._working, scored, count)
        for column, own in zip(scored.left_out[:_MOST_NEIGHBOURS], found, strict=False):
            rest = tuple(at for at in centre if column < 0 or at != self._owners[column])
            for entering in ((), *zip(self._owners[own].tolist())):
                self.noted((*rest, *entering))

    def _best_pairs(self, columns: Ints, slopes: Floats) -> list[list[int]]:
        design, targets = self._problem.design, self._working.targets[0]
        weights = np.zeros(design.layout.width)
        weights[columns] = slopes
        variance = max(1 - slopes @ targets[columns], SINGULAR) / design.n
        products = targets - design.products_with(weights)
        pairs = self._pairs.best(products, _LEAST_PAIR_Z**2 * variance, _MOST_PAIRS)
        candidates: list[list[int]] = self._owners[pairs].tolist()
        return candidates

    def _full_model(self, centre: Model) -> tuple[list[int], dict[int, set[int]]]:
        """From one regression on all the columns, or on as many as the rows allow: the candidates
        that stand out, and the members that others might replace, each with those others.
        """
        design, targets, held = (
            self._problem.design,
            self._working.targets[0],
            self._columns_of(centre),
        )
        strength = np.where(
            self._owners >= 0, targets**2 / np.maximum(design.diagonal, SINGULAR), -1
        )
        strength[held], usable = np.inf, int((self._owners >= 0).sum())
        count = max(int(min(_MOST_FULL_COLUMNS, 0.8 * design.n, usable)), len(held), 1)
        columns = np.sort(np.argpartition(-strength, count - 1)[:count])
        inverse = np.linalg.inv(_ridged(design.block(columns, columns)))
        slopes, spread, owners = (
            inverse @ targets[columns],
            inverse.diagonal(),
            self._owners[columns],
        )
        variance = max(1 - slopes @ targets[columns], SINGULAR) / max(design.n - count, 1)
        strong = owners[slopes**2 > _LEAST_FULL_T**2 * variance * spread]
        inflation, partners = spread * design.diagonal[columns], dict[int, set[int]]()
        for at in sorted(np.flatnonzero(np.isin(owners, centre)), key=lambda at: -inflation[at]):
            if count < usable or inflation[at] > _IRREPLACEABLE:
                partial = np.abs(inverse[at]) / np.sqrt(spread[at] * spread)
                closest = np.argsort(-partial)[: _MOST_PARTNERS * (inflation[at] > _COLLINEAR)]
                close = owners[closest[partial[closest] > _LEAST_PARTIAL_CORRELATION]]
                partners.setdefault(int(owners[at]), set()).update({*close.tolist()} - {*centre})
        return strong.tolist(), partners

    def _near_copies(self, candidates: list[int]) -> list[int]:
        design, own = self._problem.design, self._columns_of(tuple(candidates))
        pool = self._pool.scope.columns.astype(np.int64)
        bound = _NEAR_COPY**2 * np.outer(design.diagonal[own], design.diagonal[pool])
        copies: list[int] = self._owners[
            pool[(design.block(own, pool) ** 2 > bound).any(0)]
        ].tolist()
        return copies

    def _columns_of(self, model: Model) -> Ints:
        own = map(self._problem.search.own_columns, model)
        return np.unique(np.concatenate([np.empty(0, np.int64), *own]))


def _without(model: Model, barred: Sequence[int]) -> _Start:
    return _Start(tuple(at for at in model if at not in barred), tuple(barred))


def _lacks_one(model: Model, whole: Model) -> bool:
    return len(model) == len(whole) - 1 and set(model) < set(whole)


def _ridged(gram: Floats) -> Floats:
    return gram + 10 * SINGULAR * np.eye(len(gram))
