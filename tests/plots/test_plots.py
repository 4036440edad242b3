import subprocess
import sys
from itertools import combinations

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA

import onescan
from onescan.output.plots.labels import distinct


def drawn_texts(ax):
    """Each text that is really drawn, with its box."""
    texts, figure = [], ax.figure
    figure.draw_without_rendering()
    renderer = figure.canvas.get_renderer()
    renderer.draw_text = lambda *args, mtext=None, **kwargs: texts.append((args[3], kwargs, mtext))
    figure.draw(renderer)
    assert not [text for text, how, _ in texts if how.get("ismath")]
    extent = matplotlib.text.Text.get_window_extent
    return [(text, extent(owner)) for text, _, owner in texts if owner is not None]


def assert_readable(ax):
    texts, page = drawn_texts(ax), ax.figure.bbox.padded(1)
    assert not [text for text, box in texts if page.count_contains(box.corners()) < 4]
    pairs = combinations(texts, 2)
    assert not [(a, b) for (a, one), (b, other) in pairs if one.padded(-1).overlaps(other)]
    assert ax.get_position().width > 0.35


def rows_of(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


@pytest.fixture(scope="module")
def exact(wpbc):
    return onescan.select(wpbc, "time", "mean_*")


@pytest.mark.parametrize(
    ("result", "kind"),
    [
        *(("pca", kind) for kind in ("scree", "loadings", "scores", "biplot")),
        *(("selection", kind) for kind in ("inclusion", "models", "sizes", "trace", "pairs")),
        ("regression", "coefficients"),
        ("groups", "comparison"),
    ],
)
def test_odd_and_long_names_stay_readable_text(odd_results, odd, result, kind):
    options = {"data": odd, "color": "<u>"} if kind in ("scores", "biplot") else {}
    ax = odd_results[result].plot(kind, **options)
    assert_readable(ax)
    if kind in ("loadings", "biplot", "inclusion", "models", "coefficients", "comparison"):
        assert {"<b>$x$", r"esc\x1b[31m"} <= {text for text, _ in drawn_texts(ax)}


def test_a_hundred_thousand_variables_stay_readable():
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(12, 100_000))
    pca = onescan.pca(matrix)
    for kind, options in (("loadings", {}), ("biplot", {"data": matrix})):
        ax = pca.plot(kind, **options)
        assert_readable(ax)
        assert "of 100,000" in ax.get_xlabel()


def test_names_that_would_be_cut_alike_show_where_they_differ():
    names = [f"{'x' * 50}{a}{'y' * 50}{b}{'z' * 50}" for a in "12" for b in "12"]
    labels = distinct([*names, "short"])
    assert len(set(labels)) == 5
    assert max(map(len, labels)) <= 30
    assert labels[-1] == "short"


def test_scree_and_scores_match_scikit_learn(wpbc):
    table = wpbc.filter(like="mean_")
    ours, theirs = onescan.pca(table), PCA(svd_solver="full").fit(table)
    heights = [bar.get_height() for bar in ours.plot().patches]
    assert_allclose(heights, theirs.explained_variance_ratio_, atol=1e-10)
    dots = ours.plot("scores", data=table, components=(1, 3)).collections[0].get_offsets()
    expected = theirs.transform(table)[:, [0, 2]]
    assert_allclose(dots[np.argsort(dots[:, 0])], expected[np.argsort(expected[:, 0])], atol=1e-6)


def test_scores_take_their_colour_from_a_column(wpbc):
    pca = onescan.pca(wpbc, "mean_*")
    by_status = pca.plot("scores", data=wpbc, color="status").collections
    assert [len(dots.get_offsets()) for dots in by_status] == [*wpbc["status"].value_counts()]
    (dots,) = pca.plot("scores", data=wpbc, color="time").collections
    assert sorted(dots.get_array()) == sorted(wpbc["time"])
    assert_readable(pca.plot("biplot", data=wpbc, color="time"))


def test_many_rows_are_sampled_evenly_and_binned():
    rows = np.c_[np.linspace(-1, 1, 400_000), np.random.default_rng(0).normal(0, 0.1, 400_000)]
    ax = onescan.pca(rows).plot("scores", data=rows)
    (cells,) = ax.collections
    counts, centres = cells.get_array(), cells.get_offsets()[:, 0]
    assert "100,000 of 400,000 rows" in ax.get_xlabel()
    assert counts.sum() == 100_000
    assert np.average(centres, weights=counts) == pytest.approx(0, abs=0.01)


