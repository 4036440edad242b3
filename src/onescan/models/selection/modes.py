"""The search for better and rival models, which moves of one or two variables would not reach.

From the best model so far it tries adding correlated pairs, starting from the full model, and
stepwise search with members barred: each in turn, the weaker ones, and all.
"""

from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np

from onescan.core.arrays import Floats, Ints
from onescan.models.selection import scores
from onescan.models.selection.kernels.state import SINGULAR, Scope
from onescan.models.selection.pairs import PairSearch
from onescan.models.selection.problem import Problem
from onescan.models.selection.scores import Model
from onescan.models.selection.stepwise import Start, Stepwise, columns_in

# A model this far below the best, in log posterior, may still stand for a mode that matters.
RIVAL_WINDOW = 12.0
_MOST_CENTRES, _MOST_RIVALS_OF_A_MEMBER, _WORK_PER_CENTRE = 8, 4, 3e9
_MOST_PAIRS, _LEAST_PAIR_Z = 24, 3.5
_MOST_NEIGHBOURS = 24
_MOST_FULL_COLUMNS, _LEAST_FULL_T = 1200, 3.0
# Variance inflation: below the first nothing can replace a member, and above the second a set of
# columns with these partial correlations may.
_IRREPLACEABLE, _COLLINEAR, _LEAST_PARTIAL_CORRELATION, _MOST_PARTNERS = 1.5, 5.0, 0.2, 128


