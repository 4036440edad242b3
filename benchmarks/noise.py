"""How often selection with defaults believes in a variable, when the response is pure noise."""

from cases import planted
from measure import is_quick, print_table

import onescan


def pure_noise(n: int, p: int, runs: int, options: dict) -> list[object]:
    converged = believed = doubted = 0
    for seed in range(runs):
        result = onescan.select(planted(n, p, 0, seed=seed), "y", **options)
        converged += result.converged
        believed += result.converged and bool(result.median_model)
        doubted += not result.converged and bool(result.median_model)
    return [n, f"{p:,}", runs, converged, believed, doubted]


def main() -> None:
    cases = [(30, 3000, 20, {}), (248, 3000, 300, {})]
    if is_quick(__doc__):
        cases = [(n, 200, 2, {"sweeps": 100}) for n, *_ in cases]
    header = ["n", "p", "Runs", "Converged", "A PIP over 0.5, converged", "The same, not converged"]
    print_table("Pure noise", header, (pure_noise(*case) for case in cases))


if __name__ == "__main__":
    main()
