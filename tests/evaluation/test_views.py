"""`--cvgl-view`: corrupting the tiles."""

import gc
import json

import numpy as np
import PIL.Image
import pytest

from pytest_cvgl import DataError, Subset, cli, evaluate, judge, open_dataset
from pytest_cvgl.corruptions.cloud import COVERED_SHARE, cloud
from pytest_cvgl.storage import cache_folder
from pytest_cvgl.subsets import MIXED
from pytest_cvgl.tasks.gallery import Gallery
from support import adapters
from support.adapters import BothRoles, MatchingFinder, Pixels, images_encoded, thumbnail
from support.layouts import write_marked_manifest
from support.plans import make_plan

SNOW = Subset("snow", 5)


@pytest.mark.parametrize("view", ["aerial", "both"])
def test_ranks_are_those_of_the_corrupted_pictures(tiny, view):
    results, plan = evaluate(Pixels(), tiny, "snow-5,mixed", view=view), make_plan(tiny, view=view)
    for subset in (SNOW, MIXED):
        queries = [plan.picture(n, subset).pixels for n in range(24)]
        tiles = [plan.picture_of("aerial", n, subset).pixels for n in plan.indices]
        for images, clean, is_corrupted in (
            (queries, plan.queries, view == "both"),
            (tiles, [tiny.tile(query.tile) for query in plan.queries], True),
        ):
            same = {np.array_equal(a, b.read()) for a, b in zip(images, clean, strict=True)}
            assert same == {not is_corrupted}
        ground, aerial = (np.array([thumbnail(i).ravel() for i in own]) for own in (queries, tiles))
        cosines = ground @ (aerial / np.linalg.norm(aerial, axis=1, keepdims=True)).T
        ranks = (cosines >= cosines.diagonal()[:, None]).sum(axis=1) - 1
        assert results.outcomes["retrieval", subset]["rank"].tolist() == ranks.tolist()
        assert ranks.any()


def test_a_query_and_its_tile_get_separate_draws(tiny):
    def static(image, severity, rng):
        return rng.integers(256, size=image.shape, dtype=np.uint8)

    plan = make_plan(tiny, [static], view="both")
    pictures = (plan.picture_of(view, 0, Subset("static", 1)) for view in ("ground", "aerial"))
    assert not np.array_equal(*(picture.pixels for picture in pictures))


def test_one_gallery_is_in_memory_and_none_is_left_on_disk(tiny):
    def galleries():
        return sum(type(thing) is Gallery for thing in gc.get_objects())

    class Counts(Pixels):
        most = 0

        def encode_aerial(self, batch):
            Counts.most = max(Counts.most, galleries())
            return super().encode_aerial(batch)

    gc.collect()
    of_other_tests = galleries()
    evaluate(Counts(), tiny, "fog", view="aerial", loaders=0)
    assert Counts.most == of_other_tests
    assert list(cache_folder().glob("runs/*/gallery/fog-*.pt")) == []


@pytest.mark.parametrize("options", [(), ("-n", "2"), ("--cvgl-early-stop",)])
def test_each_gallery_is_encoded_once_and_the_run_says_what_it_costs(pytester, tiny_root, options):
    log = pytester.path / "log"
    result = pytester.runpytest(
        f"--cvgl-model={adapters.__file__}:Pixels",
        f"--cvgl-model-arg=log={log}",
        f"--cvgl-data=cvusa={tiny_root}",
        *("--cvgl-view=aerial", "--cvgl-subsets=fog", "--cvgl-gate=fog: recall@5 > 1%", "-q"),
        *options,
    )
    result.assert_outcomes(passed=7)
    assert images_encoded(log, "aerial") == 6 * 24
    assert images_encoded(log, "ground") <= 24 * (2 if "-n" in options else 1)
    result.stdout.fnmatch_lines(
        ["*each of the 6 subsets encodes its 24 images again. The run encodes 168 *"]
    )
    assert "(view=aerial)" in result.stdout.str()
    assert "not the paper's" in " ".join(result.stdout.str().split())


def test_a_gallery_that_fails_spoils_only_its_subset(pytester, tiny_root):
    pytester.makepyfile(mine="def blank(image, severity, rng):\n    return image * (severity < 5)")
    result = pytester.runpytest(
        f"--cvgl-model={adapters.__file__}:Pixels",
        f"--cvgl-data=cvusa={tiny_root}",
        *("--cvgl-view=aerial", "--cvgl-subsets=mine.py:blank,mixed"),
    )
    result.assert_outcomes(passed=6, failed=1)
    result.stdout.fnmatch_lines(["blank-5: Pixels.encode_aerial returned a constant descriptor*"])


