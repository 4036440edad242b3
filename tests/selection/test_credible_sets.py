"""Credible sets of any size: their coverage, their purity, and what is said when there is none."""

import io
import json
import zipfile
from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from folders import STUDIES
from numpy.testing import assert_allclose
from scipy import special
from selection.brute_force import log_bayes_factor, truth

import onescan
from onescan.core.ragged import Ragged
from onescan.models.selection import fit
from onescan.models.selection.posterior import correlations, neighbours
from onescan.output.files import write_frame

QUICK = {"sampler": "gibbs", "sweeps": 20, "chains": 1, "max_size": 2, "threads": 1}


def near_copies(counts, others=300, n=100, noise=0.05, link=0.0, seed=0):
    """Groups of copies at random places, each group's places, and the signal that each copies."""
    rng = np.random.default_rng(seed)
    signals = np.sqrt(1 - link) * rng.normal(size=(len(counts), n))
    signals += np.sqrt(link) * rng.normal(size=n)
    x = rng.normal(size=(n, sum(counts) + others))
    groups = np.split(rng.permutation(x.shape[1]), np.cumsum(counts))[:-1]
    for group, signal in zip(groups, signals, strict=True):
        x[:, group] = (signal[:, None] + noise * x[:, group]) * rng.choice([-2, 1], len(group))
    responses = signals + rng.normal(size=signals.shape)
    return pd.DataFrame(x).add_prefix("x").assign(y=responses.sum(axis=0)), groups, responses


def single_effect(frame, response):
    """The exact posterior of the one variable that explains `response`, under a g-prior."""
    x = frame.drop(columns="y").to_numpy()
    r = (x - x.mean(axis=0)).T @ (response - response.mean()) / x.std(axis=0) / response.std()
    return special.softmax(log_bayes_factor(len(x), len(x) - 1, 1, (r / len(x)) ** 2))


def with_posterior(data, effects, draws=3000, noisy=False, **options):
    """A selection whose posterior is that of independent effects, each on one variable or none.

    If `noisy`, its PIPs are only the frequencies in the draws.
    """
    with mock.patch.object(fit, "with_correlations", wraps=fit.with_correlations) as spy:
        result = onescan.select(data, "y", **QUICK, **options)
    rng, effects = np.random.default_rng(1), np.array(effects)
    picks = np.array([np.searchsorted(own.cumsum(), rng.random(draws)) for own in effects]).T
    present = picks < effects.shape[1]
    members = Ragged(present.sum(axis=1), picks[present]).sorted()
    pip = 1 - (1 - effects).prod(axis=0)
    if noisy:
        pip = np.bincount(members.items, minlength=len(pip)) / draws
    weights, sizes = np.full(draws, 1 / draws), np.bincount(members.sizes) / draws
    mcse = noisy * np.sqrt(pip * (1 - pip) / draws)
    made = replace(
        result.posterior,
        pip=pip,
        mcse=mcse,
        rhat=np.ones(len(pip)),
        models=members,
        listed=10,
        probability=weights,
        weights=weights,
        r2=np.zeros(draws),
        size_probability=sizes,
        size_r2=np.zeros(len(sizes)),
        draws=np.arange(draws),
        chain_lengths=np.array([draws]),
        diagnostics=(),
    )
    return replace(result, posterior=neighbours.with_correlations(made, spy.call_args.args[1]))


def places_of(names):
    return np.array([int(name[1:]) for name in names])


def assert_true_sets(sets, frame, effects, groups, level=0.95, error=0.005):
    """One set within each group, with the coverage and the purity that it states."""
    homes = []
    for names, coverage, purity in sets.itertuples(index=False):
        places = places_of(names)
        homes += [at for at, group in enumerate(groups) if np.isin(places, group).all()]
        exact = 1 - (1 - np.array(effects)[:, places].sum(axis=1)).prod()
        assert coverage >= level
        assert coverage == pytest.approx(exact, abs=error)
        assert purity == pytest.approx(abs(np.corrcoef(frame[list(names)].T)).min(), abs=1e-6)
    assert sorted(homes) == list(range(len(groups)))
    assert len(sets) == len(groups)


@pytest.fixture(scope="module")
def shared():
    frame, groups, responses = near_copies([2000, 200, 900], others=3000)
    effects = [single_effect(frame, response) for response in responses]
    return frame, groups, effects, with_posterior(frame, effects)


def test_each_effect_has_the_smallest_set_of_its_copies(shared):
    frame, groups, effects, result = shared
    assert_true_sets(result.credible_sets, frame, effects, groups)
    fewest = [np.searchsorted(np.sort(own)[::-1].cumsum(), 0.95) + 1 for own in effects]
    assert_allclose(sorted(result.credible_sets["variables"].map(len)), sorted(fewest), rtol=0.01)
    assert "credible set" not in " ".join(result.notes)


