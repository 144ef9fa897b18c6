"""The peak memory of one training step of each default recipe, counted without a GPU.

The step runs on torch's meta device, where tensors have sizes but no values. The count covers the
weights, AdamW's state, the batch, the activations and the gradients. It leaves out CUDA's context,
cuDNN's workspace and fragmentation. It is for float32 and for torch's plain attention, which keeps
every attention matrix, because the meta device has neither autocast nor fused attention.
"""

import argparse
import weakref
from importlib.metadata import entry_points

import numpy as np
import torch
from pytest_cvgl_examples.parts.trainable import Pairs, Trainable, Untrained
from pytest_cvgl_examples.training.asam import take_gradient_uphill
from pytest_cvgl_examples.training.chunks import batch_loss
from pytest_cvgl_examples.training.options import MODELS
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.data import default_collate

GIB = 2**30


class Peak(TorchDispatchMode):
    """Follow every storage that an operator returns, from then until it is freed."""

    def __init__(self) -> None:
        super().__init__()
        self.live, self.now, self.bytes = set(), 0, 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        outputs = function(*args, **kwargs or {})
        self.follow(tree_leaves(outputs))
        return outputs

    def follow(self, tensors) -> None:
        for storage in (own.untyped_storage() for own in tensors if torch.is_tensor(own)):
            if id(storage) not in self.live:
                self.live.add(id(storage))
                self.now += storage.nbytes()
                weakref.finalize(storage, self._freed, id(storage), storage.nbytes())
        self.bytes = max(self.bytes, self.now)

    def _freed(self, key: int, size: int) -> None:
        self.live.remove(key)
        self.now -= size


def peak_bytes(name: str, family: str, chunk_size: int | None = None, **settings) -> int:
    """`chunk_size` is the recipe's by default."""
    with torch.device("meta"):
        # A pretrained model may freeze layers, so it needs no more than this untrained one.
        model: Trainable = adapter(name)(Untrained(settings), family).to("meta")
    recipe, image = model.recipe, np.zeros((64, 64, 3), np.uint8)
    ground, aerial = default_collate([(model.prepare_ground(image), model.prepare_aerial(image))])
    point, matches = torch.zeros(1, 2), torch.zeros(1, recipe.batch_size, dtype=torch.bool)
    one = Pairs(ground, aerial, point, matches, *[aerial, point] * model.uses_semi_positives)
    chunk_size = recipe.chunk_size if chunk_size is None else chunk_size

    with Peak() as peak:
        pairs = one.mapped(lambda row: row.to("meta").repeat_interleave(recipe.batch_size, dim=0))
        adamw_state = [torch.empty_like(own) for own in model.parameters() for _ in range(2)]
        peak.follow([*model.parameters(), *adamw_state])

        def backward() -> None:
            batch_loss(model, pairs, chunk_size, "float32").backward()

        backward()
        if recipe.asam:
            take_gradient_uphill(model.parameters(), backward, recipe.asam)
    return peak.bytes


def adapter(name: str) -> type[Trainable]:
    return entry_points(group="pytest_cvgl.models")[name].load()


def report(name: str, family: str, **settings) -> None:
    recipe, peak = adapter(name).recipe, peak_bytes(name, family, **settings)
    line = f"{name}{' stage 2' * bool(settings)} on {family}, batch {recipe.batch_size}: "
    line += f"{peak / GIB:.1f} GiB"
    if recipe.chunk_size:
        whole = peak_bytes(name, family, 0, **settings)
        line += f" in chunks of {recipe.chunk_size}, and {whole / GIB:.1f} GiB without chunks"
    print(line, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=MODELS, nargs="+", default=MODELS)
    for name in parser.parse_args().only:
        for family in adapter(name).families:
            if family != "cvact":  # whose sizes are CVUSA's
                report(name, family)
                if name == "transgeo":
                    report(name, family, stage=2, guided=True)
