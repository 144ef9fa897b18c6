"""Progress within a long test: rewritten in place on a terminal, a line now and then in a log."""

import sys
import time
from contextlib import nullcontext
from datetime import timedelta

import pytest

from pytest_cvgl.plugin.workers import is_worker

# Seconds before the first update, and between updates.
ON_A_TERMINAL = (1, 0.2)
IN_A_LOG = (10, 30)


class ProgressLine:
    def __init__(self, config: pytest.Config) -> None:
        """Build it while pytest is not capturing, so that it sees the real output."""
        self._config = config
        self._label = ""
        self._started = self._next = 0.0
        self._shown = False
        self._in_place = not is_worker(config) and sys.stdout.isatty()

    def __call__(self, label: str, done: int, total: int) -> None:
        now = time.monotonic()
        delay, interval = ON_A_TERMINAL if self._in_place else IN_A_LOG
        if label != self._label:
            self._label, self._started, self._next = label, now, now + delay
        if now < self._next or not 0 < done < total or self._config.get_verbosity() < 0:
            return
        elapsed = now - self._started
        left = timedelta(seconds=round(elapsed * (total - done) / done))
        self._show(f"{label}: {done:,}/{total:,} images, {done / elapsed:,.0f}/s, {left} left")
        self._next = now + interval

    def clear(self) -> None:
        if self._shown and self._in_place:
            self._write("\x1b[K")
        self._label, self._shown = "", False

    def _show(self, text: str) -> None:
        if self._in_place:
            # After pytest's dots, with wrapping off, and the cursor put back for the next dot.
            self._write(f"\x1b7\x1b[?7l {text}\x1b[K\x1b[?7h\x1b8")
        else:
            self._write(f"{text}\n" if self._shown else f"\n{text}\n")
        self._shown = True

    def _write(self, text: str) -> None:
        capture = self._config.pluginmanager.get_plugin("capturemanager")
        with capture.global_and_fixture_disabled() if capture else nullcontext():
            # A worker's standard output is xdist's channel, but its standard error is the user's.
            print(
                text, end="", file=sys.stderr if is_worker(self._config) else sys.stdout, flush=True
            )
