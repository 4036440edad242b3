"""F tests of several coefficients at once, under a sandwich covariance."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.linalg import null_space, solve_triangular

from onescan.core.arrays import Floats, Ints
from onescan.core.threads import Value, interruptible, single_threaded_blas
from onescan.models.cholesky import PANEL, independent, standardise
from onescan.models.columns import FittedColumns
from onescan.models.inference import Inference, JointTests
from onescan.models.relations import Relations
from onescan.models.small_samples import (
    UNDERSTATED,
)


class FTest(NamedTuple):
    """`df` is the denominator's. Only Rao and Scott's test has `effective` restrictions."""

    f: float
    p: float
    restrictions: int
    df: float
    effective: float | None = None


@single_threaded_blas()
def joint_tests(
    columns: FittedColumns,
    slopes: Floats,
    inverse: Floats,
    variance: float,
    relations: Relations | None,
    kept: Ints,
    is_linear: bool,
    inference: Inference,
) -> JointTests:
    n, terms, df, clusters = columns.weight, columns.terms, inference.df, inference.clusters
    scaled, aliased = list[str](), aliased_slopes(columns, kept, relations)

    def test(name: str, tested: Sequence[int]) -> tuple[float, float]:
        places, basis = estimable_part(columns, kept, aliased, tested)
        own = slopes[places - 1], basis, inverse[np.ix_(places - 1, places - 1)], variance
        found = sandwich_test(inference, n, places, *own)
        scaled.extend([name] * (found.effective is not None and found.restrictions > 1))
        return found.f, found.p

    factor_tests = {name: test(repr(name), terms.columns_of(name)) for name in terms.tested}
    untestable = any(np.isnan(f) for f, _ in factor_tests.values()) and (df == 0).any()
    model_test = (np.nan, np.nan) if untestable else test("the model", range(terms.width))
    if not scaled:
        return JointTests(model_test, factor_tests)
    note = (
        f"The {'F' if is_linear else 'joint'} test of {' and of '.join(scaled)} is Rao and "
        f"Scott's, as a Wald test would need more {'cluster' if clusters else 'row'}s for each "
        "coefficient."
    )
    return JointTests(model_test, factor_tests, (note,))


def sandwich_test(
    inference: Inference,
    n: float,
    places: Ints,
    deviations: Floats,
    basis: Floats | None,
    inverse: Floats,
    variance: float,
) -> FTest:
    """That the `deviations` of the estimates at `places` are 0, or the combinations in `basis`.

    Their classical covariance is `variance` · `inverse`.
    """
    plain = _in_basis(basis, inverse)
    tested = deviations if basis is None else deviations @ basis

    def test(robust: Floats) -> FTest:
        if inference.errors != "robust":
            # Few rows' residuals understate their variance, and a lone row's shows none of it.
            df = inference.df[places]
            factors = np.where(df < inference.df[0], np.sqrt(1 + 1 / np.maximum(df, 1)), 1)
            lone = np.diag((df == 0) * variance * inverse.diagonal())
            robust = robust * factors * factors[:, None] + lone
        return _wald_or_rao_scott(inference, n, places, tested, _in_basis(basis, robust), plain)

    robust = inference.covariance[own := np.ix_(places, places)]
    robust += np.diag(robust.diagonal() * (inference.widening[places] ** 2 - 1))
    found = test(robust)
    # A two-way variance can fall in a direction that no one coefficient shows.
    each_way = [one for way in inference.one_way if (one := test(way[own])).f >= 0]
    weaker = max(each_way, key=lambda one: one.p, default=found)
    # A negative eigenvalue shows as no Wald test, or as under one effective restriction.
    if found.effective is not None and (weaker.effective is None or found.effective < 1 - 1e-9):
        return weaker
    return found if found.f <= UNDERSTATED * weaker.f or found.p >= weaker.p else weaker


def _in_basis(basis: Floats | None, square: Floats) -> Floats:
    return square if basis is None else basis.T @ square @ basis


def _wald_or_rao_scott(
    inference: Inference,
    n: float,
    places: Ints,
    deviations: Floats,
    robust: Floats,
    inverse: Floats,
) -> FTest:
    own, whole, clusters = inference.df[places], inference.df[0], inference.clusters
    if not (count := len(deviations)) or (clusters and (own == 0).mean() > 0.5):
        return FTest(np.nan, np.nan, count, np.nan)
    # The Wald test inverts V, which takes many rows or clusters for each thing tested.
    is_ample = own.min() == whole and count**1.5 <= min(clusters.values(), default=2 * n) / 2
    if is_ample and (f := unless_small(partial(wald_f, deviations, robust), robust)) is not None:
        return FTest(f, float(special.fdtrc(count, whole, f)), count, whole)
    f, effective = unless_small(partial(_rao_scott, deviations, robust, inverse), robust)
    df = min(own.sum(), whole)
    return FTest(f, float(special.fdtrc(effective, df, f)), count, df, effective)


def aliased_slopes(
    columns: FittedColumns, kept: Ints, relations: Relations | None
) -> dict[int, Floats]:
    """Each aliased column's slopes on the kept ones, with rounding error set to 0."""
    lengths, aliased = np.sqrt(columns.squares), {}
    for members, weights, _ in relations or ():
        slopes, sizes = np.zeros(len(lengths)), abs(weights) * lengths[members]
        slopes[members] = -weights * (sizes > 1e-6 * sizes[0])
        aliased[int(members[0])] = slopes[kept]
    return aliased


def estimable_part(
    columns: FittedColumns, kept: Ints, aliased: Mapping[int, Floats], tested: Sequence[int]
) -> tuple[Ints, Floats | None]:
    """The places of these columns' estimates, after the intercept's 0.

    Under aliasing, also the combinations of them that the model without the columns cannot match.
    """
    places, own = np.flatnonzero(np.isin(kept, tested)), set(tested)
    lengths = np.sqrt(columns.squares[kept[places]])
    matched = [slopes[places] * lengths for column, slopes in aliased.items() if column not in own]
    if not (matched := [one / abs(one).max() for one in matched if one.any()]):
        return 1 + places, None
    basis = null_space(np.array(matched), 1e-8)
    return 1 + places, basis * (abs(basis).max(axis=1, initial=0) > 1e-8)[:, None] * lengths[
        :, None
    ]


def wald_f(estimates: Floats, covariance: Floats) -> float | None:
    """bᵀV⁻¹b / q, unless V is singular."""
    kept, lower = independent(standardise(covariance.copy()))
    if len(kept) < len(estimates):
        return None
    z = solve_triangular(lower, estimates / np.sqrt(covariance.diagonal()), lower=True)
    return float(z @ z / len(z))


def _rao_scott(estimates: Floats, covariance: Floats, inverse: Floats) -> tuple[float, float]:
    """The classical sum of squares over its robust mean, and Satterthwaite's degrees of freedom."""
    scale = np.sqrt(inverse.diagonal())
    kept, lower = independent(standardise(inverse.copy()))
    whitened = partial(solve_triangular, lower, lower=True, check_finite=False)
    z = whitened((estimates / scale)[kept])
    effects = whitened(whitened((covariance / scale / scale[:, None])[np.ix_(kept, kept)]).T)
    if not (trace := float(effects.trace())) > 0:
        return np.nan, np.nan
    return float(z @ z / trace), 1 / float(np.sum((effects / trace) ** 2))


def unless_small(work: Callable[[], Value], square: Floats) -> Value:
    """Interruptible, unless starting a thread would take longer than the work on this matrix."""
    return work() if len(square) <= PANEL else interruptible(work)
