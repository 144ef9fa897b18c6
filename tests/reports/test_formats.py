"""Markdown, CSV, LaTeX and HTML, and a real browser's view of the last."""

import csv
import html
import os
import re
import shutil
import subprocess

import numpy as np
import pytest

from pytest_cvgl.gates.judgement import judge
from pytest_cvgl.images import encode_jpeg
from pytest_cvgl.reports.folder import write_reports
from pytest_cvgl.reports.published_recall import PUBLISHED_RECALL
from pytest_cvgl.results.examples import Example
from pytest_cvgl.subsets import BENCHMARK
from support.outcomes import full_run, made_up
from support.pictures import scene

HOSTILE = "=1+1 <img src=x> *a* [b](c) | _d_ 50% & ``` @team"


def written(folder, runs, gates=(), baseline=None, examples=()):
    write_reports(
        folder, {name: judge(run, gates, baseline) for name, run in runs.items()}, examples
    )
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_the_verdict_comes_first_and_the_table_is_the_papers(tmp_path):
    files = written(tmp_path, {"mine": full_run(0.8, 0.6, fog=0.1)}, ["each: recall@1 >= 0.2"])
    assert files["summary.md"].startswith("## Failed: made-up on cvusa")
    assert "fog-5: recall@1 is 10.00%, but must be >= 20.00%" in files["summary.md"]
    assert re.search("<h1>(.*)</h1>", files["report.html"])[1] == "Failed"
    assert files["report.html"].count('class="fails"') == 5
    (row,) = csv.DictReader(files["table.csv"].splitlines())
    assert [row[key] for key in ("clean", "snow", "fog", "mean")] == [
        "80.00",
        "60.00",
        "10.00",
        "56.88",
    ]
    assert re.search(r"mine +& recall@1 +& +80\.00 & +60\.00", files["table.tex"])


def test_names_stay_text_in_every_format(tmp_path):
    results = made_up(
        "localization", {"clean": np.ones(40), "fog-1": np.ones(40)}, [HOSTILE, "<b>"] * 20
    )
    results.provenance["model"] = HOSTILE
    files = written(tmp_path, {HOSTILE: results}, ["clean in <b>: median_error < 0.5"])
    assert "<img src=x>" not in files["report.html"]
    assert "&lt;img src=x&gt;" in files["report.html"]
    assert "<b>" not in files["report.html"]
    assert r"\<img src=x\> \*a\* \[b\](c) \| \_d\_ 50% \& \`\`\`" in files["summary.md"]
    assert "@team" not in files["summary.md"]
    assert next(csv.DictReader(files["table.csv"].splitlines()))["model"] == f"'{HOSTILE}"
    assert r"\_d\_ 50\% \&" in files["table.tex"]


@pytest.mark.parametrize(
    ("provenance", "shown"),
    [({}, True), ({"official_queries": 8884}, False), ({"synthetic": True}, False)],
)
def test_the_papers_models_stand_beside_the_same_protocol_only(tmp_path, provenance, shown):
    results = full_run(0.8, 0.6)
    results.provenance |= {"official_queries": 100, **provenance}
    assert ("GeoDTR (paper)" in written(tmp_path, {"mine": results})["report.html"]) == shown


def test_the_papers_figures_are_the_published_ones(reference_dir):
    with (reference_dir / "papers/published-recall.csv").open() as file:
        _, *rows = csv.reader(file)
    ours = [
        (d, m, figures) for d, models in PUBLISHED_RECALL.items() for m, figures in models.items()
    ]
    assert ours == [(dataset, model, tuple(map(float, row[:-1]))) for dataset, model, *row in rows]


MEASURE = """<iframe width="{width}" height="800" style="border: 0" srcdoc="{page}" onload="
const page = this.contentDocument, root = page.documentElement;
const drawn = kind => [...page.querySelectorAll(kind)]
  .filter(element => element.getBoundingClientRect().width > 15);
document.title = [root.scrollWidth - root.clientWidth, drawn('.heat td').length,
  drawn('polyline').length, drawn('img').filter(image => image.naturalWidth).length].join(' ')
"></iframe>"""


@pytest.mark.parametrize("width", [1280, 360])
def test_a_browser_shows_everything_without_scrolling_sideways(tmp_path, width):
    browser = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
    if browser is None:
        pytest.skip("needs chromium on PATH")
    runs = {"a/" * 60: full_run(0.8, 0.6, fog=0.1), "b": full_run(0.8, 0.7)}
    runs["b"].provenance["model"] = "x" * 150
    picture = {"Clean": encode_jpeg(scene(100, 640), 80)}
    examples = [Example("retrieval", "caption", picture, picture)]
    page = written(tmp_path, runs, baseline=full_run(0.8, 0.7), examples=examples)["report.html"]
    assert not re.search(r"https?://|<script", page)
    (tmp_path / "frame.html").write_text(MEASURE.format(width=width, page=html.escape(page)))
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += [
        "--disable-background-networking",
        "--disable-component-update",
        f"--user-data-dir={tmp_path}/profile",
    ]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [browser, *flags, "--dump-dom", (tmp_path / "frame.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    assert re.search("<title>(.*?)</title>", shown)[1] == f"0 {4 * len(BENCHMARK)} 2 2"
