"""The data that selection works on: every candidate, or those that screening keeps."""

from collections.abc import Iterator, Mapping
from itertools import chain

from onescan.api.interactions import PairSearch, check_size, searches
from onescan.api.reading import Reading
from onescan.api.screening import (
    POOL,
    check_counts,
    numeric_candidate_count,
    passes_over,
    screening_notes,
    screenings,
)
from onescan.core.errors import Error
from onescan.core.names import without
from onescan.core.threads import single_threaded_blas
from onescan.core.words import counted, listed
from onescan.models.candidates import Candidates
from onescan.scan.hold import samples
from onescan.scan.passes import RowPasses, TrainingSet, training_sets
from onescan.scan.run import Group
from onescan.summary.design import Design
from onescan.summary.sample import Sample
from onescan.summary.summary import Summary

_WAY_OUT = "Keep the most promising columns with `screen`, such as screen=2000, or name fewer."


def candidates(
    reading: Reading, *, screen: int | None, rounds: int, interactions: bool, hold: bool = False
) -> Mapping[Group, Candidates]:
    """Each group's candidates. With `hold`, their data is always rows."""
    if screen is not None:
        check_counts("screen", screen, rounds)
    elif rounds != 1:
        raise Error("Rounds repeat the screening, which needs `screen`: how many columns to keep.")
    if hold:
        reading.rows_for("This family")
    count = numeric_candidate_count(reading)
    keep = screen if screen is not None and screen < count else None
    if interactions:
        reading.rows_for("`interactions`")
        check_size((keep or count) + len(set(reading.always) - set(reading.plan.factors)))
    if keep is None and not interactions:
        return _all(reading, hold)
    with single_threaded_blas():
        return _Choice(reading, keep, rounds).made(interactions, hold)


def _all(reading: Reading, hold: bool) -> dict[Group, Candidates]:
    plan = reading.plan
    data = (
        samples(reading.rows_for("This family"), plan, _WAY_OUT)
        if hold
        else reading.smallest_form(_WAY_OUT, read_only=True)
    )
    chosen = first_order(reading)
    return {
        group: Candidates(made, chosen, (chosen,) * plan.folds, len(chosen))
        for group, made in data.items()
    }


def first_order(reading: Reading) -> tuple[str, ...]:
    return without(reading.plan.variables, reading.plan.responses + reading.always)


class _Choice:
    """What each group and training fold chooses: first variables, and then their products."""

    def __init__(self, reading: Reading, keep: int | None, rounds: int) -> None:
        self._reading, self._screened = reading, keep is not None
        self._passes = passes_over(reading, several=True)
        self._candidates = first_order(reading)
        self._numeric_count = numeric_candidate_count(reading)
        # With no screening, one round still finds the strongest main effects for the products.
        self._screenings = screenings(self._passes, reading, keep or POOL, rounds if keep else 1)
        factors, everything = reading.plan.factors, set(self._candidates)
        self._chosen = {
            case: {*screening.kept, *factors} if keep else everything
            for case, screening in self._screenings.items()
        }
        self._searches: Mapping[TrainingSet, PairSearch] = {}

    def made(self, interactions: bool, hold: bool) -> dict[Group, Candidates]:
        passes = self._passes
        designs = {
            case.group: self._design(case.group) for case in self._chosen if case.without is None
        }
        if interactions:
            assert isinstance(passes, RowPasses)
            leaders = {case: screening.pool for case, screening in self._screenings.items()}
            self._searches = searches(passes, self._reading, designs, self._chosen, leaders)
            designs = {group: self._with_products(group, designs[group]) for group in designs}
        narrow = passes.samples if hold and isinstance(passes, RowPasses) else passes.narrowed
        data = narrow(designs)
        return {group: self._record(group, designs[group], data[group]) for group in designs}

    def _design(self, group: Group) -> Design:
        plan = self._reading.plan
        chosen = (self._chosen[case] for case in training_sets(group, plan))
        wanted = set(chain(plan.responses, self._reading.always, *chosen))
        return Design(tuple(name for name in plan.variables if name in wanted))

    def _with_products(self, group: Group, design: Design) -> Design:
        products, centres = {}, {}
        for case in training_sets(group, self._reading.plan):
            products.update(self._searches[case].products)
            centres.update(self._searches[case].centres)
        parents = chain.from_iterable(products.values())
        return Design(design.variables, products, {name: centres[name] for name in parents})

    def _record(self, group: Group, design: Design, data: Summary | Sample) -> Candidates:
        chosen = [self._terms(case, design) for case in training_sets(group, self._reading.plan)]
        return Candidates(
            data,
            chosen[0],
            tuple(chosen[1:]),
            len(self._candidates),
            design.products,
            design.centres,
            self._product_count(TrainingSet(group)) if self._searches else 0,
            tuple(self._notes(TrainingSet(group), design)),
        )

    def _terms(self, case: TrainingSet, design: Design) -> tuple[str, ...]:
        chosen, always = self._chosen[case], self._reading.always
        variables = (name for name in design.variables if name in chosen and name not in always)
        return (*variables, *(self._searches[case].products if self._searches else ()))

    def _product_count(self, case: TrainingSet) -> int:
        """Screened-out columns are not looked at again, so each is taken to have a square."""
        parents, screening = self._searches[case].parents, self._screenings[case]
        if not self._screened:
            return parents.pair_count
        others = self._numeric_count - len(screening.kept) - len(screening.flat or ())
        return parents.pair_count + others * len(parents.names) + others * (others + 1) // 2

    def _notes(self, case: TrainingSet, design: Design) -> Iterator[str]:
        if self._screened:
            yield from screening_notes(self._screenings[case], self._reading, self._numeric_count)
            used = {*design.variables, self._reading.plan.weights}
            if gapped := [
                name for name in self._passes.row_counts(case.group).gaps if name not in used
            ]:
                yield (
                    "Screening and the fit use the same rows, so gaps cost rows even in columns "
                    f'that were screened out: {listed(gapped)}. missing="mean" keeps those rows.'
                )
        if self._searches:
            search = self._searches[case]
            kept, searched = len(search.products), search.parents.pair_count
            among = f"{counted(len(search.parents.names), 'column')}"
            share = f"All {kept:,}" if kept == searched else f"The best {kept:,} of {searched:,}"
            yield f"{share} products and squares of {among} are candidates."
