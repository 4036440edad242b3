import pickle
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
import pytest
from screening_cases import noise, partial_correlations, with_hidden_marker

import onescan
from onescan.models import interactions
from onescan.models.candidates import candidates
from onescan.scan.clean import fold_of
from onescan.scan.open import open_dataset
from onescan.sources.base import Source
from onescan.summary.rows import Rows


def choose(data, *, screen=None, rounds=1, products=False, hold=False, **options):
    roles = {name: options.pop(name, None) for name in ("always", "folds")}
    dataset = open_dataset(data, None, options, responses=("y",), **roles)
    found = candidates(dataset, screen=screen, rounds=rounds, interactions=products, hold=hold)
    return found if "by" in options else found[()]


def assert_data_is(found, table, weights=None):
    """The data's covariance is that of the table's columns and their centred products."""
    built = {}
    for name, (a, b) in found.data.terms.products.items():
        for parent in (a, b):
            mean = np.average(table[parent], weights=weights)
            assert found.data.terms.centres[parent] == pytest.approx(mean)
        built[name] = (table[a] - found.data.terms.centres[a]) * (
            table[b] - found.data.terms.centres[b]
        )
    table = table.join(pd.DataFrame(built, table.index))
    data, names = found.data, list(found.data.terms.numbers)
    if isinstance(data, Rows):
        covariance = np.cov(data.values, aweights=data.weights, ddof=0)
    else:
        covariance = data.moments.scatter[: len(names), : len(names)] / data.n
    expected = np.cov(table[names].to_numpy().T, aweights=weights, ddof=0)
    np.testing.assert_allclose(covariance, expected, atol=1e-9)


def folds_of(table, count):
    return fold_of(np.arange(1, len(table) + 1), count, 0)


def test_without_screening_every_variable_is_chosen():
    table = noise(30, 3)[0].assign(arm=["a", "b"] * 15)
    found = choose(table, always="x1", factors="arm", folds=2)
    assert found.chosen == ("x0", "x2", "arm")
    assert found.chosen_without_fold == (found.chosen,) * 2
    assert found.count == 3
    assert isinstance(choose(table, hold=True).data, Rows)


@pytest.mark.parametrize("form", ["tall", "wide", "summary", "held"])
def test_each_fold_is_screened_on_its_training_rows(form):
    table, rng = noise(90, 1200 if form == "wide" else 40)
    whole = table.assign(arm=rng.choice(["a", "b"], 90))
    data = onescan.summarize(whole, factors="arm", folds=3) if form == "summary" else whole
    found = choose(data, screen=5, always="x0", factors="arm", folds=3, hold=form == "held")
    parts = [table, *(table[folds_of(table, 3) != fold] for fold in range(3))]
    expected = [{*partial_correlations(part, ["x0"]).index[:5], "arm"} for part in parts]
    assert [set(names) for names in (found.chosen, *found.chosen_without_fold)] == expected
    assert set(found.data.terms.variables) == {"x0", "y"}.union(*expected)
    assert found.count == table.shape[1] - 1
    assert_data_is(found, table)
    if isinstance(found.data, Rows):
        in_first = found.data.keep(["y"]).values[0, found.data.folds == 0].mean()
    else:
        assert form != "held"
        in_first = found.data.folds[0].keep(["y"]).moments.mean[0]
    assert in_first == pytest.approx(table.y[folds_of(table, 3) == 0].mean())


def test_every_fold_finds_a_hidden_marker():
    found = choose(with_hidden_marker(150, 300), screen=10, rounds=2, folds=3)
    assert all({"x0", "x1"} <= set(names) for names in (found.chosen, *found.chosen_without_fold))


