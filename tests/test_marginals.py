import operator
import pickle
from functools import reduce

import numpy as np
import pytest

from onescan.summary.plan import Plan
from onescan.summary.rows import Rows
from onescan.summary.statistic import Marginals
from onescan.summary.terms import Terms

NUMBERS = ("a", "b", "c", "d", "y")


@pytest.mark.parametrize("shift", [0, 1e9])
@pytest.mark.parametrize("block_rows", [1, 7, 60])
def test_merged_blocks_equal_brute_force(shift, block_rows):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(5, 60)) + shift
    values[:4][rng.random((4, 60)) < 0.2] = np.nan
    values[0, :15] = values[1, :15] = np.nan  # Whole blocks with no value at all.
    values[3] = np.where(np.isnan(values[3]), np.nan, shift + 0.1)
    weights, codes = rng.uniform(0.5, 3, 60), np.sort(rng.integers(0, 3, 60))
    rows = Rows(Terms(NUMBERS, {"f": ("p", "q", "r")}), values, {"f": codes}, weights)
    plan = Plan(NUMBERS, ("f",), ("y",), missing="mean")
    of_rows = pickle.loads(pickle.dumps(Marginals(plan, ("y", "a", "f")))).of
    blocks = [rows.take(slice(at, at + block_rows)) for at in range(0, 60, block_rows)]

    found = reduce(operator.add, map(of_rows, blocks)).imputed()

    plain = np.vstack([values - shift, codes == np.arange(3)[:, None]])
    means = np.nan_to_num(plain) @ weights / (~np.isnan(plain) @ weights)
    centred = np.nan_to_num(plain - means[:, None])
    scatter, given = centred * weights @ centred.T, [4, 0, 5, 6, 7]
    np.testing.assert_allclose(found.mean, means[:5] + shift, rtol=1e-15, atol=1e-14)
    np.testing.assert_allclose(found.squares, scatter.diagonal()[:5], atol=1e-10)
    # A mean put in a gap is itself rounded, to about 1e-7 at 1e9.
    close = {"atol": 1e-5 if shift else 1e-11}
    np.testing.assert_allclose(found.products, scatter[:5, given], **close)
    np.testing.assert_allclose(found.given.moments.scatter, scatter[np.ix_(given, given)], **close)
    assert found.squares[3] == 0
