"""A batch's loss within bounded memory: mixed precision, and a few pairs at a time."""

from contextlib import nullcontext
from operator import itemgetter
from typing import Any

import torch
from torch.utils.checkpoint import checkpoint

from ..parts.trainable import Pairs, Predictions, Trainable

PRECISIONS = ("bfloat16", "float32")


def default_precision(device: torch.device) -> str:
    """Choose bfloat16 on a GPU that has it. It has float32's range, so no loss needs scaling."""
    is_ampere_or_later = device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8
    return "bfloat16" if is_ampere_or_later else "float32"


def has_batch_norm(model: torch.nn.Module) -> bool:
    """Such a model cannot be trained in chunks, because they would change its statistics."""
    return any(isinstance(layer, torch.nn.BatchNorm2d) for layer in model.modules())


def batch_loss(model: Trainable, pairs: Pairs, chunk_size: int, precision: str) -> torch.Tensor:
    """Return the loss of the whole batch, while holding only one chunk's activations.

    This is gradient caching (Gao et al., 2021). The forward pass keeps only each chunk's
    predictions, and the loss sees all of them, so no negative is lost. The backward pass then runs
    each chunk again, with the same random draws. That costs one more forward pass.
    """

    def predict(*fields: Any) -> Predictions:
        if precision == "float32":
            mixed: Any = nullcontext()
        else:
            # With cached casts of the weights, the chunks' gradients would be summed in bfloat16.
            mixed = torch.autocast(pairs.points.device.type, torch.bfloat16, cache_enabled=False)
        with mixed:
            predictions = model.predict(Pairs(*fields))
        # bfloat16 cannot tell a cosine of 0.990 from 0.992, so the loss needs float32.
        return tuple(own.to(torch.promote_types(own.dtype, torch.float32)) for own in predictions)

    count = len(pairs.points)
    if not 0 < chunk_size < count:
        return model.loss(predict(*pairs), pairs)
    rows = (slice(start, start + chunk_size) for start in range(0, count, chunk_size))
    chunks = [checkpoint(predict, *pairs.mapped(itemgetter(r)), use_reentrant=False) for r in rows]
    return model.loss(tuple(map(torch.cat, zip(*chunks, strict=True))), pairs)
