"""Interrupted runs, with real processes and signals."""

import fcntl
import os
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import torch

from pytest_cvgl import evaluate
from pytest_cvgl.cli import main
from pytest_cvgl.evaluation import attempts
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
    assert "s2/results.json is missing" in refusals
    assert "out/results.json is missing" in refusals


def test_pruning_spares_live_runs_and_takes_finished_ones_first(cvgl, stalled, runs, monkeypatch):
    process, _ = stalled()
    (unfinished,) = runs.iterdir()
    monkeypatch.setattr(attempts, "ATTEMPTS_KEPT", 0)
    cvgl("--cvgl-subsets=clean").assert_outcomes(passed=1)
    assert list(runs.iterdir()) == [unfinished]
    process.kill()
    process.wait()
    monkeypatch.setattr(attempts, "ATTEMPTS_KEPT", 2)
    monkeypatch.setitem(attempts.GALLERY_BYTES_KEPT, "finished", 0)
    for _ in range(3):
        cvgl("--cvgl-subsets=clean")
    assert len(list(runs.iterdir())) == 2
    assert list(runs.glob("*/gallery")) == [unfinished / "gallery"]


def test_each_checkpoint_of_a_sweep_resumes_and_reuses_its_gallery(tiny, pytester):
    class Checkpoint(adapters.Pixels):
        is_preempted = True

        def __init__(self, epoch):
            super().__init__(pytester.path / f"{epoch}.log")
            self.weight = torch.nn.Parameter(torch.tensor(float(epoch)))

        def encode_ground(self, batch):
            if self.is_preempted and adapters.has_no_contrast(batch):
                raise KeyboardInterrupt
            return super().encode_ground(batch)

    for epoch in range(4):
        with pytest.raises(KeyboardInterrupt):
            evaluate(Checkpoint(epoch), tiny, "fog,contrast")
        (pytester.path / f"{epoch}.log").unlink()
    Checkpoint.is_preempted = False
    whole = evaluate(adapters.Pixels(), tiny, "fog,contrast")
    for epoch in range(4):
        model = Checkpoint(epoch)
        resumed = evaluate(model, tiny, "fog,contrast", resume=True)
        assert [images_encoded(model.log, view) for view in ("aerial", "ground")] == [0, 5 * 24]
        np.testing.assert_equal(resumed.outcomes, whole.outcomes)


def test_a_full_run_goes_on_from_one_that_stopped_early(cvgl, pytester, report):
    data, log = f"cvusa={write_cvusa(pytester.path / 'data', 300)}", pytester.path / "log"
    options = "--cvgl-subsets=pixelate-1", "--cvgl-gate=each: recall@1 > 0.3"
    logged = *options, "--cvgl-model-arg=log=log"
    cvgl(*logged, "--cvgl-early-stop", "--cvgl-report=early", data=data)
    log.unlink()
    cvgl(*logged, "--cvgl-early-stop", "--cvgl-resume", "--cvgl-report=again", data=data)
    again, early = report("again"), report("early")
    again["provenance"]["date"] = early["provenance"]["date"]
    assert (images_encoded(log, ""), again) == (0, early)
    log.unlink()
    result = cvgl(*logged, "--cvgl-resume", "--cvgl-report=out", data=data)
    result.stdout.fnmatch_lines(["Resumed: 0 of 2 subsets*and 128 images*"])
    assert images_encoded(log, "") == 2 * (300 - 64)
    cvgl(*options, "--cvgl-report=fresh", data=data)
    assert report()["outcomes"] == report("fresh")["outcomes"]


def test_evaluate_resumes_no_model_with_other_settings(tiny):
    evaluate(adapters.Centred(), tiny, "contrast-5")
    resumed = evaluate(adapters.Centred(damaged=True), tiny, "contrast-5", resume=True)
    assert resumed["contrast-5"].recall() < 0.5


NOTEBOOK = """
def is_lost(batch):
    return has_no_contrast(batch) and {}

class Model(Pixels):
    def encode_ground(self, batch):
        return batch.flatten(1) * (-1 if is_lost(batch) and self.gain > 0 else 1)
"""


@pytest.mark.parametrize(("text", "gain"), [("False", 1), ("True", 0)])
@pytest.mark.parametrize("kind", [np.float32, torch.tensor])
def test_nor_one_that_was_edited_in_a_notebook(tiny, text, gain, kind):
    def recall(text, gain):
        names = vars(adapters) | {"__name__": "notebook"}
        exec(NOTEBOOK.format(text), names)
        model = names["Model"]()
        model.gain = kind(gain)
        return evaluate(model, tiny, "contrast-5", resume=True)["contrast-5"].recall()

    assert recall(text, gain) > recall("True", 1)


@pytest.mark.parametrize(("code", "how"), [("ENOSYS", ()), ("ENOLCK", ("-n2",))])
def test_a_file_system_without_flock_still_works(cvgl, pytester, monkeypatch, code, how):
    monkeypatch.setattr(fcntl, "flock", fcntl.flock)  # so that it is put back afterwards
    pytester.makeconftest(
        f"""
        import errno, fcntl

        def flock(*_):
            raise OSError(errno.{code}, "no flock")

        fcntl.flock = flock
        """
    )
    options = "--cvgl-subsets=fog-1", "--cvgl-data-arg=size=8", "--cvgl-model=polar", "-Werror"
    cvgl(*options, *how, data="demo").assert_outcomes(passed=2)
    cvgl(*options, "--cvgl-resume", data="demo").stdout.fnmatch_lines(["Resumed: 2 of 2*"])


def test_a_full_disk_loses_only_what_could_not_be_saved(cvgl, pytester, tiny_root):
    limit = 8192  # which a unit fits in, but neither the gallery nor the results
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
    result.stdout.re_match_lines([r"Resumed: 16 of 16"])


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
