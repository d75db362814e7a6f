"""minimap2's C interface, called in the library that mappy builds.

mappy's own wrapper costs more than aligning a short read, never frees its copy of a second mate,
and hides which part of a split read minimap2 would write as the primary alignment. The structures
below follow minimap.h of the version that pyproject.toml pins.
"""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Sequence
from ctypes import byref, c_char_p, c_int, c_int64, c_short, c_uint32, c_void_p
from typing import Any, NamedTuple

import mappy
import numpy as np
from llvmlite import binding
from numba import types
from numpy.typing import NDArray

from lake.kernels.compiling import inlined, lean, wide
from lake.kernels.reads import (
    KEPT,
    LOW_MAPQ,
    SOFT_CLIP,
    UNDECIDED,
    UNMAPPED,
    Alignments,
    Bytes,
    Cigars,
    Rows,
    turn,
)
from lake.kernels.sequences import Codes, Integers

_WITH_CIGAR = 0x004


_EXTRA_BYTES = 28
"""Of an mm_extra_t. Its last four give the length of the CIGAR, which follows it."""
_REGION = np.dtype(
    [
        *((name, np.int32) for name in ("id", "cnt", "rid", "score", "qs", "qe", "rs", "re")),
        ("parent", np.int32),
        ("unused", "S24"),
        ("flags", np.uint32),
        ("also_unused", np.int64),
        ("extra", np.int64),
    ]
)
"""mm_reg1_t"""
_REGION_BYTES = _REGION.itemsize
_MAPQ, _REVERSE, _SAM_PRIMARY = 0xFF, 1 << 10, 1 << 12


class _IndexOptions(ctypes.Structure):
    """mm_idxopt_t"""

    _fields_ = (
        *((name, c_short) for name in ("k", "w", "flag", "bucket_bits")),
        ("unused", c_int64 * 2),
    )


_MapOptions = c_int64 * 128
"""Ample room for an mm_mapopt_t. Only its first field, the flags, is touched here."""

_library = ctypes.CDLL(mappy.__file__)
for _name, _result, _arguments in (
    ("mm_set_opt", c_int, [c_char_p, c_void_p, c_void_p]),
    ("mm_mapopt_update", None, [c_void_p, c_void_p]),
    ("mm_idx_str", c_void_p, [c_int] * 5 + [c_void_p, c_void_p]),
    ("mm_idx_destroy", None, [c_void_p]),
    ("mm_tbuf_init", c_void_p, []),
    ("mm_tbuf_destroy", None, [c_void_p]),
    ("mm_map", c_void_p, [c_void_p, c_int, c_char_p, *[c_void_p] * 4]),
    ("free", None, [c_void_p]),
):
    _function = getattr(_library, _name)
    _function.restype, _function.argtypes = _result, _arguments

# Compiled code finds functions by name, so it stays valid wherever they are loaded.
binding.add_symbol("mm_map_frag", ctypes.cast(_library.mm_map_frag, c_void_p).value)
_map_fragment: Any = types.ExternalFunction(
    "mm_map_frag", types.void(types.intp, types.intc, *[types.intp] * 7)
)
_copy: Any = types.ExternalFunction("memcpy", types.voidptr(types.intp, types.intp, types.intp))
_free: Any = types.ExternalFunction("free", types.void(types.intp))


class Hit(NamedTuple):
    """A primary or supplementary alignment. The query's span is on the sequence as it was given."""

    contig: int
    start: int
    reverse: bool
    query_start: int
    query_end: int
    mapq: int
    cigar: list[tuple[int, int]]
    """(length, operation) pairs: 0 match or mismatch, 1 insertion, 2 deletion."""


class Index:
    """Any number of threads can share one."""

    def __init__(self, contigs: Sequence[bytes], preset: str) -> None:
        settings, self.options = _IndexOptions(), _MapOptions()
        for name in (None, preset.encode()):  # A preset only amends the defaults.
            if _library.mm_set_opt(name, byref(settings), self.options):
                raise ValueError(f"minimap2 has no preset {preset!r}")
        self.options[0] |= _WITH_CIGAR
        sequences = (c_char_p * len(contigs))(*contigs)
        shape = (settings.w, settings.k, settings.flag & 1, settings.bucket_bits)
        self.address = _library.mm_idx_str(*shape, len(contigs), sequences, None)
        weakref.finalize(self, _library.mm_idx_destroy, self.address).atexit = False
        _library.mm_mapopt_update(self.options, self.address)


