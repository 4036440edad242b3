import html
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from programs import program

import onescan

# Runs outside the reports, which allow no script, and measures each as the browser laid it out.
MEASURE = """
const box = node => node.getBoundingClientRect();
const cross = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 2
  && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 3;
const slanted = text => /rotate\\(-?[1-8]\\d/.test(text.getAttribute('transform'));
const measure = page => {
  const faults = [];
  for (const svg of page.querySelectorAll('svg')) {
    const texts = [...svg.querySelectorAll('text')], edge = box(svg);
    texts.forEach((text, at) => {
      const own = box(text);
      if (own.left < edge.left - 1 || own.right > edge.right + 1
          || own.top < edge.top - 1 || own.bottom > edge.bottom + 1)
        faults.push('clipped: ' + text.textContent);
      for (const other of texts.slice(at + 1))
        if (!slanted(text) && !slanted(other) && cross(own, box(other)))
          faults.push(text.textContent + ' overlaps ' + other.textContent);
    });
  }
  if (page.documentElement.scrollWidth > page.documentElement.clientWidth) faults.push('too wide');
  if ([...page.querySelectorAll('td:first-child')].some(
      cell => cell.textContent.length < 30 && !cell.parentNode.querySelector('.long')
        && box(cell).height > 40)) faults.push('a short name is wrapped');
  return {
    faults, text: page.body.innerText, plots: page.querySelectorAll('svg').length,
    foreign: page.querySelectorAll('script, link, iframe, img, b, i, u').length,
    fetched: page.defaultView.performance.getEntriesByType('resource').length,
  };
};
onload = () => {
  const pages = [...document.querySelectorAll('iframe')].map(one => measure(one.contentDocument));
  document.body.textContent = JSON.stringify(pages);
};
"""
QUIET = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


@pytest.fixture
def browse(tmp_path):
    chromium = program("chromium", "chromium-browser")

    def opened(results):
        frames = [
            f'<iframe width=900 height=900 srcdoc="{html.escape(page_of(one, tmp_path))}"></iframe>'
            for one in results
        ]
        holder = tmp_path / "holder.html"
        holder.write_text(
            f"<meta charset=utf-8><script>{MEASURE}</script>{''.join(frames)}", "utf-8"
        )
        as_root = hasattr(os, "geteuid") and os.geteuid() == 0
        flags = [
            *QUIET.split(),
            f"--user-data-dir={tmp_path / 'profile'}",
            *["--no-sandbox"] * as_root,
        ]
        command = [chromium, *flags, "--dump-dom", holder.as_uri()]
        dom = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
        pages = json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))
        for page in pages:
            assert (page["faults"], page["foreign"], page["fetched"]) == ([], 0, 0)
            assert page["plots"]
        return [page["text"] for page in pages]

    return opened


def page_of(result, folder):
    result.report(folder / "page.html")
    return (folder / "page.html").read_text("utf-8")


def words_of(page):
    return html.unescape(re.sub("<[^>]*>", "", re.sub("(?s)<svg.*?</svg>", "", page)))


def code_in(page):
    return html.unescape(re.search("(?s)<pre>(.*)</pre>", page)[1])


def test_every_kind_reads_well_in_a_browser(browse, odd_results, wpbc):
    columns = ["tsize", "pnodes", "worst_*"]
    latent = [
        onescan.select(wpbc, "time", columns, event="status", positive="R", sweeps=200),
        onescan.select(wpbc, "status", ["time", *columns], family="probit", sweeps=200),
    ]
    *odd, survival, probit = browse([*odd_results.values(), *latent])
    assert all("<b>$x$" in text and "=SUM(A1)" in text and "\x1b" not in text for text in odd)
    assert "Left out 4 of 198 rows" in survival
    assert "Higher values of time go with a lower probability that status is R" in probit


def test_the_real_data_sets_read_well(browse, real_data):
    files = [
        real_data / "gbm" / f"GLIO_{name}" for name in ("Survival.txt", "Mirna_Expression.txt.gz")
    ]
    glioblastoma, riboflavin = browse(
        [
            onescan.select(onescan.join(*files), "Survival", event="Death", sweeps=200),
            onescan.select(real_data / "riboflavin.csv.gz", "y", sweeps=60),
        ]
    )
    assert "hsa-miR-222" in glioblastoma
    assert "YOAB_at" in riboflavin


def test_the_finding_names_what_was_planted(odd_results, tmp_path):
    page = page_of(odd_results["selection"], tmp_path)
    words = words_of(page)
    assert re.search(r"strong evidence for [^.]*<b>\$x\$ \(over 99%\)", words)
    assert re.search(r"<b>\$x\$[^.]* go with a higher \$y\$<i>", words)
    assert "Higher values of =SUM(A1) go with a lower" in words
    assert "The chains converged" in words
    assert not re.findall(r"""(?:href|src)=["'](?!#|data:)|url\((?!#)|<script""", page)


