"""A prepared image reaches its row of the batch whole, however it lies in memory."""

import pytest
import torch

from pytest_cvgl.pipeline.rows import copy_row

VIEWS = {
    "permuted": lambda pixels: pixels.permute(2, 0, 1),
    "permuted and contiguous": lambda pixels: pixels.permute(2, 0, 1).contiguous(),
    "permuted and cropped": lambda pixels: pixels[:, ::2].permute(2, 0, 1),
    "permuted with an offset": lambda pixels: pixels[len(pixels) // 2 :].permute(2, 0, 1),
    "transposed": lambda pixels: pixels.permute(2, 1, 0),
    "two channels": lambda pixels: pixels.permute(2, 0, 1)[:2],
    "half precision": lambda pixels: pixels.half().permute(2, 0, 1),
    "channels last": lambda pixels: pixels,
    "one number": lambda pixels: pixels[0, 0, 0],
}


@pytest.mark.parametrize("view", VIEWS)
def test_the_row_holds_the_image_and_the_others_stay_as_they_were(view):
    for height, width in (1, 1), (3, 3), (5, 37), (14, 768):
        image = VIEWS[view](torch.arange(height * width * 3.0).reshape(height, width, 3))
        batch = image.new_full((3, *image.shape), -1)
        copy_row(image, batch, 1)
        assert batch[1].equal(image)
        assert (batch[::2] == -1).all()
