"""Retrieving a tile, and then localizing in it."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pytest_cvgl_examples.birdseye import Birdseye

from pytest_cvgl import DataError, OptionError, evaluate, judge, open_dataset
from pytest_cvgl.geometry import moved
from pytest_cvgl.reports.sentences import caveats
from pytest_cvgl.subsets import CLEAN
from support.adapters import BothRoles
from support.layouts import save, save_text
from support.poses import ObeysTheImage, numbered_tile, spelling

DEGREES = np.degrees(1 / 6_371_004)  # of latitude, in a metre
LATITUDE = 60  # where a degree of longitude is half as long


def write_row_of_tiles(root, answers, turned=False, east=lambda n: 16):
    """Tile n is 64 m wide and lies 100n m to the east. Its camera is `east` of its centre."""
    lines = ["ground,aerial,x,y,metres_per_pixel,lat,lon,aerial_lat,aerial_lon,heading"]
    for n, answer in enumerate(answers):
        save(root / f"{n}.png", numbered_tile(n))
        save(root / f"g{n}.png", spelling(*answer))
        camera, centre = (2 * DEGREES * (100 * n + off) for off in (east(n), 0))
        place = "320,160" if turned else f"{320 + 10 * east(n)},320"
        lines.append(f"g{n}.png,{n}.png,{place},0.1,{LATITUDE},{camera},{LATITUDE},{centre},90")
    save_text(root / "manifest.csv", "\n".join(lines))
    return open_dataset("csv", root)


def test_failures_are_split_into_the_wrong_tile_and_the_wrong_place(tmp_path):
    answers = [(n, 0.75, 0.5) for n in range(20)]
    answers[:3] = (0, 0.75, 0.25), (2, 0.75, 0.5), (1, 0.5, 0.5)
    dataset = write_row_of_tiles(tmp_path, answers)
    results = evaluate(ObeysTheImage(), dataset, "clean", tasks="end_to_end,localization")
    columns = results.outcomes["end_to_end", CLEAN]
    rows = [results.truth.ids.index(f"g{n}.png") for n in range(4)]
    for name, expected in {
        "error": [16, 100, 116, 0],
        "longitudinal_error": [0, 100, 116, 0],
        "lateral_error": [16, 0, 0, 0],
    }.items():
        assert columns[name][rows, 0] / 1000 == pytest.approx(expected, abs=0.005)
    score = results["clean"]
    assert (score["wrong_tile"], score["wrong_place"]) == (0.1, 0.05)
    assert score.value("within@5m", task="end_to_end") == 0.85
    with pytest.raises(OptionError, match="localization or end_to_end"):
        score["within@5m"]


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda n: (n, (40 + n) / 64, 0.5), None),
        (
            lambda n: (n, 0.5, 0.5),
            "in good tiles it is 17.500 m, with the wrong ground images it is 17.500 m",
        ),
        (lambda n: (n, 49.5 / 64, 0.5), "in good tiles it is 5.000 m, with the wrong ground"),
        (lambda n: (n, (49.5 + n / 1000) / 64, 0.5), "with the wrong ground images"),
        (lambda n: ((7 * n + 3) % 20, 0.75, 0.5), "the tiles that it retrieves are guesses"),
    ],
)
def test_each_half_must_beat_guessing(tmp_path, answer, message):
    dataset = write_row_of_tiles(tmp_path, map(answer, range(20)), east=lambda n: 8 + n)
    faults = judge(evaluate(ObeysTheImage(), dataset, "clean", tasks="end_to_end")).faults
    assert [message in fault for fault in faults] == ([True] if message else [])


def test_other_coordinates_or_places_end_resuming_and_a_baseline(tmp_path):
    dataset = write_row_of_tiles(
        tmp_path, [(n, (40 + n) / 64, 0.5) for n in range(20)], east=lambda n: 8 + n
    )

    def scored(data, **options):
        return evaluate(ObeysTheImage(), data, "clean", tasks="end_to_end", loaders=0, **options)

    def with_each(field, change):
        return replace(dataset, **{field: list(map(change, getattr(dataset, field)))})

    def two_metres_south(record):
        return record._replace(point=tuple(moved(np.array(record.point), np.array([0, 2.0]))))

    baseline, shifted = scored(dataset), with_each("gallery", two_metres_south)
    assert scored(shifted, resume=True)["clean"]["median_error"] == pytest.approx(2, abs=0.01)
    for message, changed in {
        "other coordinates for the tiles": shifted,
        "other labels": with_each("queries", two_metres_south),
        "metres per pixel or places": with_each("gallery", lambda tile: tile._replace(place="a")),
    }.items():
        with pytest.raises(DataError, match=message):
            scored(changed, baseline=baseline)
    reordered = replace(dataset, gallery=dataset.gallery[::-1])
    assert judge(scored(reordered, baseline=baseline))


def test_a_task_that_only_the_baseline_has_is_named(tmp_path):
    dataset = write_row_of_tiles(tmp_path, [(n, 0.75, 0.5) for n in range(20)])
    baseline = evaluate(ObeysTheImage(), dataset, "clean", tasks="retrieval,end_to_end")
    results = evaluate(ObeysTheImage(), dataset, "clean", tasks="retrieval", baseline=baseline)
    assert "Not compared: the baseline has end_to_end, but this run does not." in caveats(results)


def test_what_cannot_be_scored_end_to_end_is_refused(tmp_path, tiny):
    turned = write_row_of_tiles(tmp_path, [(0, 0, 0)] * 4, turned=True)
    with pytest.raises(DataError, match="north at the top"):
        evaluate(ObeysTheImage(), turned, tasks="end_to_end")
    with pytest.raises(OptionError, match="latitude and longitude of every camera"):
        evaluate(BothRoles(), tiny, tasks="end_to_end")
    with pytest.raises(OptionError, match="needs a model that does retrieval"):
        evaluate(Birdseye(), turned, tasks="end_to_end")
    with pytest.raises(OptionError, match="Did you mean 'end_to_end'"):
        evaluate(BothRoles(), tiny, tasks="end-to-end")


def test_the_manuals_two_models_in_one_adapter(pytester):
    result = pytester.runpytest(
        f"--cvgl-model={Path(__file__).parents[2]}/docs/two_models.py:System",
        "--cvgl-data=demo-vigor",
        "--cvgl-data-arg=shrink=4",
        "--cvgl-tasks=end_to_end",
        "--cvgl-subsets=fog-3",
        "--cvgl-gate=clean: wrong_place <= 20%",
        "--cvgl-report=out",
    )
    result.assert_outcomes(passed=2)
    page = (pytester.path / "out/report.html").read_text()
    assert all(text in page for text in ("End to end", "wrong_tile", "Retrieved tile: "))
