"""What the verbs of every topic share."""

from __future__ import annotations

import os
from collections.abc import Iterable

from lake.store.location import Location
from lake.store.snapshots import Snapshot, Store

File = str | os.PathLike[str]


class Handle:
    def __init__(self, uri: File) -> None:
        self._store = Store(Location.parse(uri))
        self._store.location.exists()  # Refuses a newer format.

    def _snapshot(self) -> Snapshot:
        self._store.location.require()
        return self._store.snapshot()


def listed(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else [*names]


def uri_of(file: File | None) -> str | None:
    return None if file is None else uris_of(file)[0]


def uris_of(files: File | Iterable[File]) -> list[str]:
    from lake.formats.addresses import absolute

    return [absolute(file) for file in ([files] if isinstance(files, str | os.PathLike) else files)]