def map_sequence(index: Index, letters: bytes) -> list[Hit]:
    count, buffer = c_int(), _library.mm_tbuf_init()
    arguments = len(letters), letters, byref(count), buffer, index.options, None
    regions = _library.mm_map(index.address, *arguments)
    hits = []
    for region in np.frombuffer(ctypes.string_at(regions, count.value * _REGION_BYTES), _REGION):
        if (extra := int(region["extra"])) and region["id"] == region["parent"]:
            size = 4 * c_uint32.from_address(extra + _EXTRA_BYTES - 4).value
            packed = memoryview(ctypes.string_at(extra + _EXTRA_BYTES, size)).cast("I")
            contig, start, flags, first, last = region[["rid", "rs", "flags", "qs", "qe"]].item()
            cigar = [divmod(operation, 16) for operation in packed]
            reverse, mapq = bool(flags & _REVERSE), flags & _MAPQ
            hits.append(Hit(contig, start, reverse, first, last, mapq, cigar))
        _library.free(extra)
    _library.free(regions)
    _library.mm_tbuf_destroy(buffer)
    return hits


def map_reads(index: Index, batch: Alignments, fragments: Integers, min_mapq: int) -> Alignments:
    """Give the `UNDECIDED` reads of some fragments their primary alignments, and so their fates.

    The batch is changed in place, but for its CIGARs.
    """
    # At most, each base has an operation of its own and then a deletion.
    room = int((2 * batch.rows["length"][fragments].astype(np.int64) + 2).sum())
    cigars = np.empty(len(batch.cigars) + room, np.uint32)
    cigars[: len(batch.cigars)] = batch.cigars
    buffer = _library.mm_tbuf_init()
    try:
        used = _map_reads(
            (index.address, buffer, ctypes.addressof(index.options)),
            *batch._replace(cigars=cigars),
            len(batch.cigars),
            fragments,
            min_mapq,
            np.empty((2, 2), np.intc),
            np.empty((2, 2), np.intp),
            np.empty(1, _REGION),
            np.zeros(8, np.uint8),
        )
    finally:
        _library.mm_tbuf_destroy(buffer)
    return batch._replace(cigars=cigars[:used])


@lean
def _map_reads(
    handles: tuple[int, int, int],
    rows: Rows,
    bases: Codes,
    qualities: Bytes,
    cigars: Cigars,
    used: int,
    fragments: Integers,
    min_mapq: int,
    sizes: NDArray[np.intc],
    pointers: Integers,
    regions: Rows,
    name: Bytes,
) -> int:
    index, buffer, options = handles
    lengths, counts, sequences, results = sizes[0], sizes[1], pointers[0], pointers[1]
    for fragment in fragments:
        first = wide(rows[fragment, 0]["fate"] != UNDECIDED)
        mates = rows[fragment, first : 1 + (rows[fragment, 1]["fate"] == UNDECIDED)]
        for mate in range(len(mates)):
            if mates[mate]["reverse"] != mate:  # minimap2 takes both mates on one strand.
                turn(mates[mate], bases, qualities)
            lengths[mate] = mates[mate]["length"]
            sequences[mate] = _address(bases) + mates[mate]["at"]
        arguments = _address(lengths), _address(sequences), _address(counts), _address(results)
        _map_fragment(
            index, np.intc(len(mates)), *arguments, buffer, options, _spell(mates[0], name)
        )
        for mate in range(len(mates)):
            row, region = mates[mate], regions[0]
            row["fate"], row["contig"] = UNMAPPED, -1
            for number in range(counts[mate]):
                _copy(_address(regions), results[mate] + number * _REGION_BYTES, _REGION_BYTES)
                if region["extra"] and region["flags"] & _SAM_PRIMARY and row["fate"] == UNMAPPED:
                    if region["flags"] & _REVERSE:
                        turn(row, bases, qualities)
                    row["fate"] = KEPT if region["flags"] & _MAPQ >= min_mapq else LOW_MAPQ
                    row["contig"], row["start"], row["cigar_at"] = region["rid"], region["rs"], used
                    row["operations"] = _write_cigar(region, row["length"], cigars[used:])
                    used += row["operations"]
                _free(region["extra"])
            _free(results[mate])
    return used


@inlined
def _spell(row: np.void, name: Bytes) -> int:
    """The address of a name that has the read's hash, so that ties fall as with its own."""
    rest, at = wide(row["name"]), len(name) - 1
    while rest:
        at -= 1
        rest, digit = divmod(rest - 1, 31)
        name[at] = digit + 1
    return _address(name[at:])


@inlined
def _write_cigar(region: np.void, length: int, cigar: Cigars) -> int:
    left, right = wide(region["qs"]), wide(length - region["qe"])
    if region["flags"] & _REVERSE:
        left, right = right, left
    _copy(_address(cigar), region["extra"] + _EXTRA_BYTES - 4, 4)
    count, at = wide(cigar[0]), wide(left > 0)
    cigar[0] = left << 4 | SOFT_CLIP
    _copy(_address(cigar[at:]), region["extra"] + _EXTRA_BYTES, 4 * count)
    if right:
        cigar[at + count] = right << 4 | SOFT_CLIP
    return int(at + count + (right > 0))


@inlined
def _address(array: NDArray[np.generic]) -> int:
    return int(np.intp(array.ctypes.data))
