"""Loader processes, as an adapter and a user meet them."""

import os
import random
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from pytest_cvgl import evaluate, load_results
from pytest_cvgl.cli import main
from pytest_cvgl.errors import ModelError
from pytest_cvgl.pipeline.loader import Loader
from pytest_cvgl.pipeline.loaders import Loaders
from pytest_cvgl.pipeline.pixels import Recipe
from pytest_cvgl.pipeline.processes import LoaderProcesses
from pytest_cvgl.pipeline.requests import Request
from pytest_cvgl.subsets import CLEAN
from support import loading
from support.loading import Draws, Misbehaves, Thumbnails
from support.outcomes import stored
from support.signals import heed_ctrl_c

SUBSETS = "fog-5,contrast-5"


@pytest.fixture(scope="module")
def expected(tiny):
    return stored(evaluate(Thumbnails(), tiny, SUBSETS, loaders=0))


@pytest.fixture
def options(pytester, tiny_root):
    def of(model, *further):
        chosen = f"--cvgl-model={loading.__file__}:{model}", f"--cvgl-data=cvusa={tiny_root}"
        return *chosen, f"--cvgl-subsets={SUBSETS}", *further

    return of


def loader_ids():
    return {int(path.name.partition("-")[2]) for path in Path().glob("loader-*")}


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_running(process_id):
    status = Path(f"/proc/{process_id}/status")
    return status.exists() and "zombie" not in status.read_text()


class SharesScratch(Thumbnails):
    scratch = np.zeros((8, 8, 3), np.float32)

    def prepare_ground(self, image):
        self.scratch[:] = super().prepare_ground(image)
        time.sleep(0.001)
        return self.scratch


class MixesTypes(Thumbnails):
    def prepare_ground(self, image):
        values = super().prepare_ground(image)
        parts = {
            "values": values.astype(float) if image[9, 9, 0] % 2 else values,
            "none": values[:0],
        }
        return dict(reversed(parts.items())) if image[9, 9, 1] % 2 else parts

    def encode_ground(self, batch):
        return batch["values"].flatten(1)


class NeedsItsOwnProcess(Thumbnails):
    """As a transform on the GPU does."""

    owner = os.getpid()

    def prepare_ground(self, image):
        assert os.getpid() == self.owner, "Cannot re-initialize CUDA in forked subprocess"
        return super().prepare_ground(image)


class LeavesNotes(Thumbnails):
    def __init__(self):
        super().__init__()
        self.helper = SimpleNamespace(signs={})

    def prepare_ground(self, image, meta):
        self.helper.signs[meta.id] = -1
        return -super().prepare_ground(image)

    def encode_ground(self, batch, meta):
        return batch.flatten(1) * torch.tensor([[self.helper.signs.get(own.id, 1)] for own in meta])


@pytest.mark.parametrize("loaders", [0, 1, 3])
@pytest.mark.parametrize("model", [SharesScratch, MixesTypes, NeedsItsOwnProcess, LeavesNotes])
def test_an_awkward_transform_gets_the_plain_outcomes(tiny, expected, model, loaders, caplog):
    results = evaluate(model(), tiny, SUBSETS, loaders=loaders, batch_size=10)
    np.testing.assert_equal(stored(results), expected)
    needs_one_process = loaders > 0 and model in (NeedsItsOwnProcess, LeavesNotes)
    assert ("loaded on one core" in caplog.text) == needs_one_process


def test_so_does_one_whose_threads_do_not_survive_a_fork(tiny, expected, monkeypatch):
    class Pooled(Thumbnails):
        def prepare_ground(self, image):
            return pool.submit(super().prepare_ground, image).result()

    monkeypatch.setattr("pytest_cvgl.pipeline.loaders._PATIENCE", 0.5)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        np.testing.assert_equal(stored(evaluate(Pooled(), tiny, SUBSETS)), expected)


def cannot_rebuild():
    raise ModelError("Receiving the adapter raised an exception.") from KeyError("weights")


