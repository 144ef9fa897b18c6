"""`Loader`: the work on each image, from its file to its row of a batch."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch

from pytest_cvgl.errors import CvglError, ModelError
from pytest_cvgl.lookup import blaming
from pytest_cvgl.model.adapter import Model
from pytest_cvgl.model.batches import Prepared, as_tensor, each_leaf
from pytest_cvgl.model.caller import Caller
from pytest_cvgl.model.meta import Meta
from pytest_cvgl.pipeline.pixels import Picture, Recipe, Source
from pytest_cvgl.pipeline.requests import Request
from pytest_cvgl.pipeline.rows import copy_row
from pytest_cvgl.pipeline.shelves import Shelf
from pytest_cvgl.pipeline.slots import Layout, Leaf, Mappings, laid_out, size_of
from pytest_cvgl.pipeline.trials import trial_pictures
from pytest_cvgl.shortages import naming_shortages

LESS_MEMORY = "Lower --cvgl-loaders or --cvgl-batch-size, or give the job more memory."


class Loose(NamedTuple):
    """A prepared image in memory of its own. A pickled tensor would travel through /dev/shm."""

    memory: Any
    layout: Layout
    meta: Meta

    @classmethod
    def of(cls, value: Any, meta: Meta) -> "Loose":
        layout = each_leaf(Leaf.of, value)
        memory = np.zeros(size_of(layout, 1), np.uint8)
        copy_row(value, laid_out(memory, layout, 1), 0)
        return cls(memory, layout, meta)

    def prepared(self) -> Prepared:
        batch = laid_out(self.memory, self.layout, 1)
        return Prepared(each_leaf(lambda tensor: tensor[0], batch), self.meta)


class Failure(NamedTuple):
    """An error on its way between processes, where an exception would lose its cause."""

    error: CvglError
    cause: BaseException | None

    @classmethod
    def of(cls, error: CvglError) -> "Failure":
        try:
            return cls(error, pickle.loads(pickle.dumps(error.__cause__)))
        except Exception:  # many exceptions of users' and libraries' cannot be pickled
            return cls(error, RuntimeError(repr(error.__cause__)))

    def restored(self) -> CvglError:
        self.error.__cause__ = self.cause
        return self.error


@dataclass
class Piece:
    """Some rows of one batch. They are in its slot, or else `loose`."""

    metas: list[Meta] = field(default_factory=list)
    contents: list[str] = field(default_factory=list)
    layouts: list[Layout] = field(default_factory=list)  # only the different ones
    loose: list[Loose] = field(default_factory=list)
    failure: Failure | None = None


class PreparedTrial(NamedTuple):
    images: dict[str, list[Loose]]
    has_drawn: bool


class Loader:
    """Makes pictures and calls `prepare_*` on them. Each loader process has one."""

    def __init__(self, recipe: Recipe, model: Model) -> None:
        self._recipe, self._mappings = recipe, Mappings()
        self._caller = Caller(model, torch.device("cpu"), recipe.seed)

    def load(
        self, request: Request, rows: range, slots: Sequence[str] | None, shelf: Shelf | None
    ) -> list[Piece]:
        """Load some rows of every batch of a request. A fault spoils only its own batch."""
        pieces = [Piece() for _ in request.subsets]
        batches: dict[int, Any] = {}
        with naming_shortages("Loading images", LESS_MEMORY):
            # All sources are set up first. Between two images the same Python would run several
            # times as slowly, because each image pushes it out of the processor's caches.
            sources = {row: self._source(request, row) for row in rows}
            for row in rows:
                source = sources.pop(row)
                shelved = source.decoded = shelf.get(row) if shelf else None
                for number, piece in enumerate(pieces):
                    if piece.failure:
                        continue
                    try:
                        picture = source.picture(request.subsets[number][row])
                        value = self._prepare(request.view, picture)
                    except CvglError as error:
                        piece.failure = Failure.of(error)
                        continue
                    piece.metas.append(picture.meta)
                    piece.contents += [source.content()] if request.hashed else []
                    if slots is None:
                        piece.loose.append(Loose.of(value, picture.meta))
                        continue
                    layout, count = each_leaf(Leaf.of, value), len(request.images)
                    if layout not in piece.layouts[-1:]:
                        piece.layouts.append(layout)
                        memory = self._mappings.memory(slots[number], size_of(layout, count))
                        batches[number] = laid_out(memory, layout, count)
                    copy_row(value, batches[number], row)
                if shelf and shelved is None and source.decoded is not None:
                    shelf.put(row, source.decoded)
        return pieces

    def trial(self, clean: Sequence[int], damaged: Sequence[int]) -> PreparedTrial:
        """Prepare a round of the self-check. One process does it all, so any cache shows."""
        caller, dataset = self._caller, self._recipe.dataset

        def prepared(group: str, picture: Picture) -> Loose:
            view = dataset.tile_view if group == "tiles" else dataset.query_view
            return Loose.of(self._prepare(view, picture), picture.meta)

        caller.watching = True
        try:
            with naming_shortages("Loading images", LESS_MEMORY):
                images = {
                    group: [prepared(group, picture) for picture in pictures]
                    for group, pictures in trial_pictures(self._recipe, clean, damaged).items()
                }
        finally:
            caller.watching = False
        return PreparedTrial(images, caller.has_drawn)

    def _source(self, request: Request, row: int) -> Source:
        source = self._recipe.source(request.view, request.images[row])
        source.expect(subsets[row] for subsets in request.subsets)
        return source

    def _prepare(self, view: str, picture: Picture) -> Any:
        value = self._caller.call(f"prepare_{view}", picture.meta.id, picture.meta, picture.pixels)
        with blaming(f"Reading the result of prepare_{view}", ModelError, unless=CvglError):
            return each_leaf(as_tensor, value)
