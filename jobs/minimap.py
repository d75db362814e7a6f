"""minimap2's C interface, called in the library that mappy builds.

mappy's own wrapper never frees its copy of a second mate, which is 8 GB for 50 million pairs. It
also hides which part of a split read minimap2 would write as the primary alignment. The
structures below follow minimap.h of the version that pyproject.toml pins.
"""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Sequence
from ctypes import POINTER, byref, c_char_p, c_int, c_int32, c_int64, c_short, c_uint32, c_void_p
from typing import NamedTuple

import mappy

_WITH_CIGAR = 0x004


class _Extra(ctypes.Structure):
    """mm_extra_t. The CIGAR follows it in memory."""

    _fields_ = (("unused", c_int32 * 6), ("n_cigar", c_uint32))


class _Region(ctypes.Structure):
    """mm_reg1_t"""

    _fields_ = (
        *((name, c_int32) for name in ("id", "cnt", "rid", "score", "qs", "qe", "rs", "re")),
        ("parent", c_int32),
        ("unused", c_int32 * 6),
        ("mapq", c_uint32, 8),
        ("split", c_uint32, 2),
        ("rev", c_uint32, 1),
        ("inv", c_uint32, 1),
        ("sam_pri", c_uint32, 1),
        ("hash", c_uint32),
        ("div", ctypes.c_float),
        ("extra", c_void_p),
    )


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
    ("mm_map_frag", None, [c_void_p, c_int, *[c_void_p] * 6, c_char_p]),
    ("free", None, [c_void_p]),
):
    _function = getattr(_library, _name)
    _function.restype, _function.argtypes = _result, _arguments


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
    primary: bool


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


class Mapper:
    """Working memory for one thread."""

    def __init__(self) -> None:
        self._buffer = _library.mm_tbuf_init()
        weakref.finalize(self, _library.mm_tbuf_destroy, self._buffer).atexit = False
        self._lengths, self._sequences = (c_int * 2)(), (c_char_p * 2)()
        self._counts, self._regions = (c_int * 2)(), (POINTER(_Region) * 2)()

    def map(self, index: Index, sequences: Sequence[bytes], name: bytes = b"") -> list[list[Hit]]:
        """Align one sequence, or two mates that are both given on the same strand."""
        for mate, sequence in enumerate(sequences):
            self._lengths[mate], self._sequences[mate] = len(sequence), sequence
        _library.mm_map_frag(
            index.address,
            len(sequences),
            self._lengths,
            self._sequences,
            self._counts,
            self._regions,
            self._buffer,
            index.options,
            name,
        )
        found = []
        for mate in range(len(sequences)):
            hits = []
            if regions := self._regions[mate]:
                for region in regions[: self._counts[mate]]:
                    if region.extra and region.id == region.parent:
                        hits.append(_hit(region))
                    _library.free(region.extra)
                _library.free(regions)
            found.append(hits)
        return found


def _hit(region: _Region) -> Hit:
    operations = _Extra.from_address(region.extra).n_cigar
    packed = ctypes.string_at(region.extra + ctypes.sizeof(_Extra), 4 * operations)
    cigar = [divmod(operation, 16) for operation in memoryview(packed).cast("I")]
    span = region.qs, region.qe
    return Hit(
        region.rid, region.rs, bool(region.rev), *span, region.mapq, cigar, bool(region.sam_pri)
    )