def test_a_rounding_error_in_a_perfect_fit_is_no_finding(wpbc, tmp_path):
    fit = onescan.regress(wpbc.assign(twice=2 * wpbc["time"]), "time", ["twice", "tsize"])
    assert "excludes 0 for twice." in words_of(page_of(fit, tmp_path))


def test_doubt_comes_before_the_finding(wpbc, tmp_path):
    fit = onescan.select(wpbc, "time", sampler="gibbs", sweeps=12, errors="classical")
    words = words_of(page_of(fit, tmp_path))
    assert words.index("Not converged") < words.index("Of 32 candidates")
    assert fit.notes[0] in words


def test_groups_name_those_that_failed_or_are_not_shown(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(131, 2)), columns=["x", "y"])
    groups = onescan.regress(table.assign(g=np.arange(131) // 10), "y", by="g")
    words = words_of(page_of(groups, tmp_path))
    assert "No result for g = 13" in words
    assert "first 12 of 13 groups" in words


@pytest.mark.parametrize(
    "line",
    [
        "pca wpbc.csv --scale --components 90% --exclude time --factors status",
        "regress wpbc.csv -y time --columns 'mean_t*',tsize --where \"status <> '$R'\" --folds 3",
        "sensitivity wpbc.csv -y time --columns tsize --model-priors beta-binomial:1,1 uniform",
        "regress 'my $data;.csv' --y=-y --columns=-x --separator tab --by 'a b'",
        "regress saved.onescan -y time",
        "regress wpbc.csv -y time --columns tsize --where 'time\t> 3'",
    ],
)
def test_the_command_on_the_page_gives_the_same_result(shell, wpbc, line):
    renamed = wpbc.rename(columns={"time": "-y", "tsize": "-x", "status": "a b"})
    renamed.to_csv("my $data;.csv", sep="\t", index=False)
    onescan.summarize(wpbc, ["time", "tsize"]).save("saved.onescan")
    first = shell(f"{line} -o fit.onescan")
    shell("show fit.onescan --report page.html")
    command = code_in(Path("page.html").read_text("utf-8"))
    echo = f'onescan() {{ printf "%s\\n" "$@"; }}\n{command}'
    words = subprocess.check_output(["sh", "-c", echo], text=True).splitlines()
    assert "fit.onescan" not in words
    assert shell(shlex.join(words)).out == first.out


def test_the_python_on_the_page_gives_the_same_result(wpbc, tmp_path):
    named = wpbc.assign(key=[f"p{row}" for row in wpbc.index])
    named[["key", "time", "status"]].to_csv(tmp_path / "a.csv", index=False)
    named[["key", "tsize", "mean_area"]].to_csv(tmp_path / "b.csv", index=False)
    joined = onescan.join(onescan.source(tmp_path / "a.csv", id="key"), tmp_path / "b.csv")
    for fit in (
        onescan.select(joined, "time", prior="g:7", where="status = 'N'", threads=1),
        onescan.pca(wpbc, wpbc.columns[2:6], components=np.int64(2), scale=True),
    ):
        exec(code_in(page_of(fit, tmp_path)), scope := {"data": wpbc})
        assert repr(scope["result"]) == repr(fit)
    assert "First set data to" in page_of(fit, tmp_path)


def test_no_password_reaches_a_page_or_a_saved_file(shell, wpbc, monkeypatch):
    table = onescan.source(wpbc)
    monkeypatch.setattr("onescan.sources.locate._open_database", lambda *_: table)
    url = "postgresql://ann:s3cret@localhost/shop?sslpassword=s3cret"
    shell(f"regress '{url}' --table t -y time -o a.onescan --report a.html")
    fit = onescan.regress(onescan.source(url, table="t"), "time")
    fit.save("b.onescan")
    shell("show b.onescan --report b.html")
    for name in ("a.onescan", "a.html", "b.onescan", "b.html"):
        assert b"postgresql://ann@localhost/shop" in Path(name).read_bytes()
        assert b"s3cret" not in Path(name).read_bytes()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("pca absent.csv --report nowhere/page.html", "Cannot write"),
        ("pca absent.csv --report notes.txt", "end its name in .html"),
        ("pca absent.csv --report a.html -o a.html", "same file"),
        ("pca wpbc.csv --report wpbc.csv", "destroy the input"),
        ("summarize absent.csv --report page.html", "fitted models"),
        ("pca absent.csv --report page.html", 'pip install ".[plot]"'),
    ],
)
def test_a_report_that_cannot_be_written_is_refused_first(shell, monkeypatch, line, message):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert message in shell(line, status=1).err


def test_a_failed_write_leaves_the_earlier_page(odd_results, tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "page.html").write_text("earlier")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(onescan.Error, match="No space"):
        odd_results["regression"].report(tmp_path / "page.html")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]
