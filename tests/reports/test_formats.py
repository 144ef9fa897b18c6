"""What the Markdown, CSV, LaTeX and HTML files of one run say."""

import csv
import re

import numpy as np
import pytest

from pytest_cvgl.gates.judgement import judge
from pytest_cvgl.reports.folder import write_reports
from pytest_cvgl.reports.paper.published import PUBLISHED_RECALL
from pytest_cvgl.reports.terminal import summary
from support.outcomes import full_run, made_up, ranks

HOSTILE = "=1+1 <img src=x> *a* [b](c) | _d_ 50% & ``` @team"


def written(folder, runs, gates=(), baseline=None, examples=()):
    for name, run in runs.items():
        run.provenance["model"] = name
    write_reports(
        folder, {name: judge(run, gates, baseline) for name, run in runs.items()}, examples
    )
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_the_verdict_comes_first_and_the_table_is_the_papers(tmp_path):
    files = written(tmp_path, {"mine": full_run(0.8, 0.6, fog=0.1)}, ["each: recall@1 >= 0.2"])
    assert files["summary.md"].startswith("## Failed: mine on cvusa")
    assert "fog-1: recall@1 is 10.00%, but must be >= 20.00%" in files["summary.md"]
    assert re.search("<h1>(.*)</h1>", files["report.html"])[1] == "Failed"
    assert files["report.html"].count('worse fails"') == 5
    (row,) = csv.DictReader(files["table.csv"].splitlines())
    assert [row[key] for key in ("clean", "snow", "fog", "mean")] == [
        "80.00",
        "60.00",
        "10.00",
        "56.88",
    ]
    assert re.search(r"mine & 80\.00 & 60\.00", files["table.tex"])


def test_names_stay_text_in_every_format(tmp_path):
    results = made_up(
        "localization", {"clean": np.ones(40), "fog-1": np.ones(40)}, [HOSTILE, "<b>"] * 20
    )
    files = written(tmp_path, {HOSTILE: results}, ["clean in <b>: median_error < 0.5"])
    assert "<img src=x>" not in files["report.html"]
    assert "&lt;img src=x&gt;" in files["report.html"]
    assert "in <b>" not in files["report.html"]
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


def test_everything_that_was_scored_is_in_the_tables(tmp_path):
    recalls = {"clean": 0.9, "fog-3": 0.4, "low_light-2": 0.3, "mixed": 0.5}
    recalls |= {f"glass_blur_full-{n}": n / 10 for n in range(1, 6)}
    results = made_up("retrieval", {name: ranks(share) for name, share in recalls.items()})
    files = written(tmp_path, {"mine": results})
    (row,) = csv.DictReader(files["table.csv"].splitlines())
    expected = {
        "fog-3": "40.00",
        "glass_blur_full": "30.00",
        "low_light-2": "30.00",
        "mixed": "50.00",
    }
    assert row.items() >= {"fog": "", "mean": "", "selected": "33.75", **expected}.items()
    assert " & ".join(["mine", "90.00", *expected.values(), "33.75", "62.50"]) in files["table.tex"]


def test_a_table_of_corrupted_tiles_is_never_taken_for_the_papers(tmp_path):
    results = full_run(0.8, 0.6)
    results.provenance |= {"official_queries": 100, "dataset_protocol": {"view": "aerial"}}
    files = written(tmp_path, {"mine": results})
    assert all("mine (view=aerial)" in files[name] for name in ("table.csv", "table.tex"))
    assert "(paper)" not in files["table.tex"] + files["report.html"]


def test_a_mean_of_medians_is_called_that(tmp_path):
    errors = {"clean": np.ones(40)} | {f"fog-{n}": np.full(40, 2.0 * n) for n in range(1, 6)}
    results = made_up("localization", errors)
    judgement = judge(results, "fog: median_error < 2")
    assert "the mean of 5 subsets' median_error is 6.000 m" in judgement.failure_messages[0]
    terminal = " ".join(" ".join(summary(judgement)).split())
    assert "measured 6.000 m in the mean of 5 subsets' median_error" in terminal
    assert "a median or p95 is the mean of 5 subsets' own" in terminal


def test_every_group_keeps_its_name_its_size_and_its_subsets(tmp_path):
    names = [f"Greater Manchester, northern district {n:02}" for n in range(14)]
    groups = [name for size, name in enumerate(names, 1) for _ in range(size)]
    missed = 6 * np.isin(groups, names[-1:])
    results = made_up("retrieval", {"clean": 0 * missed, "fog-3": missed}, groups)
    page = written(tmp_path, {"mine": results})["report.html"]
    assert all(f"<th>{name}</th><td>{size}</td>" in page for size, name in enumerate(names, 1))
    assert re.search(rf"(?s){names[-1]}, in each subset.*?<td>0.0</td>", page)
    terminal = list(summary(judge(results)))
    assert max(map(len, terminal)) <= 80
    assert "district 13" in " ".join(terminal)
    assert "the worst 12 of 14 groups" in " ".join(terminal)


def test_changes_are_told_apart_and_the_worst_failure_leads(tmp_path):
    def run(**recalls):
        shares = {"clean": 0.9} | {f"fog-{n}": recalls.get(f"fog{n}", 0.5) for n in range(1, 6)}
        return made_up("retrieval", {name: ranks(share, 500) for name, share in shares.items()})

    baseline = run()
    baseline.provenance |= {
        "label": "v1.4",
        "date": "2026-03-01T10:00:00+00:00",
        "commit": "abc123",
    }
    files = written(tmp_path, {"mine": run(fog1=0.4, fog2=0.488, fog3=0.6, fog4=0.2)}, (), baseline)
    states = re.findall(
        r'<td colspan="1" class="(regression|excused|improved|steady)"', files["report.html"]
    )
    assert states == ["regression", "excused", "improved", "regression", "steady"]
    for text in (files["report.html"], files["summary.md"]):
        assert "The baseline is v1.4 (2026-03-01, commit abc123)." in text
        assert text.index("29.00 points") < text.index("fog-1")
    assert re.search(r"fog-3 .* 50.0 .* 60.0 .* \+10.0 .* improved", files["summary.md"])


def test_a_summary_always_fits_a_comment(tmp_path):
    results = full_run(0.8, 0.1)
    gates = [f"fog-1: recall@1 >= 0.2{n:03}" for n in range(1200)]
    text = written(tmp_path, {"mine": results}, gates)["summary.md"]
    assert len(text) < 65_536
    assert text.startswith("## Failed")
    assert "These are the worst 10 of 1200 failures" in text
