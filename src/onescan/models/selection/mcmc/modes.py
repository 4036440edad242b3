"""The search for better and rival models, which moves of one or two variables would not reach.

From the best model so far it tries adding correlated pairs, starting from the full model, and
stepwise search with members barred: each in turn, the weaker ones, and all.
"""

from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np

from onescan.core.arrays import Floats, Ints
from onescan.models.cholesky import SINGULAR, independent, inverse_of
from onescan.models.selection.kernels.state import Scope
from onescan.models.selection.mcmc import scores
from onescan.models.selection.mcmc.pairs import PairSearch
from onescan.models.selection.mcmc.scores import Model
from onescan.models.selection.mcmc.stepwise import Start, Stepwise, columns_in
from onescan.models.selection.problem import Problem

# A model this far below the best, in log posterior, may still stand for a mode that matters.
RIVAL_WINDOW = 12.0
_MOST_CENTRES, _MOST_RIVALS_OF_A_MEMBER = 8, 4
# The budget of one search, in the kernels' units, and its allowance for an unstored table.
_WORK, _WORK_PER_CELL = 2e9, 60
_MOST_PAIRS, _LEAST_PAIR_Z, _MOST_LEFT_OUT = 24, 3.5, 32
_MOST_NEIGHBOURS = 24
_MOST_WHOLE_COLUMNS, _MOST_CHOSEN_COLUMNS, _LEAST_FULL_T = 6000, 1200, 3.0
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
        self._pairs = PairSearch(problem.gram, np.flatnonzero(problem.owners >= 0), rng)
        self._centres, self._barred = set[Model](), set[int]()
        self._searched_at, self._last_work = -np.inf, np.inf
        self._full: tuple[Ints, Floats] = np.empty(0, np.int64), np.empty((0, 0))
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
        cells = self._problem.gram.dot_length * len(self._problem.model_space.names)
        self._last_work = self.stepwise.work + _WORK + _WORK_PER_CELL * cells
        for _ in range(_MOST_CENTRES):
            centre = self.best
            if centre in self._centres or self._stop[0] or self.stepwise.work > self._last_work:
                break
            self._centres.add(centre)
            # Models that differ in borderline variables have much the same rivals.
            if is_new := self.found[centre] > self._searched_at + RIVAL_WINDOW / 2:
                self._searched_at, self._barred = self.found[centre], set()
            for working in self.stepwise.working_problems(centre):
                self._search_around(working, centre, is_new)
            if self.found[self.best] <= self._searched_at + RIVAL_WINDOW / 2:
                self._barred.update(centre)
        return models

    def log_posterior(self, model: Model) -> float:
        possible, found = self.stepwise.fitted(model)
        return found if possible == model else -np.inf

    def _search_around(self, working: Problem, centre: Model, is_new: bool) -> None:
        columns, is_latent = columns_in(working, centre), self._problem.latent is not None
        inverse = _inverse_factor(working, columns)
        inverse = inverse.T @ inverse
        slopes = inverse @ working.targets[0, columns]
        if is_new:
            self._climbed(self._with_pairs(working, centre, columns, inverse), centre)
        if is_latent:
            self._note_neighbours(working, centre)
        strong, partners = self._full_model(working, centre)
        ranked = working.owners[columns[np.argsort(slopes**2 / inverse.diagonal())]].tolist()
        weakest = [at for at in dict.fromkeys(ranked) if at in centre]
        counts = {len(weakest) * quarters // 4 for quarters in (2, 3, 4)} - {0, 1}
        groups = [_without(centre, weakest[:count]) for count in sorted(counts)]
        starts = [Start(self.best), Start((*strong, *centre), (), 0), *groups]
        others = set(chain(*self._climbed(starts, centre)[2:])).difference(centre)
        # At the default cap no run is converged, whatever the rivals.
        is_capped = len(centre) >= (self._problem.model_space.default_cap or np.inf)
        if not is_capped and self.found[self.best] < self.found[centre] + RIVAL_WINDOW:
            self._search_for_rivals(centre, partners, others)

    def _search_for_rivals(
        self, centre: Model, partners: dict[int, set[int]], others: set[int]
    ) -> None:
        """Bar each member, and then also what replaced it, for as long as something does."""
        starts, parents = [], self._problem.model_space.parents
        for member in (member for member in partners if member not in self._barred):
            starts.append(start := _without(centre, [member]))
            if offered := sorted(others | partners[member]):
                starts.append(Start((*start.members, *offered), start.barred, 0))
        # A product's stand-in has other parents, which its own would make singular.
        for parent in dict.fromkeys(chain(*(parents.get(member, ()) for member in centre))):
            starts.append(
                _without(centre, [parent, *(at for at in parents if parent in parents[at])])
            )
        for _ in range(_MOST_RIVALS_OF_A_MEMBER):
            barred = {}
            for start, rival in zip(starts, self._climbed(starts, centre), strict=True):
                new = tuple(at for at in rival if at not in centre)
                if new and self.found.get(rival, -np.inf) > self.found[centre] - RIVAL_WINDOW:
                    copies = (at for at in self.stepwise.near_copies(new) if at not in centre)
                    barred[start.barred[0]] = (*start.barred, *new, *copies)
            starts = [_without(centre, own) for own in barred.values()]

    def _climbed(self, starts: Sequence[Start], centre: Model) -> list[Model]:
        models = self.stepwise.climbed(starts, centre, self._last_work)
        # Those that the work did not reach are not worth scoring either.
        is_late = self.stepwise.work > self._last_work
        pairs = zip(models, starts, strict=True)
        return [
            own if is_late and own == start.members else self._noted(own) for own, start in pairs
        ]

    def _noted(self, members: Model) -> Model:
        """As much of a model as is possible, now in `found`."""
        if (model := tuple(sorted(set(members)))) not in self.found:
            model, log_posterior = self.stepwise.fitted(members)
            self.found[model] = log_posterior
        return model

    def _with_pairs(
        self, working: Problem, centre: Model, columns: Ints, inverse: Floats
    ) -> list[Start]:
        """Pairs that add to the centre, or to none or all but one of its columns, since a member
        may stand in for a pair's difference.
        """
        design, targets = working.gram, working.targets[0]
        slopes = inverse @ targets[columns]
        left_out = np.argsort(-(slopes**2) / inverse.diagonal())[:_MOST_LEFT_OUT]
        without = slopes - inverse[left_out] * (slopes / inverse.diagonal())[left_out, None]
        fits, rows = np.vstack([slopes, 0 * slopes, without]), design.rough_rows(columns)
        variances = np.maximum(1 - fits @ targets[columns], SINGULAR) / design.n
        products = targets.astype(rows.dtype) - fits.astype(rows.dtype) @ rows
        added, *replacing = self._pairs.best(products, _LEAST_PAIR_Z**2 * variances, _MOST_PAIRS)
        for pair in working.owners[added].tolist():
            self._noted((*centre, *pair))
            self._noted((*self.best, *pair))
        starts = [Start((*pair, *centre), (), 0) for pair in working.owners[added[:3]].tolist()]
        for barred, pairs in zip(
            ((), *zip(working.owners[columns[left_out]].tolist())), replacing, strict=True
        ):
            rest = _without(centre, barred).members
            starts += [
                Start((*pair, *rest), barred, 0)
                for pair in working.owners[pairs[:3]].tolist()
                if not {*pair} & {*barred}
            ]
        return starts

    def _note_neighbours(self, working: Problem, centre: Model) -> None:
        """A stand-in ranks the models one step away well, but may misjudge their evidence."""
        scored = scores.projections(working, [centre], 1)
        leaders = scores.leaders(working, scored, max(_MOST_NEIGHBOURS // len(scored.signs), 1) + 1)
        for column, own in zip(scored.left_out[:_MOST_NEIGHBOURS], leaders, strict=False):
            rest = tuple(at for at in centre if column < 0 or at != working.owners[column])
            for entering in ((), *zip(working.owners[own].tolist())):
                self._noted((*rest, *entering))

    def _full_model(self, working: Problem, centre: Model) -> tuple[list[int], dict[int, set[int]]]:
        """From one regression on all the columns, or on as many as the rows allow: the candidates
        that stand out, and the centre's members that others might replace, each with those others.
        """
        design, targets, columns = (
            working.gram,
            working.targets[0],
            _most_columns(working, centre),
        )
        if not np.array_equal(columns, self._full[0]):
            self._full = columns, _inverse_factor(working, columns)
        root, owners, is_whole = (
            self._full[1],
            working.owners[columns],
            len(columns) == (working.owners >= 0).sum(),
        )
        z, spread = root @ targets[columns], np.einsum("ij,ij->j", root, root)
        squared_t = (z @ root) ** 2 / spread * max(design.n - len(z), 1) / max(1 - z @ z, SINGULAR)
        inflation, partners = spread * design.diagonal[columns], dict[int, set[int]]()
        for at in sorted(np.flatnonzero(np.isin(owners, centre)), key=lambda at: -inflation[at]):
            if inflation[at] > _IRREPLACEABLE or not is_whole:
                own = partners.setdefault(int(owners[at]), set())
                if inflation[at] > _COLLINEAR:
                    partial = np.abs(root[:, at] @ root) / np.sqrt(spread[at] * spread)
                    closest = np.argsort(-partial)[:_MOST_PARTNERS]
                    close = owners[closest[partial[closest] > _LEAST_PARTIAL_CORRELATION]]
                    own.update({*close.tolist()} - {*centre})
        strong = np.argsort(-squared_t)[: np.count_nonzero(squared_t > _LEAST_FULL_T**2)]
        return owners[strong].tolist(), partners


def _most_columns(problem: Problem, centre: Model) -> Ints:
    """All, if the rows allow it and XᵀX is at hand. Otherwise the centre's, and the strongest."""
    design, usable, held = problem.gram, problem.owners >= 0, columns_in(problem, centre)
    if usable.sum() <= min(0.8 * design.n, _MOST_WHOLE_COLUMNS) and not design.unstored:
        return np.flatnonzero(usable)
    strength = np.where(usable, problem.targets[0] ** 2 / np.maximum(design.diagonal, SINGULAR), -1)
    strength[held] = np.inf
    count = max(int(min(_MOST_CHOSEN_COLUMNS, 0.8 * design.n, usable.sum())), len(held), 1)
    return np.sort(np.argpartition(-strength, count - 1)[:count])


def _inverse_factor(problem: Problem, columns: Ints) -> Floats:
    """L⁻¹, where LLᵀ is XᵀX with just enough ridge for collinear columns."""
    gram = problem.gram.block(columns, columns)
    gram[np.diag_indices(len(gram))] += 10 * SINGULAR
    kept, lower = independent(gram)
    root = np.eye(len(columns))
    root[np.ix_(kept, kept)] = inverse_of(lower)
    return root


def _without(model: Model, barred: Sequence[int]) -> Start:
    return Start(tuple(at for at in model if at not in barred), tuple(barred))