@pytest.mark.parametrize("model", [MatchingFinder, BothRoles])
def test_a_localizer_gets_the_corrupted_tile(tmp_path, model):
    def moved(image, severity, rng):
        return np.roll(image, 2 * (severity - 1), axis=0) if severity < 3 else image

    class Blurred(model):
        def prepare_aerial(self, image):
            dot = np.unravel_index(
                (image[..., 0] - image[..., 1].astype(int)).argmax(), image.shape[:2]
            )
            return {"thumbnail": thumbnail(image), "marker": np.divide(dot, image.shape[:2])[::-1]}

    dataset = open_dataset("csv", write_marked_manifest(tmp_path))
    results = evaluate(Blurred(), dataset, [moved], view="aerial", loaders=0)
    medians = [results[f"moved-{n}"].value("median_error", task="localization") for n in (1, 2, 3)]
    assert medians[0] == medians[2] != medians[1]


def test_a_baseline_must_have_the_same_view(tiny):
    ground = evaluate(Pixels(), tiny, "fog-1", loaders=0)
    del ground.provenance["view"]  # as in the first release's results
    with pytest.raises(DataError, match="none there, view=aerial here"):
        evaluate(Pixels(), tiny, "fog-1", view="aerial", baseline=ground)
    aerial = evaluate(Pixels(), tiny, "fog-1", view="aerial", loaders=0)
    assert judge(evaluate(Pixels(), tiny, "fog-1", view="aerial", baseline=aerial, loaders=0))


@pytest.mark.parametrize("subsets", ["snow-5", "mixed"])
def test_an_export_of_the_tiles_scores_as_generating_them_does(tiny, tiny_root, tmp_path, subsets):
    export = ["export", f"--data=cvusa={tiny_root}", f"--subsets={subsets}", "-o", str(tmp_path)]
    assert cli.main([*export, "--view=aerial"]) == 0
    with pytest.raises(DataError, match="holds corrupted aerial images only"):
        evaluate(Pixels(), open_dataset("cvusa", tiny_root, corrupted=tmp_path), subsets)
    assert cli.main([*export, "--view=both"]) == 0
    assert json.loads((tmp_path / "aerial/cvgl-export.json").read_text())["format"] == 1
    stored = open_dataset("cvusa", tiny_root, corrupted=tmp_path)
    for view in ("aerial", "both"):
        made, read = (evaluate(Pixels(), d, subsets, view=view, loaders=0) for d in (tiny, stored))
        np.testing.assert_equal(read.outcomes, made.outcomes)
        assert judge(read, baseline=made)
    next((tmp_path / "aerial").rglob("0000003.jpg" if subsets == "mixed" else "snow/*")).unlink()
    with pytest.raises(DataError, match="1 of 24 files are missing"):
        evaluate(
            Pixels(), open_dataset("cvusa", tiny_root, corrupted=tmp_path), subsets, view="both"
        )


def test_a_preview_shows_the_views_that_are_corrupted(pytester):
    widths = []
    for view in ("ground", "aerial", "both"):
        preview = ["preview", "--data=demo", "--subsets=fog-1", f"--view={view}"]
        assert cli.main([*preview, "--data-arg=size=2", "--data-arg=fov=90"]) == 0
        with PIL.Image.open("demo-preview.jpg") as sheet:
            widths.append(sheet.width)
    assert np.subtract(widths, widths[0]).tolist() == [0, 240 - 308, 224]
    assert cli.main(["preview"]) == 4


@pytest.mark.parametrize("severity", [1, 3, 5])
def test_cloud_covers_its_share_and_casts_a_shadow(severity):
    black, grey = (np.full((200, 300, 3), level, np.uint8) for level in (0, 128))
    cover, shaded = (cloud(image, severity, np.random.default_rng(1)) for image in (black, grey))
    assert (cover > 0.95 * 242 / 2).mean() == pytest.approx(COVERED_SHARE[severity - 1], abs=0.01)
    assert abs(np.diff(cover.astype(int), axis=1)).max() < 60  # its edges are soft
    assert shaded[cover == 0].min() < 110
