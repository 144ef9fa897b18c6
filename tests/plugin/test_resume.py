"""Interrupted runs, with real processes and signals."""

import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

from pytest_cvgl.cli import main
from support import adapters
from support.adapters import images_encoded
from support.layouts import write_cvusa
from support.signals import heed_ctrl_c

SUBSETS = "--cvgl-subsets=fog,contrast,pixelate"


@pytest.fixture(autouse=True)
def runs(pytester, monkeypatch):
    monkeypatch.setenv("CVGL_CACHE_DIR", str(pytester.path / "cache"))
    return pytester.path / "cache/runs"


@pytest.fixture
def stalled(pytester, tiny_root):
    """Start a run. Once it stalls in `contrast`, return it and the stalled process's id."""
    processes = []

    def start(*options):
        (pytester.path / "stall").touch()
        model = f"--cvgl-model={adapters.__file__}:Stalls", "--cvgl-model-arg=log=log"
        command = [
            sys.executable,
            "-m",
            "pytest",
            *model,
            f"--cvgl-data=cvusa={tiny_root}",
            SUBSETS,
            *options,
        ]
        processes.append(
            subprocess.Popen(
                command,
                stdout=subprocess.PIPE,
                text=True,
                start_new_session=True,
                preexec_fn=heed_ctrl_c,
            )
        )
        mark, deadline = pytester.path / "stalled", time.monotonic() + 120
        while not (mark.exists() and mark.read_text()):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        return processes[-1], int(mark.read_text())

    yield start
    for process in processes:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_resuming_computes_only_what_is_missing(cvgl, pytester, report, stalled, number):
    process, _ = stalled()
    process.send_signal(number)
    assert process.wait(60) != 0
    log = pytester.path / "log"
    log.unlink()
    options = SUBSETS, "--cvgl-model-arg=log=log"
    how = ["-n2"] * (number == signal.SIGKILL)
    result = cvgl(*how, *options, "--cvgl-resume", "--cvgl-report=out", model="Stalls")
    result.assert_outcomes(passed=16)
    result.stdout.fnmatch_lines(["Resumed: 6 of 16 subsets*"])
    assert images_encoded(log, "ground") == 10 * 24

    log.unlink()
    cvgl(*options, "--cvgl-report=fresh", model="Stalls")
    assert images_encoded(log, "ground") == 16 * 24  # nothing is reused unasked
    assert report()["outcomes"] == report("fresh")["outcomes"]


def test_a_worker_killed_with_a_lock_hangs_nobody_and_is_never_a_pass(stalled):
    process, worker = stalled("-n2", "--cvgl-report=out")
    os.kill(worker, signal.SIGKILL)
    output, _ = process.communicate(timeout=120)
    assert process.returncode == 1
    assert "1 failed, 15 passed" in output
    assert main(["check", "out", "--gate=clean: recall@1 > 0.5"]) == 1


def test_earlier_results_do_not_pass_for_a_killed_shard_or_its_merge(cvgl, stalled, capsys):
    for number in (1, 2):
        cvgl(SUBSETS, f"--cvgl-shard={number}/2", f"--cvgl-report=s{number}")
    merge = ["merge", "s1", "s2", "-o", "out"]
    assert main(merge) == main(["check", "out"]) == 0
    process, _ = stalled("--cvgl-shard=2/2", "--cvgl-report=s2")
    process.kill()
    process.wait()
    assert main(merge) == main(["check", "out"]) == 4
    refusals = capsys.readouterr().err
    assert "s2/results.json is outdated" in refusals
    assert "out/results.json is outdated" in refusals


def test_runs_in_one_folder_leave_each_other_alone_and_do_not_pile_up(cvgl, stalled, runs):
    process, _ = stalled()
    (live,) = runs.iterdir()
    for _ in range(journal.RUNS_KEPT_FOR_EACH_JOB + 2):
        cvgl("--cvgl-subsets=clean", model="Stalls").assert_outcomes(passed=1)
    assert len(list(runs.iterdir())) == journal.RUNS_KEPT_FOR_EACH_JOB + 1
    assert live.exists()
    process.kill()
    process.wait()
    cvgl("--cvgl-subsets=clean", model="Stalls")
    assert not live.exists()


