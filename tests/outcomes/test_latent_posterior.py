"""Survival and probit against quadrature, the prior, the Gaussian model and R."""

import io
import os
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from outcomes.cohorts import FAMILIES, cohort, fit, observed
from outcomes.integration import posterior
from pandas.testing import assert_frame_equal

import onescan
from onescan.models.families import lognormal, probit
from onescan.models.selection import latent_response
from onescan.models.selection.mcmc import proposals

CANDIDATES = ["x0", "x1", "x2"]


def small(family, cut=0.0):
    table = cohort(family, 40, 4, (0.7, -0.4, 0, 0.5), cut, seed=3)
    # Correlated, off centre and in units of their own.
    return table.assign(x1=3 * table.x1 + table.x0 + 2, x3=table.x3 + table.x2 / 2 - 1)


def assert_matches_quadrature(family, table, prior, always, **options):
    response = table.y.to_numpy() if family == "probit" else np.log(table.y.to_numpy())
    seen = None if family == "probit" else table.dead.to_numpy() == 1
    columns = table[CANDIDATES].to_numpy(), table[always].to_numpy()
    pip, mean, sd = posterior(*columns, response, seen, prior)
    options = {"prior": prior, "model_prior": "uniform", "sweeps": 25_000} | options
    found = fit(family, table, CANDIDATES, always=always, **options)
    assert found.converged
    assert_allclose(found.inclusion.pip[CANDIDATES], pip, atol=0.012)
    coefficients = found.coefficients.loc[["(Intercept)", *always, *CANDIDATES]]
    assert_allclose(coefficients["mean"] / sd, mean / sd, atol=0.04)
    assert_allclose(coefficients["sd"], sd, rtol=0.05)
    return found


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("prior", "always", "sampler"),
    [
        ("g:n", [], "swap"),
        ("g:n", ["x3"], "gibbs"),
        ("zellner-siow", ["x3"], "swap"),
        ("hyper-g/n", [], "swap"),
    ],
)
def test_the_posterior_is_that_of_quadrature(family, prior, always, sampler):
    assert_matches_quadrature(family, small(family), prior, always, sampler=sampler)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("chance", [0.0, 1.0])
def test_rare_outcomes_match_quadrature_with_and_without_leaps(family, chance, monkeypatch):
    use_iwls_steps(monkeypatch, chance)
    sweeps = 20_000 if chance else 80_000
    assert_matches_quadrature(family, small(family, cut=1.0), "g:n", ["x3"], sweeps=sweeps)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("prior", "always"), [("g:n", []), ("zellner-siow", ["x3"]), ("hyper-g/n", [])]
)
def test_reversible_jumps_after_every_pass_match_quadrature(family, prior, always, monkeypatch):
    monkeypatch.setattr(proposals, "reversible_rate", lambda *_: 1.0)
    assert_matches_quadrature(family, small(family, cut=0.5), prior, always, sweeps=12_000)


@pytest.mark.parametrize("family", FAMILIES)
def test_auxiliary_steps_match_quadrature(family, monkeypatch):
    monkeypatch.setattr(proposals, "_working_set_columns", lambda *_: 1)
    assert_matches_quadrature(family, small(family), "g:n", ["x3"], sweeps=8000)


@pytest.mark.parametrize(("column", "always"), [("x0", []), ("x3", ["x3"])])
def test_separation_leaves_the_proper_posterior(column, always):
    table = small("probit")
    table["y"] = table[column] > table[column].median()
    found = assert_matches_quadrature("probit", table, "g:n", always, sweeps=60_000)
    assert found.predict(table).between(0, 1).all()
    assert fit("probit", table, CANDIDATES, always=always).converged


def test_a_covariate_whose_rows_are_all_censored_leaves_the_proper_posterior():
    table = small("survival")
    table["x3"] = (table.dead == 0) & (table.index < 20)
    table = table.astype(float)
    assert_matches_quadrature("survival", table, "g:n", ["x3"], sweeps=800_000)


@pytest.mark.parametrize("family", FAMILIES)
def test_probabilities_are_calibrated_on_data_from_the_prior(family):
    rng, n, p, g, groups = np.random.default_rng(0), 50, 6, 10, 250
    tables, truth = [], []
    for group in range(groups):
        x = rng.normal(size=(n, p)) + 0.7 * rng.normal(size=(n, 1))
        chosen = rng.random(p) < 0.3
        basis = np.linalg.qr((x - x.mean(axis=0))[:, chosen])[0]
        signal = basis @ rng.normal(0, np.sqrt(g), chosen.sum())
        latent = rng.uniform(-0.7, 0.7) + signal + rng.normal(size=n)
        table = pd.DataFrame(x).add_prefix("x").assign(**observed(family, latent, rng))
        tables.append(table.assign(group=group))
        truth.append(chosen)
    priors = {"prior": f"g:{g}", "model_prior": "bernoulli:0.3"}
    found = fit(family, pd.concat(tables), by="group", sweeps=400, chains=1, **priors)
    pip = np.concatenate([found[group].inclusion.pip.sort_index() for group in range(groups)])
    truth, bins = np.concatenate(truth), np.digitize(pip, [0.15, 0.25, 0.5, 0.8])
    for own in (bins == at for at in range(5)):
        assert own.sum() >= 40
        assert abs(np.sum(truth[own] - pip[own])) < 3.3 * np.sqrt(pip[own] @ (1 - pip[own]))


