"""Any pair of encoders exported to ONNX: the route for TensorFlow-era and quantized models."""

import re
from collections.abc import Iterator
from hashlib import file_digest
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
import torch

import pytest_cvgl

from .parts import pixels
from .parts.checkpoints import refuse_lfs_pointer
from .parts.extras import require
from .parts.pixels import IMAGENET, SIGNED, Filter, Image, Scaling, Size

Preset: TypeAlias = Literal["imagenet", "caffe", "signed", "unit", "none"]
_SCALINGS = {
    "imagenet": IMAGENET,
    "caffe": Scaling((123.6, 116.779, 103.939), (1, 1, 1)),  # as SAFA, CVFT and DSM have it
    "signed": SIGNED,
    "unit": Scaling((0, 0, 0), (255, 255, 255)),
    "none": Scaling((0, 0, 0), (1, 1, 1)),
}
_TYPES = {
    "tensor(float)": "f4",
    "tensor(float16)": "f2",
    "tensor(double)": "f8",
    "tensor(uint8)": "u1",
}
# In protobuf: the key "location", then its value's length. onnxruntime does not list these files.
_EXTERNAL_FILE = re.compile(rb"\x0a\x08location\x12([\x01-\x7f])")


class Onnx(pytest_cvgl.RetrievalModel):
    def __init__(
        self,
        ground: Path,
        aerial: Path,
        scaling: Preset | tuple[float, float, float, float, float, float],
        channels: Literal["rgb", "bgr"] = "rgb",
        resize: Filter = "area",
        crop: tuple[float, float] = (0, 1),
        polar: bool = False,
        ground_size: Size | None = None,
        aerial_size: Size | None = None,
    ) -> None:
        """`scaling` may also be three means and three deviations, for RGB levels from 0 to 255.

        `crop` is the top and bottom of the panorama to keep, as shares of its height. The sizes
        are height and width, and are needed only if the files leave them open.
        """
        super().__init__()
        if not 0 <= crop[0] < crop[1] <= 1:
            raise pytest_cvgl.OptionError("crop is two shares of the height, such as 0.25,0.75.")
        levels = (
            _SCALINGS[scaling] if isinstance(scaling, str) else Scaling(scaling[:3], scaling[3:])
        )
        if min(levels.deviation) < 1:
            raise pytest_cvgl.OptionError("scaling is in levels from 0 to 255. Multiply it by 255.")
        self.normalize = pixels.Normalize(levels)
        self.order = [0, 1, 2] if channels == "rgb" else [2, 1, 0]
        self.filter, self.crop, self.polar = resize, crop, polar
        self.ground = Encoder(Path(ground), "ground", ground_size, scaling != "none")
        self.aerial = Encoder(Path(aerial), "aerial", aerial_size, scaling != "none")

    def prepare_ground(self, image: Image) -> Image:
        top, bottom = (round(share * len(image)) for share in self.crop)
        return pixels.resize(image[top:bottom], self.ground.size, self.filter)

    def prepare_aerial(self, image: Image) -> Image:
        if self.polar:
            return pixels.polar(image, self.aerial.size)
        return pixels.resize(image, self.aerial.size, self.filter)

    def encode_ground(self, batch: torch.Tensor) -> Image:
        return self.ground.run(self.normalize(batch)[:, self.order])

    def encode_aerial(self, batch: torch.Tensor) -> Image:
        return self.aerial.run(self.normalize(batch)[:, self.order])

    def get_extra_state(self) -> list[str]:
        """Puts the weights in `state_dict`, whose hash tells one model's results from another's."""
        return [*file_hashes(self.ground.path), *file_hashes(self.aerial.path)]


