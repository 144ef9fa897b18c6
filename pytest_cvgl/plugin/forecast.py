"""How long a run will take, and what held it up."""

import time
from collections.abc import Collection
from datetime import timedelta

from pytest_cvgl.results.table import Results
from pytest_cvgl.scoring.workshop import Pace

# Above this share of the time spent waiting for images, more cores would help noticeably.
_STARVED = 1 / 3


class Forecast:
    """Made once, from the pace of the first corrupted subsets."""

    def __init__(self) -> None:
        self._started, self._made = time.monotonic(), False

    def line(
        self, results: Results, needed: int, paces: Collection[Pace], workers: int
    ) -> str | None:
        scored = sum(map(bool, map(results.count, results.subsets)))
        images, seconds = sum(p.images for p in paces), sum(p.seconds for p in paces)
        if self._made or not (1 < scored < needed and images):
            return None
        self._made = True
        left = (needed - scored) * len(results.truth.ids) * seconds / images / workers
        whole = timedelta(seconds=round(time.monotonic() - self._started + left))
        return f"cvgl: expected time about {whole}"


def bottleneck(paces: Collection[Pace]) -> str:
    busy = [pace for pace in paces if pace.seconds]
    if not busy:
        return ""
    rate = sum(pace.images / pace.seconds for pace in busy)
    waited = sum(pace.waited for pace in busy) / sum(pace.seconds for pace in busy)
    cause = "Loading" if waited > _STARVED else "The model"
    return (
        f"{cause} was the bottleneck: the run scored {rate:,.0f} images/s, and waited for "
        f"loading {waited:.0%} of the time."
    )
