"""Compiled scans of uncompressed BAM records, as the SAM specification lays them out."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from lake.kernels.compiling import guarded, inlined, wide
from lake.kernels.reads import (
    ABSENT,
    ALIGNMENT,
    DUPLICATE,
    KEPT,
    LOW_MAPQ,
    QC_FAILED,
    SAME,
    SOFT_CLIP,
    Alignments,
    Bytes,
    Cigars,
    Rows,
    name_hash,
)
from lake.kernels.sequences import CODE_OF, Codes, Integers
from lake.kernels.vectors import PADDING, scramble

LONGEST_RECORD = 64 << 20

# A record's fields, by their offsets from its start.
_CONTIG, _POSITION, _NAME_LENGTH, _MAPQ, _OPERATIONS, _FLAG = 4, 8, 12, 13, 16, 18
_LENGTH, _MATE_CONTIG, _NAME = 20, 24, 36
_PAIRED, _UNMAPPED, _MATE_UNMAPPED, _REVERSE = 0x1, 0x4, 0x8, 0x10
_NOT_PRIMARY, _QC_FAILED, _DUPLICATE = 0x900, 0x200, 0x400
_CODES = CODE_OF[list(b"=ACMGRSVTWYHKDBN")]
_CODES[0] = SAME
_USES_BASES = 0b110010011
"""One bit for each CIGAR operation."""
_NO_QUALITY, _BEST_QUALITY = 255, 93  # samtools, too, counts bases that have no stored quality.
_TAG_SIZES = np.zeros(256, np.int64)
_TAG_SIZES[list(b"AcCsSiIfd")] = [1, 1, 1, 2, 2, 4, 4, 4, 8]
_LONG_CIGAR, _ARRAY = int.from_bytes(b"CGBI", "little"), ord("B")


class CorruptRecord(Exception):
    pass


@guarded
def find_records(
    text: Bytes, wanted: NDArray[np.bool_], places: Integers, keys: Integers
) -> tuple[int, int, int]:
    """List the primary alignments to `wanted` contigs, among the whole records of `text`.

    Mates that may overlap get the same key, and other reads get 0. Returns how many were listed,
    how many primary records were not, and where the scan stopped.
    """
    at = count = skipped = 0
    while at + 4 <= len(text):
        size = 4 + _int32(text, at)
        if not _NAME <= size <= LONGEST_RECORD:
            raise CorruptRecord
        if at + size > len(text):
            break
        contig, flag = _int32(text, at + _CONTIG), _uint16(text, at + _FLAG)
        length, operations = _int32(text, at + _LENGTH), _uint16(text, at + _OPERATIONS)
        needed = _NAME + text[at + _NAME_LENGTH] + 4 * operations + (length + 1) // 2 + length
        if length < 0 or needed > size or not -1 <= contig < len(wanted):
            raise CorruptRecord
        placed = operations and contig >= 0 and _int32(text, at + _POSITION) >= 0
        if flag & _NOT_PRIMARY:
            pass
        elif flag & _UNMAPPED or not placed or not wanted[contig]:
            skipped += 1
        else:
            key = 0
            if flag & (_PAIRED | _MATE_UNMAPPED) == _PAIRED and (
                _int32(text, at + _MATE_CONTIG) in (contig, -1)
            ):
                key = scramble(contig + 1)
                for letter in text[at + _NAME : _name_end(text, at)]:
                    key = scramble(key ^ key >> 32 ^ letter << 8)
                key = key ^ key >> 32 | 1
            places[count], keys[count] = at, key
            count += 1
        at += size
    return count, skipped, at


@guarded
def copy_records(text: Bytes, places: Integers, copies: Bytes) -> int:
    """Put records end to end, and return their size."""
    size = 0
    for at in places:
        record, room = text[at : at + 4 + _int32(text, at)], copies[size:]
        for step in range(len(record)):
            room[step] = record[step]
        size += len(record)
    return size


def decode(text: Bytes, fragments: Integers, min_mapq: int) -> Alignments:
    """[fragments, 2] places that `find_records` gave, or -1. Contigs have the file's numbers."""
    batch = Alignments(
        np.zeros(fragments.shape, ALIGNMENT),
        np.empty(len(text) + PADDING, np.uint8),
        np.empty(len(text) + PADDING, np.uint8),
        np.empty(len(text) // 4, np.uint32),
    )
    used = _decode(text, fragments, min_mapq, *batch)
    return batch._replace(cigars=batch.cigars[:used])


@guarded
def _decode(
    text: Bytes,
    fragments: Integers,
    min_mapq: int,
    rows: Rows,
    bases: Codes,
    qualities: Bytes,
    cigars: Cigars,
) -> int:
    used = used_operations = 0
    for fragment in range(len(rows)):
        for mate in range(2):
            at, row = fragments[fragment, mate], rows[fragment, mate]
            if at < 0:
                row["fate"], row["contig"] = ABSENT, -1
                continue
            flag, length = _uint16(text, at + _FLAG), _int32(text, at + _LENGTH)
            row["contig"], row["start"] = _int32(text, at + _CONTIG), _int32(text, at + _POSITION)
            row["fate"] = _fate(flag, length, text[at + _MAPQ] < min_mapq)
            if row["fate"] != KEPT:
                continue
            cigar, operations = (
                at + _NAME + text[at + _NAME_LENGTH],
                _uint16(text, at + _OPERATIONS),
            )
            packed = cigar + 4 * operations
            marks = packed + (length + 1) // 2
            if operations == 2 and _int32(text, cigar) == length << 4 | SOFT_CLIP:
                tags = text[: at + 4 + _int32(text, at)]
                cigar, operations = _long_cigar(tags, marks + length, cigar)
            spelt = 0
            for place in range(operations):
                operation = _int32(text, cigar + 4 * place) & 0xFFFFFFFF
                cigars[used_operations + place] = operation
                spelt += (operation >> 4) * (_USES_BASES >> (operation & 15) & 1)
            if spelt != length:
                raise CorruptRecord
            _unpack(text[packed:], text[marks:], length, bases[used:], qualities[used:])
            row["at"], row["length"] = used, length
            row["cigar_at"], row["operations"] = used_operations, operations
            row["reverse"], row["name"] = (
                flag & _REVERSE != 0,
                name_hash(text[at + _NAME : _name_end(text, at)]),
            )
            used, used_operations = used + length, used_operations + operations
    return used_operations


@inlined
def _fate(flag: int, length: int, low_mapq: bool) -> int:
    if flag & _QC_FAILED or not length:
        return QC_FAILED
    return DUPLICATE if flag & _DUPLICATE else LOW_MAPQ if low_mapq else KEPT


@inlined
def _unpack(packed: Bytes, marks: Bytes, length: int, bases: Codes, qualities: Bytes) -> None:
    for pair in range((length + 1) // 2):
        bases[2 * pair], bases[2 * pair + 1] = _CODES[packed[pair] >> 4], _CODES[packed[pair] & 15]
    for step in range(length):
        qualities[step] = _BEST_QUALITY if marks[step] == _NO_QUALITY else marks[step]


@guarded
def _long_cigar(text: Bytes, at: int, placeholder: int) -> tuple[int, int]:
    """A CIGAR of over 65,535 operations is in the tag CG. `text` ends with its record."""
    while at + 8 <= len(text):
        kind = text[at + 2]
        if kind == _ARRAY:
            count = _int32(text, at + 4)
            if not 0 <= count * _TAG_SIZES[text[at + 3]] <= len(text) - at - 8:
                raise CorruptRecord
            if _int32(text, at) == _LONG_CIGAR:
                return at + 8, count
            at += 8 + count * _TAG_SIZES[text[at + 3]]
        elif _TAG_SIZES[kind]:
            at += 3 + _TAG_SIZES[kind]
        else:
            at += 3
            while at < len(text) and text[at]:
                at += 1
            at += 1
    return placeholder, 2


@inlined
def _name_end(text: Bytes, at: int) -> int:
    return int(at + _NAME + text[at + _NAME_LENGTH] - 1)


@inlined
def _uint16(text: Bytes, at: int) -> int:
    if not 0 <= at < len(text) - 1:
        raise CorruptRecord
    return int(wide(text[at]) | wide(text[at + 1]) << 8)


@inlined
def _int32(text: Bytes, at: int) -> int:
    return int(wide(np.int32(_uint16(text, at) | _uint16(text, at + 2) << 16)))