def test_other_levels_after_loading(shared, tmp_path):
    frame, groups, effects, result = shared
    result.save(tmp_path / "saved")
    loaded = onescan.load(tmp_path / "saved")
    assert loaded.credible_sets.equals(result.credible_sets)
    for level in (0.6, 0.99):
        assert_true_sets(loaded.credible_sets_at(level, 0.9), frame, effects, groups, level)
    assert loaded.credible_sets_at(0.95, 0.9999).empty
    assert len(loaded.posterior.correlated) <= 3100


@pytest.mark.parametrize("draws", [500, 3000, 20_000])
def test_noisy_pips_do_not_overstate_coverage(draws):
    frame, groups, (response,) = near_copies([2000], noise=0.02)
    effects = [single_effect(frame, response)]
    result = with_posterior(frame, effects, draws, noisy=True)
    assert_true_sets(result.credible_sets, frame, effects, groups, error=0.01)


def test_correlated_effects_keep_their_own_sets():
    frame, groups, responses = near_copies([700, 700], n=300, noise=0.1, link=0.7)
    effects = [single_effect(frame, response) for response in responses]
    assert_true_sets(with_posterior(frame, effects).credible_sets, frame, effects, groups)


def test_a_block_of_a_thousand_variants_in_ld():
    path = STUDIES / "ld_block.csv.gz"
    (names,) = onescan.select(path, "y").credible_sets.iloc[:, 0]
    assert names and {*names} <= {f"rs{at}" for at in range(1000)}


def test_from_a_summary():
    frame, groups, (response,) = near_copies([900], others=50)
    effects = [single_effect(frame, response)]
    result = with_posterior(onescan.summarize(frame), effects)
    assert_true_sets(result.credible_sets, frame, effects, groups)


def test_copies_of_a_factor():
    rng, count = np.random.default_rng(0), 700
    levels = rng.integers(3, size=(150, count + 20))
    levels[:, :count] = np.where(rng.random((150, count)) < 0.03, levels[:, :count], levels[:, [0]])
    frame = pd.DataFrame(np.array([*"abc"])[levels]).add_prefix("x")
    effect = np.r_[rng.dirichlet(np.full(count, 20)), np.zeros(20)]
    data = frame.assign(y=rng.normal(size=150))
    result = with_posterior(data, [effect], factors=list(frame))
    ((names, coverage, purity),) = result.credible_sets.itertuples(index=False)
    places = places_of(names)
    assert coverage == pytest.approx(effect[places].sum())
    dummies = (levels[:, places, None] == [1, 2]).reshape(150, -1)
    pairs = abs(np.corrcoef(dummies.T)).reshape(len(places), 2, len(places), 2)
    assert purity == pytest.approx(pairs.max(axis=(1, 3)).min(), abs=1e-6)


def test_an_outlying_leader_does_not_hide_the_set():
    """Two likely variables are each correlated with the copies, but not with each other."""
    frame, _, _ = near_copies([800], others=0, n=400, noise=0.3)
    rng = np.random.default_rng(3)
    centre = np.linalg.svd(frame.drop(columns="y"), full_matrices=False)[0][:, 0] * 20
    frame["x0"], frame["x1"] = centre + 1.55 * rng.normal(size=(2, 400))
    effect = np.r_[0.015, 0.015, np.full(798, 0.97 / 798)]
    sets = with_posterior(frame, [effect]).credible_sets
    assert_true_sets(sets, frame, [effect], [np.arange(800)])
    assert sets["min_correlation"][1] >= 0.5


def test_sampled_sets_against_brute_force():
    frame, _, (response,) = near_copies([200], others=100)
    result = onescan.select(frame, "y", prior="g:n", max_size=1)
    ((names, coverage, _),) = result.credible_sets.itertuples(index=False)
    exact = single_effect(frame, response)[places_of(names)].sum()
    assert coverage - 0.01 < exact < coverage + 0.025


def test_small_problems_against_every_subset():
    subsets = (np.arange(1, 64)[:, None] >> np.arange(6)) % 2 == 1
    outcomes = set()
    for seed in range(25):
        frame, _, _ = near_copies([3, 2], others=1, n=20, noise=0.6, link=0.3, seed=seed)
        result, expected = onescan.select(frame, "y", prior="g:n"), truth(frame, prior="g:n")
        for names, coverage, _ in result.credible_sets.itertuples(index=False):
            assert coverage == pytest.approx(expected.chance(set(names).intersection))
        exists = any(
            expected.chance(set(names).intersection) >= 0.95
            and frame[names].corr().abs().min(axis=None) >= 0.5
            for names in (frame.columns[:6][subset] for subset in subsets)
        )
        assert exists != result.credible_sets.empty
        assert not (exists and "No credible set" in repr(result))
        outcomes.add(exists)
    assert outcomes == {True, False}


def test_unrelated_small_pips_make_no_set_and_are_not_kept():
    frame, _, _ = near_copies([1], others=4999)
    result = with_posterior(frame, [np.full(5000, 1 / 5000)] * 3)
    assert result.credible_sets.empty
    assert result.notes[-1].startswith("No credible set")
    assert len(result.posterior.correlated) == neighbours.MOST_LEADERS


