"""A training split as batches. A step's batch depends only on the seed, so resuming is exact."""

import inspect
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import cv2
import numpy as np
import torch
from joblib import cpu_count
from torch.utils.data import default_collate

import pytest_cvgl
from pytest_cvgl.enhance import Transform

from ..parts.pixels import Image
from ..parts.trainable import Pairs

Point: TypeAlias = tuple[float, float]
Epochs: TypeAlias = Callable[[int], pytest_cvgl.Dataset]  # the training split in each epoch
_ROTATIONS = (cv2.ROTATE_90_COUNTERCLOCKWISE, cv2.ROTATE_180, cv2.ROTATE_90_CLOCKWISE)


class _View(NamedTuple):
    """A tile, and the camera's place in it."""

    tile: str
    image: Image
    point: Point


class _Pair(NamedTuple):
    fields: dict[str, Any]  # its row of `Pairs`, apart from `matches`
    tile: str
    true_tiles: tuple[str, ...]


@dataclass(frozen=True)
class Batches:
    model: Any
    epochs: Epochs
    size: int
    seed: int
    enhance: Transform  # of ground images
    turns: bool

    @cached_property
    def per_epoch(self) -> int:
        return len(self.epochs(0).queries) // self.size

    def load(self, steps: range) -> Iterator[Pairs]:
        """Load one batch ahead, on all cores. Threads, unlike processes, can stylize on the GPU."""
        with ThreadPoolExecutor(cpu_count()) as pool:
            ahead: list[list[Future[_Pair]]] = []
            for step in steps:
                epoch, batch = divmod(step, self.per_epoch)
                dataset = self.epochs(epoch)
                order = np.random.default_rng([self.seed, epoch]).permutation(len(dataset.queries))
                numbers = order[batch * self.size :][: self.size]
                ahead.append([pool.submit(self._pair, dataset, step, n) for n in numbers])
                if len(ahead) > 1:
                    yield _stacked(ahead.pop(0))
            yield from map(_stacked, ahead)

    def _pair(self, dataset: pytest_cvgl.Dataset, step: int, number: int) -> _Pair:
        rng, query = np.random.default_rng([self.seed, step, number]), dataset.queries[number]
        views, ground = self._views(dataset, query, rng), query.read()
        way = int(rng.integers(8)) if self.turns else 0
        ground = self.enhance(turned_panorama(ground, way), rng)
        fields = {"ground": self._prepare_ground(ground, query)}
        names = ("aerial", "points"), ("semi_positives", "semi_positive_points")
        for (images, points), view in zip(names, views, strict=False):
            image, point = turned_tile(view.image, view.point, way)
            fields[images] = self.model.prepare_aerial(image)
            fields[points] = np.array(point, np.float32)
        return _Pair(fields, views[0].tile, (views[0].tile, *query.true_tiles))

    def _views(
        self, dataset: pytest_cvgl.Dataset, query: pytest_cvgl.Query, rng: np.random.Generator
    ) -> list[_View]:
        """Choose the query's tile, and then a semi-positive if the model uses those."""
        if self.model.uses_semi_positives:
            groups = filter(None, [query.positions[:1], query.positions[1:]])
            return [_any_with_camera(dataset, positions, rng) for positions in groups]
        if isinstance(self.model, pytest_cvgl.LocalizationModel):
            return [_any_with_camera(dataset, query.positions, rng)]
        tile = str(rng.choice(query.true_tiles)) if query.other_tiles else query.tile
        return [_View(tile, dataset.tile(tile).read(), (0.5, 0.5))]

    def _prepare_ground(self, image: Image, query: pytest_cvgl.Query) -> Any:
        """A model that asks for `meta` learns of a narrowed panorama, as it does when scored."""
        if "meta" not in inspect.signature(self.model.prepare_ground).parameters:
            return self.model.prepare_ground(image)
        fov = query.framing.fov if query.framing and query.framing.fov < 360 else None
        meta = pytest_cvgl.Meta("", image.shape[1], image.shape[0], fov=fov)
        return self.model.prepare_ground(image, meta)


def _any_with_camera(
    dataset: pytest_cvgl.Dataset,
    positions: tuple[pytest_cvgl.Position, ...],
    rng: np.random.Generator,
) -> _View:
    """Draw one of these tiles, and draw again if the camera is outside it."""
    for index in rng.permutation(len(positions)):
        tile, x, y = positions[index]
        image = dataset.tile(tile).read()
        point = x / image.shape[1], y / image.shape[0]
        if 0 < min(point) <= max(point) < 1:
            break
    return _View(tile, image, point)


def _stacked(futures: list[Future[_Pair]]) -> Pairs:
    pairs = [future.result() for future in futures]
    matches = [[other.tile in pair.true_tiles for other in pairs] for pair in pairs]
    return Pairs(matches=torch.tensor(matches), **default_collate([pair.fields for pair in pairs]))


def turned_panorama(panorama: Image, way: int) -> Image:
    """The view after one of 8 mirrorings and quarter turns. North is the panorama's middle."""
    mirrored, quarters = divmod(way, 4)
    if mirrored:
        panorama = cv2.flip(panorama, 1)  # NumPy's flips copy RGB pixels ten times as slowly
    return np.roll(panorama, -quarters * panorama.shape[1] // 4, axis=1) if way else panorama


def turned_tile(tile: Image, point: Point, way: int) -> tuple[Image, Point]:
    """The tile and the camera's place, after the same change as in `turned_panorama`."""
    (x, y), (mirrored, quarters) = point, divmod(way, 4)
    if mirrored:
        tile, x = cv2.flip(tile, 1), 1 - x
    for _ in range(quarters):  # anticlockwise: what was east is north
        x, y = y, 1 - x
    return cv2.rotate(tile, _ROTATIONS[quarters - 1]) if quarters else tile, (x, y)