class ModeSearch:
    """`found` has each model's log posterior, by Laplace's method for a latent response."""

    def __init__(
        self, problem: Problem, everything: Scope, rng: np.random.Generator, stop: Ints
    ) -> None:
        self._problem, self._stop = problem, stop
        self.stepwise = Stepwise(problem, everything, rng, stop)
        self._pairs = PairSearch(problem.design, np.flatnonzero(problem.owners >= 0), rng)
        self._centres, self._paired_at, self._last_work = set[Model](), -np.inf, np.inf
        self.found: dict[Model, float] = {}

    @property
    def best(self) -> Model:
        return max(self.found, key=self.found.__getitem__)

    def explore(self, starts: Iterable[Model]) -> list[Model]:
        """Search from these models, and around each new best one. Returns what they led to."""
        known = set(self.found)
        models = [*dict.fromkeys(map(self._noted, starts))]
        new = [Start(model) for model in models if model not in known]
        for _ in self.stepwise.working_problems(self.best) if new else ():
            models += map(self._noted, self.stepwise.climbed(new))
        for _ in range(_MOST_CENTRES):
            if (centre := self.best) in self._centres or self._stop[0]:
                break
            self._centres.add(centre)
            for working in self.stepwise.working_problems(centre):
                self._last_work = self.stepwise.work + _WORK_PER_CENTRE
                self._search_around(working, centre)
        return models

    def log_posterior(self, model: Model) -> float:
        possible, found = self.stepwise.fitted(model)
        return found if possible == model else -np.inf

    def _search_around(self, working: Problem, centre: Model) -> None:
        columns, is_latent = columns_in(working, centre), self._problem.latent is not None
        slopes, inverse = _regression(working, columns)
        # Models that differ in borderline variables leave much the same residual.
        if is_latent or self.found[centre] > self._paired_at + RIVAL_WINDOW / 2:
            self._paired_at = self.found[centre]
            self._note_pairs(working, centre, columns, slopes)
        if is_latent:
            self._note_neighbours(working, centre)
        strong, partners = _full_model(working, centre)
        ranked = working.owners[columns[np.argsort(slopes**2 / inverse.diagonal())]].tolist()
        weakest = [at for at in dict.fromkeys(ranked) if at in centre]
        counts = {len(weakest) * quarters // 4 for quarters in (2, 3, 4)} - {0, 1}
        groups = [_without(centre, weakest[:count]) for count in sorted(counts)]
        starts = [Start(self.best), Start((*centre, *strong), (), 0), *groups]
        others = set(chain(*self._climbed(starts, centre)[2:])).difference(centre)
        if is_latent or self.found[self.best] < self.found[centre] + RIVAL_WINDOW:
            self._search_for_rivals(centre, partners, others)

    def _search_for_rivals(
        self, centre: Model, partners: dict[int, set[int]], others: set[int]
    ) -> None:
        """Bar each member, and then also what replaced it, for as long as something does."""
        starts = []
        for member, own in partners.items():
            starts.append(start := _without(centre, [member]))
            if offered := sorted(others | own):
                starts.append(Start((*start.members, *offered), start.barred, 0))
        for _ in range(_MOST_RIVALS_OF_A_MEMBER):
            barred = {}
            for start, rival in zip(starts, self._climbed(starts, centre), strict=True):
                new = tuple(at for at in rival if at not in centre)
                if new and self.found[rival] > self.found[centre] - RIVAL_WINDOW:
                    barred[start.barred[0]] = (*start.barred, *new, *self.stepwise.near_copies(new))
            starts = [Start(_without(centre, [at]).members, own) for at, own in barred.items()]

    def _climbed(self, starts: Sequence[Start], centre: Model) -> list[Model]:
        return [*map(self._noted, self.stepwise.climbed(starts, centre, self._last_work))]

    def _noted(self, members: Model) -> Model:
        """As much of a model as is possible, now in `found`."""
        if (model := tuple(sorted(set(members)))) not in self.found:
            model, log_posterior = self.stepwise.fitted(members)
            self.found[model] = log_posterior
        return model

    def _note_pairs(self, working: Problem, centre: Model, columns: Ints, slopes: Floats) -> None:
        design, targets = working.design, working.targets[0]
        weights = np.zeros(design.layout.width)
        weights[columns] = slopes
        variance = max(1 - slopes @ targets[columns], SINGULAR) / design.n
        products = targets - design.products_with(weights)
        pairs = self._pairs.best(products, _LEAST_PAIR_Z**2 * variance, _MOST_PAIRS)
        for pair in working.owners[pairs].tolist():
            self._noted((*centre, *pair))
            self._noted((*self.best, *pair))

    def _note_neighbours(self, working: Problem, centre: Model) -> None:
        """A stand-in ranks the models one step away well, but may misjudge their evidence."""
        scored = scores.projections(working, [centre], 1)
        leaders = scores.leaders(working, scored, max(_MOST_NEIGHBOURS // len(scored.signs), 1) + 1)
        for column, own in zip(scored.left_out[:_MOST_NEIGHBOURS], leaders, strict=False):
            rest = tuple(at for at in centre if column < 0 or at != working.owners[column])
            for entering in ((), *zip(working.owners[own].tolist())):
                self._noted((*rest, *entering))


def _full_model(problem: Problem, centre: Model) -> tuple[list[int], dict[int, set[int]]]:
    """From one regression on all the columns, or on as many as the rows allow: the candidates that
    stand out, and the centre's members that others might replace, each with those others.
    """
    design, targets, held = problem.design, problem.targets[0], columns_in(problem, centre)
    usable = problem.owners >= 0
    strength = np.where(usable, targets**2 / np.maximum(design.diagonal, SINGULAR), -1)
    strength[held] = np.inf
    count = max(int(min(_MOST_FULL_COLUMNS, 0.8 * design.n, usable.sum())), len(held), 1)
    columns = np.sort(np.argpartition(-strength, count - 1)[:count])
    (slopes, inverse), owners = _regression(problem, columns), problem.owners[columns]
    spread = inverse.diagonal()
    variance = max(1 - slopes @ targets[columns], SINGULAR) / max(design.n - count, 1)
    inflation, partners = spread * design.diagonal[columns], dict[int, set[int]]()
    for at in sorted(np.flatnonzero(np.isin(owners, centre)), key=lambda at: -inflation[at]):
        if count < usable.sum() or inflation[at] > _IRREPLACEABLE:
            partial = np.abs(inverse[at]) / np.sqrt(spread[at] * spread)
            closest = np.argsort(-partial)[: _MOST_PARTNERS * (inflation[at] > _COLLINEAR)]
            close = owners[closest[partial[closest] > _LEAST_PARTIAL_CORRELATION]]
            partners.setdefault(int(owners[at]), set()).update({*close.tolist()} - {*centre})
    return owners[slopes**2 > _LEAST_FULL_T**2 * variance * spread].tolist(), partners


def _regression(problem: Problem, columns: Ints) -> tuple[Floats, Floats]:
    """The slopes and (XᵀX)⁻¹, with just enough ridge for collinear columns."""
    gram = problem.design.block(columns, columns)
    inverse = np.linalg.inv(gram + 10 * SINGULAR * np.eye(len(gram))).astype(float, copy=False)
    return inverse @ problem.targets[0, columns], inverse


def _without(model: Model, barred: Sequence[int]) -> Start:
    return Start(tuple(at for at in model if at not in barred), tuple(barred))
