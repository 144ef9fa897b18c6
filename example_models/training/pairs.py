"""A training split as batches. A step's batch depends only on the seed, so resuming is exact."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from joblib import cpu_count
from torch.utils.data import default_collate

import pytest_cvgl
from pytest_cvgl.enhance import Transform

from ..parts.pixels import Image
from ..parts.trainable import Pairs

Point = tuple[float, float]


@dataclass(frozen=True)
class Batches:
    model: Any
    dataset: pytest_cvgl.Dataset
    size: int
    seed: int
    enhance: Transform  # of ground images
    turns: bool

    @property
    def per_epoch(self) -> int:
        return len(self.dataset.queries) // self.size

    def load(self, steps: range) -> Iterator[Pairs]:
        """On all cores, one batch ahead. Threads, unlike processes, can stylize on the GPU."""
        with ThreadPoolExecutor(cpu_count()) as pool:
            ahead: list[list[Future[Any]]] = []
            for step in steps:
                ahead.append([pool.submit(self._pair, step, n) for n in self._queries(step)])
                if len(ahead) > 1:
                    yield _stacked(ahead.pop(0))
            yield from map(_stacked, ahead)

    def _queries(self, step: int) -> list[int]:
        epoch, batch = divmod(step, self.per_epoch)
        order = np.random.default_rng([self.seed, epoch]).permutation(len(self.dataset.queries))
        return list(order[batch * self.size :][: self.size])

    def _pair(self, step: int, number: int) -> Any:
        rng, query = np.random.default_rng([self.seed, step, number]), self.dataset.queries[number]
        if isinstance(self.model, pytest_cvgl.LocalizationModel):
            tile, aerial, point = self._tile_with_camera(query, rng)
        else:
            tile, aerial, point = query.tile, self.dataset.tile(query.tile).read(), (0.5, 0.5)
        ground = query.read()
        if self.turns:
            ground, aerial, point = turned(ground, aerial, point, int(rng.integers(8)))
        ground = self.model.prepare_ground(self.enhance(ground, rng))
        index = self.dataset.tile_index[tile]
        return ground, self.model.prepare_aerial(aerial), index, np.array(point, np.float32)

    def _tile_with_camera(
        self, query: pytest_cvgl.Query, rng: np.random.Generator
    ) -> tuple[str, Image, Point]:
        """Any of its tiles, drawn again if the camera is outside."""
        for index in rng.permutation(len(query.positions)):
            tile, x, y = query.positions[index]
            image = self.dataset.tile(tile).read()
            point = x / image.shape[1], y / image.shape[0]
            if 0 < min(point) <= max(point) < 1:
                break
        return tile, image, point


def _stacked(pairs: list[Future[Any]]) -> Pairs:
    return Pairs(*default_collate([pair.result() for pair in pairs]))


def turned(panorama: Image, tile: Image, point: Point, way: int) -> tuple[Image, Image, Point]:
    """The scene after one of 8 mirrorings and quarter turns. North is the panorama's middle."""
    (x, y), (mirrored, quarters) = point, divmod(way, 4)
    if mirrored:
        panorama, tile, x = panorama[:, ::-1], tile[:, ::-1], 1 - x
    for _ in range(quarters):  # anticlockwise: what was east is north
        x, y = y, 1 - x
    panorama = np.roll(panorama, -quarters * panorama.shape[1] // 4, axis=1)
    return panorama, np.ascontiguousarray(np.rot90(tile, quarters)), (x, y)
