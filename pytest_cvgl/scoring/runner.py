"""Calling an adapter's methods, and refusing output that would make a score meaningless."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from pytest_cvgl.adapter import Model, RetrievalModel
from pytest_cvgl.errors import ModelError
from pytest_cvgl.lookup import blaming
from pytest_cvgl.meta import PairMeta
from pytest_cvgl.scoring.features import copied
from pytest_cvgl.scoring.loader import Load, Loaded, stack
from pytest_cvgl.scoring.modes import Modes
from pytest_cvgl.scoring.sources import Picture

_METHODS = (
    *("prepare_ground", "prepare_aerial", "encode_ground", "encode_aerial"),
    *("similarity", "localize"),
)


class Runner:
    """`view` is "ground" or "aerial" throughout."""

    def __init__(self, model: Model, device: torch.device) -> None:
        self.model, self.device, self.name = model, device, type(model).__name__
        self.modes = Modes()
        if not hasattr(model, "training"):
            raise ModelError(f"{self.name}.__init__ must call super().__init__() first.")
        with blaming(f"Moving {self.name} to {device}", ModelError):
            model.to(device)
            self.modes.set_eval(model)
        self.batch_dependent, self.draws = bool(model.batch_dependent), False
        self.tiles_in_a_call = 0
        self._wants_meta = {
            method
            for method in _METHODS
            if hasattr(model, method)
            and "meta" in inspect.signature(getattr(model, method)).parameters
        }
        similarity = getattr(model, "similarity", None)
        self.uses_cosine = getattr(similarity, "__func__", None) is RetrievalModel.similarity

    def prepared(self, view: str, load: Callable[[], Picture]) -> Load:
        def load_and_prepare() -> Picture:
            picture = load()
            prepared = self._call(f"prepare_{view}", picture.meta, picture.pixels)
            return picture._replace(pixels=copied(prepared))

        return load_and_prepare

    def encode(self, view: str, batch: Loaded) -> Any:
        encoded = self._call(f"encode_{view}", batch.metas, self._on_device(batch.stacked))
        return copied(self._on_device(encoded))

    def collate(self, pictures: Sequence[Picture]) -> Loaded:
        return Loaded(stack([p.pixels for p in pictures], False), [p.meta for p in pictures], [])

    def descriptors(self, view: str, encoded: Any, count: int) -> torch.Tensor:
        """A copy, since a model may reuse its output buffer; for cosine, of unit length."""
        rows = self._rows(f"encode_{view}", encoded, count)
        if not rows[0].numel():
            raise ModelError(f"{self.name}.encode_{view} returned empty descriptors.")
        if not self.uses_cosine:
            return rows.clone()
        flat = rows.reshape(count, -1).to(torch.promote_types(rows.dtype, torch.float32))
        # Scaling first keeps very large or small values from overflowing in the norm.
        peak = _largest_magnitude(flat).clamp_min(torch.finfo(flat.dtype).tiny)
        scaled = (flat / peak[:, None]).float()
        return torch.nn.functional.normalize(scaled, out=scaled)

    def join(
        self, view: str, batches: Sequence[torch.Tensor], names: Sequence[object]
    ) -> torch.Tensor:
        self.check_sizes(view, batches)
        return self.finite(f"encode_{view}", torch.cat(list(batches)), names)

    def check_sizes(self, view: str, batches: Sequence[torch.Tensor]) -> None:
        if len(sizes := {tuple(batch.shape[1:]) for batch in batches}) > 1:
            first, second, *_ = sorted(sizes)
            raise ModelError(
                f"{self.name}.encode_{view} returned descriptors of unequal size: {first} and "
                f"{second}. Give every image a descriptor of the same size."
            )

    def finite(self, method: str, rows: torch.Tensor, names: Sequence[object]) -> torch.Tensor:
        bad = ~torch.isfinite(_largest_magnitude(rows.reshape(len(rows), -1)))
        if bad.any():
            raise ModelError(
                f"{self.name}.{method} returned NaN or infinite values for {int(bad.sum())} of "
                f"{len(rows)} images, such as {names[int(bad.int().argmax())]}. Look for a "
                "division by zero, an overflow in half precision, or damaged weights."
            )
        return rows

    def similarity(
        self, ground: torch.Tensor, aerial: torch.Tensor, meta: PairMeta
    ) -> torch.Tensor:
        # Copies, so that an in-place operation cannot damage the gallery for later queries.
        scores = self._on_device(self._call("similarity", meta, ground.clone(), aerial.clone()))
        scores = self._rows("similarity", scores, len(ground), (len(aerial),))
        return scores.to(torch.promote_types(scores.dtype, torch.float32), copy=True)

    def localize(self, ground: Any, aerial: Any, meta: PairMeta) -> torch.Tensor:
        points = self._on_device(self._call("localize", meta, copied(ground), copied(aerial)))
        return self._rows("localize", points, len(meta.ground), (2,)).to(torch.float32, copy=True)

    def _call(self, method: str, meta: object, *inputs: Any) -> Any:
        extra = {"meta": meta} if method in self._wants_meta else {}
        try:
            with blaming(f"{self.name}.{method}", ModelError), torch.inference_mode():
                return getattr(self.model, method)(*inputs, **extra)
        except ModelError as error:
            if isinstance(error.__cause__, torch.cuda.OutOfMemoryError):
                raise ModelError(
                    f"{self.name}.{method} ran out of memory on {self.device}. Lower "
                    "--cvgl-batch-size, or run fewer workers on each GPU."
                ) from error.__cause__
            raise

    def _rows(
        self, method: str, output: Any, count: int, row: tuple[int, ...] = ()
    ) -> torch.Tensor:
        if not isinstance(output, torch.Tensor):
            raise ModelError(
                f"{self.name}.{method} returned {type(output).__name__}. Return one tensor or "
                "numeric array, with a row for each image."
            )
        if output.shape[:1] != (count,) or (row and output.shape[1:] != row):
            raise ModelError(
                f"{self.name}.{method} returned shape {tuple(output.shape)} for a batch of "
                f"{count}. Return one row for each image: ({count}, {row[0] if row else '…'})."
            )
        return output.detach()

    def _on_device(self, value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            value = torch.from_numpy(value.copy())
        if isinstance(value, torch.Tensor):
            return value.to(self.device, non_blocking=self.device.type == "cuda")
        if type(value) is dict:
            return {key: self._on_device(item) for key, item in value.items()}
        return value


def _largest_magnitude(rows: torch.Tensor) -> torch.Tensor:
    """NaN for a row that has one. Unlike `abs`, this needs no copy of the rows."""
    if not rows.is_floating_point():
        rows = rows.float()
    return torch.maximum(rows.amax(dim=1), -rows.amin(dim=1))
