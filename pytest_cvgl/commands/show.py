"""One query's pictures and outcome, on a labelled sheet."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

import PIL.Image
from PIL import ImageDraw, ImageFont

from pytest_cvgl.commands.sheets import check_sheet, save_sheet
from pytest_cvgl.corruptions.own import choose
from pytest_cvgl.datasets.records import Dataset
from pytest_cvgl.errors import OptionError, unknown_name
from pytest_cvgl.images import Image
from pytest_cvgl.pictures.replay import can_draw, plan_of
from pytest_cvgl.pictures.scenes import Scene
from pytest_cvgl.results.breakage import Breakage
from pytest_cvgl.results.table import Results

_QUERY_PIXELS, _TILE_PIXELS = 500_000, 250_000
_WIDTH, _GAP, _TEXT_SIZE = 1600, 14, 17


def show(results: Results, dataset: Dataset, word: str, query: str, output: Path) -> list[str]:
    """Write the sheet, and return the lines that say what happened to the query."""
    check_sheet(output)
    (subset, *others), own = choose(word, results.own_corruptions)
    if others:
        raise OptionError(f"{word} is several subsets. Name one, such as {subset}.")
    results.require(results.tasks[0], [subset])
    if query not in results.truth.ids:
        raise unknown_name("query", query, results.truth.ids, "cvgl queries lists them.")
    plan, position = plan_of(results, dataset, own), results.truth.ids.index(query)
    if position >= results.count(subset):
        raise OptionError(f"{subset} stopped early, before {query}. Choose another query.")
    if not can_draw(plan, subset):
        raise OptionError(f"{subset} is a corruption of your own. Write it as file.py:{subset}.")
    for name, corruption in own.items():
        if results.provenance["own_corruptions"].get(name) != corruption.source_hash:
            raise OptionError(f"{name} has been edited since the run, so its pixels may differ.")

    lines, tiles = [f"Query {query} in {subset}"], dict[str, Image]()
    for task in results.tasks:
        breakage = Breakage(results, results.baseline, task, subset)
        scene = Scene(plan, breakage, position, _QUERY_PIXELS, _TILE_PIXELS)
        lines.append(f"{task}: {breakage.story(position)}.")
        tiles |= dict(scene.tile_pictures())
    save_sheet(_laid_out(lines, [dict(scene.query_pictures()), tiles]), output)
    return lines


def _laid_out(lines: Sequence[str], groups: Sequence[dict[str, Image]]) -> PIL.Image.Image:
    """The text comes first. Each group of pictures starts a row, and wraps if it is too wide."""
    font, line_height = ImageFont.load_default(_TEXT_SIZE), round(1.35 * _TEXT_SIZE)
    texts = [(_GAP, _GAP + n * line_height, line) for n, line in enumerate(lines)]
    pictures, bottom = [], _GAP + len(lines) * line_height
    for group in groups:
        left, top = _GAP, bottom + _GAP
        for label, image in group.items():
            height, width, _ = image.shape
            if left > _GAP and left + width > _WIDTH:
                left, top = _GAP, bottom + _GAP
            caption = textwrap.wrap(label, max(16, 2 * width // _TEXT_SIZE))
            texts += [(left, top + height + 4 + n * line_height, t) for n, t in enumerate(caption)]
            pictures.append((left, top, image))
            bottom = max(bottom, top + height + len(caption) * line_height)
            left += max(width, 8 * _TEXT_SIZE) + _GAP
    right = max(
        *(x + image.shape[1] for x, _, image in pictures),
        *(x + round(font.getlength(text)) for x, _, text in texts),
    )
    sheet = PIL.Image.new("RGB", (right + _GAP, bottom + _GAP), "white")
    for x, y, image in pictures:
        sheet.paste(PIL.Image.fromarray(image), (x, y))
    for x, y, text in texts:
        ImageDraw.Draw(sheet).text((x, y), text, "black", font)
    return sheet
