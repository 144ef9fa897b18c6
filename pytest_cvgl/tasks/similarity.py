"""Calling an adapter's own `similarity` so that it ranks as one call on the whole gallery would."""

from collections.abc import Sequence

import torch
from torch import Tensor

from pytest_cvgl.model.calls import CheckedModel
from pytest_cvgl.model.meta import Meta

TILES_IN_A_SLICE = 1024
_EXTREME_TILES = 4
_ROUNDING = 0.005  # of the range of a query's scores


class Similarity:
    """Scores queries against the gallery, in slices where that changes nothing.

    A similarity such as DSM's needs far more memory for each pair than cosine does, so it gets
    slices. One that normalizes along a row, as a softmax does, gets the whole gallery.
    """

    def __init__(self, model: CheckedModel, tiles: Tensor, metas: Sequence[Meta]) -> None:
        self._model, self._tiles, self._metas = model, tiles, metas
        self._sliceable = False if len(tiles) <= TILES_IN_A_SLICE else None

    def __call__(self, ground: Tensor, metas: list[Meta]) -> Tensor:
        count = len(self._tiles)
        if self._sliceable is None:
            self._sliceable = self._scores_each_tile_alone(ground[:1], metas[:1])
        if not self._sliceable:
            return self._scores(ground, metas, range(count))
        parts = []
        for start in range(0, count, TILES_IN_A_SLICE):
            # The last slice overlaps the one before it, so that every call has the same shape.
            first = min(start, count - TILES_IN_A_SLICE)
            scores = self._scores(ground, metas, range(first, first + TILES_IN_A_SLICE))
            parts.append(scores[:, start - first :])
        return torch.cat(parts, dim=1)

    def _scores_each_tile_alone(self, ground: Tensor, metas: list[Meta]) -> bool:
        """Do the best tiles, and the worst, keep their scores in a slice of their own?"""
        usual, again = (self._scores(ground, metas, range(TILES_IN_A_SLICE))[0] for _ in range(2))
        allowed = _ROUNDING * (usual.max() - usual.min()) + 3 * (usual - again).abs().mean()
        order = usual.argsort().tolist()
        for chosen in (order[:_EXTREME_TILES], order[-_EXTREME_TILES:]):
            columns = chosen * (TILES_IN_A_SLICE // _EXTREME_TILES)
            if (self._scores(ground, metas, columns)[0] - usual[columns]).abs().mean() > allowed:
                return False
        return True

    def _scores(self, ground: Tensor, metas: list[Meta], columns: Sequence[int]) -> Tensor:
        meta = metas, [self._metas[column] for column in columns]
        is_range = isinstance(columns, range)
        tiles = self._tiles[slice(columns[0], columns[-1] + 1) if is_range else list(columns)]
        return self._model.similarity(ground, tiles, meta)
