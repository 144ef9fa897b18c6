"""Files with more than 8 bits for each value."""

import json
import pickle

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile

from pytest_cvgl import DataError, OptionError, evaluate
from pytest_cvgl.cli import main
from support.adapters import Pixels
from support.layouts import save
from support.manifests import open_pairs, read
from support.pictures import difference, scene

PICTURES = [scene(40, 48, seed) for seed in range(6)]
DIMMED = [PICTURES[0] // 32, *PICTURES[1:]]
WRITER_VERSION = tuple(map(int, imagecodecs.__version__.split(".")[:2]))


def write(folder, pictures, white, suffix=".png", dtype=np.uint16):
    paths = [folder / f"{white}-{number}{suffix}" for number in range(len(pictures))]
    for path, picture in zip(paths, pictures, strict=True):
        values = picture / 255 * white
        values = (values if dtype == np.float32 else values.round()).astype(dtype)
        if suffix == ".tif":
            tifffile.imwrite(path, values, photometric="rgb")
        else:
            save(path, values)
    return paths


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("bits", [8, 10, 11, 12, 14, 15])
@pytest.mark.parametrize("view", ["ground", "aerial"])
def test_few_bits_are_refused_until_the_depth_is_stated(tmp_path, suffix, bits, view):
    plain = write(tmp_path, DIMMED, 255, ".bmp", np.uint8)
    files = {"ground": plain, "aerial": plain, view: write(tmp_path, DIMMED, 2**bits - 1, suffix)}
    with pytest.raises(DataError, match=f"16-bit file.*bit_depth={bits},"):
        open_pairs(**files)
    dataset = pickle.loads(pickle.dumps(open_pairs(**files, bit_depth=str(bits))))
    for records in (dataset.queries, dataset.gallery):
        assert np.array_equal([record.read() for record in records], DIMMED)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_a_dark_picture_in_a_full_range_set_stays_dark(tmp_path, suffix):
    paths = write(tmp_path, DIMMED[:2], 65_535, suffix)
    dataset = open_pairs(paths, paths)
    assert np.array_equal(dataset.gallery[0].read(), DIMMED[0])
    assert np.array_equal(dataset.queries[0].read(), DIMMED[0])
    assert not dataset.protocol


def test_nothing_else_vouches_for_narrow_tiles(tmp_path):
    full, narrow = write(tmp_path, PICTURES, 65_535), write(tmp_path, PICTURES, 2047)
    for path in narrow:  # the usual mark for missing data
        values = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
        values[:4] = 65_535
        cv2.imwrite(str(path), values)
    with pytest.raises(DataError, match="bit_depth=11"):
        open_pairs(full, [full[0], *narrow[1:]])


def test_a_narrow_file_under_another_name_is_refused_when_it_is_read(tmp_path):
    (path,) = write(tmp_path, PICTURES[:1], 4095)
    with pytest.raises(DataError, match="bit_depth=12"):
        read(path.rename(tmp_path / "tile.jpg"))


@pytest.mark.parametrize(
    ("dtype", "white", "bits"),
    [(np.float32, 1, 1), (np.float32, 255, 8), (np.float32, 4095, 12), (np.int16, 2047, 11)],
)
def test_other_number_types_need_the_depth(tmp_path, dtype, white, bits):
    (path,) = write(tmp_path, PICTURES[:1], white, ".tif", dtype)
    with pytest.raises(DataError, match=f"{np.dtype(dtype)}.*bit_depth={bits},"):
        read(path)
    assert np.array_equal(read(path, bit_depth=bits), PICTURES[0])


@pytest.mark.parametrize(
    ("value", "message"),
    [(2048, "2,048.*bit_depth=11"), (np.nan, "NaN"), (-9999, "negative"), (0.9, "bit_depth=1,")],
)
def test_values_that_contradict_the_depth_are_refused(tmp_path, value, message):
    tifffile.imwrite(tmp_path / "tile.tif", np.full((40, 48), value, np.float32))
    with pytest.raises(DataError, match=message):
        read(tmp_path / "tile.tif", bit_depth=11)


@pytest.mark.skipif(WRITER_VERSION < (2026, 3), reason="it cannot write 12-bit files")
def test_a_tiff_may_declare_its_own_depth(tmp_path):
    grey = PICTURES[0][..., 0] // 8
    tifffile.imwrite(tmp_path / "tile.tif", grey.astype(np.uint16) * 16, bitspersample=12)
    assert np.array_equal(read(tmp_path / "tile.tif")[..., 1], grey)


@pytest.mark.parametrize("depth", ["0", "33", "11.5", 11.5])
def test_an_impossible_depth_is_refused(tmp_path, depth):
    with pytest.raises(OptionError, match="bit_depth"):
        read(*write(tmp_path, PICTURES[:1], 2047), bit_depth=depth)


def test_scoring_and_export_obey_the_depth_and_record_it(tmp_path, capsys):
    paths, out = write(tmp_path, PICTURES, 2047), tmp_path / "out"
    generated = evaluate(Pixels(), open_pairs(paths, paths, bit_depth=11), "fog-3")
    assert generated.provenance["dataset_protocol"] == {"bit_depth": "11"}
    assert generated["clean"].recall() == 1

    export = ["export", f"--data=csv={tmp_path}", "--subsets=fog-3", "-o", str(out)]
    assert main([*export, "--data-arg=bit_depth=11"]) == 0
    assert "--cvgl-data-arg=bit_depth=11" in capsys.readouterr().out
    assert not difference(cv2.imread(str(out / "clean/2047-0.png"))[..., ::-1], PICTURES[0]).any()
    assert json.loads((out / "cvgl-export.json").read_text())["data_arguments"] == {
        "bit_depth": "11"
    }
    stored = evaluate(Pixels(), open_pairs(paths, paths, bit_depth=11, corrupted=out), "fog-3")
    np.testing.assert_equal(stored.outcomes, generated.outcomes)

    assert main([*export, "--data-arg=bit_depth=12"]) != 0
    with pytest.raises(DataError, match="exported with bit_depth=11"):
        open_pairs(paths, paths, bit_depth=12, corrupted=out)
