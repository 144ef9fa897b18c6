"""GPUs, shards and remote workers."""

import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import execnet
import pytest
import torch
from joblib import cpu_count

from pytest_cvgl.cli import main
from pytest_cvgl.evaluation.shards import cost, subsets_of_shard
from pytest_cvgl.subsets import BENCHMARK, CLEAN
from support import adapters
from support.adapters import images_encoded

SUBSETS = "--cvgl-subsets=fog,pixelate"
GATES = "--cvgl-gate=clean: recall@1 >= 90%", "--cvgl-gate=fog: rce < 0.01"

RECORD_WORKERS = """
import json, os, pathlib, sys

VISIBLE = os.environ.get("CUDA_VISIBLE_DEVICES")

def pytest_sessionfinish(session):
    if name := getattr(session.config, "workerinput", {}).get("workerid"):
        threads = sys.modules["torch"].get_num_threads()
        pathlib.Path(f"{name}.json").write_text(json.dumps([VISIBLE, threads]))
"""


@pytest.mark.parametrize(
    ("count", "expected"), [("auto", ["5", "GPU-b"]), ("3", ["5", "GPU-b", "5"])]
)
def test_workers_share_the_callers_gpus_and_the_cores(cvgl, pytester, monkeypatch, count, expected):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5, GPU-b")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    pytester.makeconftest(RECORD_WORKERS)
    cvgl("-n", count, SUBSETS).assert_outcomes(passed=11)
    seen = [json.loads(path.read_text()) for path in sorted(pytester.path.glob("gw*.json"))]
    assert [visible for visible, _ in seen] == expected
    assert max(threads for _, threads in seen) <= max(1, round(cpu_count() / len(seen)))


@pytest.mark.parametrize(
    ("model", "given", "seen"),
    [("Pixels", None, "passive"), ("Pixels", "active", "active"), (None, None, None)],
)
def test_idle_threads_are_told_to_sleep_before_a_conftest_can_import_torch(
    cvgl, pytester, monkeypatch, model, given, seen
):
    monkeypatch.delenv("OMP_WAIT_POLICY", raising=False)
    if given:
        monkeypatch.setenv("OMP_WAIT_POLICY", given)
    pytester.makeconftest("import os; print('policy:', os.environ.get('OMP_WAIT_POLICY'))")
    cvgl("--collect-only", "-s", model=model).stdout.fnmatch_lines([f"policy: {seen}"])
    assert os.environ.get("OMP_WAIT_POLICY") == given


@pytest.mark.parametrize("how", [(), ("-n", "auto")])
def test_a_gpu_that_torch_cannot_use_is_an_error(cvgl, monkeypatch, how):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    result = cvgl(*how)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*has a GPU, but torch * cannot use it*--cvgl-device=cpu."])
    result = cvgl("--cvgl-device=cpu", "--cvgl-subsets=clean")
    result.stdout.fnmatch_lines(["cvgl device: cpu", "Scored on: cpu.", "*1 passed*"])


def test_only_the_remote_workers_need_the_gpu(cvgl):
    result = cvgl("--tx=socket=127.0.0.1:1", "--cvgl-device=cuda:99", "--collect-only")
    assert result.ret == 0
    result.stdout.fnmatch_lines(["cvgl device: each worker's own"])


@pytest.mark.gpu
@pytest.mark.parametrize("count", ["auto", "2"])
def test_real_gpus_give_the_cpus_outcomes(cvgl, report, count):
    cvgl(SUBSETS, "--cvgl-device=cpu", "--cvgl-report=cpu")
    result = cvgl("-n", count, SUBSETS, "--cvgl-report=out", subprocess=True)
    result.stdout.fnmatch_lines(
        [f"created: {torch.cuda.device_count() if count == 'auto' else 2}/*"]
    )
    assert report()["provenance"]["device"] == torch.cuda.get_device_name()
    ours, theirs = (report(name)["outcomes"]["retrieval"] for name in ("out", "cpu"))
    assert [own["rank"] for own in ours.values()] == [own["rank"] for own in theirs.values()]


def test_workers_with_different_weights_fail_the_run(cvgl):
    result = cvgl("-n2", SUBSETS, model="Unseeded")
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    result.stdout.fnmatch_lines(["The workers differ in their weights*"])


@pytest.mark.parametrize("count", [1, 2, 3, 7, 16, 80])
def test_shards_cover_every_subset_once_at_about_equal_cost(count):
    shards = [
        subsets_of_shard((CLEAN, *BENCHMARK), number, count) for number in range(1, count + 1)
    ]
    assert [subset for shard in shards for subset in shard[1:]] == list(BENCHMARK)
    costs = [sum(map(cost, shard[1:])) for shard in shards]
    assert max(costs) - min(costs) <= max(map(cost, BENCHMARK))