@pytest.mark.parametrize("width", [20, 300, 1200])
def test_gaps_in_screened_out_columns_drop_the_same_rows(width):
    table, _ = noise(60, width)
    table["y"] += 3 * table.x1 + 3 * table.x2
    table.iloc[:5, 9:-1] = np.nan
    found = choose(table, screen=2)
    assert found.chosen == ("x1", "x2")
    assert (found.data.n, found.data.row_counts.dropped, found.data.row_counts.missing["x9"]) == (
        55,
        5,
        5,
    )
    assert "screened out: 'x9'" in " ".join(found.notes)
    assert_data_is(found, table.dropna())
    filled = choose(table, screen=2, missing="mean").data
    assert (filled.n, filled.row_counts.imputed) == (60, {})


@pytest.mark.parametrize("hold", [False, True])
def test_few_products_are_all_candidates(hold):
    table, rng = noise(9000, 2)
    table = table.assign(x0=table.x0 + 50, sex=rng.integers(0, 2, 9000) * 1.0, flat=2.0)
    table = table.assign(arm=rng.choice(["a", "b"], 9000), w=rng.uniform(1, 2, 9000))
    table.loc[::7, "sex"] = table.loc[::5, "x1"] = np.nan
    options = {"always": "x0", "factors": "arm", "weights": "w", "missing": "mean"}
    found = choose(table, products=True, hold=hold, **options)
    terms = ("x0^2", "x0:x1", "x0:sex", "x1^2", "x1:sex")
    assert found.chosen == ("x1", "sex", "flat", "arm", *terms)
    assert (found.count, found.product_count) == (4, 5)
    means = {
        name: np.ma.average(np.ma.masked_invalid(table[name]), weights=table.w)
        for name in ("x1", "sex")
    }
    assert_data_is(found, table.fillna(means), table.w)


def test_each_group_has_its_own_centres():
    table, rng = noise(200, 3)
    table["g"] = rng.integers(0, 2, 200)
    table["x0"] += 10 * table.g
    table.loc[:1, ["g", "y"]] = [[2, 5.0], [3, np.nan]]
    found = choose(table, products=True, screen=2, by="g", folds=2)
    assert [found[(group,)].data.n for group in (2, 3)] == [1, 0]
    for group in (0, 1):
        assert len(found[(group,)].chosen) == 2 + 3
        assert_data_is(found[(group,)], table[table.g == group])


def test_a_products_name_is_never_taken():
    table = noise(30, 5)[0].set_axis(["a", "b", "a:b", "b:c", "c", "y"], axis=1)
    found = choose(table, products=True)
    assert len(set(found.chosen)) == 5 + 15
    assert found.data.terms.products["a:b'"] == ("a", "b")
    assert {found.data.terms.products["a:b:c"], found.data.terms.products["a:b:c'"]} == {
        ("a", "b:c"),
        ("a:b", "c"),
    }


