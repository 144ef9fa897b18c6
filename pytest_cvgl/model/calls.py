"""`CheckedModel`: calling an adapter, and refusing output that would make a score meaningless."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch

from pytest_cvgl.errors import ModelError, ResourceError
from pytest_cvgl.lookup import blaming
from pytest_cvgl.model.adapter import Model, RetrievalModel
from pytest_cvgl.model.batches import Stacked
from pytest_cvgl.model.caller import Caller
from pytest_cvgl.model.features import copied
from pytest_cvgl.model.meta import Meta, PairMeta
from pytest_cvgl.model.modes import Modes
from pytest_cvgl.model.pose import Pose
from pytest_cvgl.model.streams import Uploader, side_stream
from pytest_cvgl.shortages import naming_shortages

DESCRIPTOR = "descriptor"  # the key that retrieval keeps, where `encode_*` returns a dict
_WITH_NO_ANSWER = (
    " If the model has no answer for an image, return the tile's centre in a Pose with the model's "
    "lowest confidence."
)


class Encoded(NamedTuple):
    """What `encode_*` returned for a batch. `view` is "ground" or "aerial" throughout."""

    view: str
    features: Any
    metas: list[Meta]

    def kept(self) -> "Encoded":
        """A copy that the model's next call cannot overwrite."""
        return self._replace(features=copied(self.features))


