"""The search for second-order terms, run for every group and training fold together."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from onescan.api.reading import Reading
from onescan.core import memory
from onescan.core.errors import TooLargeError
from onescan.core.threads import in_flight
from onescan.models.products import Pair, PairScorer, Parents, Ranges, Scored, TermNames, best_of
from onescan.models.screening import Residual, clear_effects
from onescan.scan.passes import Held, Job, RowPasses, TrainingSet
from onescan.scan.run import Group
from onescan.scan.streamed import Streamed
from onescan.summary.design import Design
from onescan.summary.sums import Sums

MOST_PARENTS = 20_000
# Up to here every product is a candidate.
FEW_PRODUCTS = 2000
_ROUNDS = 3
_KEPT_EACH_ROUND = 300
_POOL = 100
_STRONG_EFFECTS = 20
_SMALL_TABLE_CELLS = 2**24
_BAND_BYTES = 2**30
_NARROWEST_BAND = 32


@dataclass
class PairSearch:
    """One case's search."""

    parents: Parents
    names: TermNames
    # The strongest first-order candidates, best first.
    leaders: tuple[str, ...]
    products: dict[str, Pair] = field(default_factory=dict)
    # The terms that are taken out of the response before products are scored.
    clear: tuple[str, ...] = ()

    @property
    def centres(self) -> dict[str, float]:
        return dict(zip(self.parents.names, self.parents.centres.tolist(), strict=True))

    def design(self, names: tuple[str, ...]) -> Design:
        """These variables and products, with the products' parents."""
        products = {name: self.products[name] for name in names if name in self.products}
        parents = (name for pair in products.values() for name in pair)
        variables = dict.fromkeys((*(name for name in names if name not in products), *parents))
        return Design(tuple(variables), products, self.centres)


def check_size(parents: int) -> None:
    if parents > MOST_PARENTS:
        raise TooLargeError(
            f"Products are searched among at most {MOST_PARENTS:,} columns, and there are "
            f"{parents:,}. Search among the most promising with `screen`, such as screen=2000."
        )


def searches(
    passes: RowPasses,
    reading: Reading,
    first_order: Mapping[Group, Design],
    chosen: Mapping[TrainingSet, set[str]],
    leaders: Mapping[TrainingSet, tuple[str, ...]],
) -> dict[TrainingSet, PairSearch]:
    """Each case's products of its `chosen` numbers and the `always` ones."""
    if isinstance(passes, Streamed) and passes.cells(first_order) <= _SMALL_TABLE_CELLS:
        passes = Held(passes.plan, passes.samples(first_order))
    parents = _parents(passes, first_order)
    columns = reading.rows_for("`interactions`").schema.names
    names = {group: TermNames(columns) for group in first_order}
    found = {}
    for case, kept in chosen.items():
        own = parents[case.group].keep(kept.union(reading.always))
        found[case] = search = PairSearch(own, names[case.group], leaders[case])
        if own.pair_count <= FEW_PRODUCTS:
            search.products = search.names.of(own.pairs())
    large = {
        case: search
        for case, search in found.items()
        if search.parents.pair_count > FEW_PRODUCTS and search.leaders
    }
    if large:
        _search(passes, reading, large)
    return found


def _parents(passes: RowPasses, first_order: Mapping[Group, Design]) -> dict[Group, Parents]:
    others = {*passes.plan.responses, *passes.plan.factors}
    numbers = {
        group: tuple(name for name in design.variables if name not in others)
        for group, design in first_order.items()
    }
    jobs = {TrainingSet(group): Job(Design(names), Ranges.of) for group, names in numbers.items()}
    parents = {}
    for case, ranges in passes.gather(jobs).items():
        row_counts, names = passes.row_counts(case.group), numbers[case.group]
        present = np.array([row_counts.used - row_counts.imputed.get(name, 0) for name in names])
        parents[case.group] = Parents.among(names, ranges, present)
    return parents


def _search(passes: RowPasses, reading: Reading, found: Mapping[TrainingSet, PairSearch]) -> None:
    """Strong terms hide weak ones, so a case is searched again while it finds new clear terms."""
    promising: dict[TrainingSet, tuple[str, ...]] = dict.fromkeys(found, ())
    for done in range(_ROUNDS):
        scorers = {}
        for case, sums in _pool_sums(passes, reading, found, promising).items():
            search, given = found[case], reading.always + found[case].clear
            count = search.parents.pair_count if done else len(reading.plan.numbers)
            more = clear_effects(sums, reading.y, given, count)
            if more or not done:
                search.clear += more
                residual = Residual.after(sums, reading.y, given + more)
                weight = sums.moments.weight
                scorers[case] = PairScorer(search.parents, residual, weight, _KEPT_EACH_ROUND)
        if not scorers:
            break
        promising = {}
        for case, best in _best_products(passes, found, scorers).items():
            named = found[case].names.of(pair for _, pair in best)
            found[case].products.update(named)
            promising[case] = tuple(named)[:_POOL]
    for search in found.values():
        effects = dict.fromkeys((*search.clear, *search.leaders))
        strong = [name for name in effects if name not in search.products][:_STRONG_EFFECTS]
        among = search.parents.keep({*strong, *reading.always[:_STRONG_EFFECTS]})
        search.products.update(search.names.of(among.pairs()))


def _pool_sums(
    passes: RowPasses,
    reading: Reading,
    found: Mapping[TrainingSet, PairSearch],
    promising: Mapping[TrainingSet, tuple[str, ...]],
) -> Mapping[TrainingSet, Sums]:
    given = (reading.y, *reading.always)
    designs = {
        case: found[case].design((*given, *found[case].clear, *found[case].leaders, *named))
        for case, named in promising.items()
    }
    return passes.sums(designs)


def _best_products(
    passes: RowPasses,
    found: Mapping[TrainingSet, PairSearch],
    scorers: Mapping[TrainingSet, PairScorer],
) -> Mapping[TrainingSet, Scored]:
    designs = {
        case: found[case].design((*scorer.parents.names, *scorer.residual.terms.variables))
        for case, scorer in scorers.items()
    }
    threads = passes.plan.threads
    if isinstance(passes, Held):
        return passes.gather(
            {
                case: Job(designs[case], partial(scorer.best_in_rows, threads=threads))
                for case, scorer in scorers.items()
            }
        )
    best: dict[TrainingSet, Scored] = {case: [] for case in scorers}
    for band in _bands([len(scorer.parents.names) for scorer in scorers.values()], threads):
        jobs = {
            case: Job(designs[case], partial(scorer.band_sums, band))
            for case, scorer in scorers.items()
        }
        for case, sums in passes.gather(jobs).items():
            more = scorers[case].best_in_sums(sums, band.start, band.start)
            best[case] = best_of(best[case] + more, _KEPT_EACH_ROUND)
    return best


def _bands(widths: list[int], threads: int) -> list[slice]:
    """The first parents whose pairs are summed in one pass, so that memory stays bounded."""
    each = 24 * sum(widths) * (in_flight(threads) + threads + 1)
    step = max(_NARROWEST_BAND, _BAND_BYTES // each)
    way_out = "Use fewer threads, groups or folds, or keep fewer columns with `screen`."
    memory.require(each * min(step, max(widths)), "The search for products", way_out)
    return [slice(start, start + step) for start in range(0, max(widths), step)]
