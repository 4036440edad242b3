"""Iterated sure independence screening, for every group and training set together."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice
from math import ceil
from numbers import Integral

import numpy as np

from onescan.core.arrays import Floats
from onescan.core.errors import Error
from onescan.core.messages import Message, option
from onescan.core.names import without
from onescan.core.words import counted, listed
from onescan.models.marginals import training_marginals
from onescan.models.partial_correlation import clear_effects, partial_correlations, strongest
from onescan.scan.dataset import Dataset, TrainingSet
from onescan.scan.summarize import training_summaries
from onescan.summary.moments import check_squares
from onescan.summary.terms import Terms

MOST_ROUNDS = 20
# Forward selection looks at this many of each round's best.
POOL = 100


@dataclass
class Screening:
    """One training set's survivors: for each round, their correlations by name, best first."""

    rounds: list[dict[str, float]] = field(default_factory=list)
    # What the last round was conditioned on, besides `always`.
    picks: tuple[str, ...] = ()
    # Candidates with no correlation, or None if the response itself leaves nothing to explain.
    flat: list[str] | None = None

    @property
    def kept(self) -> list[str]:
        return [name for found in self.rounds for name in found]

    @property
    def pool(self) -> tuple[str, ...]:
        return tuple(name for found in self.rounds for name in [*found][:POOL])


def check_counts(name: str, keep: object, rounds: object) -> None:
    if isinstance(keep, bool) or not isinstance(keep, Integral) or keep < 1:
        raise Error(
            f"{option(name, form='{}')} must be the number of columns to keep, at least 1, "
            f"not {keep!r}."
        )
    most = min(int(keep), MOST_ROUNDS)
    if not isinstance(rounds, Integral) or not 1 <= int(rounds) <= most:
        raise Error(f"rounds must be a whole number from 1 to {most}, not {rounds!r}.")


def numeric_candidate_count(dataset: Dataset) -> int:
    plan = dataset.plan
    return len(plan.numbers) - len({*plan.responses, *dataset.plan.always}.difference(plan.factors))


def screenings(dataset: Dataset, keep: int, rounds: int) -> dict[TrainingSet, Screening]:
    """Each round keeps an equal share, given `always` and the clear effects found before it."""
    terms, given = Terms(dataset.plan.numbers), (dataset.y, *dataset.plan.always)
    fixed = without((*dataset.plan.responses, *dataset.plan.always), dataset.plan.factors)
    found: dict[TrainingSet, Screening] = {}
    for done in range(rounds):
        if done:
            _pick(dataset, found, len(terms.numbers) - len(fixed), done)
        picks = {part: screening.picks for part, screening in found.items()}
        for part, marginals in training_marginals(dataset, given, picks):
            check_squares(terms.numbers, marginals.squares)
            screening = found.setdefault(part, Screening())
            scores = partial_correlations(
                marginals, dataset.y, dataset.plan.always + screening.picks
            )
            if scores is not None:
                share = ceil((keep - len(screening.kept)) / (rounds - done))
                _add_round(screening, scores, terms, fixed, share)
    return found


def _add_round(
    screening: Screening, scores: Floats, terms: Terms, fixed: tuple[str, ...], share: int
) -> None:
    if screening.flat is None:
        flat = (terms.numbers[at] for at in np.flatnonzero(np.isnan(scores)))
        screening.flat = [name for name in flat if name not in fixed]
    # Passing over these is quicker than finding their places among very many names.
    taken = {*fixed, *screening.kept}
    best = (at for at in strongest(scores, share + len(taken)) if terms.numbers[at] not in taken)
    screening.rounds.append({terms.numbers[at]: float(scores[at]) for at in islice(best, share)})


def _pick(
    dataset: Dataset,
    found: Mapping[TrainingSet, Screening],
    count: int,
    at_least: int,
) -> None:
    # Conditioning on a useless column costs little, so each round takes one more even if unclear.
    given = (dataset.y, *dataset.plan.always)
    chosen_terms = {
        part: dataset.plan.terms.keep((*given, *screening.pool))
        for part, screening in found.items()
    }
    for part, sums in training_summaries(dataset, chosen_terms).items():
        found[part].picks = clear_effects(sums, dataset.y, dataset.plan.always, count, at_least)


def screening_notes(screening: Screening, dataset: Dataset, count: int) -> Iterable[str]:
    given = f", given {listed(dataset.plan.always)}" if dataset.plan.always else ""
    yield (
        f"Screening kept {len(screening.kept):,} of {counted(count, 'numeric candidate')}, "
        f"by absolute correlation with {dataset.y!r}{given}."
    )
    if screening.picks:
        yield (
            f"Each round after the first was also given the clear effects found so far: "
            f"in round {len(screening.rounds)}, {listed(screening.picks)}."
        )
    if screening.flat:
        why = f"constant, or explained by {option('always')}" if dataset.plan.always else "constant"
        yield Message(f"Left out {listed(screening.flat)}: {why}.")
    if factors := [name for name in dataset.plan.factors if name not in dataset.plan.always]:
        yield f"Factors are not ranked, and never screened out: {listed(factors)}."
