"""What the default sampler learns between rounds: its proposals, and approximate PIPs."""

from collections.abc import Sequence

import numpy as np

from onescan.core.arrays import Floats, Ints
from onescan.models.selection.kernels.spares import NONE
from onescan.models.selection.kernels.state import Scope
from onescan.models.selection.mcmc import proposals
from onescan.models.selection.mcmc.chains import Batch
from onescan.models.selection.mcmc.modes import ModeSearch
from onescan.models.selection.mcmc.scores import Model
from onescan.models.selection.problem import Problem

# The less that the outcomes say of a latent response, the slower are the moves given it. At this
# share of its information, reversible jumps get as much work as they do, and at most twice that.
_EVEN_INFORMATION = 0.08
# An approximate PIP counts as much as this many steps in the model, which is some 30 entries.
_PRIOR_STEPS = 100.0
_MOST_TRUSTED_STEPS = 2e6


class Tuning:
    def __init__(self, problem: Problem, everything: Scope, search: ModeSearch) -> None:
        self._problem, self._everything, self._search = problem, everything, search
        self._approximate: Floats | None = None

    def learn(self, pip: Floats, draws: Sequence[Model]) -> None:
        """New proposals, from the PIPs so far and from some recent draws."""
        claims = pip
        if self._problem.latent is not None or proposals.has_tail(self._problem, pip):
            gaussians = self._search.stepwise.working_problems(self._search.best)
            each = [proposals.approximate_pips(gaussian, draws) for gaussian in gaussians]
            earlier = each[-1] if self._approximate is None else self._approximate
            self._approximate = (earlier + each[-1]) / 2
            claims = np.maximum(np.maximum(pip, self._approximate), each[0] / 2)
        self.proposals = proposals.proposals_for(self._problem, self._everything, pip, claims)
        self._size = float(pip @ self._problem.model_space.widths)

    def smoothed(self, pip: Floats, batches: Sequence[Batch]) -> Floats:
        """A candidate that seldom entered gets mostly its approximate PIP, scaled so that all such
        candidates keep the total that the chains gave them.
        """
        spares = self.proposals.spares
        if self._approximate is None or not spares.steps:
            return pip
        tail: Ints = spares.lone_candidate[spares.lone_candidate != NONE]
        tail = tail[self.proposals.working_set.place_of_candidate[tail] < 0]
        steps = min(
            spares.steps / spares.interval * sum(batch.passes for batch in batches),
            _MOST_TRUSTED_STEPS,
        )
        unit, seen, expected = _PRIOR_STEPS / steps, pip[tail], self._approximate[tail]
        shares = (1 + (np.maximum(seen, expected) / unit) ** 2) ** -1
        rest = sum(batch.rest for batch in batches) / sum(batch.sweeps for batch in batches)
        scale = (shares @ seen + rest + unit / 10) / (shares @ expected + unit / 10)
        pip = pip.copy()
        pip[tail] = np.minimum(seen + shares * (scale * expected - seen), 1)
        return pip

    def reversible_share(self) -> float:
        if self._problem.latent is None:
            return 0.0
        rows, columns = len(self._problem.latent.side), len(self.proposals.working_set.columns)
        one_pass = rows * (20 + columns / 8) + 20 * columns + 1000
        jump = 25 * (rows * (40 + self._size**2 / 6) + 500)
        return min(
            min(_EVEN_INFORMATION / self._search.stepwise.information, 2) * one_pass / jump, 0.5
        )
