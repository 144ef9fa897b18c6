"""Where options come from, and the mistakes that are refused before any work."""

import shutil

import pytest

from support import adapters
from support.layouts import register, write_cvusa


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--cvgl-model=poler", "Unknown model 'poler'. Did you mean 'polar'?*"),
        ("--cvgl-model=", "Unknown model ''*"),
        (f"--cvgl-model={adapters.__file__}:Pixles", "*Did you mean 'Pixels'?*"),
        (f"--cvgl-model={adapters.__file__}:thumbnail", "*is not a class*"),
        ("--cvgl-model=nowhere.py:Model", "Unknown file 'nowhere.py'*"),
        ("--cvgl-model=pytest_cvgl_exampels.polar:Polar", "Unknown module*"),
        ("--cvgl-model=torch.nn:Identity", "Identity is not an adapter*"),
        ("--cvgl-model=pytest_cvgl:RetrievalModel", "*define encode_ground."),
        ("--cvgl-model-arg=lgo=x", "*Did you mean 'log'?*"),
        ("--cvgl-model-arg=log", "*takes KEY=VALUE*"),
        ("--cvgl-data=cvuas=.", "*Did you mean 'cvusa'?*"),
        ("--cvgl-data=cvusa", "*--cvgl-data=cvusa=PATH."),
        ("--cvgl-data=cvusa=nowhere", "*nowhere does not exist*"),
        ("--cvgl-data-arg=frots=x", "*Did you mean 'frost'?*"),
        ("--cvgl-subsets=fog,gausian_noise-3", "*Did you mean 'gaussian_noise-3'?*"),
        ("--cvgl-subsets=", "--cvgl-subsets is empty*"),
        ("--cvgl-gate=clean: recal@1 >= 0.9", "*Did you mean 'recall@1'?*"),
        ("--cvgl-gate=maen: rce < 0.2", "*Did you mean 'mean'?*"),
        ("--cvgl-queries=0", "*at least 1, not 0."),
        ("--cvgl-batch-size=many", "*whole number, not 'many'."),
        ("--cvgl-device=gpu", "*not a torch device*"),
        ("--cvgl-device=cuda:99", "The device cuda:99 is not there*"),
        (f"--cvgl-report={adapters.__file__}", "Cannot write the report*"),
        (
            "cvgl::test_retrieval[cvusa-fgo-3]",
            "*Did you mean 'cvgl::test_retrieval[[]cvusa-fog-3]'?*",
        ),
    ],
)
def test_mistakes_are_refused_before_any_work(cvgl, option, message):
    result = cvgl(option)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines([f"*{message}"])


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ({"data": None}, "*Say what to score on*"),
        ({"model": None}, "*--cvgl-gate needs --cvgl-model*"),
        (
            {"model": "CentreGuess"},
            "*does localization, but cvusa has the truth for retrieval only*",
        ),
        ({"model": "Broken"}, "*needs fault: add --cvgl-model-arg fault=VALUE*"),
    ],
)
def test_a_run_that_cannot_score_is_refused(cvgl, how, message):
    result = cvgl("--cvgl-gate=clean: recall@1 >= 0.5", **how)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines([message])


@pytest.mark.parametrize("key", ["cvgl_gate", "cvgl-gates", "CVGL_GATES"])
def test_a_mistyped_ini_key_is_refused(cvgl, pytester, key):
    pytester.makeini(f"[pytest]\n{key} = clean: recall@1 >= 0.99")
    cvgl().stderr.fnmatch_lines(["*Did you mean 'cvgl_gates'?*"])


def test_an_adapter_that_cannot_be_imported_shows_its_line(pytester):
    pytester.makepyfile(mine="import os\nimport not_installed")
    result = pytester.runpytest("--cvgl-model=mine.py:Model")
    result.stderr.fnmatch_lines(['*mine.py", line 2*', "*No module named 'not_installed'"])


@pytest.mark.parametrize("name", ["mine:Model", "mine.py:Model", "registered"])
def test_adapters_are_found_by_module_file_or_entry_point(pytester, tiny_root, name):
    shutil.copy(adapters.__file__, pytester.path / "neighbour.py")
    pytester.makepyfile(
        mine="""
        from neighbour import Pixels

        class Model(Pixels):
            def __init__(self, dataset, scale: float, half: bool = True):
                super().__init__()
                assert (dataset, scale, half) == ("cvusa", 0.5, False)
        """
    )
    if name == "registered":
        register(pytester, "pytest_cvgl.models", {"registered": "mine:Model"})
    arguments = "--cvgl-model-arg=scale=0.5", "--cvgl-model-arg=half=false", "--cvgl-subsets=clean"
    result = pytester.runpytest(
        f"--cvgl-model={name}", f"--cvgl-data=cvusa={tiny_root}", *arguments
    )
    result.assert_outcomes(passed=1)