@pytest.mark.parametrize(
    ("step", "trouble", "cause"),
    [
        ("_start", lambda *_: time.sleep(600), "TimeoutError('the loaders did not start')"),
        ("_loader", cannot_rebuild, "KeyError('weights')"),
    ],
    ids=["hangs", "cannot rebuild the adapter"],
)
def test_a_loader_that_never_starts_is_done_without(
    tiny, expected, monkeypatch, caplog, step, trouble, cause
):
    monkeypatch.setattr(f"pytest_cvgl.pipeline.processes.{step}", trouble)
    monkeypatch.setattr("pytest_cvgl.pipeline.processes._LONGEST_START", 1)
    np.testing.assert_equal(stored(evaluate(Thumbnails(), tiny, SUBSETS, loaders=1)), expected)
    assert f"the adapter failed with {cause}. For speed" in caplog.text


def test_a_tile_is_read_once_for_its_pixels_and_its_hash(tiny, monkeypatch):
    opened, open_file = [], Path.open
    monkeypatch.setattr(Path, "open", lambda path, *a: opened.append(path) or open_file(path, *a))
    request = Request("aerial", (0, 1), ((CLEAN, CLEAN),), hashed=True)
    (piece,) = Loader(Recipe(tiny), Thumbnails()).load(request, range(2), None, None)
    assert opened == [tile.path for tile in tiny.gallery[:2]]
    assert len(set(piece.contents)) == 2


def test_threads_read_their_files_at_the_same_time(tiny, monkeypatch):
    both_are_reading = threading.Barrier(2, timeout=10)

    def read(path):
        both_are_reading.wait()
        return path.read_bytes()

    monkeypatch.setattr("pytest_cvgl.pipeline.pixels.read_bytes", read)
    with ThreadPoolExecutor(2) as pool:
        contents = pool.map(lambda index: Recipe(tiny).source("aerial", index).content(), (0, 1))
        assert len(set(contents)) == 2


def test_tasks_are_short_until_every_loader_has_work(tiny, monkeypatch):
    sizes, submit = [], LoaderProcesses.submit

    def noted(processes, method, request, rows, *others):
        sizes.append(len(rows))
        return submit(processes, method, request, rows, *others)

    monkeypatch.setattr(LoaderProcesses, "submit", noted)
    request = Request("ground", tuple(range(24)), ((CLEAN,) * 24,))
    with closing(Loaders(Recipe(tiny), Thumbnails(), 3)) as loaders:
        assert len(list(loaders.load(enumerate([request] * 4)))) == 4
    assert sizes == [8] * 6 + [24] * 2


def test_a_batch_that_the_model_keeps_is_never_overwritten(tiny):
    kept = []

    class Keeps(Thumbnails):
        def encode_ground(self, batch):
            kept.append((batch, batch.clone()))
            return batch.flatten(1)

    evaluate(Keeps(), tiny, "digital", batch_size=2, loaders=2)
    assert len(kept) > 16 * 12
    assert all(batch.equal(copy) for batch, copy in kept)


def test_batches_do_not_go_through_dev_shm(tiny):
    class Looks(Thumbnails):
        def encode_ground(self, batch):
            for line in Path("/proc/self/maps").read_text().splitlines():
                start, end = (int(address, 16) for address in line.split()[0].split("-"))
                places.extend([line] * (start <= batch.data_ptr() < end and len(batch) == 24))
            return batch.flatten(1)

    places = []
    evaluate(Looks(), tiny, "clean", loaders=1)
    assert ["memfd:cvgl-batch" in place for place in places] == [True]


def test_random_draws_repeat_however_the_work_is_divided(pytester, options, tiny, expected):
    def state():
        return random.getstate(), str(np.random.get_state()), torch.get_rng_state().tolist()  # noqa: NPY002

    before = state()
    first, second = (evaluate(Draws(), tiny, SUBSETS, loaders=count) for count in (0, 3))
    assert state() == before
    result = pytester.runpytest(*options("Draws", "-n2", "--cvgl-report=workers"))
    result.stdout.fnmatch_lines(["The model draws random numbers*"])
    for n in (1, 2):
        pytester.runpytest(*options("Draws", f"--cvgl-shard={n}/2", f"--cvgl-report=s{n}"))
    assert main(["merge", "s1", "s2", "-o", "shards"]) == 0
    for other in (second, load_results("workers"), load_results("shards")):
        np.testing.assert_equal(stored(other), stored(first))
    assert str(stored(first)) != str(expected)
    assert not evaluate(Thumbnails(), tiny, "clean").provenance["draws_random_numbers"]


