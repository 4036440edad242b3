"""Mistakes in priors and settings get a short error."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from selection.brute_force import table

import onescan

SUMMARY = onescan.summarize(table(p=3))
NAMES = [
    "g",
    "hyper-g",
    "hyper-g/n",
    "marin-robert",
    "bernoulli",
    "beta-binomial",
    "bic",
    "uniform",
]
NUMBERS = st.floats() | st.floats(0, 5) | st.integers(-1, 4) | st.sampled_from(["n", "", "1e99"])
TEXTS = st.text(max_size=12) | st.builds(
    lambda name, numbers: f"{name}:{','.join(map(str, numbers))}",
    st.sampled_from(NAMES),
    st.lists(NUMBERS, min_size=1, max_size=2),
)


@settings(max_examples=250, deadline=None, derandomize=True, database=None)
@given(TEXTS)
def test_any_prior_string_gives_an_error_or_finite_results(text):
    for option in ("prior", "model_prior"):
        try:
            result = onescan.select(SUMMARY, "y", threads=1, **{option: text})
        except onescan.Error as error:
            assert len(str(error)) < 400
        else:
            assert np.isfinite(result.inclusion).all(axis=None)
            assert np.isfinite(result.coefficients).all(axis=None)


@pytest.mark.parametrize(
    ("option", "text"),
    [("prior", f"{name}:{value}") for name in ("g", "marin-robert") for value in (1e-90, 1e90)]
    + [("prior", f"{name}:{a}") for name in ("hyper-g", "hyper-g/n") for a in (2 + 1e-12, 999)]
    + [("model_prior", f"bernoulli:{chance}") for chance in (1e-90, 1 - 1e-15)]
    + [("model_prior", f"beta-binomial:{pair}") for pair in ("1e-90,1e90", "1e90,1e-90")],
)
def test_samplers_agree_with_enumeration_at_the_edge_of_each_prior(option, text):
    exact, sampled = (
        onescan.select(SUMMARY, "y", sampler=sampler, sweeps=1000, **{option: text})
        for sampler in ("exact", "swap")
    )
    assert np.isfinite(sampled.coefficients).all(axis=None)
    errors = (exact.inclusion["pip"] - sampled.inclusion["pip"]).abs()
    assert (errors - 5 * sampled.inclusion["mcse"]).max() < 1e-3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior": "zelner-siow"}, "Did you mean 'zellner-siow'"),
        ({"prior": "g"}, "takes one number"),
        ({"prior": "g:-1"}, "above 0"),
        ({"prior": "hyper-g:2"}, "above 2"),
        ({"prior": "bic:3"}, "takes no number"),
        ({"prior": 100}, "no prior '100'"),
        ({"prior": onescan.Bernoulli()}, "is a `model_prior`"),
        ({"prior": "uniform"}, "is a `model_prior`"),
        ({"model_prior": "bric"}, "is a `prior`"),
        ({"model_prior": "bernoulli:1"}, "between 0 and 1"),
        ({"model_prior": "beta-binomial:1"}, "two numbers"),
        ({"model_prior": onescan.Bernoulli({"x11": 0.5})}, "x11"),
        ({"model_prior": onescan.Bernoulli({"x11": 0.5}), "screen": 2}, "x11"),
        ({"prior": onescan.MarinRobert(mean={"x11": 1})}, "x11"),
        ({"prior": onescan.MarinRobert(mean={"y": 1})}, "'y'"),
        ({"prior": onescan.MarinRobert(mean={"x2": 1}), "screen": 1}, "screen"),
        ({"sampler": "nuts"}, "no sampler"),
        ({"sweeps": 0}, "`sweeps`"),
        ({"sweeps": 2.5}, "`sweeps`"),
        ({"sweeps": 10, "burn": 10}, "leave none"),
        ({"sweeps": 10**15, "sampler": "swap"}, "memory"),
        ({"chains": None}, "`chains`"),
        ({"chains": 1000}, "at most 256"),
        ({"max_size": 0}, "`max_size`"),
        ({"seed": -1}, "`seed`"),
        ({"sweps": 3}, "no option"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(onescan.Error, match=message):
        onescan.select(SUMMARY, "y", **options)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: onescan.Bernoulli({"a": 1}), "'a' must be between 0 and 1"),
        (lambda: onescan.Bernoulli([0.1, 0.2]), "maps names to numbers"),
        (lambda: onescan.MarinRobert(0), "c must be above 0"),
        (lambda: onescan.MarinRobert(mean={"a": np.nan}), "'a' must be finite"),
    ],
)
def test_a_bad_prior_object_is_refused(make, message):
    with pytest.raises(onescan.Error, match=message):
        make()


def test_priors_as_people_type_them():
    result = onescan.select(SUMMARY, "y", prior=" Hyper_G ", model_prior="Beta-Binomial: 1, 4")
    assert (result.prior, result.model_prior) == ("hyper-g:3", "beta-binomial:1,4")


def test_bic_is_not_trusted_among_more_candidates_than_rows():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 61))).add_prefix("x")
    result = onescan.select(frame, "x0", prior="bic", sweeps=20, errors="classical")
    assert not result.converged
    assert any("bic favours large models" in note for note in result.notes)
    assert onescan.select(frame, "x0", prior="bic", max_size=2).converged
