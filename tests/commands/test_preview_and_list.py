from pathlib import Path

import cv2
import numpy as np
import pytest

from pytest_cvgl import corrupt
from pytest_cvgl.cli import main
from pytest_cvgl.images import read_image
from support.layouts import register, save
from support.pictures import scene


def place_of(cell, sheet):
    row, column = np.unravel_index(
        (errors := cv2.matchTemplate(sheet, cell, cv2.TM_SQDIFF)).argmin(), errors.shape
    )
    assert np.array_equal(sheet[row:, column:][: len(cell), : cell.shape[1]], cell)
    return row, column


def test_the_sheet_has_a_row_for_each_corruption_and_a_column_for_each_severity(pytester):
    save(Path("street.png"), image := scene(48, 128))
    for subsets in ("fog-1", "all"):  # its own sheet may be replaced
        assert main(["preview", "street.png", "-o", "sheet.png", "--subsets", subsets]) == 0
    sheet = read_image(Path("sheet.png"))
    (top, left), (bottom, right) = (
        place_of(corrupt(image, *subset, jpeg_quality=75), sheet)
        for subset in [("brightness", 1), ("jpeg_compression", 5)]
    )
    assert (bottom - top, right - left) == (12 * (48 + 6), 4 * (128 + 6))
    assert place_of(image, sheet)[1] == left
    assert sheet[top : top + 48, :left].min() == 0  # its label


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("street.png -o street.png", "not ours to replace"),
        ("street.png -o sheet.pdf", "Name a .jpg or .png"),
        ("street.png --subsets=mixed", "Name the corruptions"),
        ("absent.png", "Cannot read absent.png"),
    ],
)
def test_a_mistake_writes_nothing(pytester, capsys, arguments, message):
    save(Path("street.png"), scene(48, 128))
    assert main(["preview", *arguments.split()]) == 4
    assert message in capsys.readouterr().err
    assert np.array_equal(read_image(*pytester.path.iterdir()), scene(48, 128))


def test_list_shows_everything_and_survives_broken_entry_points(pytester, capsys):
    pytester.makepyfile(quits="import sys; sys.exit(3)")
    register(pytester, "pytest_cvgl.models", {"gone": "no_such_module:Model", "odd": "os:getcwd"})
    register(pytester, "pytest_cvgl.datasets", {"quitter": "quits:read"})
    register(pytester, "pytest_cvgl.corruptions", {"fog": "os:getcwd"})
    assert main(["list"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert max(map(len, lines)) <= 80
    pytest.LineMatcher(lines).fnmatch_lines(
        [
            "  cvlocationtrans  localization",
            "  gone  *BROKEN (no_such_module:Model)*",
            "  odd  *BROKEN*",
            "  sample4geo  *retrieval",
            "  quitter  *BROKEN (quits:read): SystemExit: 3",
            "  vigor-same  *",
            "  weather  *snow, frost, fog, brightness, spatter",
            "  fog  *BROKEN*",
            "  low_light  *Underexpose*",
        ]
    )
