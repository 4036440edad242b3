"""`regress` in every family, against R's glm, survreg and coxph, and against statsmodels."""

import subprocess

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from likelihoods import RESPONSES, STREAMED, assert_same_fit, fitted, patients
from programs import program
from sklearn import metrics
from statsmodels.api import families

import onescan
from onescan.models.likelihood import glm
from onescan.models.scoring import concordance
from onescan.scan import clean, dataset, passes
from onescan.scan.clean import fold_of

# R's glm takes its errors from the step before its last, so it is started again at its answer.
SCRIPT = """
library(survival)
d <- read.csv(file("stdin"))
say <- function(...) cat(family, weighted, ..., "\\n")
options(digits = 15)
for (weighted in 0:1) for (family in commandArgs(TRUE)) {
  d$v <- if (weighted) d$w / mean(d$w) else 1
  if (family %in% c("logistic", "probit", "poisson")) {
    d$y <- if (family == "poisson") d$visits else d$sick == "yes"
    kind <- switch(family, logistic = binomial(), probit = binomial("probit"), poisson = poisson())
    m <- NULL
    for (again in 1:6) m <- suppressWarnings(glm(y ~ a + b + f, kind, d, v, start = coef(m)))
    scores <- residuals(m, "working") * weights(m, "working") * model.matrix(m)
    plain <- vcov(m)
    robust <- plain %*% crossprod(scores / (1 - hatvalues(m))) %*% plain
    clustered <- plain %*% crossprod(rowsum(scores, d$firm)) %*% plain
    say("deviances", m$deviance, m$null.deviance)
    if (family == "poisson" || !weighted) say("log_likelihood", logLik(m))
    eta <- predict(m, d[1:3, ], se.fit = TRUE)
    say("predictions", kind$linkinv(eta$fit + outer(eta$se.fit, qnorm(c(0.5, 0.05, 0.95)))))
  } else {
    form <- Surv(days, dead) ~ a + b + f
    fit <- function(...) {
      if (family == "cox") coxph(form, d, v, eps = 1e-11, ...)
      else survreg(form, d, v, dist = family, rel.tolerance = 1e-13, ...)
    }
    m <- fit(robust = TRUE)
    plain <- m$naive.var
    influence <- residuals(m, "dfbeta", weighted = TRUE)
    # survreg's own robust variance leaves the weights out of the scores.
    robust <- if (weighted && family != "cox") crossprod(influence) else m$var
    clustered <- crossprod(rowsum(influence, d$firm))
    say("deviances", -2 * rev(m$loglik))
    say("log_likelihood", m$loglik[2])
    if (family == "cox") {
      say("survival", summary(survfit(m, d[1:3, ], se.fit = FALSE), times = 10)$surv)
    } else {
      say("sigma", m$scale)
      say("predictions", predict(m, d[1:3, ], type = "quantile", p = c(0.5, 0.05, 0.95)))
      say("survival", 1 - psurvreg(10, predict(m, d[1:3, ], type = "lp"), m$scale, family))
      slope <- c(0, -1, 0, 0, 0, coef(m)[2]) / m$scale
      say("hazard", -coef(m)[2] / m$scale, sqrt(slope %*% robust %*% slope))
    }
  }
  k <- seq_along(coef(m))
  say("estimate", coef(m))
  say("classical", sqrt(diag(plain))[k])
  say("robust", sqrt(diag(robust))[k])
  say("cluster", sqrt(diag(clustered))[k])
  levels <- utils::tail(k, 2)
  say("factor", coef(m)[levels] %*% solve(robust[levels, levels], coef(m)[levels]))
}
"""
FRAME = patients()