@pytest.fixture(params=["held", "streamed"])
def either_way(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr(interactions, "_SMALL_TABLE_CELLS", 0)
        monkeypatch.setattr(interactions, "_BAND_BYTES", 0)


def test_the_search_keeps_what_brute_force_ranks_best(either_way):
    table, rng = noise(400, 70)
    table = table.assign(x5=table.x5**2, arm=rng.choice(["a", "b", "c"], 400))
    table["y"] += 2 * table.x3 + table.x0 + 3 * (table.arm == "b")
    weights = rng.uniform(0.5, 1.5, 400)
    options = {"always": ["x0", "arm"], "factors": "arm", "weights": "w"}
    found = choose(table.assign(w=weights), products=True, **options)

    basis = pd.get_dummies(table[["x0", "x3", "arm"]]).to_numpy(float)
    root = np.sqrt(weights)
    residual = table.y - basis @ np.linalg.lstsq(basis * root[:, None], table.y * root)[0]
    numbers = table.filter(like="x")
    centred = numbers - np.average(numbers, axis=0, weights=weights)
    built = {
        f"{a}^2" if a == b else f"{a}:{b}": centred[a] * centred[b]
        for a, b in combinations_with_replacement(numbers, 2)
    }
    best = partial_correlations(pd.DataFrame({**built, "y": residual}), weights=weights)
    assert list(found.data.terms.products)[:300] == list(best.index[:300])
    assert {"x0:x3", "x3^2"} <= set(found.chosen)
    assert found.product_count == len(built)
    assert_data_is(found, table, weights)


def test_a_pure_interaction_among_500_variables_is_kept():
    table, _ = noise(250, 500)
    table["y"] += 0.6 * table.x17 * table.x444
    found = choose(table, products=True)
    assert {"x17:x444", "x17", "x444"} <= set(found.chosen)
    assert len(found.data.terms.products) < 1500


def test_a_strong_product_does_not_hide_a_weak_one(either_way):
    table, _ = noise(250, 150)
    table["y"] += 30 * table.x1 * table.x2 + 0.7 * table.x100 * table.x140
    assert {"x1:x2", "x100:x140"} <= set(choose(table, products=True).chosen)


def test_a_folds_products_do_not_depend_on_its_responses(either_way):
    table, _ = noise(150, 120)
    changed = table.assign(y=np.where(folds_of(table, 3) == 0, 9 * table.x1 * table.x2, table.y))
    first, second = (choose(t, products=True, screen=70, folds=3) for t in (table, changed))
    assert first.chosen_without_fold[0] == second.chosen_without_fold[0]
    assert first.chosen_without_fold[1] != second.chosen_without_fold[1]
    assert first.product_count == 120 * 121 // 2
    for names in (first.chosen, *first.chosen_without_fold):
        assert {
            parent for name in names for parent in first.data.terms.products.get(name, ())
        } <= set(names)
        assert set(names) <= set(first.data.terms.variables)


def test_refusals_name_the_way_out():
    table, _ = noise(20, 3)
    summary = onescan.summarize(table)
    for options in ({"products": True}, {"hold": True, "screen": 1}):
        with pytest.raises(onescan.Error, match="needs the rows"):
            choose(summary, **options)
    with pytest.raises(onescan.Error, match="needs `screen`"):
        choose(table, rounds=2)
    wide = open_dataset(
        np.random.default_rng(0).normal(size=(9, 20_002)), None, {}, responses=("x0",)
    )
    with pytest.raises(onescan.TooLargeError, match="`screen`"):
        candidates(wide, screen=None, rounds=1, interactions=True)
    assert len(candidates(wide, screen=3, rounds=1, interactions=True)[()].chosen) == 3 + 6


class Remote(Source):
    """Like a cluster: the work is pickled, and each pass may find another table."""

    title = "the cluster"

    def __init__(self, *tables):
        self._sources = [onescan.source(table) for table in tables]

    @property
    def schema(self):
        return self._sources[0].schema

    def parts(self, request):
        source = self._sources.pop(0) if len(self._sources) > 1 else self._sources[0]
        return source.parts(request)

    def reduce(self, request, digest, merge):
        return super().reduce(request, *pickle.loads(pickle.dumps((digest, merge))))


def test_every_pass_can_be_sent_to_other_machines(either_way):
    table, _ = noise(100, 90)
    options = {"screen": 70, "rounds": 2, "products": True, "folds": 2}
    assert choose(Remote(table), **options).chosen == choose(table, **options).chosen


def test_folds_that_differ_between_passes_are_refused():
    table, _ = noise(100, 9)
    shuffled = table.sample(frac=1, random_state=0, ignore_index=True)
    assert choose(Remote(table, shuffled), screen=3).chosen == choose(table, screen=3).chosen
    with pytest.raises(onescan.DataError, match="another order"):
        choose(Remote(table, shuffled), screen=3, folds=2)


def test_factors_alone_have_no_products():
    table = noise(30, 0)[0].assign(arm=["a", "b"] * 15)
    found = choose(table, factors="arm", products=True)
    assert (found.chosen, found.product_count) == (("arm",), 0)
