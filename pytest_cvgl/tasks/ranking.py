"""From a block of similarities to per-query outcomes. Ties count against the model."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from pytest_cvgl.datasets.records import Dataset, Query
from pytest_cvgl.errors import ModelError
from pytest_cvgl.model.calls import CheckedModel
from pytest_cvgl.model.meta import Meta
from pytest_cvgl.shortages import naming_shortages
from pytest_cvgl.storage import digest
from pytest_cvgl.tasks.confidence import in_order_of
from pytest_cvgl.tasks.outcomes import Outcomes
from pytest_cvgl.tasks.similarity import Similarity

# Scores held at once. It bounds ranking's memory until one row alone would take this many.
_SCORES_AT_ONCE = 2**26


class Gallery:
    """The encoded tiles, against which queries are ranked. It lasts as long as its evaluation."""

    def __init__(
        self,
        dataset: Dataset,
        model: CheckedModel,
        descriptors: Tensor,
        files: Sequence[str],
        hashes: Sequence[str],
        metas: Sequence[tuple[Any, ...]],
    ) -> None:
        self._model, self._descriptors = model, descriptors
        self._ranker = Ranker(dataset, files, hashes, model.device)
        self._similarity = (
            None if model.uses_cosine else Similarity(model, descriptors, [Meta(*m) for m in metas])
        )
        self.provenance: Any = {"gallery_content": digest(*sorted(files)), **self._ranker.copies}

    def outcomes(
        self, ground: Tensor, metas: list[Meta], queries: Sequence[Query], with_rivals: bool
    ) -> Outcomes:
        step, parts = max(1, _SCORES_AT_ONCE // len(self._descriptors)), []
        advice = "Give the job more memory, or run fewer workers on each device."
        with naming_shortages(f"Ranking {len(self._descriptors):,} tiles", advice):
            for start in range(0, len(queries), step):
                rows = slice(start, start + step)
                scores = self._scores(ground[rows], metas[rows], queries[rows])
                parts.append(self._ranker.outcomes(scores, queries[rows], with_rivals))
        columns = {name: torch.cat([p[name] for p in parts]).cpu().numpy() for name in parts[0]}
        return columns | {"confidence": in_order_of(columns["confidence"])}

    def _scores(self, ground: Tensor, metas: list[Meta], queries: Sequence[Query]) -> Tensor:
        if self._similarity:
            paths = [query.path for query in queries]
            return self._model.finite("similarity", self._similarity(ground, metas), paths)
        if ground.shape[1] != self._descriptors.shape[1]:
            raise ModelError(
                f"{self._model.name}'s descriptors are of unequal size: {ground.shape[1]:,} values "
                f"for a ground image and {self._descriptors.shape[1]:,} for a tile. Make them "
                "equal, or define similarity."
            )
        return cosine(ground, self._descriptors, self._ranker.room(len(ground)))


class Ranker:
    """Turns rows of scores into outcomes. Tiles with identical files count as one *place*."""

    def __init__(
        self,
        dataset: Dataset,
        files: Sequence[str],
        descriptors: Sequence[str],
        device: torch.device,
    ) -> None:
        """`files` and `descriptors` hold a hash of each tile's bytes and of its descriptor."""
        self._dataset, self._device = dataset, device
        self._place = _first_alike(files)
        self._copies = self._indices([n for n, first in enumerate(self._place) if first != n])
        twin = _first_alike(descriptors)
        twins = [n for n, first in enumerate(twin) if first != n]
        self._twins, self._twinned = self._indices(twins), self._indices([twin[n] for n in twins])
        self._true_places = self._places([query.tile for query in dataset.queries])
        # A place that several tiles share may be a placeholder, which no model can find.
        self._tiles_at = Counter(self._place)
        self._lone_places = self._true_places[self._is_lone(self._true_places)]
        identical = sum(count for count in self._tiles_at.values() if count > 1)
        self.copies = {"identical_tiles": identical, "lone_queries": len(self._lone_places)}
        self._has_nearby = any(query.nearby for query in dataset.queries)
        self._has_overlapping = any(query.overlapping for query in dataset.queries)
        # Reused for every block: fresh pages would cost a tenth of the matrix product's time.
        self._scores, self._marks = (
            torch.empty(0, dtype=torch.float32, device=device) for _ in "ab"
        )

    def room(self, queries: int) -> Tensor:
        """Reusable memory for the scores of this many queries."""
        return self._scores.resize_(queries, len(self._place))

    def outcomes(
        self, scores: Tensor, queries: Sequence[Query], with_rivals: bool
    ) -> dict[str, Tensor]:
        """Compute the columns of retrieval. This overwrites `scores`."""
        # A matrix product may round equal descriptors differently, which would hide a tie.
        scores[:, self._twins] = scores[:, self._twinned]
        own = self._places([query.tile for query in queries])[:, None]
        own_score = scores.gather(1, own)
        outcomes = {}
        if with_rivals:
            outcomes["rivals"] = self._at_least(scores[:, self._true_places], own_score) - 1
        if with_rivals and len(self._copies):
            lone_rank = self._at_least(scores[:, self._lone_places], own_score)
            outcomes["lone_rank"] = lone_rank * self._is_lone(own[:, 0])
        scores[:, self._copies] = -torch.inf
        scores.scatter_(1, own, -torch.inf)
        rank = outcomes["rank"] = self._at_least(scores, own_score)
        tiles = self._indices([self._dataset.tile_index[query.tile] for query in queries])
        best_other, top = scores.max(dim=1, keepdim=True)
        outcomes["top"] = (top[:, 0] - tiles) % scores.shape[1] * (rank > 0)
        if self._has_nearby:
            near = self._padded([(query.tile, *query.nearby) for query in queries])
            near_scores = scores.gather(1, near)
            best = torch.maximum(near_scores.amax(dim=1, keepdim=True), own_score)
            outcomes["near_rank"] = self._at_least(scores, best) - self._at_least(near_scores, best)
        if self._has_overlapping:
            covering = self._padded([(query.tile, *query.overlapping) for query in queries])
            outcomes["hit"] = (rank == self._at_least(scores.gather(1, covering), own_score)).long()
        second_other = scores.scatter_(1, top, -torch.inf).amax(dim=1, keepdim=True)
        outcomes["confidence"] = abs(best_other - torch.maximum(own_score, second_other))[:, 0]
        return outcomes

    def _at_least(self, scores: Tensor, threshold: Tensor) -> Tensor:
        # Summing floats is ten times as fast as summing booleans, and exact up to 16 million.
        marks = torch.ge(scores, threshold, out=self._marks.resize_(scores.shape))
        return marks.sum(dim=1).long()

    def _is_lone(self, places: Tensor) -> Tensor:
        return self._indices([self._tiles_at[place] for place in places.tolist()]) == 1

    def _places(self, tiles: Sequence[str]) -> Tensor:
        return self._indices([self._place[self._dataset.tile_index[tile]] for tile in tiles])

    def _padded(self, tile_lists: Sequence[Sequence[str]]) -> Tensor:
        """Each list's distinct places, filled up with its first: the true tile, already masked."""
        index = self._dataset.tile_index
        rows = [list(dict.fromkeys(self._place[index[t]] for t in tiles)) for tiles in tile_lists]
        width = max(map(len, rows))
        return self._indices([row + row[:1] * (width - len(row)) for row in rows])

    def _indices(self, values: Sequence[int] | Sequence[Sequence[int]]) -> Tensor:
        return torch.tensor(values, dtype=torch.int64, device=self._device)


