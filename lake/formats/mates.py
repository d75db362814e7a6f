"""Bringing mates together from a stream in any order, in bounded memory."""

from __future__ import annotations

import pickle
import tempfile
from collections.abc import Hashable, Iterable, Iterator
from contextlib import ExitStack
from typing import IO, TypeVar

Item = TypeVar("Item")

_BUCKETS = 64


def pair_up(
    items: Iterable[tuple[Hashable, Item]], most_waiting: int = 100_000, _level: int = 0
) -> Iterator[tuple[Item] | tuple[Item, Item]]:
    """Pair the items that share a key, and yield the rest alone. A key of None has no mate.

    In a sorted or name-grouped file few items wait for long. In any other, waiting items spill to
    temporary files by the hash of their key, and each file is then paired by itself.

    >>> list(pair_up([("a", 1), ("b", 2), (None, 3), ("a", 4)]))
    [(3,), (1, 4), (2,)]
    """
    waiting: dict[Hashable, Item] = {}
    buckets: list[IO[bytes]] = []

    def spill() -> None:
        shares: list[list[tuple[Hashable, Item]]] = [[] for _ in buckets]
        for entry in waiting.items():
            shares[hash(f"{_level}{entry[0]}") % _BUCKETS].append(entry)
        for bucket, share in zip(buckets, shares, strict=True):
            pickle.dump(share, bucket)
        waiting.clear()

    with ExitStack() as files:
        for key, item in items:
            if key is None:
                yield (item,)
            elif key in waiting:
                yield waiting.pop(key), item
            else:
                waiting[key] = item
                if len(waiting) > most_waiting:
                    while len(buckets) < _BUCKETS:
                        buckets.append(files.enter_context(tempfile.TemporaryFile()))
                    spill()
        if not buckets:
            yield from ((item,) for item in waiting.values())
            return
        spill()
        for bucket in buckets:
            yield from pair_up(_entries(bucket), most_waiting, _level + 1)


def _entries(bucket: IO[bytes]) -> Iterator[tuple[Hashable, Item]]:
    end = bucket.tell()
    bucket.seek(0)
    while bucket.tell() < end:
        yield from pickle.load(bucket)
