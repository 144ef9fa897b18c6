"""A whole run: its tests, its summary and its results file."""

import itertools

import pytest

import pytest_cvgl
from pytest_cvgl.evaluation import progress
from pytest_cvgl.evaluation.blocks import BlockScorer
from support.adapters import Pixels, images_encoded
from support.layouts import save, write_cvusa, write_marked_manifest
from support.pictures import scene


def test_a_run_has_81_tests_and_closes_with_the_table(cvgl, report):
    result = cvgl("-v", "--cvgl-report=out")
    result.assert_outcomes(passed=81)
    result.stdout.fnmatch_lines(
        ["cvgl::test_retrieval[[]cvusa-clean] PASSED*", "*[[]cvusa-fog-3] PASSED*"]
    )
    closing = list(itertools.dropwhile(lambda line: "= cvgl =" not in line, result.outlines))
    assert max(len(line) for line in closing[1:] if not line.startswith(("Report", "="))) <= 80
    scores = report()["scores"]["retrieval"]
    fog = next(line for line in closing if line.startswith("fog")).split()
    assert fog[1:6] == [f"{100 * scores[f'fog-{n}']['recall@1']:.1f}" for n in range(1, 6)]
    assert len(scores) == 81
    result.stdout.fnmatch_lines(["*mean of 80", "No gates are set, so this run only measured*"])
    result.stdout.fnmatch_lines(
        ["cvgl: expected time about 0:*", "* was the bottleneck: the run scored * images/s*"]
    )


def test_workers_that_take_turns_are_no_faster_than_one():
    turn = progress.Pace(images=1000, seconds=20, waited=8, idle=10)
    assert "scored 100 images/s, and waited for loading 80%" in progress.bottleneck([turn, turn])
    whole = progress.Pace(images=1000, seconds=10, waited=8)
    assert "scored 200 images/s" in progress.bottleneck([whole, whole, progress.Pace()])


def test_a_run_that_is_cut_short_in_its_first_subset_still_closes(cvgl, monkeypatch, tmp_path):
    blocks, part = itertools.count(), BlockScorer.part

    def only_the_first(scorer):
        if next(blocks):
            raise MemoryError
        return part(scorer)

    monkeypatch.setattr(BlockScorer, "part", only_the_first)
    result = cvgl("--cvgl-subsets=clean", data=f"cvusa={write_cvusa(tmp_path, 65)}")
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    result.stdout.fnmatch_lines(["*ran out of memory*", "* was the bottleneck: the run scored *"])


def test_serial_xdist_and_the_api_agree_and_compute_everything_once(cvgl, report, pytester, tiny):
    pytester.makepyfile(
        """
        def test_each(cvgl_score):
            assert cvgl_score.recall(10) >= cvgl_score["recall@1"]

        def test_all(cvgl_results):
            assert cvgl_results.value("recall@1") > 0
        """
    )
    for name, options in {"serial": (), "xdist": ("-n", "2")}.items():
        log = pytester.path / f"{name}.log"
        gate = "--cvgl-gate=mean: rce < 0.9"
        result = cvgl(*options, gate, f"--cvgl-model-arg=log={log}", f"--cvgl-report={name}")
        result.assert_outcomes(passed=81 + 81 + 2)
        assert [images_encoded(log, view) for view in ("aerial", "ground")] == [24, 81 * 24]
    assert report("serial")["outcomes"] == report("xdist")["outcomes"]
    assert report("serial")["mean"]["retrieval"]["rce"] == pytest_cvgl.evaluate(
        Pixels(), tiny
    ).value("rce")


def test_nothing_is_written_to_the_dataset(cvgl, tiny_root):
    before = {path: path.stat().st_mtime_ns for path in tiny_root.rglob("*")}
    cvgl("--cvgl-subsets=fog-1", "--cvgl-report=out").assert_outcomes(passed=2)
    assert {path: path.stat().st_mtime_ns for path in tiny_root.rglob("*")} == before


