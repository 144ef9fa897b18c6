"""Localization with no training: lay the panorama flat on the ground, and find it in the tile."""

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import grid_sample, normalize

import pytest_cvgl

CAMERA_HEIGHT = 2.5  # metres
NEAREST, FARTHEST = 2, 14  # metres: the ground past the car, before it is mostly hidden
SIDE = 128  # cells that the tile is matched in
PANORAMA = (512, 128)  # its lower half


class Birdseye(pytest_cvgl.LocalizationModel):
    """For full-sphere panoramas with north in the middle, as in VIGOR."""

    default_data = "demo-vigor"  # leave this out of your own adapter

    def prepare_ground(self, image: NDArray[np.uint8]) -> torch.Tensor:
        return lab(image[len(image) // 2 :], PANORAMA)

    def prepare_aerial(self, image: NDArray[np.uint8]) -> torch.Tensor:
        return lab(image, (SIDE, SIDE))

    def localize(
        self, ground: torch.Tensor, aerial: torch.Tensor, meta: pytest_cvgl.PairMeta
    ) -> torch.Tensor:
        extents = [np.multiply((t.width, t.height), t.metres_per_pixel or 0) for t in meta.aerial]
        patch, ring = lay_flat(ground, ground.new_tensor(np.array(extents)) / SIDE)
        best = correlation(patch, ring, aerial).flatten(1).argmax(dim=1)
        return (torch.stack([best % SIDE, best // SIDE], dim=1) + 0.5) / SIDE


def lab(image: NDArray[np.uint8], size: tuple[int, int]) -> torch.Tensor:
    small = cv2.resize(image, size, interpolation=cv2.INTER_AREA).astype(np.float32) / 255
    return torch.from_numpy(cv2.cvtColor(small, cv2.COLOR_RGB2Lab)).permute(2, 0, 1)


def lay_flat(ground: torch.Tensor, cell_metres: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The ground from above, and the ring of it to trust. Both wrap around cell (0, 0)."""
    steps = torch.fft.fftfreq(SIDE, 1 / SIDE, device=ground.device)
    east = steps * cell_metres[:, 0, None, None]
    south = steps[:, None] * cell_metres[:, 1, None, None]
    distance = torch.hypot(east, south)
    column = torch.atan2(east, -south) / torch.pi
    row = torch.atan(CAMERA_HEIGHT / distance) / (torch.pi / 4) - 1
    places = torch.stack([column, row], dim=-1)
    patch = grid_sample(ground, places, padding_mode="border", align_corners=False)
    return patch, ((distance > NEAREST) & (distance < FARTHEST))[:, None].float()


def correlation(patch: torch.Tensor, ring: torch.Tensor, tile: torch.Tensor) -> torch.Tensor:
    """Normalized cross-correlation within the ring, centred on each cell of the tile."""

    def slide(template: torch.Tensor, over: torch.Tensor) -> torch.Tensor:
        sums: torch.Tensor = torch.fft.irfft2(
            torch.fft.rfft2(over) * torch.fft.rfft2(template).conj()
        )
        return sums

    weight = ring / ring.sum(dim=(2, 3), keepdim=True)
    centred = ring * (patch - (weight * patch).sum(dim=(2, 3), keepdim=True))
    template = normalize(centred.flatten(1)).view_as(centred)
    variance = (slide(weight, tile**2) - slide(weight, tile) ** 2).sum(dim=1)
    return slide(template, tile).sum(dim=1) / (variance + 1).sqrt()
