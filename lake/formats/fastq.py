"""Streaming single, paired and interleaved FASTQ in large chunks."""

from __future__ import annotations

import codecs
from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np

from lake.errors import InputError
from lake.formats import fastq_records, sources
from lake.kernels.reads import SPAN, Bytes, Reads, Rows
from lake.kernels.vectors import PADDING

ENDINGS = (".fastq", ".fq")

_CHUNK_BYTES = 1 << 22
_LONGEST_RECORD = 64 << 20
_NEWLINE = ord("\n")


def read_batches(
    first: str, second: str | None = None, chunk_bytes: int = _CHUNK_BYTES
) -> Iterator[Reads]:
    """Yield a run's fragments. Each batch's text is overwritten by the next.

    In a single file, neighbours with the same name are mates. So it may hold single reads,
    interleaved pairs, or both.
    """
    with ExitStack() as stack:
        files = [_File(uri, stack) for uri in (first, second) if uri is not None]
        text = _share_text(files, chunk_bytes)
        while not all(file.exhausted for file in files):
            found = [file.scan() for file in files]
            if second is None:
                spans = np.empty((len(found[0]), 2), SPAN)
                count, used = fastq_records.pair_neighbours(text, found[0], spans, files[0].whole)
            else:
                spans = _in_step(text, files, found)
                count = used = len(spans)
            if count:
                yield Reads(text, spans[:count])
            for file, its in zip(files, found, strict=True):
                file.consume(its, used)
            if not count and (full := [file for file in files if not file.whole]):
                chunk_bytes *= 2
                if chunk_bytes > 2 * _LONGEST_RECORD:
                    limit = f"{_LONGEST_RECORD >> 20} MB"
                    raise InputError(f"{full[0].uri}: not FASTQ, or has a record of over {limit}")
                text = _share_text(files, chunk_bytes)


class _File:
    """One file's window on a text that the two mates' files share."""

    def __init__(self, uri: str, stack: ExitStack) -> None:
        self.uri = uri
        self.reads = 0
        """How many have been consumed."""
        self.whole = False
        """The last scan found every record that is left."""
        self.exhausted = False
        with sources.blaming(uri):
            self._stream = stack.enter_context(sources.open_decompressed(uri))
            start = self._stream.read(len(codecs.BOM_UTF8)).removeprefix(codecs.BOM_UTF8)
        self._text = np.frombuffer(start, np.uint8)
        self._start, self._end, self._limit, self._scanned = 0, len(start), 0, 0
        self._ended = False
        self._spans = np.empty(0, SPAN)

    def move_to(self, text: Bytes, start: int, size: int) -> None:
        waiting = self._text[self._start : self._end]
        text[start : start + len(waiting)] = waiting
        self._text, self._start, self._end = text, start, start + len(waiting)
        self._limit = start + size
        self._spans = np.empty(size // len("@\n\n+\n\n") + 2, SPAN)

    def scan(self) -> Rows:
        """Fill the window, and find the whole records in it."""
        text = self._text
        while not self._ended and self._end < self._limit:
            with sources.blaming(self.uri):
                size = self._stream.readinto(text[self._end : self._limit].data)
            if not size:  # The last line may lack its newline.
                text[self._end], size, self._ended = _NEWLINE, 1, True
            self._end += size
        text[self._end] = _NEWLINE
        count, stop, fault = fastq_records.find_records(text, self._start, self._end, self._spans)
        if fault or (self._ended and stop < self._end):
            line = text[stop : self._end][:40].tobytes().partition(b"\n")[0].rstrip()
            problem = fastq_records.FAULTS[fault] or "starts a record that the file does not finish"
            raise InputError(
                f"{self.uri}: truncated or not FASTQ. At read {self.reads + count + 1:,}, "
                f"the line {line.decode('latin-1')!a} {problem}"
            )
        self._scanned, self.whole = stop, self._ended
        return self._spans[:count]

    def consume(self, found: Rows, used: int) -> None:
        """Drop the first `used` of the records that were found, and keep the rest."""
        stop = int(found["name"][used]) - 1 if used < len(found) else self._scanned
        waiting = self._text[stop : self._end]
        self._end = self._start + len(waiting)
        self._text[self._start : self._end] = waiting
        self.reads += used
        self.exhausted = self.whole and used == len(found)


def _share_text(files: list[_File], size: int) -> Bytes:
    size = max(size, len(codecs.BOM_UTF8))
    text = np.zeros(len(files) * (size + PADDING), np.uint8)
    for number, file in enumerate(files):
        file.move_to(text, number * (size + PADDING), size)
    return text


def _in_step(text: Bytes, files: list[_File], found: list[Rows]) -> Rows:
    pairs = np.empty((min(map(len, found)), 2), SPAN)
    matched = fastq_records.pair_in_step(text, found[0], found[1], pairs)
    if matched < len(pairs):
        one, two = (
            text[span["name"] :][: span["name_length"]][:200].tobytes().decode(errors="replace")
            for span in (its[matched] for its in found)
        )
        raise InputError(
            f"{files[0].uri}: mates out of step; read {files[0].reads + matched + 1} is {one!r} "
            f"here and {two!r} in {files[1].uri}. Pair them again, or list both under fastq_1 as "
            "single reads"
        )
    for short, long in ((0, 1), (1, 0)):
        if files[short].whole and len(found[short]) < len(found[long]):
            raise InputError(
                f"{files[short].uri}: mates out of step; it ends after "
                f"{files[short].reads + matched} reads and {files[long].uri} has more"
            )
    return pairs
