"""Streaming BAM records in batches of fragments, whatever their order, in bounded memory."""

from __future__ import annotations

import io
import struct
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import IO

import numpy as np
from numpy.typing import NDArray

from lake.formats import bam_records
from lake.kernels.compiling import lean
from lake.kernels.reads import Alignments, Bytes
from lake.kernels.sequences import Integers

CHUNK_BYTES = 1 << 22
_BUCKET_BITS = 6


def record_chunks(stream: io.BufferedIOBase) -> Iterator[bytes]:
    """What follows the header in a decompressed BAM, cut anywhere."""

    def skip_field() -> None:
        stream.read(struct.unpack("<I", stream.read(4))[0])

    stream.read(len(b"BAM\1"))
    skip_field()
    for _ in range(struct.unpack("<I", stream.read(4))[0]):
        skip_field()
        stream.read(4)
    return iter(partial(stream.read, CHUNK_BYTES), b"")


class Fragments:
    """The primary alignments to the `wanted` contigs, each with its mate if the two may overlap.

    In a sorted or name-grouped file few reads wait long for their mates. In any other, waiting
    reads spill to temporary files by the hash of their name, and each file is then paired alone.
    Pairs count whether or not they are flagged as proper: aligners withhold that flag most often
    from the strains that differ most from the reference.
    """

    def __init__(
        self, wanted: NDArray[np.bool_], min_mapq: int, most_waiting: int = 4 * CHUNK_BYTES
    ) -> None:
        self._wanted, self._min_mapq, self._most_waiting = wanted, min_mapq, most_waiting
        self.reads = 0
        """The primary records so far, on any contig or none."""

    def batches(self, chunks: Iterable[bytes], level: int = 0) -> Iterator[Alignments]:
        """Raises CorruptRecord. `level` is how often these records have spilt."""
        waiting, rest, waiting_count = b"", b"", 0
        buckets: list[IO[bytes]] = []
        with ExitStack() as files:
            for chunk in chunks:
                text = np.frombuffer(bytearray().join([waiting, rest, chunk]), np.uint8)
                places, keys, skipped, stop = self._find(text)
                self.reads += 0 if level else len(places) - waiting_count + skipped
                fragments, alone = _pair(places, keys)
                yield bam_records.decode(text, fragments, self._min_mapq)
                waiting, rest = _gather(text, places[alone]), text[stop:].tobytes()
                waiting_count = int(alone.sum())
                if len(waiting) > self._most_waiting and waiting_count > 1:
                    while len(buckets) < 1 << _BUCKET_BITS:
                        buckets.append(files.enter_context(tempfile.TemporaryFile()))
                    self._spill(waiting, buckets, level)
                    waiting, waiting_count = b"", 0
            if rest:
                raise bam_records.CorruptRecord
            if buckets:
                self._spill(waiting, buckets, level)
            elif waiting:
                text = np.frombuffer(bytearray(waiting), np.uint8)
                places, keys, *_ = self._find(text)
                yield bam_records.decode(text, _pair(places, 0 * keys)[0], self._min_mapq)
            for bucket in buckets:
                bucket.seek(0)
                yield from self.batches(iter(partial(bucket.read, CHUNK_BYTES), b""), level + 1)

    def _find(self, text: Bytes) -> tuple[Integers, Integers, int, int]:
        places, keys = np.empty((2, len(text) // 36 + 1), np.int64)
        count, skipped, stop = bam_records.find_records(text, self._wanted, places, keys)
        return places[:count], keys[:count], skipped, stop

    def _spill(self, records: bytes, buckets: list[IO[bytes]], level: int) -> None:
        text = np.frombuffer(bytearray(records), np.uint8)
        places, keys, *_ = self._find(text)
        chosen = keys >> 1 + _BUCKET_BITS * level & len(buckets) - 1
        for number, bucket in enumerate(buckets):
            bucket.write(_gather(text, places[chosen == number]))


def _gather(text: Bytes, places: Integers) -> bytes:
    copies = np.empty_like(text)
    return copies[: bam_records.copy_records(text, places, copies)].tobytes()


def _pair(places: Integers, keys: Integers) -> tuple[Integers, NDArray[np.bool_]]:
    """[fragments, 2] places, and which reads still wait."""
    fragments, alone = np.empty((len(places), 2), np.int64), np.zeros(len(places), bool)
    table = np.full(2 << len(places).bit_length(), -1)
    return fragments[: _meet(places, keys, table, fragments, alone)], alone


@lean
def _meet(
    places: Integers, keys: Integers, table: Integers, fragments: Integers, alone: NDArray[np.bool_]
) -> int:
    count = 0
    for read, key in enumerate(keys):
        mate = -1
        if key:
            slot = key >> 32 & len(table) - 1
            while table[slot] >= 0 and keys[table[slot]] != key:
                slot = slot + 1 & len(table) - 1
            if table[slot] < 0 or not alone[table[slot]]:
                table[slot], alone[read] = read, True
                continue
            mate, alone[table[slot]] = places[table[slot]], False
        fragments[count, 0], fragments[count, 1] = (
            (mate, places[read]) if key else (places[read], -1)
        )
        count += 1
    return count