def test_a_full_disk_loses_only_what_could_not_be_saved(cvgl, pytester, runs, tiny_root):
    cvgl(SUBSETS)
    (saved,) = runs.glob("*/news.jsonl")
    limit = saved.stat().st_size // 2
    shutil.rmtree(runs)
    pytester.makeconftest(
        f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({limit},) * 2)"
    )
    model = f"--cvgl-model={adapters.__file__}:Pixels", f"--cvgl-data=cvusa={tiny_root}"
    command = [sys.executable, "-B", "-m", "pytest", *model, SUBSETS, "--cvgl-report=out"]
    full = subprocess.run(command, capture_output=True, text=True)
    assert full.returncode == 1
    assert "could not be saved" in full.stdout
    assert "Cannot write the report" in full.stdout
    assert not list((pytester.path / "out").glob(".*"))
    (pytester.path / "conftest.py").unlink()
    result = cvgl(SUBSETS, "--cvgl-resume")
    result.assert_outcomes(passed=16)
    result.stdout.re_match_lines([r"Resumed: \d of 16"])


ADAPTER = """
import os, torch
from neighbour import Pixels

class Model(Pixels):
    def __init__(self, unused=0, config=None):
        super().__init__()
        self.layer = torch.nn.LayerNorm(1)
        self.register_buffer("weight", torch.tensor(float(os.environ.get("WEIGHT", 1))))

    def encode(self, view, batch):
        return batch.flatten(1) + float(os.environ.get("SHIFT", 0))
"""


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("WEIGHT", "the weights."),
        ("SHIFT", "the model's output on probe images."),
        ("source", "the adapter's source."),
        ("config", "the model's configuration files."),
        ("file", "the dataset's files."),
        ("--cvgl-model-arg=unused=1", "the model's arguments."),
        ("--cvgl-seed=1", "the seed,"),
    ],
)
def test_a_change_is_named_and_the_run_starts_over(cvgl, pytester, monkeypatch, change, named):
    shutil.copy(adapters.__file__, pytester.path / "neighbour.py")
    adapter, root = pytester.makepyfile(mine=ADAPTER), write_cvusa(pytester.path / "data", 24)
    config = pytester.makefile(".yaml", model="denoise: true")

    def run(*options):
        result = cvgl(
            "--cvgl-model=mine.py:Model",
            "--cvgl-model-arg=config=model.yaml",
            "--cvgl-subsets=fog-1",
            "--cvgl-resume",
            *options,
            data=f"cvusa={root}",
        )
        return " ".join(result.stdout.str().split())

    assert "Nothing to resume" in run()
    assert "Resumed: 2 of 2" in run()
    if change.isupper():
        monkeypatch.setenv(change, "5")
    elif change == "source":
        adapter.write_text(ADAPTER + "# edited")
    elif change == "config":
        config.write_text("denoise: false")
    elif change == "file":
        os.utime(root / "streetview/panos/0000009.jpg", (0, 0))
    assert f"started over. Changed since the last run: {named}" in run(
        *[change] * change.startswith("--")
    )


def test_the_newest_of_two_matching_runs_is_resumed(cvgl, pytester, monkeypatch):
    shutil.copy(adapters.__file__, pytester.path / "neighbour.py")
    pytester.makepyfile(
        mine="""
        import os
        from neighbour import Pixels

        class Model(Pixels):
            def encode_ground(self, batch):  # the self-check has batches of 4
                return batch.flatten(1).roll(int(len(batch) > 4 and "LATER" in os.environ), 1)
        """
    )
    options = "--cvgl-model=mine.py:Model", "--cvgl-subsets=clean"
    gate = "--cvgl-gate=clean: recall@1 >= 90%"
    assert cvgl(*options, gate).ret == 0
    monkeypatch.setenv("LATER", "1")
    assert cvgl(*options, gate).ret == 1
    result = cvgl(*options, gate, "--cvgl-resume")
    result.stdout.fnmatch_lines(["Resumed: 1 of 1*"])
    assert result.ret == 1


@pytest.mark.parametrize("view", ["ground", "aerial"])
def test_nothing_older_than_a_broken_run_is_resumed(cvgl, pytester, monkeypatch, view):
    shutil.copy(adapters.__file__, pytester.path / "neighbour.py")
    pytester.makepyfile(
        mine="""
        import os
        from neighbour import Pixels

        class Model(Pixels):
            def encode(self, view, batch):  # the self-check has batches of 4
                return batch.flatten(1) / (len(batch) == 4 or os.environ.get("BROKEN") != view)
        """
    )
    options = "--cvgl-model=mine.py:Model", "--cvgl-subsets=fog-1"
    assert cvgl(*options).ret == 0
    monkeypatch.setenv("BROKEN", view)
    assert cvgl(*options).ret == cvgl(*options, "--cvgl-resume").ret == 1