def test_one_pool_serves_every_test_and_loads_the_next_corruption_meanwhile(pytester, options):
    pytester.makeconftest(
        """
        import pathlib, time

        def pytest_runtestloop(session):
            class Waits:
                def pytest_runtest_logstart(self, nodeid):
                    deadline = time.monotonic() + 60
                    while "contrast" in nodeid and not pathlib.Path("begun").exists():
                        assert time.monotonic() < deadline
                        time.sleep(0.01)

            session.config.pluginmanager.register(Waits())
        """
    )
    pytester.runpytest(*options("Misbehaves", "--cvgl-loaders=1")).assert_outcomes(passed=3)
    (loader,) = loader_ids() - {os.getpid()}
    assert not is_running(loader)


def test_no_loaders_loads_in_the_scoring_process(pytester, tiny):
    evaluate(Misbehaves(), tiny, "clean", loaders=0)
    assert loader_ids() == {os.getpid()}


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ("exits", "crashed: it exited with 3"),
        ("SIGBUS", "crashed: it was ended by SIGBUS"),
        ("SIGKILL", "as when the system runs out of memory. Lower --cvgl-loaders"),
    ],
)
def test_a_lost_loader_fails_the_run_once_with_the_cause(pytester, options, how, cause):
    pytester.makeconftest("import faulthandler\ndef pytest_collection(): faulthandler.disable()")
    result = pytester.runpytest(*options("Misbehaves", f"--cvgl-model-arg=how={how}"))
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    assert result.stdout.str().count("\nA loader process") == 1
    result.stdout.fnmatch_lines([f"A loader process*{cause}*"])
    assert result.parseoutcomes()["failed"] == 1


@pytest.mark.parametrize("ending", ["ctrl-c", "kill", "timeout"])
def test_a_hung_transform_can_be_ended_and_no_process_outlives_the_run(options, ending):
    limit = ["--timeout=5"] if ending == "timeout" else []
    command = [sys.executable, "-m", "pytest", *options("Misbehaves", "--cvgl-model-arg=how=hangs")]
    with subprocess.Popen(
        command + limit, stdout=subprocess.DEVNULL, preexec_fn=heed_ctrl_c
    ) as process:
        wait_until(Path("begun").exists)
        if not limit:
            process.send_signal(signal.SIGINT if ending == "ctrl-c" else signal.SIGKILL)
        assert process.wait(60) != 0
    wait_until(lambda: not any(map(is_running, loader_ids())))


SPAWNING = """
import multiprocessing, pickle, sys
import pytest_cvgl
from pytest_cvgl.lookup import find

multiprocessing.set_start_method("spawn")
print("started")  # a loader must not run this script again

class InAScript(find("model", sys.argv[1], {})):
    pass

def mirror(image, severity, rng):
    return image[:, ::-1]

dataset = pytest_cvgl.open_dataset("cvusa", sys.argv[2])
results = pytest_cvgl.evaluate(InAScript(), dataset, [*sys.argv[3].split(","), mirror], loaders=1)
pytest_cvgl.save_results(results, "out")
"""


def test_a_spawned_loader_gets_the_adapter_without_its_weights(pytester, tiny_root, expected):
    script = pytester.makepyfile(script=SPAWNING)
    result = pytester.run(sys.executable, script, f"{loading.__file__}:Heavy", tiny_root, SUBSETS)
    assert (result.outlines, result.errlines) == (["started"], [])
    assert [path.name for path in Path().glob("weights-on-*")] == ["weights-on-meta"]
    outcomes = load_results("out").outcomes
    np.testing.assert_equal({key: outcomes[key] for key in expected}, expected)


def test_a_transform_that_needs_the_weights_is_not_left_to_a_spawned_loader(
    pytester, tiny_root, expected
):
    model = f"{loading.__file__}:PreparesWithWeights"
    result = pytester.run(sys.executable, pytester.makepyfile(SPAWNING), model, tiny_root, SUBSETS)
    result.stderr.fnmatch_lines(["Images were loaded on one core*"])
    outcomes = load_results("out").outcomes
    np.testing.assert_equal({key: outcomes[key] for key in expected}, expected)
