"""Copying a prepared image into its row of a batch."""

from typing import Any

import torch

from pytest_cvgl.images import Array
from pytest_cvgl.jit import kernel
from pytest_cvgl.pipeline.slots import leaves


def copy_row(value: Any, batch: Any, row: int) -> None:
    for tensor, rows in zip(leaves(value), leaves(batch), strict=True):
        if _is_a_permuted_image(tensor):
            _separate_channels(tensor.numpy().transpose(1, 2, 0), rows.numpy()[row])
        else:
            rows[row] = tensor


def _is_a_permuted_image(tensor: torch.Tensor) -> bool:
    """Most transforms end in `permute(2, 0, 1)`, whose result torch copies one value at a time."""
    shape = tensor.shape
    return (
        type(tensor) is torch.Tensor
        and (tensor.dtype, len(shape), shape[:1]) == (torch.float32, 3, (3,))
        and tensor.stride() == (1, 3 * shape[2], 3)
    )


@kernel
def _separate_channels(pixels: Array, planes: Array) -> None:
    for i in range(len(pixels)):
        values, red, green, blue = pixels[i].flat, planes[0, i], planes[1, i], planes[2, i]
        for j in range(red.size):
            red[j], green[j], blue[j] = values[3 * j], values[3 * j + 1], values[3 * j + 2]