def test_coefficients_are_those_of_standardised_columns(wpbc):
    table = wpbc[["tsize", "mean_texture", "mean_area"]]
    design = np.c_[(table - table.mean()) / table.std(), np.ones(len(table))]
    expected = pd.Series(np.linalg.lstsq(design, wpbc["time"])[0][:3], table.columns)
    ax = onescan.regress(wpbc, "time", list(table)).plot()
    assert_allclose(ax.collections[-1].get_offsets()[:, 0], expected[rows_of(ax)])


def test_the_bars_and_the_map_show_the_tables(exact):
    ax = exact.plot(top=4)
    assert rows_of(ax) == list(exact.inclusion.index[:4])
    assert_allclose([bar.get_width() for bar in ax.patches], exact.inclusion["pip"][:4])
    assert "4 of 10" in ax.get_xlabel()
    ax = exact.plot("models", models=7)
    names, filled = np.array(rows_of(ax)[:-1]), ax.collections[0].get_array() > 0.5
    assert [set(names[column]) for column in filled.T] == [*map(set, exact.models["variables"][:7])]


def test_whiskers_and_traces_show_the_chains(odd_results):
    fit = odd_results["selection"]
    ends = np.array(fit.plot().collections[0].get_segments())[:, :, 0]
    pip, mcse = fit.inclusion["pip"], fit.inclusion["mcse"]
    assert_allclose(ends, np.c_[pip - 2 * mcse, pip + 2 * mcse].clip(0, 1))
    lines = fit.plot("trace", variable="_hidden").lines
    assert len(lines) == 4
    assert np.mean([line.get_ydata() for line in lines]) == pytest.approx(pip["_hidden"], abs=0.05)


def test_the_prior_path_passes_through_each_setting(wpbc):
    priors = ["g:10", "g:1000"]
    ax = onescan.sensitivity(wpbc, "time", "mean_*", priors=priors).plot(top=3)
    fits = [onescan.select(wpbc, "time", "mean_*", prior=prior) for prior in priors]
    for line, name in zip(ax.lines, ax.texts, strict=False):
        expected = [fit.inclusion["pip"][name.get_text()] for fit in fits]
        assert_allclose(line.get_ydata()[1:], expected)
    assert len(ax.texts) == 3
    assert_readable(ax)


def test_survival_curves_are_those_of_the_first_rows(wpbc):
    fit = onescan.select(
        wpbc, "time", ["tsize", "pnodes"], event="status", positive="R", sweeps=200
    )
    ax = fit.plot("survival", data=wpbc, times=[60, 12], top=7)
    expected = fit.survival(wpbc, [12, 60]).dropna().head(7)
    assert_allclose([line.get_ydata() for line in ax.lines], expected)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [*map(str, expected.index)]
    ax = fit.plot("survival", data=wpbc)
    assert ax.lines[0].get_xdata()[-1] == wpbc["time"].max()
    assert_readable(ax)
    assert_readable(fit.plot("survival", data=wpbc.drop(columns="time")))


def test_it_draws_on_given_axes_and_changes_nothing_global(exact, tmp_path):
    before = dict(matplotlib.rcParams)
    _, (left, right) = pyplot.subplots(1, 2)
    assert exact.plot("sizes", right) is right
    exact.report(tmp_path / "page.html")
    assert not left.has_data()
    assert len(pyplot.get_fignums()) == 1
    assert dict(matplotlib.rcParams) == before


@pytest.mark.parametrize(
    ("result", "options", "message"),
    [
        ("pca", {"kind": "inclusion"}, "'scree', 'loadings'"),
        ("pca", {"kind": "biplot"}, "`data`"),
        ("pca", {"kind": "loadings", "components": 0}, "from 1 to 7"),
        ("pca", {"tops": 3}, "It takes 'top'"),
        ("selection", {"top": 0}, "from 1 to 200"),
        ("selection", {"kind": "survival", "data": [[1]]}, "`event`"),
        ("selection", {"kind": "trace", "variable": "_hiden"}, "_hidden"),
        ("selection", {"ax": "left"}, "Axes"),
        ("groups", {"kind": "coefficients"}, "pick one group"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_figure(odd_results, result, options, message):
    with pytest.raises(onescan.Error, match=message):
        odd_results[result].plot(**options)
    assert not pyplot.get_fignums()


def test_matplotlib_and_jinja_are_not_needed_to_print():
    script = (
        "import sys, onescan; sys.modules.update(matplotlib=None, jinja2=None)\n"
        "pca = onescan.pca([[1, 2], [3, 5], [4, 4]]); print(pca._repr_html_()); pca.plot()"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "<table>" in done.stdout
    assert 'pip install ".[plot]"' in done.stderr
