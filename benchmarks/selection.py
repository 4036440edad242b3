"""The sampler's and enumeration's rates, beside BMS and BAS."""

from functools import partial

import numpy as np
from cases import planted, second_paper
from measure import best_times, is_quick, print_table
from peers import NOT_RUN, bas, bms

import onescan


def row(work: str, ours: float, peer: str, theirs: float | None) -> list[str]:
    against = [NOT_RUN, ""] if theirs is None else [f"{theirs:,.0f}", f"{ours / theirs:,.0f}"]
    return [work, f"{ours:,.0f}", peer, *against]


def papers_workload(sweeps: int) -> list[str]:
    frame, priors = second_paper()
    summary = onescan.summarize(frame)
    select = partial(onescan.select, summary, "y", sampler="gibbs", chains=1, threads=1, **priors)
    trial = select(sweeps=sweeps // 10)
    (seconds,) = best_times(partial(select, sweeps=sweeps))
    start = [frame.columns.get_loc(name) for name in trial.draws[len(trial.draws) - 1]]
    theirs = bms.updates_per_second(frame, float(priors["prior"][2:]), start, 2 * sweeps)
    size = np.mean(trial.draws.sizes)
    work = f"Gibbs updates: n=248, d=2,000, {size:.0f} in, {sweeps:,} sweeps in {seconds:.1f} s"
    return row(work, 2000 * sweeps / seconds, "BMS", theirs)


def enumeration_rate(p: int, prior: str, threads: int) -> float:
    options = {"prior": prior, "model_prior": "uniform", "sampler": "exact", "threads": threads}
    (seconds,) = best_times(partial(onescan.select, planted(100, p, 5), "y", **options), repeats=7)
    return 2**p / seconds


def two_threads(sweeps: int) -> list[str]:
    frame, priors = second_paper()
    select = partial(onescan.select, onescan.summarize(frame), "y", sweeps=sweeps, **priors)
    one, two = best_times(partial(select, threads=1), partial(select, threads=2), repeats=5)
    return [f"4 chains of {sweeps:,} sweeps", f"{one:.1f}", f"{two:.1f}", f"{one / two:.2f}"]


def main() -> None:
    quick = is_quick(__doc__)
    small, large, listed = (10, 12, 2**10) if quick else (20, 25, 2**19)
    theirs = bms.models_per_second(planted(100, small, 5))
    rows = [
        papers_workload(300 if quick else 30_000),
        row(
            f"Models: p={small}, `g:n`, one core", enumeration_rate(small, "g:n", 1), "BMS", theirs
        ),
    ]
    for prior in ("g:n", "zellner-siow"):
        theirs = bas.models_per_second(planted(100, large, 5), prior, listed)
        ours = enumeration_rate(large, prior, 2)
        rows.append(row(f"Models: p={large}, `{prior}`, two cores", ours, "BAS", theirs))
    print_table("Rates", ["Work", "onescan, a second", "Peer", "Peer, a second", "Ratio"], rows)
    header = ["Work", "Seconds, one thread", "Two threads", "Ratio"]
    print_table("Chains on threads", header, [two_threads(20 if quick else 1500)])


if __name__ == "__main__":
    main()
