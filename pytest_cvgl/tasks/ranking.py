"""From a block of similarities to per-query outcomes. Ties count against the model."""

from collections import Counter
from collections.abc import Sequence
from functools import reduce

import torch
from torch import Tensor

from pytest_cvgl.datasets.records import Dataset, Query
from pytest_cvgl.tasks.outcomes import MILLIONTHS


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
        self._true_places = self._padded([query.true_tiles for query in dataset.queries])
        self.has_several_true = self._true_places.shape[1] > 1
        # A place that several tiles share may be a placeholder, which no model can find.
        self._tiles_at = Counter(self._place)
        self._lone_queries = self._is_lone(self._true_places[:, 0]).nonzero()[:, 0]
        labels = [tile.place or f"\0{tile.id}" for tile in dataset.gallery]
        self._labels = (
            self._indices(_first_alike(labels)) if len(set(labels)) < len(labels) else None
        )
        identical = sum(count for count in self._tiles_at.values() if count > 1)
        self.counts = {"identical_tiles": identical, "lone_queries": len(self._lone_queries)}
        self.counts["rival_queries"] = len(dataset.queries)
        self._has_nearby = any(query.nearby for query in dataset.queries)
        self._has_overlapping = any(query.overlapping for query in dataset.queries)
        # Reused for every block: fresh pages would cost a tenth of the matrix product's time.
        self._scores = torch.empty(0, dtype=torch.float32, device=device)
        self._marks = torch.empty_like(self._scores)

    def room(self, queries: int) -> Tensor:
        """Reusable memory for the scores of this many queries."""
        return self._scores.resize_(queries, len(self._place))

    def outcomes(
        self, scores: Tensor, queries: Sequence[Query], with_rivals: bool
    ) -> dict[str, Tensor]:
        """Compute the columns of retrieval. This overwrites `scores`."""
        # A matrix product may round equal descriptors differently, which would hide a tie.
        scores[:, self._twins] = scores[:, self._twinned]
        true = self._padded([query.true_tiles for query in queries])
        true_scores = scores.gather(1, true)
        own_score, best_true = true_scores.max(dim=1, keepdim=True)
        outcomes = self._rivals(scores, own_score, true[:, 0]) if with_rivals else {}
        scores[:, self._copies] = -torch.inf
        margin = self._margin(scores) if self._labels is not None or self.has_several_true else None
        scores.scatter_(1, true, -torch.inf)
        rank = outcomes["rank"] = self._at_least(scores, own_score)
        if self.has_several_true:
            outcomes["precision"] = _average_precision(scores, true, true_scores)
        tiles = self._indices([self._dataset.tile_index[query.tile] for query in queries])
        best_other, top = scores.max(dim=1, keepdim=True)
        own = torch.where(best_true > 0, true.gather(1, best_true), tiles[:, None])
        outcomes["top"] = (torch.where(rank > 0, top[:, 0], own[:, 0]) - tiles) % scores.shape[1]
        if self._has_nearby:
            near = self._padded([(query.tile, *query.nearby) for query in queries])
            near_scores = scores.gather(1, near)
            best = torch.maximum(near_scores.amax(dim=1, keepdim=True), own_score)
            outcomes["near_rank"] = self._at_least(scores, best) - self._at_least(near_scores, best)
        if self._has_overlapping:
            covering = self._padded([(query.tile, *query.overlapping) for query in queries])
            outcomes["hit"] = (rank == self._at_least(scores.gather(1, covering), own_score)).long()
        if margin is None:  # the best two are among these three, which saves a pass
            second_other = scores.scatter_(1, top, -torch.inf).amax(dim=1, keepdim=True)
            margin = abs(best_other - torch.maximum(own_score, second_other))[:, 0]
        return outcomes | {"confidence": margin}

    def _rivals(self, scores: Tensor, own_score: Tensor, own: Tensor) -> dict[str, Tensor]:
        theirs = reduce(torch.maximum, (scores[:, places] for places in self._true_places.T))
        outcomes = {"rivals": self._at_least(theirs, own_score) - 1}
        if len(self._copies):
            lone_rank = self._at_least(theirs[:, self._lone_queries], own_score)
            outcomes["lone_rank"] = lone_rank * self._is_lone(own)
        return outcomes

    def _margin(self, scores: Tensor) -> Tensor:
        """From the best tile to the best that shows another place. It never reads the truth."""
        labels = self._labels
        labels = torch.arange(scores.shape[1], device=self._device) if labels is None else labels
        best, top = scores.max(dim=1, keepdim=True)
        return best[:, 0] - scores.masked_fill(labels == labels[top], -torch.inf).amax(dim=1)

    def _at_least(self, scores: Tensor, threshold: Tensor) -> Tensor:
        # Summing floats is ten times as fast as summing booleans, and exact up to 16 million.
        marks = torch.ge(scores, threshold, out=self._marks.resize_(scores.shape))
        return marks.sum(dim=1).long()

    def _is_lone(self, places: Tensor) -> Tensor:
        return self._indices([self._tiles_at[place] for place in places.tolist()]) == 1

    def _padded(self, tile_lists: Sequence[Sequence[str]]) -> Tensor:
        """Each list's distinct places, filled up with its first: the true tile, already masked."""
        index = self._dataset.tile_index
        rows = [list(dict.fromkeys(self._place[index[t]] for t in tiles)) for tiles in tile_lists]
        width = max(map(len, rows))
        return self._indices([row + row[:1] * (width - len(row)) for row in rows])

    def _indices(self, values: Sequence[int] | Sequence[Sequence[int]]) -> Tensor:
        return torch.tensor(values, dtype=torch.int64, device=self._device)


def _average_precision(others: Tensor, true: Tensor, true_scores: Tensor) -> Tensor:
    """University-1652's trapezoids, in millionths. `others` has the true tiles masked."""
    is_padding = true == true[:, :1]
    is_padding[:, 0] = False
    rising = true_scores.masked_fill(is_padding, -torch.inf).sort(dim=1).values
    # An other tile is ahead of as many true tiles as it equals or beats.
    passed = torch.searchsorted(rising, others, right=True)
    tally = passed.new_zeros(len(true), true.shape[1] + 1)
    tally.scatter_add_(1, passed, passed.new_ones(()).expand_as(passed))
    found = torch.arange(true.shape[1], device=true.device)
    place = tally[:, 1:].flip(1).cumsum(dim=1) + found
    trapezoids = (found + 1) / (place + 1) + torch.where(place > 0, found / place, 1)
    count = (~is_padding).sum(dim=1, keepdim=True)
    return (MILLIONTHS * (trapezoids * (found < count) / (2 * count)).sum(dim=1)).round().long()


def _first_alike(hashes: Sequence[str]) -> list[int]:
    first: dict[str, int] = {}
    return [first.setdefault(value, index) for index, value in enumerate(hashes)]
