"""`corrupted=` must hold corrupted images of the clean images' size."""

import shutil

import numpy as np
import PIL.Image
import pytest

from pytest_cvgl import DataError, corrupt, evaluate, open_dataset
from pytest_cvgl.cli import main
from pytest_cvgl.corruptions.jpeg_step import through_jpeg
from support.adapters import Pixels
from support.layouts import save, save_text
from support.manifests import open_pairs
from support.pictures import scene

FOLDERS = {
    "snow-5": "severity-5/weather/snow",
    "glass_blur-1": "severity-1/blur/glass_blur",
    "jpeg_compression-1": "severity-1/digital/jpeg_compression",
    "mixed": "",
}


@pytest.fixture
def clean(tmp_path):
    paths = [tmp_path / f"ground/{number}.jpg" for number in range(12)]
    for number, path in enumerate(paths):
        save(path, scene(64, 96, number))
    return paths


def score(clean, subset, write):
    root = clean[0].parents[1] / "set"
    (root / FOLDERS[subset]).mkdir(parents=True, exist_ok=True)
    for path in clean:
        write(path, root / FOLDERS[subset] / path.name)
    return evaluate(Pixels(), open_pairs(clean, clean, corrupted=root), subset)


def saved_again(change=lambda image: image, **options):
    def write(source, target):
        with PIL.Image.open(source) as image:
            PIL.Image.fromarray(change(np.array(image))).save(target, **options)

    return write


def foggy(image):
    return corrupt(image, "fog", 3)


@pytest.mark.parametrize("subset", FOLDERS)
@pytest.mark.parametrize(
    "write",
    [
        shutil.copy,
        saved_again(format="PNG"),
        saved_again(format="TIFF"),
        saved_again(quality=75),
        saved_again(lambda image: through_jpeg(image, 75), format="PNG"),
        saved_again(quality=50, progressive=True),
        saved_again(quality=95, subsampling=0),
    ],
)
def test_clean_images_are_refused(clean, subset, write):
    with pytest.raises(DataError, match="holds the clean images"):
        score(clean, subset, write)


@pytest.mark.parametrize("subset", ["snow-5", "mixed"])
@pytest.mark.parametrize(
    ("write", "message"),
    [
        (shutil.copy, "copy of the clean image"),
        (saved_again(lambda image: foggy(image)[8:]), "96×56.*96×64.*cropped or resized"),
        (saved_again(lambda image: foggy(image).repeat(2, 0).repeat(2, 1)), "cropped or resized"),
    ],
)
@pytest.mark.parametrize("odd_one", [0, 7, 11])
def test_one_wrong_file_is_enough(clean, subset, write, message, odd_one):
    def mostly_sound(source, target):
        (write if source == clean[odd_one] else saved_again(foggy))(source, target)

    with pytest.raises(DataError, match=message):
        score(clean, subset, mostly_sound)


def test_jpeg_compression_may_be_stored_at_its_own_quality(clean):
    assert score(clean, "jpeg_compression-1", saved_again(quality=25))["clean"].recall() == 1


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_exports_pass_even_where_a_corruption_changes_nothing(tmp_path, suffix):
    paths, out = [tmp_path / f"{number}{suffix}" for number in range(6)], tmp_path / "out"
    for number, path in enumerate(paths):
        save(path, scene(12, 12, number)[4:8, 4:8].repeat(16, 0).repeat(16, 1))
    open_pairs(paths, paths)
    subsets = "pixelate,spatter-1,jpeg_compression-1,glass_blur-1,low_light-1"
    assert main(["export", f"--data=csv={tmp_path}", f"--subsets={subsets}", "-o", str(out)]) == 0
    evaluate(Pixels(), open_pairs(paths, paths, corrupted=out), subsets)

    shutil.copytree(out / "clean", out / "severity-1/extra/low_light", dirs_exist_ok=True)
    with pytest.raises(DataError, match="clean image"):
        evaluate(Pixels(), open_pairs(paths, paths, corrupted=out), subsets)


def test_an_export_of_damaged_files_says_so(clean, tmp_path):
    clean[3].write_bytes(clean[3].read_bytes()[:-300])
    lenient, out = open_pairs(clean, clean, damaged="read"), tmp_path / "out"
    export = ["export", f"--data=csv={clean[0].parent}", "--subsets=fog-1", "-o", str(out)]
    assert main(export) != 0
    assert main([*export, "--data-arg=damaged=read"]) == 0
    with PIL.Image.open(out / "clean/3.jpg") as copy:
        assert np.array_equal(copy, lenient.queries[3].read())
    assert (out / "clean/4.jpg").read_bytes() == clean[4].read_bytes()
    with pytest.raises(DataError, match="exported with damaged=read"):
        open_pairs(clean, clean, corrupted=out)


@pytest.mark.parametrize(
    ("folder", "source", "subsets"),
    [
        ("CVUSA-C", "CVUSA-C", "all"),
        ("CVUSA-C-ALL", "CVUSA-C", "mixed"),
        ("CVACT_val-C", "CVACT_val-C", "severity-3"),
    ],
)
def test_the_authors_files_pass(reference_dir, tmp_path, folder, source, subsets):
    published = reference_dir / "data/published"
    (clean,) = (published / source / "clean").glob("*.jpg")
    save(tmp_path / "other.png", scene(40, 48))
    save_text(tmp_path / "manifest.csv", f"ground,aerial\n{clean},{clean}\n,other.png")
    evaluate(Pixels(), open_dataset("csv", tmp_path, corrupted=published / folder), subsets)
