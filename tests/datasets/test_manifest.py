import unicodedata

import pytest

from pytest_cvgl import DataError, ModelError, evaluate, on_earth, open_dataset
from support.adapters import MatchingFinder
from support.layouts import save_text, touch, write_marked_manifest

CLEAN = """ground,aerial,x,y,metres_per_pixel,latitude,longitude,group,camera
g/é 1.jpg,a/1.png,10.5,20,0.25,48.85,2.35,Paris,front
g/2.jpg,a/2.png,30,40.25,0.25,-33.9,151.2,Sydney,rear
,a/3.png,,,,,,,
"""


def read(tmp_path, text, **args):
    touch(tmp_path / name for name in ("g/é 1.jpg", "g/2.jpg", "a/1.png", "a/2.png", "a/3.png"))
    save_text(tmp_path / "pairs.csv", text)
    return open_dataset("csv", tmp_path / "pairs.csv", **args)


def test_every_column(tmp_path):
    dataset = read(tmp_path, CLEAN)
    first = dataset.queries[0]
    assert dataset.tasks == ("retrieval", "localization")
    assert [tile.id for tile in dataset.gallery] == ["a/1.png", "a/2.png", "a/3.png"]
    assert (first.positions, first.group) == ((("a/1.png", 10.5, 20),), "Paris")
    assert (first.point, first.extra) == (on_earth(48.85, 2.35), {"camera": "front"})


def test_a_group_is_one_however_its_accent_is_encoded(tmp_path):
    text = CLEAN.replace("Paris", "Z\u00fcrich").replace("Sydney", "Zu\u0308rich")
    assert {query.group for query in read(tmp_path, text).queries} == {"Zürich"}


def with_decimal_commas(text):
    return text.replace(",", ";").replace(".", ",").replace(",jpg", ".jpg").replace(",png", ".png")


@pytest.mark.parametrize(
    "retype",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n").rstrip(),
        lambda text: "Survey of 2026\n\n" + text.replace("\n", "\n\n") + ",,,,\n",
        lambda text: text.replace("/", "\\").replace(",", ", "),
        lambda text: text.replace(",", "\t"),
        with_decimal_commas,
        lambda text: text.replace("0.25,", '"0,25",', 1),
        lambda text: text.replace("ground,aerial,x", "Ground, AERIAL ,X").replace(
            "metres_per_pixel", "Meters per pixel"
        ),
        lambda text: text.replace("latitude,longitude", "lat,lon"),
        lambda text: "\n".join(",".join(line.split(",")[::-1]) for line in text.splitlines()),
    ],
)
def test_the_manifest_as_people_save_it(tmp_path, retype):
    assert read(tmp_path, retype(CLEAN)) == read(tmp_path, CLEAN)


