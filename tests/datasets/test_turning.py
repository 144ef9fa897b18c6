"""`heading=unknown` and `fov=`."""

import numpy as np
import pytest

from pytest_cvgl import (
    DataError,
    OptionError,
    Subset,
    cli,
    corrupt,
    evaluate,
    open_dataset,
    save_results,
)
from pytest_cvgl.datasets.framing import Framing
from support.adapters import Pixels
from support.plans import make_plan
from support.poses import write_poses


@pytest.mark.parametrize(("width", "rolls"), [(640, (351, 458, 386)), (2048, (1124, 1465, 1234))])
def test_the_rolls_are_ccvpes(width, rolls):
    queries = open_dataset("demo-vigor", size=6, shrink=4, heading="unknown").queries[:3]
    columns = np.arange(width)[None]
    assert tuple(query.framing.apply(columns).argmin() for query in queries) == rolls
    assert [360 - q.heading for q in queries] == pytest.approx([197.57286, 257.46817, 216.99482])


def test_a_field_of_view_keeps_the_first_columns_after_the_turn():
    assert Framing(90, 70).apply(np.arange(16)[None]).tolist() == [[12, 13, 14]]


def test_the_view_is_the_same_for_every_seed_and_subset_and_precedes_the_corruption(
    tiny_root, tiny
):
    dataset = open_dataset("cvusa", tiny_root, fov=270)
    assert dataset.protocol == {"heading": "unknown", "fov": "270"}
    assert len({query.heading for query in dataset.queries}) > 20
    originals = {query.id: query.read() for query in tiny.queries}
    for seed in (0, 1):
        plan = make_plan(dataset, seed=seed)
        query = plan.queries[0]
        expected = np.roll(originals[query.id], round(48 * (-query.heading % 360) / 360), 1)[:, :36]
        clean, blurred = (plan.picture(0, s) for s in (Subset("clean"), Subset("zoom_blur", 3)))
        assert np.array_equal(clean.pixels, expected)
        assert np.array_equal(blurred.pixels, corrupt(expected, "zoom_blur", 3, jpeg_quality=75))
        assert (clean.meta.width, clean.meta.fov, clean.meta.heading_range) == (36, 270, 180)


def test_a_manifests_heading_turns_with_its_panorama_and_never_reaches_the_model(tmp_path):
    manifest = write_poses(tmp_path, 4)
    plain, turned = (open_dataset("csv", manifest, heading=h) for h in ("known", "unknown"))
    for before, after in zip(plain.queries, turned.queries, strict=True):
        assert after.heading == (before.heading - after.framing.turn) % 360
        assert before.extra == {}


def test_protocols_never_compare(tiny_root, tiny, tmp_path):
    turned = open_dataset("cvusa", tiny_root, heading="unknown")
    aligned = evaluate(Pixels(), tiny, "clean", loaders=0)
    with pytest.raises(DataError, match="protocol: none there, heading=unknown here"):
        evaluate(Pixels(), turned, "clean", baseline=aligned)
    save_results(aligned, tmp_path / "a")
    save_results(evaluate(Pixels(), turned, "clean", loaders=0), tmp_path / "b")
    assert cli.main(["report", str(tmp_path / "a"), str(tmp_path / "b"), "-o", str(tmp_path)]) == 0
    page = (tmp_path / "report.html").read_text()
    assert "Retrieval on cvusa</h2>" in page
    assert "Retrieval on cvusa (heading=unknown)</h2>" in page


def test_an_export_records_the_view(tiny_root, tmp_path):
    export = ["export", f"--data=cvusa={tiny_root}", "--subsets=fog-3", "-o", str(tmp_path)]
    assert cli.main([*export, "--data-arg=fov=270"]) == 0
    assert cli.main(export) == 4
    generated, stored = (
        make_plan(open_dataset("cvusa", tiny_root, fov=270, **source), "fog-3")
        for source in ({}, {"corrupted": tmp_path})
    )
    assert np.array_equal(
        *(plan.picture(3, Subset("fog", 3)).pixels for plan in (generated, stored))
    )
    with pytest.raises(DataError, match="exported with heading=unknown"):
        open_dataset("cvusa", tiny_root, corrupted=tmp_path)
    with pytest.raises(DataError, match="exported with fov=270"):
        open_dataset("cvusa", tiny_root, corrupted=tmp_path, heading="unknown")
    (tmp_path / "cvgl-export.json").unlink()  # as the authors' sets are
    with pytest.raises(DataError, match="was corrupted without heading=unknown"):
        open_dataset("cvusa", tiny_root, corrupted=tmp_path, fov=270)


@pytest.mark.parametrize("arguments", [{"fov": 0}, {"fov": 400}, {"fov": 90, "heading": "known"}])
def test_a_senseless_view_is_refused(tiny_root, arguments):
    with pytest.raises(OptionError, match="fov="):
        open_dataset("cvusa", tiny_root, **arguments)
