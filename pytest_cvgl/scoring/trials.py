"""The pictures of the adapter's self-check."""

from dataclasses import replace

import cv2
import numpy as np

from pytest_cvgl.scoring.plan import Plan
from pytest_cvgl.scoring.runner import Runner
from pytest_cvgl.scoring.self_check import ROWS, Trial
from pytest_cvgl.scoring.sources import GroundImage, Picture, tile_picture
from pytest_cvgl.storage import digest
from pytest_cvgl.subsets import CLEAN


def trial(plan: Plan, runner: Runner, number: int) -> Trial:
    positions = [(2 * ROWS * number + row) % len(plan.order) for row in range(2 * ROWS)]
    ground = [GroundImage(plan, position).picture(CLEAN) for position in positions]
    clean = ground[:ROWS]
    groups = (
        ("ground", clean),
        ("ground", list(map(_damaged, ground[ROWS:]))),
        ("ground", list(map(_with_pixels_of, clean, [*clean[1:], clean[0]]))),
        ("aerial", [tile_picture(plan.dataset.tile(plan.order[at].tile)) for at in positions]),
    )
    return Trial(*([runner.prepared(view, p._replace)() for p in own] for view, own in groups))


def _damaged(picture: Picture) -> Picture:
    """Dim, tinted and grainy, so that any statistic of a batch moves when it joins the batch."""
    grain = np.random.default_rng(0).integers(24, size=picture.pixels.shape, dtype=np.uint8)
    pixels = picture.pixels // 3 + grain + np.array([0, 20, 50], np.uint8)
    return Picture(pixels, replace(picture.meta, id=digest("damaged", picture.meta.id)))


def _with_pixels_of(picture: Picture, other: Picture) -> Picture:
    meta = picture.meta
    pixels = cv2.resize(other.pixels, (meta.width, meta.height))
    return Picture(pixels, replace(meta, id=digest(meta.id, other.meta.id)))
