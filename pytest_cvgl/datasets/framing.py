"""`Framing`: how a protocol turns and crops a panorama, before any corruption."""

from typing import NamedTuple

import numpy as np

from pytest_cvgl.images import Image


class Framing(NamedTuple):
    """The panorama is rolled right by `turn` degrees, and its first `fov` degrees are kept."""

    turn: float
    fov: float = 360

    @property
    def arguments(self) -> dict[str, str]:
        """The data arguments behind it, as results and exports record them."""
        return {"heading": "unknown"} | ({"fov": f"{self.fov:g}"} if self.fov < 360 else {})

    def apply(self, panorama: Image) -> Image:
        width = panorama.shape[1]
        rolled = np.roll(panorama, round(width * self.turn / 360), axis=1)
        return np.ascontiguousarray(rolled[:, : max(1, int(width * self.fov / 360))])
