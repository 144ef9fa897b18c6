"""The gallery: encoded once a run, and compared with each block of queries."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple
from functools import partial
from itertools import groupby
from typing import Any

import torch

from pytest_cvgl.datasets.records import Query
from pytest_cvgl.errors import DataError, ModelError
from pytest_cvgl.meta import Meta
from pytest_cvgl.scoring.plan import chunks
from pytest_cvgl.scoring.ranking import Ranker, cosine
from pytest_cvgl.scoring.sharing import share
from pytest_cvgl.scoring.similarity import Similarity
from pytest_cvgl.scoring.sources import tile_picture
from pytest_cvgl.scoring.workshop import Meter, Workshop
from pytest_cvgl.storage import digest


class Gallery:
    def __init__(self, workshop: Workshop) -> None:
        self._workshop, self._runner = workshop, workshop.runner
        dataset = workshop.plan.dataset
        self._tiles = dataset.gallery
        self._blocks = chunks(range(len(self._tiles)), workshop.plan.block_size)

        self._meter = Meter(workshop.progress, "gallery", len(self._tiles))
        parts: dict[int, dict[str, Any]] = {}
        for unit, part in share(workshop.shared, "gallery", range(len(self._blocks)), self._encode):
            self._place_descriptors(self._blocks[unit], part.pop("descriptors"), first=not parts)
            parts[unit] = part
            self._meter.finish(unit, len(self._blocks[unit]))
        files, hashes, metas = (
            [item for unit in sorted(parts) for item in parts[unit][key]]
            for key in ("files", "hashes", "metas")
        )
        if len(set(files)) == 1:
            raise DataError(
                "The gallery holds only one distinct image, so there is nothing to rank."
            )
        if len(set(hashes)) == 1:
            raise constant_descriptors(self._runner.name, "aerial")
        self._similarity = Similarity(self._runner, self._descriptors, [Meta(*m) for m in metas])
        self._ranker = Ranker(dataset, files, hashes, self._runner.device)
        self.provenance = {"gallery_content": digest(*sorted(files)), **self._ranker.copies}

    def outcomes(
        self, ground: torch.Tensor, metas: list[Meta], queries: Sequence[Query], with_rivals: bool
    ) -> dict[str, torch.Tensor]:
        runner = self._runner
        if runner.uses_cosine:
            if ground.shape[1] != self._descriptors.shape[1]:
                raise ModelError(
                    f"{runner.name}'s descriptors are of unequal size: {ground.shape[1]:,} values "
                    f"for a ground image and {self._descriptors.shape[1]:,} for a tile. Make "
                    "them equal, or define similarity."
                )
            scores = cosine(ground, self._descriptors, self._ranker.room(len(ground)))
            return self._ranker.outcomes(scores, queries, with_rivals)
        paths = [query.path for query in queries]
        scores = runner.finite("similarity", self._similarity(ground, metas), paths)
        return self._ranker.outcomes(scores, queries, with_rivals)

    def _place_descriptors(self, block: range, rows: torch.Tensor, first: bool) -> None:
        """Fill one tensor block by block, since joining the blocks would hold them all twice."""
        if first:
            shape = (len(self._tiles), *rows.shape[1:])
            self._descriptors = rows.new_empty(shape, device=self._runner.device)
        self._runner.check_sizes("aerial", [self._descriptors, rows])
        self._descriptors[block.start : block.stop] = rows

    def _encode(self, units: Iterator[int]) -> Iterator[tuple[int, dict[str, Any]]]:
        runner, batch_size = self._runner, self._workshop.plan.batch_size

        def loads(batch: range) -> list[Any]:
            pictures = (partial(tile_picture, self._tiles[n], hashed=True) for n in batch)
            return [runner.prepared("aerial", picture) for picture in pictures]

        requests = (
            (unit, loads(batch))
            for unit in units
            for batch in chunks(self._blocks[unit], batch_size)
        )
        with self._workshop.loading(requests) as batches:
            for unit, group in groupby(batches, key=lambda tagged: tagged[0]):
                encoded, files, metas = [], [], []
                for _, future in group:
                    batch = future.result()
                    output = runner.encode("aerial", batch)
                    encoded.append(runner.descriptors("aerial", output, len(batch.metas)))
                    self._meter.advance(unit, len(batch.metas))
                    files += batch.contents
                    metas += [astuple(meta) for meta in batch.metas]
                paths = [self._tiles[n].path for n in self._blocks[unit]]
                rows = runner.join("aerial", encoded, paths).cpu()
                hashes = [digest(row.data) for row in as_bytes(rows)]
                yield unit, {"descriptors": rows, "files": files, "hashes": hashes, "metas": metas}


def as_bytes(rows: torch.Tensor) -> Any:
    return rows.reshape(len(rows), -1).contiguous().view(torch.uint8).numpy()


def constant_descriptors(model: str, view: str, corrupted: bool = False) -> ModelError:
    advice = (
        "Check with cvgl preview that the corruption leaves something of the images."
        if corrupted
        else "Check that the weights load, and that the images reach the network."
    )
    return ModelError(
        f"{model}.encode_{view} returned a constant descriptor: the same for every image. {advice}"
    )
