"""Streaming single, paired and interleaved FASTQ."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator

import dnaio
from dnaio import SequenceRecord

from lake.errors import InputError
from lake.formats import sources

ENDINGS = (".fastq", ".fq")

# "read/1", or "SRR1.5.1" from fastq-dump. A bare "SRR1.1" numbers a read, not a mate.
_MATE_NUMBER = re.compile(r"(?:/|(\.\d+)\.)[12]$")


def read_fragments(first: str, second: str | None = None) -> Iterator[tuple[SequenceRecord, ...]]:
    """Yield each read alone or with its mate.

    In a single file, neighbours with the same name are mates. So it may hold single reads,
    interleaved pairs, or both.
    """
    return _neighbours(_records(first)) if second is None else _in_step(first, second)


def fragment_name(record: SequenceRecord) -> str:
    """
    >>> [fragment_name(SequenceRecord(n, "")) for n in ("r/2 x", "SRR1.5.2", "SRR1.2")]
    ['r', 'SRR1.5', 'SRR1.2']
    """
    name = record.id
    if name.endswith(("/1", "/2", ".1", ".2")):
        return _MATE_NUMBER.sub(r"\1", name)
    return name


def _records(uri: str) -> Iterator[SequenceRecord]:
    with sources.blaming(uri), sources.open_decompressed(uri) as stream:
        try:
            yield from dnaio.FastqReader(stream, buffer_size=1 << 20)  # type: ignore[arg-type]
        except dnaio.FastqFormatError as error:
            # Blank lines after the last record lose nothing.
            if not _ends_in_blank_lines(uri, error.line):
                raise InputError(f"{uri}: truncated or not FASTQ. {error}") from error


def _ends_in_blank_lines(uri: str, line: int | None) -> bool:
    """Whether the file is blank from the start of the record that holds `line`."""
    with sources.open_decompressed(uri) as stream:
        return not any(map(bytes.strip, itertools.islice(stream, (line or 0) // 4 * 4, None)))


def _neighbours(records: Iterator[SequenceRecord]) -> Iterator[tuple[SequenceRecord, ...]]:
    held, held_name = None, ""
    for record in records:
        name = fragment_name(record)
        if held is not None and name == held_name:
            yield held, record
            held = None
            continue
        if held is not None:
            yield (held,)
        held, held_name = record, name
    if held is not None:
        yield (held,)


def _in_step(first: str, second: str) -> Iterator[tuple[SequenceRecord, ...]]:
    pairs = itertools.zip_longest(_records(first), _records(second))
    for number, (one, two) in enumerate(pairs, 1):
        if one is None or two is None:
            short, long = (first, second) if one is None else (second, first)
            raise InputError(
                f"{short}: mates out of step; it ends after {number - 1} reads and {long} has more"
            )
        if not one.is_mate(two):
            raise InputError(
                f"{first}: mates out of step; read {number} is {one.id!r} here and {two.id!r} "
                f"in {second}. Pair them again, or list both under fastq_1 as single reads"
            )
        yield one, two
