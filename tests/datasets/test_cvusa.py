import shutil

import pytest

from pytest_cvgl import DataError, evaluate, on_earth, open_dataset
from pytest_cvgl.reports.sentences import caveats
from support.adapters import Pixels
from support.layouts import save_text, touch, write_cvusa

IDS = [f"{number:07}" for number in range(1, 7)]


@pytest.fixture
def root(tmp_path):
    return write_cvusa(tmp_path / "Données de Zoë", 6)


def move(root, old, new):
    parked = (root / old).rename(root.parent / "parked")
    (root / new).parent.mkdir(parents=True, exist_ok=True)
    parked.rename(root / new)


def assert_whole(dataset):
    assert [query.id for query in dataset.queries] == IDS
    assert evaluate(Pixels(), dataset, "clean")["clean"].recall() == 1


@pytest.mark.parametrize(
    "moves",
    [
        [(".", "dataset")],
        [("bingmap", "bingmap/bingmap")],
        [("bingmap/19", "19"), ("streetview/panos", "panos")],
        [("streetview/panos/0000003.jpg", "streetview/panos/0000003.JPG")],
    ],
)
def test_known_layouts(root, moves):
    for old, new in moves:
        move(root, old, new)
    assert_whole(open_dataset("cvusa", root))


@pytest.mark.parametrize(
    "retype",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n").rstrip(),
        lambda text: "\n" + text.replace("\n", " \n\n") + ",,\n",
        lambda text: text.replace(",", ";"),
        lambda text: text.replace("/", "\\").replace(",", ", "),
        lambda text: "".join(f'"{line}"\n'.replace(",", '","') for line in text.split()),
    ],
)
def test_the_index_as_people_save_it(root, retype):
    index = root / "splits/val-19zl.csv"
    save_text(index, retype(index.read_text()))
    assert_whole(open_dataset("cvusa", root))


def test_symlinks_are_followed(root, tmp_path):
    for name in ("bingmap", "streetview/panos/0000002.jpg"):
        (root / name).symlink_to((root / name).rename(tmp_path / name.replace("/", "")))
    assert_whole(open_dataset("cvusa", root))


def test_pairs_come_from_the_index_and_not_from_the_folders(root):
    shutil.copy(root / "bingmap/19/0000006.jpg", root / "bingmap/19/0000000.jpg")
    dataset = open_dataset("cvusa", root)
    assert len(dataset.gallery) == 6
    assert_whole(dataset)


def test_a_half_unpacked_archive_fails_once_with_a_count_and_examples(root):
    (root / "bingmap/19/0000002.jpg").unlink()
    (root / "streetview/panos/0000005.jpg").unlink()
    with pytest.raises(
        DataError, match=r"(?s)2 of 12 files are missing.*0000005.*0000002.*missing=skip"
    ):
        open_dataset("cvusa", root)

    results = evaluate(Pixels(), open_dataset("cvusa", root, missing="skip"), "clean", device="cpu")
    assert (results.provenance["queries"], results.provenance["gallery_size"]) == (4, 5)
    assert caveats(results) == [
        "Scored on: cpu.",
        "Partial: 2 missing files were skipped.",
        "This copy has 4 queries; the official split has 8,884.",
    ]


def test_the_wrong_release_shows_what_was_looked_for_and_found(tmp_path):
    touch([tmp_path / "flickr/a.jpg", tmp_path / "streetview_aerial/a.jpg"])
    with pytest.raises(DataError, match=r"splits/val-19zl\.csv.*found flickr, streetview_aerial"):
        open_dataset("cvusa", tmp_path)


@pytest.mark.parametrize(
    ("retype", "message"),
    [
        (lambda text: text + text.split()[0], "more than once: 0000001"),
        (lambda text: "aerial,ground\n" + text, "line 1: expected an aerial and a ground path"),
        (lambda text: "streetview/panos/1.jpg,bingmap/19/1.jpg", "line 1"),
        (lambda text: "", "lists no ground image"),
        (lambda text: text.encode("utf-16-le").decode(), "not UTF-8"),
    ],
)
def test_a_bad_index_is_refused(root, retype, message):
    index = root / "splits/val-19zl.csv"
    save_text(index, retype(index.read_text()))
    with pytest.raises(DataError, match=message):
        open_dataset("cvusa", root)


def test_coordinates_give_the_retrieved_tiles_error(root):
    lines = [f"{n},0,{n + 0.0001},0,90" for n in range(1, 7)]
    save_text(root / "split_locations/all.csv", "\n".join(lines))
    move(root, "streetview/panos/0000001.jpg", "unused")
    shutil.copy(root / "streetview/panos/0000003.jpg", root / "streetview/panos/0000001.jpg")
    clean = evaluate(Pixels(), open_dataset("cvusa", root), "clean")["clean"]
    degree = 111_195.0  # metres, on a sphere of radius 6,371,004 m
    assert clean["median_error"] == pytest.approx(0.0001 * degree, abs=0.002)
    assert clean["mean_error"] == pytest.approx((5 * 0.0001 + 1.9999) * degree / 6, abs=0.01)


@pytest.mark.parametrize(
    "line",
    ["{};0.5;1;1;90", "{}\t0.5\t1\t1\t90", '"{}", "0.5", 1, 1, 90,,', "{};0,5;1;1;90\r\n"],
)
def test_coordinates_take_the_delimiters_of_the_split_file(root, line):
    save_text(root / "all.csv", "\n".join(line.format(n) for n in range(1, 7)))
    assert open_dataset("cvusa", root).tile("0000004").point == on_earth(4, 0.5)


def test_a_header_cannot_shift_the_coordinates(root):
    index = root / "splits/val-19zl.csv"
    save_text(index, index.read_text().partition("\n")[2])  # no query needs the first line
    save_text(root / "all.csv", "a,b,c,d,e\n" + "1,1,1,1,90\n" * 6)
    with pytest.raises(DataError, match="line 1: expected five numbers"):
        open_dataset("cvusa", root)


def test_the_real_index(reference_dir, tmp_path):
    shutil.copytree(
        reference_dir / "data/index/CVUSA",
        tmp_path,
        dirs_exist_ok=True,
        copy_function=shutil.copyfile,
    )
    tmp_path.chmod(0o700)
    lines = (tmp_path / "splits/val-19zl.csv").read_text().split()
    touch(tmp_path / name for line in lines for name in line.split(",")[:2])
    dataset = open_dataset("cvusa", tmp_path)
    assert len(dataset.queries) == len(dataset.gallery) == dataset.official_queries == 8_884
    assert len({query.point for query in dataset.queries}) == 8_884 - 43
