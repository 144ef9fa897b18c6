"""How far a run has come, how long it will take, and what held it up."""

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeAlias

# It is told what is being scored, how many of its images are done, and how many there are.
Progress: TypeAlias = Callable[[str, int, int], None]

# Seconds before the first line of progress, and between lines.
ON_A_TERMINAL = (1, 0.2)
IN_A_LOG = (10, 30)
# Above this share of the time spent waiting for images, more cores would help noticeably.
_STARVED = 1 / 3


def no_progress(label: str, done: int, total: int) -> None:
    pass


class Meter:
    """Counts images as this process scores them, and whole units as any process finishes them."""

    def __init__(self, progress: Progress, label: str, total: int) -> None:
        self._progress, self._label, self._total = progress, label, total
        self._by_unit: dict[object, int] = {}
        self._done = 0
        progress(label, 0, total)

    def advance(self, unit: object, images: int) -> None:
        self.finish(unit, self._by_unit.get(unit, 0) + images)

    def finish(self, unit: object, images: int) -> None:
        self._done += images - self._by_unit.get(unit, 0)
        self._by_unit[unit] = images
        self._progress(self._label, self._done, self._total)


class ProgressLine:
    """A `Progress` that is rewritten in place on a terminal, or adds a line to a log at times."""

    def __init__(self, write: Callable[[str], None], in_place: bool) -> None:
        self._write, self._in_place = write, in_place
        self._label, self._shown = "", False
        self._started = self._next = 0.0

    def __call__(self, label: str, done: int, total: int) -> None:
        now = time.monotonic()
        delay, interval = ON_A_TERMINAL if self._in_place else IN_A_LOG
        if label != self._label:
            self._label, self._started, self._next = label, now, now + delay
        if now < self._next or not 0 < done < total:
            return
        elapsed = now - self._started
        left = timedelta(seconds=round(elapsed * (total - done) / done))
        text = f"{label}: {done:,}/{total:,} images, {done / elapsed:,.0f}/s, {left} left"
        if self._in_place:
            # After pytest's dots, with wrapping off, and the cursor put back for the next dot.
            self._write(f"\x1b7\x1b[?7l {text}\x1b[K\x1b[?7h\x1b8")
        else:
            self._write(f"{text}\n" if self._shown else f"\n{text}\n")
        self._shown, self._next = True, now + interval

    def clear(self) -> None:
        if self._shown and self._in_place:
            self._write("\x1b[K")
        self._label, self._shown = "", False


@dataclass
class Pace:
    """How fast one process has scored its queries."""

    images: int = 0
    seconds: float = 0
    waited: float = 0  # of those seconds, for batches to be loaded
    idle: float = 0  # of those seconds, for other workers' units

    @property
    def working(self) -> float:
        return self.seconds - self.idle


def forecast(paces: Collection[Pace], images_left: int, elapsed: float, workers: int) -> str:
    seconds_each = sum(pace.working for pace in paces) / sum(pace.images for pace in paces)
    whole = timedelta(seconds=round(elapsed + images_left * seconds_each / workers))
    return f"expected time about {whole}"


def bottleneck(paces: Collection[Pace]) -> str:
    busy = [pace for pace in paces if pace.images]
    if not busy:
        return ""
    # Workers may take turns, so their own rates do not add up.
    rate = sum(pace.images for pace in busy) / max(pace.seconds for pace in paces)
    waited = sum(pace.waited for pace in busy) / sum(pace.working for pace in busy)
    cause = "Loading" if waited > _STARVED else "The model"
    return (
        f"{cause} was the bottleneck: the run scored {rate:,.0f} images/s, and waited for "
        f"loading {waited:.0%} of the time."
    )
