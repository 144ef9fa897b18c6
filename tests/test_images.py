"""Images as people have them."""

import cv2
import numpy as np
import PIL.Image
import pytest

from pytest_cvgl import DataError
from pytest_cvgl.images import encode_jpeg, encode_png, read_image
from support.pictures import difference, scene

PICTURE = scene(64, 96)


@pytest.mark.parametrize("mode", ["RGB", "L", "LA", "P", "RGBA", "1"])
def test_every_png_mode_reads_as_rgb(tmp_path, mode):
    saved = PIL.Image.fromarray(PICTURE).convert(mode)
    saved.save(tmp_path / "é.png")
    assert np.array_equal(read_image(tmp_path / "é.png"), saved.convert("RGB"))


@pytest.mark.parametrize("name", ["deep.png", "deep.tif"])
def test_sixteen_bits_are_scaled_to_eight(tmp_path, name):
    cv2.imwrite(str(tmp_path / name), PICTURE[..., ::-1].astype(np.uint16) * 257)
    assert np.array_equal(read_image(tmp_path / name), PICTURE)


def test_exif_rotation_is_applied(tmp_path):
    exif = PIL.Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    PIL.Image.fromarray(np.rot90(PICTURE)).save(
        tmp_path / "a.jpg", exif=exif, quality=98, subsampling=0
    )
    assert difference(read_image(tmp_path / "a.jpg"), PICTURE).mean() < 2


@pytest.mark.parametrize(
    "encoded", [encode_jpeg(PICTURE, 90), encode_png(PICTURE)], ids=["jpeg", "png"]
)
@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: b"<html>404</html>",
        lambda data: data[:40],
        lambda data: data[: len(data) // 2],
        lambda data: data[: len(data) // 2] + bytes(len(data) // 2),
        lambda data: data[: len(data) // 2] + data[-2:],
    ],
)
def test_a_damaged_file_fails_by_name_and_is_never_grey(tmp_path, encoded, damage):
    (tmp_path / "broken.jpg").write_bytes(damage(encoded))
    with pytest.raises(DataError, match=r"broken\.jpg is truncated"):
        read_image(tmp_path / "broken.jpg")


def test_real_grey_and_bytes_after_the_end_are_accepted(tmp_path):
    (tmp_path / "grey.jpg").write_bytes(encode_jpeg(np.full_like(PICTURE, 128), 90) + bytes(99))
    assert (read_image(tmp_path / "grey.jpg") == 128).all()


@pytest.mark.parametrize("side", [7_100, 10_000, 60_000])
def test_a_huge_image_is_refused_from_its_header(tmp_path, side):
    data = encode_jpeg(PICTURE, 90)
    size_at = data.index(b"\xff\xc0") + 5
    (tmp_path / "huge.jpg").write_bytes(data[:size_at] + side.to_bytes(2) * 2 + data[size_at + 4 :])
    with pytest.raises(DataError, match="over 50,000,000 pixels"):
        read_image(tmp_path / "huge.jpg")
