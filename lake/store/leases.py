"""How a writer tells `compact` that it is at work: by an empty file that it keeps touching.

A lease blocks nobody. It only keeps the files that its writer may read or commit from clean-up.
"""

from __future__ import annotations

import re
import threading
import time
import uuid
from contextlib import suppress
from typing import NamedTuple, Self

from lake.errors import LakeError
from lake.store.location import Location

LIFE_SECONDS = 30 * 60
_SECONDS_BETWEEN_TOUCHES = 60


class Holder(NamedTuple):
    snapshot: int
    """The newest one when it began."""
    since: int
    """When it began, by its own clock."""


class Lease:
    def __init__(self, location: Location, snapshot: int) -> None:
        self._location, self.snapshot = location, snapshot
        self._touched, self._lapsed = time.time(), False
        self._path = location.path("leases", f"{snapshot}-{int(self._touched)}-{uuid.uuid4().hex}")
        self._ended = threading.Event()
        self._keeper = threading.Thread(target=self._keep, daemon=True)

    def __enter__(self) -> Self:
        self._location.make_folder(self._location.path("leases"))
        self._touch()
        self._keeper.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._keeper.join()
        with suppress(OSError):  # It expires by itself.
            self._location.filesystem.delete_file(self._path)

    def check(self) -> None:
        if self._has_lapsed():
            raise LakeError(
                f"{self._location.uri}: this process was out of touch with the lake for over "
                f"{LIFE_SECONDS // 120} minutes, so its files may have been cleared; run it again"
            )

    def others(self) -> tuple[float, list[Holder]]:
        """The time by the store's clock, and the other live writers. Expired leases are removed."""
        self._touch()
        found = {file.path: file for file in self._location.files_under("leases")}
        now, holders = found.pop(self._path).mtime.timestamp(), []
        for file in found.values():
            if now - file.mtime.timestamp() > LIFE_SECONDS:
                self._location.discard(file.path)
            elif named := re.match(r"(\d+)-(\d+)-", file.base_name):
                holders.append(Holder(*map(int, named.groups())))
        return now, holders

    def _has_lapsed(self) -> bool:
        # By the wall clock, which runs on while the machine sleeps.
        self._lapsed |= time.time() - self._touched > LIFE_SECONDS / 2
        return self._lapsed

    def _touch(self) -> None:
        self._location.filesystem.open_output_stream(self._path).close()
        if not self._has_lapsed():
            self._touched = time.time()

    def _keep(self) -> None:
        while not self._ended.wait(_SECONDS_BETWEEN_TOUCHES):
            with suppress(OSError):
                self._touch()
