import numpy as np
import pytest

from pytest_cvgl import DataError, Subset, evaluate, open_dataset
from pytest_cvgl.evaluation.batches import ground_batches
from pytest_cvgl.images import read_image
from pytest_cvgl.subsets import BENCHMARK, MIXED
from support.adapters import Pixels
from support.layouts import save, save_text
from support.plans import make_plan


def write_inverted(dataset, folder):
    for query in dataset.queries:
        save(folder / query.path.name, 255 - read_image(query.path))


def test_files_stand_in_for_generated_corruptions(tiny, tiny_root, tmp_path):
    write_inverted(tiny, tmp_path / "severity-1/digital/pixelate")
    dataset = open_dataset("cvusa", tiny_root, corrupted=tmp_path)
    results = evaluate(Pixels(), dataset, "pixelate-1")
    assert (results["clean"].recall(), results["pixelate-1"].recall()) == (1, 0)
    assert results.provenance["corruptions"] == "published"
    with pytest.raises(DataError, match=r"(?s)96 of 120 files are missing.*severity-2"):
        evaluate(Pixels(), dataset, "pixelate")


def test_an_all_set_is_the_subset_mixed(tiny, tiny_root, tmp_path):
    write_inverted(tiny, tmp_path)
    dataset = open_dataset("cvusa", tiny_root, corrupted=tmp_path)
    assert evaluate(Pixels(), dataset)["mixed"].recall() == 0
    with pytest.raises(DataError, match="--cvgl-subsets=mixed"):
        evaluate(Pixels(), dataset, "fog")


@pytest.mark.parametrize(
    ("folder", "message"),
    [("splits", "looked for severity-1"), ("streetview/panos", "clean images")],
)
def test_other_folders_are_refused(tiny_root, folder, message):
    with pytest.raises(DataError, match=message):
        open_dataset("cvusa", tiny_root, corrupted=tiny_root / folder)


def test_the_authors_own_folder(reference_dir, tmp_path):
    published = reference_dir / "data/published/CVUSA-C"
    clean = published / "clean/0000002.jpg"
    save_text(tmp_path / "manifest.csv", f"ground,aerial\n{clean},{clean}")
    plan = make_plan(open_dataset("csv", tmp_path, corrupted=published), [*BENCHMARK, MIXED])
    (batch,) = ground_batches(plan, Subset("zoom_blur", 4), 1)
    assert np.array_equal(
        batch.images[0], read_image(published / "severity-4/blur/zoom_blur/0000002.jpg")
    )
