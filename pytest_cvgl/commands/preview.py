"""One image under many corruptions, on a labelled sheet."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import PIL.Image
from joblib import cpu_count
from PIL import ImageDraw, ImageFont

from pytest_cvgl.commands.sheets import check_sheet, save_sheet
from pytest_cvgl.corruptions import PUBLISHED_JPEG_QUALITY, corrupt
from pytest_cvgl.corruptions.own import choose
from pytest_cvgl.datasets.records import Dataset
from pytest_cvgl.errors import OptionError
from pytest_cvgl.images import Image, opencv_on_one_thread
from pytest_cvgl.options import VIEWS
from pytest_cvgl.storage import digest
from pytest_cvgl.subsets import CLEAN, MIXED, Subset

_LARGEST_CELL = (480, 240)
_GAP, _TEXT_SIZE = 6, 22


def first_pair(dataset: Dataset, view: str) -> list[Image]:
    """The clean images of the first query and its tile that this view corrupts."""
    query = dataset.queries[0]
    records = {dataset.query_view: query.read, dataset.tile_view: dataset.tile(query.tile).read}
    return [records[own]() for own in VIEWS[view]]


def write_sheet(images: Sequence[Image], output: Path, words: str, seed: int) -> None:
    """Each cell is corrupted at full size, as for scoring, and only then scaled down."""
    subsets, own = choose(words)
    check_sheet(output)
    if MIXED in subsets or subsets == (CLEAN,):
        raise OptionError("Name the corruptions to show, as in --subsets=weather,low_light.")
    height = min(
        *(min(len(i), _LARGEST_CELL[0] * len(i) / i.shape[1]) for i in images), _LARGEST_CELL[1]
    )

    def small(image: Image, subset: Subset, number: int) -> Image:
        name, severity = subset
        if severity:
            own_seed, quality = int(digest(seed, subset), 16) + number, PUBLISHED_JPEG_QUALITY
            image = corrupt(
                image, own.get(name, name), severity, seed=own_seed, jpeg_quality=quality
            )
        size = [max(1, round(side * height / len(image))) for side in image.shape[1::-1]]
        return cv2.resize(image, size, interpolation=cv2.INTER_AREA)

    def cell(subset: Subset) -> PIL.Image.Image:
        parts = [small(image, subset, number) for number, image in enumerate(images)]
        return PIL.Image.fromarray(cv2.hconcat(parts))

    shown = list(dict.fromkeys([CLEAN, *subsets]))
    with opencv_on_one_thread(), ThreadPoolExecutor(cpu_count()) as pool:
        sheet = _laid_out(dict(zip(shown, pool.map(cell, shown), strict=True)))
    save_sheet(sheet, output)


def _laid_out(cells: dict[Subset, PIL.Image.Image]) -> PIL.Image.Image:
    """Clean on top, then the severities' headings, then a row for each corruption."""
    font = ImageFont.load_default(_TEXT_SIZE)
    names = list(dict.fromkeys(subset.corruption for subset in cells))
    severities = sorted({subset.severity for subset in cells} - {0})
    across = max(cells[CLEAN].width, round(font.getlength("severity 5"))) + _GAP
    down = max(cells[CLEAN].height, _TEXT_SIZE) + _GAP
    left, heading = round(max(map(font.getlength, names))) + 4 * _GAP, 2 * _TEXT_SIZE
    x = {severity: left + column * across for column, severity in enumerate(severities)} | {0: left}
    y = {name: _GAP + row * down + heading * (row > 0) for row, name in enumerate(names)}

    sheet = PIL.Image.new("RGB", (max(x.values()) + across, max(y.values()) + down), "white")
    pen = ImageDraw.Draw(sheet)
    for name in names:
        pen.text((left - 2 * _GAP, y[name] + down / 2), name, "black", font, anchor="rm")
    for severity in severities:
        middle = x[severity] + across / 2, y[names[1]] - 2 * _GAP
        pen.text(middle, f"severity {severity}", "black", font, anchor="ms")
    for (name, severity), cell in cells.items():
        sheet.paste(cell, (x[severity], y[name]))
    return sheet