def test_part_of_the_80_is_never_shown_as_the_papers_mean(cvgl, report):
    result = cvgl("--cvgl-subsets=fog,noise", "--cvgl-report=out")
    result.stdout.fnmatch_lines(["*mean of 25"])
    assert report()["mean"] == {}
    assert "rce" in report()["selected"]["retrieval"]


def test_results_record_the_source_of_frost(cvgl, report, pytester):
    for name in ["frost1.png", "frost2.png", "frost3.png", "frost4.jpg", "frost5.jpg"]:
        save(pytester.path / "photos" / name, scene(50, 50))
    cvgl("--cvgl-subsets=frost-5", "--cvgl-report=a").stdout.fnmatch_lines(["Frost is procedural*"])
    cvgl("--cvgl-subsets=frost-5", "--cvgl-report=b", "--cvgl-data-arg", "frost=photos")
    assert [report(name)["provenance"]["frost"] for name in "ab"] == ["procedural", "photographs"]
    assert report("a")["outcomes"] != report("b")["outcomes"]


def test_a_long_test_shows_progress(cvgl, monkeypatch):
    monkeypatch.setattr(progress, "IN_A_LOG", (0, 0))
    result = cvgl("--cvgl-subsets=fog-3", "--cvgl-batch-size=8")
    result.stdout.fnmatch_lines(["gallery: 8/24 images*left", "fog-3: 16/24 images*left"])


def test_a_model_with_both_roles_is_scored_on_both_from_one_pass(cvgl, pytester, report):
    data, log = f"csv={write_marked_manifest(pytester.path)}", pytester.path / "log"
    options = "--cvgl-subsets=pixelate", f"--cvgl-model-arg=log={log}", "--cvgl-report=out"
    gates = "localization clean: within@1m >= 90%", "pixelate in São Paulo: median_error <= 1"
    result = cvgl(
        "-v", *options, *(f"--cvgl-gate={gate}" for gate in gates), model="BothRoles", data=data
    )
    result.assert_outcomes(passed=6 + 6 + 1)
    result.stdout.fnmatch_lines(
        ["*test_localization[[]csv-pixelate-3] PASSED*", "Leeds *", "groups' mean *±*"]
    )
    assert images_encoded(log, "ground") == 24 * (6 + 1)  # and the wrong images
    assert report()["scores"]["localization"]["clean"]["groups"]["São Paulo"]["queries"] == 8


@pytest.mark.parametrize(
    "option", ["-p no:xdist", "-p no:cacheprovider", "-W error", "-o python_functions=check"]
)
def test_other_settings_leave_the_run_alone(cvgl, option):
    result = cvgl(*option.split(), "--cvgl-subsets=fog", "--cvgl-gate=fog: rce < 0.99")
    result.assert_outcomes(passed=7)


def test_collecting_builds_no_model_and_writes_no_report(cvgl, pytester):
    result = cvgl(
        "--co", "-q", "--cvgl-model-arg=fault=unbuildable", "--cvgl-report=out", model="Broken"
    )
    assert result.ret == 0
    result.stdout.fnmatch_lines(["81 tests collected*"])
    assert not (pytester.path / "out").exists()


def test_a_pasted_id_runs_that_test_alone(cvgl, pytester, either_way):
    pytester.makepyfile("def test_other(): assert False")
    cvgl(*either_way, "cvgl::test_retrieval[cvusa-fog-3]").assert_outcomes(passed=1)


def test_unused_the_plugin_imports_nothing_heavy(pytester):
    pytester.makepyfile(
        """
        import sys

        def test_imports():
            assert "pytest_cvgl.plugin.hooks" in sys.modules
            assert not {"torch", "numpy", "cv2", "numba", "scipy"} & sys.modules.keys()

        def test_score(cvgl_score): ...
        def test_batches(cvgl_batches): ...
        def test_results(cvgl_results): ...
        """
    )
    result = pytester.runpytest_subprocess("-rs", "-p", "no:hypothesispytest")
    result.assert_outcomes(passed=1, skipped=3)
    result.stdout.fnmatch_lines(["*needs a model: add --cvgl-model"])
