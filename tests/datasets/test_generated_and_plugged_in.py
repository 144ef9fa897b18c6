import pytest

from pytest_cvgl import DataError, OptionError, open_dataset
from pytest_cvgl.images import read_image
from support.layouts import register


def test_the_demo_is_seeded_at_cvusas_sizes_and_mends_its_cache():
    small, larger = open_dataset("demo", size=2), open_dataset("demo", size="3")
    ground = small.queries[1].path
    assert read_image(ground).shape == (224, 1232, 3)
    assert read_image(small.gallery[1].path).shape == (750, 750, 3)
    ground.unlink()
    assert open_dataset("demo", size=2) == small
    assert ground.read_bytes() == larger.queries[1].path.read_bytes()
    assert (
        ground.read_bytes()
        != open_dataset("demo", split="train", size=2).queries[1].path.read_bytes()
    )


def test_an_edited_file_of_the_demo_is_made_again():
    first, second = (tile.path for tile in open_dataset("demo", size=2).gallery)
    generated = first.read_bytes()
    first.write_bytes(second.read_bytes())
    assert open_dataset("demo", size=2).gallery[0].path.read_bytes() == generated


def test_the_demo_stays_labelled_when_opened_as_cvusa():
    assert open_dataset("cvusa", open_dataset("demo", size=2).queries[0].path.parents[2]).synthetic


def test_demo_vigor_has_overlapping_tiles_and_off_centre_cameras():
    dataset = open_dataset("demo-vigor", size=3, pairs="pos+semi-pos")
    assert read_image(dataset.queries[0].path).shape == (1024, 2048, 3)
    for query in dataset.queries:
        offsets = [max(abs(at.x - 320), abs(at.y - 320)) for at in query.positions]
        assert 0 < offsets[0] <= 162 <= min(offsets[1:]) + 1


def test_an_absurd_size_is_refused():
    with pytest.raises(OptionError, match="from 2 to 100,000"):
        open_dataset("demo", size=10**9)


def test_a_dataset_plugs_in_by_entry_point(pytester, tiny_root):
    pytester.makepyfile(
        my_reader="""
        from pytest_cvgl import Dataset, Query, Tile

        def read(path, split, first: int):
            ground = sorted(path.glob("streetview/panos/*"))[:first]
            tiles = [Tile(file.stem, path / "bingmap/19" / file.name) for file in ground]
            return Dataset([Query(file.stem, file, file.stem) for file in ground], tiles)
        """
    )
    register(pytester, "pytest_cvgl.datasets", {"mine": "my_reader:read"})
    dataset = open_dataset("mine", tiny_root, first="5")
    assert (dataset.name, len(dataset.queries)) == ("mine", 5)


@pytest.mark.parametrize(
    ("body", "message"),
    [("return {}['key']", "(?s)line 1, in read.*KeyError"), ("return [], []", "returned tuple")],
)
def test_a_readers_mistake_is_shown_at_its_line(pytester, body, message):
    pytester.makepyfile(reader=f"def read(path, split): {body}")
    with pytest.raises(DataError, match=message):
        open_dataset("reader.py:read", ".")
