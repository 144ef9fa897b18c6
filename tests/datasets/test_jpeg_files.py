"""Sound JPEG files are read as OpenCV reads them, and damaged ones only on request."""

import cv2
import numpy as np
import PIL.Image
import pytest

from pytest_cvgl import DataError, evaluate
from support.adapters import Pixels
from support.manifests import open_pairs, read
from support.pictures import scene

PICTURE = scene(203, 301)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "picture.jpg"


def by_opencv(path):
    return cv2.imread(str(path))[..., ::-1]


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"optimize": True}])
@pytest.mark.parametrize("flat", [False, True])
def test_sound_files_are_read(path, mode, options, flat):
    """A flat area is a long run of zero bytes in an optimized file."""
    picture = np.full((512, 512, 3), 128, np.uint8) if flat else PICTURE
    PIL.Image.fromarray(picture).convert(mode).save(path, **options)
    expected = by_opencv(path)
    path.write_bytes(path.read_bytes() + bytes(600) + b"a trailer")
    assert np.array_equal(read(path), expected)


@pytest.mark.parametrize("orientation", range(10))
def test_every_orientation_is_applied(path, orientation):
    exif = PIL.Image.Exif()
    exif[274], exif[37500] = orientation, bytes(600)
    PIL.Image.fromarray(PICTURE).save(path, exif=exif)
    assert np.array_equal(read(path), by_opencv(path))


@pytest.mark.filterwarnings("ignore:Corrupt EXIF data")
@pytest.mark.parametrize("exif", [b"nonsense", b"II*\0\x08\0\0\0\x09\0\x12\x01"])
def test_broken_metadata_leaves_the_pixels_readable(path, exif):
    PIL.Image.fromarray(PICTURE).save(path, exif=b"Exif\0\0" + exif)
    assert np.array_equal(read(path), by_opencv(path))


@pytest.mark.parametrize("options", [{"quality": 95}, {"quality": 75}, {"optimize": True}])
def test_a_zeroed_sector_is_refused_wherever_it_lies(path, options):
    PIL.Image.fromarray(PICTURE).save(path, **options)
    sound = path.read_bytes()
    for at in range(700, len(sound) - 520, 131):
        path.write_bytes(sound[:at] + bytes(512) + sound[at + 512 :])
        with pytest.raises(DataError, match=r"picture\.jpg.*JPEG.*damaged=read"):
            read(path)


def test_damage_is_read_on_request_and_recorded(tmp_path):
    paths = [tmp_path / f"{number}.jpg" for number in range(3)]
    for number, path in enumerate(paths):
        PIL.Image.fromarray(scene(203, 301, number)).save(path)
    assert (
        evaluate(Pixels(), open_pairs(paths, paths), "clean").provenance["dataset_protocol"] == {}
    )
    top = by_opencv(paths[0])[:32]
    paths[0].write_bytes(paths[0].read_bytes()[:-2000])
    with pytest.raises(DataError, match='"Premature end of JPEG file"'):
        read(paths[0])
    assert np.array_equal(read(paths[0], damaged="read")[:32], top)
    results = evaluate(Pixels(), open_pairs(paths, paths, damaged="read"), "fog-1")
    assert results.provenance["dataset_protocol"] == {"damaged": "read"}


def test_real_files_are_read_as_opencv_reads_them(reference_dir, tmp_path):
    for real in (reference_dir / "data/pairs").rglob("*.jpg"):
        (link := tmp_path / f"{real.parent.name}-{real.name}").symlink_to(real)
        assert np.array_equal(read(link), by_opencv(real))
