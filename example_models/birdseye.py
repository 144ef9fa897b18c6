"""Localization with no training: lay the panorama flat on the ground, and find it in the tile."""

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import avg_pool2d, grid_sample, normalize

import pytest_cvgl

CAMERA_HEIGHT = 2.5  # metres
NEAREST, FARTHEST = 2, 14  # metres: the ground past the car, before it is mostly hidden
SIDE = 128  # cells that the tile is matched in
PANORAMA = (512, 128)  # its lower half
# Headings in degrees: first all the way round at half the size, and then about the best of those.
COARSE, FINE = range(0, 360, 8), (-4.5, -3, -1.5, 0, 1.5, 3, 4.5)


class Birdseye(pytest_cvgl.LocalizationModel):
    """For full-sphere panoramas, as in VIGOR. It searches for the heading where that is unknown."""

    default_data = "demo-vigor"  # leave this out of your own adapter

    def prepare_ground(self, image: NDArray[np.uint8]) -> torch.Tensor:
        return lab(image[len(image) // 2 :], PANORAMA)

    def prepare_aerial(self, image: NDArray[np.uint8]) -> torch.Tensor:
        return lab(image, (SIDE, SIDE))

    def localize(
        self, ground: torch.Tensor, aerial: torch.Tensor, meta: pytest_cvgl.PairMeta
    ) -> pytest_cvgl.Pose:
        sizes = [np.multiply((t.width, t.height), t.metres_per_pixel or 0) for t in meta.aerial]
        extents, fov = ground.new_tensor(np.array(sizes)), meta.ground[0].fov or 360

        def search(tile: torch.Tensor, headings: torch.Tensor) -> pytest_cvgl.Pose:
            """Each row of `headings` has one to try for each pair."""
            side = tile.shape[-1]
            views = (lay_flat(ground, extents / side, side, turn, fov) for turn in headings)
            scores = torch.stack([correlation(*view, tile) for view in views], dim=1)
            peak, best = scores.flatten(1).max(dim=1)
            cell = torch.stack([best % side, best // side % side], dim=1)
            heading = headings.gather(0, best[None] // side**2)[0]
            return pytest_cvgl.Pose((cell + 0.5) / side, heading, confidence=peak)

        north = ground.new_zeros(1, len(ground))
        if not meta.ground[0].heading_range:
            return search(aerial, north)
        rough = search(avg_pool2d(aerial, 2), north + ground.new_tensor(COARSE)[:, None])
        return search(aerial, rough.heading + ground.new_tensor(FINE)[:, None])


def lab(image: NDArray[np.uint8], size: tuple[int, int]) -> torch.Tensor:
    small = cv2.resize(image, size, interpolation=cv2.INTER_AREA).astype(np.float32) / 255
    return torch.from_numpy(cv2.cvtColor(small, cv2.COLOR_RGB2Lab)).permute(2, 0, 1)


def lay_flat(
    ground: torch.Tensor, cell_metres: torch.Tensor, side: int, heading: torch.Tensor, fov: float
) -> tuple[torch.Tensor, torch.Tensor]:
    """The ground from above, and the ring of it to trust. Both wrap around cell (0, 0)."""
    steps = torch.fft.fftfreq(side, 1 / side, device=ground.device)
    east = steps * cell_metres[:, 0, None, None]
    south = steps[:, None] * cell_metres[:, 1, None, None]
    distance = torch.hypot(east, south)
    from_left = (torch.atan2(east, -south).rad2deg() - heading[:, None, None] + 180) % 360
    row = torch.atan(CAMERA_HEIGHT / distance) / (torch.pi / 4) - 1
    places = torch.stack([2 * from_left / fov - 1, row], dim=-1)
    patch = grid_sample(ground, places, padding_mode="border", align_corners=False)
    ring = (distance > NEAREST) & (distance < FARTHEST) & (from_left <= fov)
    return patch, ring[:, None].float()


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