@pytest.mark.parametrize("options", [{}, {"always": "x2"}, {"sampler": "swap", "sweeps": 200}])
def test_without_censoring_survival_is_the_gaussian_model_of_log_time(options):
    table = cohort("survival").assign(dead=True)
    found = fit("survival", table, **options)
    plain = onescan.select(table.assign(y=np.log(table.y)), "y", exclude="dead", **options)
    assert_frame_equal(found.inclusion, plain.inclusion)
    assert_frame_equal(found.coefficients, plain.coefficients)
    assert found.events == 200


def test_rows_censored_at_once_say_nothing():
    table = cohort("survival", effects=(0.3, -0.2)).assign(dead=1)
    lost = pd.concat([table, table.assign(y=1e-9, dead=0)])
    found = fit("survival", lost, prior="g:400", sweeps=60_000)
    # The second copy doubles XᵀX, and so halves what g means.
    plain = onescan.select(table.assign(y=np.log(table.y)), "y", exclude="dead", prior="g:200")
    assert_allclose(found.inclusion.pip.sort_index(), plain.inclusion.pip.sort_index(), atol=0.015)
    assert_allclose(found.coefficients, plain.coefficients, atol=0.005)


_R_FITS = {
    "probit": 'glm(y ~ x0 + x1 + x2, binomial("probit"), rows)',
    "survival": 'survival::survreg(survival::Surv(y, dead) ~ x0 + x1 + x2, rows, dist="lognormal")',
}


def fitted_by_r(family, table):
    """Estimates, standard errors and σ."""
    if shutil.which("Rscript") is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("Rscript is not installed")
    script = (
        f'rows <- read.csv(file("stdin")); m <- {_R_FITS[family]};'
        "cat(coef(m), sqrt(diag(vcov(m)))[1:4], c(m$scale, 1)[1])"
    )
    command, rows = ["Rscript", "-e", script], table.to_csv(index=False)
    output = subprocess.run(command, input=rows, text=True, capture_output=True, check=True).stdout
    numbers = np.loadtxt(io.StringIO(output))
    return numbers[:4], numbers[4:8], numbers[8]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("cut", [0.0, 2.8], ids=["balanced", "rare"])
def test_at_large_n_a_default_run_gives_the_coefficients_of_r(family, cut):
    table = cohort(family, 10_000, 3, (0.6, -0.6, 0.6), cut)
    table = table.assign(x0=5 * table.x0 + 20, y=table.y * (1 if family == "probit" else 365))
    estimate, error, sigma = fitted_by_r(family, table)
    found = fit(family, table, always="x0")
    assert found.converged
    assert_allclose(found.coefficients["mean"] / error, estimate / error, atol=0.3)
    assert_allclose(found.coefficients["sd"], error, rtol=0.15)
    assert found.sigma == pytest.approx(sigma, rel=0.02)


def test_certain_variables_with_unsettled_coefficients_are_not_converged(monkeypatch):
    use_iwls_steps(monkeypatch, 0.0)
    found = fit("probit", cohort("probit", 5000, 2, (3, -3)), sweeps=150)
    assert found.inclusion.mcse.max() < 0.01
    assert not found.converged
    assert "coefficients have not settled" in found.notes[0]


def use_iwls_steps(monkeypatch, probability):
    for family in (lognormal.LogNormal, probit.Probit):
        monkeypatch.setattr(family, "iwls_probability", lambda *_: probability)


def start_from_noise(monkeypatch):
    """The usual start takes in clear variables at once. This one hides them."""

    def blurred(*arguments, real=latent_response._latent):
        latent = real(*arguments)
        noise = np.random.default_rng(1).normal(size=len(latent.response))
        return latent._replace(response=latent.response + 10 * noise)

    monkeypatch.setattr(latent_response, "_latent", blurred)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_clear_variable_that_the_latent_response_hides_is_found(family, monkeypatch):
    table = cohort(family, 10_000, 2, (0.5, 0.6), cut=3.3)
    options = {"model_prior": "bernoulli:1e-7", "always": "x0"}
    assert fit(family, table, sweeps=30, **options).inclusion.pip["x1"] > 0.9
    start_from_noise(monkeypatch)
    assert fit(family, table, sweeps=200, **options).inclusion.pip["x1"] > 0.9
    plain = fit(family, table, sweeps=200, sampler="gibbs", **options)
    assert plain.inclusion.pip["x1"] < 0.01
    assert not plain.converged
    assert "wrong weight to the models with and without 'x1'" in plain.notes[0]


def test_a_lone_carrier_with_a_rare_event_is_not_taken_for_a_clear_variable(monkeypatch):
    table = cohort("probit", 5000, 1, (0.5,), cut=2.8)
    table["carrier"] = table.index == table.y.idxmax()
    start_from_noise(monkeypatch)
    assert fit("probit", table, model_prior="bernoulli:1e-6", always="x0", sweeps=300).converged


def test_wpbc_converges_as_survival(wpbc_path):
    found = onescan.select(wpbc_path, "time", event="status", positive="R")
    assert found.converged
    assert (found.n, found.events, found.candidates) == (194, 46, 32)


def test_wpbc_converges_as_probit(wpbc_path):
    found = onescan.select(wpbc_path, "status", family="probit")
    assert found.converged
    assert (found.n, found.events, found.positive, found.prior) == (194, 46, "R", "g:n")
    assert "status = R" in repr(found)


def test_glioblastoma_converges_with_every_patient_whose_status_is_known(real_data):
    files = (
        real_data / "gbm" / f"GLIO_{name}" for name in ("Survival.txt", "Mirna_Expression.txt.gz")
    )
    found = onescan.select(onescan.join(*files), "Survival", event="Death")
    assert found.converged
    assert (found.n, found.events, found.candidates) == (271, 218, 534)
    assert found.inclusion.index[0] == "hsa-miR-222"
    assert found.time_ratios.upper["hsa-miR-222"] < 1
