"""Encoding a gallery, which the workers of a run share and which is saved for resuming."""

import io
import os
import pickle
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import torch

from pytest_cvgl.errors import CvglError, DataError, ResourceError
from pytest_cvgl.evaluation.plan import Plan, chunks
from pytest_cvgl.evaluation.progress import Meter, Progress
from pytest_cvgl.evaluation.store import Store
from pytest_cvgl.model.calls import DESCRIPTOR, CheckedModel
from pytest_cvgl.model.features import as_bytes
from pytest_cvgl.model.streams import Backlog
from pytest_cvgl.pipeline.loaders import Loaders
from pytest_cvgl.pipeline.requests import Request
from pytest_cvgl.shortages import is_out_of_memory
from pytest_cvgl.storage import digest
from pytest_cvgl.subsets import CLEAN, Subset
from pytest_cvgl.tasks.gallery import Gallery


class _Tiles(NamedTuple):
    """One block of the gallery, encoded."""

    descriptors: torch.Tensor
    files: list[str]  # a hash of each tile's file
    metas: list[tuple[Any, ...]]  # the fields of each tile's `Meta`

    def to_bytes(self) -> bytes:
        torch.save(tuple(self), file := io.BytesIO())
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "_Tiles":
        return cls(*torch.load(io.BytesIO(data), weights_only=True))


class GalleryEncoder:
    """Lives only while the gallery is encoded. Only the descriptors are kept."""

    def __init__(
        self,
        plan: Plan,
        model: CheckedModel,
        loaders: Loaders,
        store: Store,
        progress: Progress,
        subset: Subset,
    ) -> None:
        self._plan, self._model, self._loaders, self._store = plan, model, loaders, store
        self._tiles, self._view, self._subset = plan.dataset.gallery, plan.dataset.tile_view, subset
        label = "gallery" if subset == CLEAN else f"gallery in {subset}"
        self._meter = Meter(progress, label, len(self._tiles))

    def encoded(self, then: Iterable[Request]) -> Gallery:
        model, count = self._model, len(self._tiles)
        descriptors = None
        files, hashes, metas = ([""] * count, [""] * count, list[Any]([()] * count))
        for block, tiles in self._blocks(then):
            # One tensor is filled block by block, since joining them would hold them all twice.
            if descriptors is None:
                descriptors = self._room_for(tiles.descriptors)
            model.check_sizes(f"encode_{self._view}", [descriptors, tiles.descriptors])
            place = slice(block.start, block.stop)
            descriptors[place] = model.upload(tiles.descriptors)
            files[place], metas[place] = tiles.files, tiles.metas
            hashes[place] = [digest(row.data) for row in as_bytes(tiles.descriptors)]
            self._meter.finish(block, len(block))
        if len(set(files)) == 1:
            raise DataError("The gallery has only one distinct image, so there is nothing to rank.")
        if len(set(hashes)) == 1 or descriptors is None:
            raise model.constant_descriptors(self._view, corrupted=self._subset != CLEAN)
        return Gallery(self._plan.dataset, model, descriptors, files, hashes, metas)

    def _blocks(self, then: Iterable[Request]) -> Iterator[tuple[range, _Tiles]]:
        missing = {}
        for block in chunks(range(len(self._tiles)), self._plan.block_size):
            name = f"{self._subset}.{block.start}-{block.stop}.pt"
            if saved := self._saved(name):
                yield block, saved
            else:
                missing[block] = self._store.own.gallery / name
        yield from self._store.share(
            missing, lambda blocks: self._encode(blocks, then), _Tiles.to_bytes, _Tiles.from_bytes
        )

    def _saved(self, name: str) -> _Tiles | None:
        for attempt in self._store.earlier:
            with suppress(OSError, RuntimeError, EOFError, pickle.UnpicklingError):
                return _Tiles.from_bytes((attempt.gallery / name).read_bytes())
        return None

    def _encode(
        self, blocks: Iterator[range], then: Iterable[Request]
    ) -> Generator[tuple[range, _Tiles]]:
        model = self._model
        requests = (
            (block, self._plan.request(self._view, batch, [self._subset])._replace(hashed=True))
            for block in blocks
            for batch in chunks(block, self._plan.batch_size)
        )

        def finished(
            block: range, rows: list[torch.Tensor], files: list[str], metas: list[tuple[Any, ...]]
        ) -> tuple[range, _Tiles]:
            paths = [self._tiles[index].path for index in block]
            return block, _Tiles(
                model.joined(f"encode_{self._view}", rows, paths).cpu(), files, metas
            )

        backlog = Backlog[tuple[range, _Tiles]](model.reading_stream)
        for block, loaded in groupby(self._loaders.load(requests, then), lambda pair: pair[0]):
            rows, files, metas = [], list[str](), []
            for _, (batch,) in loaded:
                if isinstance(batch, CvglError):
                    raise batch
                rows.append(model.descriptors(model.encode(self._view, batch)))
                files += batch.contents
                metas += [(m.id, m.width, m.height, m.metres_per_pixel) for m in batch.metas]
                self._meter.advance(block, len(batch.metas))
                yield from backlog.due()
            yield from backlog.put(partial(finished, block, rows, files, metas))
        yield from backlog.due()

    def _room_for(self, first: torch.Tensor) -> torch.Tensor:
        """Linux may grant more memory than it has, and then kill the run when it is used."""
        shape, device = (len(self._tiles), *first.shape[1:]), self._model.device
        size = len(self._tiles) * first[0].nbytes
        try:
            if device.type != "cpu" or size < _installed_memory():
                return first.new_empty(shape, device=device)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
        raise ResourceError(
            f"The gallery's {len(self._tiles):,} descriptors need {size / 1e9:,.1f} GB, which is "
            f"more memory than is free on {device}. If encode_aerial returns feature maps for "
            f"localize, return a dict with a short {DESCRIPTOR!r} beside them: the gallery keeps "
            "only that. Otherwise give the job more memory."
        )


def _installed_memory() -> float:
    if not hasattr(os, "sysconf"):
        return float("inf")
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