class CheckedModel:
    """A model on its device and in eval mode. Scoring reaches the adapter only through this."""

    def __init__(
        self, model: Model, device: torch.device, seed: int, query_view: str = "ground"
    ) -> None:
        self.query_view = query_view
        self.tile_view = "aerial" if query_view == "ground" else "ground"
        self.model, self.device, self.name = model, device, type(model).__name__
        self.modes = Modes()
        if not hasattr(model, "training"):
            raise ModelError(f"{self.name}.__init__ must call super().__init__() first.")
        moving = f"Moving {self.name} to {device}"
        advice = "Run fewer workers on each device."
        with blaming(moving, ModelError, unless=ResourceError), naming_shortages(moving, advice):
            model.to(device)
            self.modes.set_eval(model)
        self.caller = Caller(model, device, seed)
        self.batch_dependent = bool(model.batch_dependent)
        similarity = getattr(model, "similarity", None)
        self.uses_cosine = getattr(similarity, "__func__", None) is RetrievalModel.similarity
        self.upload = Uploader(device)
        self.pose_fields: list[str] = []  # those that `localize` gives, once it has been called
        self.descriptor_bytes = 0  # of the largest descriptor so far
        # A `similarity` of the user's may share memory with the encoders, so it keeps their stream.
        has_its_own = similarity is not None and not self.uses_cosine
        self.reading_stream = None if has_its_own else side_stream(device)

    @contextmanager
    def on_trial(self) -> Iterator[None]:
        """Give every call the same random numbers, notice draws, and find hidden modules."""
        self.caller.watching = True
        try:
            with self.modes.reaching_unregistered_modules():
                yield
        finally:
            self.caller.watching = False

    def encode(self, view: str, batch: Stacked) -> Encoded:
        features = self._call(f"encode_{view}", batch.metas, self._on_device(batch.value))
        return Encoded(view, features, batch.metas)

    def descriptors(self, encoded: Encoded) -> torch.Tensor:
        """A copy of what retrieval needs of the features. For cosine, it has unit length."""
        method, features, count = f"encode_{encoded.view}", encoded.features, len(encoded.metas)
        if isinstance(features, Mapping) and DESCRIPTOR in features:
            features = self._on_device(features[DESCRIPTOR])
        rows = self._rows(method, features, count)
        if not rows[0].numel():
            raise ModelError(f"{self.name}.{method} returned empty descriptors.")
        self.descriptor_bytes = max(self.descriptor_bytes, rows[0].numel() * max(rows.itemsize, 4))
        if not self.uses_cosine:
            return rows.clone()
        flat = rows.reshape(count, -1).to(torch.promote_types(rows.dtype, torch.float32))
        # Scaling first keeps very large or small values from overflowing in the norm.
        peak = _largest_magnitude(flat).clamp_min(torch.finfo(flat.dtype).tiny)
        scaled = torch.div(flat, peak[:, None], out=_room(flat.shape, flat)).float()
        return torch.nn.functional.normalize(scaled, out=scaled)

    def similarity(
        self, queries: torch.Tensor, tiles: torch.Tensor, metas: tuple[list[Meta], list[Meta]]
    ) -> torch.Tensor:
        """A row for each query. The model gets its ground view first, whichever that is."""
        is_reversed = self.query_view != "ground"
        # The model gets copies, so that an in-place operation cannot damage the gallery.
        ground, aerial = (
            rows.clone() for rows in ((tiles, queries) if is_reversed else (queries, tiles))
        )
        meta = PairMeta(*reversed(metas)) if is_reversed else PairMeta(*metas)
        scores = self._call("similarity", meta, ground, aerial)
        scores = self._rows("similarity", scores, len(ground), (len(aerial),))
        scores = scores.T.contiguous() if is_reversed else scores
        return scores.to(torch.promote_types(scores.dtype, torch.float32), copy=True)

    def localize(self, ground: Encoded, aerial: Encoded) -> Pose:
        """Features serve several pairs, so the model gets copies of them."""
        meta, count = PairMeta(ground.metas, aerial.metas), len(ground.metas)
        output = self._call("localize", meta, copied(ground.features), copied(aerial.features))
        given = (output if isinstance(output, Pose) else Pose(output)).parts()
        points = self._rows("localize", self._on_device(given.pop("position", None)), count, (2,))
        others = {name: self._number_each(name, value, count) for name, value in given.items()}
        pose = Pose(points.to(torch.float32, copy=True), **others)
        self.pose_fields = self.pose_fields or list(pose.parts())
        if self.pose_fields != list(pose.parts()):
            raise ModelError(
                f"{self.name}.localize returned {' and '.join(self.pose_fields)} for one batch, "
                f"but {' and '.join(pose.parts())} for another. Give the same fields every time."
            )
        return pose

    def localize_in_each(self, ground: Encoded, tiles: Sequence[Encoded]) -> Pose:
        poses = [self.localize(ground, aerial).parts() for aerial in tiles]
        return Pose(**{key: torch.stack([pose[key] for pose in poses], 1) for key in poses[0]})

    def joined_poses(self, batches: Sequence[Pose], names: Sequence[object]) -> Pose:
        """Join several batches' poses as NumPy arrays. Only a confidence may be infinite."""
        parts = {}
        for key in self.pose_fields:
            rows = torch.cat([getattr(batch, key) for batch in batches])
            self.finite("localize", rows.clamp(-1, 1) if key == "confidence" else rows, names)
            parts[key] = rows.cpu().numpy().astype(float)
        return Pose(**parts)

    def joined(
        self, method: str, batches: Sequence[torch.Tensor], names: Sequence[object]
    ) -> torch.Tensor:
        """Join a method's output for several batches. `names` tell the user which image was bad."""
        self.check_sizes(method, batches)
        first, shape = batches[0], (sum(map(len, batches)), *batches[0].shape[1:])
        rows = first if len(batches) == 1 else torch.cat(list(batches), out=_room(shape, first))
        return self.finite(method, rows, names)

    def check_sizes(self, method: str, batches: Sequence[torch.Tensor]) -> None:
        if len(sizes := {tuple(batch.shape[1:]) for batch in batches}) > 1:
            first, second, *_ = sorted(sizes)
            raise ModelError(
                f"{self.name}.{method} returned descriptors of unequal size: {first} and "
                f"{second}. Give every image a descriptor of the same size."
            )

    def finite(self, method: str, rows: torch.Tensor, names: Sequence[object]) -> torch.Tensor:
        bad = ~torch.isfinite(_largest_magnitude(rows.reshape(len(rows), -1)))
        if bad.any():
            raise ModelError(
                f"{self.name}.{method} returned NaN or infinite values for {int(bad.sum())} of "
                f"{len(rows)} images, such as {names[int(bad.int().argmax())]}. Look for a "
                "division by zero, an overflow in half precision, or damaged weights."
                + (_WITH_NO_ANSWER if method == "localize" else "")
            )
        return rows

    def constant_descriptors(self, view: str, corrupted: bool = False) -> ModelError:
        advice = (
            "Check with cvgl preview that the corruption leaves something of the images."
            if corrupted
            else "Check that the weights load, and that the images reach the network."
        )
        return ModelError(
            f"{self.name}.encode_{view} returned a constant descriptor: the same for every image. "
            f"{advice}"
        )

    def _call(self, method: str, meta: list[Meta] | PairMeta, *inputs: Any) -> Any:
        """The first image of a batch names it, since every process forms the same batches."""
        firsts = [own[0] for own in meta] if isinstance(meta, PairMeta) else meta[:1]
        key = "" if self.caller.watching else " ".join(first.id for first in firsts)
        return self._on_device(self.caller.call(method, key, meta, *inputs))

    def _rows(
        self, method: str, output: Any, count: int, row: tuple[int, ...] = ()
    ) -> torch.Tensor:
        if not isinstance(output, torch.Tensor):
            wrapped = ", or a pytest_cvgl.Pose" if method == "localize" else ""
            wrapped = wrapped if row else f", or a dict that holds it as {DESCRIPTOR!r}"
            raise ModelError(
                f"{self.name}.{method} returned {type(output).__name__}. Return one tensor or "
                f"numeric array with a row for each image{wrapped}."
            )
        if output.shape[:1] != (count,) or (row and output.shape[1:] != row):
            raise ModelError(
                f"{self.name}.{method} returned shape {tuple(output.shape)} for a batch of "
                f"{count}. Return one row for each image: ({count}, {row[0] if row else '…'})."
            )
        return output.detach()

    def _number_each(self, field: str, value: Any, count: int) -> torch.Tensor:
        """Check a heading or a confidence, which may also come as a column."""
        values = self._on_device(np.array(value) if isinstance(value, list) else value)
        is_tensor = isinstance(values, torch.Tensor)
        if not (is_tensor and values.shape in ((count,), (count, 1))):
            found = f"has the shape {tuple(values.shape)}" if is_tensor else "is not an array"
            raise ModelError(
                f"The {field} that {self.name}.localize returned {found}. Return one number for "
                f"each of the batch's {count} images."
            )
        exact = torch.promote_types(values.dtype, torch.float32)
        numbers: torch.Tensor = values.detach().reshape(count).to(exact, copy=True)
        return numbers

    def _on_device(self, value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            value = torch.from_numpy(value.copy())
        if isinstance(value, torch.Tensor):
            return self.upload(value)
        if type(value) is dict:
            return {key: self._on_device(item) for key, item in value.items()}
        return value


def _room(shape: Sequence[int], like: torch.Tensor) -> torch.Tensor:
    """NumPy asks for huge pages and torch does not, so long descriptors fault far less this way."""
    if like.device.type == "cpu" and like.dtype == torch.float32:
        return torch.from_numpy(np.empty(shape, np.float32))
    return like.new_empty(shape)


def _largest_magnitude(rows: torch.Tensor) -> torch.Tensor:
    """It is NaN for a row that holds a NaN. Unlike `abs`, this needs no copy of the rows."""
    if not rows.is_floating_point():
        rows = rows.float()
    return torch.maximum(rows.amax(dim=1), -rows.amin(dim=1))