def test_merged_shards_are_the_whole_run(cvgl, report, capsys):
    cvgl(SUBSETS, *GATES, "--cvgl-report=whole").assert_outcomes(passed=11, failed=1)
    for number in (1, 2, 3):
        result = cvgl(SUBSETS, *GATES, f"--cvgl-shard={number}/3", f"--cvgl-report=s{number}")
        assert result.ret == 0
        result.stdout.fnmatch_lines(
            ["NOT EVALUATED  fog: rce*", "Shard * does not judge gates on means*"]
        )
    assert report("s1")["passed"] is False
    assert main(["merge", "s3", "s1", "s2", "-o", "out"]) == 0
    assert (report()["outcomes"], report()["scores"]) == (
        report("whole")["outcomes"],
        report("whole")["scores"],
    )
    assert main(["check", "out"]) == 1
    assert main(["merge", "s3", "s1", "s2", "-o", "whole"]) == 0
    assert [path.name for path in Path("whole").iterdir()] == ["results.json"]
    shutil.copy("out/results.json", "kept.json")

    cvgl(SUBSETS, *GATES, "--cvgl-shard=3/3", "--cvgl-report=seed", "--cvgl-seed=1")
    cvgl(SUBSETS, *GATES, "--cvgl-shard=3/3", "--cvgl-report=model", model="Unseeded")
    cvgl(SUBSETS, *GATES, "--cvgl-shard=3/3", "--cvgl-report=part", "-k", "pixelate-5")
    cvgl(SUBSETS, *GATES, "--cvgl-shard=3/3", "--cvgl-report=compared", "--cvgl-baseline=whole")
    for arguments, message in {
        "check s1": "one shard",
        "merge s2": "Missing shards: 1/3, 3/3",
        "merge s1 s2 s3 s3/results.json": "both shard 3",
        "merge s1 s2 seed": "differ in seed",
        "merge s1 s2 model": "differ in model",
        "merge s1 s2 compared": "differ in baseline",
        "merge s1 s2 part": "No shard scored pixelate-",
        "merge s1 s2 s3 -o s1": "is one of the shards",
        "merge s1 s2 s3 -o kept.json": "not ours to replace",
    }.items():
        capsys.readouterr()
        assert main(arguments.split()) == 4
        assert message in capsys.readouterr().err


def test_shards_that_disagree_on_clean_images_are_not_merged(cvgl, pytester, monkeypatch, capsys):
    shutil.copy(adapters.__file__, pytester.path / "neighbour.py")
    pytester.makepyfile(
        mine="""
        import os
        from neighbour import Pixels

        class Model(Pixels):
            def encode_ground(self, batch):
                if len(batch) > 4:  # which the self-check does not see
                    batch[: int(os.environ["LOST"])] *= -1
                return batch.flatten(1)
        """
    )
    for number, lost in ((1, 0), (2, 1), (2, 2)):
        monkeypatch.setenv("LOST", str(lost))
        cvgl(
            "--cvgl-model=mine.py:Model",
            SUBSETS,
            f"--cvgl-shard={number}/2",
            f"--cvgl-report=s{lost}",
        )
    assert (main(["merge", "s0", "s1"]), main(["merge", "s0", "s2"])) == (0, 4)
    assert "disagree on 2 of 24 clean outcomes" in capsys.readouterr().err


OWN_TESTS = """
import pytest

@pytest.mark.cvgl(subsets="pixelate-5")
def test_one_subset(cvgl_score):
    assert cvgl_score.rce < 0

def test_whole_run(cvgl_results):
    assert cvgl_results.value("rce", "fog") < 1
"""


@pytest.mark.parametrize(
    ("chosen", "message"),
    [("one_subset", "*assert 0.0 < 0"), ("whole_run", "A shard has only part of the results*")],
)
def test_a_test_of_the_users_that_no_shard_passed_fails_the_merged_run(
    cvgl, pytester, capsys, chosen, message
):
    pytester.makepyfile(test_own=OWN_TESTS)
    for number in (1, 2):
        shard = f"--cvgl-shard={number}/2", f"--cvgl-report=s{number}"
        result = cvgl(SUBSETS, *shard, f"test_own.py::test_{chosen}")
    result.stdout.fnmatch_lines([message])
    assert main(["merge", "s1", "s2", "-o", "out"]) == 0
    capsys.readouterr()
    assert main(["check", "out"]) == 1
    assert f"FAILED  test_own.py::test_{chosen}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("test_own.py", "import a_module_that_this_machine_lacks"),
        ("test_own.py", "def test_interrupted(): import pytest; pytest.exit('preempted')"),
        ("conftest.py", "import pytest\n@pytest.fixture(autouse=True)\ndef leak(): yield; 1 / 0"),
    ],
)
def test_whatever_turns_a_shard_red_fails_the_merged_run(cvgl, pytester, file, text):
    cvgl(SUBSETS, "--cvgl-report=base")
    options = SUBSETS, "--continue-on-collection-errors", "--cvgl-baseline=base"
    assert cvgl(*options, "--cvgl-shard=1/2", "--cvgl-report=s1").ret == 0
    (pytester.path / file).write_text(text)
    assert cvgl(*options, "--cvgl-shard=2/2", "--cvgl-report=s2").ret != 0
    assert main(["merge", "s1", "s2", "-o", "out"]) == 0
    assert main(["check", "out"]) == main(["check", "out", "--baseline=base"]) == 1


@contextmanager
def remote_machine(home):
    """A gateway on loopback, with working, temporary and cache folders of its own."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    server = Path(execnet.__file__).parent / "script/socketserver.py"
    environment = {**os.environ, "TMPDIR": str(home), "CVGL_CACHE_DIR": str(home / "cache")}
    with subprocess.Popen(
        [sys.executable, "-u", server, address],
        cwd=home,
        env=environment,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            process.stdout.readline()  # it is listening
            yield f"socket={address}"
        finally:
            process.kill()


def test_remote_workers_need_no_shared_folder(cvgl, pytester, report, tmp_path_factory):
    cvgl(SUBSETS, "--cvgl-report=base")
    log = pytester.path / "log"
    with ExitStack() as stack:
        homes = [tmp_path_factory.mktemp("machine") for _ in range(2)]
        gateways = [f"--tx={stack.enter_context(remote_machine(home))}" for home in homes]
        options = "--cvgl-baseline=base", "--cvgl-report=out", f"--cvgl-model-arg=log={log}"
        result = cvgl("-d", *gateways, SUBSETS, *GATES, *options, subprocess=True)
    result.assert_outcomes(passed=12, failed=1)
    assert report()["outcomes"] == report("base")["outcomes"]
    assert images_encoded(log, "ground") == 24 * (10 + 2)  # clean on each machine
