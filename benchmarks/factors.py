"""Selection with defaults beside factors of very many levels. Times include the scan."""

from measure import in_new_process, is_quick, print_table

# Each factor's levels and the SD of its effects, the numeric candidates, and any options.
CASES = {
    "One that does not matter": ([(4000, 0)], 10, {}),
    "One that matters": ([(4000, 1)], 10, {}),
    "Beside 100 numbers": ([(4000, 1)], 100, {}),
    "Two that matter": ([(4000, 1), (1000, 1)], 10, {}),
    "Ten, of which five matter": ([(300, 0.5), (300, 0)] * 5, 10, {}),
    "One in `always`": ([(4000, 1)], 10, {"always": "f0"}),
    "With 5 folds": ([(4000, 1)], 10, {"folds": 5}),
}

JOB = """
import time, numpy, pandas, onescan
rng = numpy.random.default_rng(0)
table = pandas.DataFrame(rng.standard_normal(({rows}, {numbers}))).add_prefix("x")
y, planted = table.x0 + table.x1 + rng.standard_normal({rows}), set()
for at, (levels, effect) in enumerate({factors}):
    table[f"f{{at}}"] = codes = rng.integers(levels, size={rows})
    y += effect * rng.standard_normal(levels)[codes]
    planted |= {{f"f{{at}}"}} if effect else set()
for sampler in ("exact", "swap"):
    onescan.select(rng.normal(size=(50, 5)), "x0", sampler=sampler, sweeps=2)
start = time.perf_counter()
found = onescan.select(table.assign(y=y), "y", factors="f*", **{options})
result = {{
    "seconds": time.perf_counter() - start,
    "converged": found.converged,
    "right": {{name for name in found.median_model if name[0] == "f"}}
    == planted.intersection(found.inclusion.index),
}}
"""


def one(name: str, shrink: int) -> list[object]:
    factors, numbers, options = CASES[name]
    factors = [(max(levels // shrink, 110), effect) for levels, effect in factors]
    job = JOB.format(rows=100_000 // shrink, numbers=numbers, factors=factors, options=options)
    run = in_new_process(job)
    levels = " and ".join(dict.fromkeys(f"{levels:,}" for levels, _ in factors))
    answers = ("yes" if run[key] else "no" for key in ("converged", "right"))
    return [name, levels, *answers, f"{run['seconds']:.1f}", f"{run['peak_mb'] / 1000:.2f}"]


def main() -> None:
    shrink = 20 if is_quick(__doc__) else 1
    header = ["Factors", "Levels", "Converged", "Planted factors alone", "Seconds", "Peak GB"]
    print_table(f"n={100_000 // shrink:,}", header, (one(name, shrink) for name in CASES))


if __name__ == "__main__":
    main()
