"""A stage's progress on standard error: a bar on a terminal, and an occasional line in a log."""

from __future__ import annotations

import sys
import time
from datetime import timedelta
from typing import Self

from rich import progress
from rich.console import Console

_SECONDS_BETWEEN_LINES = 30


class Progress:
    def __init__(self, stage: str, total: int, show: bool) -> None:
        self._stage, self._total, self._done = stage, total, 0
        self._started = self._last_line = time.monotonic()
        console = Console(stderr=True)
        self._lines = show and not console.is_terminal
        self._bar = progress.Progress(
            progress.TextColumn(f"{stage:<8}"),
            progress.BarColumn(),
            progress.TextColumn("{task.description}"),
            console=console,
            disable=not (show and console.is_terminal),
        )
        self._task = self._bar.add_task(f"0/{total}", total=total)

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def advance(self, units: int) -> None:
        if not units:
            return
        self._done += units
        now = time.monotonic()
        summary = summarise(self._done, self._total, now - self._started)
        self._bar.update(self._task, completed=self._done, description=summary)
        due = self._done == self._total or now - self._last_line >= _SECONDS_BETWEEN_LINES
        if self._lines and due:
            print(f"{self._stage:<8} {summary}", file=sys.stderr, flush=True)
            self._last_line = now


def summarise(done: int, total: int, seconds: float) -> str:
    """
    >>> summarise(10, 40, 4.0), summarise(2, 50, 600.0)
    ('10/40, 2.5/s, 0:00:12 left', '2/50, 12.0/h, 4:00:00 left')
    """
    rate = done / max(seconds, 1e-3)
    per, unit = (1, "s") if rate >= 1 else (60, "min") if rate >= 1 / 60 else (3600, "h")
    left = timedelta(seconds=round((total - done) / rate))
    return f"{done}/{total}, {rate * per:.1f}/{unit}, {left} left"