@pytest.fixture(scope="module")
def from_r(tmp_path_factory):
    (script := tmp_path_factory.mktemp("r") / "fits.R").write_text(SCRIPT)
    command, rows = [program("Rscript"), script, *RESPONSES], FRAME.to_csv(index=False)
    found = {}
    for line in subprocess.check_output(command, input=rows, text=True).splitlines():
        family, weighted, name, *values = line.split()
        found.setdefault((family, weighted == "1"), {})[name] = np.array(values, float)
    return found


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("family", RESPONSES)
def test_fits_match_r(from_r, family, weighted):
    r, options = from_r[family, weighted], {"factors": "f", "weights": "w" if weighted else None}
    plain = fitted(FRAME, family, errors="classical", **options)
    close(plain.coefficients.estimate, r["estimate"])
    close(plain.coefficients.se, r["classical"])
    close([plain.deviance, plain.null_deviance], r["deviances"])
    close(plain.chi2, np.diff(r["deviances"]))
    if "log_likelihood" in r:
        close(plain.log_likelihood, r["log_likelihood"])
    if "predictions" in r:
        close(plain.predict(FRAME[:3], interval=0.9).to_numpy().T.ravel(), r["predictions"])
    robust = fitted(FRAME, family, **options)
    close(robust.coefficients.se, r["robust"])
    close(robust.factor_tests.chi2, r["factor"])
    assert f"Robust errors ({'HC3' if family in STREAMED else 'HC0'})" in robust.headline
    if "survival" in r:
        close(robust.survival(FRAME[:3], [10])["S(10)"], r["survival"])
    if "sigma" in r:
        close(robust.sigma, r["sigma"])
        close(robust.time_ratios.ratio, np.exp(r["estimate"][1:]))
    if family == "weibull":
        ends = np.exp(r["hazard"][0] + r["hazard"][1] * np.array([0, -1, 1]) * 1.959963985)
        close(robust.hazard_ratios.loc["a"][:3], ends)
    clustered = fitted(FRAME, family, cluster="firm", **options)
    close(clustered.coefficients.se, r["cluster"] * np.sqrt(40 / 39 * 399 / 395))


@pytest.mark.parametrize("family", ["logistic", "poisson"])
def test_hc1_and_two_way_clusters_match_statsmodels(family):
    frame = FRAME.assign(y=FRAME.visits if family == "poisson" else (FRAME.sick == "yes") * 1)
    kind = families.Poisson() if family == "poisson" else families.Binomial()
    model = smf.glm("y ~ a + b", frame, family=kind)
    expected = model.fit(cov_type="HC0", tol=1e-13).bse * np.sqrt(400 / 397)
    close(fitted(frame, family, errors="hc1").coefficients.se, expected)

    def clustered(*names):
        kept = {"groups": frame.groupby([*names]).ngroup().to_numpy(), "use_correction": False}
        return model.fit(cov_type="cluster", cov_kwds=kept, tol=1e-13).bse ** 2

    variances = clustered("firm") + clustered("year") - clustered("firm", "year")
    found = fitted(frame, family, cluster=["firm", "year"])
    close(found.coefficients.se, np.sqrt(variances * 30 / 29 * 399 / 397))


@pytest.mark.parametrize("family", RESPONSES)
@pytest.mark.parametrize("options", [{}, {"errors": "classical"}, {"cluster": "firm"}])
def test_a_count_stands_for_so_many_rows(family, options):
    repeated = FRAME.loc[FRAME.index.repeat(FRAME.times)].reset_index(drop=True)
    counted = fitted(FRAME, family, factors="f", weights="times", weight_kind="counts", **options)
    assert_same_fit(counted, fitted(repeated, family, factors="f", **options))


@pytest.mark.parametrize("family", RESPONSES)
def test_groups_imputed_values_and_aliased_columns(family):
    frame = FRAME.assign(a=FRAME.a.mask(FRAME.index % 17 == 0), twice=2 * FRAME.b, b=FRAME.b + 1e6)
    options = {"columns": ["a", "b", "twice"], "factors": "f"}
    groups = fitted(frame, family, by="g", missing="mean", where="times < 3", **options)
    for group, rows in frame[frame.times < 3].groupby("g"):
        assert groups[group].aliased == ("twice",)
        assert_same_fit(groups[group], fitted(rows.fillna(rows.a.mean()), family, **options))
    assert_same_fit(fitted(frame, family), fitted(frame.dropna(), family))


def test_the_default_for_times_is_the_likelier_family():
    rng = np.random.default_rng(0)
    skewed = FRAME.assign(days=np.exp(FRAME.a + rng.normal(size=400)))
    for frame, family in ((FRAME, "weibull"), (skewed, "lognormal")):
        fit = onescan.regress(frame, "days", ["a", "b"], event="dead")
        assert fit.family == family
        assert "was chosen as its log likelihood is" in fit.notes[0]
        assert_same_fit(fit, fitted(frame, family))


