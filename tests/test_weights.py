"""Counts and relative weights: which is taken, and that relative ones have no scale."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from folders import STUDIES
from numpy.testing import assert_allclose
from selection.brute_force import assert_exact, truth

import onescan
from onescan.cli import run
from onescan.models import interactions
from onescan.models.candidates import candidates
from onescan.scan import hold
from onescan.scan.clean import fold_of
from onescan.scan.open import open_dataset
from onescan.scan.summarize import summaries
from onescan.summary.statistic import Additive
from onescan.summary.terms import Terms

RELATIVE = {"weights": "w", "weight_kind": "relative"}
COUNTS = {"weights": "w", "weight_kind": "counts"}
SCALES = [1e-12, 1, 1e12]


def survey(rows=90, width=4, scale=1.0):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(rows, width))).add_prefix("x")
    frame["y"] = frame.x0 + frame.x1 * (0.3 + frame.x2) + rng.normal(size=rows)
    return frame.assign(w=scale * rng.lognormal(size=rows))


def at_mean_one(frame):
    return frame.assign(w=frame.w / frame.w.mean())


def covariance(frame):
    return np.cov(frame.drop(columns="w").T, aweights=frame.w)


def test_survey_weights_do_not_multiply_the_sample():
    path = STUDIES / "survey_weights.csv"
    result = onescan.regress(onescan.summarize(path, weights="wt"), "y")
    assert result.n == 300
    assert result.coefficients.se["x3"] == pytest.approx(0.0577, abs=5e-5)  # R's lm
    assert "The weights 'wt' are relative, so n is the number of rows." in result.notes
    robust = onescan.regress(path, "y", weights="wt", errors="hc1")
    assert robust.coefficients.se["x3"] == pytest.approx(0.067, abs=5e-4)  # R's sandwich


def test_weights_that_add_up_to_one():
    path = STUDIES / "weights_sum_to_one.csv"
    frame = pd.read_csv(path).rename(columns={"wt": "w"})
    variances = onescan.pca(path, weights="wt").variances
    assert_allclose(variances, np.linalg.eigvalsh(covariance(frame))[::-1])
    assert variances.iloc[0] == pytest.approx(1.704, abs=5e-4)


def test_whole_numbers_ask_and_both_answers_work(tmp_path, capsys):
    frame = survey().assign(w=np.arange(90) % 4)
    asks = r"'w' are whole.*\"counts\" \(n = 133\).*\"relative\" \(n = 67\)"
    with pytest.raises(onescan.DataError, match=asks):
        onescan.summarize(frame, weights="w")
    assert onescan.summarize(frame, **COUNTS).n == 133
    assert onescan.summarize(frame, **RELATIVE).n == 67
    frame.to_csv(path := tmp_path / "rows.csv", index=False)
    command = ["pca", str(path), "--weights", "w"]
    assert run(command) == 1
    assert "--weight-kind relative" in capsys.readouterr().err
    assert run([*command, "--weight-kind", "relative"]) == 0
    assert "67 rows" in capsys.readouterr().out


def test_zeros_and_ones_need_no_answer():
    frame = survey().assign(w=np.arange(90) % 2)
    summary = onescan.summarize(frame, weights="w")
    assert (summary.n, summary.row_counts.weight_kind) == (45, "counts")


@pytest.mark.parametrize("options", [{}, {"by": "g"}, {"folds": 3}, {"by": "g", "threads": 2}])
def test_one_late_fraction_decides_for_every_group_and_block(options):
    frame = survey(70_000, 3).assign(w=2.0, g=np.arange(70_000) % 50)
    frame.loc[69_999, "w"] = 2.5
    found = onescan.summarize(frame, "x0", weights="w", **options)
    parts = list(found.values()) if "by" in options else [found]
    assert {part.row_counts.weight_kind for part in parts} == {"relative"}
    assert sum(part.n for part in parts) == 70_000


@pytest.mark.parametrize("by", [None, "g"])
def test_a_dropped_row_does_not_decide(by):
    frame = survey().assign(w=2.0, g=np.arange(90) % 3)
    frame.loc[4, ["w", "y"]] = 2.5, np.nan
    with pytest.raises(onescan.DataError, match="whole numbers"):
        onescan.summarize(frame, weights="w", by=by)


def test_fractional_counts():
    frame = survey()
    summary = onescan.summarize(frame, **COUNTS)
    assert summary.n == pytest.approx(frame.w.sum())
    scatter = np.cov(frame.drop(columns="w").T, aweights=frame.w, ddof=0) * frame.w.sum()
    assert_allclose(summary.cov(), scatter / (frame.w.sum() - 1))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (survey(), {"weight_kind": "counts"}, "`weight_kind` needs `weights`"),
        (survey(), {"weights": "w", "weight_kind": "survey"}, "'relative', not 'survey'"),
        (survey(scale=1e-200), RELATIVE, "'w' have a mean of .*e-200.*Rescale"),
        (survey(scale=1e200), RELATIVE, "'w' have a mean of .*Rescale"),
        (survey().assign(w=[1e30] + [1] * 89), RELATIVE, "nearly all the weight in 'w'"),
        (survey()[:1], RELATIVE, "more than one row"),
    ],
)
def test_mistakes_are_named(data, options, message):
    with pytest.raises(onescan.Error, match=message):
        onescan.pca(data, **options)


def test_a_summary_keeps_its_kind():
    summary = onescan.summarize(survey(), weights="w")
    assert onescan.pca(summary, **RELATIVE).n == 90
    with pytest.raises(onescan.Error, match="`weight_kind` needs the rows"):
        onescan.pca(summary, **COUNTS)


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("rows", [90, 30_000])
def test_each_group_has_numpys_covariance(scale, rows):
    frame = survey(rows, scale=scale).assign(g=np.arange(rows) % 3)
    frame["w"] *= (1 + 100 * frame.g) * (np.arange(rows) % 7 > 0)
    frame.loc[::11, "x1"] = np.nan
    for group, summary in onescan.summarize(frame, by="g", **RELATIVE).items():
        own = frame[(frame.g == group) & (frame.w > 0)].dropna().drop(columns="g")
        assert summary.n == summary.moments.weight == len(own)
        assert summary.sums.weight == pytest.approx(own.w.sum(), rel=1e-12, abs=0)
        assert_allclose(summary.cov(), covariance(own), atol=1e-12)


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("width", [4, 1100])
def test_pca_of_a_summary_and_of_held_rows(scale, width):
    frame = survey(30, width, scale)
    values, matrix = frame.drop(columns="w"), covariance(frame)
    result = onescan.pca(frame, components=3, **RELATIVE)
    assert result.n == 30
    assert_allclose(result.variances, np.linalg.eigvalsh(matrix)[:-4:-1])
    scaled, sd = onescan.pca(frame, components=3, scale=True, **RELATIVE), matrix.diagonal() ** 0.5
    assert_allclose(scaled.variances, np.linalg.eigvalsh(matrix / np.outer(sd, sd))[:-4:-1])
    scores = np.asarray(scaled.transform(values))
    assert_allclose(np.cov(scores.T, aweights=frame.w).diagonal(), scaled.variances)


@pytest.mark.parametrize("scale", SCALES)
def test_regression_and_its_cross_validation_match_statsmodels(scale):
    frame, formula = survey(scale=scale), "y ~ x0 + x1 + x2 + x3"
    result = onescan.regress(onescan.summarize(frame, folds=4, **RELATIVE), "y", folds=4)
    expected = smf.wls(formula, frame, weights=at_mean_one(frame).w).fit()
    assert_allclose(result.coefficients.estimate, expected.params)
    assert_allclose(result.coefficients.se, expected.bse)
    assert_allclose(result.coefficients.p, expected.pvalues)
    assert result.sigma == pytest.approx(np.sqrt(expected.scale))
    folds, errors = fold_of(np.arange(90) + 1, 4, 0), np.empty(90)
    for fold in range(4):
        held, rest = frame[folds == fold], frame[folds != fold]
        errors[folds == fold] = held.y - smf.wls(formula, rest, weights=rest.w).fit().predict(held)
    parts = [*(folds == fold for fold in range(4)), folds >= 0]
    assert result.cross_validation.n.tolist() == [part.sum() for part in parts]
    assert_allclose(
        result.cross_validation.mse,
        [np.average(errors[at] ** 2, weights=frame.w[at]) for at in parts],
    )


@pytest.mark.parametrize("scale", SCALES)
def test_selection_matches_brute_force(scale):
    frame = survey(scale=scale)
    result = onescan.select(onescan.summarize(frame, **RELATIVE), "y")
    assert result.n == 90
    assert_exact(result, truth(frame, **RELATIVE))


@pytest.mark.parametrize("held", [False, True])
def test_each_training_set_has_its_own_number_of_rows(held, monkeypatch):
    frame = survey(40, scale=1e-12)
    frame.loc[0, "w"] *= 30
    folds, errors = fold_of(np.arange(40) + 1, 2, 0), []
    for fold in range(2):
        rest, own = at_mean_one(frame[folds != fold]), frame[folds == fold]
        fitted = onescan.select(onescan.summarize(rest, **COUNTS), "y")
        errors.append(np.average((own.y - fitted.predict(own)) ** 2, weights=own.w))
    monkeypatch.setattr(hold, "is_wide", lambda _: held)
    validation = onescan.select(
        frame, "y", folds=2, errors="classical", **RELATIVE
    ).cross_validation
    assert validation.n.tolist() == [20, 20, 40]
    assert_allclose(validation.mse[:2], errors)


@pytest.mark.parametrize("way", ["chosen rows", "streamed", "held"])
@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_screening_and_products_are_those_of_weights_with_mean_one(way, scale, monkeypatch):
    def chosen(frame, options):
        dataset = open_dataset(frame, None, options, responses=("y",), always="x2")
        return candidates(dataset, 66, 3, interactions=True)[()].chosen

    monkeypatch.setattr(interactions, "_SMALL_TABLE_CELLS", 0 if way == "streamed" else 2**24)
    monkeypatch.setattr(hold, "is_wide", lambda _: way == "held")
    frame = survey(120, 80, scale)
    found = chosen(frame, RELATIVE)
    assert "x2:x1" in found
    assert found == chosen(at_mean_one(frame), COUNTS)


@pytest.mark.parametrize("width", [30, 1100])
def test_folds_with_screening_have_no_scale(width):
    options = {"screen": 6, "screen_rounds": 2, "interactions": True, "folds": 3, "max_size": 2}
    small, large = (
        onescan.select(survey(60, width, scale), "y", **options, **RELATIVE)
        for scale in (1e-12, 1e12)
    )
    assert small.cross_validation.n.tolist() == [20, 20, 20, 60]
    pd.testing.assert_frame_equal(small.cross_validation, large.cross_validation)
    pd.testing.assert_frame_equal(small.inclusion, large.inclusion)


def test_an_array_is_viewed_with_scaled_weights():
    frame = survey(30, 1100, 1e12)
    dataset = open_dataset(frame.to_numpy(), None, {**RELATIVE, "weights": "x1101"})
    rows = hold.smallest_form(dataset, "", read_only=True)[()]
    assert not rows.values.flags.writeable
    assert (rows.n, rows.row_counts.weight_kind) == (30, "relative")
    assert_allclose(rows.weights, at_mean_one(frame).w)


def test_a_later_pass_is_told_the_scale():
    frame = survey(scale=1e5).assign(g=np.arange(90) % 2)
    dataset = open_dataset(frame, None, {**RELATIVE, "by": "g"})
    summaries(dataset)
    totals = dataset.reduce(Additive(lambda rows: rows.weights.sum(), Terms(("y",))))
    for group, folds in totals.items():
        assert folds[0] * dataset.weight_scale(group) == pytest.approx(45)


def test_adding_subtracting_and_saving(tmp_path):
    frame = survey(scale=1e-6)
    frame.loc[:29, "w"] *= 50
    first, second = (
        onescan.summarize(part, folds=3, **RELATIVE) for part in (frame[:30], frame[30:])
    )
    (first + second).save(tmp_path / "whole.onescan")
    whole = onescan.load(tmp_path / "whole.onescan")
    assert (whole.n, [fold.n for fold in whole.folds]) == (90, [30, 30, 30])
    assert_allclose(whole.cov(), covariance(frame))
    assert (whole - first).n == 60
    assert_allclose((whole - first).cov(), covariance(frame[30:]))
    assert (first - first).n == 0
    onescan.pca(whole, scale=True).save(tmp_path / "pca.onescan")
    scores = np.asarray(onescan.load(tmp_path / "pca.onescan").transform(frame))
    assert np.cov(scores.T, aweights=frame.w).trace() == pytest.approx(5)
    with pytest.raises(onescan.DataError, match="another scale"):
        first - onescan.summarize(frame[:30].assign(w=frame.w * 1e-9), **RELATIVE)


@pytest.mark.parametrize(
    ("options", "message"),
    [(COUNTS, "the same `weight_kind`"), ({"exclude": "w"}, "the other has none")],
)
def test_kinds_do_not_mix(options, message):
    relative, other = (
        onescan.summarize(survey(), **RELATIVE),
        onescan.summarize(survey(), **options),
    )
    for mix in (lambda: relative + other, lambda: other + relative, lambda: other - relative):
        with pytest.raises(onescan.DataError, match=message):
            mix()


@pytest.mark.parametrize("stated", [{}, RELATIVE])
@pytest.mark.parametrize(
    "model", [{"y": "high", "family": "probit"}, {"y": "time", "event": "high"}]
)
def test_latent_responses_refuse_relative_weights(model, stated):
    frame = survey().assign(high=lambda rows: (rows.y > 0) * 1, time=lambda rows: np.exp(rows.x3))
    with pytest.raises(onescan.Error, match=r"'w' are relative.*whole counts"):
        onescan.select(frame, columns=["x0", "x1"], **model, **{"weights": "w", **stated})
