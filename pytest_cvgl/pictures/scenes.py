"""The pictures that explain one query's outcome: its images, and the tiles or poses it got."""

import cmath
import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from pytest_cvgl.evaluation.plan import Plan
from pytest_cvgl.geometry import displacement
from pytest_cvgl.images import Image
from pytest_cvgl.pictures.marks import EARLIER, PREDICTED, TRUE, Mark, with_marks
from pytest_cvgl.results.breakage import Breakage
from pytest_cvgl.results.examples import QUERY_LABEL
from pytest_cvgl.subsets import CLEAN, Subset
from pytest_cvgl.tasks.outcomes import MILLIDEGREES, MILLIMETRES, Outcomes
from pytest_cvgl.tasks.poses import BEARINGS, THOUSANDTHS


@dataclass(frozen=True)
class Scene:
    """One query in one subset. Its pictures have about `query_pixels` and `tile_pixels` each."""

    plan: Plan
    breakage: Breakage
    position: int
    query_pixels: int
    tile_pixels: int

    def query_pictures(self) -> Iterator[tuple[str, Image]]:
        view, index = self.plan.dataset.query_view, self.plan.indices[self.position]
        source = self.plan.recipe.source(view, index)
        for subset in dict.fromkeys([CLEAN, self._actual(view, index)]):
            yield (
                f"{QUERY_LABEL}, {subset}",
                _shrunk(source.picture(subset).pixels, self.query_pixels),
            )

    def tile_pictures(self) -> Iterator[tuple[str, Image]]:
        dataset, query = self.plan.dataset, self.plan.order[self.position]
        outcomes = self.breakage.results.outcomes[self.breakage.task, self.breakage.subset]
        if "top" not in outcomes:
            yield self._pose_in_its_own_tile(outcomes)
            return
        true = dataset.tile_index[query.tile]
        retrieved = (true + int(outcomes["top"][self.position])) % len(dataset.gallery)
        if self.plan.corrupts_tiles and self.breakage.subset != CLEAN:
            clean = dataset.gallery[true].read()
            yield "True tile, clean", _shrunk(clean, self.tile_pixels, may_grow=True)
        yield "True tile", self._tile(true)[0]
        if "spot" in outcomes:
            yield self._pose_in_the_retrieved_tile(outcomes, retrieved)
        elif retrieved != true:
            yield "Retrieved tile", self._tile(retrieved)[0]

    def _actual(self, view: str, index: int) -> Subset:
        return self.plan.actual_subset(self.breakage.subset, view, index)

    def _tile(self, index: int) -> tuple[Image, tuple[int, int]]:
        """The tile as the model saw it, but smaller, and its native size."""
        view = self.plan.dataset.tile_view
        pixels = self.plan.picture_of(view, index, self.breakage.subset).pixels
        return _shrunk(pixels, self.tile_pixels, may_grow=True), (pixels.shape[1], len(pixels))

    def _pose_in_its_own_tile(self, outcomes: Outcomes) -> tuple[str, Image]:
        """If the query has several tiles, this is the one with the largest error."""
        dataset, query, at = self.plan.dataset, self.plan.order[self.position], self.position
        slot = int(outcomes["error"][at].argmax())
        tile_id, x, y = query.positions[slot]
        image, size = self._tile(dataset.tile_index[tile_id])
        extent, truth = dataset.tile(tile_id).extent(size), complex(x / size[0], y / size[1])
        marks, names = [Mark(truth, query.heading, TRUE, 11)], ["true (large, green)"]
        answers = [(outcomes, PREDICTED, 7, "predicted (pink)")]
        if reference := self.breakage.reference:
            name = "the baseline's" if self.breakage.baseline else "when clean"
            before = reference[0].outcomes[self.breakage.task, reference[1]]
            answers.append((before, EARLIER, 3, f"{name} (small, blue)"))
        for own, colour, radius, name in answers:
            if len(own.get("points", ())) > at:
                place = complex(*own["points"][at, slot] / THOUSANDTHS)
            elif len(own.get("bearing", ())) > at:
                turn = math.tau * own["bearing"][at, slot] / BEARINGS
                miss = cmath.rect(own["error"][at, slot] / MILLIMETRES, turn)
                place = truth + complex(miss.real / extent[0], miss.imag / extent[1])
            else:  # release 0.1.0 kept only the first queries' answers
                continue
            marks.append(Mark(place, self._heading(own, slot), colour, radius))
            names.append(name)
        return f"Poses: {', '.join(names)}", with_marks(image, marks, extent[0])

    def _pose_in_the_retrieved_tile(self, outcomes: Outcomes, index: int) -> tuple[str, Image]:
        tile, query = self.plan.dataset.gallery[index], self.plan.order[self.position]
        image, size = self._tile(index)
        place = complex(*outcomes["spot"][self.position, 0] / THOUSANDTHS)
        marks, label = [Mark(place, self._heading(outcomes, 0), PREDICTED, 7)], "predicted (pink)"
        if outcomes["covered"][self.position, 0]:
            offset = displacement(np.array(tile.point), np.array(query.point)) / tile.extent(size)
            marks.insert(0, Mark(complex(*(0.5 + offset)), query.heading, TRUE, 11))
            label = f"true (large, green), {label}"
        return f"Retrieved tile: {label}", with_marks(image, marks, tile.extent(size)[0])

    def _heading(self, outcomes: Outcomes, slot: int) -> float | None:
        truth = self.plan.order[self.position].heading
        if "heading_error" not in outcomes or truth is None:
            return None
        error = outcomes["heading_error"][self.position, slot] / MILLIDEGREES
        return float(truth + (error if outcomes["clockwise"][self.position, slot] else -error))


def _shrunk(image: Image, pixels: int, may_grow: bool = False) -> Image:
    height, width, _ = image.shape
    scale = math.sqrt(pixels / (height * width))
    if scale >= 1 and not may_grow:
        return image
    size = max(1, round(width * scale)), max(1, round(height * scale))
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)