def test_ini_paths_start_from_the_file_and_gates_accumulate(cvgl, pytester, monkeypatch, report):
    write_cvusa(pytester.path / "data", 20)
    pytester.makepyprojecttoml(
        """
        [tool.pytest.ini_options]
        cvgl_data = "cvusa=data"
        cvgl_subsets = "fog"
        cvgl_seed = 3
        cvgl_report = "out"
        cvgl_model_args = ["log=calls.log"]
        cvgl_gates = ["clean: recall@1 >= 50%"]
        """
    )
    monkeypatch.chdir(pytester.mkdir("elsewhere"))
    cvgl("--cvgl-subsets=snow-1", "--cvgl-gate=snow-1: rce < 0.9", data=None).assert_outcomes(
        passed=2
    )
    assert [gate["status"] for gate in report()["gates"]] == ["passed", "passed"]
    assert (report()["provenance"]["queries"], report()["provenance"]["seed"]) == (20, 3)
    assert (pytester.path / "calls.log").exists()


def test_the_command_line_wins_over_the_environment_and_that_over_ini(cvgl, pytester, monkeypatch):
    pytester.makeini("[pytest]\ncvgl_data = cvusa=nowhere")
    monkeypatch.setenv("CVGL_DATA", f"cvusa={write_cvusa(pytester.path / 'data', 20)}")
    cvgl("--co", data=None).stdout.fnmatch_lines(["*20 queries*"])
    cvgl("--co").stdout.fnmatch_lines(["*24 queries*"])


def test_ini_settings_alone_never_start_scoring(pytester):
    pytester.makeini("[pytest]\ncvgl_data = demo\ncvgl_gates = clean: recall@1 >= 0.9")
    assert pytester.runpytest().ret == pytest.ExitCode.NO_TESTS_COLLECTED


def test_options_can_come_from_an_argument_file(cvgl, pytester):
    pytester.makefile(".args", fog="--cvgl-subsets=fog-5\n--cvgl-gate=fog-5: recall@1 >= 99%")
    cvgl("@fog.args").assert_outcomes(passed=1, failed=1)


def test_gates_are_not_lost_when_a_path_leads_pytest_to_another_ini_file(cvgl, pytester, tmp_path):
    pytester.makeini("[pytest]\ncvgl_gates = clean: recall@1 >= 0.9")
    cvgl("--cvgl-report", str(tmp_path)).stderr.fnmatch_lines(["*did not load*tox.ini*"])


@pytest.mark.skipif(pytest.version_tuple < (9,), reason="needs pytest's own TOML table")
def test_native_toml_values(cvgl, pytester):
    pytester.makepyprojecttoml(
        '[tool.pytest]\ncvgl_queries = 20\ncvgl_subsets = ["fog-1", "snow-1"]'
    )
    cvgl("--co").stdout.fnmatch_lines(["*20 of 24 queries*", "collected 3 items"])


def test_a_gate_does_not_slip_to_another_task_when_the_data_has_no_positions(cvgl, pytester):
    root = write_cvusa(pytester.path / "data", 3)
    (root / "all.csv").write_text("1,2,1,2,0\n" * 3)
    result = cvgl("--cvgl-gate=clean: median_error < 3", model="BothRoles", data=f"cvusa={root}")
    result.stderr.fnmatch_lines(["*no positions to score the model's localization on*"])


@pytest.mark.parametrize("name", ["summary.md", "results.json"])
def test_a_report_replaces_an_earlier_one_but_no_file_of_the_users(cvgl, pytester, name):
    for _ in range(2):
        cvgl("--cvgl-subsets=clean", "--cvgl-report=out").assert_outcomes(passed=1)
    (pytester.path / name).write_text("mine")
    result = cvgl("--cvgl-subsets=clean", "--cvgl-report=.")
    assert (result.ret, (pytester.path / name).read_text()) == (pytest.ExitCode.USAGE_ERROR, "mine")
    result.stderr.fnmatch_lines([f"*{name} exists, and is not ours to replace*"])
