"""`cvgl report` on several results: a paper's tables and figures."""

import csv
import re
import shutil
import subprocess
import xml.etree.ElementTree as ET
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest

from pytest_cvgl import cli, save_results
from pytest_cvgl.reports.charts import charts_of
from pytest_cvgl.reports.comparison import fields_of, run_names
from pytest_cvgl.reports.paper.across import tables_across
from pytest_cvgl.reports.paper.benchmark import tables_of
from support.outcomes import full_run, made_up, ranks

HOSTILE = r"_a $x^{2$ \input{b} 50% <script>&#[c]~ é 模型"


def run(clean, fog, count=100, **about):
    results = made_up("retrieval", {"clean": ranks(clean, count), "fog-3": ranks(fog, count)})
    results.provenance |= about
    return results


def fields(*runs):
    names = run_names(runs, [f"out{n}" for n in range(len(runs))])
    return fields_of(dict(zip(names, runs, strict=True)))


def texts(table):
    return {
        row.name: ["*" * c.is_best + c.text + "†" * c.differs for c in table.cells(row)]
        for row in table.rows
    }


def test_runs_that_share_a_label_are_averaged_and_the_best_is_bold():
    seeds = [run(0.8, fog, label="ours", seed=seed) for seed, fog in enumerate((0.5, 0.6, 0.7))]
    (field,) = fields(run(0.9, 0.3, label="theirs"), *seeds)
    assert texts(next(tables_of(field, "retrieval"))) == {
        "theirs": ["*90.00", "30.00", "66.67"],
        "ours": ["80.00±0.00†", "*60.00±10.00†", "*25.00±12.50"],
    }


@pytest.mark.parametrize("lost", [5, 6])
def test_a_mark_is_mcnemars_test(lost):
    (field,) = fields(run(0.9, 0.5, label="a"), run(0.9, 0.5 - lost / 100, label="b"))
    marked = texts(next(tables_of(field, "retrieval")))["b"][1].endswith("†")
    assert marked == (binomtest(0, lost).pvalue < 0.05) == (lost == 6)


def test_different_samples_are_compared_on_their_common_queries():
    """The first 40 queries are easy, so the worse model's sample flatters it."""
    full, sample = run(0.6, 0.5, label="better"), run(0.9, 0.8, 40, label="worse", gallery_size=100)
    (field,) = fields(full, sample)
    assert "on the 40 queries that all of them have" in field.note
    assert [own[0] for own in texts(next(tables_of(field, "retrieval"))).values()] == [
        "*100.00",
        "90.00",
    ]


@pytest.mark.parametrize("column", ["headings", "query_points", "tile_points"])
@pytest.mark.parametrize(("moved", "tables"), [(1, 1), (5000, 2)])
def test_runs_with_another_truth_share_no_table(column, moved, tables):
    points = 10_000 * np.arange(300).reshape(100, 3)
    truth = {"headings": points[:, 0], "query_points": points, "tile_points": points}
    first, second = run(0.9, 0.5, label="a"), run(0.8, 0.5, label="b")
    first.truth = replace(first.truth, tiles=np.arange(100), **truth)
    second.truth = replace(first.truth, **{column: truth[column] + moved})
    assert len(fields(first, second)) == tables


def test_what_does_not_compare_stays_apart_under_its_own_name():
    elsewhere = run(0.9, 0.5)
    elsewhere.truth = replace(elsewhere.truth, ids=tuple(f"other{n}" for n in range(100)))
    runs = [run(0.9, 0.5), run(0.8, 0.5, dataset="cvact-val"), elsewhere]
    runs.append(run(0.7, 0.5, dataset_protocol={"heading": "unknown"}))
    apart = fields(*runs)
    assert len({field.title for field in apart}) == 4
    (table,) = tables_across(apart)
    assert texts(table)["made-up"][::2] == ["90.00", "80.00", "90.00", "70.00"]


def test_each_variant_of_a_model_has_one_row_across_datasets():
    def variant(keep, data):
        about = {"data_options": [f"--data=csv={data}"], "gallery_files": data}
        return run(keep / 10, 0.5, model_arguments={"keep": keep}, **about)

    (table,) = tables_across(fields(*(variant(k, d) for d in ("a.csv", "b.csv") for k in (9, 6))))
    assert {name: cells[::2] for name, cells in texts(table).items()} == {
        "made-up (keep=9)": ["*90.00", "*90.00"],
        "made-up (keep=6)": ["60.00†", "60.00†"],
    }
    apart = fields(variant(9, "a.csv"), variant(6, "b.csv"))
    assert [field.title[-7:] for field in apart] == [", a.csv", ", b.csv"]
    assert len(next(tables_across(apart)).rows) == 2