@pytest.mark.parametrize("family", STREAMED)
def test_a_long_sorted_file_takes_few_passes(family, tmp_path, monkeypatch):
    frame = patients(40_000).sort_values([RESPONSES[family]["y"], "a"])
    frame.to_parquet(path := tmp_path / "long.parquet", index=False, row_group_size=5000)
    expected, asked = fitted(frame, family, factors="f"), []
    monkeypatch.setattr(glm, "_SAMPLED_CELLS", 2**16)
    monkeypatch.setattr(clean, "_GROUPED_BLOCK_ROWS", 5000)
    monkeypatch.setattr(passes, "_MOST_HELD_CELLS", 0)
    reduce_each = dataset.Dataset.reduce_each
    monkeypatch.setattr(
        dataset.Dataset,
        "reduce_each",
        lambda *given, **more: asked.append(more) or reduce_each(*given, **more),
    )
    assert_same_fit(fit := fitted(path, family, factors="f"), expected)
    assert asked.count({}) <= (5 if family == "probit" else 3)
    if family != "poisson":  # The ROC curve is of a histogram.
        assert len(fit.predicted.parts[0].risks) < 20_000
        area = metrics.roc_auc_score(frame.sick == "yes", fit.predict(frame))
        assert concordance(fit.predicted.parts) == pytest.approx(area, abs=1e-5)


@pytest.mark.parametrize("family", RESPONSES)
def test_folds_match_refits(family):
    options = {"factors": "f", "weights": "w", "missing": "mean"}
    frame = FRAME.assign(a=FRAME.a.mask(FRAME.index % 17 == 0))
    table, folds = fitted(frame, family, folds=3, **options), fold_of(np.arange(1, 401), 3, 0)
    assert_same_fit(table, fitted(frame, family, **options))
    for fold, (_, found) in zip(range(3), table.cross_validation.iterrows(), strict=False):
        test, trained = frame[folds == fold], fitted(frame[folds != fold], family, **options)
        predicted, weights = trained.predict(test), {"sample_weight": test.w}
        assert found.n == len(test)
        if family == "poisson":
            close(found.deviance, metrics.mean_poisson_deviance(test.visits, predicted, **weights))
        elif family in STREAMED:
            close(found.auc, metrics.roc_auc_score(test.sick == "yes", predicted, **weights))
            close(found.log_loss, metrics.log_loss(test.sick == "yes", predicted, **weights))
        else:
            alive, days, dead, w = (
                trained.survival(test, [10])["S(10)"],
                test.days,
                test.dead,
                test.w,
            )
            alive, days, dead, w = (pd.Series.to_numpy(one) for one in (alive, days, dead, w))
            later = (days[:, None] < days) | ((days[:, None] == days) & (dead == 0))
            pairs = np.outer(w * dead, w) * later
            close(found.c_index, (pairs * (alive[:, None] < alive)).sum() / pairs.sum())


def test_a_long_tables_leverages_are_exact_for_its_outlying_rows():
    rng = np.random.default_rng(0)
    x = rng.normal(size=250_000)
    z = np.r_[300.0, -200.0, 100.0, rng.normal(size=len(x) - 3)]
    y = 1.0 * (rng.logistic(size=len(x)) < x)
    fit = onescan.regress(pd.DataFrame({"x": x, "z": z, "y": y}), "y", family="logistic")
    design, slopes = np.c_[np.ones(len(x)), x, z], np.zeros(3)
    for _ in range(10):
        chances = 1 / (1 + np.exp(-design @ slopes))
        weights = chances * (1 - chances)
        bread = np.linalg.inv(design.T * weights @ design)
        slopes += bread @ design.T @ (y - chances)
    leverages = weights * (design @ bread * design).sum(axis=1)
    effects = bread @ design.T * (y - chances) / (1 - leverages)
    assert leverages.max() > 0.1
    errors = np.linalg.norm(effects, axis=1)
    assert fit.coefficients["se"].to_numpy() == pytest.approx(errors, rel=1e-6)