def _first_alike(hashes: Sequence[str]) -> list[int]:
    first: dict[str, int] = {}
    return [first.setdefault(value, index) for index, value in enumerate(hashes)]


def cosine(ground: Tensor, gallery: Tensor, out: Tensor | None = None) -> Tensor:
    """Multiply unit-length rows in full float32, whatever precision the model chose for itself."""
    with _full_precision(ground.device), torch.autocast(ground.device.type, enabled=False):
        return torch.matmul(ground, gallery.T, out=out)


@contextmanager
def _full_precision(device: torch.device) -> Iterator[None]:
    """Turn TF32 and bfloat16 products off, and then leave the model's own setting as it was."""
    if torch.__version__ < "2.9":
        chosen = torch.get_float32_matmul_precision()
        torch.set_float32_matmul_precision("highest")
        try:
            yield
        finally:
            torch.set_float32_matmul_precision(chosen)
        return
    matmul: Any = (torch.backends.cuda if device.type == "cuda" else torch.backends.mkldnn).matmul
    before, matmul.fp32_precision = matmul.fp32_precision, "ieee"
    try:
        yield
    finally:
        # Reading the switch gives an inherited value too, which must not become its own.
        matmul.fp32_precision = "none"
        if matmul.fp32_precision != before:
            matmul.fp32_precision = before
