"""Scoring one block of queries in several subsets, which share its decoded images."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch

from pytest_cvgl.datasets.records import Position
from pytest_cvgl.errors import DataError, ModelError
from pytest_cvgl.meta import Meta, PairMeta
from pytest_cvgl.scoring.gallery import Gallery, constant_descriptors
from pytest_cvgl.scoring.loader import Load, Loaded
from pytest_cvgl.scoring.plan import BLOCK, chunks
from pytest_cvgl.scoring.sources import GroundImage, tile_picture
from pytest_cvgl.scoring.workshop import Workshop
from pytest_cvgl.subsets import CLEAN, Subset
from pytest_cvgl.tasks.outcomes import MILLIMETRES, to_centimetres

# A camera may lie a little outside its tile, but an answer this far out is in other units.
_FARTHEST_FRACTION = 10


class Step(NamedTuple):
    """A batch to load: tiles if `subset` is None, else ground images, or decoys for them."""

    batch: range
    subset: Subset | None
    decoy: bool = False


class BlockScorer:
    """Give it the batch of each of its `steps`, in order; then ask for each subset's outcomes."""

    def __init__(self, workshop: Workshop, gallery: Gallery | None, block: range) -> None:
        self._plan, self._runner, self._gallery = workshop.plan, workshop.runner, gallery
        self._block, self._queries = block, workshop.plan.order[block.start : block.stop]
        self._localizes = "localization" in self._plan.tasks
        self._tiles_per_query = len(self._queries[0].positions) if self._localizes else 0
        self._tiles: list[tuple[Any, list[Meta]]] = []  # of the current batch, encoded
        self._tile_metas: list[list[Meta]] = [[] for _ in range(self._tiles_per_query)]
        self._metas: dict[Subset, list[Meta]] = defaultdict(list)
        self._descriptors: dict[Subset, list[torch.Tensor]] = defaultdict(list)
        self._points: dict[tuple[Subset, bool], list[torch.Tensor]] = defaultdict(list)

    def steps(self, subsets: Sequence[Subset]) -> Iterator[tuple[Step, list[Load]]]:
        plan, prepared = self._plan, self._runner.prepared
        for batch in chunks(self._block, plan.batch_size):
            for n in range(self._tiles_per_query):
                tiles = (plan.dataset.tile(plan.order[at].positions[n].tile) for at in batch)
                yield (
                    Step(batch, None),
                    [prepared("aerial", partial(tile_picture, t)) for t in tiles],
                )
            images = [GroundImage(plan, position) for position in batch]
            for subset in subsets:
                loads = [prepared("ground", partial(image.picture, subset)) for image in images]
                yield Step(batch, subset), loads
            if self._localizes and CLEAN in subsets:
                others = (GroundImage(plan, (at + 1) % len(plan.order)) for at in batch)
                loads = [prepared("ground", partial(other.picture, CLEAN)) for other in others]
                yield Step(batch, CLEAN, decoy=True), loads

    def take(self, step: Step, batch: Loaded) -> None:
        runner = self._runner
        if step.subset is None:
            if len(self._tiles) == self._tiles_per_query:
                self._tiles = []
            self._tile_metas[len(self._tiles)] += batch.metas
            self._tiles.append((runner.encode("aerial", batch), batch.metas))
            return
        ground = runner.encode("ground", batch)
        if self._gallery and not step.decoy:
            self._descriptors[step.subset].append(
                runner.descriptors("ground", ground, len(batch.metas))
            )
            self._metas[step.subset] += batch.metas
        if self._localizes:
            points = [
                runner.localize(ground, aerial, PairMeta(batch.metas, metas))
                for aerial, metas in self._tiles
            ]
            self._points[step.subset, step.decoy].append(torch.stack(points, dim=1))

    def outcomes(self, subset: Subset) -> dict[str, dict[str, torch.Tensor]]:
        by_task = {}
        if self._gallery:
            by_task["retrieval"] = self._retrieval(self._gallery, subset)
        if self._localizes:
            errors = self._errors(self._points[subset, False])
            stored = errors if subset == CLEAN else torch.from_numpy(to_centimetres(errors.numpy()))
            by_task["localization"] = {"error": stored}
            if self._block.start == 0:
                points = torch.cat(self._points[subset, False])[:BLOCK]  # for the report
                by_task["localization"]["points"] = (1000 * points).round().long().cpu()
            if subset == CLEAN:
                by_task["localization"]["decoy_error"] = self._errors(self._points[subset, True])
                centres = torch.full((len(self._queries), self._tiles_per_query, 2), 0.5)
                by_task["localization"]["centre_error"] = self._errors([centres])
            if subset == CLEAN and self._block.start == 0:
                truth = torch.tensor(self._truth()[:BLOCK])
                fractions = truth[..., :2] / truth[..., 2:4]
                by_task["localization"]["true_points"] = (1000 * fractions).round().long()
        return by_task

    def _retrieval(self, gallery: Gallery, subset: Subset) -> dict[str, torch.Tensor]:
        paths = [query.path for query in self._queries]
        ground = self._runner.join("ground", self._descriptors.pop(subset), paths)
        if self._block.start == 0 and len(ground) > 1 and all(map(ground[0].equal, ground[1:])):
            raise constant_descriptors(self._runner.name, "ground", corrupted=subset != CLEAN)
        outcomes = gallery.outcomes(ground, self._metas[subset], self._queries, subset == CLEAN)
        return {name: column.cpu() for name, column in outcomes.items()}

    def _errors(self, batches: Sequence[torch.Tensor]) -> torch.Tensor:
        """Millimetres, for each query and each of its tiles."""
        paths = [query.path for query in self._queries]
        fractions = self._runner.finite("localize", torch.cat(list(batches)), paths).cpu().double()
        if (farthest := float(fractions.abs().max())) > _FARTHEST_FRACTION:
            raise ModelError(
                f"{self._runner.name}.localize returned {farthest:g}, far outside the tile. "
                "Return (x, y) as fractions of its width and height, not as pixels or metres."
            )
        truth = torch.tensor(self._truth(), dtype=torch.float64)
        position, size, scale = truth[..., :2], truth[..., 2:4], truth[..., 4]
        metres: torch.Tensor = (fractions * size - position).norm(dim=-1) * scale
        return (metres * MILLIMETRES).round().long()

    def _truth(self) -> list[list[tuple[float, ...]]]:
        """x, y, width, height and metres per pixel."""
        rows = []
        for query, *metas in zip(self._queries, *self._tile_metas, strict=True):
            rows.append([self._placed(*pair) for pair in zip(query.positions, metas, strict=True)])
        return rows

    def _placed(self, position: Position, meta: Meta) -> tuple[float, ...]:
        tile, size = self._plan.dataset.tile(position.tile), (meta.width, meta.height)
        if tile.size not in (None, size):
            raise DataError(
                f"{tile.path} is {size[0]}×{size[1]}, but its labels and scale are for "
                f"{'×'.join(map(str, tile.size or ()))}. Use the tiles as they were downloaded."
            )
        if max(abs(position.x / size[0] - 0.5), abs(position.y / size[1] - 0.5)) > 1:
            raise DataError(
                f"The camera at ({position.x:g}, {position.y:g}) is far outside {tile.path}, "
                f"which is {size[0]}×{size[1]}. Give positions in that image's pixels."
            )
        if tile.metres_per_pixel is None:
            raise DataError(f"{tile.path} has no metres per pixel, which localization needs.")
        return position.x, position.y, *size, tile.metres_per_pixel
