"""Choosing and encoding the queries that a report pictures, within its limit on size."""

from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from joblib import cpu_count

from pytest_cvgl.evaluation.plan import Plan
from pytest_cvgl.images import encode_jpeg, opencv_on_one_thread
from pytest_cvgl.pictures.replay import can_draw
from pytest_cvgl.pictures.scenes import Scene
from pytest_cvgl.results.breakage import Breakage
from pytest_cvgl.results.examples import Example
from pytest_cvgl.results.table import Results

# In base64 these bytes take 12 MB, which leaves room for the rest of a page of 15 MB.
_MOST_BYTES, _MOST_EXAMPLES = 9_000_000, 200
_QUERIES_IN_A_CELL = 3
_QUERY_PIXELS, _TILE_PIXELS = 150_000, 100_000
_QUALITIES = (72, 50, 30)
_SHRINKINGS = (1, 2, 4, 16, 64)  # of the number of pixels, if no quality is low enough


def examples(plan: Plan, results: Results, failing: Collection[str] = ()) -> list[Example]:
    """Picture the worst query of every subset, and then the next worst while there is room.

    The subsets that are `failing` come first in each turn, and then those where most broke.
    """
    cells = [
        Breakage(results, results.baseline, task, subset)
        for task in results.tasks
        for subset in results.scored(task)
        if can_draw(plan, subset)
    ]
    cells = [cell for cell in cells if len(cell.worst)]
    cells.sort(key=lambda cell: (str(cell.subset) not in failing, -len(cell.worst)))
    turns = [(cell, n) for n in range(_QUERIES_IN_A_CELL) for cell in cells if n < len(cell.worst)]
    room = _MOST_BYTES // max(len(cells), 1)  # for each example, so that every cell can have one

    def example(turn: tuple[Breakage, int]) -> Example:
        cell, position = turn[0], int(turn[0].worst[turn[1]])
        for files in _ever_smaller(plan, cell, position):
            if sum(map(len, files.values())) <= room:
                break
        return Example(cell.task, str(cell.subset), position, files)

    with opencv_on_one_thread(), ThreadPoolExecutor(cpu_count()) as pool:
        made = pool.map(example, turns[: max(_MOST_EXAMPLES, len(cells))])
        with closing(made):  # type: ignore[type-var]
            return list(_while_there_is_room(made))


def _ever_smaller(plan: Plan, cell: Breakage, position: int) -> Iterator[dict[str, bytes]]:
    for factor in _SHRINKINGS:
        scene = Scene(plan, cell, position, _QUERY_PIXELS // factor, _TILE_PIXELS // factor)
        images = dict([*scene.query_pictures(), *scene.tile_pictures()])
        for quality in _QUALITIES:
            yield {label: encode_jpeg(image, quality) for label, image in images.items()}


def _while_there_is_room(made: Iterator[Example]) -> Iterator[Example]:
    size = 0
    for example in made:
        size += sum(map(len, example.pictures.values()))
        if size > _MOST_BYTES:
            return
        yield example