def test_accents_match_in_either_unicode_form(tmp_path):
    assert read(tmp_path, unicodedata.normalize("NFD", CLEAN)).queries[0].path.is_file()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("10.5", "10,5", "line 2: 10 cells under 9 columns"),
        ("10.5", '"1,050"', "could mean thousands"),
        ("10.5", "NaN", "line 2: x is 'NaN'"),
        ("10.5", "", "line 2: x is empty"),
        ("10.5", '"10.5', "Check quotes"),
        ("20,0.25", "20,0", "above zero"),
        ("-33.9,151.2", "151.2,-33.9", "line 3.*latitude first"),
        ("latitude", "lattitude", "Did you mean latitude"),
        ("metres_per_pixel", "scale", "needs metres_per_pixel"),
        ("10.5,20,0.25", '1.050,20,"0,25"', "could mean thousands"),
        ("Sydney", "PARIS", "groups 'Paris' and 'PARIS'"),
        ("g/2.jpg", "", "line 3: ground is empty"),
        ("camera", "X", "column x twice"),
        ("ground", "street", "no header with the columns ground and aerial"),
        ("a/2.png,30,40.25,0.25", "a/1.png,30,40.25,0.5", "another scale"),
        ("g/2.jpg,a/2.png", "g/é 1.jpg,a/1.png", "more than once"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_refused(tmp_path, old, new, message):
    with pytest.raises(DataError, match=message):
        read(tmp_path, CLEAN.replace(old, new))


def test_fractions_are_not_taken_for_pixels(tmp_path):
    with pytest.raises(DataError, match="look like fractions"):
        read(tmp_path, CLEAN.replace("10.5,20", ".5,.4").replace("30,40.25", ".1,.9"))


def test_a_split_column_chooses_the_rows(tmp_path):
    text = "ground,aerial,split\ng/é 1.jpg,a/1.png,Train\ng/2.jpg,a/2.png,val"
    assert [query.id for query in read(tmp_path, text, split="train").queries] == ["g/é 1.jpg"]
    with pytest.raises(DataError, match="only train, val"):
        read(tmp_path, text)
    with pytest.raises(DataError, match="line 3: the split is 'trian'"):
        read(tmp_path, text.replace("val", "trian"), split="train")
    with pytest.raises(DataError, match="has no split column"):
        read(tmp_path, CLEAN, split="train")


def test_tiles_of_mixed_sizes_give_errors_in_their_own_pixels(tmp_path):
    class Offset(MatchingFinder):
        def localize(self, ground, aerial, meta):
            assert meta.ground[0].extra == {"weather": "dry"}
            shifts = [(3 / tile.width, 4 / tile.height) for tile in meta.aerial]
            return aerial["marker"] + aerial["marker"].new_tensor(shifts)

    dataset = open_dataset("csv", write_marked_manifest(tmp_path))
    assert evaluate(MatchingFinder(), dataset, "clean")["clean"]["p95_error"] == 0
    assert evaluate(Offset(), dataset, "clean")["clean"]["mean_error"] == 5 * 0.5


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"localize": lambda self, g, a: a["marker"] * 64}, "not as pixels"),
        ({"localize": lambda self, g, a: a["marker"] / 0}, "NaN or infinite"),
        ({"localize": lambda self, g, a: a["marker"].T}, r"shape \(2, 4\)"),
        ({"prepare_aerial": lambda self, image: image}, "cannot share a batch"),
    ],
)
def test_unusable_localizations_fail(tmp_path, methods, message):
    model = type("Faulty", (MatchingFinder,), methods)()
    with pytest.raises(ModelError, match=message):
        evaluate(model, open_dataset("csv", write_marked_manifest(tmp_path)), "clean")


def test_one_photograph_may_be_asked_about_in_several_tiles(tmp_path):
    text = (
        "ground,aerial,Heading,FX,fy,cx,cy\ng/2.jpg,a/1.png,-30°,7,8,6,1.5\ng/2.jpg,a/2.png,45,,,,"
    )
    first, second = read(tmp_path, text).queries
    assert (first.id, first.heading, first.intrinsics) == (
        "g/2.jpg in a/1.png",
        -30,
        (7, 8, 6, 1.5),
    )
    assert (second.id, second.heading, second.intrinsics) == ("g/2.jpg in a/2.png", 45, None)


def test_radians_are_not_taken_for_degrees(tmp_path):
    rows = "".join(f"g/{n}.jpg,a/1.png,{n * 0.6 - 3}\n" for n in range(10))
    with pytest.raises(DataError, match="look like radians"):
        read(tmp_path, f"ground,aerial,heading\n{rows}")


def test_several_true_tiles_and_clusters(tmp_path):
    text = "ground,aerial,aerial_place,other_aerials,cluster\n"
    text += "g/é 1.jpg,a/1.png,Mill,,Drive 1\ng/2.jpg,a/2.png,,a/1.png | a\\3.png,drive\xa01\n"
    text += ",a/3.png,mill.,,"
    touch([tmp_path / "a/3.png"])
    first, second = read(tmp_path, text).queries
    assert first.true_tiles == ("a/1.png", "a/3.png")
    assert second.true_tiles == ("a/2.png", "a/1.png", "a/3.png")
    assert first.cluster == second.cluster
    assert first.extra.keys() == {"cluster"}
    with pytest.raises(DataError, match=r"does not list: a/4\.png"):
        read(tmp_path, text.replace("| a", "| a/4.png | a"))