class Encoder:
    """One file, whose input tells its layout, type and any fixed sizes."""

    def __init__(self, path: Path, view: str, size: Size | None, scaled: bool) -> None:
        self.path, self.device = path, torch.device("cpu")
        self.session = open_session(path, self.device)
        self.input, *others = self.session.get_inputs()
        shape, outputs = self.input.shape, self.session.get_outputs()
        if others or len(outputs) > 1:
            ends = ", ".join(end.name for end in (self.input, *others, *outputs))
            raise pytest_cvgl.ModelError(
                f"{path} must have one input and one output, but has these: {ends}. Export each "
                "encoder on its own, returning only the descriptor."
            )
        if len(shape) != 4 or 3 not in (shape[1], shape[3]):
            raise pytest_cvgl.ModelError(
                f"{path} takes the shape {shape}. Export it for a batch of images, with the "
                "channels' axis fixed at 3."
            )
        if self.input.type not in _TYPES or (scaled and "int" in self.input.type):
            raise pytest_cvgl.ModelError(
                f"{path} takes a {self.input.type}. Use floats, or uint8 with scaling=none."
            )
        self.channels_last = shape[1] != 3
        self.batch_size = shape[0] if isinstance(shape[0], int) else None
        sides = tuple(shape[1:3] if self.channels_last else shape[2:])
        self.size = size or sides
        if any(isinstance(s, int) and s != own for s, own in zip(sides, self.size, strict=True)):
            raise pytest_cvgl.ModelError(
                f"{path} takes images of {sides[0]},{sides[1]}. Change {view}_size, or drop it."
            )
        if not all(isinstance(side, int) for side in self.size):
            raise pytest_cvgl.ModelError(
                f"{path} takes any size. Add --cvgl-model-arg={view}_size=HEIGHT,WIDTH."
            )

    def run(self, batch: torch.Tensor) -> Image:
        if batch.device != self.device:  # only the batches tell where the run scores
            self.device, self.session = batch.device, open_session(self.path, batch.device)
        images = (batch.permute(0, 2, 3, 1) if self.channels_last else batch).cpu().numpy()
        step, rows = self.batch_size or len(images), []
        for start in range(0, len(images), step):
            # A fixed batch size is filled up by repeating images.
            full = images.take(range(start, start + step), axis=0, mode="wrap")
            (out,) = self.session.run(None, {self.input.name: full.astype(_TYPES[self.input.type])})
            if step > 1 and out.shape[:1] != (step,):
                raise pytest_cvgl.ModelError(
                    f"{self.path} returned shape {out.shape} for a batch of {step}. Export it with "
                    "the batch as its output's first axis."
                )
            rows.append(out.reshape(step, -1))  # `squeeze()` may have dropped a batch of one
        return np.concatenate(rows)[: len(images)]


def files_of(path: Path) -> list[Path]:
    """A graph, and the files that it names for external weights."""
    graph = path.read_bytes()
    names = {graph[at.end() : at.end() + ord(at[1])] for at in _EXTERNAL_FILE.finditer(graph)}
    files = (path.parent / name.decode(errors="replace") for name in sorted(names))
    return [path, *filter(Path.is_file, files)]  # metadata may have that key too


def file_hashes(path: Path) -> Iterator[str]:
    for part in files_of(path):
        with part.open("rb") as file:
            yield file_digest(file, "sha256").hexdigest()


def open_session(path: Path, device: torch.device) -> Any:
    # A pointer in place of small external weights would even load, as numbers.
    for part in files_of(path) if path.is_file() else ():
        refuse_lfs_pointer(part)
    runtime = require("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()  # this worker's share of the cores
    # Two sessions take turns with the loaders, so none should spin while it is idle.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    providers: list[Any] = ["CPUExecutionProvider"]
    if device.type == "cuda" and "CUDAExecutionProvider" in runtime.get_available_providers():
        providers.insert(0, ("CUDAExecutionProvider", {"device_id": device.index}))
    try:
        return runtime.InferenceSession(path, options, providers)
    except Exception as error:  # onnxruntime's errors share no other base
        raise pytest_cvgl.ModelError(
            f"{path} is not an ONNX file that loads. Name an exported encoder. ({error})"
        ) from error
