"""Memory, disk and threads: what a run takes, and what it says when there is too little."""

import errno
import io
import weakref
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from pytest_cvgl import ResourceError, evaluate, open_dataset
from pytest_cvgl.datasets import records
from pytest_cvgl.evaluation import blocks, evaluation, gallery
from pytest_cvgl.evaluation.plan import Plan
from pytest_cvgl.images import decode_image
from pytest_cvgl.model.meta import Meta
from pytest_cvgl.pipeline import pixels, shelves
from pytest_cvgl.subsets import BENCHMARK, CLEAN
from pytest_cvgl.tasks import gallery as ranking
from support import adapters
from support.adapters import BothRoles, Pixels
from support.layouts import write_marked_manifest
from support.outcomes import placements


def too_much(*_, **__):
    return torch.empty(2**60, dtype=torch.uint8)


def disk_full(*_, **__):
    raise OSError(errno.ENOSPC, "No space left on device", "/cache/map.npy")


@pytest.mark.parametrize(
    ("module", "name", "replacement", "message"),
    [
        (ranking, "cosine", too_much, "Ranking 24 tiles ran out of memory. Give the job more*"),
        (
            pixels,
            "through_jpeg",
            lambda *_, **__: np.empty(2**60, bool),
            "Loading images ran out of m*",
        ),
        (
            records,
            "decode_image",
            disk_full,
            "*ran out of disk space while writing /cache/map.npy*",
        ),
        (gallery, "_installed_memory", int, "The gallery's 24 descriptors need*'descriptor'*"),
    ],
)
def test_a_shortage_is_reported_once_with_its_cause(
    pytester, tiny_root, monkeypatch, module, name, replacement, message
):
    monkeypatch.setattr(module, name, replacement)
    options = f"--cvgl-model={adapters.__file__}:Pixels", f"--cvgl-data=cvusa={tiny_root}"
    result = pytester.runpytest_inprocess(*options, "--cvgl-subsets=weather")
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    assert result.parseoutcomes()["failed"] == 1
    assert result.parseoutcomes()["skipped"] >= 24
    result.stdout.fnmatch_lines([message])
    result.stdout.no_fnmatch_line("*Pixels.*")


def test_python_gets_it_as_an_error_of_its_own_kind(tiny, monkeypatch):
    monkeypatch.setattr(ranking, "cosine", too_much)
    with pytest.raises(ResourceError):
        evaluate(Pixels(), tiny)


def test_ranking_a_few_rows_at_a_time_changes_nothing(tiny, monkeypatch):
    whole = evaluate(Pixels(), tiny, "fog")
    monkeypatch.setattr(ranking, "_SCORES_AT_ONCE", 5 * 24)
    np.testing.assert_equal(placements(evaluate(Pixels(), tiny, "fog")), placements(whole))


def test_the_gallery_keeps_only_the_descriptors_of_a_model_with_both_roles(tmp_path):
    maps = []

    class WithMaps(BothRoles):
        def encode_aerial(self, batch):
            rows = super().encode_aerial(batch)
            features = {"descriptor": rows[:, :-2], "map": rows[:, None].repeat(1, 100, 1)}
            maps.append(weakref.ref(features["map"]))
            return features

        def similarity(self, ground, aerial):
            assert sum(kept() is not None for kept in maps) <= 1
            return -torch.cdist(ground, aerial)

        def localize(self, ground, aerial):
            return super().localize(ground, aerial["map"][:, 0])

    dataset = open_dataset("csv", write_marked_manifest(tmp_path))
    ours, plain = (evaluate(m, dataset, "fog-3", batch_size=8) for m in (WithMaps(), BothRoles()))
    np.testing.assert_equal(placements(ours), placements(plain))


@pytest.mark.parametrize(("cores", "during"), [(2, 2), (8, 3)])
def test_torchs_threads_fit_the_cores_and_are_put_back(tiny, monkeypatch, cores, during):
    class Counts(Pixels):
        def encode_ground(self, batch):
            seen.add(torch.get_num_threads())
            return batch.flatten(1)

    monkeypatch.setattr(evaluation, "core_share", lambda _: cores)
    seen, before = set(), torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        evaluate(Counts(), tiny, "clean")
        assert (seen, torch.get_num_threads()) == ({during}, 3)
    finally:
        torch.set_num_threads(before)


@pytest.mark.parametrize(
    ("loaders", "room", "sweeps"), [(0, 2**29, 3), (1, 2**29, 3), (0, 4 * 2 * 5 * 192 * 4, 5)]
)
def test_corruptions_share_a_decoding_as_far_as_memory_allows(
    monkeypatch, tmp_path, loaders, room, sweeps
):
    """The first corruption has a sweep of its own. The last room holds four corruptions."""

    def counted(data, path, decoding):
        with (tmp_path / path.name).open("a") as log:
            log.write("." if "panos" in path.parts else "")
        return decode_image(data, path, decoding)

    dataset = open_dataset("demo", size=16)
    monkeypatch.setattr(records, "decode_image", counted)
    monkeypatch.setattr(blocks, "_DESCRIPTOR_BYTES_IN_A_UNIT", room)
    options = {"queries": 2, "batch_size": 8, "loaders": loaders}
    first = evaluate(Pixels(), dataset, "clean", **options).truth.ids[0]
    before = len((log := tmp_path / f"{first}.jpg").read_text())
    evaluate(Pixels(), dataset, "severity-1,severity-2", **options)
    assert len(log.read_text()) == 2 * before + sweeps


@pytest.mark.parametrize(
    ("queries", "workers", "sweeps"),
    [(24, 1, 4), (24, 2, 17), (70, 2, 17), (120, 2, 4), (257, 2, 4), (256, 8, 17), (512, 8, 4)],
)
def test_workers_with_few_blocks_divide_the_corruptions(tiny, queries, workers, sweeps):
    many = [tiny.queries[0]._replace(id=str(number)) for number in range(queries)]
    plan = Plan(replace(tiny, queries=many), (CLEAN, *BENCHMARK))
    assert len(set(blocks.sweeps_of(plan, Meta("", 1232, 224), 4096, workers).values())) == sweeps


@pytest.mark.parametrize("shelf", ["sound", "too small", "cannot be made", "cannot be opened"])
def test_a_shelved_image_gives_the_outcomes_of_a_fresh_one(tiny, monkeypatch, tmp_path, shelf):
    def no_file(name):
        raise OSError(errno.EMFILE, "Too many open files")

    expected = placements(evaluate(Pixels(), tiny, "digital", batch_size=10))
    monkeypatch.setattr(blocks, "_FEWEST_PIXELS", 0)
    if shelf == "too small":
        monkeypatch.setattr(shelves, "_MOST_BYTES", 10_000)
    elif shelf != "sound":
        elsewhere = {"cannot be opened": lambda name: (io.BytesIO(), str(tmp_path / "absent"))}
        monkeypatch.setattr(shelves, "file_in_memory", elsewhere.get(shelf, no_file))
    shared = evaluate(Pixels(), tiny, "digital", batch_size=10, loaders=2)
    np.testing.assert_equal(placements(shared), expected)
    assert not any("cvgl-shelf" in str(file.resolve()) for file in Path("/proc/self/fd").iterdir())
