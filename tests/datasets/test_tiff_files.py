"""TIFF files as mapping tools write them."""

import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import tifffile

from pytest_cvgl import DataError
from support.manifests import read
from support.pictures import difference, scene

PICTURE = scene(64, 96)
FOUR_BANDS = np.dstack([PICTURE, scene(64, 96, 1)[..., 0]])
GREY = PICTURE[..., 0]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "tile.tif"


@pytest.mark.parametrize("compression", [None, "lzw", "zstd", "deflate", "packbits"])
@pytest.mark.parametrize("photometric", ["rgb", "minisblack"])
@pytest.mark.parametrize("bands", [PICTURE, FOUR_BANDS], ids=["three", "four"])
@pytest.mark.parametrize("planes", ["contig", "separate"])
def test_the_first_three_bands_are_the_picture(path, compression, photometric, bands, planes):
    stored = np.moveaxis(bands, 2, 0) if planes == "separate" else bands
    options = {"photometric": photometric, "planarconfig": planes, "compression": compression}
    tifffile.imwrite(path, stored, **options)
    assert np.array_equal(read(path), PICTURE)


@pytest.mark.parametrize(
    "options",
    [
        {"tile": (48, 80)},
        {"bigtiff": True, "byteorder": ">"},
        {"compression": "lzw", "predictor": True},
        {"extrasamples": ["assocalpha"]},
        {"extrasamples": ["unspecified"]},
    ],
)
@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(257)])
def test_the_layout_makes_no_difference(path, options, scale):
    tifffile.imwrite(path, FOUR_BANDS * scale, photometric="rgb", **options)
    assert np.array_equal(read(path), PICTURE)


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "CMYK", "YCbCr"])
def test_other_colour_modes_match_pillow(path, mode):
    saved = PIL.Image.fromarray(PICTURE).convert(mode)
    saved.save(path)
    assert difference(read(path), saved.convert("RGB")).max() <= (mode == "YCbCr")


def test_white_may_be_zero(path):
    tifffile.imwrite(path, 255 - GREY, photometric="miniswhite")
    assert np.array_equal(read(path), np.dstack([GREY] * 3))


@pytest.mark.parametrize("writer", ["tifffile", "RGB", "YCbCr"])
def test_jpeg_compression_is_read_and_its_damage_is_refused(path, writer):
    large = scene(256, 256)
    if writer == "tifffile":
        tifffile.imwrite(path, large, compression="jpeg", tile=(128, 128))
    else:
        PIL.Image.fromarray(large).convert(writer).save(path, compression="jpeg", quality=95)
    with PIL.Image.open(path) as expected:
        assert difference(read(path), expected.convert("RGB")).mean() < 1
    data = path.read_bytes()
    path.write_bytes(data[:3000] + bytes(512) + data[3512:])
    with pytest.raises(DataError, match="damaged=read"):
        read(path)
    assert read(path, damaged="read").shape == large.shape


@pytest.mark.parametrize("order", [1, -1])
def test_overviews_and_thumbnails_are_passed_over(path, order):
    with tifffile.TiffWriter(path) as file:
        for pixels, is_reduced in [(PICTURE, 0), (PICTURE[::2, ::2], 1)][::order]:
            file.write(pixels, subfiletype=is_reduced)
    assert np.array_equal(read(path), PICTURE)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_the_orientation_is_applied(path, orientation):
    tifffile.imwrite(path, PICTURE, extratags=[(274, "H", 1, orientation)])
    expected = PIL.Image.fromarray(PICTURE)
    expected.getexif()[274] = orientation
    assert np.array_equal(read(path), PIL.ImageOps.exif_transpose(expected))


def test_gdal_may_name_the_bands(path):
    items = "".join(
        f'<Item name="COLORINTERP" sample="{band}" role="colorinterp">{colour}</Item>'
        for band, colour in enumerate(["Blue", "Green", "Red"])
    )
    tags = [(42112, "s", 0, f"<GDALMetadata>{items}</GDALMetadata>")]
    options = {"photometric": "minisblack", "planarconfig": "contig", "extratags": tags}
    tifffile.imwrite(path, PICTURE[..., ::-1], **options)
    assert np.array_equal(read(path), PICTURE)


@pytest.mark.parametrize(
    ("pixels", "options", "message"),
    [
        (np.stack([GREY] * 3), {"photometric": "minisblack"}, "stack of 3 pages"),
        (np.dstack([GREY] * 8), {"photometric": "minisblack", "planarconfig": "contig"}, "8 bands"),
        (PICTURE, {"photometric": "cielab"}, "CIELAB"),
        (None, {"shape": (7_100, 7_100), "dtype": "u1"}, "over 50,000,000 pixels"),
    ],
)
def test_a_refusal_gives_the_true_cause(path, pixels, options, message):
    tifffile.imwrite(path, pixels, **options)
    with pytest.raises(DataError, match=message):
        read(path)


@pytest.mark.parametrize("compression", [None, "lzw", "zstd", "jpeg"])
@pytest.mark.parametrize("kept", [6, 60, -200])
def test_a_truncated_file_is_refused(path, compression, kept):
    tifffile.imwrite(path, PICTURE, compression=compression)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(DataError, match=r"tile\.tif is truncated"):
        read(path)