def test_a_search_that_proves_nothing_says_so():
    """Each variable is a neighbour of x0, and of no other."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 1)) + np.r_[0, np.full(5, 1.3)] * rng.normal(size=(2000, 6))
    frame = pd.DataFrame(x).add_prefix("x").assign(y=rng.normal(size=2000))
    result = with_posterior(frame, [np.full(6, 1 / 6)])
    assert result.credible_sets.empty
    assert "one may exist" in result.notes[-1]
    assert "No credible set" not in repr(result)


def as_format_1(result, path):
    """Save with the correlations of only 600 leaders, in the fields that format 1 had."""
    result.save(path)
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members["onescan.json"]) | {"version": 1}
    fields = manifest["content"]["fields"]["fit"]["fields"]["posterior"]["fields"]
    del fields["correlations"]
    kept, first = result.posterior, np.arange(600)
    old = {"leaders": kept.correlated[first], "correlation": correlations.held(kept)(first, first)}
    for number, (name, array) in enumerate(old.items(), 1000):
        np.save(buffer := io.BytesIO(), array)
        fields[name], members[f"{number}.npy"] = {"array": number}, buffer.getvalue()
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"onescan.json": json.dumps(manifest)}).items():
            archive.writestr(name, content)
    return onescan.load(path)


def test_a_file_of_format_1_rules_out_only_what_it_can(tmp_path):
    frame, _, (response,) = near_copies([2000])
    effect = single_effect(frame, response)
    old = as_format_1(with_posterior(frame, [effect]), tmp_path / "old")
    assert old.credible_sets.empty
    assert "search of the 600 whose" in old.notes[-1]
    assert "No credible set" not in repr(old)
    assert len(old.credible_sets_at(0.3))
    assert "No credible set" in repr(
        as_format_1(with_posterior(frame, [effect / 2]), tmp_path / "f")
    )


def test_candidates_past_the_limit_on_storage_are_owned_up_to(monkeypatch):
    monkeypatch.setattr(neighbours, "_MOST_COLUMNS", 700)
    frame, _, (response,) = near_copies([2000])
    result = with_posterior(frame, [single_effect(frame, response)])
    assert "search of the 700 whose" in result.notes[-1]


@pytest.mark.parametrize("always", [(), ("x0", "x1")])
def test_the_saved_factor_depends_only_on_the_correlations(always):
    """Rotated rows have the same correlations, and must give the same factor."""
    frame, _, _ = near_copies([60], others=40, n=30)
    frame["x3"] = frame["x2"]
    rng = np.random.default_rng(0)
    first, second = (np.linalg.qr(np.c_[np.ones(30), rng.normal(size=(30, 29))])[0] for _ in "12")
    rotated = pd.DataFrame(first @ second.T @ frame.to_numpy(), columns=frame.columns)
    count, factors = 100 - len(always), []
    for rows in (frame, rotated):
        # Rounding may break a tie between pivots either way, so both sides are rounded alike.
        exact = correlations._signed
        with mock.patch.object(correlations, "_signed", lambda *at, f=exact: f(*at).round(11)):
            result = with_posterior(rows, [np.full(count, 1 / count)], always=always)
        factors.append(result.posterior.correlation_factor)
    assert_allclose(*factors, atol=1e-5)
    given, x = np.c_[np.ones(30), frame[list(always)]], frame.drop(columns=["y", *always])
    residuals = x - given @ np.linalg.lstsq(given, x)[0]
    assert_allclose(factors[0] @ factors[0].T, residuals.corr(), atol=1e-6)


def test_exact_copies_have_a_correlation_of_one():
    frame, (group,), _ = near_copies([700], others=100, noise=0)
    effect = np.isin(np.arange(800), group) / 700
    sets = with_posterior(frame, [effect]).credible_sets_at(0.95, min_correlation=1)
    assert_true_sets(sets, frame, [effect], [group])


def test_a_large_set_is_shown_in_brief_and_written_whole(shared, tmp_path):
    result = shared[-1]
    sets = result.credible_sets
    names = max(sets["variables"], key=len)
    brief = f"{', '.join(names[:5])} and {len(names) - 5:,} more"
    assert brief in result._repr_html_()
    assert brief in repr(result)
    assert max(len(line) for line in repr(result).splitlines() if line not in result.notes) < 100
    write_frame(sets, tmp_path / "sets.csv")
    assert ", ".join(names) in list(pd.read_csv(tmp_path / "sets.csv")["variables"])


@pytest.mark.parametrize("top", [0, 1, 15, 10**6])
def test_the_rows_shown_are_the_first_of_the_whole_table(top):
    frame, _, _ = near_copies([1], others=39)
    result = with_posterior(frame, [np.arange(40) % 4 / 60])
    excerpt = next(table for table in result.TABLES if table.name == "inclusion").excerpt(
        result, top
    )
    assert excerpt.rows == 40
    assert list(excerpt.frame.index) == list(result.inclusion.index[:top])