def test_runs_of_one_adapter_get_their_own_names_and_a_trend_by_date():
    runs = [
        run(
            clean,
            0.5,
            model_arguments={"weights": weights, "half": "true"},
            date=f"2026-0{month}-01",
        )
        for clean, weights, month in ((0.7, "c.pth", 3), (0.9, "a.pth", 1), (0.8, "a.pth", 2))
    ]
    assert run_names(runs, ["x", "y", "z"]) == [
        "made-up (weights=c.pth)",
        "made-up (weights=a.pth) (y)",
        "made-up (weights=a.pth) (z)",
    ]
    (trend,) = (c for c in charts_of(*fields(*runs), "retrieval") if c.title == "Trend")
    assert [round(figure.value) for figure in trend.series[0].figures] == [90, 80, 70]


def test_published_rows_give_the_papers_means():
    results = full_run(0.8, 0.6)
    results.provenance["official_queries"] = 100
    by_corruption, _, by_category, _ = map(texts, tables_of(*fields(results), "retrieval"))
    assert by_corruption["L2LTR (paper)"][-2] == "*82.88"  # the last column of the paper's table 2
    assert by_category["GeoDTR (paper)"][5] == "75.48"


def localizer(errors, groups=None, **about):
    results = made_up("localization", {"clean": errors}, groups)
    results.provenance |= {"official_queries": len(errors), **about}
    return results


@pytest.mark.parametrize("labels", ["original", "corrected"])
def test_the_localization_papers_tables(labels):
    def vigor(area, cities, pairs, error):
        protocol = {"labels": labels, "cities": cities, "pairs": pairs}
        return localizer(np.full(30, error), dataset=area, dataset_protocol=protocol)

    robotcar = localizer(np.repeat([1, 2, 3], 10), np.repeat(list("abc"), 10).tolist())
    robotcar.provenance |= {"dataset": "robotcar", "dataset_protocol": {"up": "heading"}}
    runs = (
        vigor("vigor-cross", "c,d", "pos+semi-pos", 4),
        vigor("vigor-same", "a,b,c,d", "positives", 2),
    )
    on_vigor, on_robotcar, _ = map(texts, tables_across(fields(*runs, robotcar)))
    assert [text.strip("*") for text in on_vigor["made-up"]] == ["2.00", "2.00", "4.00", "4.00"]
    published = ["9.86", "4.58", "17.13", "7.78"] if labels == "original" else None
    assert on_vigor.get("MCC (paper)") == published
    assert on_robotcar["made-up"] == ["2.00±0.82", "2.00±0.82"]
    assert on_robotcar["MCC (paper)"] == ["*1.77±0.25", "*1.24±0.10"]


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    root = tmp_path_factory.mktemp("paper")
    for number, label in enumerate(("[plain]", HOSTILE, HOSTILE)):
        results = full_run(0.8, 0.6 - number / 10)
        results.provenance |= {"label": label, "official_queries": 100, "parameters": 1_500_000}
        save_results(results, root / str(number))
    assert cli.main(["report", *(str(root / name) for name in "012"), "-o", str(root / "out")]) == 0
    return root / "out"


def test_the_figures_are_files_and_names_stay_text_in_them(written):
    for name in ("severity", "share-by-category", "rce-by-category"):
        drawing = ET.parse(written / f"cvgl-paper/retrieval-{name}.svg")
        assert r"_a $x^{2$ \input{b}" in " ".join(drawing.getroot().itertext())
        assert b"/Type3" not in (written / f"cvgl-paper/retrieval-{name}.pdf").read_bytes()
    assert "<script" not in (written / "report.html").read_text()
    rows = list(csv.DictReader((written / "table.csv").read_text().splitlines()))
    assert [(row["model"], row["mean"]) for row in rows[1:]] == [
        (HOSTILE, "45.00"),
        (HOSTILE, "7.07"),
    ]


def test_the_latex_compiles(written, tmp_path):
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex on PATH")
    folder = shutil.copytree(written / "cvgl-paper", tmp_path / "paper")
    shutil.copy(written / "table.tex", folder)
    document = (
        (folder / "all.tex").read_text().replace(r"\end{document}", r"\input{table}\end{document}")
    )
    (folder / "all.tex").write_text(document)
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "all.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    main = (folder / "table.tex").read_text()
    assert re.search(r"multicolumn\{5\}\{c\}\{Weather\}.*multicolumn\{3\}\{c\}\{Digital\}", main)


def test_writing_again_replaces_only_our_own_files(tmp_path):
    save_results(run(0.9, 0.5), tmp_path)
    assert cli.main(["report", str(tmp_path)]) == 0
    (mine := tmp_path / "cvgl-paper/notes.tex").write_text("mine")
    save_results(made_up("localization", {"clean": np.ones(30)}), tmp_path / "other.json")
    assert cli.main(["report", str(tmp_path / "other.json"), str(tmp_path)]) == 0
    assert mine.read_text() == "mine"
    save_results(run(0.8, 0.5), tmp_path)  # which sets the old report aside
    assert not (tmp_path / "cvgl-paper").exists()
    assert (tmp_path / "earlier/1/cvgl-paper/notes.tex").read_text() == "mine"
